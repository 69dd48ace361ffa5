"""Which panels an episode gets, from its description alone, and where they go."""

from collections.abc import Sequence

from textual.geometry import Region, Size

from finsoc_engine.description import Chart, Description
from finsoc_replays.queries.episode import Episode, deciders
from finsoc_tui.app.panels.agents import AgentsPanel
from finsoc_tui.app.panels.alarms import AlarmsPanel
from finsoc_tui.app.panels.charts import OPINION, STRESS, ChartPanel, SignalsPanel
from finsoc_tui.app.panels.conversation import ConversationPanel
from finsoc_tui.app.panels.decision import DecisionPanel
from finsoc_tui.app.panels.heatmap import HeatmapPanel
from finsoc_tui.app.panels.layout import NARROW, WIDE, Places, across, down, stacked
from finsoc_tui.app.panels.messages import MessagesPanel
from finsoc_tui.app.panels.panel import Panel
from finsoc_tui.app.panels.ranking import RankingPanel
from finsoc_tui.app.panels.story import StoryPanel


class EpisodePanels:
    """The panels for episodes of this description. `calls` is the panel of a live run's model calls."""

    def __init__(self, description: Description, calls: Panel | None = None, with_talk: bool = False) -> None:
        self._charts = list(map(ChartPanel, self.charts_of(description)))
        self.main, *self.small = self._charts
        self.agents, self.alarms = AgentsPanel("Agents"), AlarmsPanel("Alarms")
        self.decision, self.story = DecisionPanel("Decision"), StoryPanel("Story")
        self.signals = SignalsPanel("Signals") if _has_stances(description) else None
        self.heatmap = next((HeatmapPanel(chart) for chart in description.charts if chart.kind == "map"), None)
        self.conversation = ConversationPanel("Conversation") if with_talk else None
        rankings: list[Panel] = [RankingPanel(kind) for kind in description.events if kind.ranked]
        messages: list[Panel] = [MessagesPanel("Messages")] if description.texts else []
        self.asides = ([calls] if calls else []) + (rankings or messages)  # what only some runs have
        self.agent_count = deciders(description)
        self.cascades = any(kind.standing for kind in description.events)  # so the grid tells the story
        self.wordy = any(seats.kind not in ("rule", "script") for seats in description.seats)

    def charts_of(self, description: Description) -> list[Chart]:
        """Return the line charts, the most important first."""
        charts = [chart for chart in description.charts if chart.kind == "lines"]
        return [*charts, OPINION, STRESS] if _has_stances(description) or not charts else charts

    def all(self) -> list[Panel]:
        """Return the panels that this episode has."""
        first = (self.main, self.agents, self.alarms, self.story, self.decision, self.conversation, self.heatmap)
        return [panel for panel in (*first, *self.asides, *self.small, self.signals) if panel]

    def fit(self, episode: Episode) -> bool:
        """Make room for the agents, and give the first place to a chart with values. Says if anything moved."""
        before = self.main, self.agent_count
        self.main = next((chart for chart in self._charts if not episode.lacks(chart.chart)), self._charts[0])
        self.small, self.agent_count = [chart for chart in self._charts if chart is not self.main], episode.deciders
        return before != (self.main, self.agent_count)

    def arrange(self, size: Size) -> Places:
        """Return the region of each panel that fits in a window of this size."""
        if size.width >= WIDE.width and size.height >= WIDE.height:
            return self._wide(size.region)
        if size.width >= NARROW.width and size.height >= NARROW.height:
            return self._narrow(size.region)
        return stacked(size.region, [(self.main, 3), (self.alarms, 2 if size.height >= 10 else 0)])

    def _narrow(self, area: Region) -> Places:
        left, right = across(area, 23, 17)
        second = self.small[0] if len(self.small) > 2 and not self.cascades else None
        if self.heatmap:
            bands = min(len(self.heatmap.chart.series) + 2, left.height - 6)
            lower = 6 * (left.height - bands >= 13)
            places = stacked(left, [(self.main, left.height - bands - lower), (second, lower), (self.heatmap, bands)])
            return places | stacked(
                right, [(self.alarms, 7), *((aside, 6) for aside in self.asides[:1]), (self.decision, 6)]
            )
        agents = min(self.agent_count + 2, left.height * (1 if second else 2) * 16 // 50) if self.agent_count else 0
        charts = left.height - agents
        places = stacked(
            left, [(self.main, charts * (0.6 if second else 1)), (second, charts * 0.4), (self.agents, agents)]
        )
        if self.conversation:
            return places | stacked(right, [(self.alarms, 4), (self.conversation, 11), (self.decision, 5)])
        rest = right
        if self.signals:
            places[self.signals], rest = right.split_horizontal(5)
        return places | stacked(rest, [(self.alarms, 9), (self.decision, 9 if self.wordy else 5)])

    def _wide(self, area: Region) -> Places:
        left, right = across(area, 2, 1)
        lowest = [panel for panel in ((self.agents, self.signals) if self.heatmap else self.small[-2:]) if panel]
        rows: list[Sequence[Panel]] = [lowest] if lowest else []
        beside = self.small[0] if self.cascades and len(self.small) > 2 else None  # leaves the grid its height
        if len(self.small) > 2 and not beside and (area.height >= 36 or self.heatmap):
            rows.insert(0, self.small[:-2][:3])
        heights = [8] if len(rows) == 1 else [7, 7] if self.agent_count > 8 and not self.heatmap else [10, 8]
        heights = heights[: len(rows)] if area.height >= 36 else [7] * len(rows)
        room = area.height - sum(heights)
        wanted = 10 if self.heatmap else self.agent_count + 2 if self.agent_count else 0
        second = wanted if wanted <= room - 11 else room * 4 // 9
        main, grid, *strips = down(left, room - second, second, *heights)
        places: Places = {self.main: main, self.heatmap or self.agents: grid}
        for strip, panels in zip(strips, rows, strict=True):
            widths = [2 if panel is self.agents else 1 for panel in panels]
            places |= dict(zip(panels, across(strip, *widths), strict=True))
        asides = [(panel, 9 if panel is beside else 11) for panel in [*self.asides[: 1 + (area.height > 50)], beside]]
        decision = (self.decision, 18 if self.wordy else 10)
        if self.conversation:
            return places | stacked(right, [(self.alarms, 9), (self.conversation, 26), decision, *asides[:-1]])
        return places | stacked(
            right, [(self.alarms, 12), (self.story, 12 if self.cascades else 10), decision, *asides]
        )


def _has_stances(description: Description) -> bool:
    """Without them, the monitor has nothing to chart."""
    return any(phase.signals for phase in description.phases)
