"""Finding words in a run's reasoning, messages, alarms and bookmarks."""

from collections.abc import Iterable
from dataclasses import replace

from finsoc_replays.store import Reader
from finsoc_replays.store.bookmarks import Bookmark
from finsoc_replays.store.text_search import Hit, find_text

MAX_HITS = 200
MAX_SHOWN = 300  # characters of a hit
LEAD_IN = 24  # characters shown before the match


def search(reader: Reader, words: str, first_episode: int = 0, bookmarks: Iterable[Bookmark] = ()) -> list[Hit]:
    """Matches in any letter case, those of `first_episode` first. With no words, the bookmarks."""
    words = words.strip().lower()
    hits = [
        Hit(bookmark.episode, bookmark.turn, bookmark.agent, "bookmark", bookmark.note)
        for bookmark in bookmarks
        if words in bookmark.note.lower()
    ]
    if not words:
        return hits
    for hit in find_text(reader, words, first_episode, MAX_HITS):
        start = max(0, hit.text.lower().find(words) - LEAD_IN)
        hits.append(replace(hit, text=("…" if start else "") + hit.text[start:][:MAX_SHOWN]))
    return hits
