"""Where panels go at each size of window."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from textual.events import Resize
from textual.geometry import Region, Size
from textual.widget import Widget

from finsoc_tui.app.panels.agents import AgentsPanel
from finsoc_tui.app.panels.panel import Panel

Places = dict[Panel, Region]
WIDE, NARROW = Size(120, 30), Size(70, 14)


def _cuts(size: int, weights: Sequence[float]) -> list[tuple[int, int]]:
    edges = [round(size * total / sum(weights)) for total in accumulate(weights)]
    return [(start, end - start) for start, end in pairwise([0, *edges])]


def across(area: Region, *weights: float) -> list[Region]:
    """Split an area into columns, whose widths follow the weights."""
    return [Region(area.x + start, area.y, size, area.height) for start, size in _cuts(area.width, weights)]


def down(area: Region, *weights: float) -> list[Region]:
    """Split an area into rows, whose heights follow the weights."""
    return [Region(area.x, area.y + start, area.width, size) for start, size in _cuts(area.height, weights)]


def stacked(area: Region, weighted: Sequence[tuple[Panel | None, float]]) -> Places:
    """Place panels one above another, with heights by their weights. A panel that is None is skipped."""
    present = {panel: weight for panel, weight in weighted if panel}
    return dict(zip(present, down(area, *present.values()), strict=True))


class PanelLayout(Widget):
    """Holds panels where `arrange` puts them, or one of them alone."""

    DEFAULT_CSS = "PanelLayout { height: 1fr; overflow: hidden; }"
    BLANK = True

    def __init__(
        self, panels: Sequence[Panel], arrange: Callable[[Size], Places], first_focus: Panel | None = None
    ) -> None:
        super().__init__(*panels)
        self.panels, self._arrange_panels = list(panels), arrange
        self.first_focus = first_focus  # has the focus at the start, and whenever all panels show again
        self.alone: Panel | None = None
        self.name_width = 0
        for key, panel in enumerate(panels, 1):
            panel.display, panel.key = False, str(key) if key < 10 else "tab"

    def on_resize(self, event: Resize) -> None:
        self.place()
        if self.first_focus and not self.screen.focused:
            self.screen.set_focus(self.first_focus, scroll_visible=False)

    def maximise(self, panel: Panel | None) -> None:
        """Let one panel fill the layout. For None, or the panel that does so already, show all again."""
        self.alone = None if panel is self.alone else panel
        self.place()
        self.screen.set_focus(self.alone or self.first_focus, scroll_visible=False)

    def cycle(self, step: int) -> None:
        """Move the focus to the next panel in sight or, while one is alone, show the next, hidden ones too."""
        if self.alone:
            self.maximise(self.panels[(self.panels.index(self.alone) + step) % len(self.panels)])
            return
        shown = [panel for panel in self.panels if panel.display]
        start = next((place for place, panel in enumerate(shown) if panel.has_focus), min(0, -step))
        self.screen.set_focus(shown[(start + step) % len(shown)], scroll_visible=False)

    def place(self, size: Size | None = None) -> None:
        """Give each panel its region at this size or else the present one, and hide those that have none."""
        size = size or self.size
        places = {self.alone: size.region} if self.alone else self._arrange_panels(size)
        grids = [region.width for panel, region in places.items() if isinstance(panel, AgentsPanel)]
        for panel, region in places.items():
            named = max(7, min(self.name_width, region.width // 5))
            panel.gutter_width = named if region.width in grids else 7
        for panel in self.panels:
            panel.put(places.get(panel))
