"""The options that every command which plays episodes shares, in two groups."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from finsoc_tui.options import AsJson, Headless, ScenarioFile, Seed, StorePath

if TYPE_CHECKING:
    from finsoc_engine.llm.terms import Terms


@dataclass(frozen=True)
class ScenarioOptions:
    episodes: Annotated[int | None, typer.Option(metavar="N", help="How many episodes to play, in each cell.")] = None
    seed: Seed = None
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key, such as params.cash=2.")
    ] = None
    model: Annotated[str | None, typer.Option(metavar="PROVIDER:NAME", help="A model for every deciding seat.")] = None
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="The server of every model seat.")] = None
    scenarios: ScenarioFile = None

    def changes(self) -> dict[str, Any]:
        from finsoc_replays.scenarios.catalogue import parse_settings

        given = {"episodes": self.episodes, "seed": self.seed, "model": self.model, "base_url": self.base_url}
        return parse_settings(self.settings or []) | {key: value for key, value in given.items() if value is not None}


@dataclass(frozen=True)
class PlayOptions:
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
    allow_code: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE:FUNCTION", envvar="FINSOC_ALLOW_CODE", help="Let a seat run this function."),
    ] = None
    patience: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How long an outage may last. [default: 600; in the app, no limit]"),
    ] = None
    workers: Annotated[int | None, typer.Option(metavar="N", help="Play rule agents in N processes.")] = None
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Play rule agents on a Dask cluster.")] = None
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show prompts, calls and cost. Call nothing.")] = False
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Start a paid run without a cap, unasked.")] = False
    headless: Headless = False
    store: StorePath = None
    as_json: AsJson = False

    @property
    def in_app(self) -> bool:
        from finsoc_tui.output import has_terminal

        return has_terminal() and not (self.headless or self.as_json)

    def terms(self, base_url: str | None = None, models: list[Any] | None = None) -> "Terms":
        """Pass only a `base_url` and `models` that the user typed: a key may go to the one, and the others may run."""
        from finsoc_engine.errors import InputError
        from finsoc_engine.llm.terms import Terms

        keys, prices = {}, {}
        for entry in self.key_env or []:
            url, _, variable = entry.rpartition("=")
            if not variable.isidentifier() or not (url or base_url):
                raise InputError("--key-env takes URL=VARIABLE, or a variable's name alone beside --base-url.")
            keys[url or base_url or ""] = variable
        for entry in self.price or []:
            model, _, rates = entry.rpartition("=")
            try:
                prices[model or "*"] = tuple(float(rate.strip().removeprefix("$")) for rate in rates.split(","))
            except ValueError:
                raise InputError(
                    f"--price takes MODEL=IN,OUT[,CACHED], such as openai:mine=0.5,2, not {entry!r}."
                ) from None
        typed = [str(one).removeprefix("python:") for one in models or [] if str(one).startswith("python:")]
        patience = self.patience if self.patience is not None else float("inf") if self.in_app else Terms.patience
        allowed = (*(self.allow_code or []), *typed)
        return Terms(
            self.budget, self.token_cap, self.yes, prices, keys, {}, allowed, patience, self.workers, self.scheduler
        )


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one parameter. Put it under `@app.command()`."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [each for name, one in own.items() for each in (members[name].values() if name in groups else [one])]

    @wraps(command)
    def spread(**given: Any) -> None:
        gathered = {name: group(**{key: given.pop(key) for key in members[name]}) for name, group in groups.items()}
        command(**given, **gathered)

    signature = inspect.Signature([one.replace(kind=inspect.Parameter.KEYWORD_ONLY) for one in flat])
    spread.__dict__["__signature__"] = signature
    spread.__annotations__ = {one.name: one.annotation for one in flat}
    return spread
