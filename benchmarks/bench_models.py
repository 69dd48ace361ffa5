"""Model calls through finsoc, recording included, against a bare asyncio loop on the same SDK and server.

finsoc calls the SDK's `post` where the peer calls `create`, which does more. So our own share of the CPU is somewhat
above the difference shown.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.harness import SEED, scratch
from benchmarks.loopback import served
from benchmarks.peers.sdk_loop import IN_FLIGHT, bare_loop
from benchmarks.results import Result
from finsoc_engine import Scenario
from finsoc_engine.llm.terms import Terms
from finsoc_replays import Job, Store

LATENCY, EPISODES = 0.2, 13
CALLS = EPISODES * 15 * 12  # nobody withdraws, so every episode is played in full


def scenario(provider: str, url: str, episodes: int) -> Scenario:
    llm = {"concurrency": IN_FLIGHT}
    return Scenario(world="bank-run", episodes=episodes, seed=SEED, model=f"{provider}:bench", base_url=url, llm=llm)


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Calls a second, and CPU milliseconds a call."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return CALLS / (time.perf_counter() - wall), (time.process_time() - cpu) * 1000 / CALLS


async def chat(situation: Any) -> dict[str, Any]:
    """Answers at once, with a message that nobody has sent before."""
    return {"probability": 0, "explanation": "It looks sound.", "message": f"I stay, as of {time.perf_counter()}."}


def talk_cpu(store: Store, **keys: Any) -> float:
    """CPU milliseconds for each call to a function, which leaves only finsoc's own."""
    played = Scenario(world="bank-run", episodes=EPISODES, seed=SEED, model="python:chat", **keys)
    return timed(Job(played, store, Terms(functions={"chat": chat})).play)[1]


def measure() -> Iterator[Result]:
    url, quick = served("calm", LATENCY), served("calm")
    store, terms = Store(scratch()), Terms(budget=1000, prices={"*": (1, 5)})
    for provider in ("openai", "anthropic"):
        Job(scenario(provider, quick, 1), store, terms).play()  # imports are paid before either side is timed
        bare_loop(provider, quick, IN_FLIGHT)()
        rate, cpu = timed(Job(scenario(provider, url, EPISODES), store, terms).play)
        bare_rate, bare_cpu = timed(bare_loop(provider, url, CALLS))
        what, peer = f"{provider}, 200 ms, 64 in flight", "bare SDK loop"
        yield Result(
            f"Model calls, {what}",
            rate,
            "calls/s",
            peer,
            bare_rate,
            "0.9×",
            least=0.9 * bare_rate,
            headline=provider == "openai",
        )
        yield Result(f"CPU a call, {what}", cpu, "ms", peer, bare_cpu, "under 1 ms more", most=bare_cpu + 1)
    talking, plain = talk_cpu(store, talk={}, llm={"memory": 3}), talk_cpu(store)
    yield Result(
        "CPU a call, 5 messages read and 3 turns remembered", talking, "ms", "no talk", plain, "under 1 ms", most=1
    )
