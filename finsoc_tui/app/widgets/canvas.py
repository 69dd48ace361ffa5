"""A widget that draws whole lines of cells, once for each change."""

from collections.abc import Callable

from rich.segment import Segment
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from finsoc_tui.app.themes import palette_of
from finsoc_tui.drawing.cells import Line
from finsoc_tui.drawing.palette import Palette


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._strips: list[Strip] = []
        self._drawn_for: object = None
        self._drawing_in: Palette | None = None

    @property
    def palette(self) -> Palette:
        return self._drawing_in or palette_of(self.app)

    def draw(self, width: int, height: int) -> list[Line]:
        """Return the lines to show at this size. Each widget overrides this."""
        raise NotImplementedError

    def redraw(self) -> None:
        """Have `draw` called again for the next frame."""
        self._drawn_for = None
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        """Return the lines in `crop`, without Textual's pass for borders and padding, which a canvas never has.

        With `render_line` in its place, that pass makes a frame take about 40% longer. It is also where Textual
        applies NO_COLOR, so that is done here.
        """
        width, height = self.size
        if (wanted := (width, height, self.palette)) != self._drawn_for:
            self._drawn_for, base = wanted, self.rich_style
            self._drawing_in = wanted[2]
            lines = self.draw(width, height)[:height] if width and height else []
            self._drawing_in = None
            self._strips = [
                Strip([Segment(text, base + style) for text, style, _ in line if text]).adjust_cell_length(width, base)
                for line in lines + [[]] * (height - len(lines))
            ]
            for line_filter in self.get_line_filters() if self.app.no_color else ():
                self._strips = [strip.apply_filter(line_filter, self.background_colors[1]) for strip in self._strips]
        return [strip.crop(*crop.column_span) for strip in self._strips[crop.y : crop.bottom]]


class ScrollingCanvas(Canvas):
    """A canvas that the mouse wheel moves."""

    def move(self, rows: int) -> None:
        """Scroll down by so many rows, or up if that is negative. Each widget overrides this."""
        raise NotImplementedError

    def on_mouse_scroll_down(self) -> None:
        self.move(3)

    def on_mouse_scroll_up(self) -> None:
        self.move(-3)


class CallbackCanvas(Canvas):
    """A canvas whose screen does the drawing."""

    def __init__(self, draw: Callable[[int, int], list[Line]], id: str | None = None) -> None:
        super().__init__(id)
        self._draw = draw

    def draw(self, width: int, height: int) -> list[Line]:
        return self._draw(width, height)
