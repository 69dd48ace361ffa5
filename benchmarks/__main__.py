"""Runs `measure()` of each bench_AREA module, and prints its method and table; then the headlines and the gaps."""

import argparse
import compileall
import os
import pkgutil
import platform
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import benchmarks
from benchmarks import harness
from benchmarks.gaps import headlines, ranking
from benchmarks.results import Failure, Row, attempt, heading, line

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "performance.md"
AREAS = [
    module.name.removeprefix("bench_")
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name.startswith("bench_")
]


def rewritten(page: str, name: str, text: str) -> str:
    before, _, after = re.split(rf"(?s)(?<=<!-- {name} -->)(.*?)(?=<!-- end -->)", page)
    return f"{before}\n\n{text}\n\n{after}"


def _isolate(folder: str) -> None:
    """No benchmark sees a provider's key, a proxy, or the user's store."""
    for name in list(os.environ):
        if re.match(r"ANTHROPIC|OPENAI|OPENROUTER|FINSOC_(?!COMMAND)|.*_PROXY$", name.upper()):
            del os.environ[name]
    os.environ |= {"FINSOC_STORE": f"{folder}/store", "OPENBLAS_NUM_THREADS": "1"}
    tempfile.tempdir = folder


def _compile() -> None:
    """As an install does, and so as the peers are."""
    for package in ("engine", "replays", "finsoc_tui"):
        compileall.compile_dir(ROOT / package, quiet=1)


def _rows(area: str) -> Iterator[Row]:
    module = import_module(f"benchmarks.bench_{area}")
    print(f"{module.__doc__.strip()}\n")
    yield from module.measure()


def _measured(area: str) -> list[Row]:
    print(f"\n## {area}\n")
    rows, columns, start = [], None, time.monotonic()
    for row in attempt(f"the rest of the area `{area}`", _rows, area):
        if not isinstance(row, Failure) and columns != row.COLUMNS:
            print(heading(columns := row.COLUMNS))
        print(line(row.cells()), flush=True)
        rows.append(row)
    print(f"\nThat took {time.monotonic() - start:.0f} s.")
    return rows


def _run(areas: list[str], write: bool) -> list[Row]:
    print(f"Seed {harness.SEED}")
    start = time.monotonic()
    rows = [row for area in areas for row in _measured(area)]
    machine = f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}"
    footer = f"Seed {harness.SEED}, {machine}, {(time.monotonic() - start) / 60:.0f} minutes."
    for name, text in (("headlines", headlines(rows)), ("gaps", f"{ranking(rows)}\n\n{footer}")):
        print(f"\n## {name}\n\n{text}")
        if write:
            PAGE.write_text(rewritten(PAGE.read_text(), name, text))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"{', '.join(AREAS)}; all by default")
    parser.add_argument("--seed", type=int, default=harness.SEED, help="repeat an earlier run's inputs")
    parser.add_argument("--write", action="store_true", help=f"rewrite the tables of {PAGE.name}")
    parser.add_argument("--small", action="store_true", help="check that commands, screens, python and logs still run")
    options = parser.parse_args()
    if options.write and (options.areas or options.small):
        parser.error("--write takes a whole run")
    if unknown := set(options.areas) - set(AREAS):
        parser.error(f"there is no area {unknown.pop()!r}; choose from {', '.join(AREAS)}")
    harness.SEED, harness.SMALL = options.seed, options.small  # before the areas import them
    _compile()
    with tempfile.TemporaryDirectory() as folder:
        _isolate(folder)
        rows = _run(options.areas or AREAS, options.write)
    if failed := [row.what for row in rows if isinstance(row, Failure)]:
        sys.exit(f"These failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
