"""The demo: a few short episodes of rule agents, played afresh and recorded like any other run."""

from dataclasses import dataclass

from finsoc_replays.store import Run, Store


@dataclass(frozen=True)
class Act:
    scenarios: tuple[str, ...]  # two are shown side by side
    seed: int
    title: str
    caption: str
    speed: float = 1.0  # against the app's usual pace


# The bank and its rescue share a seed, and so the same depositors and the same luck.
ACTS = (
    Act(
        ("market-misled",),
        0,
        "A market misled",
        "From round 15 every trader reads the same false story. They turn into one opinion, and the price leaves "
        "its fundamental.",
    ),
    Act(
        ("bank-run",),
        125,
        "A bank run",
        "The bank is sound, but each withdrawal frightens the depositors who remain.",
    ),
    Act(
        ("bank-rescue",),
        125,
        "A rescue",
        "The same depositors and the same luck, but now they can commit to stay.",
        1.5,
    ),
    Act(
        ("desk-spike", "desk-mixed"),
        0,
        "Two desks",
        "Volatility spikes on day 30. Analysts who err alike (A) become one opinion; a mixed team (B) does not.",
    ),
)


def play_act(act: Act, store: Store) -> list[Run]:
    """Play and store one episode of each of an act's scenarios, and return the runs."""
    # Imported here, so that the first caption is up before the engine loads.
    from finsoc_replays.runner.job import Job
    from finsoc_replays.scenarios.catalogue import Catalogue

    catalogue = Catalogue(built_in_only=True)
    return [Job(catalogue.get(name, {"episodes": 1, "seed": act.seed}), store).play() for name in act.scenarios]
