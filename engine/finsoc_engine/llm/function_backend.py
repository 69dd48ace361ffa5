"""Call a user's Python function, sync or async, in place of a model."""

import asyncio
import inspect
import json
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from finsoc_engine.errors import InputError
from finsoc_engine.llm.api_backend import MIN_SECRET_LENGTH
from finsoc_engine.llm.call_types import CallRequest, Completion, PastTurn
from finsoc_engine.llm.logprobs import logprobs_json
from finsoc_engine.llm.parsing import UNANSWERED
from finsoc_engine.llm.seat_options import ModelOptions
from finsoc_engine.llm.terms import Terms
from finsoc_engine.talk.conversation import Message
from finsoc_engine.user_code import import_allowed


@dataclass(frozen=True)
class Situation:
    """What a user's function is given: no more than a model in its seat would be told."""

    episode: int
    agent: int
    role: str
    phase: str
    turn: int | None
    view: dict[str, Any]
    system: str
    prompt: str  # with memory, the earlier turns come first
    schema: dict[str, Any]
    messages: tuple[Message, ...] = ()
    memory: tuple[PastTurn, ...] = ()

    @classmethod
    def of(cls, request: CallRequest) -> "Situation":
        """Return what a user's function is given for a request."""
        episode = request.key.episode if request.shown_episode is None else request.shown_episode
        who = episode, request.key.agent, request.phase.role, request.phase.name, request.turn
        prompt = request.prompt.transcript if request.memory else request.prompt.user
        return cls(*who, request.view, request.prompt.system, prompt, request.schema, request.messages, request.memory)


class FunctionBackend:
    """Calls a function from `terms.functions`, or imports "module:function" if `terms.allow_code` names it."""

    def __init__(self, name: str, terms: Terms) -> None:
        self._function = terms.functions.get(name) or _import_function(name, terms)
        secret = ("KEY", "TOKEN", "SECRET", "PASSWORD")
        self._secrets = [
            value for key, value in os.environ.items() if key.endswith(secret) and len(value) >= MIN_SECRET_LENGTH
        ]

    async def complete(self, request: CallRequest, options: ModelOptions, max_tokens: int) -> Completion:
        stop = logprobs = None
        try:
            async with asyncio.timeout(options.timeout) as limit:
                reply = await self._call(Situation.of(request))
            raw = reply if isinstance(reply, str) else json.dumps(to_jsonable_python(reply, fallback=_plain))
        except (Exception, SystemExit) as error:  # whatever the user's code raises is that agent's failure
            late = f"no reply in {options.timeout:g} s"
            raw, stop = late if limit.expired() else f"{type(error).__name__}: {error}", UNANSWERED
        for secret in self._secrets:
            raw = raw.replace(secret, "[key]")
        if request.phase.answer == "logprobs":
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                logprobs = logprobs_json(json.loads(raw)["logprobs"].items())
        return Completion(raw.encode(errors="replace").decode(), stop, logprobs=logprobs)

    async def _call(self, situation: Situation) -> Any:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(situation)
        result: Future[Any] = Future()
        result.set_running_or_notify_cancel()

        def call() -> None:
            try:
                result.set_result(self._function(situation))
            except BaseException as error:
                result.set_exception(RuntimeError(repr(error)) if isinstance(error, StopIteration) else error)

        # A pool's threads are joined at exit, so a function that hangs would keep the user from quitting.
        threading.Thread(target=call, daemon=True).start()
        reply = await asyncio.wrap_future(result)
        return await reply if inspect.isawaitable(reply) else reply

    async def close(self) -> None:
        pass


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _import_function(name: str, terms: Terms) -> Callable[..., Any]:
    if ":" not in name and name not in terms.allow_code:
        # A function that was passed in Python is stored without its module.
        paths = {path for path in terms.allow_code if path.endswith(f":{name}")}
        if len(paths) != 1:
            raise InputError(
                f"The function {name!r} is not known. Name its module once, with --allow-code MODULE:{name}, "
                f"or in Python pass it: terms=finsoc.Terms(functions={{{name!r}: ...}})."
            )
        [name] = paths
    function = import_allowed(name, terms.allow_code)
    if not callable(function):
        raise InputError(f"{name!r} is not callable. Name a function, as MODULE:FUNCTION.")
    found: Callable[..., Any] = function
    return found
