"""Running a published study by name. A new study is a function from `StudyOptions` to a result, listed in `STUDIES`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from finsoc_engine.errors import InputError, unknown
from finsoc_engine.llm.terms import Terms
from finsoc_replays.arguments import checked
from finsoc_replays.runner.plan import Plan
from finsoc_replays.store import Run, Store
from finsoc_replays.studies.billing import BillingResult, billing_study
from finsoc_replays.studies.capability.study import CapabilityResult, capability_study
from finsoc_replays.studies.desk import DeskResult, desk_study
from finsoc_replays.studies.fragility.study import FragilityResult, fragility_study
from finsoc_replays.studies.options import StudyOptions
from finsoc_replays.studies.society.seated_models import SeatedModelsResult
from finsoc_replays.studies.society.study import SocietyResult, society_study

StudyResult = FragilityResult | CapabilityResult | DeskResult | BillingResult | SocietyResult | SeatedModelsResult

# Each study, and the options that only it takes.
STUDIES: dict[str, tuple[Callable[[StudyOptions], StudyResult], tuple[str, ...]]] = {
    "fragility": (fragility_study, ()),
    "capability": (capability_study, ("scores",)),
    "desk": (desk_study, ()),
    "billing": (billing_study, ()),
    "society": (society_study, ("workers", "parts", "largest", "check")),
}


@checked
def reproduce(
    name: str,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    models: str | Sequence[str] = (),
    changes: Mapping[str, Any] | None = None,
    budget: float | None = None,
    terms: Terms | None = None,
    store: Store | str | Path | None = None,
    run: Run | str | None = None,
    scores: Mapping[str, float] | None = None,
    workers: int | None = None,
    parts: str | Sequence[str] = (),
    largest: int | None = None,
    check: bool = False,
    play: Callable[[Plan], Run] | None = None,
) -> StudyResult:
    """Run a published study, and return our results beside the paper's. Without `models`, rule agents play.

    Args:
        name: "fragility", "capability", "desk", "billing" or "society".
        episodes: How many to play for each set-up. Each study has its own default.
        seed: Equal seeds give equal random draws.
        models: Models to seat, each as "PROVIDER:NAME".
        changes: Keys of the scenario, dotted, such as {"llm.temperature": 0} or {"base_url": URL}.
        budget: A hard cap in US dollars. A study that may cost money needs it, or another cap in `terms`.
        terms: A token cap, prices, keys, worker processes and permission to run code.
        store: A `Store` or its folder. Fragility is always stored, and the others only with `models`.
        run: A stored run of the study, or its id, to report on. Nothing is played.
        scores: For capability: each model's capability score, on which the variance floor is regressed.
        workers: For society: the number of processes. The result does not depend on it.
        parts: For society: the parts to run. By default, the published ones.
        largest: For society: the largest population of the parts "extension" and "drivers". By default, 100,000.
        check: For society: compare the results with the acceptance figures, in the result's `checks`.
        play: Plays the plan of a stored run, in place of `Job(plan, store).play()`.

    Raises:
        InputError: The name is unknown, or an option is invalid or not one that the study takes.
        FinsocError: Fragility's run stopped early. The other studies report that in `source.status`.
    """
    if name not in STUDIES:
        raise unknown("study", name, STUDIES)
    keys = {key: value for key, value in (("episodes", episodes), ("seed", seed)) if value is not None}
    terms = terms or Terms()
    options = StudyOptions(
        name=name,
        models=[models] if isinstance(models, str) else list(models),
        changes={**(changes or {}), **keys},
        terms=terms if budget is None else replace(terms, budget=budget),
        store=store,
        run=run,
        scores=dict(scores or {}),
        workers=workers,
        parts=[parts] if isinstance(parts, str) else list(parts),
        largest=largest,
        check=check,
        play=play,
    )
    others = (option for other, (_, own) in STUDIES.items() if other != name for option in own)
    if refused := [option for option in others if getattr(options, option)]:
        raise InputError(f"The {name} study does not take {', '.join(refused)}.")
    return STUDIES[name][0](options)
