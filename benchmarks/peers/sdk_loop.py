"""Model calls from a bare asyncio loop, which records nothing."""

import asyncio
from collections.abc import Callable
from typing import Any

import anthropic
import openai

from finsoc_engine import Scenario
from finsoc_engine.llm.prompts import reply_schema
from finsoc_engine.simulation import build_world
from finsoc_replays.runner.plan import Plan

IN_FLIGHT = 64


def bare_loop(provider: str, url: str, calls: int) -> Callable[[], None]:
    """The SDK's usual `create`, with the prompt and schema that finsoc sends to a depositor."""
    one = Scenario(world="bank-run", model=f"{provider}:m", base_url=url)
    system, user = Plan([one]).call_estimates[0][0].longest_prompt.removeprefix("[system]\n").split("\n\n[user]\n")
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
