"""`finsoc watch`: follow a run that another process is writing, or a log that is growing."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.log_options import LogFlags
from finsoc_tui.commands.common.option_groups import AppOptions

if TYPE_CHECKING:
    from finsoc_replays import Run
    from finsoc_replays.logs.notifications.alarm_command import AlarmCommand
    from finsoc_replays.logs.notifications.notifier import Notifier
    from finsoc_replays.logs.sources.file.watch import LogWatch
    from finsoc_replays.logs.sources.listener.listener import LogListener

Listener = Callable[[dict[str, Any]], None]
# Ctrl-C, a service manager's stop and a closed terminal all let the last turn be scored and the run closed.
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


@command
def watch(
    *,
    flags: LogFlags,
    options: AppOptions,
    target: Annotated[
        str,
        typer.Argument(metavar="[RUN | LOG]", help="A run, a log's file, folder or glob, or - for stdin."),
    ] = "latest",
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Receive OpenTelemetry traces and decisions, as on 127.0.0.1:4318."),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The team, whose run is carried on.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start a new run for the team.")] = False,
    on_alarm: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Run this for each alarm, with the alarm as JSON on its standard input."),
    ] = None,
    webhook: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Post each alarm's events here, as to Slack. [default: $FINSOC_WEBHOOK]"),
    ] = None,
    stale_after: Annotated[
        str | None,
        typer.Option(metavar="LENGTH", help="The feed is stale after this long, as in 10m. [default: learnt]"),
    ] = None,
) -> None:
    """Follow a run, a growing log or live traces. Without a terminal, print alarms as JSON lines."""
    import pyarrow

    from finsoc_engine import InputError
    from finsoc_replays.logs.notifications.alarm_command import AlarmCommand
    from finsoc_replays.logs.notifications.notifier import Notifier
    from finsoc_replays.logs.options import LogOptions
    from finsoc_replays.logs.sources.file.watch import LogWatch
    from finsoc_replays.logs.sources.file.watch_lock import WatchLock

    log_options, store, in_app, stop = flags.options(), options.store, options.in_app, threading.Event()
    with ExitStack() as after_commands, AlarmCommand(on_alarm, quiet=in_app) as alarm_command:
        if listen is not None:
            from finsoc_replays.logs.sources.listener.listener import LogListener

            if target != "latest" or not name:
                raise InputError("--listen takes no run or file, and needs the team's name, as in --name desk.")
            with _on_signals(STOP_SIGNALS, lambda _: _set_soon(stop)):
                notifier = Notifier(webhook, stale_after, has_callback=True)
                listener = LogListener(listen, name, store, log_options, notifier, fresh)
                _watch_log(listener, f"Listening on {listener.url}", stop, notifier, alarm_command, in_app)
        elif _is_log(target, store.path):
            pyarrow.enable_signal_handlers(False)  # or Ctrl-C would cancel a read of CSV, with an error
            with _on_signals(STOP_SIGNALS, lambda _: _set_soon(stop)):
                notifier = Notifier(webhook, stale_after, has_callback=True)
                lock = after_commands.enter_context(closing(WatchLock(store, Path(target), name, stop)))
                log = LogWatch(Path(target), store, log_options, notifier, name, fresh, lock)
                _watch_log(log, "Following the log", stop, notifier, alarm_command, in_app)
        elif log_options != LogOptions() or stale_after or name or fresh:
            raise InputError(f"There is no file {target!r}, and the options for reading a log do not apply to a run.")
        else:
            # The run's own monitor may be posting to $FINSOC_WEBHOOK already.
            run, notifier = options.find(target), Notifier(webhook or "")
            _watch_run(run, notifier, alarm_command.notify if on_alarm or webhook else None, in_app)


def _is_log(target: str, store: Path) -> bool:
    path = Path(target)
    is_run = target == "latest" or (store / target).is_dir()
    is_path = target == "-" or path.name != target or any(mark in target for mark in ".*?[")
    return is_path or path.is_file() or (path.exists() and not is_run)


def _watch_log(
    log: "LogWatch | LogListener",
    doing: str,
    stop: threading.Event,
    notifier: "Notifier",
    alarm_command: "AlarmCommand",
    in_app: bool,
) -> None:
    from concurrent.futures import ThreadPoolExecutor

    from finsoc_tui.commands.common.output import print_json

    notify = partial(alarm_command.notify, then=notifier.note_handled)
    if not in_app:
        typer.echo(f"{doing} as run {log.run.id}. Stop with Ctrl-C.", err=True)
        _pass_on(log.follow(stop), print_json, notify)
        return
    from finsoc_tui.app import show_run

    def end_without_terminal(number: int) -> None:
        """The app cannot shut down once its terminal is gone, so the signal ends the process after the run."""
        _set_soon(stop)
        pool.shutdown()
        alarm_command.shutdown()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(_pass_on, log.follow(stop), notify)
        following.add_done_callback(lambda _: stop.set())
        try:
            with _on_signals(("SIGHUP",), end_without_terminal):
                show_run(log.run, live=True, until=stop)
        finally:
            stop.set()
        following.result()


def _watch_run(run: "Run", notifier: "Notifier", on_alarm: Listener | None, in_app: bool) -> None:
    from finsoc_replays.queries.alarm_list import follow_alarms
    from finsoc_tui.commands.common.output import print_json

    if not in_app:
        with suppress(KeyboardInterrupt):
            _pass_on(follow_alarms(run, notifier), *filter(None, [on_alarm]), print_json)
        return
    from finsoc_tui.app import show_run

    if on_alarm:
        threading.Thread(target=_pass_on, args=(follow_alarms(run, notifier), on_alarm), daemon=True).start()
    show_run(run, live=True)


def _pass_on(alarms: Iterable[dict[str, Any]], *listeners: Listener) -> None:
    for alarm in alarms:
        for listener in listeners:
            listener(alarm)


def _set_soon(stop: threading.Event) -> None:
    """For a signal handler: setting an event takes its lock, which the interrupted code may hold."""
    threading.Thread(target=stop.set).start()


@contextmanager
def _on_signals(names: Iterable[str], handle: Callable[[int], None]) -> Iterator[None]:
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    handlers = {
        number: signal.signal(number, lambda caught, _: handle(caught))
        for number in numbers
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN  # as under nohup
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
