"""The groups of options that commands which play episodes share."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from finsoc_tui.commands.common.option_groups import AppOptions, FigureOptions
from finsoc_tui.commands.common.options import AllowCode, ScenarioFile

if TYPE_CHECKING:
    from finsoc_engine.llm.terms import Terms
    from finsoc_replays import Run


@dataclass(frozen=True)
class ChangeOptions:
    """The options that change a scenario's keys."""

    seed: Annotated[int | None, typer.Option(metavar="S", help="Equal seeds give equal draws.")] = None
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a key, such as params.cash=2 or llm.temperature=0."),
    ] = None
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="The server of every model seat.")] = None

    def changes(self) -> dict[str, Any]:
        """Return the scenario keys that the options set, dotted, with their values."""
        from finsoc_replays.scenarios.catalogue import parse_settings

        given = {key: getattr(self, key, None) for key in ("episodes", "seed", "model", "base_url")}
        return parse_settings(self.settings or []) | {key: value for key, value in given.items() if value is not None}


@dataclass(frozen=True)
class ScenarioOptions(ChangeOptions):
    """What `run` and `sweep` play."""

    episodes: Annotated[int | None, typer.Option(metavar="N", help="How many episodes to play, in each cell.")] = None
    model: Annotated[str | None, typer.Option(metavar="PROVIDER:NAME", help="A model for every deciding seat.")] = None
    scenarios: ScenarioFile = None


@dataclass(frozen=True)
class PlayOptions(AppOptions):
    """The terms on which a command plays episodes."""

    budget: Annotated[float | None, typer.Option(metavar="USD", help="A hard cap on the whole run's cost.")] = None
    token_cap: Annotated[int | None, typer.Option(metavar="N", help="A hard cap on the whole run's tokens.")] = None
    price: Annotated[
        list[str] | None,
        typer.Option(metavar="[MODEL=]IN,OUT", envvar="FINSOC_PRICES", help="Dollars per million tokens."),
    ] = None
    key_env: Annotated[
        list[str] | None,
        typer.Option(metavar="[URL=]VARIABLE", envvar="FINSOC_KEYS", help="Send this variable's key to that URL."),
    ] = None
    allow_code: AllowCode = None
    patience: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How long an outage may last. [default: 600; in the app, no limit]"),
    ] = None
    workers: Annotated[int | None, typer.Option(metavar="N", help="Play rule agents in N processes.")] = None
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Play rule agents on a Dask cluster.")] = None
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show prompts, calls and cost. Call nothing.")] = False
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Start a paid run without a cap, unasked.")] = False

    def terms(self, base_url: str | None = None, models: list[Any] | None = None) -> "Terms":
        """Return these options as `Terms`. Pass only a `base_url` and `models` that the user typed."""
        from finsoc_replays.runner.term_options import parse_terms

        terms = parse_terms(self.price or [], self.key_env or [], self.allow_code or [], base_url, models or [])
        patience = self.patience if self.patience is not None else float("inf") if self.in_app else terms.patience
        return replace(
            terms,
            budget=self.budget,
            token_cap=self.token_cap,
            confirmed=self.yes,
            patience=patience,
            workers=self.workers,
            scheduler=self.scheduler,
        )


@dataclass(frozen=True)
class PlayFigureOptions(FigureOptions, PlayOptions):
    """For a command that plays episodes and plots its result."""


@dataclass(frozen=True)
class ModelRunOptions(ChangeOptions):
    """The models that a study or a panel seats, or else the stored run to report on."""

    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="PROVIDER:NAME", help="A model in place of rule agents. Repeat it for more."),
    ] = None
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Report on a stored run. Call nothing.")] = (
        None
    )

    def stored(self, options: PlayOptions, size: int | None) -> "Run | None":
        """The run to report on, if one is named."""
        from finsoc_engine.errors import InputError

        if self.run and (self.models or self.changes() or size is not None):
            raise InputError("--run reports on a run as it was played, so it takes nothing that would change the play.")
        return options.find(self.run) if self.run else None
