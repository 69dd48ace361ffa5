"""Runs `measure()` of each bench_AREA module, prints its table, and ranks the gaps."""

import argparse
import os
import pkgutil
import platform
import re
import tempfile
import time
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"
AREAS = [one.name.removeprefix("bench_") for one in pkgutil.iter_modules([str(HERE)]) if one.name.startswith("bench_")]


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


def _run(areas: list[str], write: bool) -> None:
    from benchmarks.gaps import ranking
    from benchmarks.harness import SEED
    from benchmarks.results import heading, line

    def publish(name: str, text: str) -> None:
        if write:
            PAGE.write_text(rewritten(PAGE.read_text(), name, text))

    print(f"Seed {SEED}")
    every, start = [], time.monotonic()
    for area in areas:
        print(f"\n## {area}\n")
        table: list[str] = []
        for row in import_module(f"benchmarks.bench_{area}").measure():
            table.append(f"{'' if table else heading(row.COLUMNS) + os.linesep}{line(row.cells())}")
            print(table[-1], flush=True)
            every.append(row)
        publish(area, "\n".join(table))
    machine = f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}"
    gaps = f"{ranking(every)}\n\nSeed {SEED}, {machine}, {(time.monotonic() - start) / 60:.0f} minutes."
    print(f"\n## gaps\n\n{gaps}")
    if areas == AREAS:
        publish("gaps", gaps)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"{', '.join(AREAS)}; all by default")
    parser.add_argument("--seed", type=int, help="repeat an earlier run's inputs")
    parser.add_argument("--write", action="store_true", help=f"rewrite the tables of {PAGE.name}")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(AREAS):
        parser.error(f"there is no area {unknown.pop()!r}; choose from {', '.join(AREAS)}")
    if options.seed is not None:
        os.environ["BENCH_SEED"] = str(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        _isolate(folder)
        _run(options.areas or AREAS, options.write)


if __name__ == "__main__":
    main()
