"""The groups of options that say where a command finds its runs, and how it shows its result."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from finsoc_tui.commands.common.options import AsJson, FigurePath, Headless, Overwrite, StorePath

if TYPE_CHECKING:
    from finsoc_replays import Run, Store
    from finsoc_replays.output.figures import FigureFile
    from finsoc_replays.output.pages import Page


@dataclass
class Invocation:
    """`context.obj`: the options before the command, and the runs to check for damage if it fails unexpectedly."""

    store: Path | None = None
    scenarios: Path | None = None
    runs: "list[Run]" = field(default_factory=list)


@dataclass(frozen=True)
class StoreOptions:
    """`--store` and `--json`, which nearly every command takes."""

    context: typer.Context
    store_path: StorePath = None
    as_json: AsJson = False

    @property
    def store(self) -> "Store":
        from finsoc_replays import Store

        return Store(self.store_path)

    def find(self, name: str, or_labels: bool = False) -> "Run":
        """Return the stored run with this id, prefix or `latest`, and add it to the invocation's runs.

        A run of labels has no episodes, so it stands for the run that it labels, unless `or_labels`.
        """
        from finsoc_replays.store.store import written_run

        run = self.store.find(name)
        run = run if or_labels else written_run(run)
        self.context.obj.runs.append(run)
        return run

    def show(self, result: Any, page: "Page | None" = None, plotted: bool = True) -> None:
        """Print a result as JSON or as a page, by default its own. If `plotted`, also save any `figure_file`."""
        from finsoc_tui.commands.common.output import show

        show(result, page or result.page(), self.as_json, self.figure_file() if plotted else None)

    def figure_file(self) -> "FigureFile | None":
        """Return the figure that is asked for, if any."""
        return None


@dataclass(frozen=True)
class FigureOptions(StoreOptions):
    """Also `--figure`. A name that cannot be written is refused before the command starts."""

    figure: FigurePath = None
    overwrite: Overwrite = False

    def __post_init__(self) -> None:
        self.figure_file()

    def figure_file(self) -> "FigureFile | None":
        from finsoc_replays.output.figures import FigureFile

        return FigureFile(self.figure, self.store, self.overwrite) if self.figure else None


@dataclass(frozen=True)
class AppOptions(StoreOptions):
    """Also `--headless`, for a command that can open the app."""

    headless: Headless = False

    @property
    def in_app(self) -> bool:
        from finsoc_tui.commands.common.output import has_terminal

        return has_terminal() and not (self.headless or self.as_json)
