"""The notes, tables and plots of a threshold."""

from itertools import zip_longest

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.output.pages import Curve, HeatMap, Note, PageBlock, Plot, Table, counted, interval, number
from finsoc_replays.threshold.causal import Experiment, RoundThreshold
from finsoc_replays.threshold.observed import Observed

_METHODS = {
    "direct": "the agents themselves, rolled out",
    "surrogate": "a surrogate fitted to the record; no model was called",
    "live": "the models themselves, asked again",
}
THRESHOLD, GUARANTEE, OUTSIDE = "*", "=", "?"


def threshold_blocks(observed: list[Observed], experiments: list[Experiment]) -> list[PageBlock]:
    """Return each group's experiment and observed bins. The last groups may have no experiment yet."""
    blocks: list[PageBlock] = []
    for group, experiment in zip_longest(observed, experiments):
        settings = "".join(f", {key} = {value}" for key, value in group.settings.items())
        blocks.append(Note(f"{group.world}, mechanism {group.mechanism}, agents: {group.agents}{settings}", "strong"))
        blocks += _causal_blocks(experiment) if experiment else []
        blocks += _observed_blocks(group)
    return blocks


def _causal_blocks(found: Experiment) -> list[PageBlock]:
    blocks: list[PageBlock] = [Note(caveat, "caution") for caveat in found.caveats]
    if found.method == "declined":
        return blocks
    if found.method == "locking":
        rows = [
            (str(threshold.round), str(threshold.running), _share(threshold.guaranteed))
            for threshold in found.needed
            if threshold.running
        ]
        title = "What locking alone guarantees, even if all who can ask to leave"
        return [*blocks, Table(title, ("from round", "running", "guaranteed share"), rows)]
    blocks += _conclusions(found)
    subject = counted(found.episodes, "episode") if found.episode is None else f"episode {found.episode}"
    blocks.append(
        Note(
            f"By experiment: a share of the initial funding is locked and disclosed from a round on, in "
            f"{counted(found.forks, 'fork')} of {subject}. Who answers: {_METHODS[found.method]}."
            + (" Episodes that have ended by a round keep their outcome." if found.episode is None else ""),
            "faint",
        )
    )
    if check := found.surrogate:
        tested = (
            f"On held-out episodes it misses a reported probability by {100 * check.error:.1f} points, where "
            f"their mean misses by {100 * check.error_of_the_mean:.1f}. "
            f"{check.success_rates}. "
            if check.error is not None and check.error_of_the_mean is not None
            else ""
        )
        fitted = f"It was fitted to {check.reports:,} reports in {check.episodes:,} episodes. "
        blocks.append(
            Note(f"{fitted}{tested}The most commitment that an agent saw is {check.most_commitment_seen:.0%}.")
        )
    # The key goes with the map, so that a saved figure has it too.
    key = f"{THRESHOLD} threshold, {GUARANTEE} saves all still running" + (
        f", {OUTSIDE} outside the record" if check else ""
    )
    blocks += [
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
        (
            str(threshold.round),
            f"{threshold.running:,}",
            _share(threshold.share),
            _interval(threshold),
            _share(threshold.guaranteed),
            _remark(threshold),
        )
        for threshold in found.needed
    ]
    columns = ("from round", "running", "share", "95% interval", "guaranteed", "")
    blocks.append(Table(f"Causal: the smallest share for a chance of {found.target:.0%}", columns, rows_needed))
    if any(threshold.share for threshold in found.needed) and len(found.needed) > 1:
        share, low, high, guaranteed = np.array(
            [(row.share, row.low, row.high, row.guaranteed) for row in found.needed], float
        ).T
        turns = [threshold.round for threshold in found.needed]
        curves = [
            Curve("threshold", turns, share, low, high),
            Curve("by locking alone", turns, guaranteed, style="dashed"),
        ]
        blocks.append(
            Plot(f"Causal threshold ({found.mechanism}, {found.agents})", curves, "round", "share", y_range=(0, 1))
        )
    return blocks


def _conclusions(found: Experiment) -> list[PageBlock]:
    """The answer first, then a line for each thing that qualifies it."""
    needing, target, said = [threshold for threshold in found.needed if threshold.share], f"{found.target:.0%}", []
    locking = "By a surrogate's estimate, locking" if found.surrogate else "Locking"
    if needing:
        first, last = needing[0], needing[-1]
        alone = found.chance[found.rounds.index(first.round), 0] if found.shares[0] == 0 else np.nan
        change = "brings the chance of success" if np.isnan(alone) else f"lifts the chance of success from {alone:.0%}"
        if (earliest := found.needed[0]).share == 0:
            said.append(f"From round {earliest.round}, the chance of success is {target} or more with nothing locked.")
        said.append(
            f"{locking} {_share(first.share)} of the funding from round {first.round} {change} to {target} or more."
        )
        if first.outside_record:
            said.append("No recorded agent saw that much committed, so this is an extrapolation.")
        if last.share != first.share:
            said.append(f"From round {last.round} it takes {_share(last.share)}.")
        if all(threshold.arithmetic for threshold in needing):
            said.append("That is no more than arithmetic: it locks money in, and need calm nobody.")
        if first.guaranteed:
            said.append(f"From round {first.round}, {_share(first.guaranteed)} is enough even if everyone else runs.")
    elif len(found.needed) == len(found.rounds):
        reaching = [threshold.round for threshold in found.needed if threshold.share == 0]
        if reaching:
            since = "The" if len(reaching) == len(found.rounds) else f"From round {reaching[0]}, the"
            said.append(f"{since} chance of success is {target} or more with nothing locked.")
        elif not np.isnan(found.chance).all():
            said.append(f"No share that was tried reaches {target}, even from round {found.rounds[0]}.")
    if found.lost_alone_from is not None:
        said.append(f"With nothing locked, failure is at least {target} likely from round {found.lost_alone_from} on.")
    if (turn := found.point_of_no_return) == found.rounds[-1]:
        said.append(f"Point of no return: round {turn}, in which the episode failed. Until then it could be saved.")
    elif turn:
        why = " Too many have failed." if _has_failures(found, turn) else ""
        said.append(f"Point of no return: after round {turn}, no share reaches {target}.{why}")
    return [Note(line, "plain" if place else "strong") for place, line in enumerate(said)]


def _has_failures(found: Experiment, turn: int) -> bool:
    """Whether a whole run's next round has episodes that ended before it."""
    return found.episode is None and any(
        threshold.round == turn + 1 and threshold.running < found.episodes for threshold in found.needed
    )


def _marks(found: Experiment) -> Array:
    marks = np.full(found.chance.shape, "")
    for row, threshold in zip(marks, found.needed, strict=False):
        sure = 2 if threshold.guaranteed is None else threshold.guaranteed
        row[found.shares == threshold.share] = THRESHOLD
        if found.surrogate:
            row[(found.shares > found.surrogate.most_commitment_seen + 1e-9) & (found.shares < sure)] = OUTSIDE
        row[found.shares == sure] = GUARANTEE
    return marks


def _share(value: float | None) -> str:
    return "none" if value is None else number(value, "share")


def _interval(threshold: RoundThreshold) -> str:
    if threshold.low is None:
        return ""
    return f"{_share(threshold.low)} " + ("or more" if threshold.high is None else f"to {_share(threshold.high)}")


def _remark(threshold: RoundThreshold) -> str:
    return "outside the record" if threshold.outside_record else "arithmetic" if threshold.arithmetic else ""


def _observed_blocks(observed: Observed) -> list[PageBlock]:
    filled = [part for part in observed.bins if part.episodes]
    rows = [
        (
            f"{part.start:.0%} to {part.end:.0%}",
            f"{part.episodes:,}",
            f"{part.successes:,}",
            number(part.rate, "share"),
            interval(part.low, part.high, "share"),
        )
        for part in filled
    ]
    columns = ("early commitment", "episodes", "successes", "rate", "95% interval")
    blocks: list[PageBlock] = [
        Note(f"Successes: {observed.success}"),
        Table("Observed: an association, since calm agents may both commit and stay", columns, rows),
    ]
    if len(filled) > 1:
        rate, low, high = np.array([(part.rate, part.low, part.high) for part in filled]).T
        curve = Curve("observed", [(part.start + part.end) / 2 for part in filled], rate, low, high, "points")
        title = f"Observed success ({observed.mechanism}, {observed.agents})"
        blocks.append(Plot(title, [curve], "early commitment", "success", x_range=(0, 1), y_range=(0, 1)))
        if filled[0].launch_round is not None:
            curve = Curve("observed", curve.x, [part.launch_round or np.nan for part in filled], style="points")
            title = f"Observed launch round; none counts as the last + 1 ({observed.mechanism}, {observed.agents})"
            blocks.append(Plot(title, [curve], "early commitment", "mean launch round", x_range=(0, 1)))
    return blocks
