"""Changing a stopped run's model settings, so that it can be finished. Its prompts and models never change."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from finsoc_engine.agents import POLICIES
from finsoc_engine.errors import InputError, unknown
from finsoc_engine.scenario import AgentGroup, Scenario
from finsoc_replays.runner.model_notes import ModelNotes, SettingChange, call_time_now
from finsoc_replays.runner.plan import Plan
from finsoc_replays.runner.stored_spend import SpendState, reply_limits
from finsoc_replays.store import Writer

CHANGEABLE = (
    *("max_tokens", "temperature", "top_p", "seed", "reasoning_effort", "thinking_tokens"),
    *("structured", "asks", "timeout", "concurrency"),
)


def with_settings(plan: Plan, settings: Mapping[str, Any], models: Sequence[str]) -> Plan:
    """Return the plan with keys such as `llm.max_tokens` changed for these models, or for all. None unsets a key."""
    assert plan.resumes
    seated = sorted({options.model for options in plan.seats})
    _check(plan, settings, models, seated)
    changes = {key.removeprefix("llm."): value for key, value in settings.items()}
    scenarios = [_changed(scenario, changes, models) for scenario in plan.scenarios]

    notes, now = ModelNotes.of(plan.resumes), call_time_now()
    change = SettingChange(models=list(models or seated), settings=changes, time=now)
    notes = notes.model_copy(update={"changes": [*notes.changes, change], "failures_void_before": now})
    spend = SpendState.of(plan.resumes)
    spend = spend.model_copy(update={"reply_limits": reply_limits(plan) | spend.reply_limits})
    details = plan.details | notes.as_details() | {"account": spend.model_dump(mode="json")}
    return replace(plan, scenarios=scenarios, details=details, changed_settings=True)


def save_settings(plan: Plan, writer: Writer) -> None:
    """Store the changed scenarios, so that later resumes and forks use them."""
    stored = writer.run.manifest
    cells = zip(stored.cells, plan.scenarios, strict=True)
    changed = {key: plan.details[key] for key in ("models", "account")} | {"prompts": plan.prompts_digest()}
    writer.update(
        cells=tuple(cell.model_copy(update={"scenario": scenario}) for cell, scenario in cells),
        details=stored.details | changed,
    )


def varied_settings(plan: Plan) -> set[str]:
    """The settings of seats, such as `max_tokens`, that differ between a sweep's cells."""
    return {key.rpartition(".")[2] for values in plan.values for key in values if key.startswith(("llm.", "agents."))}


def _check(plan: Plan, settings: Mapping[str, Any], models: Sequence[str], seated: list[str]) -> None:
    if not seated:
        raise InputError("This run has no model seats, so it has no setting that a resume can change.")
    if not settings:
        raise InputError("--for goes with --set or --unset.")
    for model in models:
        if model not in seated:
            raise unknown("model", model, seated, "this run")
    varied = varied_settings(plan)
    for key in settings:
        if key not in (allowed := [f"llm.{name}" for name in CHANGEABLE]):
            raise InputError(f"A resume cannot change {key!r}. It can change {', '.join(allowed)}.")
        if key.removeprefix("llm.") in varied:
            raise InputError(f"This sweep varies {key}, so changing it would mislabel its cells. Start a new sweep.")


def _changed(scenario: Scenario, changes: dict[str, Any], models: Sequence[str]) -> Scenario:
    def chosen(group: AgentGroup) -> bool:
        own = group.model_extra or {}
        model = (
            f"python:{own.get('function')}" if group.kind == "python" else own.get("model", scenario.llm.get("model"))
        )
        return not models or _same_model(scenario.model or model, models)

    asked = [group for group in scenario.agents if group.kind in ("llm", "python")]
    if not any(map(chosen, [AgentGroup(kind="llm")] if scenario.model else asked)):
        return scenario
    agents = []
    for group in scenario.agents:
        keys = group.model_dump()
        if group in asked and chosen(group):
            keys = {key: value for key, value in keys.items() if key not in changes}
        elif group in asked:  # it must not follow the `llm` table's change
            options = POLICIES.load(group.kind).Options.model_fields
            keys = {key: scenario.llm.get(key, options[key].default) for key in changes if key in options} | keys
        agents.append(AgentGroup.model_validate(keys))
    llm = {key: value for key, value in (scenario.llm | changes).items() if value is not None}
    return scenario.model_copy(update={"agents": tuple(agents), "llm": llm})


def _same_model(typed: object, models: Sequence[str]) -> bool:
    provider, _, name = str(typed).partition(":")
    return f"{provider.lower()}:{name.strip()}" in models
