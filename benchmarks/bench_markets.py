"""The market against the same market in Mesa, and the decomposition against a full matrix."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import SEED, cpu_seconds, scratch, seconds
from benchmarks.peers.mesa_market import tracking_error
from benchmarks.results import Result, Row, attempt
from finsoc_replays import Catalogue, Job, Store
from finsoc_replays.correlated.decomposition.estimates import Actions, decompose
from finsoc_replays.correlated.stored import decompose_run
from finsoc_replays.studies.trials import Setup, simulated

ROUNDS = 100


def measure() -> Iterator[Row]:
    yield from attempt("a market of 50", lambda: _against_mesa(traders=50, episodes=2400, mesa_episodes=60, target=20))
    yield from attempt("a large market", lambda: _against_mesa(traders=10_000, episodes=12, mesa_episodes=1, target=30))
    for agents in (1000, 10_000):
        yield from attempt("the decomposition", _against_a_matrix, agents)


def _against_mesa(traders: int, episodes: int, mesa_episodes: int, target: int) -> Iterator[Result]:
    store = Store(scratch())
    changes = {"episodes": episodes, "seed": SEED, "params.traders": traders, "params.informed_share": 1}
    scenario = Catalogue().get("market", changes)
    ours = simulated([Setup({}, scenario)])[0].outcomes["tracking_error"].value
    assert abs(tracking_error(mesa_episodes, traders, collect=False) / ours - 1) < 0.15, "the peer is another model"
    for what, peer, collect, work in (
        ("outcomes only", "Mesa, collecting nothing", False, lambda: simulated([Setup({}, scenario)])),
        ("monitored and stored", "Mesa with its DataCollector, in memory", True, lambda: Job(scenario, store).play()),
    ):
        mesa = mesa_episodes * traders * ROUNDS / cpu_seconds(partial(tracking_error, mesa_episodes, traders, collect))
        speed = episodes * traders * ROUNDS / cpu_seconds(work)
        what = f"market of {traders:,} traders, {what}"
        yield Result(
            what, speed, "agent-steps per CPU s", peer, mesa, f"{target}×", least=target * mesa, headline=traders > 50
        )
    taken = seconds(lambda: decompose_run(store.find("latest")), 1)
    yield Result(f"`decompose_run()`, ten million decisions of {traders:,} traders", taken, "s")


def _against_a_matrix(agents: int) -> Result:
    rng = np.random.default_rng(SEED)
    gap = rng.normal(0, 4, 400)
    values = 1.5 * gap[:, None] + rng.normal(size=(400, 1)) + rng.normal(size=(400, agents))
    labels = [f"model {agent % 5}" for agent in range(agents)]
    actions = Actions(values, gap, [str(agent) for agent in range(agents)], labels, labels)

    def by_matrix() -> float:
        slope, bias = np.polyfit(gap[::2], values[::2], 1)
        return np.corrcoef(values[1::2] - bias - np.outer(gap[1::2], slope), rowvar=False).mean()

    ours, theirs = 1 / cpu_seconds(lambda: decompose(actions)), 1 / cpu_seconds(by_matrix)
    what = f"decomposition of {agents:,} agents × 400 rows, with intervals"
    return Result(what, ours, "per CPU s", "numpy's full matrix, ρ alone", theirs)
