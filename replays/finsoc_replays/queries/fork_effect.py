"""What `finsoc fork --repeats` reports: the effect of a change, over paired replicates of it and of its control."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array
from finsoc_engine.description import Measure
from finsoc_engine.errors import InputError
from finsoc_replays.forks.spec import ForkChange, ForkSpec
from finsoc_replays.output.pages import Dot, DotPlot, Note, Page, PageBlock, Table, counted, number
from finsoc_replays.queries.comparison import Difference, shared_outcomes
from finsoc_replays.queries.fork_outcome import AnswerSources, answers_of, not_applied
from finsoc_replays.stats.contrasts import paired_interval
from finsoc_replays.store import Reader, Run, select


@dataclass(frozen=True)
class Effect:
    """One outcome's mean in a branch less that in its control, over the pairs that have it, with a 95% interval."""

    outcome: str
    pairs: int
    control: float
    branch: float
    effect: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class ForkEffect(AnswerSources):
    """What `finsoc fork --repeats --json` prints. `effect` is on success, or else on the world's first outcome."""

    run: str
    original_run: str
    episode: int
    changes: tuple[ForkChange, ...]
    repeats: int
    pairs: int  # of which both episodes are finished and valid
    effect: Effect | None
    outcomes: list[Effect]
    not_applied: list[str]


def has_control(run: Run) -> bool:
    """Return whether a run holds paired replicates of one change and of its control."""
    spec = ForkSpec.of(run)
    return bool(spec and [branch.control for branch in spec.branches] == [1, None])


def fork_effect(run: Run, cell: int = 0) -> tuple[ForkEffect, Page]:
    """Return the effect of one branch of a run with repeats, finished or not, and a page that shows it."""
    run = run.reloaded()
    spec = ForkSpec.of(run)
    if not spec or (control := spec.branches[cell].control) is None:
        raise InputError(f"Run {run.id} has no control for that branch. Fork with --repeats.")
    described, other = (run.manifest.cells[place].description for place in (cell, control))
    with Reader([run]) as reader:
        ends = [select(reader, "episodes", valid=True).in_cell(place).read() for place in (control, cell)]
        skipped = not_applied(run, reader, cell)
    in_control, in_branch = (spec.numbering.replicate(end["episode"].to_numpy()) for end in ends)
    _, *pairs = np.intersect1d(in_control, in_branch, return_indices=True)
    ends = [end.take(rows) for end, rows in zip(ends, pairs, strict=True)]
    measured = [
        (measure, effect)
        for measure in shared_outcomes(described, other)
        if (effect := _effect(measure, *(end[measure.name].cast(pa.float64()).to_numpy() for end in ends)))
    ]
    effects = [effect for _, effect in measured]
    result = ForkEffect(
        **vars(answers_of(run, cell)),
        run=run.id,
        original_run=spec.run,
        episode=spec.sources[0].episode,
        changes=spec.branches[cell].changes,
        repeats=len(spec.sources),
        pairs=len(ends[0]),
        effect=effects[0] if effects else None,
        outcomes=effects,
        not_applied=skipped,
    )
    return result, _page(result, measured, spec, cell, described.turn_word)


def _effect(measure: Measure, control: Array, branch: Array) -> Effect | None:
    if measure.is_cost:
        control, branch = np.nan_to_num(control), np.nan_to_num(branch)
    known = np.isfinite(control) & np.isfinite(branch)
    if not known.any():
        return None
    control, branch = control[known], branch[known]
    low, high = paired_interval(control, branch, binary=measure.name == "success") or (None, None)
    means = float(control.mean()), float(branch.mean()), float((branch - control).mean())
    return Effect(measure.name, len(control), *means, low, high)


def _page(result: ForkEffect, measured: list[tuple[Measure, Effect]], spec: ForkSpec, cell: int, word: str) -> Page:
    branch = spec.branches[cell]
    in_control = spec.branches[branch.control or 0].changes
    new = [change for change in branch.changes if change not in in_control] or branch.changes[-1:]
    blocks: list[PageBlock] = [
        Note(f"From {word} {change.at}: {change}".removesuffix(".") + ".", "finding") for change in new
    ]
    blocks.append(result.note())
    blocks += _effect_blocks(measured, result.pairs) if measured else []
    if left_out := result.repeats - result.pairs:
        text = f"{left_out:,} of {counted(result.repeats, 'pair')} are left out, as unfinished or invalid."
        blocks.append(Note(text, "caution"))
    blocks += [Note(f"Not applied: {text}.", "caution") for text in result.not_applied]
    how = (
        f"Each pair shares its luck, which is drawn anew from {word} {branch.redrawn_from}. "
        f"See a pair: finsoc replay {result.run}"
    )
    blocks.append(Note(how, "faint"))
    return Page(f"Fork of {result.original_run}, episode {result.episode} · {result.run}", blocks)


def _effect_blocks(measured: list[tuple[Measure, Effect]], pairs: int) -> list[PageBlock]:
    """The first outcome in a sentence and as a dot. Shares have one axis, and other outcomes go in a table."""
    unit = measured[0][0].unit
    rows, dots = [], list[Dot]()
    for measure, effect in measured:
        label = measure.label + (f" (in {counted(effect.pairs, 'pair')})" if effect.pairs < pairs else "")
        means = number(effect.control, measure.unit), number(effect.branch, measure.unit)
        estimate = effect.effect, effect.low, effect.high
        shown = Difference(measure.name, measure.label, measure.unit, effect.control, effect.branch, *estimate)
        if not dots:
            summary = f"{label.capitalize()} over {counted(pairs, 'pair')}: {' → '.join(means)}, {shown}."
        if not dots or measure.unit == unit == "share":
            dots.append(Dot([label], *estimate, means))
        else:
            rows.append((label, *means, str(shown)))
    number_format, sides = "+z.0%" if unit == "share" else "", ("control", "branch")
    plot = DotPlot("Effect of the change", ["outcome"], dots, "effect", number_format, sides, reference=0)
    others = [Table("Other outcomes", ("outcome", *sides, "effect (95% interval)"), rows)] if rows else []
    return [Note(summary, "finding"), plot, *others]
