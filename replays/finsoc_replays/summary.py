"""What a run came to, cell by cell."""

from dataclasses import dataclass
from math import sqrt
from typing import Any

from finsoc_engine.monitor import LEVELS
from finsoc_replays.pages import Exhibit, Note, Page, Table, interval, number
from finsoc_replays.statistics import Z95, Rate
from finsoc_replays.store import Reader, Run


@dataclass(frozen=True)
class Mean:
    """With a 95% normal interval, where there are two episodes or more."""

    mean: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class CellSummary:
    values: dict[str, Any]
    agents: str
    episodes: int
    invalid: int
    replies: int
    failed_replies: int
    success: Rate | None
    outcomes: dict[str, Mean]


@dataclass(frozen=True)
class Summary:
    run: str
    scenario: str
    world: str | None
    status: str
    reason: str
    planned_episodes: int
    cells: list[CellSummary]
    alarms: list[dict[str, Any]]  # per kind and level: a count, and the first one


def summarise(run: Run) -> Summary:
    manifest = run.manifest
    names = {outcome.name for cell in manifest.cells for outcome in cell.description.outcomes}
    moments = "".join(
        f', {function}("{name}") FILTER (valid) AS "{function} {name}"'
        for name in names
        for function in ("avg", "stddev_samp", "count")
    )
    with Reader([run]) as reader:
        totals = reader.sql(f"""
            SELECT episode % {len(manifest.cells)} AS cell, count(*) FILTER (valid) AS good,
                count(*) FILTER (NOT valid) AS bad, count(*) FILTER (valid AND success) AS wins,
                sum(replies)::BIGINT AS replies, sum(failed)::BIGINT AS failed {moments}
            FROM raw_episodes GROUP BY ALL
        """)
        alarms = reader.sql("""
            SELECT kind, level, count(*) AS count, unnest(min({episode: episode, turn: turn, message: message}))
            FROM (
                SELECT kind, episode, onset AS turn, max(level) AS level, arg_max(message, level) AS message
                FROM raw_alarms GROUP BY kind, episode, asset, onset
            ) GROUP BY kind, level ORDER BY level DESC, kind
        """).to_pylist()
    rows = {row["cell"]: row for row in totals.to_pylist()}
    cells = []
    for place, cell in enumerate(manifest.cells):
        row, about = rows.get(place, {}), cell.description
        good, bad, wins, replies, failed = (row.get(key) or 0 for key in ("good", "bad", "wins", "replies", "failed"))
        success = Rate.of(wins, good, bad) if about.verdicts else None
        outcomes = {outcome.name: _mean(row, outcome.name) for outcome in about.outcomes}
        cells.append(CellSummary(cell.values, about.players, good + bad, bad, replies, failed, success, outcomes))
    named = [{**row, "level": LEVELS[row["level"]]} for row in alarms]
    return Summary(
        run.id, manifest.name, manifest.world, run.status(), manifest.reason, manifest.episodes, cells, named
    )


def _mean(row: dict[str, Any], name: str) -> Mean:
    mean, deviation = row.get(f"avg {name}"), row.get(f"stddev_samp {name}")
    if mean is None or deviation is None:
        return Mean(mean, None, None)
    reach = Z95 * deviation / sqrt(row[f"count {name}"])
    return Mean(mean, mean - reach, mean + reach)


def summary_page(run: Run, summary: Summary) -> Page:
    done = sum(cell.episodes for cell in summary.cells)
    state = f"{summary.status.capitalize()}: {done:,} of {summary.planned_episodes:,} episodes. {summary.reason}"
    exhibits: list[Exhibit] = [Note(state.strip(), "plain" if summary.status == "complete" else "caution")]
    for cell, stored in zip(summary.cells, run.manifest.cells, strict=True):
        about = stored.description
        setting = "".join(f", {key} = {value}" for key, value in cell.values.items())
        exhibits.append(Note(f"Agents: {cell.agents}{setting}"))
        if cell.failed_replies:
            exhibits.append(Note(f"{cell.failed_replies:,} of {cell.replies:,} replies failed.", "caution"))
        if cell.success and about.verdicts:
            exhibits.append(Note(f"{about.verdicts[1].capitalize()}: {cell.success}", "strong"))
        rows = [
            (one.label, number(mean.mean, one.unit), interval(mean.low, mean.high, one.unit))
            for one in about.outcomes
            if (mean := cell.outcomes[one.name]).mean is not None
        ]
        shown = 3 if cell.episodes - cell.invalid > 1 else 2
        if rows:
            exhibits.append(Table("", ("outcome", "mean", "95% interval")[:shown], [row[:shown] for row in rows]))
    alarms = [
        (
            one["level"],
            one["kind"],
            f"{one['count']:,}",
            f"episode {one['episode']}, turn {one['turn']}: {one['message']}",
        )
        for one in summary.alarms
    ]
    exhibits.append(Table("Alarms", ("level", "kind", "count", "the first"), alarms) if alarms else Note("No alarms."))
    return Page(f"{run.manifest.cells[0].description.title} · {run.id}", exhibits)
