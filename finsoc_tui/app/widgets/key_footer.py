"""The footer, which offers the keys that apply, as many as fit."""

from textual.binding import Binding
from textual.events import Click

from finsoc_tui.app.widgets.canvas import Canvas
from finsoc_tui.drawing.cells import Line, apart, length, span

_ALWAYS = ("escape", "question_mark", "q")


class KeyFooter(Canvas):
    DEFAULT_CSS = "KeyFooter { dock: bottom; height: 1; background: $panel; }"

    def __init__(self, order: list[str]) -> None:
        super().__init__()
        self._order = order
        self._places: list[tuple[range, str]] = []

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def _offer(self, binding: Binding) -> Line:
        key = self.app.get_key_display(binding)
        return [span(f" {key}", self.palette.up, bold=True), span(f" {binding.description} ")]

    def draw(self, width: int, height: int) -> list[Line]:
        shown: dict[str, Binding] = {}
        for active in self.screen.active_bindings.values():
            if active.binding.show and active.enabled:
                shown.setdefault(active.binding.action, active.binding)
        last = [binding for binding in shown.values() if binding.key in _ALWAYS]
        right = [part for binding in last for part in self._offer(binding)]
        left: Line = []
        self._places = []
        rank = {key: place for place, key in enumerate(self._order)}
        for binding in sorted(shown.values(), key=lambda binding: rank.get(binding.key, len(rank))):
            offer = self._offer(binding)
            if binding not in last and length(left + offer + right) <= width:
                self._places.append((range(length(left), length(left + offer)), binding.key))
                left += offer
        start = width - length(right)
        for binding in last:
            self._places.append((range(start, start := start + length(self._offer(binding))), binding.key))
        return [apart(left, right, width)]

    def on_click(self, event: Click) -> None:
        for place, key in self._places:
            if event.x in place:
                self.app.simulate_key(key)
