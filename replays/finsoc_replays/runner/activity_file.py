"""A live run's activity, in a disposable file beside its parts, for whoever watches from another process."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from finsoc_engine.llm.activity import Activity
from finsoc_replays.store import Run
from finsoc_replays.store.files import read_file, replace_file

FILE_NAME = "activity.json"
LARGEST_FILE = 10_000_000


@cache
def _adapter() -> TypeAdapter[Activity]:
    return TypeAdapter(Activity)


def publish(folder: Path, activity: Activity) -> None:
    with suppress(OSError):  # a watcher's convenience must never stop a run
        replace_file(folder / FILE_NAME, _adapter().dump_json(activity), durable=False)


def withdraw(folder: Path) -> None:
    with suppress(OSError):
        (folder / FILE_NAME).unlink()


def read_activity(run: Run) -> Activity | None:
    """None unless a living process is playing models into this run."""
    try:
        content = read_file(run.folder / FILE_NAME, LARGEST_FILE)
        return _adapter().validate_json(content) if run.has_writer() else None
    except (OSError, ValueError):
        return None
