"""Desk teams and decision rules, compared on the same prices."""

from collections.abc import Sequence
from dataclasses import dataclass

from finsoc_engine.scenario import Scenario
from finsoc_engine.worlds.desk import SEATS
from finsoc_replays.correlated.estimates import Estimate
from finsoc_replays.correlated.exhibits import banded
from finsoc_replays.correlated.seating import seated
from finsoc_replays.correlated.studies.trials import Setup, Source, Trial
from finsoc_replays.pages import Note, Page, Plot, Table

SCENARIO, EPISODES = "desk", 4000
TEAMS = ("one-model", "debate", "mixed")


@dataclass(frozen=True)
class DeskRow:
    """Means over episodes."""

    team: str
    rule: str
    episodes: int
    accuracy: Estimate | None
    trades: Estimate | None
    vetoed: Estimate | None
    total_return: Estimate | None
    drawdown: Estimate | None


@dataclass(frozen=True)
class DeskStudy:
    source: Source
    rows: list[DeskRow]


def setups(base: Scenario, models: Sequence[str] = ()) -> list[Setup]:
    """A debate is one call, so it cannot veto itself; a mixed team takes two models or more."""
    found = []
    for rule, personas in SEATS.items():
        for team in TEAMS:
            if (team, rule) == ("debate", "veto") or (team == "mixed" and len(models) == 1):
                continue
            seats = seated(models, len(personas)) if team == "mixed" else seated(models[:1])
            changes = {"mechanism": rule, "params.team": team} | seats
            found.append(Setup.of(base, {"team": team, "mechanism": rule}, changes))
    return found


def analyse(trials: list[Trial], source: Source) -> DeskStudy:
    return DeskStudy(
        source, [DeskRow(one.values["team"], one.values["mechanism"], one.episodes, **one.outcomes) for one in trials]
    )


def _percent(estimate: Estimate | None) -> str:
    return f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})" if estimate else "unknown"


def page(study: DeskStudy) -> Page:
    calls = [
        (
            row.team,
            row.rule,
            _percent(row.accuracy),
            *(f"{one.value:.1f}" if one else "unknown" for one in (row.trades, row.vetoed)),
        )
        for row in study.rows
    ]
    money = [(row.team, row.rule, _percent(row.total_return), _percent(row.drawdown)) for row in study.rows]
    points = [
        banded(f"{row.team}, {row.rule}", [row.drawdown.value], [row.accuracy], "points")
        for row in study.rows
        if row.drawdown and row.accuracy
    ]
    episodes = max(row.episodes for row in study.rows)
    return Page(
        "The desk: teams and decision rules",
        [
            study.source.note(),
            Table("Calls", ("team", "rule", "directional accuracy", "trades", "vetoed"), calls),
            Table("Money", ("team", "rule", "return", "worst drawdown"), money),
            *([Plot("Accuracy against drawdown", points, "worst drawdown", "directional accuracy")] if points else []),
            Note(
                f"Means over up to {episodes:,} episodes, with 95% intervals. All teams meet the same prices.", "faint"
            ),
            Note("On your own prices, episodes differ only in the agents, and the intervals leave luck out.", "faint"),
            Note(
                "Tradewink's account of such a desk cites 66.7% for mixed models against 50% for one model in several "
                "roles. Those figures are from another study: context, not a target.",
                "faint",
            ),
        ],
    )
