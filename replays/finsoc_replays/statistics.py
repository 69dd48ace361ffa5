"""Intervals that every analysis shares."""

from dataclasses import dataclass
from math import sqrt

Z95 = 1.959963984540054


def student(freedom: int) -> float:
    """How many standard errors a 95% interval of a mean reaches."""
    if freedom > 5:
        # Cornish and Fisher's expansion is within 0.1% here, and spares every run scipy's start-up.
        z = Z95
        terms = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
        return z + sum(term / freedom**power for power, term in enumerate(terms, 1))
    return (12.706, 4.303, 3.182, 2.776, 2.571)[freedom - 1]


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
