"""Series against time."""

from rich.segment import Segment

from finsoc_engine.description import Chart
from finsoc_engine.monitor import SIGNALS
from finsoc_replays.pages import Curve, Plot, number
from finsoc_tui.app.panels.panel import Cursor, Panel
from finsoc_tui.drawing.chart import chart_lines
from finsoc_tui.drawing.page import legend
from finsoc_tui.text import one_line


class ChartPanel(Panel):
    def __init__(self, chart: Chart, y_range: tuple[float, float] | None = None) -> None:
        super().__init__(one_line(chart.title))
        self._chart, self._y_range = chart, y_range

    def draw(self, cursor: Cursor, width: int, height: int) -> list[list[Segment]]:
        series, turn = cursor.episode.series, cursor.turn
        measures = {one.name: one for one in (*SIGNALS, *cursor.episode.description.series)}
        curves = [
            Curve(
                f"{one.label} {number(series[name][turn - 1], one.unit)}",
                series["turn"][:turn],
                series[name][:turn],
            )
            for name in self._chart.series
            for one in [measures[name]]
        ]
        plot = Plot("", curves, lines=self._chart.lines, x_range=(1, cursor.last_turn), y_range=self._y_range)
        key = self.wrapped(legend(plot, self.palette), width)[:1]
        return key + chart_lines(plot, width, height - 1, self.palette, turn, x_axis=height > 6)
