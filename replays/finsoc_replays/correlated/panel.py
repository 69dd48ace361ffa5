"""The panel: an audit of candidate models before deployment, from their answers to the same situations."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from math import isfinite

import numpy as np

from finsoc_engine.description import Description
from finsoc_engine.errors import InputError, unknown
from finsoc_engine.scenario import Scenario
from finsoc_engine.worlds.markets.panel import SITUATIONS
from finsoc_replays.correlated.capability import MIN_MODELS, CapabilityRegression, capability_regression
from finsoc_replays.correlated.decomposition import TRAINING, Decomposition, Fitted, decompose
from finsoc_replays.correlated.ensembles import (
    EnsembleVariance,
    Team,
    check_team_size,
    correlations,
    least_correlated_team,
    variance_curve,
)
from finsoc_replays.correlated.seating import seated
from finsoc_replays.correlated.stored import has_rule_agents, stored_actions
from finsoc_replays.scenarios.catalogue import changed
from finsoc_replays.store import Reader, Run, select

USUAL_TEAM = 3


@dataclass(frozen=True)
class Candidate:
    name: str
    family: str
    replies: int
    failed: int
    usual_cause: str | None  # of its failures


@dataclass(frozen=True)
class PanelResult:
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


def panel_scenario(base: Scenario, models: Sequence[str] = (), repeats: int | None = None) -> Scenario:
    """One seat for each model, or the scenario's own seats where none is named."""
    if base.world != "panel":
        raise InputError(f'Scenario {base.name!r} is no panel: it needs world = "panel".')
    changes: dict[str, object] = {"episodes": SITUATIONS}
    if repeats is not None:
        changes["params.repeats"] = repeats
    if models:
        changes |= seated(models, len(models)) | {"params.candidates": len(models)}
    elif base.agents and "candidates" not in base.params:
        groups = [{"count": 1} | group.model_dump(exclude_none=True) for group in base.agents]
        changes |= {"agents": groups, "params.candidates": sum(group["count"] for group in groups)}
    return changed(base, changes)


def candidate_names(description: Description) -> list[str]:
    """A model's name; with its seat, where it has several."""
    names = [seats.model or f"{seats.kind}-{seat}" for seat, (_, seats) in enumerate(description.agents)]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} #{seat}" for seat, name in enumerate(names)]


def check_questions(description: Description, scores: Mapping[str, float], team: int | None) -> None:
    """Call before any model is paid."""
    names = candidate_names(description)
    if team is not None:
        check_team_size(team, len(names))
    for name, score in scores.items():
        if name not in names:
            raise unknown("candidate", name, names, "the scores")
        if not isfinite(score):
            raise InputError(f"The score of {name} is not a finite number.")
    if scores and len(names) < MIN_MODELS:
        raise InputError(f"The capability regression takes {MIN_MODELS} candidates, and there are {len(names)}.")
    if scores and (missing := [name for name in names if name not in scores]):
        raise InputError(f"There is no score for {', '.join(missing)}. Give one for every candidate.")


def parse_scores(settings: Sequence[str]) -> dict[str, float]:
    scores: dict[str, float] = {}
    for setting in settings:
        name, _, score = (part.strip() for part in setting.rpartition("="))
        if name in scores:
            raise InputError(f"--score names {name} twice.")
        try:
            scores[name] = float(score.removesuffix("%"))
        except ValueError:
            raise InputError(f"--score takes MODEL=NUMBER, such as openai:qwen3=71.5, not {setting!r}.") from None
    return scores


def analyse_panel(run: Run, scores: Mapping[str, float] | None = None, team: int | None = None) -> PanelResult:
    """Whatever the answers so far can tell. The notes say what they cannot."""
    if run.manifest.world != "panel" or len(run.manifest.cells) > 1:
        raise InputError(f"Run {run.id} is no single panel. `finsoc audit` decomposes other runs.")
    description = run.manifest.cells[0].description
    check_questions(description, scores or {}, team)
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
    return _compared(replace(result, decomposition=decompose(fitted)), fitted, scores or {}, team)


def _compared(result: PanelResult, fitted: Fitted, scores: Mapping[str, float], size: int | None) -> PanelResult:
    if result.decomposition is None or result.decomposition.shared is None:
        return result
    actions, varies = fitted.actions, fitted.varies
    names, held_out = list(compress(actions.names, varies)), fitted.residuals[:, varies]
    matrix, team, regression, notes = correlations(held_out), None, None, []
    if size and size > len(names):
        notes.append(f"No team of {size}: only {len(names)} candidates have a residual.")
    elif size or len(names) > 2:
        training = fitted.fit.residuals(actions.values[TRAINING], actions.gap[TRAINING])[:, varies]
        team = least_correlated_team(training, held_out, names, size or min(USUAL_TEAM, len(names) - 1))
        notes += [] if team else ["No team: in each, some pair has too few answers in common."]
    if scores:
        try:
            families = np.array(actions.families)[varies]
            regression = capability_regression(matrix, np.array([scores[name] for name in names]), families)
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
    )
