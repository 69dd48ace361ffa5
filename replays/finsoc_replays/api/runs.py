"""The Python calls that play a new run, or more of a stored one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms
from finsoc_engine.scenario import Scenario
from finsoc_engine.world import World
from finsoc_engine.worlds.mechanisms import Mechanism
from finsoc_replays.api.results import (
    CostEstimate,
    ForkResult,
    LabelResult,
    RunLike,
    RunResult,
    StoreLike,
    load,
    load_all,
)
from finsoc_replays.arguments import checked
from finsoc_replays.forks import experiment_plan, fork_change
from finsoc_replays.forks.reuse import with_reuse
from finsoc_replays.labels.plan import LABELS, SAMPLE, label_plan
from finsoc_replays.runner.dry_run import dry_run
from finsoc_replays.runner.job import play_with_warnings
from finsoc_replays.runner.levels import Levels
from finsoc_replays.runner.plan import Plan
from finsoc_replays.runner.plan_builder import make_plan
from finsoc_replays.runner.resume import adds_episodes, resumed_plan
from finsoc_replays.store import Store

Model = str | Callable[..., Any]
ScenarioLike = str | Scenario | type[World[Any]]


@checked
def run(
    scenario: ScenarioLike,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    mechanism: str | type[Mechanism] | None = None,
    params: Mapping[str, Any] | None = None,
    model: Model | None = None,
    changes: Mapping[str, Any] | None = None,
    budget: float | None = None,
    terms: Terms | None = None,
    store: StoreLike = None,
) -> RunResult:
    """Play a scenario, record it in the store, and return the run.

    Args:
        scenario: A name that `finsoc scenarios` lists, a `Scenario`, or a subclass of `World`.
        episodes: How many episodes to play. This and the next four replace the scenario's own values.
        seed: Equal seeds give equal random draws.
        mechanism: The world's mechanism, such as "coalition", or a subclass of `Mechanism`.
        params: Parameters of the world, such as {"cash": 2}.
        model: Who fills every seat: "PROVIDER:NAME", or a function that takes a situation and returns a reply.
        changes: Any other keys of the scenario, dotted, such as {"llm.temperature": 0}.
        budget: A hard cap in US dollars. A run that may cost money needs it, or another cap in `terms`.
        terms: A token cap, prices, keys, worker processes and permission to run code.
        store: A `Store` or its folder. By default $FINSOC_STORE, else ./finsoc-runs.

    If a cap or an outage stops the run short, a warning is logged and the run's status is "interrupted".
    """
    keys = _scenario_keys(changes, params, episodes=episodes, seed=seed, mechanism=mechanism, model=model)
    return play(_plan(scenario, keys, with_budget(terms, budget)), store)


@checked
def sweep(
    scenario: ScenarioLike,
    vary: Mapping[str, Levels],
    *,
    boundary: str | None = None,
    same_prompts: bool = False,
    precision: float | None = None,
    reuse: RunLike | Sequence[RunLike] = (),
    episodes: int | None = None,
    seed: int | None = None,
    mechanism: str | type[Mechanism] | None = None,
    params: Mapping[str, Any] | None = None,
    model: Model | None = None,
    changes: Mapping[str, Any] | None = None,
    budget: float | None = None,
    terms: Terms | None = None,
    store: StoreLike = None,
) -> RunResult:
    """Play a scenario for every combination of some values, and return them as one run with a cell for each.

    Args:
        vary: The values of each dotted key, such as {"mechanism": ["none", "paid"], "params.cash": [1, 2]}.
            {"talk.network": ["none", "ring"]} plays without and with talk.
            Levels may have names, and a `Path` is a file's text: {"llm.persona": {"none": "", "calm": Path("c.txt")}}.
        same_prompts: Play levels even if they would give the models the same prompts.
        boundary: A varied key. Only the episodes that locate the 50% success rate along it are played.
        precision: Stop each cell once its contrasts' intervals are this wide, with `episodes` as the most.
        reuse: Earlier runs, whose replies are taken wherever their addresses come up.

    The other arguments are those of `run`; `episodes` counts for each cell, and `budget` for the whole sweep.
    """
    keys = _scenario_keys(changes, params, episodes=episodes, seed=seed, mechanism=mechanism, model=model)
    plan = _plan(
        scenario,
        keys,
        with_budget(terms, budget),
        vary,
        boundary=boundary,
        same_prompts=same_prompts,
        precision=precision,
    )
    return play(with_reuse(plan, load_all(reuse, store)), store)


@checked
def estimate(
    scenario: ScenarioLike,
    vary: Mapping[str, Levels] | None = None,
    *,
    same_prompts: bool = False,
    precision: float | None = None,
    reuse: RunLike | Sequence[RunLike] = (),
    episodes: int | None = None,
    seed: int | None = None,
    mechanism: str | type[Mechanism] | None = None,
    params: Mapping[str, Any] | None = None,
    model: Model | None = None,
    changes: Mapping[str, Any] | None = None,
    budget: float | None = None,
    terms: Terms | None = None,
    store: StoreLike = None,
) -> CostEstimate:
    """Return the `prompts`, `calls` and `cost` of a `run`, or with `vary` of a `sweep`. Nothing is called or stored."""
    keys = _scenario_keys(changes, params, episodes=episodes, seed=seed, mechanism=mechanism, model=model)
    plan = _plan(scenario, keys, with_budget(terms, budget), vary, same_prompts=same_prompts, precision=precision)
    return _estimate(with_reuse(plan, load_all(reuse, store)))


@checked
def resume(
    run: RunLike,
    *,
    episodes: int | None = None,
    precision: float | None = None,
    budget: float | None = None,
    terms: Terms | None = None,
    store: StoreLike = None,
) -> RunResult:
    """Finish an interrupted run or sweep, and return it. No stored reply is paid for again.

    `episodes` adds episodes, up to that total for each cell. `precision` adds them until a sweep's contrasts are that
    wide, with `episodes` as the most.
    `budget` is the new cap on the whole run, what it has already spent included.
    """
    stored = load(run, store=store)
    if not adds_episodes(stored, episodes) and precision is None and stored.status() == "complete":
        return stored
    return play(
        resumed_plan(stored, with_budget(terms, budget), episodes=episodes, precision=precision), stored.folder.parent
    )


@checked
def fork(
    run: RunLike,
    *,
    at: int,
    episode: int = 0,
    commit: float | None = None,
    changes: Mapping[str, Any] | None = None,
    force: Mapping[str, str | int] | None = None,
    tell: Mapping[str, str] | None = None,
    mute: str | int | Sequence[str | int] = (),
    prompt: Mapping[str, str] | None = None,
    repeats: int | None = None,
    future: int = 0,
    live: bool = False,
    budget: float | None = None,
    terms: Terms | None = None,
    store: StoreLike = None,
) -> ForkResult:
    """Play a stored episode again with a change, and return the branch as a new run.

    Args:
        at: The first turn that is played anew.
        commit: The share of the funding, from 0 to 1, that is locked from then on.
        changes: New values of "mechanism", "params.NAME", "model", "llm.KEY" (such as "llm.persona") or "AGENT.KEY".
        force: Answers for that turn, by agent, such as {"depositor-3": "100"}.
        tell: Texts that are added to models' prompts in that turn, by agent.
        mute: Agents, or rumours such as "rumour-0", that nobody reads from that turn on.
        prompt: Texts that models get in place of their prompts in that turn, by agent.
        repeats: Play so many pairs with new luck, with and without the change. The result then has an `effect`.
        future: Play once, with the new luck of this number. 0 is the episode's own.
        store: Where to find `run`, if that is an id. The branch is stored beside its original.
        live: Ask the run's models, under `budget` and `terms`. Otherwise an emulator takes their seats.
    """
    stored = load(run, store=store)
    live_terms = with_budget(terms, budget) if live else None
    voices = [mute] if isinstance(mute, str | int) else mute
    change = fork_change(stored, episode, at, commit, changes, force, tell=tell, mute=voices, prompt=prompt)
    plan = experiment_plan(stored, episode, [change], repeats=repeats, live=live_terms, future=future)
    return cast(ForkResult, play(plan, stored.folder.parent))


@checked
def label(
    run: RunLike,
    question: str,
    *,
    model: Model,
    labels: Sequence[str] = LABELS,
    subject: str | None = None,
    sample: int = SAMPLE,
    second_model: Model | None = None,
    base_url: str | None = None,
    changes: Mapping[str, Any] | None = None,
    estimate: bool = False,
    budget: float | None = None,
    terms: Terms | None = None,
    store: StoreLike = None,
) -> LabelResult | CostEstimate:
    """Have a model answer one question about each explanation and message of a run, and return the run of labels.

    Args:
        model: "PROVIDER:NAME" at `base_url`, or a function that reads `situation.view["text"]` and returns a label.
        labels: The possible answers.
        subject: "explanation" or "message", for only those texts.
        sample: How many distinct texts a second pass labels again, by `second_model` if that is given.
        changes: Settings of the models, such as {"llm.temperature": 0}.
        estimate: Call nothing, and return the prompt, the calls and the cost.
    """
    stored, terms = load(run, store=store), with_budget(terms, budget)
    functions = dict(terms.functions)
    models = [str(_named(functions, labeller)) for labeller in (model, second_model or model)]
    terms = replace(terms, functions=functions)
    plan = label_plan(
        stored, question, models, terms, labels, subject, sample=sample, settings=changes, base_url=base_url
    )
    if estimate:
        return _estimate(plan)
    return cast(LabelResult, play(plan, stored.folder.parent))


def with_budget(terms: Terms | None, budget: float | None) -> Terms:
    """Return the terms, or the default ones, with `budget` as their cap if it is given."""
    terms = terms or Terms()
    return terms if budget is None else replace(terms, budget=budget)


def play(plan: Plan, store: StoreLike) -> RunResult:
    """Play a plan into the store, and return its run."""
    return load(play_with_warnings(plan, Store.of(store)))


def _estimate(plan: Plan) -> CostEstimate:
    plan.check()
    return CostEstimate(**vars(dry_run(plan)), plan=plan)


def _scenario_keys(changes: Mapping[str, Any] | None, params: Mapping[str, Any] | None, **keys: Any) -> dict[str, Any]:
    """Return the dotted keys that a call changes in its scenario."""
    given = {key: value for key, value in keys.items() if value is not None}
    return {**(changes or {}), **given, **{f"params.{name}": value for name, value in (params or {}).items()}}


def _plan(
    scenario: ScenarioLike, keys: dict[str, Any], terms: Terms, grid: Mapping[str, Levels] | None = None, **options: Any
) -> Plan:
    """Return what `make_plan` does, where a model in `keys` or `grid` may be a function."""
    functions = dict(terms.functions)
    named = partial(_named, functions)
    if "model" in keys:
        keys = {**keys, "model": named(keys["model"])}
    if grid and isinstance(models := grid.get("model"), Mapping):
        grid = {**grid, "model": {name: named(model) for name, model in models.items()}}
    elif grid and "model" in grid:
        grid = {**grid, "model": [named(model) for model in grid["model"]]}
    return make_plan(scenario, keys, replace(terms, functions=functions), grid=grid, **options)


def _named(functions: dict[str, Any], model: Model | None) -> str | None:
    """Return a model's name. A function is added to `functions` under it."""
    if not callable(model):
        return model
    name = getattr(model, "__name__", type(model).__name__)
    if functions.setdefault(name, model) != model:
        raise InputError(f"Two of the models are functions named {name!r}. Give each a name of its own.")
    return f"python:{name}"
