"""A scripted model server on loopback that speaks OpenAI's and Anthropic's protocols, faults included.

    with ModelServer(lambda seen: Say('{"probability": 5}')) as server:
        finsoc("run", "bank-run", "--model", "openai:m", "--base-url", server.url)

With no script, every request gets a valid answer that depends on its prompt alone.
"""

import asyncio
import json
import random
import threading
from contextlib import suppress
from dataclasses import dataclass, field


@dataclass
class Seen:
    """A request. `number` counts from 1."""

    number: int
    protocol: str
    headers: dict
    body: dict

    @property
    def model(self):
        return self.body["model"]

    @property
    def user(self):
        return self.body["messages"][-1]["content"]

    @property
    def system(self):
        return self.body["system"][0]["text"] if self.protocol == "anthropic" else self.body["messages"][0]["content"]

    @property
    def max_tokens(self):
        return self.body.get("max_tokens") or self.body["max_completion_tokens"]

    @property
    def schema(self):
        openai = self.body.get("response_format", {}).get("json_schema")
        return (openai or self.body.get("output_config", {}).get("format", {})).get("schema")


@dataclass
class Say:
    text: str | dict
    stop: str = "stop"  # "length" is translated for Anthropic
    thinking: str = ""
    tokens: tuple | None = (400, 50)  # input, cached ones included, and output
    cached: int = 0
    reasoning: int = 0
    delay: float = 0
    usage: dict = field(default_factory=dict)  # more keys of the usage, or other values for them
    extra: dict = field(default_factory=dict)  # likewise, of the body
    logprobs: list | None = None  # (token, log-probability) pairs, for the first token


@dataclass
class Fail:
    status: int
    message: str = "something went wrong"
    code: str = "error"
    headers: dict = field(default_factory=dict)


@dataclass
class Garbage:
    body: str = "<html>Please sign in</html>"


DROP, HANG = "drop", "hang"


def valid_answer(seen, **fixed):
    """Low numbers, so that episodes last. Needs the request's schema."""
    draw, answer = random.Random(seen.system + seen.user.split("\n\nYour last reply")[0]), {}
    for name, shape in seen.schema["properties"].items():
        if "enum" in shape:
            answer[name] = draw.choice(shape["enum"])
        elif shape["type"] == "string":
            answer[name] = "It seems wise."
        elif shape["type"] == "boolean":
            answer[name] = draw.random() < 0.5
        else:
            low, high = shape.get("minimum", 0), shape.get("maximum", 100 if name == "probability" else 1)
            value = low + (high - low) * draw.random() / 10
            answer[name] = int(value) if shape["type"] == "integer" else round(value, 2)
    answer |= {name: value for name, value in fixed.items() if name in answer}
    if "quantity" in answer:
        answer["quantity"] = 0 if answer.get("action") in ("hold", "keep") else max(answer["quantity"], 1)
    return answer


class ModelServer:
    """`script(seen)` gives Say, Fail, Garbage, DROP, HANG, or None for a valid answer."""

    def __init__(self, script=None, delay=0):
        self.script, self.delay = script, delay
        self.seen, self.in_flight, self.most_in_flight = [], 0, 0

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(ready)), daemon=True)
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._done.set)
        self._thread.join()

    async def _serve(self, ready):
        self._loop, self._done = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._talk, "127.0.0.1", 0, backlog=1024)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        ready.set()
        await self._done.wait()
        server.close()

    async def _talk(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while await self._exchange(reader, writer):
                pass
        writer.close()

    async def _exchange(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        body = json.loads(await reader.readexactly(int(headers["content-length"])))
        protocol = {"/v1/messages": "anthropic", "/v1/chat/completions": "openai"}.get(first.split()[1])
        seen = Seen(len(self.seen) + 1, protocol, headers, body)
        self.seen.append(seen)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            action = (self.script and self.script(seen)) if protocol else Fail(404, "no such path")
            action = action or Say(valid_answer(seen))
            if action == HANG:
                await reader.read()
            if action in (DROP, HANG):
                return False
            await asyncio.sleep(self.delay + getattr(action, "delay", 0))
        finally:
            self.in_flight -= 1
        status, extra, text = _response(action, protocol)
        head = {"content-type": "application/json", "content-length": len(text.encode()), **extra}
        listed = "".join(f"{name}: {value}\r\n" for name, value in head.items())
        writer.write(f"HTTP/1.1 {status} Status\r\n{listed}\r\n{text}".encode())
        return True


def _response(action, protocol):
    if isinstance(action, Garbage):
        return 200, {}, action.body
    if isinstance(action, Fail):
        error = {"message": action.message, "type": action.code, "code": action.code}
        return action.status, action.headers, json.dumps({"type": "error", "error": error})
    text = action.text if isinstance(action.text, str) else json.dumps(action.text)
    given, made = action.tokens or (0, 0)
    if protocol == "openai":
        message = {"role": "assistant", "content": text, "reasoning_content": action.thinking or None}
        body = {"choices": [{"index": 0, "message": message, "finish_reason": action.stop}]}
        if action.logprobs is not None:
            top = [{"token": token, "logprob": value, "bytes": None} for token, value in action.logprobs]
            body["choices"][0]["logprobs"] = {"content": [{"token": text, "logprob": -1, "top_logprobs": top}]}
        usage = {
            "prompt_tokens": given,
            "completion_tokens": made,
            "prompt_tokens_details": {"cached_tokens": action.cached},
            "completion_tokens_details": {"reasoning_tokens": action.reasoning},
        }
    else:
        thinking = [{"type": "thinking", "thinking": action.thinking}] if action.thinking else []
        stop = {"stop": "end_turn", "length": "max_tokens"}.get(action.stop, action.stop)
        body = {"type": "message", "content": [*thinking, {"type": "text", "text": text}], "stop_reason": stop}
        usage = {
            "input_tokens": given - action.cached,
            "cache_read_input_tokens": action.cached,
            "output_tokens": made,
            "output_tokens_details": {"thinking_tokens": action.reasoning},
        }
    return 200, {}, json.dumps(body | {"usage": usage | action.usage if action.tokens else None} | action.extra)
