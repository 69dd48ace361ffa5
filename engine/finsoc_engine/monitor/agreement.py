"""How much a team has agreed lately, in calm and in stress, and whether luck could account for that."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.description import Description
from finsoc_engine.monitor.baseline import MarkovBaseline, by_agent
from finsoc_engine.monitor.block import Frame
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.signals import StanceStats

PERIOD = 128  # in turns; the record covers this period and the one before
HABITUAL = 0.9  # the share of recent answers on one side that makes it a habit
NEARLY_HABITUAL = 0.84  # enough, if they agree no more than that makes them
ALWAYS = 0.75  # the share of pairs on one side from which a team has always agreed
INDEPENDENT = 0.58  # that share among independent agents who take one side 70% of the time and the other 30%
BEYOND_LUCK = 2.8  # the squared gap between the two, times the number of independent answers
PER_CHANGE = 0.4  # independent answers that a change of stance is worth, for each dissenting answer
DISSENT_TURNS = 10  # how long dissent is taken to last, until some has been seen
FULL_ATTENDANCE = 0.85  # below this, an agent who lists nothing is taken to hold
MIN_TURNS = 8
SHORT_RECORD = 64  # turns, which are enough for three agents who never dissent


@dataclass(frozen=True)
class AgreementHistory:
    """Per cell, over the recent turns of its asset."""

    habit: Array  # whether its agents have nearly always taken the side that they take now
    always: Array  # whether the team has nearly always agreed, and for too long to be luck
    as_one: Array  # whether they have nearly always taken the same side as each other, whichever it was
    too_short: Array  # whether they have done so in a record that is still too short to rule luck out


def recent_agreement(
    frame: Frame, stats: StanceStats, habits: MarkovBaseline, description: Description
) -> AgreementHistory:
    """Return the record of agreement up to each cell of a frame, its own answers included."""
    if failing := description.failing_stance:  # only that side counts, and the whole episode is recent
        lean = ratio(
            frame.scan.total("failing side", stats.counts[failing + 1]), frame.scan.total("answers", stats.answers), 0
        )
        lean *= frame.scan.turn >= MIN_TURNS
        return AgreementHistory(lean >= HABITUAL, lean >= HABITUAL, lean >= HABITUAL, np.zeros(len(lean), bool))
    scan, (sells, holds, buys), answers = frame.scan, stats.counts.astype(np.int64), stats.answers.astype(np.int64)
    same, sided = sells * (sells - 1) + buys * (buys - 1), answers * (answers - 1) - holds * (holds - 1)
    columns = (same, sided, sells, buys, answers, answers if frame.place is None else _members(frame, stats))
    same, sided, sold, bought, answered, members = _recent(scan, np.stack(columns, axis=-1)).T
    attendance = np.minimum(answered / np.maximum(FULL_ATTENDANCE * members, 1), 1)
    share = same / np.maximum(sided, 1) * attendance / (2 - attendance)

    # Agents who seldom change their minds give few independent answers, and can agree for months by luck.
    dissent = frame.team.total("dissent", frame.pooled(answers - stats.counts.max(axis=0)).astype(np.int64))
    independent = (sold + bought) * frame.per_cell(
        np.minimum((PER_CHANGE * habits.changes + 1) / (dissent + DISSENT_TURNS), 1)
    )
    assets = frame.per_cell(frame.pooled(np.ones(len(share))))
    always = (share >= ALWAYS) & (independent * (share - INDEPENDENT) ** 2 >= BEYOND_LUCK + np.log(assets) / 2)
    known = answered >= MIN_TURNS * answers
    lean = np.where(buys > sells, bought, sold) / np.maximum(answered, 1) * attendance
    habit = known & (lean >= np.where(share < lean, NEARLY_HABITUAL, HABITUAL))
    too_short = (share >= HABITUAL) & ~(known & always) & (answered < SHORT_RECORD * answers)
    return AgreementHistory(habit, known & always, known & (share >= HABITUAL), too_short)


def _members(frame: Frame, stats: StanceStats) -> Array:
    """Per cell, how many agents have lately answered on its asset. Some logs list only trades."""

    def is_first(scan: GroupedScan, stance: Array, present: Array) -> tuple[Array]:
        period = np.broadcast_to((scan.turn // PERIOD).astype(np.int32)[:, None], stance.shape)
        return (present & (scan.previous("answered in", period, present, -1) != period),)

    scan, (first,) = frame.scan, by_agent(frame, stats, is_first)
    begins, seen = _begins(scan, "members"), scan.total("members", row_sum(first))
    now = seen - scan.latest("members before", seen - row_sum(first), begins, 0)
    earlier = scan.latest("members then", scan.previous("members now", now, np.ones_like(begins), 0), begins, 0)
    members: Array = np.maximum(now, earlier) * (stats.answers > 0)
    return members


def _begins(scan: GroupedScan, name: str) -> Array:
    """Whether each row is its group's first in a period."""
    period = scan.turn // PERIOD
    begins: Array = period != scan.previous(f"{name} period", period, np.ones(len(period), bool), -1)
    return begins


def _recent(scan: GroupedScan, values: Array) -> Array:
    """Sums of columns of whole numbers, over this period and the group's last one before it."""
    begins, total = _begins(scan, "record"), scan.total("record", values)
    rows, start = np.flatnonzero(begins), np.zeros_like(total)
    start[rows] = scan.only(rows).previous("record marks", total[rows] - values[rows], begins[rows, None], 0)
    recent: Array = total - scan.latest("record start", start, np.broadcast_to(begins[:, None], total.shape), 0)
    return recent
