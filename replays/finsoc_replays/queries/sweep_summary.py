"""What a sweep shows beyond its cells: contrasts, curves or heat maps, and where the success rate crosses a half."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from finsoc_engine.description import Description, Line
from finsoc_replays.output.pages import Curve, DotPlot, HeatMap, Note, Page, PageBlock, Plot, Table
from finsoc_replays.output.plotting import MAX_DOTS
from finsoc_replays.queries.breaker_firings import BreakerFirings, breaker_firings, firing_blocks
from finsoc_replays.queries.run_summary import CellSummary, Summary, summarise, summary_page
from finsoc_replays.runner.adaptive_sweep import sweep_axes
from finsoc_replays.runner.progress import Progress
from finsoc_replays.runner.sweeps import numeric
from finsoc_replays.stats.boundary import Boundary
from finsoc_replays.stats.factorial import Contrast, EffectSummary, analyse_contrasts, contrast_blocks, stored_sample
from finsoc_replays.store import Reader, Run, select

MAX_MAPS, MAX_CURVES = 12, 6
MIN_VALUES = 3  # for a boundary that nobody asked for
MAX_SEEDS = 10_000  # resampling more would take longer than playing them


@dataclass(frozen=True)
class Crossing:
    """Where the success rate crosses one half along one swept key."""

    key: str
    at: dict[str, Any]  # the other swept values
    boundary: Boundary


@dataclass(frozen=True)
class Sweep(Summary):
    """What `finsoc sweep --json` prints."""

    boundaries: list[Crossing]
    contrasts: list[Contrast]
    effects: list[EffectSummary]
    breakers: list[BreakerFirings]


def summarise_sweep(run: Run) -> tuple[Sweep, Page]:
    """Return a sweep's summary with its boundaries and contrasts, and the page that `finsoc sweep` prints."""
    summary, description = summarise(run), run.manifest.cells[0].description
    page, grid = summary_page(run, summary), _grid(summary.cells)
    searched = run.manifest.details.get("boundary")
    along = [
        key
        for key, values in grid.items()
        if key != "seed" and numeric(values) and (key == searched or len(values) >= MIN_VALUES)
    ]
    key = str(searched) if searched in along else along[-1] if along else None
    seeds = len(run.manifest.numbering.of_cell(0, run.manifest.episodes))
    crossings = _crossings(run, key, seeds) if key and description.verdicts and (searched or seeds <= MAX_SEEDS) else []
    played = any(cell.episodes for cell in summary.cells)
    blocks = _charts(summary.cells, grid, key, description) if grid and played else []
    if crossings and description.verdicts:
        rows = [(*map(str, crossing.at.values()), crossing.boundary.describe(".4g")) for crossing in crossings]
        blocks.append(Table(f"Where half {description.verdicts[1]}", (*crossings[0].at, f"{key} [95% interval]"), rows))
    if searched:
        blocks.append(Note("The search played only the episodes that bear on the 50% point.", "faint"))
    analysis = analyse_contrasts([cell.values for cell in summary.cells], stored_sample([run]))
    firings = breaker_firings(run.manifest.cells, analysis.sample)
    blocks += firing_blocks(run, firings) if played else []
    blocks += contrast_blocks(analysis, [(run.id, index) for index in range(len(summary.cells))])
    if width := run.manifest.details.get("precision"):
        blocks.append(_precision_note(summary, analysis.contrasts, width))
    sweep = Sweep(
        **vars(summary), boundaries=crossings, contrasts=analysis.contrasts, effects=analysis.effects, breakers=firings
    )
    after_cells = next((at + 1 for at, block in enumerate(page.blocks) if isinstance(block, DotPlot)), len(page.blocks))
    return sweep, Page(page.title, [*page.blocks[:after_cells], *blocks, *page.blocks[after_cells:]])


def _precision_note(summary: Summary, contrasts: list[Contrast], width: float) -> Note:
    main = [row for row in contrasts if row.outcome == contrasts[0].outcome]
    wider = sum(row.low is None or row.high is None or row.high - row.low > width + 1e-9 for row in main)
    if not wider:
        return Note(f"Each cell stopped once its contrasts' intervals were at most {width} wide.", "faint")
    text = f"{wider:,} of {len(main):,} contrasts have an interval wider than {width}."
    if any(cell.invalid for cell in summary.cells):
        text += " Invalid episodes add a part that no more episodes can remove."
    if (most := max(cell.episodes for cell in summary.cells)) * len(summary.cells) == summary.planned_episodes:
        text += f" For more episodes: finsoc resume {summary.run} --episodes {2 * most}"
    return Note(text, "caution")


def _grid(cells: list[CellSummary]) -> dict[str, list[Any]]:
    """Each swept key's values; nothing where the cells are no full grid."""
    grid = {
        key: list({repr(cell.values.get(key)): cell.values.get(key) for cell in cells}.values())
        for key in cells[0].values
    }
    return grid if np.prod([len(values) for values in grid.values()]) == len(cells) else {}


def _crossings(run: Run, key: str, seeds: int) -> list[Crossing]:
    progress, cells = Progress(run.manifest.episodes), run.manifest.cells
    with Reader([run]) as reader:
        progress.finish_stored(select(reader, "episodes").read("episode", "valid", "success"))
    crossings = []
    for track in sweep_axes([cell.values for cell in cells], key, seeds):
        for index, cell in enumerate(track.cells):
            episodes = run.manifest.numbering.episode(cell, np.arange(seeds))
            played = np.flatnonzero(progress.finished[episodes])
            track.add(index, played, progress.outcomes[episodes[played]])
        crossings.append(Crossing(key, track.others, track.evidence.boundary()))
    return crossings


def _measured(cell: CellSummary, description: Description) -> tuple[float | None, float | None, float | None]:
    if description.verdicts:
        return (cell.success.rate, cell.success.low, cell.success.high) if cell.success else (None, None, None)
    mean = cell.outcomes.get(description.outcomes[0].name)
    return (mean.mean, mean.low, mean.high) if mean else (None, None, None)


def _charts(
    cells: list[CellSummary], grid: dict[str, list[Any]], key: str | None, description: Description
) -> list[PageBlock]:
    if not description.verdicts and not description.outcomes:
        return []
    label = f"share {description.verdicts[1]}" if description.verdicts else description.outcomes[0].label
    keys, across = list(grid), key or list(grid)[-1]
    measured = np.array([_measured(cell, description) for cell in cells], float).reshape(*map(len, grid.values()), 3)
    order = np.argsort(grid[across]) if key else np.arange(len(grid[across]))
    measured = np.moveaxis(measured, keys.index(across), -2)[..., order, :]
    columns, others = [grid[across][index] for index in order], [key for key in keys if key != across]
    if np.isnan(measured[..., 0]).all():
        return []
    if not key and len(cells) <= MAX_DOTS:
        return []
    if key and len(cells) <= MAX_CURVES * len(columns):
        curves = []
        for index in np.ndindex(measured.shape[:-2]):
            name = ", ".join(f"{other} = {grid[other][at]}" for other, at in zip(others, index, strict=True))
            known = ~np.isnan(measured[index][:, 0])
            curves.append(Curve(name or label, np.array(columns, float)[known], *measured[index][known].T))
        half = [Line(label="half", value=0.5)] if description.verdicts else []
        return [
            Plot(f"{label.capitalize()}, with 95% bands", curves, key, label, half, y_range=(0, 1) if half else None)
        ]
    values, down = np.atleast_2d(measured[..., 0]), others.pop() if others else ""
    low, high = (0.0, 1.0) if description.verdicts else (float(np.nanmin(values)), float(np.nanmax(values)))
    rows, maps = [str(value) for value in grid.get(down, [""])], list[PageBlock]()
    for index in list(np.ndindex(values.shape[:-2]))[:MAX_MAPS]:
        title = label.capitalize() + "".join(
            f", {other} = {grid[other][at]}" for other, at in zip(others, index, strict=True)
        )
        maps.append(HeatMap(title, values[index], rows, list(map(str, columns)), across, down, label, (low, high)))
    if (more := int(np.prod(values.shape[:-2])) - len(maps)) > 0:
        maps.append(Note(f"{more:,} more heat maps are left out. The table holds every cell.", "faint"))
    return maps
