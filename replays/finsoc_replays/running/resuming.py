"""Picking up an interrupted run: the checks before, and what the store already holds."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import Field, NonNegativeFloat

from finsoc_engine.description import Frozen
from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.models.calls import Address, Call
from finsoc_engine.models.purse import Amount, Purse
from finsoc_engine.models.switchboard import Switchboard
from finsoc_engine.models.terms import Terms
from finsoc_engine.validation import validated
from finsoc_replays.running import live
from finsoc_replays.running.branching import as_fork, resumed_stage
from finsoc_replays.running.ceiling import left_by_kill
from finsoc_replays.running.plan import Plan, Stage
from finsoc_replays.running.progress import Progress
from finsoc_replays.scenarios import Catalogue
from finsoc_replays.store import Reader, Run, Writer

_UNFINISHED = "ANTI JOIN raw_episodes USING (episode)"


class Source(Frozen):
    """A scenario as its file had it when the run began."""

    name: str
    file: str | None
    keys: dict[str, Any]


class Account(Frozen):
    """The caps and given prices of a run, and what was in flight when a writer was killed."""

    budget: float | None = None
    token_cap: int | None = None
    prices: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    lost: tuple[NonNegativeFloat, NonNegativeFloat] = (0, 0)  # dollars and tokens, at most

    @classmethod
    def of(cls, run: Run) -> "Account":
        return validated(cls, run.manifest.details.get("account", {}), f"the manifest of run {run.id}")


def source_of(catalogue: Catalogue, name: str, file: Path | None) -> dict[str, Any]:
    """For a plan's details: the scenario as its file had it, so that a resume can tell if it has changed."""
    keys = catalogue.get(name).model_dump(mode="json", exclude={"about"})
    return {"source": {"name": name, "file": str(file) if file else None, "keys": keys}}


def check_source(run: Run, file: Path | None) -> None:
    if "source" not in run.manifest.details:
        return
    source = validated(Source, run.manifest.details["source"], f"the manifest of run {run.id}")
    earlier, name = Path(source.file or ""), source.name
    catalogue = Catalogue(file or (earlier if earlier.is_file() else None))
    if name not in catalogue.entries:
        return
    now = source_of(catalogue, name, file)["source"]["keys"]
    if changed := [key for key in source.keys if source.keys[key] != now.get(key)]:
        raise InputError(
            f"The scenario {name!r} has changed since run {run.id} began ({', '.join(changed)}). Undo the change, "
            "start a new run, or finish this one as it began with --as-stored."
        )


def resumed_plan(run: Run, terms: Terms | None = None, stage: Stage | None = None) -> Plan:
    """The run's own caps still hold unless `terms` has new ones, but they never stand for the user's consent."""
    manifest, terms = run.manifest, terms or Terms()
    scenarios = [cell.scenario for cell in manifest.cells if cell.scenario]
    if not scenarios:
        raise InputError(f"Run {run.id} is an imported log, with no episodes to play. Import it again instead.")
    stage = stage or resumed_stage(run)
    if manifest.details.get("staged") and not stage:
        raise InputError(f"Run {run.id} was made by `finsoc {manifest.kind}`, and cannot be resumed on its own.")
    if run.has_writer():
        raise FinsocError(f"Run {run.id} is being written by another process.")
    values = [cell.values for cell in manifest.cells]
    plan = as_fork(
        Plan(scenarios, terms, values, manifest.kind, manifest.details, stage, resumes=run, continues=run), run
    )
    for cell, society in zip(manifest.cells, plan.societies, strict=True):
        if society.world.rules_version != cell.rules_version or society.description != cell.description:
            raise InputError(f"The world or the seats of run {run.id} have changed since it began. Start a new run.")
    if plan.episodes != manifest.episodes:
        raise InputError(f"The scenario of run {run.id} has changed since it began (episodes). Start a new run.")
    if plan.seats and plan.prompts_digest() != manifest.details.get("prompts"):
        raise InputError(
            f"The prompts or model settings of run {run.id} have changed since it began. Resume with the finsoc "
            "that started it, or start a new run."
        )
    # The run may be a stranger's, so it cannot call a model free or cheap if that model gets the user's key.
    guarded = {line.model for line in plan.lines.values() if line.endpoint and line.endpoint.key_variable}
    given = {line.model for line in plan.lines.values() if line.price and not line.price.listed}
    prices = {model: price for model, price in Account.of(run).prices.items() if model not in guarded | given}
    return replace(plan, terms=replace(terms, prices=prices | dict(terms.prices)))


def with_stored_caps(terms: Terms, run: Run) -> Terms:
    stored = Account.of(run)
    budget = stored.budget if terms.budget is None else terms.budget
    return replace(terms, budget=budget, token_cap=stored.token_cap if terms.token_cap is None else terms.token_cap)


def open_account(plan: Plan, writer: Writer, purse: Purse) -> None:
    """Calls that were in flight when a writer was killed left no row, but may have been billed."""
    run = writer.run
    lost = Amount(*map(max, Account.of(run).lost, left_by_kill(run.folder).plus(purse.spent, -1)))
    purse.spent = purse.spent.plus(lost)
    given = {line.model: line.price for line in plan.lines.values() if line.price and not line.price.listed}
    prices = {model: (price.input, price.output, price.cached) for model, price in given.items()}
    account = Account(budget=plan.terms.budget, token_cap=plan.terms.token_cap, prices=prices, lost=lost)
    writer.update(details=run.manifest.details | {"account": account.model_dump(mode="json")})
    live.withdraw(run.folder)


def read_progress(plan: Plan, writer: Writer, switchboard: Switchboard) -> Progress:
    """Also brings the writer's digest, and the switchboard's totals and purse, up to what is stored."""
    progress = Progress(plan.episodes)
    with Reader([writer.run]) as reader:
        begun = reader.sql(f"SELECT episode, max(turn) AS last FROM raw_turns {_UNFINISHED} GROUP BY ALL ORDER BY ALL")
        if reader.damaged:
            raise FinsocError(f"Cannot resume: the part {reader.damaged[0]} is damaged. Restore it, or move it away.")
        gaps = reader.sql("SELECT episode FROM raw_turns GROUP BY ALL HAVING count(*) < max(turn) ORDER BY ALL LIMIT 1")
        if len(gaps):
            raise FinsocError(
                f"Cannot resume: episode {gaps['episode'][0]} has lost some earlier turns, so a part is missing. "
                "Restore it, or start a new run."
            )
        progress.begun, progress.last_turns = begun["episode"].to_numpy(), begun["last"].to_numpy()
        held = {
            "episodes": "FROM raw_episodes",
            "alarms": "SELECT * EXCLUDE (message) FROM raw_alarms",
            "calls": "SELECT * EXCLUDE (prompt, raw) FROM raw_calls",
            "turns": "FROM raw_turns WHERE episode = 0 ORDER BY turn",
        }
        for table, query in held.items():
            for batch in reader.stream(query):
                rows = pa.Table.from_batches([batch])
                writer.digest.add([(table, rows)])
                if table == "episodes":
                    progress.finish_stored(rows)
        if plan.seats:
            _read_calls(plan, reader, switchboard, progress)
    return progress


def _read_calls(plan: Plan, reader: Reader, switchboard: Switchboard, progress: Progress) -> None:
    lines, purse = {line.model: line for line in plan.lines.values()}, switchboard.purse
    limits = {one.model: one.reply_limit() for one in plan.seats}
    listed = ", ".join(f'"{name}"' for name in Call._fields)
    for batch in reader.stream(f"SELECT {listed} FROM raw_calls"):
        for first in range(0, len(batch), 1000):
            for call in map(Call._make, zip(*batch.slice(first, 1000).to_pydict().values(), strict=True)):
                charged = lines[call.model].charged(call, limits[call.model])
                switchboard.count(call, charged)
                purse.spent = purse.spent.plus(charged)
                if not progress.finished[call.episode]:
                    progress.calls.setdefault(Address(*call[:4]), []).append(call)
    for calls in progress.calls.values():
        calls.sort(key=lambda call: call.attempt)
