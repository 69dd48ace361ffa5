"""A live run's activity, in a disposable file beside its parts, for whoever watches from another process."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from finsoc_engine.models.activity import Activity
from finsoc_replays.store import Run

FILE_NAME = "activity.json"


@cache
def _adapter() -> TypeAdapter[Activity]:
    return TypeAdapter(Activity)


def publish(folder: Path, activity: Activity) -> None:
    with suppress(OSError):  # a watcher's convenience must never stop a run
        draft = folder / f"{FILE_NAME}.tmp"
        draft.write_bytes(_adapter().dump_json(activity))
        draft.replace(folder / FILE_NAME)


def withdraw(folder: Path) -> None:
    with suppress(OSError):
        (folder / FILE_NAME).unlink()


def last_activity(run: Run) -> Activity | None:
    """What the writer last published, even if it has died since."""
    try:
        return _adapter().validate_json((run.folder / FILE_NAME).read_bytes())
    except (OSError, ValueError):
        return None


def read_activity(run: Run) -> Activity | None:
    """None unless a living process is playing models into this run."""
    activity = last_activity(run)
    return activity if activity and run.has_writer() else None
