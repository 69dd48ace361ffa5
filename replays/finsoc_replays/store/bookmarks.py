"""Bookmarks with notes. They live in the run's folder, and so travel with it."""

from pydantic import Field, TypeAdapter

from finsoc_engine.description import Frozen
from finsoc_engine.errors import FinsocError
from finsoc_replays.store.files import read_json, replace_file
from finsoc_replays.store.run import Run

FILE_NAME = "bookmarks.json"


class Bookmark(Frozen):
    """A user's note on one turn."""

    episode: int
    turn: int = Field(ge=0, lt=2**31)
    agent: int = 0
    note: str = ""


def bookmarks(run: Run) -> list[Bookmark]:
    """Return a run's bookmarks, by episode and turn."""
    return read_json(run.folder / FILE_NAME, list[Bookmark])


def set_bookmark(run: Run, mark: Bookmark) -> list[Bookmark]:
    """Store a bookmark in place of any on its turn, and return them all. An empty note removes it."""
    kept = [bookmark for bookmark in bookmarks(run) if (bookmark.episode, bookmark.turn) != (mark.episode, mark.turn)]
    kept = sorted([*kept, mark] if mark.note else kept, key=lambda bookmark: (bookmark.episode, bookmark.turn))
    try:
        replace_file(run.folder / FILE_NAME, TypeAdapter(list[Bookmark]).dump_json(kept, indent=1))
    except OSError as error:
        raise FinsocError(f"Cannot save the bookmark in {run.folder}: {error.strerror}.") from None
    return kept
