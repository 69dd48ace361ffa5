"""The scales of a log's confidence and stress."""

from collections import Counter

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.monitor.stress import HIGH_STRESS
from finsoc_replays.files.limits import MOST_AGENTS

TOPS = np.array([1.0, 10.0, 100.0])
STRESS_SAMPLE = 200_000
THINNING = 11  # a prime, so that a sample seldom falls in step with the agents or the assets


class ConfidenceScales:
    """One scale for each agent: out of 1, 10 or 100, wherever most of its values lie."""

    def __init__(self, declared: float | None) -> None:
        self._declared, self._agents = declared, 0
        self._counts = np.zeros((MOST_AGENTS, len(TOPS)), np.int64)
        self._fractions = np.zeros(MOST_AGENTS, bool)  # whether it writes values such as 7.5
        self._bare = np.zeros(MOST_AGENTS, bool)
        self._with_own_scale, self._highest = False, 0.0
        self.misfits: Counter[str] = Counter()

    def learn(self, agent: Array, values: Array, shares: Bools) -> None:
        self._agents = max(self._agents, int(agent.max(initial=-1)) + 1)
        self._with_own_scale |= bool(shares.any())
        bare = ~shares & ~np.isnan(values)
        if not bare.all():
            agent, values = agent[bare], values[bare]
        self._bare[np.flatnonzero(np.bincount(agent))] = True
        self._highest = values.max(initial=self._highest)
        telling = (values > 0) & (values != 1) & (values <= TOPS[-1])
        cells = agent * len(TOPS) + (values > TOPS[0]) + (values > TOPS[1])
        np.add.at(self._counts.reshape(-1), cells.compress(telling), 1)
        self._fractions[agent[(values > 1) & (values != np.floor(values))]] = True

    def renumber(self, new: Array) -> None:
        for kept in (self._counts, self._fractions, self._bare):
            kept[new] = kept[: len(new)].copy()

    def _tops(self) -> Array:
        if self._declared:
            return np.full(self._agents, self._declared)
        own = self._counts[: self._agents]
        counts = np.where(own.any(axis=1, keepdims=True), own, own.sum(axis=0))
        return np.where(counts.any(axis=1), TOPS[::-1][counts[:, ::-1].argmax(axis=1)], 1.0)

    def convictions(self, agent: Array, values: Array, shares: Bools) -> Array:
        """From 0 to 1. A value off its agent's scale is a misfit, and unknown."""
        top = np.where(shares, 1.0, self._tops().take(agent))
        misfit = (values < 0) | (values > top)
        if not self._declared:  # 0.8 among whole marks out of 10
            misfit |= (top > 1) & (values > 0) & (values < 1) & ~self._fractions.take(agent)
        for kind, form in ((~shares, "g"), (shares, ".0%")):
            for value, count in zip(*np.unique(values[misfit & kind], return_counts=True), strict=True):
                self.name_misfit(format(value, form), int(count))
        return np.where(misfit, np.nan, values / top)

    def may_be_out_of_five(self) -> bool:
        return not self._declared and self._highest <= 5 and bool((self._tops() == 10).any())

    def name_misfit(self, text: str, count: int) -> None:
        self.misfits[text if text in self.misfits or len(self.misfits) < 100 else "others"] += count

    def explained(self, agents: list[str]) -> str:
        by_top: dict[float, list[str]] = {}
        for name, top, bare in zip(agents, self._tops().tolist(), self._bare, strict=False):
            if bare:
                by_top.setdefault(top, []).append(name)
        ways = [
            f"0 to {top:g}" + (f" for {', '.join(names[:8])}{', …' * (len(names) > 8)}" if len(by_top) > 1 else "")
            for top, names in sorted(by_top.items())
        ]
        if self._with_own_scale:
            ways.append("percentages and fractions as written")
        return "; ".join(ways) or f"none {'read' if self.misfits else 'given'}, so agreement is judged by stance alone"


class StressScale:
    """Turns the user's stress into a multiple of normal."""

    def __init__(self, high: float | None) -> None:
        self._high = high
        self._sample = np.empty(0)  # every so many of all the values
        self._seen, self._stride = 0, 1
        self._lowest, self._highest = np.inf, -np.inf

    def learn(self, values: Array) -> None:
        if len(known := values[~np.isnan(values)]):
            self._lowest, self._highest = known.min(initial=self._lowest), known.max(initial=self._highest)
            self._sample = np.concatenate([self._sample, known[-self._seen % self._stride :: self._stride]])
            self._seen += len(known)
            while len(self._sample) > STRESS_SAMPLE:
                self._sample, self._stride = self._sample[::THINNING], self._stride * THINNING

    def _reading(self) -> tuple[float, str]:
        if self._high:
            return self._high, "as you set it"
        if self._highest <= 1 and self._lowest < 1:
            return 0.5, "a flag or a share"
        if (median := float(np.median(self._sample))) >= 5:
            return HIGH_STRESS * median, f"an index with a median of {median:.3g}"
        return HIGH_STRESS, "a multiple of normal"

    def multiples(self, values: Array) -> Array:
        return values * (HIGH_STRESS / self._reading()[0]) if len(self._sample) else values

    def explained(self) -> str | None:
        if not len(self._sample):
            return None
        high, kind = self._reading()
        return f"from its column, {kind}: high from {high:.3g}"
