"""Where panels go at each size of window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from textual.events import Resize
from textual.geometry import Region, Size
from textual.widget import Widget

from finsoc_tui.app.panels.agents import AgentsPanel
from finsoc_tui.app.panels.panel import Panel
from finsoc_tui.app.panels.words import AlarmsPanel

Places = dict[Panel, Region]
WIDE, NARROW = Size(120, 30), Size(70, 14)


def _cuts(size: int, weights: Sequence[float]) -> list[tuple[int, int]]:
    edges = [round(size * total / sum(weights)) for total in accumulate(weights)]
    return [(start, end - start) for start, end in pairwise([0, *edges])]


def across(area: Region, *weights: float) -> list[Region]:
    return [Region(area.x + start, area.y, size, area.height) for start, size in _cuts(area.width, weights)]


def down(area: Region, *weights: float) -> list[Region]:
    return [Region(area.x, area.y + start, area.width, size) for start, size in _cuts(area.height, weights)]


def stacked(area: Region, weighted: Sequence[tuple[Panel | None, float]]) -> Places:
    present = {panel: weight for panel, weight in weighted if panel}
    return dict(zip(present, down(area, *present.values()), strict=True))


@dataclass
class EpisodePanels:
    main: Panel
    agents: Panel
    alarms: AlarmsPanel
    decision: Panel
    story: Panel
    signals: Panel
    small: list[Panel] = field(default_factory=list)  # further charts
    asides: list[Panel] = field(default_factory=list)  # what only some runs have: calls, messages, rankings
    agent_count: int = 0
    cascades: bool = False  # agents commit and leave, so their grid tells the story
    wordy: bool = False  # agents give reasons
    spread: Panel | None = None

    def every(self) -> list[Panel]:
        spread = [self.spread] if self.spread else []
        first = [self.main, self.agents, self.alarms, self.story, self.decision]
        return [*first, *spread, *self.asides, *self.small, self.signals]

    def arranged(self, size: Size) -> Places:
        if size.width >= WIDE.width and size.height >= WIDE.height:
            return self._wide(size.region)
        if size.width >= NARROW.width and size.height >= NARROW.height:
            return self._narrow(size.region)
        return stacked(size.region, [(self.main, 3), (self.alarms, 2 if size.height >= 10 else 0)])

    def _narrow(self, area: Region) -> Places:
        left, right = across(area, 23, 17)
        second = self.small[0] if len(self.small) > 2 and not self.cascades else None
        if self.spread:
            places = stacked(left, [(self.main, 6), (second, 5), (self.spread, 8)])
            return places | stacked(
                right, [(self.alarms, 7), *((one, 6) for one in self.asides[:1]), (self.decision, 6)]
            )
        agents = min(self.agent_count + 2, left.height * (3 if second else 6) // 10) if self.agent_count else 0
        charts = left.height - agents
        places = stacked(
            left, [(self.main, charts * (0.6 if second else 1)), (second, charts * 0.4), (self.agents, agents)]
        )
        places[self.signals], rest = right.split_horizontal(5)
        return places | stacked(rest, [(self.alarms, 9), (self.decision, 9 if self.wordy else 5)])

    def _wide(self, area: Region) -> Places:
        left, right = across(area, 2, 1)
        rows = [[self.agents, self.signals] if self.spread else self.small[-2:]]
        if len(self.small) > 2 and (area.height >= 36 or self.spread):
            rows.insert(0, self.small[:-2][:3])
        heights = [8] if len(rows) == 1 else [7, 7] if self.agent_count > 8 and not self.spread else [10, 8]
        heights = heights if area.height >= 36 else [7] * len(rows)
        room = area.height - sum(heights)
        wanted = 10 if self.spread else self.agent_count + 2 if self.agent_count else 0
        second = wanted if wanted <= room - 11 else room * 4 // 9
        main, grid, *strips = down(left, room - second, second, *heights)
        places = {self.main: main, self.spread or self.agents: grid}
        for strip, panels in zip(strips, rows, strict=True):
            widths = [2 if one is self.agents else 1 for one in panels]
            places |= dict(zip(panels, across(strip, *widths), strict=True))
        asides = [(one, 11) for one in self.asides[: 1 + (area.height > 50)]]
        decision = (self.decision, 18 if self.wordy else 10)
        return places | stacked(right, [(self.alarms, 12), (self.story, 10), decision, *asides])


class Board(Widget):
    """Holds panels where `arrange` puts them, or one of them alone."""

    DEFAULT_CSS = "Board { height: 1fr; overflow: hidden; }"

    def __init__(self, panels: Sequence[Panel], arrange: Callable[[Size], Places]) -> None:
        super().__init__(*panels)
        self.panels, self._arrange_panels = list(panels), arrange
        self.alone: Panel | None = None
        self.name_width = 0
        for key, panel in enumerate(panels, 1):
            panel.display, panel.key = False, str(key) if key < 10 else ""

    def on_resize(self, event: Resize) -> None:
        self.place()

    def maximise(self, panel: Panel | None) -> None:
        self.alone = None if panel is self.alone else panel
        self.place()

    def place(self) -> None:
        places = {self.alone: self.size.region} if self.alone else self._arrange_panels(self.size)
        grids = [region.width for panel, region in places.items() if isinstance(panel, AgentsPanel)]
        for panel in self.panels:
            region = places.get(panel)
            panel.display = bool(region)
            if region:
                named = max(7, min(self.name_width, region.width // 5))
                panel.gutter_width = named if region.width in grids else 7
                panel.redraw()
                panel.styles.offset, panel.styles.width, panel.styles.height = region[:2], *region.size
