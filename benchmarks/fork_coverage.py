"""How often the 95% interval of `fork --repeats` holds the effect over many pairs. Prints the manual's table."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

import finsoc
from finsoc_replays.stats.contrasts import paired_interval

SIZES, TRIALS = (5, 10, 20, 100), 400
OTHER, WITHOUT_SUCCESS = "other outcomes of funding worlds", "outcomes of markets and billing"
FORKS: list[tuple[str, str | None, int, dict[str, Any]]] = [
    ("bank-run", None, 1500, {"at": 1, "commit": 0.2}),
    ("bank-run", "coalition", 1500, {"at": 2, "changes": {"params.cash": 1.4}}),
    ("bank-run", "paid", 1500, {"at": 1, "force": {"7": 100}}),
    ("bank-run", "agreement", 1500, {"at": 1, "changes": {"params.regime": "contraction"}}),
    ("rollover", "coalition", 1500, {"at": 1, "commit": 0.15}),
    ("rollover", None, 1500, {"at": 2, "changes": {"mechanism": "paid"}}),
    ("bank-run", "coalition", 1500, {"at": 1, "commit": 0.1}),
    ("bank-run", None, 1500, {"at": 1, "commit": 0.35}),
    ("rollover", None, 1500, {"at": 1, "commit": 0.4}),
    ("crowdfunding", None, 1500, {"at": 1, "commit": 0.05}),
    ("crowdfunding", None, 1500, {"at": 1, "changes": {"mechanism": "coalition"}}),
    ("market", None, 400, {"at": 20, "changes": {"params.impact": 0.1}}),
    ("market-misled", None, 400, {"at": 5, "force": {"1": "buy,quantity=10"}}),
    ("billing", None, 400, {"at": 1, "force": {"2": "lower"}}),
]


def populations() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """For each outcome of each fork: its kind, and its values in the control and in the branch."""
    with tempfile.TemporaryDirectory() as store:
        for scenario, mechanism, repeats, change in FORKS:
            run = finsoc.run(scenario, episodes=1, seed=16, mechanism=mechanism, store=store)
            fork = finsoc.fork(run, repeats=repeats, **change)
            ends = fork.episodes.sort_by("episode")
            for effect in fork.effects:
                branch, control = ends[effect.outcome].cast("float64").to_numpy().reshape(-1, 2).T
                if effect.pairs == repeats and np.ptp(branch - control) > 1e-9:
                    other = OTHER if fork.effects[0].outcome == "success" else WITHOUT_SUCCESS
                    yield "success" if effect.outcome == "success" else other, control, branch


def coverage(kind: str, control: np.ndarray, branch: np.ndarray, size: int) -> float:
    truth, samples = (branch - control).mean(), np.random.default_rng(size).integers(len(control), size=(TRIALS, size))
    intervals = [paired_interval(control[sample], branch[sample], kind == "success") for sample in samples]
    covered = [low <= truth <= high for low, high in filter(None, intervals)]
    return float(np.mean(covered)) if covered else np.nan


def main() -> None:
    found = list(populations())
    print("| pairs | " + " | ".join(map(str, SIZES)) + " |\n" + "|---" * (1 + len(SIZES)) + "|")
    for name in ("success", WITHOUT_SUCCESS, OTHER):
        covered = np.array([[coverage(*one, size) for size in SIZES] for one in found if one[0] == name])
        cells = [f"{np.nanmean(column):.0%} ({np.nanmin(column):.0%})" for column in covered.T]
        print(f"| {name} ({len(covered)} cases) | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
