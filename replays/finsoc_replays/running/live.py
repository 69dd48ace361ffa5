"""A live run's activity, in a disposable file beside its parts, for whoever watches from another process."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from stat import S_ISREG

from pydantic import TypeAdapter

from finsoc_engine.models.activity import Activity
from finsoc_replays.store import Run

FILE_NAME = "activity.json"
LARGEST_FILE = 10_000_000


@cache
def _adapter() -> TypeAdapter[Activity]:
    return TypeAdapter(Activity)


def publish(folder: Path, activity: Activity) -> None:
    with suppress(OSError):  # a watcher's convenience must never stop a run
        draft = folder / f"{FILE_NAME}.tmp"
        draft.unlink(missing_ok=True)  # a link in a stranger's run must not lead the write elsewhere
        with draft.open("xb") as file:
            file.write(_adapter().dump_json(activity))
        draft.replace(folder / FILE_NAME)


def withdraw(folder: Path) -> None:
    with suppress(OSError):
        (folder / FILE_NAME).unlink()


def read_activity(run: Run) -> Activity | None:
    """None unless a living process is playing models into this run."""
    file = run.folder / FILE_NAME
    try:
        about = file.lstat()
        usable = S_ISREG(about.st_mode) and about.st_size <= LARGEST_FILE and run.has_writer()
        return _adapter().validate_json(file.read_bytes()) if usable else None
    except (OSError, ValueError):
        return None
