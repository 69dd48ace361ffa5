"""The keys that open a run's analyses, on every screen that has a selected run."""

from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from finsoc_replays import Run
from finsoc_replays.queries.result_page import has_commitments, is_survey
from finsoc_tui.app.screens import analyses
from finsoc_tui.app.screens.base import BaseScreen
from finsoc_tui.app.screens.compare_picker import choose_other


class RunActionsMixin(BaseScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "results", "results", tooltip="The run's results, with intervals"),
        Binding(
            "t", "threshold", "what saves it", tooltip="What would have saved it, and by when: explore the threshold"
        ),
        Binding("u", "audit", "audit", tooltip="Audit the agents: how many opinions do they amount to?"),
        Binding("e", "episodes", "episodes", tooltip="List the run's episodes"),
        Binding("c", "compare", "compare", tooltip="Compare with another run or episode"),
    ]

    def selected_run(self) -> tuple[Run, int | None] | None:
        """Return the selected run, with its selected episode if there is one."""
        raise NotImplementedError

    def runs(self) -> list[Run]:
        return [selected[0]] if (selected := self.selected_run()) else []

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action not in ("results", "episodes", "compare", "threshold", "audit"):
            return True
        selected = self.selected_run()
        if selected is None:
            return False
        run = selected[0]
        applies = {
            "threshold": has_commitments(run),
            "audit": not is_survey(run),
            "episodes": run.manifest.episodes > 1,
        }
        return applies.get(action, True)

    def action_threshold(self) -> None:
        if selected := self.selected_run():
            self.app.push_screen(self.navigation.threshold_screen(*selected))

    def action_audit(self) -> None:
        if selected := self.selected_run():
            audit = partial(analyses.audit, episode=selected[1] or 0)
            self.app.push_screen(self.navigation.result_screen(selected[0], "Audit", audit))

    def action_results(self) -> None:
        if selected := self.selected_run():
            self.app.push_screen(self.navigation.result_screen(selected[0]))

    def action_episodes(self) -> None:
        if selected := self.selected_run():
            self.app.push_screen(self.navigation.episode_list(selected[0]))

    def action_compare(self) -> None:
        if selected := self.selected_run():
            choose_other(self, selected[0], selected[1] or 0)
