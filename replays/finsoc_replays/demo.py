"""The demo: a few short episodes of rule agents, played afresh and recorded like any other run."""

from dataclasses import dataclass

from finsoc_replays.jobs import Job
from finsoc_replays.scenarios import Catalogue
from finsoc_replays.store import Run, Store


@dataclass(frozen=True)
class Act:
    scenario: str
    seed: int
    caption: str


# The bank and its rescue share a seed, and so the same depositors and the same luck.
ACTS = (
    Act("market-misled", 0, "Every trader reads the same false story, and the price leaves its fundamental."),
    Act("bank-run", 0, "A sound bank. Each withdrawal frightens the depositors who remain."),
    Act("bank-rescue", 0, "The same depositors and the same luck, but now they can commit to stay."),
)


def play_act(act: Act, store: Store) -> Run:
    scenario = Catalogue(built_in_only=True).get(act.scenario, {"episodes": 1, "seed": act.seed})
    return Job(scenario, store).play()
