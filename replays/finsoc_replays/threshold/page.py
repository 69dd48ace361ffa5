"""The notes, tables and plots of a threshold."""

from itertools import takewhile, zip_longest

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.llm.budget import dollars
from finsoc_replays.forks.setup_settings import settings_text
from finsoc_replays.output.pages import Curve, HeatMap, Note, PageBlock, Plot, Table, counted, interval, number
from finsoc_replays.threshold.experiment import Experiment, RoundThreshold
from finsoc_replays.threshold.observed import Observed

_WHO = {"agents": "the agents", "emulator": "an emulator", "both": "agents and an emulator"}
THRESHOLD, GUARANTEE, OUTSIDE = "*", "=", "?"


def threshold_blocks(observed: list[Observed], experiments: list[Experiment]) -> list[PageBlock]:
    """Return each group's experiment and observed bins. The last groups may have no experiment yet."""
    blocks: list[PageBlock] = []
    for group, experiment in zip_longest(observed, experiments):
        settings = settings_text(group.settings)
        blocks.append(Note(f"{group.world}, mechanism {group.mechanism}, agents: {group.agents}{settings}", "strong"))
        blocks += _causal_blocks(experiment) if experiment else []
        blocks += _observed_blocks(group)
    return blocks


def _causal_blocks(result: Experiment) -> list[PageBlock]:
    blocks: list[PageBlock] = [Note(caveat, "caution") for caveat in result.caveats]
    if result.method == "declined":
        return [*(Note(line, "strong") for line in guarantee_sentences(result.guarantees)), *blocks]
    blocks += conclusions(result)
    subject = counted(result.episodes, "episode") if result.episode is None else f"episode {result.episode}"
    blocks.append(
        Note(
            f"By experiment: a share of the initial funding is locked and disclosed from a round on, in "
            f"{counted(result.forks, 'fork')} of {subject}. Who answered: {who_answered(result)}."
            + (" Episodes that have ended by a round keep their outcome." if result.episode is None else ""),
            "faint",
        )
    )
    # The key goes with the map, so that a saved figure has it too.
    key, who = f"{THRESHOLD} threshold, {GUARANTEE} saves all still running", _WHO[result.answered_by]
    key += f", {OUTSIDE} a guess" if any(threshold.uncovered for threshold in result.needed) else ""
    blocks += [
        HeatMap(
            f"Causal, by {who}: {key}",
            result.chance.T[::-1],
            [f"{share:.0%}" for share in result.shares[::-1]],
            [str(turn) for turn in result.rounds],
            "locked from round",
            "share",
            "chance of success",
            marks=map_marks(result).T[::-1],
        ),
    ]
    rows_needed = [
        (
            str(threshold.round),
            f"{threshold.running:,}",
            _share(threshold.share),
            threshold_interval(threshold),
            _share(threshold.guaranteed),
            _remark(threshold),
        )
        for threshold in result.needed
    ]
    columns = ("from round", "running", "share", "95% interval", "guaranteed", "")
    blocks.append(Table(f"Causal: the smallest share for a chance of {result.target:.0%}", columns, rows_needed))
    if any(threshold.share for threshold in result.needed) and len(result.needed) > 1:
        share, low, high, guaranteed = np.array(
            [(row.share, row.low, row.high, row.guaranteed) for row in result.needed], float
        ).T
        turns = [threshold.round for threshold in result.needed]
        curves = [
            Curve("threshold", turns, share, low, high),
            Curve("by locking alone", turns, guaranteed, style="dashed"),
        ]
        blocks.append(
            Plot(
                f"Causal threshold, by {who} ({result.mechanism}, {result.agents}{settings_text(result.settings)})",
                curves,
                "round",
                "share",
                y_range=(0, 1),
            )
        )
    return blocks


def who_answered(result: Experiment) -> str:
    """Return who answered in an experiment's forks, as a phrase."""
    if result.method == "live":
        return "the agents, in real forks; an emulator of their answers says where the threshold is likely to lie"
    if not (report := result.emulator):
        return "the agents themselves, rolled out"
    recorded = f"{counted(report.answers, 'recorded answer')} in {counted(report.episodes, 'episode')}"
    if report.probes:
        return f"the agents, in {counted(report.probes, 'probe')}, and an emulator of those and of {recorded}"
    return f"an emulator of {recorded}; no model was called"


def _open_interval(result: Experiment) -> list[str]:
    """What is unknown where answers do not cover the forks' views, and what it would cost to find out."""
    report, open_rounds = result.emulator, [threshold for threshold in result.needed if threshold.outside_record]
    if not (report and open_rounds):
        return []
    first = open_rounds[0]
    guess = f", and the emulator's guess is {_share(first.estimate)}" if first.estimate is not None else ""
    sentences = [
        f"Forks from round {first.round} meet views that no answer covers, so the threshold is open: "
        f"{threshold_interval(first)}{guess}."
    ]
    if report.calls_to_settle and not report.unreliable:
        cost = "" if report.cost_to_settle is None else f", or about {dollars(report.cost_to_settle)}"
        sentences.append(
            f"To close it, {report.how_to_ask}: up to {report.calls_to_settle:,} calls for one round{cost}. "
            "All rounds take up to three times as much."
        )
    return sentences


def guarantee_sentences(guarantees: dict[int, float]) -> list[str]:
    """Return what share saves an episode even if everyone else runs, and by which round, from each round's share."""
    if not guarantees:
        return []
    first, last = min(guarantees), max(guarantees)
    until = max(takewhile(lambda turn: guarantees[turn] <= guarantees[first], guarantees))
    later = f" By round {last} it takes {_share(guarantees[last])}." if guarantees[last] > guarantees[first] else ""
    return [f"Even if everyone else runs, locking {_share(guarantees[first])} by round {until} saves it.{later}"]


def conclusions(result: Experiment) -> list[Note]:
    """Return the answer first, then a line for each thing that qualifies it."""
    needing, target, sentences = (
        [threshold for threshold in result.needed if threshold.share],
        f"{result.target:.0%}",
        [],
    )
    locking = "By an emulator's estimate, locking" if result.emulator else "Locking"
    if needing:
        first, last = needing[0], needing[-1]
        alone = result.chance[result.rounds.index(first.round), 0] if result.shares[0] == 0 else np.nan
        change = "brings the chance of success" if np.isnan(alone) else f"lifts the chance of success from {alone:.0%}"
        if (earliest := result.needed[0]).share == 0:
            sentences.append(
                f"From round {earliest.round}, the chance of success is {target} or more with nothing locked."
            )
        sentences.append(
            f"{locking} {_share(first.share)} of the funding from round {first.round} {change} to {target} or more."
        )
        if result.method == "live" and first.high != first.share:
            sentences.append(f"The forks leave that share in doubt: its 95% interval is {threshold_interval(first)}.")
        if last.share != first.share:
            sentences.append(f"From round {last.round} it takes {_share(last.share)}.")
        if all(threshold.arithmetic and not threshold.outside_record for threshold in needing):
            sentences.append("That is no more than arithmetic: it locks money in, and need calm nobody.")
        if first.guaranteed and not result.guarantees:
            sentences.append(
                f"From round {first.round}, {_share(first.guaranteed)} is enough even if everyone else runs."
            )
    elif len(result.needed) == len(result.rounds):
        reaching = [threshold.round for threshold in result.needed if threshold.share == 0]
        if reaching:
            since = "The" if len(reaching) == len(result.rounds) else f"From round {reaching[0]}, the"
            sentences.append(f"{since} chance of success is {target} or more with nothing locked.")
        elif not np.isnan(result.chance).all():
            sentences.append(f"No share that was tried is shown to reach {target}, even from round {result.rounds[0]}.")
    sentences += guarantee_sentences(result.guarantees) + _open_interval(result)
    if result.lost_alone_from is not None:
        sentences.append(
            f"With nothing locked, failure is at least {target} likely from round {result.lost_alone_from} on."
        )
    if (turn := result.point_of_no_return) == result.rounds[-1]:
        sentences.append(
            f"Point of no return: round {turn}, in which the episode failed. Until then it could be saved."
        )
    elif turn:
        why = " Too many have failed." if has_failures(result, turn) else ""
        sentences.append(f"Point of no return: after round {turn}, no share reaches {target}.{why}")
    return [Note(line, "plain" if place else "strong") for place, line in enumerate(sentences)]


def has_failures(result: Experiment, turn: int) -> bool:
    """Whether a whole run's next round has episodes that ended before it."""
    return result.episode is None and any(
        threshold.round == turn + 1 and threshold.running < result.episodes for threshold in result.needed
    )


def map_marks(result: Experiment) -> Array:
    """Return the mark of each round and share: THRESHOLD, GUARANTEE, OUTSIDE or none."""
    marks = np.full(result.chance.shape, "")
    for row, threshold in zip(marks, result.needed, strict=False):
        sure = 2 if threshold.guaranteed is None else threshold.guaranteed
        row[np.isin(result.shares, threshold.uncovered)] = OUTSIDE
        row[result.shares == threshold.share] = THRESHOLD
        row[result.shares == sure] = GUARANTEE
    return marks


def _share(value: float | None) -> str:
    return "none" if value is None else number(value, "share")


def threshold_interval(threshold: RoundThreshold) -> str:
    """Return the 95% interval of a round's threshold, as a phrase."""
    if threshold.low is None:
        return ""
    return f"{_share(threshold.low)} " + ("or more" if threshold.high is None else f"to {_share(threshold.high)}")


def _remark(threshold: RoundThreshold) -> str:
    if threshold.estimate != threshold.share:
        return f"{_share(threshold.estimate)} may do"
    return "too few answers" if threshold.outside_record else "arithmetic" if threshold.arithmetic else ""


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
        setup = f"{observed.mechanism}, {observed.agents}{settings_text(observed.settings)}"
        rate, low, high = np.array([(part.rate, part.low, part.high) for part in filled]).T
        curve = Curve("observed", [(part.start + part.end) / 2 for part in filled], rate, low, high, "points")
        title = f"Observed success ({setup})"
        blocks.append(Plot(title, [curve], "early commitment", "success", x_range=(0, 1), y_range=(0, 1)))
        if filled[0].launch_round is not None:
            curve = Curve("observed", curve.x, [part.launch_round or np.nan for part in filled], style="points")
            title = f"Observed launch round; none counts as the last + 1 ({setup})"
            blocks.append(Plot(title, [curve], "early commitment", "mean launch round", x_range=(0, 1)))
    return blocks
