"""Agents by turns: each one's stance, who is committed, and who left when."""

import numpy as np
from rich.cells import set_cell_size
from rich.segment import Segment
from rich.style import Style

from finsoc_replays.episode import FAILED, MIXED, STANDINGS
from finsoc_tui.app.panels.panel import Cursor, Panel
from finsoc_tui.text import one_line

NAME_WIDTH = 13


class AgentsPanel(Panel):
    def draw(self, cursor: Cursor, width: int, height: int) -> list[list[Segment]]:
        episode, palette = cursor.episode, self.palette
        marks = {-1: ("▼", palette.down), 0: ("·", palette.faint), 1: ("▲", palette.up)}
        marks |= {FAILED: ("!", palette.danger), MIXED: ("◆", palette.fourth)}
        standing_marks = {"committed": ("■", palette.third), "leaving": ("□", palette.third)}
        cell = min(4, max(1, (width - NAME_WIDTH) // cursor.last_turn))
        turns = np.arange(cursor.turn)[-((width - NAME_WIDTH) // cell) :]
        agents = episode.description.agents
        first = min(max(0, cursor.agent - height // 2), max(0, len(agents) - height))
        lines = []
        for agent, (name, _) in list(enumerate(agents))[first : first + height]:
            line = [Segment(set_cell_size(one_line(name), NAME_WIDTH), Style(reverse=agent == cursor.agent))]
            gone = False
            for turn in turns:
                standing = STANDINGS[episode.standings[turn, agent]]
                glyph, colour = standing_marks.get(standing) or marks.get(
                    episode.stances[turn, agent], (" ", palette.faint)
                )
                if standing == "out":
                    glyph, colour, gone = " " if gone else "✕", palette.danger, True
                line.append(Segment(glyph.center(cell), Style(color=colour)))
            lines.append(line)
        return lines
