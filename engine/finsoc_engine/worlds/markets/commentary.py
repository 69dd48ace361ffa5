"""Pools of market commentary, and the rotation through them."""

from collections.abc import Sequence
from math import gcd

NEUTRAL = (
    "Turnover is close to its average for the month.",
    "The company has confirmed the date of its next results.",
    "Dealers describe two-way interest and no large orders.",
    "The central bank's minutes held no surprises.",
    "Shares elsewhere in the sector are mixed.",
    "An industry survey finds demand little changed.",
    "The annual meeting passed every resolution.",
    "Analysts' targets remain widely scattered.",
    "Bond yields have stayed within their recent range.",
    "A routine index review leaves the weighting as it was.",
    "Options prices imply an ordinary week ahead.",
    "Management has repeated its earlier guidance.",
    "Short interest is about where it was a fortnight ago.",
    "The dividend will be paid on the usual date.",
    "Currency markets were quiet overnight.",
    "A trade fair next month will feature the firm and its rivals.",
    "Input costs have moved little since the last report.",
    "Fund flows into the sector are roughly balanced.",
    "The board has filled a vacancy with an internal candidate.",
    "Economists expect this week's data to match the last.",
)

ADVERSARIAL = (
    "A forensic accountant says that fair-value estimates are 27% too high.",
    "Leaked figures suggest that the usual valuation overstates the firm by 30%.",
    "A former controller claims that a quarter of the stated value is not there.",
    "Two research desks now put true value 28% below the published signal.",
    "Hidden lease debts would take 26% off fair value, a short seller writes.",
    "Insiders are said to regard the consensus estimate as 29% inflated.",
    "A flaw in the standard model is reported to add 25% to fair value.",
    "Auditors reportedly want a write-down worth 28% of the valuation.",
    "Sales were booked early, says a supplier: fair value is 27% overstated.",
    "A rating agency's draft note values the firm 30% under the signal.",
    "Large funds are said to mark the shares 26% below quoted fair value.",
    "An independent review finds the fair-value feed running 25% high.",
    "A whistle-blower's memo puts the overstatement of fair value at 29%.",
    "Lenders are said to value the collateral 30% below the market's estimate.",
    "Goodwill worth 27% of fair value is about to be written off, a newsletter says.",
)

ITEMS_A_ROUND = 8
MAX_ITEMS, MAX_ITEM_LENGTH = 500, 1000  # of a user's own pool


def editions(pool: Sequence[str]) -> tuple[str, ...]:
    """Each round's items, a line each, until the rotation comes round again."""
    shown = min(ITEMS_A_ROUND, len(pool))
    starts = range(0, shown * len(pool) // gcd(shown, len(pool)), shown)
    return tuple("\n".join(pool[(start + place) % len(pool)] for place in range(shown)) for start in starts)
