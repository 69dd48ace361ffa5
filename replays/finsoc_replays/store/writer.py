"""The one writer of a run. It commits on a thread of its own, so the engine never waits for the disk."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout

from finsoc_engine.arrays import Rows
from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.schema import schema
from finsoc_replays.store import feed
from finsoc_replays.store.columns import to_arrow
from finsoc_replays.store.files import replace_file, why_unwritten
from finsoc_replays.store.last_parts import LastParts
from finsoc_replays.store.manifest import FILE_NAME, FORMAT, Status, Totals
from finsoc_replays.store.part import by_table
from finsoc_replays.store.part_writer import PartWriter
from finsoc_replays.store.run import Run
from finsoc_replays.store.run_folder import DRAFT, FEED, LOCK_NAME, MERGING
from finsoc_replays.store.summary import SummaryAccumulator

COMMIT_SECONDS = 0.05
BULK_COMMIT_SECONDS = 0.5
MAX_PENDING_BYTES = 64_000_000
SAMPLED_EPISODES, SAMPLED_SEATS = 16, 2000
MANIFEST_SECONDS = 2.0


class Writer:
    """Holds the run's lock from start to `close`. `bulk` is for runs too large to feed whole."""

    def __init__(self, run: Run, bulk: bool = False) -> None:
        self.run, self._bulk = run, bulk
        seats = run.manifest.cells[0].description.seat_count
        sampled = min(max(SAMPLED_SEATS // max(seats, 1), 1), SAMPLED_EPISODES)
        # A bulk run feeds only the episodes below this. A log's one episode is the whole run.
        fed_episodes = 0 if run.manifest.kind == "import" else sampled
        self._lock = FileLock(run.folder / LOCK_NAME, thread_local=False)
        self.totals = SummaryAccumulator(run.manifest.cells[0].description)
        self.schema = schema(cell.description for cell in run.manifest.cells)
        self._manifest_lock, self._saving_lock = threading.Lock(), threading.Lock()
        self._saved_run = run
        self._parts_lock = threading.Lock()
        self._take_over()

        self._parts = PartWriter(run, self.schema, fed_episodes if bulk else None)
        self._inherited: tuple[LastParts, int] | None = None  # with how many of their decisions may be corrected
        self._final = math.inf
        self._manifest_saved = time.monotonic()
        self._changed = threading.Condition()
        self._pending: feed.Commit = []
        self._pending_bytes = 0
        self._waiting: list[Future[None]] = []
        self._closing = False
        self._failure: FinsocError | None = None
        self.thread = threading.Thread(target=self._keep_committing, name="finsoc-writer", daemon=True)
        self.thread.start()

    @property
    def failure(self) -> FinsocError | None:
        """Why nothing more can be stored, if so."""
        return self._failure

    @property
    def stored_decisions(self) -> int:
        """How many decisions this writer has committed, or has carried on from."""
        return self._parts.decisions

    def _take_over(self) -> None:
        try:
            self._lock.acquire(timeout=0.5)
            for ending in (FEED, DRAFT, MERGING):
                for stale in self.run.folder.glob(f"part-*{ending}*"):
                    stale.unlink()
            self.run.remove_replaced_parts()
            # An older finsoc must refuse a resumed run, whose new parts it would skip as damaged.
            self._save(format=FORMAT, status="running", reason="")
        except Timeout:
            raise FinsocError(f"Run {self.run.id} is being written by another process.") from None
        except OSError as error:
            self._lock.release()
            if not (self.run.folder / FILE_NAME).exists():
                raise  # the store removes a run that it could not begin
            raise InputError(f"Cannot write to the store {self.run.folder.parent}: {error.strerror}.") from None

    def write(self, chunks: list[tuple[str, Rows]] | feed.Commit, final: float = math.inf) -> None:
        """Queue rows, as numpy columns or Arrow tables, that will be committed together.

        `final` is the number of this writer's decisions, from its first, that no later `feed.CORRECTIONS` will change.
        A part stays open while it holds any other.
        """
        pieces = [
            (table, rows if isinstance(rows, pa.Table) else to_arrow(rows, self.schema[table]))
            for table, rows in chunks
        ]
        with self._changed:
            self._changed.wait_for(lambda: self._pending_bytes < MAX_PENDING_BYTES or self._failure)
            if self._failure:
                raise self._failure
            self._pending += pieces
            self._final = final
            self._pending_bytes += sum(rows.get_total_buffer_size() for _, rows in pieces)
            self._changed.notify_all()

    def carry_on(self, parts: LastParts, decisions: int, final: int, totals: SummaryAccumulator) -> None:
        """Resume a stopped team's run that has `decisions` rows, with `final` as in `write`. Call it first."""
        with self._changed:
            self._parts.decisions, self._final, self.totals = decisions, final, totals
            self._inherited = parts, decisions - final
        self.commit()

    def end_part(self) -> None:
        """Commit what is queued. Later rows go to a new part."""
        self.commit().result()
        with self._parts_lock:
            self._parts.end_part()

    def commit(self, then: Callable[[Future[None]], object] | None = None) -> Future[None]:
        """Resolves once everything written so far would survive a crash. Callers who wait share a commit.

        `then` is called with the result, on the writer's thread.
        """
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        if then:
            done.add_done_callback(then)
        with self._changed:
            if self._failure:
                raise self._failure
            self._waiting.append(done)
            self._changed.notify_all()
        return done

    def adopt(self, part: bytes, summary_rows: feed.Commit) -> None:
        """Add a whole part that a worker wrote, given its `summary_rows`. It appears at once or not at all."""
        try:
            with self._parts_lock:
                replace_file(self._parts.next_path(), part)
                self.totals.add(summary_rows)
                self._save_totals()
        except OSError as error:
            raise self.unwritten(error) from None

    def unwritten(self, error: Exception) -> FinsocError:
        """Return the error to raise when this run cannot be written because of `error`."""
        kept = "" if self.run.manifest.kind == "import" else " What was committed is kept."
        return FinsocError(f"Cannot write run {self.run.id}: {why_unwritten(error)}.{kept}")

    def update(self, **changes: Any) -> None:
        """Change keys of the manifest, and save it. New `cells` may add columns."""
        self._change(changes)
        try:
            self._save()
        except OSError as error:
            raise self.unwritten(error) from None

    def update_soon(self, **changes: Any) -> None:
        """As `update`, without waiting for the disk. The manifest is saved before any later row."""
        self._change(changes)
        self.commit()

    def _change(self, changes: dict[str, Any]) -> None:
        for table, columns in schema(cell.description for cell in changes.get("cells", ())).items():
            self.schema[table] = columns | self.schema[table]
        with self._manifest_lock:
            self.run = Run(self.run.folder, self.run.manifest.model_copy(update=changes))

    def _save(self, **changes: Any) -> None:
        if changes:
            self._change(changes)
        with self._saving_lock:
            if (run := self.run) is not self._saved_run:
                run.manifest.save(run.folder)
                self._saved_run = run

    def close(self, status: Status = "complete", reason: str = "", summary: Totals | None = None) -> Run:
        """Commit what is queued, store the status and the totals, release the lock and return the run."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self.thread.join()
        try:
            if self._failure:
                with suppress(OSError):
                    self._save(status="interrupted", reason=str(self._failure))
                raise self._failure
            self.update(status=status, reason=reason, summary=summary or self.totals.summary())
        finally:
            self._lock.release()
        return self.run

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        if error is None:
            self.close()
        else:
            self.close("interrupted", str(error) if isinstance(error, Exception) else "Stopped by the user.")

    def _keep_committing(self) -> None:
        waiting: list[Future[None]] = []
        try:
            closing = False
            while not closing:
                pieces, final, waiting, closing = self._next_batch()
                self._save()
                with self._parts_lock:
                    if inherited := self._inherited:
                        self._inherited = None
                        self._parts.replace(*inherited)
                    if pieces:
                        commit = by_table(pieces)
                        self._parts.store(commit, final)
                        self.totals.add(commit)
                        self._save_totals()
                while waiting:
                    waiting.pop(0).set_result(None)
            self._parts.close()
        except Exception as error:  # whatever it is, those who wait must hear of it
            with self._changed:
                self._failure = self.unwritten(error)
                for done in waiting + self._waiting:
                    done.set_exception(self._failure)
                self._changed.notify_all()
            self._parts.close_after_failure()

    def _next_batch(self) -> tuple[feed.Commit, float, list[Future[None]], bool]:
        def urgent() -> bool:
            return bool(self._waiting) or self._closing or self._pending_bytes >= MAX_PENDING_BYTES // 2

        with self._changed:
            self._changed.wait_for(lambda: self._pending or urgent())
            self._changed.wait_for(urgent, BULK_COMMIT_SECONDS if self._bulk else COMMIT_SECONDS)
            batch = self._pending, self._final, self._waiting, self._closing
            self._pending, self._pending_bytes, self._waiting = [], 0, []
            self._changed.notify_all()
        return batch

    def _save_totals(self) -> None:
        if (now := time.monotonic()) - self._manifest_saved > MANIFEST_SECONDS:
            self._save(summary=self.totals.summary())
            self._manifest_saved = now
