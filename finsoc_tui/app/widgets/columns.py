"""The columns of the app's lists: runs, episodes and search hits."""

import re
from datetime import UTC, datetime
from typing import Any

from finsoc_engine.description import Measure
from finsoc_engine.llm.budget import dollars
from finsoc_replays import Run
from finsoc_replays.output.pages import number
from finsoc_replays.queries.run_list import ListedRun, RunEntry
from finsoc_replays.store.text_search import Hit
from finsoc_tui.app.widgets.virtual_table import Column
from finsoc_tui.drawing.cells import Line, span, sparkline
from finsoc_tui.drawing.palette import LEVEL_SIGNS, Palette
from finsoc_tui.drawing.ticks import tick

Row = dict[str, Any]


def alarm_cell(level: str | None, count: int | None, palette: Palette) -> Line:
    """Return the sign of the most severe level and the number of alarms, or a dash for none."""
    if not level or not count:
        return [span("–", palette.faint)]
    return [span(f"{LEVEL_SIGNS[level]} {tick(count)}", palette.level(level))]


def verdict_cell(word: str, success: bool | None, palette: Palette) -> Line:
    """Return an outcome's word, after a tick for success or a cross for failure."""
    sign, colour = {True: ("✓ ", palette.third), False: ("✕ ", palette.danger), None: ("", palette.faint)}[success]
    return [span(sign + word, colour)]


def _age(created: datetime) -> str:
    seconds = datetime.now(UTC).timestamp() - created.timestamp()
    if seconds >= 86_400:
        return f"{created.astimezone():%Y-%m-%d}"
    if seconds >= 3600:
        return f"{seconds // 3600:.0f} h ago"
    return f"{seconds // 60:.0f} min ago" if seconds >= 60 else "just now"


def _agents(agents: str, room: int) -> str:
    return agents if len(agents) <= room else re.sub(r"\w+:(?=\w)", "", agents, count=1)


def _state(run: Run, entry: RunEntry, palette: Palette) -> Line:
    if entry.status != "complete":
        sign, colour = ("●", palette.third) if entry.status == "running" else ("‖", palette.caution)
        progress = f" {entry.episodes:,}/{entry.planned_episodes:,}" if entry.planned_episodes > 1 else ""
        return [span(f"{sign} {entry.status}{progress}", colour)]
    summary = run.header.summary
    if summary.get("judged") == entry.episodes == 1:
        return verdict_cell(entry.outcome, bool(summary.get("successes")), palette)
    return [span(entry.outcome or "complete", None if entry.outcome else palette.faint)]


def _run_alarms(entry: RunEntry, palette: Palette) -> Line:
    if entry.alarms:
        doubt = [span("? ", palette.caution)] if entry.judged is False else []
        return doubt + alarm_cell(entry.level, entry.alarms, palette)
    if entry.judged is False:
        return [span("unjudged", palette.caution)]
    return [span("none" if entry.judged else "…", palette.faint)]


def run_columns(palette: Palette) -> list[Column[ListedRun]]:
    def faint(text: str) -> Line:
        return [span(text, palette.faint)]

    def cost(amount: float | None) -> Line:
        return faint("–") if amount == 0 else [span(dollars(amount))]

    trend_colour = palette.tint(palette.up, 0.75)
    return [
        Column("scenario", 14, lambda row, _: [span(row[1].scenario, bold=True)], grows=2),
        Column("kind", 6, lambda row, _: faint(row[1].kind), keep=2),
        Column("agents", 7, lambda row, room: [span(_agents(row[1].agents, room))], grows=5, keep=7),
        Column("episodes", 9, lambda row, _: [span(f"{row[1].episodes:,}")], right=True, keep=3),
        Column("outcome", 19, lambda row, _: _state(*row, palette), grows=2),
        Column("alarms", 8, lambda row, _: _run_alarms(row[1], palette), right=True, keep=8),
        Column("cost", 7, lambda row, _: cost(row[1].cost), right=True, keep=6),
        Column("trend", 8, lambda row, room: [span(sparkline(row[1].spark, room), trend_colour)], grows=2, keep=5),
        Column("started", 10, lambda row, _: faint(_age(row[1].created)), right=True, keep=4),
        Column("id", 24, lambda row, _: faint(row[1].run), keep=1),
    ]


def cell_label(run: Run, episode: int) -> str:
    """Return the swept values of an episode's cell. Numbers come with their key."""
    values = run.manifest.cell_of(episode).values.items()
    return ", ".join(value if isinstance(value, str) else f"{key.rpartition('.')[2]} {value}" for key, value in values)


def episode_columns(run: Run, palette: Palette) -> list[Column[Row]]:
    description = run.manifest.cells[0].description

    def outcome(measure: Measure, keep: int) -> Column[Row]:
        def draw(row: Row, room: int) -> Line:
            value = row.get(measure.name)
            return [span("none" if value is None and row["status"] == "complete" else number(value, measure.unit))]

        return Column(measure.label, max(7, len(measure.label)), draw, right=True, keep=keep)

    width = min(32, max(6, len(cell_label(run, -1))))
    cell = Column[Row]("cell", width, lambda row, _: [span(cell_label(run, row["episode"]))], grows=1, keep=8)
    outcomes = sorted(description.outcomes, key=lambda measure: measure.name != "early_commitment")
    return [
        Column("episode", 7, lambda row, _: [span(f"{row['episode']:,}", bold=True)], right=True),
        *([cell] if len(run.manifest.cells) > 1 else []),
        Column("outcome", 13, lambda row, _: verdict_cell(row["verdict"], row["success"], palette)),
        Column(f"{description.turn_word}s", 6, lambda row, _: [span(f"{row['turns']:,}")], right=True, keep=6),
        Column("alarms", 7, lambda row, _: alarm_cell(row["level"], row["raised"], palette), right=True),
        Column("first alarm", 11, lambda row, _: [span(str(row["first_alarm"] or "–"))], right=True, keep=5),
        *(outcome(measure, 7 if place == 0 else 1) for place, measure in enumerate(outcomes)),
    ]


def hit_columns(run: Run, palette: Palette) -> list[Column[Hit]]:
    episode: list[Column[Hit]] = [Column("episode", 7, lambda hit, _: [span(str(hit.episode))], right=True)]
    return [
        *(episode if run.manifest.episodes > 1 else []),
        Column(run.manifest.cells[0].description.turn_word, 7, lambda hit, _: [span(str(hit.turn))], right=True),
        Column("from", 12, lambda hit, _: [span(hit.source, palette.up)], keep=5),
        Column("text", 12, lambda hit, _: [span(hit.text)], grows=1),
    ]
