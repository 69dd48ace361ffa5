"""Contrasts as findings, dot plots and tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from finsoc_replays.output.pages import Dot, DotPlot, EpisodeLink, Note, PageBlock, Table, counted
from finsoc_replays.output.plotting import MAX_DOTS
from finsoc_replays.stats.factorial.analysis import Contrast, ContrastAnalysis, EffectSummary
from finsoc_replays.stats.factorial.design import PlannedContrast
from finsoc_replays.stats.factorial.verdicts import condition_text, difference_text, factors_of, level_text

MAX_SENTENCES = 4  # for one factor; more levels are summed up in one
MAX_ROWS = 24  # of the other outcomes


@dataclass(frozen=True, kw_only=True, repr=False)
class Contrasted:
    """A base for results with contrasts. `contrasts` and `effects` are as in a sweep, and the blocks show them."""

    contrasts: list[Contrast] = field(default_factory=list)
    effects: list[EffectSummary] = field(default_factory=list)
    contrast_blocks: list[PageBlock] = field(default_factory=list, metadata={"json": False})

    @staticmethod
    def of(analysis: ContrastAnalysis, cells: Sequence[tuple[str, int]] = ()) -> "Contrasted":
        """Return these fields for an analysis. `cells` is as in `contrast_blocks`."""
        blocks = contrast_blocks(analysis, cells)
        return Contrasted(contrasts=analysis.contrasts, effects=analysis.effects, contrast_blocks=blocks)


def contrast_blocks(analysis: ContrastAnalysis, cells: Sequence[tuple[str, int]] = ()) -> list[PageBlock]:
    """Return the findings, a dot plot for each factor, and the other outcomes. Nothing if no cells can be compared.

    `cells` gives each cell's run and its index there, for the links to episodes.
    """
    by_key: dict[str, list[int]] = {}
    for place, effect in enumerate(analysis.effects):
        by_key.setdefault(effect.key, []).append(place)
    if all(effect.difference is None for effect in analysis.effects):
        return []
    factors = [[analysis.effects[place] for place in places] for places in by_key.values()]
    in_points = analysis.sample.outcomes[0].bounded
    blocks: list[PageBlock] = [Note(text, "finding") for effects in factors for text in _sentences(effects, in_points)]
    blocks += [_plot(analysis, places, cells) for places in by_key.values() if len(places) <= MAX_DOTS]
    if len(factors) > 1:
        largest = sorted(map(_largest, factors), key=lambda effect: -abs(effect.difference or 0))
        rows = [(effect.key, _versus(effect), _size(effect, in_points), _verdict(effect)) for effect in largest]
        columns = ("factor", "level", analysis.sample.outcomes[0].label, "verdict")
        blocks.append(Table("Each factor's largest effect", columns, rows))
    blocks += _other_outcomes(analysis)
    method = "Contrasts pair the episodes that share their draws. All their intervals hold together with a 95% chance."
    if len(factors) > 1:
        method += " Each is a mean over the other factors' levels."
    if any(effect.by_level for effect in analysis.effects):
        method += " Those given at one level of another factor are extra, and outside that 95%."
    blocks.append(Note(method, "faint"))
    if invalid := int((~analysis.sample.valid).sum()):
        text = f"The contrasts' intervals allow for any outcome of {counted(invalid, 'invalid episode')}."
        blocks.append(Note(text, "caution"))
    return blocks


def _largest(effects: list[EffectSummary]) -> EffectSummary:
    return max(effects, key=lambda effect: abs(effect.difference or 0))


def _verdict(effect: EffectSummary) -> str:
    return f"a mean: depends on {' and '.join(factors_of(effect.by_level))}" if effect.by_level else effect.verdict


def _versus(contrast: Contrast) -> str:
    return f"{level_text(contrast.level)} against {level_text(contrast.baseline)}"


def _size(contrast: Contrast, in_points: bool) -> str:
    if contrast.difference is None:
        return "unknown"
    return difference_text(contrast.difference, contrast.low, contrast.high, in_points)


def _sentences(effects: list[EffectSummary], in_points: bool) -> list[str]:
    if len(effects) <= MAX_SENTENCES:
        return [effect.sentence for effect in effects]
    verdicts = Counter(effect.verdict for effect in effects)
    counts = ", ".join(f"{verdict} for {count:,}" for verdict, count in verdicts.most_common())
    largest = _largest(effects)
    summary = f"The effect of {largest.key}, over {len(effects):,} levels against {level_text(largest.baseline)}"
    flips = [effect.sentence for effect in effects if effect.verdict == "flips"]
    dependent = [effect for effect in effects if effect.by_level]
    if dependent:
        keys = factors_of([part for effect in dependent for part in effect.by_level])
        summary = f"{summary}, depends on {' and '.join(keys)}. On average"
    return [
        f"{summary}: {counts}. The largest is at {level_text(largest.level)}: {_size(largest, in_points)}.",
        *dict.fromkeys([*flips[:1], *([_largest(dependent).sentence] if dependent else [])]),
    ]


def _plot(analysis: ContrastAnalysis, places: list[int], cells: Sequence[tuple[str, int]]) -> DotPlot:
    """One factor's pooled contrasts, each followed by those of its conditions if there is room."""

    def link(planned: PlannedContrast) -> EpisodeLink | None:
        own = [cells[cell] for cell in analysis.design.cells_of(planned.pairs[:, 1])] if cells else []
        return EpisodeLink(own[0][0], tuple(index for run, index in own if run == own[0][0])) if own else None

    split = 0 < sum(len(analysis.effects[place].conditions) for place in places) <= MAX_DOTS - len(places)
    dots = []
    for place in places:
        effect, planned = analysis.effects[place], analysis.design.effects[place]
        labels = [level_text(effect.level), "all"] if split else [level_text(effect.level)]
        dots.append(Dot(labels, effect.difference, effect.low, effect.high, link=link(planned.pooled)))
        for part, planned_part in zip(effect.conditions, planned.by_condition, strict=True) if split else ():
            labels = [level_text(effect.level), condition_text(part.within)]
            dots.append(Dot(labels, part.difference, part.low, part.high, link=link(planned_part)))
    first, outcome = analysis.effects[places[0]], analysis.sample.outcomes[0]
    keys = [] if split else factors_of([part for place in places for part in analysis.effects[place].by_level])
    averaged = f", averaged over {' and '.join(keys)}" if keys else ""
    return DotPlot(
        f"Difference in {outcome.label} from {first.key} = {level_text(first.baseline)}{averaged}",
        [first.key, "with"] if split else [first.key],
        dots,
        "difference",
        "+z.0%" if outcome.bounded else "",
        reference=0,
        interval_label="joint 95% interval",
    )


def _other_outcomes(analysis: ContrastAnalysis) -> list[PageBlock]:
    """The pooled contrasts whose intervals leave out zero."""
    outcomes = {outcome.name: outcome for outcome in analysis.sample.outcomes[1:]}
    pooled = [row for row in analysis.contrasts if row.outcome in outcomes and row.model is None]
    rows = [
        (outcomes[row.outcome].label, f"{row.key} = {_versus(row)}", _size(row, outcomes[row.outcome].bounded))
        for row in sorted(pooled, key=lambda row: row.key != analysis.effects[0].key)
        if (row.low or 0) > 0 or (row.high or 0) < 0
    ]
    count = f"Of {counted(len(pooled), 'contrast')} in other outcomes, {len(rows):,} resolved. --json lists them all."
    table = Table("Resolved differences in other outcomes", ("outcome", "contrast", "difference"), rows[:MAX_ROWS])
    return [*([table] if rows else []), *([Note(count, "faint")] if pooled else [])]
