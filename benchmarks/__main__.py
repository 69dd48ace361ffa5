"""Runs `measure()` of each bench_AREA module, prints its table, and ranks the gaps."""

import argparse
import compileall
import os
import pkgutil
import platform
import re
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path

import benchmarks
from benchmarks import harness
from benchmarks.gaps import ranking
from benchmarks.results import Result, Timing, line, table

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


def _measured(area: str) -> list[Result | Timing]:
    print(f"\n## {area}\n")
    rows = []
    for row in import_module(f"benchmarks.bench_{area}").measure():
        print(line(row.cells()) if rows else table([row]), flush=True)
        rows.append(row)
    return rows


def _write(name: str, text: str) -> None:
    PAGE.write_text(rewritten(PAGE.read_text(), name, text))


def _run(areas: list[str], write: bool) -> list[str]:
    """Gives the areas that failed. The others go on, since a whole run is long."""
    print(f"Seed {harness.SEED}")
    every, failed, start = [], [], time.monotonic()
    for area in areas:
        try:
            every += (rows := _measured(area))
        except Exception:
            traceback.print_exc()
            failed.append(area)
        else:
            if write:
                _write(area, table(rows))
    machine = f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}"
    gaps = f"{ranking(every)}\n\nSeed {harness.SEED}, {machine}, {(time.monotonic() - start) / 60:.0f} minutes."
    print(f"\n## gaps\n\n{gaps}")
    if write and areas == AREAS and not failed:
        _write("gaps", gaps)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"{', '.join(AREAS)}; all by default")
    parser.add_argument("--seed", type=int, default=harness.SEED, help="repeat an earlier run's inputs")
    parser.add_argument("--write", action="store_true", help=f"rewrite the tables of {PAGE.name}")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(AREAS):
        parser.error(f"there is no area {unknown.pop()!r}; choose from {', '.join(AREAS)}")
    harness.SEED = options.seed  # before the areas import it
    _compile()
    with tempfile.TemporaryDirectory() as folder:
        _isolate(folder)
        if failed := _run(options.areas or AREAS, options.write):
            sys.exit(f"These areas failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
