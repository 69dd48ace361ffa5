"""The whole episode in one line, with a mark for each thing worth going to."""

from collections.abc import Sequence

import numpy as np
from rich.segment import Segment
from textual.events import MouseDown, MouseEvent

from finsoc_engine.arrays import Array
from finsoc_engine.monitor import LEVELS
from finsoc_tui.app.panels.panel import SeekRequested, TimePanel
from finsoc_tui.app.panels.story import sort_sign
from finsoc_tui.app.playback.episode_state import Cursor
from finsoc_tui.drawing.cells import Line, apart, joined, length, span
from finsoc_tui.drawing.palette import Palette

MARGIN = 2


def marks(cursor: Cursor, palette: Palette) -> list[tuple[Array, str, str, str]]:
    """For each kind of mark, by rising importance: its turns in order, sign, colour and meaning."""
    by_sort = cursor.snapshot.narrative.turns
    words = {"commitment": "commitment", **{level: level for level in LEVELS[1:]}, "landmark": "event"}
    kinds = [(by_sort[sort], *sort_sign(sort, palette), word) for sort, word in words.items() if sort in by_sort]
    own: tuple[tuple[list[int | None], str, str, str], ...] = (
        ([bookmark.turn for bookmark in cursor.bookmarks], "⚑", palette.up, "bookmark"),
        ([mark.turn for mark in cursor.blamed if mark.is_cause], "★", palette.fourth, "cause"),
        ([cursor.no_return], "⊘", palette.danger, "point of no return"),
        ([cursor.divergence], "≠", palette.text, "they part"),
    )
    kinds += [(np.array(sorted(filter(None, turns))), sign, colour, word) for turns, sign, colour, word in own]
    return [(known, *kind[1:]) for kind in kinds if len(known := kind[0][kind[0] <= cursor.known])]


class Timeline(TimePanel, can_focus=False):
    DEFAULT_CSS = "Timeline { position: relative; height: 2; }"

    extent = 2
    others: Sequence[Cursor] = ()  # of an episode that is compared with this one

    def scrubs_from(self, event: MouseDown) -> bool:
        return True

    def seek_request(self, cursor: Cursor, event: MouseEvent) -> SeekRequested:
        return SeekRequested(
            1 + round((event.x - MARGIN) * (self.extent - 1) / max(1, self.size.width - 2 * MARGIN - 1))
        )

    def draw(self, width: int, height: int) -> list[Line]:
        cursor, palette, cells = self.cursor, self.palette, width - 2 * MARGIN
        if cursor is None or not cursor.turn or cells < 4:
            return []

        def column(turns: Array) -> Array:
            return (-((1 - turns.astype(np.int64)) * (cells - 1) // (self.extent - 1))).clip(0, cells - 1)

        all_marks, signs = (
            [mark for shown in (*self.others, cursor) for mark in marks(shown, palette)],
            [span(" ")] * cells,
        )
        held: dict[int, int] = {}  # the turn of the mark in each column
        for turns, sign, colour, _ in all_marks:
            columns = column(turns)
            firsts = np.flatnonzero(np.diff(columns, prepend=-1))
            for turn, at in zip(turns[firsts].tolist(), columns[firsts].tolist(), strict=True):
                side = 1 if turn > held.get(at, turn) else -1  # marks that meet stand side by side, in their order
                nearby = [at + side * step for step in (0, 1, -1, 2, -2) if 0 <= at + side * step < cells]
                at = next((near for near in nearby if signs[near].text in (" ", sign)), at)
                signs[at], held[at] = span(sign, colour), turn

        starts = np.arange(cells) * (self.extent - 1) // (cells - 1)
        levels = np.zeros(self.extent, np.int8)
        levels[: cursor.known] = cursor.episode.alarm_levels[: cursor.known]
        for other in self.others:
            levels[: other.known] = np.maximum(levels[: other.known], other.episode.alarm_levels[: other.known])
        knob, (first, last), bar = column(np.array(cursor.turn)), cursor.window, []
        for at, (turn, level) in enumerate(
            zip((starts + 1).tolist(), np.maximum.reduceat(levels, starts), strict=True)
        ):
            colour = palette.level(LEVELS[level]) if level else palette.up
            colour = colour if at <= knob else palette.tint(colour, 0.45) if level else palette.rule
            zoomed = (first, last) != (1, self.extent) and first <= turn <= last
            glyph = "●" if at == knob else "━" if turn <= cursor.known else "─" if turn <= cursor.episode.turns else "┄"
            bar.append(span(glyph, palette.text if at == knob else colour, palette.cursor if zoomed else None))

        margin = span(" " * MARGIN)
        legend = joined(
            [
                [span(sign, colour), span(f" {word}", palette.faint)]
                for sign, colour, word in dict.fromkeys(mark[1:] for mark in all_marks)
            ]
        )
        zoom = [span(f"showing {first:,}–{last:,}  ", palette.faint)] if (first, last) != (1, self.extent) else []
        key = apart([margin, *legend], zoom, width) if length(legend) < width else []
        return [list(Segment.simplify([margin, *line])) for line in (signs, bar)] + [key]
