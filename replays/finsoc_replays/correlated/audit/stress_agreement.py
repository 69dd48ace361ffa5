"""Whether the agents agree more under stress than in calm."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, row_sum
from finsoc_engine.monitor.stress import HIGH_STRESS
from finsoc_replays.correlated.audit.blocks import MIN_TURNS, block_mean, difference
from finsoc_replays.correlated.audit.stances import StanceMatrix
from finsoc_replays.stats.intervals import Z95, Estimate


@dataclass(frozen=True)
class Share:
    """Of the pairs of agents who traded one asset in one turn, the share on the same side."""

    turns: int
    pairs: int
    same_side: float | None


@dataclass(frozen=True)
class StressAgreement:
    """Agreement in calm and under stress, and the second less the first. `unknown` says why that is None."""

    calm: Share
    stress: Share
    difference: Estimate | None
    unknown: str | None


def stress_agreement(answers: StanceMatrix) -> StressAgreement:
    """Compare the same-side share of the stressed cells with that of the calm ones."""
    sells, buys = answers.sells.astype(float), answers.buys.astype(float)
    same = (sells * (sells - 1) + buys * (buys - 1)) / 2
    pairs, step = same + sells * buys, answers.step
    spells = np.stack([answers.stress < HIGH_STRESS, answers.stress >= HIGH_STRESS], axis=1) & (pairs > 0)[:, None]
    calm, stress = (_share(step[cells], same[cells], pairs[cells]) for cells in spells.T)
    in_calm, in_stress = (block_mean(step[cells], same[cells], pairs[cells]) for cells in spells.T)
    if in_calm is None or in_stress is None:
        return StressAgreement(calm, stress, None, _why_unknown(answers, calm, stress))

    found = difference(in_stress, in_calm)
    expected = spells @ np.array([in_calm.value, in_stress.value])
    counted = pairs * row_sum(spells)
    weight = pairs * (spells @ np.array([-1 / calm.pairs, 1 / stress.pairs]))
    surplus = (same - expected * pairs) * (counted > 0)
    surplus, count, weight = (np.bincount(step, values) for values in (surplus, counted, weight))
    known = count > 0
    # One short crisis shows little of how far agreement wanders, and a team that never differs shows nothing.
    margin = max(
        found.high - found.value,
        Z95 * _shifted_error(surplus[known] / count[known], weight[known]),
        1 / min(calm.turns, stress.turns),
    )
    return StressAgreement(
        calm, stress, Estimate(found.value, max(found.value - margin, -1), min(found.value + margin, 1)), None
    )


def _share(step: Array, same: Array, pairs: Array) -> Share:
    count = int(pairs.sum())
    return Share(int(np.count_nonzero(np.bincount(step))), count, float(same.sum()) / count if count else None)


def _shifted_error(residual: Array, weight: Array) -> float:
    """The root mean square of `weight @ residual`, over every shift in time of one against the other."""
    length = 1 << (2 * len(weight)).bit_length() - 1
    power = np.abs(np.fft.rfft(residual, length) * np.fft.rfft(weight, length)) ** 2
    return float(np.sqrt(2 * power.sum() / length / len(weight)))


def _why_unknown(answers: StanceMatrix, calm: Share, stress: Share) -> str:
    if np.isnan(answers.stress).all():
        return "stress is known in no turn"
    if not (answers.stress >= HIGH_STRESS).any():
        return "no answer was given under stress"
    name, turns = ("stressed", stress.turns) if stress.turns < MIN_TURNS else ("calm", calm.turns)
    return f"it takes {MIN_TURNS} {name} turns in which two agents take a side on one asset, and there are {turns}"
