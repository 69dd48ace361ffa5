"""The manual's commands and snippets run, in order, in an empty folder for each page.

`sh` and `python` blocks are run. A `toml` block whose first line is `# NAME.toml` is saved under that name.
What needs a key, a server, a terminal or minutes is marked `console` or `py`, and is not run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


@pytest.mark.parametrize("page", [one for one in PAGES if {"sh", "python"} & dict(blocks(one)).keys()], ids=name)
def test_a_pages_examples_run(page, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("FINSOC_STORE")
    program = ""
    for language, code in blocks(page):
        if language == "toml" and (file := re.match(r"# (\S+\.toml)\n", code)):
            Path(file[1]).write_text(code, "utf-8")
        elif language == "sh":
            check(["bash", "-euo", "pipefail", "-c", code])
        elif language == "python":
            program += code  # later snippets use the names of earlier ones
            check([sys.executable, "-c", program])


def check(command):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0 and "Traceback" not in done.stderr, f"{command[-1]}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
