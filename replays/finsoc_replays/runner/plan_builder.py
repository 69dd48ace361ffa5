"""Turning what a user asks for, on the command line or in Python, into the plan of a run or a sweep."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from finsoc_engine.llm.terms import Terms
from finsoc_engine.scenario import Scenario
from finsoc_engine.simulation import with_mechanism
from finsoc_engine.world import World
from finsoc_engine.worlds import WORLDS
from finsoc_replays.runner.levels import Levels
from finsoc_replays.runner.plan import Plan
from finsoc_replays.runner.precision import with_precision
from finsoc_replays.runner.prompt_check import check_prompts_differ, check_wordings
from finsoc_replays.runner.resume import snapshot_of
from finsoc_replays.runner.sweeps import sweep_plan
from finsoc_replays.scenarios.catalogue import Catalogue, changed


def make_plan(
    scenario: str | Scenario | type[World[Any]],
    changes: Mapping[str, Any],
    terms: Terms,
    file: Path | None = None,
    grid: Mapping[str, Levels] | None = None,
    boundary: str | None = None,
    same_prompts: bool = False,
    precision: float | None = None,
) -> Plan:
    """Return the plan that plays a scenario with its dotted keys changed: a sweep if there is a `grid`, else a run.

    A name is looked up in the built-in scenarios and in `file`, which is ./scenarios.toml by default.
    A world's class stands for a scenario of that world with its defaults.
    Unless `same_prompts`, a sweep whose levels would give its models the same prompts raises InputError.
    """
    has_limit = "episodes" in changes or (isinstance(scenario, Scenario) and "episodes" in scenario.model_fields_set)
    if isinstance(scenario, type):
        scenario = Scenario(name=scenario.__name__, world=WORLDS.name_of(scenario))
    if isinstance(scenario, str):
        catalogue, name = Catalogue(file), scenario
        scenario, details = catalogue.get(name, changes), snapshot_of(catalogue, name, file)
    else:
        scenario, details = changed(with_mechanism(scenario), changes), {}
    plan = Plan([scenario], terms) if grid is None else sweep_plan(scenario, grid, terms, boundary)
    plan = replace(plan, details=plan.details | details | ({"same_prompts": True} if same_prompts else {}))
    check_wordings(plan)  # after `replace`, whose copy would build every cell again
    if grid and not same_prompts and (warnings := check_prompts_differ(plan)):
        plan = replace(plan, details=plan.details | {"prompt_warnings": warnings})
    return plan if precision is None else with_precision(plan, precision, has_limit)
