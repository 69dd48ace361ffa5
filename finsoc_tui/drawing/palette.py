"""Colours by role. Blue and orange stay apart for colour-blind readers."""

from dataclasses import dataclass
from functools import cache

from rich.color import blend_rgb, parse_rgb_hex
from rich.style import Style


@cache
def ink(colour: str | None = None, on: str | None = None, bold: bool = False) -> Style:
    """One object for each style, since Rich keeps a style's hash and escape codes on it."""
    return Style(color=colour, bgcolor=on, bold=bold or None)


@cache
def _blend(under: str, over: str, strength: float) -> str:
    return blend_rgb(parse_rgb_hex(under[1:]), parse_rgb_hex(over[1:]), strength).hex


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
    rule: str  # borders and axes
    text: str
    bar: str  # the background of the top and bottom lines
    background: str
    braille: bool = True  # without it, charts are drawn in blocks

    def curve(self, place: int) -> str:
        """Return the colour of a chart's curve number `place`."""
        return (self.up, self.down, self.third, self.fourth, self.caution, self.danger)[place % 6]

    def level(self, level: str | None) -> str:
        """Return the colour of an alarm's level."""
        return {"critical": self.danger, "warning": self.down, "watch": self.caution}.get(level or "", self.faint)

    def tint(self, colour: str, strength: float) -> str:
        """Blend a colour into the background: a strength of 0 is the background, and 1 the colour."""
        return _blend(self.background, colour, strength)


DARK = Palette(
    *("#5fb4ff", "#ffa14f", "#5fd7af", "#c79bff", "#ff6b7d", "#e5cf6b"),
    *("#8490a5", "#2f3b50", "#354055", "#d8dee9", "#1b2230", "#10141b"),
)
LIGHT = Palette(
    *("#0b63b8", "#b85400", "#0a7d5c", "#7a3fc4", "#c4172f", "#856a00"),
    *("#646c7a", "#d5dfee", "#c3c9d4", "#1f2630", "#e8ebf0", "#fbfbf9"),
)
LEVEL_SIGNS = {"watch": "△", "warning": "▲", "critical": "‼"}
