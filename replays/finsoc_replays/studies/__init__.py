"""The published studies, and `reproduce`, which runs one by name. The studies are imported on first use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from finsoc_engine.llm.terms import Terms
    from finsoc_replays.runner.plan import Plan
    from finsoc_replays.store import Run, Store
    from finsoc_replays.studies.registry import StudyResult

__all__ = ["reproduce"]


def reproduce(
    name: str,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    models: str | Sequence[str] = (),
    base_url: str | None = None,
    changes: Mapping[str, Any] | None = None,
    budget: float | None = None,
    terms: Terms | None = None,
    store: Store | str | Path | None = None,
    run: Run | str | None = None,
    workers: int | None = None,
    parts: str | Sequence[str] = (),
    largest: int | None = None,
    check: bool = False,
    progress: Callable[[int, int], None] | None = None,
    play: Callable[[Plan], Run] | None = None,
) -> StudyResult:
    """Run a published study, and return our results beside the paper's. Without `models`, rule agents play.

    Args:
        name: "fragility", "capability", "desk", "billing" or "society".
        episodes: How many to play for each set-up. Each study has its own default.
        seed: Equal seeds give equal draws.
        models: Models to seat, each as "PROVIDER:NAME". Not for society, nor are the next six.
        base_url: The server of every model.
        changes: Keys of the scenario, dotted, such as {"llm.temperature": 0}.
        budget: A hard cap in US dollars. A study that may cost money needs it, or another cap in `terms`.
        terms: A token cap, prices, keys and permission to run code.
        store: A `Store` or its folder. Fragility is always stored, and the others only with `models`.
        run: A stored run of the study, or its name, to report on. Nothing is played.
        workers: The number of processes, for fragility and society. The result does not depend on it.
        parts: For society: the parts to run. By default, the published ones.
        largest: For society: the largest population of the parts "extension" and "drivers". By default, 100,000.
        check: For society: compare the results with the acceptance figures, in the result's `checks`.
        progress: Called with (done, total) while episodes that are not stored are played.
        play: Plays the plan of a stored run, in place of `Job(plan, store).play()`.

    Raises:
        InputError: The name is unknown, or an option is invalid or not one that the study takes.
        FinsocError: Fragility's run stopped early. The other studies report that in `source.status`.
    """
    from finsoc_replays.studies.progress import no_progress
    from finsoc_replays.studies.registry import study_named
    from finsoc_replays.studies.study import StudyOptions

    options = StudyOptions(
        episodes=episodes,
        seed=seed,
        models=(models,) if isinstance(models, str) else tuple(models),
        base_url=base_url,
        changes=dict(changes or {}),
        budget=budget,
        terms=terms,
        store=store,
        run=run,
        workers=workers,
        parts=(parts,) if isinstance(parts, str) else tuple(parts),
        largest=largest,
        check=check,
        progress=progress or no_progress,
        play=play,
    )
    study = study_named(name)
    study.check_options(options)
    return study.reproduce(options)
