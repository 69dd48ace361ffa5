"""The panel that shades several series of shares over time, one row each."""

import numpy as np
from rich.cells import cell_len

from finsoc_engine.description import Chart
from finsoc_replays.output.pages import number
from finsoc_tui.app.panels.panel import TimePanel, column_turns, turn_column
from finsoc_tui.app.playback.episode_state import Cursor
from finsoc_tui.drawing.cells import Line, fitted, span

SHADES = " ·░▒▓█"
_FROM = (0.005, 0.1, 0.25, 0.5, 0.75)


class HeatmapPanel(TimePanel):
    """A row for each series, shaded by its share. Its cost does not depend on the size of the society."""

    def __init__(self, chart: Chart) -> None:
        super().__init__(chart.title)
        self.chart = chart

    def note(self, cursor: Cursor) -> Line:
        palette = self.palette
        if len(self.chart.series) > self.size.height - 2:
            return [span(f"{self.size.height - 2} of {len(self.chart.series)}", palette.faint)]
        return [
            part
            for shade, least in zip(SHADES[2:], _FROM[1:], strict=True)
            for part in (span(f" {shade}", palette.down), span(f"{least:.0%}", palette.faint))
        ]

    def content(self, cursor: Cursor, width: int, height: int) -> list[Line]:
        episode, palette, (first, last) = cursor.episode, self.palette, cursor.window
        names = [name for name in self.chart.series if not np.isnan(episode.series[name]).all()]
        if len(names) > height:
            names = [names[round(place)] for place in np.linspace(0, len(names) - 1, height)]
        labels = [episode.measures[name].label for name in names]
        self.gutter_width = min(max(map(cell_len, labels), default=0) + 7, width // 2)
        cells = width - self.gutter_width
        turns, marked = column_turns(first, last, cells), turn_column(cursor.turn, first, last, cells)
        lines = []
        for name, label in zip(names, labels, strict=True):
            shares = np.nan_to_num(episode.series[name][np.minimum(turns, episode.turns) - 1]) * (turns <= cursor.known)
            shades = [SHADES[place] for place in np.searchsorted(_FROM, shares, "right")]
            now = number(episode.series[name][cursor.turn - 1], "share").replace("unknown", "?")
            lines.append(
                [
                    span(fitted(f" {label}", self.gutter_width - 6), palette.faint),
                    span(f"{now:>5} ", bold=True),
                    span("".join(shades[:marked]), palette.down),
                    span("".join(shades[marked : marked + 1]), palette.text, palette.cursor),
                    span("".join(shades[marked + 1 :]), palette.tint(palette.down, 0.22)),
                ]
            )
        return lines
