"""A run's alarms, as a list or as they are raised, and a gate on them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.errors import unknown
from finsoc_engine.monitor import LEVELS
from finsoc_engine.monitor.signals import MIN_ANSWERS
from finsoc_replays.output.pages import Note, Page, PageBlock, Table, counted
from finsoc_replays.queries.judged import caveats, explain, judge, main_kinds
from finsoc_replays.store import Reader, Run
from finsoc_replays.store.columns import literal

POLL_SECONDS = 0.1
MAX_SHOWN = 100
_ORDER = "ORDER BY episode, turn, kind, asset"
_RANK = f"(list_position({list(LEVELS)}, level) - 1)"


@dataclass(frozen=True)
class RankedAsset:
    number: int  # its place in the description's assets
    name: str
    level: str | None  # of its highest alarm
    alarms: int
    herded: int  # turns in which three or more agents took one side, and none the other
    turns: int  # in which three or more answered
    decisions: int


def _of_kinds(kinds: Sequence[str]) -> str:
    return f"kind IN ({', '.join(map(literal, kinds))})" if kinds else "true"


def alarm_batches(run: Run, kinds: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
    """The alarms of these kinds, or else all."""
    with Reader([run]) as reader:
        yield from reader.stream(f"FROM alarms WHERE {_of_kinds(kinds)} {_ORDER}")


def follow_alarms(run: Run) -> Iterator[dict[str, Any]]:
    """Each alarm when it starts and when it rises, until the run's writer is gone."""
    seen = np.empty(0, np.uint64)
    query = f"SELECT *, hash(episode, turn, kind, asset, level) AS key FROM alarms {_ORDER}"
    with Reader([run]) as reader:
        writing = True
        while writing:
            writing = run.has_writer()
            if reader.refresh():
                alarms = reader.sql(query)
                new = alarms.filter(pa.array(~np.isin(alarms["key"].to_numpy(), seen)))
                seen = np.append(seen, new["key"].to_numpy())
                yield from new.drop_columns("key").to_pylist()
            time.sleep(POLL_SECONDS * writing)


def ranked_assets(run: Run) -> list[RankedAsset]:
    """A log's assets, the most alarming first: by highest alarm, their number, then how often agents herded."""
    with Reader([run]) as reader:
        rows = reader.sql(f"""
            WITH cells AS (
                SELECT asset, count(*) AS decisions, count(stance) AS answers,
                    count(*) FILTER (stance = 1) AS buys, count(*) FILTER (stance = -1) AS sells
                FROM raw_decisions WHERE asset IS NOT NULL GROUP BY asset, turn
            ), acted AS (
                SELECT asset, sum(decisions)::BIGINT AS decisions,
                    count(*) FILTER (answers >= {MIN_ANSWERS}) AS judged,
                    count(*) FILTER (buys + sells >= {MIN_ANSWERS} AND buys * sells = 0) AS herded
                FROM cells GROUP BY asset
            ), raised AS (
                SELECT asset, max(level) AS level, count(DISTINCT (kind, onset)) AS raised
                FROM raw_alarms GROUP BY asset
            )
            SELECT asset, level, coalesce(raised, 0), herded, judged, decisions
            FROM acted LEFT JOIN raised USING (asset)
            ORDER BY level DESC NULLS LAST, raised DESC, herded DESC, judged DESC, decisions DESC, asset
        """)
    # Read after the rows, since a live log names an asset before it stores a decision on it.
    names = run.reloaded().manifest.cells[0].description.assets
    return [
        RankedAsset(asset, names[asset], LEVELS[level] if level else None, *counts)
        for asset, level, *counts in (row.values() for row in rows.to_pylist())
    ]


def unjudged_notes(run: Run, kinds: Sequence[str] = ()) -> list[Note]:
    """What could not be judged and why, then the limits of what was. Of these kinds, or else of all that apply."""
    judgements, main = judge(run, kinds), kinds or main_kinds(run)
    serious = any(not judgement.judged and judgement.kind in main for judgement in judgements)
    notes = [Note(sentence, "caution" if serious else "plain") for sentence in explain(run, judgements)]
    return notes + [Note(sentence, "faint") for sentence in (caveats(run) if "convergence" in main else ())]


def check_alarms(run: Run, level: str, kinds: Sequence[str] = ()) -> list[str]:
    """Why the run fails a gate at this level: alarms that reached it, and kinds that could not be judged.

    With `kinds`, only those count, and each must have been judged. Without, all count, and the main kinds must.
    """
    if level.lower() not in LEVELS[1:]:
        raise unknown("level", level, LEVELS[1:])
    reached = f"level >= {LEVELS.index(level.lower())} AND {_of_kinds(kinds)}"
    with Reader([run]) as reader:
        [[count]] = reader.sql(
            f"SELECT count(*) FROM (SELECT DISTINCT episode, kind, asset, onset FROM raw_alarms WHERE {reached})"
        ).columns
    raised = [f"{counted(count.as_py(), 'alarm')} reached the level {level} or above."] if count.as_py() else []
    return raised + explain(run, judge(run, kinds or main_kinds(run)))


def alarms_page(run: Run, kinds: Sequence[str] = ()) -> Page:
    """The alarms of these kinds, or else all. Of very many, the highest."""
    with Reader([run]) as reader:
        alarms = reader.sql(f"""
            FROM (
                SELECT *, count(*) OVER () AS total FROM alarms WHERE {_of_kinds(kinds)}
                ORDER BY {_RANK} DESC, episode, turn LIMIT {MAX_SHOWN}
            ) ORDER BY episode, turn, kind, asset
        """).to_pylist()
    columns = {
        "episode": [str(alarm["episode"]) for alarm in alarms] * (run.manifest.episodes > 1),
        "turns": [_span(alarm["turn"], alarm["end_turn"]) for alarm in alarms],
        "level": [alarm["level"] for alarm in alarms],
        "kind": [alarm["kind"] for alarm in alarms],
        "asset": [alarm["asset"] or "" for alarm in alarms],
        "evidence": [alarm["message"] for alarm in alarms],
    }
    shown = {name: cells for name, cells in columns.items() if any(cells)}
    table = Table("", list(shown), list(zip(*shown.values(), strict=True)))
    notes = unjudged_notes(run, kinds)
    unjudged = any(note.tone == "caution" for note in notes)
    none = "No alarms, but not all could be judged." if unjudged else "No alarms."
    blocks: list[PageBlock] = [table if alarms else Note(none, "strong")]
    if alarms and alarms[0]["total"] > len(alarms):
        blocks.append(Note(f"The {len(alarms)} highest of {alarms[0]['total']:,}. --json lists them all."))
    return Page(f"Alarms · {run.id}", [*blocks, *notes])


def _span(first: int, last: int | None) -> str:
    return str(first) if first == last else f"{first}–{last or ''}"
