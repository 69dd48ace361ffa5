"""Playing the fragility study, and scoring the mechanisms in any stored runs of the funding worlds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.worlds.funding.params import MAX_ROUNDS
from finsoc_replays.forks.setup_settings import differing_settings
from finsoc_replays.output.pages import Note, Page
from finsoc_replays.output.result import Result
from finsoc_replays.runner.plan import Plan
from finsoc_replays.runner.sweeps import sweep_plan
from finsoc_replays.scenarios.catalogue import Catalogue
from finsoc_replays.stats.factorial import Contrasted, EpisodeSample, analyse_contrasts, stored_sample
from finsoc_replays.store import Cell, Run
from finsoc_replays.studies.fragility.measures import MechanismMeasures, Score, funders_of, measure
from finsoc_replays.studies.fragility.page import fragility_blocks
from finsoc_replays.studies.fragility.published import EPISODES, PUBLISHED
from finsoc_replays.studies.options import StudyOptions

RULE_EPISODES = 1_000


@dataclass(frozen=True, repr=False)
class FragilityResult(Contrasted, Result):
    """The measures of each world and mechanism in `cells`, and each mechanism's score over the worlds."""

    runs: list[str]
    fitted: bool  # rule agents played, and they were fitted to the published table
    cells: list[MechanismMeasures]
    scorecard: list[Score]

    def page(self, with_published: bool = True) -> Page:
        blocks = fragility_blocks(
            self.runs, self.cells, self.scorecard, self.contrast_blocks, self.fitted, with_published
        )
        return Page("Fragility and commitment", blocks)


def scorecard(runs: Sequence[Run]) -> FragilityResult:
    """Score the mechanisms in stored runs of the funding worlds. Raise InputError for another world or a fork."""
    for run in runs:
        if not all(cell.scenario and (cell.scenario.world, "none") in PUBLISHED for cell in run.manifest.cells):
            raise InputError(f"Run {run.id} has no scorecard: that is for bank-run, rollover and crowdfunding.")
        if not all(1 <= (cell.description.horizon or 0) <= MAX_ROUNDS for cell in run.manifest.cells):
            raise InputError(f"The manifest of run {run.id} is damaged: it must name 1 to {MAX_ROUNDS:,} rounds.")
        if run.manifest.kind == "fork":
            raise InputError(f"Run {run.id} is a fork, so its outcome is no score of a mechanism.")
    distinct = list({run.id: run for run in runs}.values())
    sample = stored_sample(distinct)
    fitted = any(funders_of(cell) == "rule" for run in runs for cell in run.manifest.cells)
    contrasts = _mechanism_contrasts(distinct, sample)
    return FragilityResult([run.id for run in runs], fitted, *measure(distinct, sample), **vars(contrasts))


def _mechanism_contrasts(runs: Sequence[Run], sample: EpisodeSample) -> Contrasted:
    """The mechanisms' baseline is `none`, if that was played."""
    cells = [cell for run in runs for cell in run.manifest.cells]
    levels = list(map(_levels, cells, differing_settings(cells)))
    factors = {key: level for cell in reversed(levels) for key, level in cell.items() if key != "world"}
    analysis = analyse_contrasts(levels, sample, factors | {"mechanism": "none"})
    contrasts = Contrasted.of(analysis, [(run.id, index) for run in runs for index in range(len(run.manifest.cells))])
    compared = {effect.level for effect in analysis.effects if effect.key == "mechanism"}
    if len({cell["mechanism"] for cell in levels} - compared) > 1:
        text = "A mechanism has a contrast only where its baseline has the same world, agents and settings."
        contrasts.contrast_blocks.append(Note(text, "caution"))
    return contrasts


def _levels(cell: Cell, settings: dict[str, Any]) -> dict[str, Any]:
    assert cell.scenario
    named = {f"params.{key}" if key in cell.scenario.params else key: value for key, value in settings.items()}
    return {"mechanism": cell.scenario.mechanism, "world": cell.scenario.world, "model": funders_of(cell), **named}


def fragility_study(options: StudyOptions) -> FragilityResult:
    """Play a stored sweep over world, mechanism and model, and return its scorecard."""
    run = options.stored_run() or options.new_run(_plan(options))
    if run.status() != "complete":
        raise FinsocError(f"Run {run.id} is not complete. {run.manifest.reason}".strip())
    return scorecard([run])


def _plan(options: StudyOptions) -> Plan:
    changes, models = options.changes, options.models
    if fixed := {"world", "mechanism", "model"} & changes.keys():
        raise InputError(f"The study sets {', '.join(sorted(fixed))} itself. Name models with --model.")
    # Models share the published number of episodes a cell.
    episodes = max(5, EPISODES // len(models)) if models else RULE_EPISODES
    scenario = Catalogue(built_in_only=True).get("bank-run", {"name": options.name, "episodes": episodes, **changes})
    worlds, mechanisms = (list(dict.fromkeys(names)) for names in zip(*PUBLISHED, strict=True))
    grid = {"world": worlds, "mechanism": mechanisms} | ({"model": models} if models else {})
    return sweep_plan(scenario.model_copy(update={"about": ""}), grid, options.terms)
