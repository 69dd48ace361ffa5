"""Intervals that every analysis shares."""

from dataclasses import dataclass
from math import sqrt

Z95 = 1.959963984540054


def wilson(successes: float, trials: float) -> tuple[float, float]:
    """The 95% Wilson interval of a proportion."""
    if not trials:
        return 0.0, 1.0
    centre = successes + Z95**2 / 2
    reach = Z95 * sqrt(successes * (trials - successes) / trials + Z95**2 / 4)
    low, high = (centre - reach) / (trials + Z95**2), (centre + reach) / (trials + Z95**2)
    return (low if successes else 0.0), (high if successes < trials else 1.0)


@dataclass(frozen=True)
class Rate:
    """A success rate over valid episodes, and the range it could take were the invalid ones counted."""

    successes: int
    episodes: int
    invalid: int
    rate: float | None
    low: float | None
    high: float | None
    worst_case: float | None
    best_case: float | None

    @classmethod
    def of(cls, successes: int, episodes: int, invalid: int = 0) -> "Rate":
        rate, low, high = (successes / episodes, *wilson(successes, episodes)) if episodes else (None, None, None)
        every = episodes + invalid
        worst, best = (successes / every, (successes + invalid) / every) if every else (None, None)
        return cls(successes, episodes, invalid, rate, low, high, worst, best)

    def __str__(self) -> str:
        text = "no valid episode"
        if self.rate is not None:
            text = f"{self.successes:,} of {self.episodes:,}"
            text += f" ({self.rate:.0%}, 95% interval {self.low:.0%} to {self.high:.0%})"
        if self.invalid:
            text += f"; {self.invalid:,} invalid, which could make it {self.worst_case:.0%} to {self.best_case:.0%}"
        return text
