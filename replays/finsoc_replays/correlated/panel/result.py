"""Analysing a panel's stored answers, and `PanelResult`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from finsoc_engine.description import Frozen
from finsoc_engine.errors import InputError
from finsoc_engine.validation import validated
from finsoc_replays.correlated.decomposition.estimates import TRAINING, Decomposition, Fitted, decompose
from finsoc_replays.correlated.decomposition.page import decomposition_blocks
from finsoc_replays.correlated.panel import page
from finsoc_replays.correlated.panel.candidates import Candidate, candidate_names, check_panel_options
from finsoc_replays.correlated.panel.pair_regression import CapabilityRegression, capability_regression
from finsoc_replays.correlated.panel.teams import (
    EnsembleVariance,
    Team,
    correlations,
    least_correlated_team,
    variance_curve,
)
from finsoc_replays.correlated.stored import has_rule_agents, stored_actions
from finsoc_replays.output.pages import Note, Page
from finsoc_replays.output.result import Result
from finsoc_replays.store import Reader, Run, select

DEFAULT_TEAM_SIZE = 3


@dataclass(frozen=True, repr=False)
class PanelResult(Result):
    """`correlation` is the matrix of `correlated`, the candidates that have a residual."""

    run: str
    status: str
    rule_agents: bool
    situations: int  # those with an answer
    candidates: list[Candidate]
    notes: list[str]
    decomposition: Decomposition | None = None
    correlated: list[str] | None = None
    correlation: list[list[float]] | None = None
    variance_curve: list[EnsembleVariance] | None = None
    team: Team | None = None
    regression: CapabilityRegression | None = None
    floor_regression: CapabilityRegression | None = None  # of a pair's covariance

    def page(self) -> Page:
        blocks = page.candidate_blocks(self.candidates, self.rule_agents, self.status, self.situations)
        if self.decomposition:
            blocks += decomposition_blocks(self.decomposition, "candidate")
        if self.correlated and self.correlation:
            blocks.append(page.correlation_map(self.correlated, self.correlation))
        if self.variance_curve and self.decomposition and self.decomposition.shared:
            blocks.append(page.variance_plot(self.variance_curve, self.decomposition.shared.floor.value))
        blocks += page.team_blocks(self.team) if self.team else []
        blocks += page.regression_blocks(self.regression, "correlation") if self.regression else []
        blocks += page.regression_blocks(self.floor_regression, "floor") if self.floor_regression else []
        blocks += [Note(note, "caution") for note in self.notes]
        return Page(f"Panel · {self.run}", [*blocks, Note(page.PUBLISHED, "faint")])


class _PanelOptions(Frozen):
    scores: dict[str, float] | None
    team_size: int | None


def analyse_panel(run: Run, scores: Mapping[str, float] | None = None, team: int | None = None) -> PanelResult:
    """Return the candidates' error correlations, the least correlated `team` and, with `scores`, a regression.

    Both default to those that the panel was played with. An unfinished run gives what its answers allow, with
    the reasons for the rest in `notes`.
    """
    if run.manifest.world != "panel" or len(run.manifest.cells) > 1:
        raise InputError(f"Run {run.id} is no single panel. `finsoc audit` decomposes other runs.")
    description = run.manifest.cells[0].description
    kept = validated(_PanelOptions, {key: run.manifest.details.get(key) for key in _PanelOptions.model_fields}, run.id)
    scores, team = scores or kept.scores or {}, kept.team_size if team is None else team
    check_panel_options(description, scores, team)
    names = candidate_names(description)
    with Reader([run]) as reader:
        actions = replace(stored_actions(reader, run), names=names, models=names)
        counted = select(reader, "decisions").aggregate(
            "agent", asked=("count",), not_ok=("count_if", "status"), cause=("mode", "cause")
        )
    counts = {agent: rest for agent, *rest in (row.values() for row in counted.to_pylist())}
    candidates = [
        Candidate(name, actions.families[seat], *counts.get(seat, (0, 0, None))) for seat, name in enumerate(names)
    ]
    answered = int(np.isfinite(actions.values).any(axis=1).sum())
    result = PanelResult(run.id, run.status(), has_rule_agents(description), answered, candidates, [])
    try:
        fitted = Fitted.of(actions)
    except InputError as error:
        return replace(result, notes=[str(error)])
    return _compared(replace(result, decomposition=decompose(fitted)), fitted, scores, team)


def _compared(result: PanelResult, fitted: Fitted, scores: Mapping[str, float], size: int | None) -> PanelResult:
    if result.decomposition is None or result.decomposition.shared is None:
        return result
    actions, varies = fitted.actions, fitted.varies
    names, held_out = list(compress(actions.names, varies)), fitted.residuals[:, varies]
    matrix = correlations(held_out)
    team, regression, floor_regression = None, None, None
    notes = []
    if size and size > len(names):
        notes.append(f"No team of {size}: only {len(names)} candidates have a residual.")
    elif size or len(names) > 2:
        training = fitted.fit.residuals(actions.values[TRAINING], actions.gap[TRAINING])[:, varies]
        team = least_correlated_team(training, held_out, names, size or min(DEFAULT_TEAM_SIZE, len(names) - 1))
        notes += [] if team else ["No team: in each, some pair has too few answers in common."]
    if scores:
        try:
            predictors = np.array([scores[name] for name in names]), np.array(actions.families)[varies]
            regression = capability_regression(matrix, *predictors)
            deviations = np.sqrt(np.nanmean(held_out**2, axis=0))
            floor_regression = capability_regression(matrix * np.outer(deviations, deviations), *predictors)
        except InputError as error:
            notes.append(f"No capability regression: {error}.")
    return replace(
        result,
        notes=notes,
        correlated=names,
        correlation=matrix.tolist(),
        variance_curve=variance_curve(held_out, result.decomposition.shared),
        team=team,
        regression=regression,
        floor_regression=floor_regression,
    )
