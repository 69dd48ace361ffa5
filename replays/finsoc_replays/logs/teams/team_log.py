"""A live log that can stop in any way, and be carried on as if it had not."""

import json
from collections.abc import Iterator
from functools import partial
from time import monotonic, time_ns
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_replays.logs.external_sort import SpillSorter
from finsoc_replays.logs.live import MAX_UNSORTED_ROWS, Alarm, LiveLog, LiveSetup
from finsoc_replays.logs.normalize import RowNormalizer
from finsoc_replays.logs.parsing.times import NO_TIME
from finsoc_replays.logs.teams import checkpoint, journal
from finsoc_replays.logs.teams.provisional import not_yet_given, withdrawals
from finsoc_replays.logs.teams.seen_rows import SeenRows, hashes_of
from finsoc_replays.logs.turns import LabelTurnAssigner
from finsoc_replays.logs.turns.pending import PendingRows
from finsoc_replays.logs.writer import LogRunWriter, Scored
from finsoc_replays.store.feed import JOURNAL
from finsoc_replays.store.last_parts import LastParts
from finsoc_replays.store.manifest import DamagedRunError
from finsoc_replays.store.summary import SummaryAccumulator
from finsoc_replays.store.writer import Writer

CHECKPOINT_STEPS, CHECKPOINT_ROWS = 32, 100_000  # the most that a restart replays
KEPT_TURNS = 10_000  # whose labels and times are remembered, to place late rows
_STATE: tuple[str, ...] = ("_normalizer", "run_writer", "notices", "_pending", "_waiting", "_unused", "alarms", "feed")
_STATE += ("seen", "_totals", "_step", "_provisional", "began", "latest", "position")


class TeamLog(LiveLog):
    """A team's live log. Given the `writer` of its stopped run, call `resume` first."""

    def __init__(self, setup: LiveSetup, writer: Writer | None = None, **details: Any) -> None:
        super().__init__(setup, writer, team=setup.name, turn_window=setup.options.window(), **details)
        self.seen, self._totals = SeenRows(), SummaryAccumulator(self.run.manifest.cells[0].description)
        self._step = 0  # the last of the journal
        self._checkpointed = 0, 0  # the step and the number of rows
        self._labels_noted, self._restarted = 0, False
        self._provisional: list[dict[str, Any]] = []  # the rows of `alarms` in the turns that the last stop cut short
        self._missed: list[Alarm] = []  # events that a kill kept from the callback
        self.began, self.latest = NO_TIME, NO_TIME  # the times of the earliest and the latest row
        self.resumed_at = NO_TIME  # that of the latest row before this process began
        self.was_late = False  # whether the latest row came again, or after its turn was scored
        self.position: Any = None  # how far a source has read, as JSON. It is stored with the next commit

    @property
    def is_scored(self) -> bool:
        """Whether every turn so far is scored."""
        return not self._pending or self._pending.numbering.count <= self.run_writer.scored

    def resume(self, from_checkpoint: bool = True) -> None:
        """Restore the state that the run's last commit left. Raises DamagedRunError."""
        parts, description = LastParts(self.run), self.run.manifest.cells[0].description
        try:
            if from_checkpoint and (state := checkpoint.load(self.run.folder)):
                checkpoint.restore(self, state)
            self._checkpointed = self._step, self.rows
            self._normalizer.resume([agent[0] for agent in description.agents], description.assets, self.options)
            self.notices.is_muted = True
            with self.alarms.replaying() as last_events:
                for step in parts.journal(self._step):
                    last_events[:] = self._replay_step(step)
            self.feed.restarted(time_ns() / 1e9)
        except BaseException:
            self.alarms.close()
            parts.close()
            raise
        self.notices.is_muted, self.resumed_at = False, self.latest
        self._missed = self.alarms.missed(self.standing_after())
        self._labels_noted, final = self._normalizer.label_count, self.rows
        if pending := self._pending:
            final = int(pending.rows["row"][0])
            # The other rows of their turns get the usual time to come. A stop may have stored other turns for them.
            pending.rows |= {
                "arrived": np.full(len(pending), monotonic()),
                "stored_turn": np.zeros_like(pending.numbering.turn),
            }
        self.run_writer.writer.carry_on(parts, self.rows, final, checkpoint.duplicate(self._totals))

    def _replay_step(self, step: dict[str, Any]) -> list[Alarm]:
        if step["step"] != self._step + 1:
            raise DamagedRunError("Some of its rows are missing.")
        facts, entries = json.loads(step["facts"]), None
        self._step, self.position = step["step"], facts["position"]
        self._normalizer.relearn(facts["learnt"])
        if step.get("entries"):
            entries = journal.from_bytes(step["entries"])
            if facts["restarted"]:
                self._start_count_again()
            self._take(entries, time_ns() / 1e9 - facts["arrival"], facts["in_order"])
        pending, through = self._pending_rows(), facts["through"]
        if through:
            self._waiting.note_scoring(pending, self.run_writer.scored, through)
        scored = self.run_writer.apply(pending, entries, through)
        self._totals.add(scored.commit)
        return self._report(scored)

    def unseen(self, entries: pa.Table) -> pa.Table:
        """Return the normalized rows less those that were sent before.

        Those are rows with a known `id`, and rows that repeat a timed decision from before the restart.
        """
        seen = self.seen.sent_before(entries, self.resumed_at)
        self.was_late |= bool(seen[-1:].any())
        return entries.filter(~seen) if seen.any() else entries

    def knows_any(self, agents: list[str]) -> bool:
        """Return whether the run has rows of any of these agents."""
        return any(self._normalizer.agents.number_of(agent) >= 0 for agent in agents)

    def is_carried_on_by(self, cells: pa.Table) -> bool | None:
        """Return whether a program whose first rows are these carries the run on, or None if none of them is usable.

        A back-test does not, nor does a program that has turn labels where the run has none, or the reverse.
        """
        normalizer = RowNormalizer(self._normalizer.where, self.options)
        normalizer.times.order, normalizer.numbers.mark = self._normalizer.times.order, self._normalizer.numbers.mark
        if not len(entries := normalizer.read(cells)):
            return None
        if normalizer.by_column != self._normalizer.by_column:
            self.notices.once(f"starting a new run, since only one of it and {self.run.id} has turn numbers.")
            return False
        return bool(entries["time"][0].as_py() > self.began)

    def note_restart(self, entries: pa.Table) -> None:
        """Take the first rows of a program that has started again. If its turn numbers have too, they go on."""
        if self._pending is not None and isinstance(turns := self._pending.turns, LabelTurnAssigner):
            trial = checkpoint.duplicate(turns)
            if len(self._pending):
                trial.fixed_keys(self._pending.rows)
            self._restarted = trial.counts_again(entries.slice(0, 1).to_pylist()[0])
            if self._restarted:
                self._start_count_again()

    def add_many(self, sorter: SpillSorter, age: float, hurry: bool) -> Iterator[list[Alarm]]:
        """Sorting a large backlog changes state that the journal does not record, so a checkpoint follows."""
        for number, alarms in enumerate(super().add_many(sorter, age, hurry)):
            if not number and sorter.rows > MAX_UNSORTED_ROWS:
                self.checkpoint()
            yield alarms

    def _start_count_again(self) -> None:
        pending = self._pending_rows()
        assert isinstance(pending.turns, LabelTurnAssigner)
        pending.turns.start_again(pending.rows)

    def preview(self) -> tuple[LogRunWriter, Scored]:
        """Score the unscored turns as they stand, and store nothing. Returns the copy that did so, and its rows."""
        if self.is_scored:
            return self.run_writer, Scored()
        pending, run_writer = checkpoint.duplicate(self._pending), checkpoint.duplicate(self.run_writer)
        run_writer.normalizer = checkpoint.duplicate(self._normalizer)
        return run_writer, run_writer.apply(pending, None, pending.numbering.count)

    def standing_after(self, rows: list[dict[str, Any]] | None = None) -> list[Alarm]:
        """Return the alarms that stand after some more rows of `alarms`: by default, those given at the last stop."""
        ahead = [row for row in (self._provisional if rows is None else rows) if row["turn"] > self.run_writer.scored]
        return self.alarms.after(ahead, self._normalizer.assets.listed, self.agents)

    def checkpoint(self) -> None:
        """Save the log's state, once all that it covers is committed."""
        if self._pending is not None:
            self._pending.turns.forget(KEPT_TURNS)
        self._normalizer.forget_labels(KEPT_TURNS)
        self._checkpointed = self._step, self.rows
        arrays = checkpoint.snapshot({name: getattr(self, name) for name in _STATE}, self.run_writer.scored)

        self.run_writer.writer.commit(then=partial(checkpoint.save_if_committed, self.run, arrays))

    def close(self, reason: str = "") -> list[Alarm]:
        """End the run for now. Turns that may be incomplete are scored, and are scored again when it is carried on."""
        if self._pending is None:
            return super().close(reason)
        try:
            alarms = self.wait(hurry=True)
            given, self._provisional = self._provisional, self.preview()[1].alarms
            self.checkpoint()
            self._provisional = given
            self.run_writer.writer.end_part()
        except BaseException:
            self.run_writer.writer.close("interrupted", reason)
            raise
        return alarms + super().close(reason)

    def _take(self, rows: pa.Table, age: float, in_order: bool) -> PendingRows:
        self.seen.add(hashes_of(rows)[0])
        time = rows["time"].to_numpy()
        self.began = int(time.min() if self._pending is None or not self.rows else min(self.began, time.min()))
        self.latest = int(time.max(initial=self.latest))
        pending = super()._take(rows, age, in_order)
        self.was_late = bool(pending.numbering.turn[-1] <= self.run_writer.scored)
        return pending

    def _write(self, pending: PendingRows, new: pa.Table | None, through: int | None) -> list[Alarm]:
        alarms = super()._write(pending, new, through)
        step, rows = self._checkpointed
        if self._step - step >= CHECKPOINT_STEPS or self.rows - rows >= CHECKPOINT_ROWS:
            self.checkpoint()
        return alarms

    def _store_rows(self, pending: PendingRows, new: pa.Table | None, through: int | None) -> Scored:
        facts = {
            "through": through,
            "arrival": self.feed.last_arrival,
            "learnt": self._normalizer.learnt(self._labels_noted),
            "position": self.position,
            "restarted": self._restarted and new is not None,
            "in_order": new is not None and bool(pending.rows["in_order"][-1]),
        }
        self._step += 1
        self._labels_noted = self._normalizer.label_count
        self._restarted &= new is None
        stays_pending = pending.numbering.turn[len(pending) - len(new or ()) :] > (through or 0)
        step = journal.step_of(self._step, facts, new, stays_pending)
        scored = self.run_writer.write(pending, new, through, [(JOURNAL, step)])
        self._totals.add(scored.commit)
        return scored

    def _events(self, rows: list[dict[str, Any]]) -> list[Alarm]:
        """Leave out the events that the last stop gave, and resolve those of its alarms that the whole turn lacks."""
        missed, self._missed = self._missed, []
        given, scored = self._provisional, self.run_writer.scored
        self._provisional = [row for row in given if row["turn"] > scored]
        ended = withdrawals(self.run.id, [row for row in given if row["turn"] <= scored], rows, self.standing)
        return missed + not_yet_given(self.run.id, given, super()._events(rows + ended))

    def _check_alarms(self, is_idle: bool) -> list[Alarm]:
        if events := super()._check_alarms(is_idle):
            self.checkpoint()  # the journal cannot repeat what the wall clock caused
        return events
