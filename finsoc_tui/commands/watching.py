"""`watch`: following a run that another process is writing, or a log that is growing."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.importing import LogReading
from finsoc_tui.options import Headless, StorePath
from finsoc_tui.run_options import grouped


@app.command()
@grouped
def watch(
    reading: LogReading,
    target: Annotated[
        str, typer.Argument(metavar="[RUN | LOG]", help="A run's id or a prefix of it, or a CSV or JSON Lines file.")
    ] = "latest",
    on_alarm: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Run this for each alarm, with the alarm as JSON on its standard input."),
    ] = None,
    headless: Headless = False,
    store: StorePath = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --headless.")] = False,
) -> None:
    """Follow a run or a growing log. Without a terminal, print alarms as JSON lines."""
    from concurrent.futures import ThreadPoolExecutor

    from finsoc_engine import InputError
    from finsoc_replays import Store
    from finsoc_replays.alarms import follow_alarms
    from finsoc_replays.hooks import AlarmCommand
    from finsoc_replays.logs.options import LogOptions
    from finsoc_replays.logs.watching import LogWatch
    from finsoc_tui.output import has_terminal, print_json

    options = reading.options()
    in_app, stop = has_terminal() and not (headless or as_json), threading.Event()
    if is_log := Path(target).is_file() or Path(target).name != target or "." in target:
        log = LogWatch(Path(target), Store(store), options)
        run, alarms = log.run, log.follow(stop)
    elif options != LogOptions():
        raise InputError(f"There is no file {target!r}, and the options for reading a log do not apply to a run.")
    else:
        run = Store(store).find(target)
        alarms = follow_alarms(run)

    with AlarmCommand(on_alarm, quiet=in_app) as command:
        if not in_app:
            if is_log:
                typer.echo(f"Following the log as run {run.id}. Stop with Ctrl-C.", err=True)
            with _signals_set(stop) if is_log else suppress(KeyboardInterrupt):
                _pass_on(alarms, command.tell, print_json)
            return
        from finsoc_tui.app import show_run

        if not is_log:
            if on_alarm:
                threading.Thread(target=_pass_on, args=(alarms, command.tell), daemon=True).start()
            show_run(run, live=True)
            return
        with ThreadPoolExecutor(1) as pool:
            following = pool.submit(_pass_on, alarms, command.tell)
            try:
                show_run(run, live=True)
            finally:
                stop.set()
            following.result()


def _pass_on(alarms: Iterable[dict[str, Any]], *listeners: Callable[[dict[str, Any]], None]) -> None:
    for alarm in alarms:
        for listener in listeners:
            listener(alarm)


@contextmanager
def _signals_set(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C and a service manager's stop both let the last turn be scored and the run closed."""
    # Setting an event takes its lock, which the interrupted code may hold.
    handlers = {
        number: signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
