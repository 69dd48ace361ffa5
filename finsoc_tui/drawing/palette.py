"""Colours by role. Blue and orange stay apart for colour-blind readers."""

from dataclasses import dataclass
from functools import cached_property

from rich.style import Style


@dataclass(frozen=True)
class Palette:
    up: str
    down: str
    third: str
    fourth: str
    danger: str
    caution: str
    faint: str
    cursor: str  # a background

    @cached_property
    def curves(self) -> tuple[Style, ...]:
        return tuple(
            Style(color=one) for one in (self.up, self.down, self.third, self.fourth, self.caution, self.danger)
        )

    def level(self, level: str) -> Style:
        return Style(
            color={"critical": self.danger, "warning": self.down}.get(level, self.caution),
            bold=level == "critical",
        )


DARK = Palette("#5fb4ff", "#ffa14f", "#5fd7af", "#c79bff", "#ff6b7d", "#e5cf6b", "#7d8799", "#2c3647")
LIGHT = Palette("#0b63b8", "#b85400", "#0a7d5c", "#7a3fc4", "#c4172f", "#856a00", "#6b7280", "#d9e1ee")
