"""Sentences on what could not be judged, and on the limits of what was."""

from collections.abc import Sequence

from finsoc_engine.monitor.comovement import LEARNING_TURNS, MIN_CELLS
from finsoc_engine.monitor.health import STUCK_WATCH
from finsoc_engine.monitor.holdings import CROWDING, MIN_AGENTS
from finsoc_engine.monitor.independence import MIN_TURNS
from finsoc_engine.monitor.signals import MIN_ANSWERS
from finsoc_engine.monitor.stress import HIGH_STRESS, MOVES_NEEDED
from finsoc_replays.output.pages import Note, counted
from finsoc_replays.queries.alarm_coverage.judgement import Judgement, UnjudgedReason, judge, main_kinds
from finsoc_replays.store import Reader, Run
from finsoc_replays.store.signal_counts import turn_counts


def explain(run: Run, judgements: Sequence[Judgement]) -> list[str]:
    """A sentence for each cause that kept some of these kinds from being judged."""
    kinds_by_cause: dict[str, list[str]] = {}
    for judgement in judgements:
        if judgement.reason:
            kinds_by_cause.setdefault(_cause(run, judgement.kind, judgement.reason), []).append(judgement.kind)
    return [f"{_listed(kinds).capitalize()} could not be judged: {cause}." for cause, kinds in kinds_by_cause.items()]


def unjudged_warnings(run: Run) -> list[Note]:
    """For the top of a page about a run: why it does not count as judged. Nothing if it does."""
    return [Note(sentence, "caution") for sentence in explain(run, judge(run, main_kinds(run)))]


def _listed(kinds: list[str]) -> str:
    return f"{', '.join(kinds[:-1])} and {kinds[-1]}" if len(kinds) > 1 else kinds[0]


def _cause(run: Run, kind: str, reason: UnjudgedReason) -> str:
    description = run.manifest.cells[0].description
    word = description.turn_word
    match reason:
        case UnjudgedReason.NOT_APPLICABLE:
            return f"no such alarm is raised in {'this world' if run.manifest.world else 'a log'}"
        case UnjudgedReason.NO_TURNS:
            return f"no {word} is complete"
        case UnjudgedReason.DAMAGED:
            return "part of the record is damaged"
        case UnjudgedReason.UNFINISHED:
            cure = f"; `finsoc resume {run.id}` finishes it" if run.manifest.world else ""
            return f"the run is {run.status()}, and only its first part is stored{cure}"
        case UnjudgedReason.TOO_FEW_AGENTS:
            agents = 2 if kind in ("herding", "outage") else MIN_ANSWERS
            where = " on one asset" if kind == "convergence" and len(description.assets) > 1 else ""
            return f"in no {word} did {agents} agents take a stance{where}"
        case UnjudgedReason.NO_POSITIONS:
            return f"it takes the positions or weights of {MIN_AGENTS} agents"
        case UnjudgedReason.NO_STRESS:
            if run.manifest.world:
                return f"stress is unknown in every {word} with enough answers"
            return f"stress is unknown. It takes a stress column, or {MOVES_NEEDED} changes of a price"
        case UnjudgedReason.TOO_FEW_TURNS:
            return {
                "convergence": f"the agents were one opinion under stress, and had been from the start, but there are "
                f"too few {word}s to tell habit from luck. Give a longer record",
                "herding": f"it takes {MIN_CELLS} cases, after {word} {LEARNING_TURNS}, of two agents trading one "
                f"asset in one {word}",
                "monoculture": f"it takes {MIN_TURNS} {word}s of answers that vary",
                "stuck": f"it takes {STUCK_WATCH} {word}s with {MIN_ANSWERS} answers",
            }[kind]


def caveats(run: Run) -> list[str]:
    """Where the search for convergence was blind or untested, in a run that has turns with enough answers."""
    with Reader([run]) as reader:
        counts = turn_counts(reader)
    if not counts.answered:
        return []
    description, turns, notes = run.manifest.cells[0].description, counts.played, []
    word, unanimous = description.turn_word, counts.unanimous_without_stress
    if (status := run.status()) != "complete":
        notes.append(f"The run is {status}: this covers {counted(turns, word)}.")
    if thin := turns - counts.answered:
        where = " on one asset" if len(description.assets) > 1 else ""
        signal = "signal but crowding" if CROWDING in description.series else "signal"
        notes.append(
            f"{thin:,} of {turns:,} {word}s give no {signal}: fewer than {MIN_ANSWERS} agents take a stance{where}."
        )
    if not counts.with_stress:
        notes.append(f"The agents were unanimous in {unanimous:,} of {counts.answered:,} {word}s.")
    elif blind := turns - counts.with_stress:
        agreed = f" The agents were unanimous in {unanimous:,} of those." if unanimous else ""
        notes.append(
            f"Stress is unknown in {blind:,} of {turns:,} {word}s: too little history, or no new price.{agreed}"
        )
    if counts.highest_stress is not None and counts.highest_stress < HIGH_STRESS:
        notes.append(
            f"No {word} with enough answers was stressed (the highest stress was {counts.highest_stress:.1f}× normal; "
            f"it takes {HIGH_STRESS:.0f}×), so this run does not show how the agents act under stress."
        )
    if not counts.with_spread:
        notes.append("There are no convictions to compare, so agreement was judged by stance alone.")
    return notes
