"""A bare Textual app with one of Textual's own widgets, or textual-plot's, filled from a DuckDB file.

`textual_app.py KIND DATABASE QUERY start` opens on it. With `key` in place of `start`, it opens when `o` is pressed.
"""

import os
import sys

os.environ.setdefault("TEXTUAL_FPS", "250")  # as finsoc does

import duckdb
from textual.app import App, ComposeResult
from textual.screen import ModalScreen
from textual.widgets import DataTable, Footer, Input, Label, Select

KIND, DATABASE, QUERY, WHEN = sys.argv[1:]
if KIND == "plot":
    from textual_plot import HiResMode, PlotWidget


class Shown(ModalScreen[None]):
    def compose(self) -> ComposeResult:
        if KIND == "table":
            yield DataTable()
        elif KIND == "plot":
            yield PlotWidget()
        elif KIND == "form":
            yield Select.from_values(["one", "other"])
            yield from (Input(compact=True) for _ in range(6))
        if KIND in ("form", "dialog"):
            yield Input(placeholder="shown")
        yield Footer()

    def on_mount(self) -> None:
        if KIND in ("table", "plot"):
            with duckdb.connect(DATABASE, read_only=True) as database:
                rows = database.execute(QUERY).fetchall()
        if KIND == "table":
            self.query_one(DataTable).add_columns(*["shown"] * len(rows[0]))
            self.query_one(DataTable).add_rows(rows)
        elif KIND == "plot":
            self.query_one(PlotWidget).plot(*zip(*rows, strict=True), hires_mode=HiResMode.BRAILLE)
            self.query_one(PlotWidget).set_xlabel("shown")


class Bare(App[None]):
    def compose(self) -> ComposeResult:
        yield Label("ready")

    def on_mount(self) -> None:
        if WHEN == "start":
            self.key_o()

    def key_o(self) -> None:
        self.push_screen(Shown())


Bare().run()
