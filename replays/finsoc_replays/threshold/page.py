"""The experiment as something to look at."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.pages import Curve, Exhibit, HeatMap, Note, Plot, Table, number
from finsoc_replays.threshold.causal import Experiment, Needed

_METHODS = {
    "direct": "the agents themselves, rolled out",
    "surrogate": "a surrogate fitted to the record; no model was called",
    "live": "the models themselves, asked again",
}
THRESHOLD, GUARANTEE, OUTSIDE = "*", "=", "?"


def causal_exhibits(found: Experiment) -> list[Exhibit]:
    exhibits: list[Exhibit] = [Note(caveat, "caution") for caveat in found.caveats]
    if found.method == "declined":
        return exhibits
    if found.method == "locking":
        rows = [(str(one.round), str(one.running), _share(one.guaranteed)) for one in found.needed if one.running]
        title = "What locking alone guarantees, even if all who can ask to leave"
        return [*exhibits, Table(title, ("from round", "running", "guaranteed share"), rows)]
    if said := conclusions(found):
        exhibits.append(Note(" ".join(said), "strong"))
    subject = f"{found.episodes:,} episodes" if found.episode is None else f"episode {found.episode}"
    exhibits.append(
        Note(
            f"By experiment: a share of the initial funding is locked and disclosed from a round on, in "
            f"{found.forks:,} forks of {subject}. Who answers: {_METHODS[found.method]}."
        )
    )
    if check := found.surrogate:
        tested = (
            f"On held-out episodes it misses a reported probability by {100 * check.error:.1f} points, where "
            f"their mean misses by {100 * check.error_of_the_mean:.1f}. "
            if check.error is not None and check.error_of_the_mean is not None
            else ""
        )
        fitted = f"It was fitted to {check.reports:,} reports in {check.episodes:,} episodes. "
        exhibits.append(
            Note(f"{fitted}{tested}The most commitment that an agent saw is {check.most_commitment_seen:.0%}.")
        )
    # The key goes with the map, so that a saved figure has it too.
    key = f"{THRESHOLD} threshold, {GUARANTEE} guaranteed" + (f", {OUTSIDE} outside the record" if check else "")
    exhibits += [
        HeatMap(
            f"Causal{', by a surrogate' if check else ''}: {key}",
            found.chance.T[::-1],
            [f"{share:.0%}" for share in found.shares[::-1]],
            [str(turn) for turn in found.rounds],
            "locked from round",
            "share",
            "chance of success",
            marks=_marks(found).T[::-1],
        ),
    ]
    rows_needed = [
        (str(one.round), f"{one.running:,}", _share(one.share), _interval(one), _share(one.guaranteed), _remark(one))
        for one in found.needed
    ]
    columns = ("from round", "running", "share", "95% interval", "guaranteed", "")
    exhibits.append(Table(f"Causal: the smallest share for a chance of {found.target:.0%}", columns, rows_needed))
    if any(one.share for one in found.needed) and len(found.needed) > 1:
        share, low, high, guaranteed = np.array([(x.share, x.low, x.high, x.guaranteed) for x in found.needed], float).T
        turns = [one.round for one in found.needed]
        curves = [
            Curve("threshold", turns, share, low, high),
            Curve("by locking alone", turns, guaranteed, style="dashed"),
        ]
        exhibits.append(
            Plot(f"Causal threshold ({found.mechanism}, {found.agents})", curves, "round", "share", y_range=(0, 1))
        )
    return exhibits


def conclusions(found: Experiment) -> list[str]:
    said = []
    needing = [one for one in found.needed if one.share]
    if needing:
        first, last = needing[0], needing[-1]
        later = f"; from round {last.round} it takes {_share(last.share)}" if last.share != first.share else ""
        said.append(
            f"Locking {_share(first.share)} of the funding from round {first.round} brings the chance of success "
            f"to {found.target:.0%} or more{later}."
        )
        said += [f"Locking alone guarantees it at {_share(first.guaranteed)}."] if first.guaranteed else []
    elif len(found.needed) == len(found.rounds) and all(one.share == 0 for one in found.needed):
        said.append(f"The chance of success is {found.target:.0%} or more with nothing locked.")
    if needing and all(one.arithmetic for one in needing):
        said.append(
            "The threshold is no more than arithmetic: it works by locking money in, and not by calming anyone."
        )
    if found.lost_alone_from is not None:
        said.append(
            f"With nothing locked, failure is at least {found.target:.0%} likely from round {found.lost_alone_from} on."
        )
    if found.point_of_no_return:
        said.append(f"Point of no return: after round {found.point_of_no_return}, no share reaches {found.target:.0%}.")
    elif found.point_of_no_return == 0:
        said.append(f"No share reaches {found.target:.0%}, even from round 1.")
    return said


def _marks(found: Experiment) -> Array:
    marks = np.full(found.chance.shape, "")
    for row, one in zip(marks, found.needed, strict=False):
        sure = 2 if one.guaranteed is None else one.guaranteed
        row[found.shares == one.share] = THRESHOLD
        if found.surrogate:
            row[(found.shares > found.surrogate.most_commitment_seen + 1e-9) & (found.shares < sure)] = OUTSIDE
        row[found.shares == sure] = GUARANTEE
    return marks


def _share(value: float | None) -> str:
    return "none" if value is None else number(value, "share")


def _interval(one: Needed) -> str:
    return "" if one.low is None else f"{_share(one.low)} to {_share(one.high)}"


def _remark(one: Needed) -> str:
    return "outside the recorded range" if one.outside_record else "arithmetic" if one.arithmetic else ""
