"""The panels of a team's board, and where they go."""

from textual.geometry import Region, Size

from finsoc_engine.description import Chart, Description
from finsoc_engine.monitor.holdings import CROWDING
from finsoc_replays.queries.episode import Episode
from finsoc_tui.app.panels.alarms import AlarmsPanel
from finsoc_tui.app.panels.board import AssetsPanel, EvidencePanel, TeamPanel
from finsoc_tui.app.panels.charts import OPINION, STRESS
from finsoc_tui.app.panels.episode_panels import EpisodePanels
from finsoc_tui.app.panels.layout import NARROW, WIDE, Places, across, down, stacked
from finsoc_tui.app.panels.panel import Panel

TABLE_FRAME = 4  # lines in addition to the assets' rows: two borders, the titles and the team's row


class BoardPanels(EpisodePanels):
    """The panels for a log of this description. The charts, the grid and the decision show the chosen asset."""

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.alarms = AlarmsPanel("Alarms", brief=True)
        self.assets, self.evidence, self.team = AssetsPanel("Assets"), EvidencePanel("Why"), TeamPanel("Team")
        self._asset_count = len(description.assets)

    def charts_of(self, description: Description) -> list[Chart]:
        crowding = [chart for chart in description.charts if CROWDING.name in chart.series]
        return [*(chart for chart in description.charts if chart not in crowding), STRESS, *crowding, OPINION]

    def all(self) -> list[Panel]:
        return [self.assets, self.evidence, self.main, self.agents, self.team, self.alarms, self.decision, *self.small]

    def fit(self, episode: Episode) -> bool:
        before = self._asset_count
        self._asset_count = len(episode.description.assets)
        return super().fit(episode) or before != self._asset_count

    def arrange(self, size: Size) -> Places:
        area, wanted = size.region, self._asset_count + TABLE_FRAME
        if size.width >= WIDE.width and size.height >= WIDE.height:
            return self._wide(area)
        table, rest = area.split_horizontal(min(wanted, max(5, size.height * 2 // 5)))
        if size.width < NARROW.width or size.height < NARROW.height:
            return {self.assets: table, self.evidence: rest}
        left, right = across(rest, 1, 1)
        grid = min(self.agent_count + 2, rest.height * 3 // 5)
        charts = stacked(left, [(self.main, rest.height - grid), (self.agents, grid)])
        return {self.assets: table} | charts | stacked(right, [(self.evidence, 2), (self.team, 1)])

    def _wide(self, area: Region) -> Places:
        upper, team = area.split_horizontal(-(5 if area.height >= 36 else 4))
        left, right = across(upper, 7, 3) if area.width >= 150 else across(upper, 2, 1)
        table = min(self._asset_count + TABLE_FRAME, left.height * 3 // 8)
        grid = min(max(self.agent_count, 1) + 2, left.height * 2 // 7)
        charts = left.height - table - grid
        lower = charts * 3 // 7 if charts >= 14 else 0
        regions = down(left, table, charts - lower, grid, lower)
        places: Places = dict(zip((self.assets, self.main, self.agents), regions, strict=False))
        places |= dict(zip(self.small[:2], across(regions[-1], *[1] * len(self.small[:2])), strict=True))
        return places | {self.team: team} | stacked(right, [(self.evidence, 19), (self.decision, 10), (self.alarms, 8)])
