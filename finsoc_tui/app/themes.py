"""The two themes, made from the palettes that the drawings use."""

from dataclasses import replace
from typing import Any

from textual.app import App
from textual.theme import Theme

from finsoc_tui.drawing.palette import DARK, LIGHT, Palette

_PALETTES = {
    (dark, braille): replace(DARK if dark else LIGHT, braille=braille)
    for dark in (True, False)
    for braille in (True, False)
}


def _theme(name: str, palette: Palette) -> Theme:
    return Theme(
        name,
        dark=palette is DARK,
        primary=palette.up,
        secondary=palette.third,
        accent=palette.up,
        success=palette.third,
        error=palette.danger,
        warning=palette.down,
        background=palette.background,
        surface=palette.background,
        panel=palette.bar,
        foreground=palette.text,
        variables={
            "faint": palette.faint,
            "rule": palette.rule,
            "border-blurred": palette.rule,
            "block-cursor-background": palette.cursor,
            "block-cursor-foreground": palette.text,
            "block-cursor-blurred-background": palette.cursor,
            "scrollbar": palette.rule,
            "scrollbar-background": palette.background,
        },
    )


THEMES = _theme("finsoc-dark", DARK), _theme("finsoc-light", LIGHT)


def palette_of(app: App[Any]) -> Palette:
    """Return the palette for the app's present theme and kind of chart."""
    return _PALETTES[app.current_theme.dark, not app.has_class("blocks")]
