"""How far each decision was from the peers', and so which agents are worth an experiment."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, Bools, ratio
from finsoc_engine.description import Phase
from finsoc_engine.loop import Step, Turn
from finsoc_engine.world import Reply
from finsoc_engine.worlds.funding.measures import has_commitments
from finsoc_replays.forks.blame.record import Moment, Record

ALLOWANCE = 0.5  # of the usual deviation, which a turn may have without adding to an agent's score
SIMILAR = 0.6  # another agent's deviation is like a suspect's from this part of it
MOST_TURNS = 4  # beyond which it is a habit, and only its first decision is tried alone


@dataclass(frozen=True)
class Suspect:
    """An agent who deviated from its peers in one phase, most of all in one feature of the reply."""

    agent: int
    moment: Moment  # when it began to
    turns: tuple[int, ...]  # whose decisions are also tried alone
    feature: int
    deviation: float  # the largest, with its sign
    score: float


def _features(phase: Phase, values: Reply) -> Array:
    """Return replies as numbers on a new last axis: each action as 0 or 1, each field, and each action's amount."""
    actions = [values["action"] == action for action in range(len(phase.actions))]
    fields = [values[field.name] for field in phase.fields]
    amounts = [action * field for action in actions for field in fields[:1]]
    return np.stack(np.broadcast_arrays(*actions, *fields, *amounts), axis=-1).astype(float)


def deviations(step: Step) -> Array:
    """Return each reply less the mean of its peers', shaped (episodes, seats, features). It is 0 without peers."""
    ok = step.decisions.ok[..., None]
    own = np.where(ok, _features(step.phase, step.decisions.values), 0)
    peers = ok.sum(axis=1, keepdims=True) - 1
    found: Array = (own - ratio(own.sum(axis=1, keepdims=True) - own, peers, 0)) * (ok & (peers > 0))
    return found.round(9)


def _recorded_deviations(record: Record, moment: Moment) -> Array:
    """As `deviations`, but an agent who answered alone is compared with what would replace its answer."""
    step = record.steps[moment]
    found: Array = deviations(step)[0]
    if step.decisions.ok.sum() == 1:
        seat = int(step.decisions.ok.argmax())
        if peers := record.nearest_peers(moment, seat):
            usual = _features(step.phase, peers).mean(axis=0)
        else:
            usual = np.broadcast_to(_features(step.phase, record.rule_answer(moment))[0], found.shape)[seat]
        found[seat] = _features(step.phase, step.decisions.values)[0, seat] - usual
    return found


def states_chances(record: Record, phase: int) -> bool:
    """Whether a phase's replies are chances in percent, for which the world rolls dice."""
    return record.description.phases[phase].signals and has_commitments(record.description)


def _carried_out(record: Record, phase: int) -> Bools:
    """Return which decisions count, by turn and seat. A stated chance of leaving counts only when the agent left."""
    description, steps = record.description, [turn.steps[phase] for turn in record.turns]
    counted = np.concatenate([step.decisions.ok for step in steps])
    exits = {kind.name for kind in description.events if kind.standing == "out"}
    if exits and states_chances(record, phase):
        # In the last turn there may have been nothing left to pay it with.
        for row, turn in zip(counted[:-1], record.turns, strict=False):
            events = record.world.observe(turn.batch.state, turn.batch.turn).events
            row &= np.any([event.happened[0] for event in events if event.kind in exits], axis=0)
    return counted


def find_suspects(record: Record) -> list[Suspect]:
    """Return each agent and phase with a deviation, by falling score, and the earliest of similar scores first.

    The score is the largest sum, over consecutive turns, of standardised deviations one way (a CUSUM).
    """
    suspects: list[Suspect] = []
    if record.explains_failure and not record.value:
        return suspects
    for phase in range(len(record.description.phases)):
        if not (counted := _carried_out(record, phase)).any():
            continue
        raw = np.stack([_recorded_deviations(record, Moment(turn + 1, phase)) for turn in range(len(counted))])
        usual = np.sqrt((raw**2).sum(axis=(0, 1)) / sum(turn.steps[phase].asked.sum() for turn in record.turns))
        scaled = ratio(raw, usual, 0) * counted[..., None]
        scaled = np.concatenate([scaled, -scaled], axis=-1)
        totals = np.cumsum(scaled - ALLOWANCE, axis=0)
        sums = totals - np.minimum(np.minimum.accumulate(totals, axis=0), 0)
        for seat in np.flatnonzero(sums.max(axis=(0, 2)) > 0).tolist():
            last, side = divmod(int(sums[:, seat].argmax()), sums.shape[2])
            first = int(np.flatnonzero(np.r_[0, sums[:last, seat, side]] == 0)[-1])
            own, feature = np.maximum(scaled[:, seat, side], 0), side % len(usual)
            level = (own[first : last + 1] ** 2).sum() / own[first : last + 1].sum()
            large = np.flatnonzero(own >= level / 2)
            # One large deviation before the run of them may be the one that mattered.
            began = int(np.flatnonzero(own >= level)[0]) if own[:first].max(initial=0) >= level else first
            large = large[large >= began]
            suspects.append(
                Suspect(
                    record.first_agent(phase) + seat,
                    Moment(int(large[0]) + 1, phase),
                    tuple((large[: MOST_TURNS if len(large) <= MOST_TURNS else 1] + 1).tolist()),
                    feature,
                    float(raw[own.argmax(), seat, feature]),
                    float(sums[last, seat, side]),
                )
            )
    top = max((suspect.score for suspect in suspects), default=0)
    return sorted(suspects, key=lambda suspect: (-round(4 * suspect.score / top), suspect.moment))


def similar_deviations(suspect: Suspect, turns: list[Turn]) -> Array:
    """Return the first of a batch's turns in which each seat deviated about as far as the suspect, or 0 if none.

    It is shaped (episodes, seats).
    """
    phase, episodes = suspect.moment.phase, turns[0].batch.episodes
    found = np.zeros(turns[0].steps[phase].asked.shape, int)
    for turn in reversed(turns):
        rows, seats = np.nonzero(deviations(turn.steps[phase])[..., suspect.feature] / suspect.deviation >= SIMILAR)
        found[episodes.searchsorted(turn.batch.episodes[rows]), seats] = turn.batch.turn
    return found
