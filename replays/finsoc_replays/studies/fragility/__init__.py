"""The study of fragility: three funding worlds by four mechanisms, beside the published table."""

from collections.abc import Mapping
from typing import Any

from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms
from finsoc_engine.worlds.funding.mechanisms import MECHANISMS
from finsoc_replays.runner.plan import Plan
from finsoc_replays.runner.sweeps import sweep_plan
from finsoc_replays.scenarios.catalogue import Catalogue
from finsoc_replays.studies.fragility.published import EPISODES, PUBLISHED

RULE_EPISODES = 1_000


def fragility_plan(models: list[str], changes: Mapping[str, Any] | None = None, terms: Terms | None = None) -> Plan:
    """Without models, rule agents play. Models share the published number of episodes a cell, five or more each."""
    changes = dict(changes or {})
    if fixed := {"world", "mechanism", "model"} & changes.keys():
        raise InputError(f"The study sets {', '.join(sorted(fixed))} itself. Name models with --model.")
    episodes = max(5, EPISODES // len(models)) if models else RULE_EPISODES
    scenario = Catalogue(built_in_only=True).get("bank-run", {"name": "fragility", "episodes": episodes, **changes})
    grid = {"world": list(dict.fromkeys(world for world, _ in PUBLISHED)), "mechanism": list(MECHANISMS)}
    return sweep_plan(scenario.model_copy(update={"about": ""}), grid | ({"model": models} if models else {}), terms)
