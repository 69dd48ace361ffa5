"""Stored and running runs."""

from finsoc_tui.app.demo_screen import Curtain


class HomeScreen(Curtain):
    pass
