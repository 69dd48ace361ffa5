"""Comparing models in a society's seats with one another and with rule agents, in a stored sweep on shared seeds."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.errors import InputError
from finsoc_replays.output.pages import Curve, Dot, DotPlot, Note, Page, PageBlock, Plot
from finsoc_replays.output.result import Result
from finsoc_replays.runner.plan import Plan
from finsoc_replays.runner.sweeps import sweep_plan
from finsoc_replays.scenarios.catalogue import Catalogue
from finsoc_replays.stats.boundary import Evidence
from finsoc_replays.stats.factorial import Contrasted, analyse_contrasts, stored_sample
from finsoc_replays.store import Run
from finsoc_replays.studies.options import StudyOptions
from finsoc_replays.studies.society import published
from finsoc_replays.studies.society.page import boundary_dot, boundary_dots
from finsoc_replays.studies.society.scaling import AtSize, shares
from finsoc_replays.studies.trials import StudySource

SHARE = "params.harmful_share"
PERCENTS = (3, 4, 5, 6, 8, 10)
# The paper's seats alone. Under its own preset, collapse is the reach, which no seat can change.
DEFAULTS = {"episodes": published.SEEDS, "params.size": 100, "params.preset": "calibrated", "params.sample": 0}


@dataclass(frozen=True, repr=False)
class SeatedModelsResult(Contrasted, Result):
    """Each model's boundary, and its paired contrasts with the first. Rule agents stand under the name "rule"."""

    source: StudySource
    setting: str
    boundaries: dict[str, AtSize]

    def page(self) -> Page:
        blocks: list[PageBlock] = [self.source.note(), Note(self.setting), *self.contrast_blocks]
        if moved := [row for row in self.contrasts if row.outcome == "peak_dislocation"]:
            dots = [Dot([row.level], row.difference, row.low, row.high) for row in moved]
            title = f"Difference in peak dislocation from model = {moved[0].baseline}"
            blocks.append(DotPlot(title, ["model"], dots, "difference", "+z.1%", (), 0, None, "joint 95% interval"))
        if played := {model: row for model, row in self.boundaries.items() if len(row.shares) > 1}:
            by_model = "; ".join(f"{row.boundary.describe('.1%')} with {model}" for model, row in played.items())
            dots = [boundary_dot([model], row.boundary) for model, row in self.boundaries.items()]
            curves = [Curve(model, 100 * np.array(row.shares), row.collapse_rates) for model, row in played.items()]
            blocks += [
                Note(f"The harmful share at which half of the episodes collapse is {by_model}.", "finding"),
                boundary_dots("The boundary, by model", ["model"], dots),
                Plot("Collapse, for each model", curves, "harmful share (%)", "collapse rate", y_range=(0, 1)),
            ]
        return Page("Models in a society's seats", blocks)


def compare_models(options: StudyOptions) -> SeatedModelsResult:
    """Play each model, and rule agents, at each harmful share, or read a stored run of that. Return the comparison."""
    if options.parts or options.check or options.largest is not None:
        raise InputError("--part, --check and --largest are for rule agents. Leave them out to compare models.")
    run = options.stored_run() or options.new_run(_plan(options))
    cells, sample = run.manifest.cells, stored_sample([run])
    grid = sorted({cell.values[SHARE] for cell in cells})
    draws, seeds = np.unique(sample.draw_keys, return_inverse=True)
    collapsed = np.where(sample.valid, 1 - sample.outcomes[0].values, np.nan)
    evidence = {cell.values["model"]: Evidence(grid, max(len(draws), 1)) for cell in cells}
    for place, cell in enumerate(cells):
        own = sample.cells == place
        evidence[cell.values["model"]].add(grid.index(cell.values[SHARE]), seeds[own], collapsed[own])
    assert cells[0].scenario
    boundaries = {model: AtSize.of(cells[0].scenario.params["size"], rows) for model, rows in evidence.items()}
    analysis = analyse_contrasts([cell.values for cell in cells], sample, factors={"model": cells[0].values["model"]})
    contrasts = Contrasted.of(analysis, [(run.id, place) for place in range(len(cells))])
    return SeatedModelsResult(StudySource.of(run), _setting(run), boundaries, **vars(contrasts))


def _plan(options: StudyOptions) -> Plan:
    """The first level is the baseline of the contrasts: rule agents for one model, and else the first model."""
    if fixed := {"world", "model", "agents"} & options.changes.keys():
        raise InputError(f"The study sets {', '.join(sorted(fixed))} itself. Name models with --model.")
    models = list(dict.fromkeys(["rule", *options.models] if len(options.models) == 1 else [*options.models, "rule"]))
    if len(models) == 1:
        raise InputError("Name a model to compare with rule agents, as --model PROVIDER:NAME.")
    base = Catalogue(built_in_only=True).get("society", {"name": "society-study", **DEFAULTS, **options.changes})
    grid = [base.params["harmful_share"]] if SHARE in options.changes else shares(PERCENTS)
    return sweep_plan(base.model_copy(update={"about": ""}), {"model": models, SHARE: grid}, options.terms)


def _setting(run: Run) -> str:
    cell = run.manifest.cells[-1]
    assert cell.scenario
    params = cell.scenario.params
    seats = ", ".join(f"{group.role} ({group.count:,})" for group in cell.description.seats)
    text = (
        f"Each model fills these seats in a society of {params['size']:,}, under the {params['preset']} preset: "
        f"{seats}. Success is that it holds. Seats move the market, and cannot change the reach."
    )
    if params["preset"] == "paper" and params["attack"] == "pump-and-dump":
        text += " Under this preset the reach alone tells collapse, so expect no model to differ in success."
    return text
