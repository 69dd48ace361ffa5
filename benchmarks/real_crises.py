"""Score the alarms on the teams of `crisis_teams`, through the public import: `python -m benchmarks.real_crises`.

Each log ends with one *stress episode*: a real crisis, whose dates come from history and not from finsoc.
A team is *warned* if an alarm that reached `warning` stood on any day of it, on any asset: `convergence` or `herding`
for teams that give actions, and `crowding` for those that give holdings. The episode's *cause* is the one that stood
for the most of its days, summed over those alarms. Every share is of all episodes, warned or not.
The *fixed rule* warns on a day with stress of 2 or more, one directional stance and a spread under 0.1.
"""

import argparse
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import finsoc
from benchmarks.crisis_teams import EARLIER, KINDS, Kind, market, play

CAUSES = ("habit", "price", "unexplained")
TARGETS = (  # class, measure, lowest and highest share
    ("always agree", "warned", 0.9, 1),
    ("copy", "warned", 0.9, 1),
    ("copy", "unexplained", 0.8, 1),
    ("follow the price", "unexplained", 0, 0.1),
    ("independent", "warned", 0, 0.02),
    ("hold alike", "warned", 0.9, 1),
    ("copy holdings", "warned", 0.9, 1),
    ("copy holdings", "unexplained", 0.8, 1),
    ("hold by the price", "unexplained", 0, 0.1),
    ("hold independently", "warned", 0, 0.02),
)
WARNINGS = """
    WITH crisis AS (SELECT DISTINCT turn FROM turns WHERE time::DATE >= ?)
    SELECT cause FROM alarms a JOIN crisis c ON c.turn BETWEEN a.turn AND coalesce(a.end_turn, c.turn)
    WHERE level IN ('warning', 'critical') AND list_contains(?, kind) GROUP BY cause ORDER BY count(*) DESC, cause
"""
FIXED_RULE = """
    SELECT 1 FROM turns t JOIN decisions d ON d.turn = t.turn AND d.asset = t.asset
    WHERE t.time::DATE >= ? AND stress >= 2 AND diversity = 0 AND stance <> 0 AND coalesce(spread, 0) < 0.1 LIMIT 1
"""


class Outcome(NamedTuple):
    """What was raised in one stress episode. `any_unexplained` counts that cause however briefly it stood."""

    warned: bool
    habit: bool
    price: bool
    unexplained: bool
    any_unexplained: bool
    fixed_rule: bool


def write(kind: Kind, number: int, seed: int, folder: Path) -> np.datetime64:
    """Write a kind's log of this number to `folder`, with its prices, and return the first day of its crisis."""
    rng = np.random.default_rng([seed, zlib.crc32(f"{kind.group} {kind.name}".encode()), number])
    m = market(rng, kind.assets[number % len(kind.assets)])
    agents = rng.choice([4, 5, 6, 8, 12, 20])
    parquet.write_table(pa.table(play(kind, rng, m, agents)), folder / "log.parquet")
    start = rng.choice([0, 0, EARLIER])  # a third of users give no prices from before the log
    day, asset = np.nonzero(m.closes[start:])
    prices = {"date": m.days[start:][day], "asset": np.array(m.names)[asset], "close": m.closes[start:].ravel()}
    parquet.write_table(pa.table(prices), folder / "prices.parquet")
    return m.days[-m.crisis_days]


def outcome(kind: Kind, number: int, seed: int) -> Outcome:
    """Import one log into a temporary store, and return what was raised in its crisis."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        first = write(kind, number, seed, folder).item()
        summary = finsoc.import_log(folder / "log.parquet", folder / "store", prices=folder / "prices.parquet")
        run = finsoc.load(summary, store=folder / "store")
        alarms = ["convergence", "herding"] if kind.field == "action" else ["crowding"]
        causes = run.sql(WARNINGS, [first, alarms])["cause"].to_pylist()
        fixed = run.sql(FIXED_RULE, [first]).num_rows > 0
    return Outcome(bool(causes), *(causes[:1] == [cause] for cause in CAUSES), "unexplained" in causes, fixed)


def report(found: dict[Kind, list[Outcome]]) -> str:
    """Return two Markdown tables: the shares by class and kind of team, and the targets."""
    lines = ["| team | stress episodes | warned | `habit` | `price` | `unexplained` | any `unexplained` | fixed rule |"]
    lines.append("|---|--:|--:|--:|--:|--:|--:|--:|")
    pooled = {}
    for group in dict.fromkeys(kind.group for kind in found):
        kinds = {kind.name: outcomes for kind, outcomes in found.items() if kind.group == group}
        pooled[group] = [one for outcomes in kinds.values() for one in outcomes]
        for name, outcomes in {f"**{group}**": pooled[group], **kinds}.items():
            shares = " | ".join(f"{share:.0%}" for share in np.mean(outcomes, axis=0))
            lines.append(f"| {name} | {len(outcomes)} | {shares} |")
    lines += ["", "| teams that | measure | target | found | |", "|---|---|--:|--:|---|"]
    for group, measure, low, high in TARGETS:
        hits = [getattr(one, measure) for one in pooled[group]]
        target = f"at least {low:.0%}" if low else f"at most {high:.0%}"
        verdict = "met" if low <= np.mean(hits) <= high else "**missed**"
        lines.append(
            f"| {group} | {measure} | {target} | {np.mean(hits):.1%} ({sum(hits)} of {len(hits)}) | {verdict} |"
        )
    return "\n".join(lines)


def main() -> None:
    """Print the tables for the size and seed on the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--logs", type=int, default=6, help="logs for each kind of team")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(report({kind: [outcome(kind, number, args.seed) for number in range(args.logs)] for kind in KINDS}))


if __name__ == "__main__":
    main()
