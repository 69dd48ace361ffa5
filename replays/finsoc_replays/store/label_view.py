"""The view `labels`, whose rows lie in runs of their own, beside the runs that they label."""

import logging
from collections.abc import Sequence

import pyarrow as pa

from finsoc_replays.store.manifest import DamagedRunError
from finsoc_replays.store.run_folder import RunFolder

log = logging.getLogger("finsoc")

KIND = "label"
PREFIX = "labels-"  # of such a run's name, so that finding them opens no other manifest

_NUMBERS = ("episode", "turn", "seat")
_COLUMNS = (
    *("run", "episode", "turn", "phase", "agent", "seat", "asset", "model", "outcome", "subject", "text"),
    *("question", "label", "reason", "labelled_by", "second_label", "label_run"),
)
NO_LABELS = pa.schema([(name, pa.int32() if name in _NUMBERS else pa.string()) for name in _COLUMNS]).empty_table()
# For a reader of one such run, whose `episode` numbers the distinct texts. Seat 1 is the second pass.
LABELS_SQL = """
    SELECT $1 AS run, t.source AS episode, t.turn, t.phase_name AS phase, t.agent_name AS agent, t.seat,
        t.asset_name AS asset, t.model, t.outcome, t.subject, t.text, $2 AS question, a.action AS label,
        a.reasoning AS reason, a.model AS labelled_by, b.action AS second_label, t.run AS label_run
    FROM raw_labels t
    LEFT JOIN (FROM decisions WHERE seat = 0) a ON a.episode = t.episode
    LEFT JOIN (FROM decisions WHERE seat = 1) b ON b.episode = t.episode
"""


def labelled_run_id(run: RunFolder) -> str | None:
    """Return the id of the run that this one labels, or None if it holds no labels."""
    spec = run.manifest.details.get(KIND) if run.header.kind == KIND else None
    return str(spec.get("run")) if isinstance(spec, dict) else None


def label_runs(runs: Sequence[RunFolder]) -> list[RunFolder]:
    """Return those of `runs` that hold labels, and the runs in their stores that label the others."""
    ids, kept = {run.id for run in runs}, [run for run in runs if labelled_run_id(run)]
    for store in {run.folder.parent for run in runs}:
        for folder in sorted(store.glob(f"{PREFIX}*")):
            try:
                if folder.name not in ids and labelled_run_id(other := RunFolder.open(folder)) in ids:
                    kept.append(other)
            except DamagedRunError as error:
                log.warning("%s Skipping it.", error)
    return kept
