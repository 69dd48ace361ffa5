"""Share a live run's model activity with other processes, through a temporary file in the run's folder."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from finsoc_engine.llm.activity import Activity
from finsoc_replays.store import Run
from finsoc_replays.store.files import read_file, replace_file

FILE_NAME = "activity.json"
MAX_BYTES = 10_000_000


@cache
def _adapter() -> TypeAdapter[Activity]:
    return TypeAdapter(Activity)


def write_activity(folder: Path, activity: Activity) -> None:
    """Replace the activity file in a run's folder. A failure is ignored."""
    with suppress(OSError):  # a status display must never stop a run
        replace_file(folder / FILE_NAME, _adapter().dump_json(activity), durable=False)


def remove_activity(folder: Path) -> None:
    with suppress(OSError):
        (folder / FILE_NAME).unlink()


def read_activity(run: Run) -> Activity | None:
    """Return a run's activity, or None unless a process is calling models for it now."""
    try:
        content = read_file(run.folder / FILE_NAME, MAX_BYTES)
        return _adapter().validate_json(content) if run.has_writer() else None
    except (OSError, ValueError):
        return None
