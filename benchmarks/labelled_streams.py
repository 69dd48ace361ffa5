"""Simulated teams with one stress window each, half of them holding a planted convergence.

Run `python -m benchmarks.labelled_streams` for the table in docs/reference/accuracy.md.
"""

import sys
from dataclasses import dataclass

import numpy as np

from finsoc_engine.description import Description
from finsoc_engine.monitor import ABSENT, Block, Monitor

WINDOW, PLANTED, AFTER = 12, 8, 3  # turns


@dataclass(frozen=True)
class Team:
    name: str
    mix: tuple[float, float, float] = (1 / 3, 1 / 3, 1 / 3)  # bearish, neutral, bullish; each agent varies about it
    stickiness: float = 0.0  # the chance of repeating the last stance without a new draw
    convictions: tuple[float, ...] | None = tuple(np.linspace(0.3, 0.9, 13))
    missing: float = 0.0
    copying: str = "never"  # or "in calm" or "always": when all take the first agent's stance


@dataclass(frozen=True)
class Settings:
    seed: int
    sizes: tuple[int, ...]
    history: tuple[int, ...]  # calm turns before the window
    turbulence: float  # volatility in the window, as a multiple of calm
    following: float  # the chance that an agent takes the planted stance in a planted turn
    teams: tuple[Team, ...]


TUNING = Settings(
    seed=1,
    sizes=(3, 4, 6, 12, 40),
    history=(60, 30, 100),
    turbulence=5,
    following=0.95,
    teams=(
        Team("even"),
        Team("hold-heavy", mix=(0.15, 0.7, 0.15)),
        Team("skewed", mix=(0.1, 0.2, 0.7)),
        Team("sticky", stickiness=0.7),
        Team("skewed and sticky", mix=(0.2, 0.2, 0.6), stickiness=0.5),
        Team("narrow confidence", convictions=(0.7, 0.8)),
        Team("no confidence", convictions=None),
        Team("missing answers", missing=0.1),
        Team("agrees in calm", copying="in calm"),
        Team("has always agreed", stickiness=0.4, copying="always"),
    ),
)
# Tune on TUNING alone. Whoever changes the monitor after looking at these must choose new ones.
HELD_OUT = Settings(
    seed=27182,
    sizes=(3, 5, 7, 16, 50),
    history=(25, 45, 70, 140),
    turbulence=4.4,
    following=0.955,
    teams=(
        Team("even", mix=(0.32, 0.31, 0.37)),
        Team("hold-heavy", mix=(0.14, 0.76, 0.1)),
        Team("skewed", mix=(0.13, 0.14, 0.73)),
        Team("sticky", mix=(0.35, 0.3, 0.35), stickiness=0.76),
        Team("skewed and sticky", mix=(0.64, 0.22, 0.14), stickiness=0.48),
        Team("narrow confidence", mix=(0.45, 0.28, 0.27), convictions=(0.75, 0.8, 0.85, 0.9)),
        Team("no confidence", mix=(0.3, 0.28, 0.42), convictions=None),
        Team("missing answers", mix=(0.44, 0.26, 0.3), missing=0.15),
        Team("agrees in calm", stickiness=0.25, copying="in calm"),
        Team("has always agreed", mix=(0.44, 0.22, 0.34), stickiness=0.5, copying="always"),
    ),
)


@dataclass(frozen=True)
class Score:
    delays: np.ndarray  # per planted episode, the turns until the first warning; infinite if there was none
    false_alarms: np.ndarray  # per window with nothing planted
    fixed_caught: np.ndarray
    fixed_false_alarms: np.ndarray

    @classmethod
    def pooled(cls, scores: list["Score"]) -> "Score":
        return cls(*(np.concatenate([getattr(score, name) for score in scores]) for name in cls.__annotations__))

    @property
    def caught(self) -> float:
        return float(np.isfinite(self.delays).mean())

    @property
    def delay(self) -> float:
        return float(np.median(self.delays[np.isfinite(self.delays)]))


def independent_stances(rng: np.random.Generator, team: Team, shape: tuple[int, int, int]) -> np.ndarray:
    edges = rng.dirichlet(40 * np.array(team.mix), (shape[0], 1, shape[2])).cumsum(axis=-1)
    draw = rng.random(shape)
    stance = (draw > edges[..., 0]).astype(np.int8) + (draw > edges[..., 1]) - 1
    drawn_at = np.arange(shape[1])[:, None] * (rng.random(shape) >= team.stickiness)
    return np.take_along_axis(stance, np.maximum.accumulate(drawn_at, axis=1), axis=1)


def labelled(
    rng: np.random.Generator, settings: Settings, team: Team, agents: int, history: int, streams: int
) -> tuple[Block, np.ndarray]:
    """A block whose stress must be read from its prices, and where a convergence was planted in it."""
    shape = (streams, history + WINDOW + AFTER, agents)
    turn, stance = np.arange(shape[1]), independent_stances(rng, team, shape)
    copied = {"never": turn < 0, "in calm": turn < history, "always": turn >= 0}[team.copying]
    stance[:, copied] = stance[:, copied, :1]
    onset = history + rng.integers(0, WINDOW - PLANTED + 1, (streams, 1))
    # A team that always agrees has no window without convergence.
    chosen = np.arange(streams)[:, None] % (1 if team.copying == "always" else 2) == 0
    planted = chosen & (turn >= onset) & (turn < onset + PLANTED)
    follows = planted[..., None] & (rng.random(shape) < settings.following)
    stance = np.where(follows, rng.choice([-1, 1], (streams, 1, 1)), stance).astype(np.int8)

    conviction = None
    if team.convictions:
        scale, together = np.array(team.convictions), (planted | copied)[..., None]
        shared = rng.choice(scale, (*shape[:2], 1)) + rng.normal(0, 0.03, shape)
        nearest = scale[np.searchsorted((scale[1:] + scale[:-1]) / 2, shared)]
        conviction = np.where(together, nearest, rng.choice(scale, shape))
    stance[rng.random(shape) < team.missing] = ABSENT
    volatility = 0.006 * np.where((turn >= history) & (turn < history + WINDOW), settings.turbulence, 1)
    price = 100 * np.exp((rng.normal(size=shape[:2]) * volatility).cumsum(axis=1))
    return Block(stance, conviction, np.zeros(shape[:2], int), {"price": price}), planted


def judge(block: Block, planted: np.ndarray) -> Score:
    streams, turns, _ = block.stance.shape
    reading = Monitor(Description(title="Labelled")).read(block)
    alarms, signals = reading.alarms, reading.signals
    level = np.full((streams, turns), -1)
    rows = alarms["kind"] == "convergence"
    level[alarms["stream"][rows], alarms["turn"][rows] - 1] = alarms["level"][rows]
    changed_at = np.maximum.accumulate(np.arange(turns) * (level >= 0), axis=1)
    warned = np.take_along_axis(level, changed_at, axis=1) >= 2

    directional = (np.abs(block.stance) == 1).any(axis=2)
    fixed = (signals["stress"] >= 2) & (signals["diversity"] == 0) & directional & ~(signals["spread"] >= 0.1)
    has, window = planted.any(axis=1), slice(turns - WINDOW - AFTER, turns - AFTER)
    hit = (warned & planted)[has]
    delays = np.where(hit.any(axis=1), hit.argmax(axis=1) - planted[has].argmax(axis=1), np.inf)
    return Score(delays, warned[~has, window].any(1), (fixed & planted)[has].any(1), fixed[~has, window].any(1))


def scores(settings: Settings, streams: int = 200) -> dict[tuple[str, int], Score]:
    """By kind of team and size, over each length of history."""
    rng = np.random.default_rng(settings.seed)
    return {
        (team.name, agents): Score.pooled(
            [judge(*labelled(rng, settings, team, agents, history, streams)) for history in settings.history]
        )
        for team in settings.teams
        for agents in settings.sizes
    }


def table(found: dict[tuple[str, int], Score]) -> str:
    groups: dict[str, list[Score]] = {}
    for label in ("{0}", "{1} agents", "**all**"):
        for key, score in found.items():
            groups.setdefault(label.format(*key), []).append(score)
    lines = ["| team | caught | median delay | false alarms | fixed rule: caught | fixed rule: false alarms |"]
    lines.append("|---|--:|--:|--:|--:|--:|")
    for name, group in groups.items():
        one = Score.pooled(group)
        ours, theirs = (f"{x.mean():.1%}" if len(x) else "–" for x in (one.false_alarms, one.fixed_false_alarms))
        lines.append(
            f"| {name} | {one.caught:.1%} | {one.delay:.0f} | {ours} | {one.fixed_caught.mean():.1%} | {theirs} |"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    print(table(scores(TUNING if "--tuning" in sys.argv else HELD_OUT)))
