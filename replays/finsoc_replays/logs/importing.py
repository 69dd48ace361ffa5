"""Importing a log. All of it is read and checked before its run is made."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from finsoc_engine.arrays import Array
from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.monitor import Detector
from finsoc_engine.progress import Task, task
from finsoc_replays.arguments import checked
from finsoc_replays.logs import dedup
from finsoc_replays.logs.by_team import ByTeam
from finsoc_replays.logs.external_sort import SpillSorter
from finsoc_replays.logs.importer import IMPORTERS, Importer, table_of
from finsoc_replays.logs.locating import LocatedLog, located, size_of
from finsoc_replays.logs.normalize import UNTIMED, RowNormalizer
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.parsing.cells import UndecidedError, storable
from finsoc_replays.logs.parsing.price_file import prices_of, read_prices
from finsoc_replays.logs.price_lookup import PriceLookup
from finsoc_replays.logs.summary import LogSummary, stored_summary
from finsoc_replays.logs.summary_builder import save_summary
from finsoc_replays.logs.superseding import supersede
from finsoc_replays.logs.turns import LabelTurnAssigner, TimeTurnAssigner
from finsoc_replays.logs.turns.pending import PendingRows
from finsoc_replays.logs.writer import LogRunWriter
from finsoc_replays.store import Store

BULK_FROM_BYTES = 4 << 20


@checked
def import_log(
    path: str | Path | Sequence[str | Path],
    store: Store | str | Path | None = None,
    *,
    format: str | type[Importer] | None = None,
    columns: Mapping[str, str] | None = None,
    words: Mapping[str, str] | None = None,
    prices: str | Path | None = None,
    turn_window: str | None = None,
    dates: str | None = None,
    timezone: str | None = None,
    decimal: str | None = None,
    confidence_scale: float | None = None,
    high_stress: float | None = None,
    detectors: Sequence[str | type[Detector]] = (),
    table: str | None = None,
) -> LogSummary:
    """Store a decision log as a run, raise its alarms, and return a summary of what was read.

    Args:
        path: A CSV, JSON, Parquet or SQLite file, a folder or a glob, or a list of those. "-" is standard input.
        store: A `Store` or its folder. By default $FINSOC_STORE, else ./finsoc-runs.
        format: An importer's name or class. By default it is recognised from the files.
        columns: The column of each field that is not recognised, such as {"agent": "bot"}.
        words: The meaning (buy, sell, hold or none) of each of your own words, such as {"exit": "sell"}.
        prices: A file of time, price and perhaps asset.
        turn_window: Answers within this time form a turn, such as "5m". By default the agents' cadence decides.
        dates: "dmy", "mdy" or "ymd", for dates such as 01/02/26.
        timezone: The zone of times that name none, such as "Europe/Berlin". By default UTC.
        decimal: "point" or "comma", for numbers such as 1,234.
        confidence_scale: The highest confidence possible. By default 1, 10 or 100, by agent.
        high_stress: The value of the stress column from which stress is high.
        detectors: Detectors to run beside the built-in ones, by name or class.
        table: The table or view of an SQLite file. By default the only table that has a log's columns.

    A log with a `team` field, or a folder of several teams, gives a run for each team. The summary is the first's,
    and has the `other_teams`.
    The same log, read the same way, gives the run that it gave before. The run of a log that has grown, or is read
    another way, replaces the earlier one, which is deleted; its bookmarks are kept.
    """
    options, store = LogOptions.from_arguments(locals()), Store.of(store)
    first, *others = import_paths(path, IMPORTERS.name_of(format), store, options)
    return replace(first, other_teams=others)


def import_paths(
    paths: str | Path | Sequence[str | Path], format: str | None, store: Store, options: LogOptions
) -> Iterator[LogSummary]:
    """Do the work of `import_log`, and yield each team's summary."""
    with located(paths, format, options.spell) as whole:
        for log in whole.by_team():
            yield from _import(log, store, options)


def _import(log: LocatedLog, store: Store, options: LogOptions) -> list[LogSummary]:
    path, _, format, importer, files = log
    options = replace(options, confidence_scale=options.confidence_scale or importer.confidence_scale)
    price_lookup = price_lookup_for(options) or _own_prices(importer, files, path)
    reading = dedup.import_settings(format, options, price_lookup)
    name = storable(importer.run_name(path, files))
    # Sizes come first, so that a run never claims more of a growing file than it has read.
    sizes = list(map(size_of, files))
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        hashing = pool.submit(lambda: list(map(dedup.fingerprint, files, sizes)))
        if runs := dedup.imported_before(store, sizes, hashing.result, reading):
            for run in runs:
                store.make_latest(run)
            return [replace(stored_summary(run), already_imported=True) for run in runs]
        with task("Reading rows") as progress:
            teams = _read_teams(log, name, options, stack, progress)
        contents = hashing.result()
        earlier = dedup.outdated_runs(store, "import", files, contents)
        earlier = [run for run in earlier if run.manifest.details.get("reading", {}).get("table") == options.table]
        writers: list[LogRunWriter] = []
        try:
            for team, (normalizer, sorter) in teams.items():
                pending = pending_for(normalizer, options, importer.turn_rule)
                renumbered = normalizer.agents.sort(), normalizer.assets.sort()
                details: dict[str, Any] = {"contents": contents, "reading": reading}
                if list(teams) != [name]:
                    details |= {"team": team, "teams": len(teams)}
                bulk = sorter.bytes > BULK_FROM_BYTES
                writers.append(
                    LogRunWriter(
                        store, team, "import", normalizer, price_lookup, options.detectors, bulk=bulk, **details
                    )
                )
                with writers[-1].writer, task("Scoring rows", sorter.rows) as scoring:
                    for rows in _fill(writers[-1], sorter, pending, *renumbered):
                        scoring.done = rows
                    save_summary(writers[-1], format, pending.turns.describe(), importer.notes)
        except BaseException:
            for run_writer in writers:
                # Ctrl-C can leave its writer closing. The run then stays, as after a kill, until the next import.
                with suppress(FinsocError):
                    store.delete(run_writer.writer.run)
            raise
    summaries = []
    for run in (run_writer.writer.run for run_writer in writers):
        own = [old for old in earlier if old.manifest.details.get("team") == run.manifest.details.get("team")]
        summaries.append(replace(stored_summary(run), replaced=supersede(store, own, run)))
    return summaries


def _read_teams(
    log: LocatedLog, name: str, options: LogOptions, stack: ExitStack, progress: Task
) -> dict[str, tuple[RowNormalizer, SpillSorter]]:
    """The normalized rows of each team that has any. Those without a team go by `name`."""
    _, where, _, importer, files = log
    teams = ByTeam(name, where, lambda _: (RowNormalizer(where, options), stack.enter_context(SpillSorter())))
    for cells in _prefetched(importer.tables(files, options)):
        progress.done += len(cells)
        for (normalizer, sorter), rows in teams.split(cells):
            sorter.add(normalize_batch(rows, normalizer, lambda: importer.tables(files, options)))
    if not (usable := {team: read for team, read in teams.items() if read[1].rows}):
        raise _nothing_usable(next(iter(teams.values()))[0] if teams else RowNormalizer(where, options), options)
    counts = next(iter(usable.values()))[0].skipped  # so that every row that is left out shows in some summary
    for team in teams.keys() - usable.keys():
        for skipped in teams[team][0].skipped.values():
            counts.setdefault(skipped.reason, replace(skipped, rows=0)).rows += skipped.rows
    return usable


def price_lookup_for(options: LogOptions) -> PriceLookup:
    """Read the price file that the options name, if any."""
    if options.prices is None:
        return PriceLookup()
    return PriceLookup(
        read_prices(Path(options.prices), options.times(), options.numbers()), storable(Path(options.prices).name)
    )


def pending_for(normalizer: RowNormalizer, options: LogOptions, rule: str = Importer.turn_rule) -> PendingRows:
    """Return an empty buffer of rows, whose turns come from labels if the log has them, else from times."""
    return PendingRows(
        LabelTurnAssigner(rule) if normalizer.by_column else TimeTurnAssigner(options.window()), normalizer.where
    )


def _own_prices(importer: Importer, files: list[Path], path: Path) -> PriceLookup:
    rows = list(importer.prices(files))
    return (
        PriceLookup(prices_of([table_of(rows)], f"The prices of {path}"), "the files beside the log")
        if rows
        else PriceLookup()
    )


def _prefetched(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Fetch the next batch on another core while this one is in use."""
    with ThreadPoolExecutor(1) as pool:
        fetching = pool.submit(next, batches, None)
        while (rows := fetching.result()) is not None:
            fetching = pool.submit(next, batches, None)
            yield rows


def normalize_batch(rows: pa.Table, normalizer: RowNormalizer, whole: Callable[[], Iterator[pa.Table]]) -> pa.Table:
    """Normalize a batch. If its dates or numbers are ambiguous, first search the `whole` log to settle them."""
    try:
        return normalizer.read(rows)
    except UndecidedError:
        for other in whole():
            normalizer.learn(other)
        return normalizer.read(rows)


def _nothing_usable(normalizer: RowNormalizer, options: LogOptions) -> InputError:
    if not normalizer.skipped:
        return InputError(f"{normalizer.where} has no decisions.")
    worst = max(normalizer.skipped.values(), key=lambda skipped: skipped.rows)
    option = options.spell("columns", {"turn": "COLUMN"})
    advice = f" A time needs a date. If that column only tells turns apart, use {option}."
    message = f"No row of {normalizer.where} can be used: {worst.reason} ({worst.first})."
    return InputError(message + advice if worst.reason == UNTIMED else message)


def _fill(
    run_writer: LogRunWriter, sorter: SpillSorter, pending: PendingRows, agents: Array, assets: Array
) -> Iterator[int]:
    """Store and score batch after batch, and yield how many entries are done."""
    for rows in pending.sorted_batches(sorter):
        agent, asset = agents.take(rows["agent"].to_numpy()), assets.take(rows["asset"].to_numpy())
        rows = pa.table({**dict(zip(rows.column_names, rows.columns, strict=True)), "agent": agent, "asset": asset})
        pending.add(rows)
        is_last = pending.added == sorter.rows
        run_writer.write(pending, rows, pending.numbering.count if is_last else pending.final_before(len(rows)))
        yield pending.added
    run_writer.end()
