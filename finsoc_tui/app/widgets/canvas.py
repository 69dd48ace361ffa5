"""A widget that draws whole lines of cells, once for each change. The mouse can select its text."""

from collections.abc import Callable

from rich.cells import cell_len
from rich.segment import Segment
from textual.geometry import Region
from textual.selection import SELECT_ALL, Selection
from textual.strip import Strip
from textual.widget import Widget

from finsoc_tui.app.themes import palette_of
from finsoc_tui.drawing.cells import Line
from finsoc_tui.drawing.palette import Palette, ink


class Canvas(Widget):
    BORDER = 0  # columns at each side that are never selected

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

    def put(self, region: Region | None) -> None:
        """Draw in this region of the parent from now on. Without one, or in an empty one, hide."""
        self.display = bool(region)
        if region:
            self.styles.offset, self.styles.width, self.styles.height = region[:2], *region.size
            self.redraw()

    def render_lines(self, crop: Region) -> list[Strip]:
        """Return the lines in `crop`, without Textual's pass for borders and padding, which a canvas never has.

        With `render_line` in its place, that pass makes a frame take about 40% longer. It is also where Textual
        applies NO_COLOR, so that is done here.
        """
        width, height = self.size
        if (wanted := (width, height, self.palette, self.has_focus)) != self._drawn_for:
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
        strips = self._strips
        if self.is_attached and (selection := self.text_selection):
            strips = [self._highlighted(strip, self._selected(selection, y)) for y, strip in enumerate(strips)]
        return [strip.crop(*crop.column_span) for strip in strips[crop.y : crop.bottom]]

    def render_line(self, y: int) -> Strip:
        """Textual calls this only to find the character under the mouse."""
        return Strip([Segment(self._strips[y].text)]).apply_offsets(0, y) if y < len(self._strips) else Strip([])

    def _selected(self, selection: Selection, y: int) -> slice:
        """The characters of a line that are selected."""
        start, end = selection.get_span(y) or (0, 0)
        last = len(self._strips[y].text) - self.BORDER
        return slice(max(start, self.BORDER), last if end < 0 else min(end, last))

    def _highlighted(self, strip: Strip, characters: slice) -> Strip:
        if not strip.text[characters]:
            return strip
        start, end = (cell_len(strip.text[:place]) for place in (characters.start, characters.stop))
        chosen = Strip([Segment(strip.crop(start, end).text, ink(self.palette.background, self.palette.text))])
        return Strip.join([strip.crop(0, start), chosen, strip.crop(end)])

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        lines = [
            strip.text[self._selected(selection, y)] for y, strip in enumerate(self._strips) if selection.get_span(y)
        ]
        return "\n".join(line.rstrip() for line in lines), "\n"

    def text_select_all(self) -> None:
        """A double click opens what is under it, so it selects nothing."""

    def whole_text(self) -> str:
        """Return the text to copy where nothing is selected, with any that is scrolled out of sight."""
        return self.get_selection(SELECT_ALL)[0].rstrip()


class ScrollingCanvas(Canvas):
    """A canvas that the mouse wheel moves."""

    def move(self, rows: int) -> None:
        """Scroll down by so many rows, or up if that is negative. Each widget overrides this."""
        raise NotImplementedError

    def action_move(self, rows: int) -> None:
        self.move(rows)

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
