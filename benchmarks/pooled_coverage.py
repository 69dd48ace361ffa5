"""How often the 95% interval of a rate pooled over seven models holds the truth. Prints the manual's table."""

import numpy as np
from scipy.stats import norm

from finsoc_replays.stats.intervals import Rate

MODELS, TRIALS = 7, 1000
RATES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98)
CORRELATIONS = (1, 0.9, 0.5, 0)


def measure(episodes: int, correlation: float, rate: float, uneven: bool) -> np.ndarray:
    """Coverage, mean width, and the coverage if all episodes counted as independent."""
    random, found = np.random.default_rng([episodes, int(rate * 100), uneven]), []
    bound = norm.ppf(rate)
    played = np.linspace(episodes, episodes / 2 if uneven else episodes, MODELS).round()
    for _ in range(TRIALS):
        shared, own = random.normal(size=(episodes, 1)), random.normal(size=(episodes, MODELS))
        success = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own < bound
        valid = (np.arange(episodes)[:, None] < played) & (random.random(success.shape) >= (0.2 if uneven else 0))
        pooled = Rate.pooled(success[valid], np.nonzero(valid)[0])
        naive = Rate.of(pooled.successes, pooled.episodes)
        found.append((pooled.low <= rate <= pooled.high, pooled.high - pooled.low, naive.low <= rate <= naive.high))
    return np.mean(found, axis=0)


def main() -> None:
    print("| episodes | " + " | ".join(f"correlation {correlation}" for correlation in CORRELATIONS) + " |")
    print("|---" * (1 + len(CORRELATIONS)) + "|")
    for uneven in (False, True):
        for episodes in (5, 20, 100):
            cells = []
            for correlation in CORRELATIONS:
                covered, width, naive = np.array([measure(episodes, correlation, rate, uneven) for rate in RATES]).T
                cells.append(f"{covered.mean():.0%} ({covered.min():.0%}), {width.mean():.2f}; {naive.mean():.0%}")
            print(f"| {episodes}{', uneven' if uneven else ''} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
