"""The desk study: teams and decision rules, compared on the same prices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from finsoc_engine.scenario import Scenario
from finsoc_engine.worlds.markets.desk import SEATS
from finsoc_replays.output.pages import DotPlot, Note, Page, Plot, Table
from finsoc_replays.output.result import Result
from finsoc_replays.scenarios.seating import seat_models
from finsoc_replays.stats.factorial import Contrasted
from finsoc_replays.stats.intervals import Estimate, estimate_dot, interval_curve, wilson
from finsoc_replays.studies.options import StudyOptions
from finsoc_replays.studies.trials import Setup, StudySource, run_trials, trial_contrasts

TEAMS = ("one-model", "debate", "mixed")
CONTRASTED = {"accuracy": "directional accuracy", "total_return": "return", "drawdown": "worst drawdown"}
ONE_HISTORY = (
    "Your prices are one history. Accuracy's interval counts the trades of one episode; those of return and drawdown "
    "cover only how the agents vary on these prices, not what other prices would bring."
)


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


@dataclass(frozen=True, repr=False)
class DeskResult(Contrasted, Result):
    source: StudySource
    rows: list[DeskRow]
    own_prices: bool

    def page(self) -> Page:
        def dots(title: str, label: str, estimates: list[Estimate | None], reference: float | None = None) -> DotPlot:
            rows = [
                estimate_dot((row.team, row.rule), estimate) for row, estimate in zip(self.rows, estimates, strict=True)
            ]
            return DotPlot(title, ("team", "rule"), rows, label, "z.1%", reference=reference)

        calls = [
            (row.team, row.rule, *(f"{count.value:.1f}" if count else "unknown" for count in (row.trades, row.vetoed)))
            for row in self.rows
        ]
        points = [
            interval_curve(f"{row.team}, {row.rule}", [row.drawdown.value], [row.accuracy], "points")
            for row in self.rows
            if row.drawdown and row.accuracy
        ]
        episodes = max(row.episodes for row in self.rows)
        return self.source.page(
            "The desk: teams and decision rules",
            [
                dots("Calls", "directional accuracy", [row.accuracy for row in self.rows], 0.5),
                dots("Money", "return", [row.total_return for row in self.rows], 0),
                dots("Risk", "worst drawdown", [row.drawdown for row in self.rows]),
                *self.contrast_blocks,
                Table("Trades", ("team", "rule", "trades", "vetoed"), calls),
                *(
                    [Plot("Accuracy against drawdown", points, "worst drawdown", "directional accuracy")]
                    if points
                    else []
                ),
                Note(
                    f"Means over up to {episodes:,} episodes, with 95% intervals. All teams meet the same prices.",
                    "faint",
                ),
                *([Note(ONE_HISTORY, "caution")] if self.own_prices else []),
                Note(
                    "Tradewink's account of such a desk cites 66.7% for mixed models against 50% for one model in "
                    "several roles. Those figures are from another study: context, not a target.",
                    "faint",
                ),
            ],
        )


def desk_study(options: StudyOptions) -> DeskResult:
    """Play each team under each decision rule, and return their accuracy, return and drawdown."""
    trials, source = run_trials(options, "desk", desk_setups, rule_episodes=4000)
    rows = [
        DeskRow(trial.values["team"], trial.values["mechanism"], trial.episodes, **trial.outcomes) for trial in trials
    ]
    own_prices = "prices" in trials[0].values
    # Playing one history again says nothing about which team is better on another.
    if own_prices:
        return DeskResult(source, [_of_one_history(row) for row in rows], own_prices)
    return DeskResult(source, rows, own_prices, **vars(trial_contrasts(trials, ("team", "mechanism"), CONTRASTED)))


def desk_setups(base: Scenario, models: Sequence[str]) -> list[Setup]:
    """Return a set-up for each team and rule. A debate is one call, so it has no veto; a mixed team needs 2 models."""
    found, prices = [], {"prices": "own"} if base.params.get("prices") else {}
    for rule, personas in SEATS.items():
        for team in TEAMS:
            if (team, rule) == ("debate", "veto") or (team == "mixed" and len(models) == 1):
                continue
            seats = seat_models(models, len(personas)) if team == "mixed" else seat_models(models[:1])
            changes = {"mechanism": rule, "params.team": team} | seats
            found.append(Setup.of(base, {"team": team, "mechanism": rule} | prices, changes))
    return found


def _of_one_history(row: DeskRow) -> DeskRow:
    """Playing the same prices again adds no evidence about the next day, so only one episode's trades count."""
    if row.accuracy is None or row.trades is None:
        return row
    accuracy, trades = row.accuracy.value, row.trades.value
    return replace(row, accuracy=Estimate(accuracy, *wilson(accuracy * trades, trades)))
