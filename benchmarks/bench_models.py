"""Model calls through finsoc, recording included, against a bare asyncio loop on the same SDK and server."""

import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.harness import Result, command, seconds
from finsoc_engine import Scenario
from finsoc_engine.models.prompts import reply_schema
from finsoc_engine.society import build_world
from finsoc_replays import Job, Store
from finsoc_replays.jobs import Plan, Terms

LATENCY, IN_FLIGHT, EPISODES = 0.2, 64, 26
CALLS = EPISODES * 15 * 12  # nobody withdraws, so every episode is played in full
SERVER = """
import sys
from model_server import ModelServer, Say
with ModelServer(lambda seen: Say({"probability": 0, "reasoning": "It looks sound."}), float(sys.argv[1])) as server:
    print(server.url, flush=True)
    sys.stdin.read()
"""


@contextmanager
def served(latency: float) -> Iterator[str]:
    """In a process of its own, so that its CPU time counts for neither side."""
    arguments, tests = [sys.executable, "-c", SERVER, str(latency)], Path(__file__).parents[1] / "tests"
    with subprocess.Popen(arguments, cwd=tests, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        yield server.stdout.readline().strip()


def scenario(provider: str, url: str, episodes: int) -> Scenario:
    llm = {"concurrency": IN_FLIGHT}
    return Scenario(world="bank-run", episodes=episodes, model=f"{provider}:bench", base_url=url, llm=llm)


def bare_loop(provider: str, url: str, calls: int) -> Callable[[], None]:
    """The SDK's usual `create`, with the prompt and schema that finsoc sends."""
    import anthropic
    import openai

    one = scenario(provider, url, 1)
    system, user = Plan([one]).demands[0][0].longest_prompt.removeprefix("[system]\n").split("\n\n[user]\n")
    schema, asked = reply_schema(build_world(one).describe().phases[-1]), [{"role": "user", "content": user}]

    def call(client: Any) -> Any:
        if provider == "anthropic":
            shape = {"format": {"type": "json_schema", "schema": schema}}
            return client.messages.create(
                model="m", max_tokens=1024, system=system, messages=asked, output_config=shape
            )
        shape = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}}
        messages = [{"role": "system", "content": system}, *asked]
        return client.chat.completions.create(model="m", max_tokens=1024, messages=messages, response_format=shape)

    async def loop() -> None:
        sdk = anthropic.AsyncAnthropic if provider == "anthropic" else openai.AsyncOpenAI
        address = url.removesuffix("/v1") if provider == "anthropic" else url
        client, left = sdk(api_key="dummy", base_url=address, max_retries=0), iter(range(calls))

        async def worker() -> None:
            for _ in left:
                await call(client)

        await asyncio.gather(*(worker() for _ in range(IN_FLIGHT)))
        await client.close()

    return lambda: asyncio.run(loop())


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Calls a second, and CPU milliseconds a call."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return CALLS / (time.perf_counter() - wall), (time.process_time() - cpu) * 1000 / CALLS


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder, served(LATENCY) as url, served(0) as quick:
        store, terms = Store(folder), Terms(budget=1000, prices={"*": (1, 5)})
        for provider in ("openai", "anthropic"):
            Job(scenario(provider, quick, 1), store, terms).play()  # imports are paid before either side is timed
            bare_loop(provider, quick, IN_FLIGHT)()
            rate, cpu = timed(Job(scenario(provider, url, EPISODES), store, terms).play)
            bare_rate, bare_cpu = timed(bare_loop(provider, url, CALLS))
            what, peer = f"{provider}, 200 ms, 64 in flight", "bare SDK loop"
            yield Result(f"Throughput, {what}", rate, "calls/s", peer, bare_rate, "0.9×", rate >= 0.9 * bare_rate)
            yield Result(f"CPU a call, {what}", cpu, "ms", peer, bare_cpu, "under 1 ms more", cpu - bare_cpu < 1)
        seat = ("--model", "openai:gpt-5-mini", "--base-url", quick)
        yield Result("`run --dry-run`", seconds(lambda: command("run", "bank-rescue", *seat, "--dry-run")), "s")
