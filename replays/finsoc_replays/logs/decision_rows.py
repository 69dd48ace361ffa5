"""A log's rows as the table `decisions` stores them, and the corrections of those that were stored too early."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array, Rows, take
from finsoc_engine.monitor import ABSENT
from finsoc_replays.logs.actions import CallOutcome
from finsoc_replays.logs.amounts import Beside
from finsoc_replays.logs.options import AMOUNT_NAMES
from finsoc_replays.store.feed import CORRECTIONS, Commit


def status_and_stance(outcome: Array) -> tuple[Array, Array]:
    """Return the stored `status` and the monitor's stance for each `CallOutcome`."""
    stance = np.where(outcome >= CallOutcome.NONE, np.int8(ABSENT), outcome - np.int8(1))
    return (outcome >= CallOutcome.FAILED).view(np.int8), stance


def decisions_of(entries: pa.Table, rows: Rows) -> pa.Table:
    """Return the rows of `decisions` for pending `rows`, whose texts are in `entries`."""
    decisions = {
        "episode": np.zeros(len(entries), np.int32),
        "phase": np.zeros(len(entries), np.int8),
        "turn": rows["turn"],
        "agent": rows["agent"],
        "asset": pa.array(rows["asset"], mask=rows["asset"] < 0),
        "status": status_and_stance(rows["outcome"])[0],
        **_actions(rows["outcome"]),
        "conviction": pa.array(rows["conviction"], from_pandas=True),
    }
    optional: dict[str, Any] = {name: entries[name] for name in ("model", "reasoning", "cause")}
    if "beside" in rows:
        optional |= {name: pa.array(rows[name], from_pandas=True) for name in AMOUNT_NAMES}
        unstated: Any = pa.array(rows["beside"] == Beside.NO_ACTION)
        optional["cause"] = pc.if_else(unstated, pa.array(rows["cause"], pa.string()), optional["cause"])
    return pa.table(decisions | {name: cells for name, cells in optional.items() if cells.null_count < len(cells)})


def corrections_of(stored: Rows) -> Commit:
    """Return corrections for the stored rows whose turn or conviction has changed, or that are now `settled`."""
    now, before = (np.nan_to_num(stored[name], nan=-1) for name in ("conviction", "stored_conviction"))
    is_changed = (stored["turn"] != stored["stored_turn"]) | (now != before) | stored.get("settled", False)
    changed = take(stored, np.flatnonzero(is_changed))
    if not len(changed["row"]):
        return []
    columns: dict[str, Any] = {
        name: pa.array(changed[name], from_pandas=True) for name in ("row", "turn", "conviction")
    }
    if "beside" in changed:
        columns |= _actions(changed["outcome"])
        columns |= {name: pa.array(changed[name], from_pandas=True) for name in ("position", "weight")}
        columns |= {"cause": pa.array(changed["cause"], pa.string())}
    return [(CORRECTIONS, pa.table({"episode": np.zeros(len(changed["row"]), np.int32), **columns}))]


def _actions(outcome: Array) -> dict[str, Any]:
    stance = status_and_stance(outcome)[1]
    return {"action": pa.array(outcome, mask=stance == ABSENT), "stance": pa.array(stance, mask=stance == ABSENT)}
