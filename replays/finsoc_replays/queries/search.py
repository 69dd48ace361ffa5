"""Finding words in a run's reasoning, messages, alarms and bookmarks."""

from collections.abc import Iterable
from dataclasses import dataclass

from finsoc_replays.store import Reader, Run
from finsoc_replays.store.bookmarks import Bookmark

MAX_HITS = 200
LEAD_IN = 24  # characters shown before the match


@dataclass(frozen=True)
class Hit:
    episode: int
    turn: int
    agent: int | None
    source: str
    text: str


def search(
    run: Run, reader: Reader, words: str, first_episode: int = 0, bookmarks: Iterable[Bookmark] = ()
) -> list[Hit]:
    """Matches in any letter case, those of `first_episode` first. With no words, the bookmarks."""
    words = words.strip().lower()
    hits = [
        Hit(bookmark.episode, bookmark.turn, bookmark.agent, "bookmark", bookmark.note)
        for bookmark in bookmarks
        if words in bookmark.note.lower()
    ]
    if not words:
        return hits
    cells = run.manifest.cells
    messages = [
        code * len(cells) + place
        for place, cell in enumerate(cells)
        for code, text in enumerate(cell.description.texts)
        if words in text.lower() and not any(kind.ranked for kind in cell.description.events)  # those texts are names
    ]
    rows = reader.sql(
        f"""
        FROM (
            SELECT episode, turn, agent, NULL AS kind, NULL AS code, coalesce(reasoning, cause) AS said
            FROM raw_decisions WHERE contains(lower(coalesce(reasoning, cause)), $1)
            UNION ALL SELECT episode, turn, agent, kind, text, NULL FROM raw_events
            WHERE list_contains($2::BIGINT[], text::BIGINT * {len(cells)} + episode % {len(cells)})
            UNION ALL SELECT episode, turn, NULL, -1, NULL, kind || ': ' || message FROM raw_alarms
            WHERE level > 0 AND contains(lower(kind || ': ' || message), $1)
        ) ORDER BY episode != {int(first_episode)}, episode, turn, agent LIMIT {MAX_HITS}
        """,
        [words, messages],
    )
    for row in rows.to_pylist():
        description = run.manifest.cell_of(row["episode"]).description
        if row["code"] is not None:
            source, text = description.events[row["kind"]].name, description.texts[row["code"]]
        else:
            source, text = "alarm" if row["kind"] == -1 else description.agents[row["agent"]][0], row["said"]
        start = max(0, text.lower().find(words) - LEAD_IN)
        hits.append(Hit(row["episode"], row["turn"], row["agent"], source, "…" * (start > 0) + text[start:][:300]))
    return hits
