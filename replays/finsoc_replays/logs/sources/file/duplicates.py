"""Telling new rows from those that were read before, once a watched file has been rewritten or rotated."""

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Bools, Rows, sliced, stacked, take
from finsoc_replays.logs.row_hashes import RowHasher, places_among

ENOUGH_ROWS = 100  # to be sure that a rewritten file is a copy of the last
MAX_EDITED = 0.1  # of the rows that such a copy has in common with the last file
MAX_EDITED_AFTER_RENAME = 0.03
MAX_USUAL_ACTION = 0.8  # where one action is more common than this, equal actions show no copy
_KEPT = ("place", "decision", "whole")


class DuplicateFilter:
    """A row is a copy if its decision was read before, even if a rewrite has changed its other cells.

    Without times, a program that starts again at turn 1 also repeats decisions, by chance. It shows itself by those
    that differ, so rows are held until that is clear.
    """

    def __init__(self, hasher: RowHasher) -> None:
        self._hasher = hasher
        # The hashes of the earlier files' rows that this file has not repeated, in order of `whole`.
        self._earlier: Rows = dict.fromkeys(_KEPT, np.empty(0, np.uint64))
        self._current: list[Rows] = []  # and of this file's rows
        self._held: tuple[pa.Table, Rows] | None = None
        self._uncopied = 0  # how many more copies would make this file as long as the last
        self._last_row = np.uint64(0)  # of the last file
        self._rotated = False

    @property
    def is_holding(self) -> bool:
        """Whether some rows are not yet known to be new or copies."""
        return self._held is not None

    def new_rows(self, cells: pa.Table) -> pa.Table:
        """Those of the next rows, and of any held ones, that are known to be new."""
        hashes = self._hasher.hashes(cells)
        if self._held:
            cells = pa.concat_tables([self._held[0], cells], promote_options="default")
            hashes, self._held = stacked([self._held[1], hashes]), None
        return self._sift(cells, hashes, may_hold=True)

    def release(self) -> pa.Table | None:
        """The new rows among the held ones, since the file has ended."""
        held, self._held = self._held, None
        return self._sift(*held, may_hold=False) if held else None

    def begin_again(self, rotated: bool) -> None:
        """The next rows are from the top of a file. `rotated` says that the last one was kept under another name."""
        self._uncopied = sum(len(hashes["place"]) for hashes in self._current) or self._uncopied
        self._last_row = self._current[-1]["whole"][-1] if self._current else self._last_row
        known, self._current, self._rotated = stacked([self._earlier, *self._current]), [], rotated
        self._earlier = take(known, np.argsort(known["whole"]))

    def _sift(self, cells: pa.Table, hashes: Rows, may_hold: bool) -> pa.Table:
        if (known := len(self._earlier["place"])) and len(cells):
            match = self._match(hashes)
            copies = match >= 0
            # What follows a whole copy of the last file is judged apart, since it may clash with an older one.
            if self._uncopied > 0 and (end := int(np.searchsorted(copies.cumsum(), self._uncopied)) + 1) < len(cells):
                copy = self._sift(cells.slice(0, end), sliced(hashes, slice(end)), may_hold=False)
                return pa.concat_tables(
                    [copy, self._sift(cells.slice(end), sliced(hashes, slice(end, None)), may_hold)]
                )
            left = self._earlier
            if copies.any():
                left = {name: np.delete(values, match[copies]) for name, values in left.items()}
            is_dated = self._rotated and (hashes["whole"] != hashes["decision"]).all()
            if "time" not in cells.column_names or is_dated:
                clashes = ~copies & np.isin(hashes["place"], left["place"])
                compared = np.flatnonzero(copies | clashes)
                is_new = self._is_new_count((clashes | self._differ_in_detail(hashes, match))[compared])
                enough = known if self._rotated else min(ENOUGH_ROWS, known)
                # Rows that go on into new turns show that those before them were a copy.
                if not is_new and may_hold and len(cells) - 1 in compared and len(compared) < enough:
                    self._held = cells, hashes
                    return cells.slice(0, 0)
                if is_new or (self._rotated and copies.any() and not self._reach_the_end(hashes["whole"][copies])):
                    copies[:], left = False, sliced(self._earlier, slice(0))
            self._uncopied -= int(copies.sum())
            self._earlier, cells = left, cells.filter(~copies)
        if len(hashes["place"]):
            self._current.append({name: hashes[name] for name in _KEPT})
        if len(self._current) > 1000:
            self._current = [stacked(self._current)]
        return cells

    def _match(self, hashes: Rows) -> Array:
        """The place of the earlier row that each one copies, or -1. An equal row goes before an edited one."""
        match = places_among(hashes["whole"], self._earlier["whole"])
        edited = np.flatnonzero((match < 0) & (hashes["whole"] != hashes["decision"]))
        # After a rotation, rows are seldom copied, so all their cells must agree.
        if len(edited) and not self._rotated and (match >= 0).sum() < len(self._earlier["whole"]):
            free = np.delete(np.arange(len(self._earlier["whole"])), match[match >= 0])
            free = free[np.argsort(self._earlier["decision"][free])]
            found = places_among(hashes["decision"][edited], self._earlier["decision"][free])
            match[edited] = np.where(found >= 0, free[found], -1)
        return match

    def _differ_in_detail(self, hashes: Rows, match: Array) -> Bools:
        """The copies whose other cells differ, in a team that nearly always takes one action."""
        usual = np.unique(hashes["action"], return_counts=True)[1].max() > MAX_USUAL_ACTION * len(match)
        return np.asarray(usual & (match >= 0) & (self._earlier["whole"][match] != hashes["whole"]))

    def _is_new_count(self, differs: Bools) -> bool:
        if self._rotated:
            return bool(differs.sum() > MAX_EDITED_AFTER_RENAME * len(differs))
        return any(part.sum() > max(1, MAX_EDITED * len(part)) for part in (differs[:ENOUGH_ROWS], differs))

    def _reach_the_end(self, copies: Array) -> bool:
        """Whether copies go up to the last file's end, as an overlap does and rows that are alike by chance do not."""
        return self._last_row in copies or len(copies) >= (1 - MAX_EDITED) * self._uncopied
