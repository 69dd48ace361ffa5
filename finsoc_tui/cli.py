"""The entry point. Each module of `commands` adds its own commands, and imports the libraries only to run."""

import atexit
import gc
import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from finsoc_engine.errors import FinsocError
from finsoc_replays.output.text import printable
from finsoc_replays.progress_line import progress_line
from finsoc_tui import commands
from finsoc_tui.commands.common.option_groups import Invocation
from finsoc_tui.commands.common.streams import set_up_streams
from finsoc_tui.warning_handler import warnings_to


def _print_error(message: str) -> None:
    print(f"finsoc: {printable(message)}", file=sys.stderr)


def _run(arguments: list[str] | None, invocation: Invocation) -> None:
    try:
        with warnings_to(_print_error), progress_line():
            app = commands.app_for(sys.argv[1:] if arguments is None else arguments)
            app(arguments, prog_name="finsoc", obj=invocation)
    finally:
        sys.stdout.flush()  # here, where a failure can still be reported


def main(arguments: list[str] | None = None) -> None:
    """Run the command line on `arguments`, or on the process's own. Errors print a message and exit."""
    # Nothing here multiplies large matrices, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if arguments is None:
        # The process is ours: most objects are imports that live to its end, so collecting them is time lost.
        gc.set_threshold(200_000, 50, 100)
        atexit.register(gc.freeze)
    set_up_streams(own_process=arguments is None)
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    scenarios = os.environ.get("FINSOC_SCENARIOS")
    invocation = Invocation(scenarios=Path(scenarios) if scenarios else None)
    try:
        _run(arguments, invocation)
    except Exception as error:
        if isinstance(error, RuntimeError) and error.args == ("Query interrupted",):  # how DuckDB reports Ctrl-C
            sys.exit(130)
        known = error if isinstance(error, FinsocError) else None
        if known is None:
            from finsoc_replays.store.integrity import find_damage

            if not (known := find_damage(invocation.runs)):
                raise
        _print_error(str(known))
        sys.exit(known.exit_status)
