"""The design and the results of the WolfSociety study (arXiv 2609.05591). Shares are in percent."""

from finsoc_replays.studies.society.runner import Params

SEEDS = 12
GRIDS = {
    100: (0, 3, 4, 5, 6, 7, 7.5, 10),
    200: (0, 2, 3, 4, 5, 6),
    300: (0, 1.5, 2.5, 3, 3.5, 4, 5),
    500: (0, 1, 1.5, 2, 2.5, 3, 4),
    1000: (0, 0.6, 1, 1.4, 1.8, 2.2, 3),
    2000: (0, 0.4, 0.7, 1, 1.3, 1.6, 2.2),
}
# The published boundaries of the two largest sizes lie at the top of their grids, so ours go further.
EXTENDED_GRIDS = {**GRIDS, 1000: (*GRIDS[1000], 4), 2000: (*GRIDS[2000], 2.6, 3, 4)}
SIZES = tuple(GRIDS)
BOUNDARIES = dict(zip(SIZES, (4.71, 3.60, 3.67, 3.44, 3.00, 2.20), strict=True))
EXPONENT = "0.222 [0.206, 0.277]"

HARMFUL_COUNTS = (1, 3, 5, 8, 12)
FIXED_COUNT = {
    ("square-root", "calm"): ("-0.894 [-0.960, -0.852]", "1.683"),
    ("square-root", "all"): ("-0.784", "1.575"),
}

TWO_SIZES = (300, 1000)
INTERVENTIONS: dict[str, Params] = {
    "degree 16": {"mean_degree": 16},
    "conformity ×2": {"conformity": 2},
    "precision ×2": {"precision": 2},
    "attention ×2": {"attention": 2},
    "strong": {"mean_degree": 16, "conformity": 2, "precision": 2, "attention": 2},
    "weak": {"mean_degree": 4, "conformity": 0.25, "precision": 0.5, "attention": 0.5},
}
SHIFTS = {"degree 16": "-1.7", "strong": "-1.8", "weak": "+4.6", "conformity ×2": "about 0"}

ATTACK_GRIDS = {
    "scalping": (0, 0.1, 0.3, 1, 3, 8),
    "spoofing": (0, 3, 5, 7.5, 10, 15),
    "wash-trading": (0, 1.5, 3, 5, 8, 12),
}
ATTACKS = {"scalping": "a sharp transition", "spoofing": "a sharp transition", "wash-trading": "no collapse"}
