"""The convergence alarm: one opinion under stress, judged against the agents' own habits."""

import numpy as np

from finsoc_engine.arrays import Array, State, row_sum
from finsoc_engine.description import Description
from finsoc_engine.monitor import habits
from finsoc_engine.monitor.block import Block
from finsoc_engine.monitor.intervals import CRITICAL, WARNING, WATCH, Finding
from finsoc_engine.monitor.signals import FEWEST_ANSWERS, Opinion
from finsoc_engine.monitor.stress import HIGH_STRESS

SHARED = 0.8  # the part of the answers that one stance must hold
LOW_SPREAD = 0.15
FOLLOWING = 0.9  # in a converged team, the chance that an agent drops its habit for the shared stance
BEYOND_CHANCE = 6.0  # log likelihood ratio: about 400 to 1
SIDES = (-1, 1)


def start(streams: int, agents: int) -> State:
    return {**habits.start(streams, agents), "evidence": np.zeros((streams, len(SIDES)))}


def find(
    carried: State, block: Block, opinion: Opinion, stress: Array, description: Description
) -> tuple[Finding, State]:
    chance, remembered = habits.likelihood(carried, block.stance, np.array(description.habits))
    stressed = stress >= HIGH_STRESS
    gain = np.log(FOLLOWING / chance + (1 - FOLLOWING), dtype=np.float64)
    level, side = np.zeros(stress.shape, np.int8), np.zeros(stress.shape, np.int8)
    evidence = carried["evidence"].copy()
    for place, stance in enumerate(SIDES):
        if description.failing_stance not in (None, stance):
            continue
        with_it = opinion.counts[stance + 1]
        ratio = row_sum(gain * (block.stance == stance)) + (opinion.answers - with_it) * np.log(1 - FOLLOWING)
        total = _running_evidence(evidence[:, place], ratio, stressed)
        evidence[:, place] = total[:, -1]
        shared = (opinion.answers >= FEWEST_ANSWERS) & (with_it >= SHARED * opinion.answers)
        alike = stressed & shared & ~(opinion.spread > LOW_SPREAD)
        beyond = np.where(_harmful(stance, block, description), CRITICAL, WARNING)
        level = np.where(alike, np.where(total >= BEYOND_CHANCE, beyond, WATCH), level)
        side[alike] = stance

    def explain(stream: Array, at: Array, lasted: Array) -> list[str]:
        stance = side[stream, at]
        facts = (opinion.counts[stance + 1, stream, at], opinion.answers[stream, at], stance, lasted)
        more = (opinion.spread[stream, at], stress[stream, at], level[stream, at])
        return [_sentence(description, *one) for one in zip(*(x.tolist() for x in facts + more), strict=True)]

    return Finding("convergence", level, explain), {**remembered, "evidence": evidence}


def _running_evidence(carried: Array, ratio: Array, stressed: Array) -> Array:
    """A CUSUM: evidence adds up over consecutive stressed turns, and never falls below zero."""
    total, sums = carried, np.empty_like(ratio)
    for at in range(ratio.shape[1]):
        sums[:, at] = total = np.maximum(total + ratio[:, at], 0) * stressed[:, at]
    return sums


def _harmful(stance: int, block: Block, description: Description) -> Array:
    """Whether the shared stance pushes toward failure, or away from a known fundamental."""
    if "fundamental" in block.series:
        away: Array = stance * (block.series["price"] / block.series["fundamental"] - 1) > 0.03
        return away
    return np.full(block.failed.shape, description.failing_stance == stance)


def _sentence(
    about: Description,
    agreeing: int,
    answers: int,
    stance: int,
    lasted: int,
    spread: float,
    stress: float,
    level: int,
) -> str:
    duration = f" for {lasted} {about.turn_word}s" if lasted > 1 else ""
    conviction = f"conviction spread {spread:.2f}" if spread == spread else "no convictions to compare"
    harm = "toward failure" if about.failing_stance else "the price away from its fundamental"
    verdict = {WATCH: "", WARNING: ": more than chance", CRITICAL: f": more than chance, and pushing {harm}"}
    return (
        f"{agreeing} of {answers} agents {about.stances[stance + 1]}{duration}, {conviction}, "
        f"{about.stress_word} {stress:.1f}× normal{verdict[level]}."
    )
