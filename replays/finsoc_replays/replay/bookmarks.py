"""Bookmarks with notes. They live in the run's folder, and so travel with it."""

from pydantic import TypeAdapter, ValidationError

from finsoc_engine.description import Frozen
from finsoc_engine.errors import FinsocError
from finsoc_replays.store import Run

FILE_NAME = "bookmarks.json"


class Bookmark(Frozen):
    episode: int
    turn: int
    agent: int = 0
    note: str = ""


def bookmarks(run: Run) -> list[Bookmark]:
    file = run.folder / FILE_NAME
    try:
        if file.is_symlink():  # a run from someone else must not lead out of its folder
            raise FinsocError(f"{file} is a link, which is not followed. Put the file itself there, or remove it.")
        if not file.exists():
            return []
        if not file.is_file():
            raise FinsocError(f"{file} is not a file. Remove it.")
        return TypeAdapter(list[Bookmark]).validate_json(file.read_bytes())
    except OSError as error:
        raise FinsocError(f"Cannot read {file}: {error.strerror}.") from None
    except ValidationError as error:
        raise FinsocError(f"{file} is damaged ({error.errors()[0]['msg']}). Mend or remove it.") from None


def set_bookmark(run: Run, mark: Bookmark) -> list[Bookmark]:
    """A turn holds one bookmark, and an empty note removes it."""
    kept = [one for one in bookmarks(run) if (one.episode, one.turn) != (mark.episode, mark.turn)]
    kept = sorted([*kept, mark] if mark.note else kept, key=lambda one: (one.episode, one.turn))
    draft = run.folder / f"{FILE_NAME}.tmp"
    try:
        draft.unlink(missing_ok=True)
        draft.write_bytes(TypeAdapter(list[Bookmark]).dump_json(kept, indent=1))
        draft.replace(run.folder / FILE_NAME)
    except OSError as error:
        raise FinsocError(f"Cannot save the bookmark in {run.folder}: {error.strerror}.") from None
    return kept
