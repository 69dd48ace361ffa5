"""How often stress is high in known crises and in calm years, on real daily prices and simulated minute bars.

Run `python -m benchmarks.stress_table` for the tables in docs/reference/accuracy.md.
"""

import numpy as np

from benchmarks.price_histories import SHARES, history
from finsoc_engine.monitor import LogMonitor
from finsoc_engine.monitor.stress import HIGH_STRESS

SESSION = 390  # minutes
# The label, the series, the first day that the monitor sees, and the period that is counted.
TUNED_ON = (
    ("S&P 500, November 2008 to March 2009", ("sp500",), "1999", "2008-11", "2009-04"),
    ("the same, with no prices before May 2008", ("sp500",), "2008-05", "2008-11", "2009-04"),
    ("the same, with no prices before July 2008", ("sp500",), "2008-07", "2008-11", "2009-04"),
    ("S&P 500, 5 to 12 February 2018", ("sp500",), "1999", "2018-02-05", "2018-02-13"),
    ("S&P 500, 2017 (calm)", ("sp500",), "1999", "2017", "2018"),
    ("the same, with no earlier prices", ("sp500",), "2017", "2017", "2018"),
)
HELD_OUT = (
    ("S&P 500, 24 February to April 2020", ("sp500_long",), "1990", "2020-02-24", "2020-05"),
    ("the same, with no prices before 2020", ("sp500_long",), "2020", "2020-02-24", "2020-05"),
    ("S&P 500, 1993 to 1995 (calm)", ("sp500_long",), "1990", "1993", "1996"),
    ("S&P 500, 2021 (calm)", ("sp500_long",), "1990", "2021", "2022"),
    ("Nasdaq, April 2000 to April 2001, with prices from 1999", ("nasdaq",), "1999", "2000-04", "2001-05"),
    ("Nasdaq, 2004 to 2006 (calm)", ("nasdaq",), "1999", "2004", "2007"),
    ("oil, August 1990 to January 1991", ("oil",), "1986", "1990-08", "1991-02"),
    ("oil, October 2008 to March 2009", ("oil",), "1986", "2008-10", "2009-04"),
    ("oil, December 2014 to March 2015", ("oil",), "1986", "2014-12", "2015-04"),
    ("oil, 2013 (calm)", ("oil",), "1986", "2013", "2014"),
    ("20 shares, October 2008 to March 2009", SHARES, "1990", "2008-10", "2009-04"),
    ("20 shares, March and April 2020", SHARES, "1990", "2020-03", "2020-05"),
    ("20 shares, 2017 (calm)", SHARES, "1990", "2017", "2018"),
)


def stress_of(times: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """Return the stress in each turn of a log that has these times and overall prices."""
    nobody = dict.fromkeys(("turn", "agent", "status", "stance"), np.zeros(1, int))
    turns = {"turn": np.arange(len(times)) + 1, "time": times.astype("datetime64[us]"), "price": prices}
    return LogMonitor().read(nobody | {"turn": np.ones(1, int)}, turns)["turns"]["stress"]


def stressed_share(names: tuple[str, ...], first: str, start: str, stop: str) -> float:
    """Return the share of the days from `start` to before `stop` on which stress is high, over some series."""
    series = (history(name, first, stop) for name in names)
    return float(np.mean([stress_of(*one)[one.days >= np.datetime64(start)] >= HIGH_STRESS for one in series]))


def falls_caught(name: str, size: float, start: str = "1900") -> tuple[int, int]:
    """Return how many daily falls of over `size`, as log returns, are stress on their day, and how many there are."""
    days, closes = history(name)
    fell = (np.diff(np.log(closes)) < -size) & (days[1:] >= np.datetime64(start))
    return int((stress_of(days, closes)[1:][fell] >= HIGH_STRESS).sum()), int(fell.sum())


def minute_bars(seed: int, daily: float, turbulence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Simulate a share's times and prices, shaped like `turbulence`: (days, SESSION) multiples of its volatility.

    It has fat tails, a busy open and close, a quarter of its variance overnight, a bid-ask bounce and whole cents.
    """
    rng, minute = np.random.default_rng(seed), np.arange(SESSION)
    pattern = 1 + 3 * np.exp(-minute / 20) + 0.8 * np.exp((minute - SESSION) / 25)
    pattern[0] = np.sqrt((pattern[1:] ** 2).sum() / 3)
    moves = rng.standard_t(5, turbulence.shape) * np.sqrt(0.6) * turbulence * daily * pattern / np.linalg.norm(pattern)
    prices = 100 * np.exp(moves.cumsum() + rng.choice([-1, 1], moves.size) * daily / 50)
    days = np.busday_offset("2026-01-05", np.arange(len(moves)))
    return days[:, None] + np.timedelta64(1, "m") * (870 + minute), prices.round(2).reshape(moves.shape)


def intraday(daily: float, bar: int, calm_days: int = 20, seeds: int = 10) -> list[float]:
    """Return the share of bars of `bar` minutes with high stress: in calm, in 10 days at 4 times the volatility,
    and from 20 days after those. Bars whose stress is unknown are left out."""
    turbulence, found = np.ones((calm_days + 40, SESSION)), []
    turbulence[calm_days : calm_days + 10] = 4
    for seed in range(seeds):
        times, prices = (values[:, ::bar] for values in minute_bars(seed, daily, turbulence))
        found.append(stress_of(times.ravel(), prices.ravel()).reshape(times.shape))
    parts = np.split(np.array(found), [calm_days, calm_days + 10, calm_days + 30], axis=1)
    return [float((part[~np.isnan(part)] >= HIGH_STRESS).mean()) for part in (parts[0], parts[1], parts[3])]


def tables() -> str:
    """Return both tables as Markdown."""
    lines = ["| real daily closes | stress is high | used for tuning |", "|---|--:|---|"]
    falls = [("S&P 500, falls over 4%, 1999 to 2018", falls_caught("sp500", 0.04), "yes")]
    falls.append(("S&P 500, falls over 4%, 2019 to 2022", falls_caught("sp500_long", 0.04, "2019"), "no"))
    falls.append(("Nasdaq, falls over 6%", falls_caught("nasdaq", 0.06), "no"))
    falls.append(("oil, falls over 10%", falls_caught("oil", 0.1), "no"))
    falls.append(("20 shares, falls over 15%", np.sum([falls_caught(name, 0.15) for name in SHARES], axis=0), "no"))
    lines += [f"| {label} | {caught} of {count} | {tuned} |" for label, (caught, count), tuned in falls]
    for cases, tuned in (TUNED_ON, "yes"), (HELD_OUT, "no"):
        lines += [f"| {label} | {stressed_share(*case):.0%} of days | {tuned} |" for label, *case in cases]
    lines += ["", "| simulated bars | 20 calm days | 10 days at 4× | 20 days later |", "|---|--:|--:|--:|"]
    for label, bar in ("1 minute", 1), ("5 minutes", 5), ("1 hour", 60):
        for daily in 0.008, 0.03:
            shares = " | ".join(f"{share:.0%}" for share in intraday(daily, bar))
            lines.append(f"| {label}, {daily:.1%} a day | {shares} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(tables())
