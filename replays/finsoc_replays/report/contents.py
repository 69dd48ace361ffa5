"""What a report says about a run."""

import numpy as np

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.description import Chart, Description, Line
from finsoc_engine.errors import FinsocError
from finsoc_engine.monitor import SIGNALS
from finsoc_replays.correlated.audit import audit_run
from finsoc_replays.correlated.stored import has_ground_truth
from finsoc_replays.output.pages import Curve, HeatMap, Note, Page, PageBlock, Plot, Table
from finsoc_replays.queries.alarm_list import alarms_page
from finsoc_replays.queries.result_page import has_commitments, is_survey, result_page
from finsoc_replays.report.rerun_command import command_for
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.store.columns import to_numpy
from finsoc_replays.threshold import Question, threshold
from finsoc_replays.threshold.defaults import quick_forks

MAX_POINTS = 2000
MAX_CHARTED_CELLS = 6
MAP_COLUMNS = 16
SIGNAL_CHARTS = (
    Chart(title="How alike the agents were", series=("diversity", "spread")),
    Chart(title="Stress", series=("stress",), lines=(Line(label="high", value=2),)),
)


def run_pages(run: Run) -> list[Page]:
    """Return the sections of a run's report, in order."""
    if run.manifest.kind == "probe":
        return [result_page(run), *_analyses(run), _set_up(run)]
    with Reader([run]) as reader:
        course = _course(run, reader)
    return [result_page(run), *_analyses(run), course, Page("Alarms", alarms_page(run).blocks), _set_up(run)]


def _analyses(run: Run) -> list[Page]:
    """What a plain run was most likely made to find out. A sweep's or a panel's own result says that already."""
    if len(run.manifest.cells) > 1 or is_survey(run):
        return []
    try:
        if has_commitments(run):
            return [_threshold(run)]
        if run.manifest.world is None or has_ground_truth(run):
            return [Page("Audit", audit_run(run).page().blocks)]
    except FinsocError as error:
        return [Page("Analysis", [Note(str(error), "caution")])]
    return []


def _threshold(run: Run) -> Page:
    if forks := quick_forks(run.manifest.cells[0].description):
        return threshold([run], Question(forks=forks)).page()
    later = "With so many funders or rounds, the threshold takes too long for a report. To measure it:"
    return Page("Early commitment and success", [Note(later), Note(f"finsoc threshold {run.id}", "code")])


def _set_up(run: Run) -> Page:
    manifest = run.manifest
    cell = manifest.cells[0]
    facts = {"recorded": f"{manifest.created:%Y-%m-%d %H:%M} UTC", "made by": f"finsoc {manifest.kind}"}
    if cell.scenario:
        facts |= {"world": cell.scenario.world, "mechanism": cell.scenario.mechanism, "seed": str(cell.scenario.seed)}
        facts["parameters"] = ", ".join(f"{key} = {value!s:.80}" for key, value in cell.scenario.params.items())
    if len(manifest.cells) > 1:
        facts["varied"] = f"{', '.join(cell.values)}; what stands above is the first of {len(manifest.cells)} cells"
    facts["versions"] = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    seats = [(seat.role, f"{seat.count:,}", seat.kind, seat.model or "") for seat in cell.description.seats[:50]]
    blocks: list[PageBlock] = [Table("", ("", ""), list(facts.items()))]
    blocks.append(Table("Seats", ("role", "count", "kind of agent", "model"), seats))
    kinds = {seat.kind for cell in manifest.cells for seat in cell.description.seats}
    if "rule" in kinds:
        blocks.append(Note("Rule agents follow stated formulas. Their results say nothing of any language model."))
    if command := command_for(manifest):
        blocks += [Note("To play it again:"), Note(command, "code")]
        if kinds - {"rule", "script"}:
            blocks.append(Note("The draws will be the same; a model's replies need not be.", "faint"))
    if cell.scenario:
        blocks += [Note("To check this record against its world:"), Note(f"finsoc verify {run.id}", "code")]
    return Page("Set-up", blocks)


def _course(run: Run, reader: Reader) -> Page:
    """Each cell's first episode: one that really happened, where a mean would blur early and late endings."""
    played = select(reader, "turns").aggregate_by_cell(n=("min", "episode"))
    numbers = sorted(played["n"].to_numpy().tolist())
    blocks: list[PageBlock] = [] if numbers else [Note("No turn was recorded.")]
    for number in numbers[:MAX_CHARTED_CELLS]:
        cell = run.manifest.cell_of(number)
        description, setting = cell.description, "".join(f", {key} = {value}" for key, value in cell.values.items())
        charts = (*description.charts, *SIGNAL_CHARTS) if len(numbers) == 1 else description.charts[:1]
        names = {name for chart in charts for name in chart.series} & _labels(description).keys()
        turns = to_numpy(select(reader, "turns", episode=number, asset=None).read("turn", *names, order=["turn"]))
        plots = (_plot(turns, description, chart, f"{chart.title} (episode {number}{setting})") for chart in charts)
        drawn = zip(charts, plots, strict=True)
        blocks += [_as_map(plot) if chart.kind == "map" else plot for chart, plot in drawn if plot.curves]
    return Page("Course of an episode", blocks)


def _labels(description: Description) -> dict[str, str]:
    return {measure.name: measure.label for measure in (*SIGNALS, *description.series)}


def _extremes(turn: Array, values: Array) -> Array:
    """Return the indexes of the first, lowest and highest point of each stretch, so that spikes survive thinning."""
    stretch = turn.astype(np.int64) * MAX_POINTS // turn[-1]
    starts = np.flatnonzero(np.diff(stretch, prepend=-1))
    kept = [starts]
    for extreme in (np.fmin, np.fmax):
        reached = np.flatnonzero(values == extreme.reduceat(values, starts).repeat(np.diff(starts, append=len(turn))))
        kept.append(reached[np.diff(stretch[reached], prepend=-1) > 0])
    return np.unique(np.concatenate(kept))


def _plot(turns: Rows, description: Description, chart: Chart, title: str) -> Plot:
    labels, curves = _labels(description), []
    for name in chart.series:
        if name in labels and np.isfinite(turns[name]).any():
            kept = _extremes(turns["turn"], turns[name])
            curves.append(Curve(labels[name], turns["turn"][kept], turns[name][kept]))
    return Plot(title, curves, x_label=description.turn_word, lines=chart.lines)


def _as_map(plot: Plot) -> HeatMap:
    turns = np.unique(np.linspace(plot.curves[0].x[0], plot.curves[0].x[-1], MAP_COLUMNS).round())
    values = np.array([np.interp(turns, curve.x, curve.y) for curve in plot.curves])
    labels = [curve.label for curve in plot.curves]
    return HeatMap(plot.title, values, labels, [f"{turn:.0f}" for turn in turns], x_label=plot.x_label)
