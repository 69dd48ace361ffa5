"""A run's alarms, as a list or as they are raised, and what the monitor could not judge."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.errors import unknown
from finsoc_engine.monitor import LEVELS
from finsoc_engine.monitor.convergence import LOW_SPREAD
from finsoc_engine.monitor.herding import FEWEST_CELLS, LEARNING_TURNS
from finsoc_engine.monitor.independence import FEWEST_TURNS
from finsoc_engine.monitor.signals import FEWEST_ANSWERS
from finsoc_engine.monitor.stress import FEWEST_MOVES, HIGH_STRESS, RECENT_MOVES
from finsoc_replays.pages import Exhibit, Note, Page, Table, counted
from finsoc_replays.store import Reader, Run

POLL_SECONDS = 0.1
MOST_SHOWN = 100
_QUERY = "FROM alarms ORDER BY episode, turn, kind, asset"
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


def alarm_batches(run: Run) -> Iterator[pa.RecordBatch]:
    with Reader([run]) as reader:
        yield from reader.stream(_QUERY)


def count_alarms(run: Run, level: str) -> int:
    """How many reached at least this level."""
    if level.lower() not in LEVELS[1:]:
        raise unknown("level", level, LEVELS[1:])
    rank = LEVELS.index(level.lower())
    alarms = f"SELECT DISTINCT episode, kind, asset, onset FROM raw_alarms WHERE level >= {rank}"
    with Reader([run]) as reader:
        return int(reader.sql(f"SELECT count(*) AS n FROM ({alarms})").to_pylist()[0]["n"])


def follow_alarms(run: Run) -> Iterator[dict[str, Any]]:
    """Each alarm when it starts and when it rises, until the run's writer is gone."""
    seen = np.empty(0, np.uint64)
    query = f"SELECT *, hash(episode, turn, kind, asset, level) AS key {_QUERY}"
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
                    count(*) FILTER (answers >= {FEWEST_ANSWERS}) AS judged,
                    count(*) FILTER (buys + sells >= {FEWEST_ANSWERS} AND buys * sells = 0) AS herded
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


def not_judged(run: Run) -> list[str]:
    """What the monitor could not judge in this run, and why."""
    with Reader([run]) as reader:
        seen = reader.sql(f"""
            SELECT count(*) FILTER (asset IS NULL) AS played, count(diversity) FILTER (asset IS NULL) AS answered,
                count(stress) FILTER (asset IS NULL) AS gauged, count(spread) AS sure,
                count(diversity) FILTER (stress >= {HIGH_STRESS}) AS stressed, max(stress) AS highest,
                count(*) FILTER (diversity = 0 AND asset IS NULL AND stress IS NULL) AS unanimous,
                count(effective_agents) AS counted,
                count(DISTINCT (episode, turn)) FILTER (
                    diversity = 0 AND stress >= {HIGH_STRESS} AND spread > {LOW_SPREAD}
                ) AS unequally_sure
            FROM raw_turns
        """).to_pylist()[0]
    about, turns = run.manifest.cells[0].description, seen["played"]
    word, trades = about.turn_word, not about.failing_stance
    if not turns:
        return [f"Nothing was judged: no {word} is complete."]
    notes = [] if run.status() == "complete" else [f"The run is {run.status()}: only {turns:,} {word}s were judged."]
    enough = f"{FEWEST_ANSWERS} agents take a stance{' on one asset' * (len(about.assets) > 1)}"
    if not seen["answered"]:
        return [*notes, f"Convergence could not be judged: in no {word} did {enough}."]
    if thin := turns - seen["answered"]:
        notes.append(f"{thin:,} of {turns:,} {word}s give no signal: fewer than {enough}.")
    if not seen["gauged"]:
        notes.append(
            f"Convergence could not be judged: stress is unknown. It takes a stress column, or "
            f"{FEWEST_MOVES + RECENT_MOVES} changes of a price. "
            f"The agents were unanimous in {seen['unanimous']:,} of {seen['answered']:,} {word}s."
        )
    else:
        if blind := turns - seen["gauged"]:
            notes.append(
                f"Stress is unknown in {blind:,} of {turns:,} {word}s: too little history, or no new price."
                + f" The agents were unanimous in {seen['unanimous']:,} of those." * bool(seen["unanimous"])
            )
        if trades and (apart := seen["unequally_sure"]):
            notes.append(
                f"In {counted(apart, f'stressed {word}')} the agents were unanimous but not equally sure "
                f"(a conviction spread above {LOW_SPREAD}), which by itself raises no convergence."
            )
        if not seen["stressed"]:
            notes.append(
                f"Convergence under stress was never put to the test: no {word} with enough answers was stressed "
                f"(the highest stress was {seen['highest']:.1f}× normal; it takes {HIGH_STRESS:.0f}×)."
            )
    if not seen["sure"]:
        notes.append("There are no convictions to compare, so agreement was judged by stance alone.")
    if trades and turns < FEWEST_CELLS + LEARNING_TURNS and len(about.assets) < 2:
        notes.append(f"Herding could not be judged: it takes {FEWEST_CELLS + LEARNING_TURNS} {word}s with trades.")
    if trades and not seen["counted"]:
        notes.append(f"Monoculture could not be judged: it takes {FEWEST_TURNS} {word}s of answers that vary.")
    return notes


def alarms_page(run: Run) -> Page:
    """Of very many alarms, the highest."""
    with Reader([run]) as reader:
        alarms = reader.sql(f"""
            FROM (
                SELECT *, count(*) OVER () AS total FROM alarms ORDER BY {_RANK} DESC, episode, turn LIMIT {MOST_SHOWN}
            ) ORDER BY episode, turn, kind, asset
        """).to_pylist()
    columns = {
        "episode": [str(one["episode"]) for one in alarms] * (run.manifest.episodes > 1),
        "turns": [_span(one["turn"], one["end_turn"]) for one in alarms],
        "level": [one["level"] for one in alarms],
        "kind": [one["kind"] for one in alarms],
        "asset": [one["asset"] or "" for one in alarms],
        "evidence": [one["message"] for one in alarms],
    }
    shown = {name: cells for name, cells in columns.items() if any(cells)}
    table = Table("", list(shown), list(zip(*shown.values(), strict=True)))
    exhibits: list[Exhibit] = [table if alarms else Note("No alarms.", "strong")]
    if alarms and alarms[0]["total"] > len(alarms):
        exhibits.append(Note(f"The {len(alarms)} highest of {alarms[0]['total']:,}. --json lists them all."))
    exhibits += [Note(note, "faint" if alarms else "plain") for note in not_judged(run)]
    return Page(f"Alarms · {run.id}", exhibits)


def _span(first: int, last: int | None) -> str:
    return str(first) if first == last else f"{first}–{last or ''}"
