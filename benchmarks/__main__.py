"""`python -m benchmarks [AREA...]` runs `measure()` of each bench_AREA module, and prints Markdown tables."""

import os
import pkgutil
import sys
import tempfile
from importlib import import_module

import benchmarks


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    for area in sys.argv[1:] or [name.removeprefix("bench_") for name in modules if name.startswith("bench_")]:
        print(f"\n## {area}\n\n| what | finsoc | peer | finsoc ÷ peer | target |\n|---|---|---|---|---|")
        with tempfile.TemporaryDirectory() as store:
            os.environ["FINSOC_STORE"] = store
            for result in import_module(f"benchmarks.bench_{area}").measure():
                print(result.row(), flush=True)


if __name__ == "__main__":
    main()
