"""What is known, before any call, about the models and settings that a provider will reject."""

import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, get_args, get_type_hints

from finsoc_engine.llm.options import ModelOptions
from finsoc_engine.llm.providers import PROVIDERS
from finsoc_engine.llm.requests import FIRST_ADAPTIVE_CLAUDE, claude_version
from finsoc_engine.llm.terms import Endpoint

MIN_THINKING_TOKENS = 1024

_OPENAI_NAME = re.compile(r"gpt-(\d+)(?:\.(\d+))?|o\d")


class Problem(NamedTuple):
    text: str
    certain: bool  # that the call would fail, or the setting be lost


def problems(options: ModelOptions, endpoint: Endpoint) -> list[Problem]:
    """Those of these settings at this address. Another host may take what the model's maker rejects."""
    claude = endpoint.protocol == "anthropic"
    found = [Problem(text, True) for text in _unsendable(options, endpoint)]
    makers_name = options.name.startswith("claude-") if claude else bool(_OPENAI_NAME.match(options.name))
    at_maker = endpoint.host == PROVIDERS[endpoint.protocol].host
    if at_maker or (makers_name and not endpoint.openrouter and options.provider != "ollama"):
        rejected = _anthropic_rejects(options) if claude else _openai_rejects(options)
        found += [Problem(text, at_maker or endpoint.official) for text in rejected]
        if note := _anthropic_retirement(options.name) if claude else _openai_retirements().get(options.name):
            found.append(Problem(note, False))
    return [problem._replace(text=f"{options.model}: {problem.text}.") for problem in found]


def _unsendable(options: ModelOptions, endpoint: Endpoint) -> Iterator[str]:
    if not options.thinking_tokens:
        return
    if endpoint.protocol == "openai" and not endpoint.openrouter:
        yield "OpenAI's protocol has no thinking_tokens. Use reasoning_effort"
    elif endpoint.openrouter and options.reasoning_effort:
        yield "OpenRouter takes thinking_tokens or reasoning_effort, not both"
    elif options.reply_limit() <= options.thinking_tokens:
        yield "max_tokens includes the thinking, so it must be above thinking_tokens"


def _anthropic_rejects(options: ModelOptions) -> Iterator[str]:
    from anthropic.types import OutputConfigParam

    for setting in ("temperature", "top_p", "seed"):
        if getattr(options, setting) is not None:
            yield f"Anthropic's API rejects {setting}. Leave it out"
    version = claude_version(options.name)
    if options.thinking_tokens and version and version > FIRST_ADAPTIVE_CLAUDE:
        yield "this model rejects thinking_tokens. Use reasoning_effort, which turns on adaptive thinking"
    elif options.thinking_tokens and options.thinking_tokens < MIN_THINKING_TOKENS:
        yield f"Anthropic's API rejects thinking_tokens below {MIN_THINKING_TOKENS}"
    if options.reasoning_effort and version and version < FIRST_ADAPTIVE_CLAUDE and "opus-4-5" not in options.name:
        yield "this model rejects reasoning_effort. Use thinking_tokens"
    else:
        yield from _unknown_effort(options, get_type_hints(OutputConfigParam)["effort"])


def _openai_rejects(options: ModelOptions) -> Iterator[str]:
    from openai.types import ChatModel, ReasoningEffort, ResponsesModel

    if options.name in _literals(ResponsesModel) and options.name not in _literals(ChatModel):
        yield "OpenAI serves this model only through the Responses API, which finsoc does not speak. Choose another"
    yield from _unknown_effort(options, ReasoningEffort)
    if not (name := _OPENAI_NAME.match(options.name)) or "chat" in options.name:
        return
    version, effort = (int(name[1] or 5), int(name[2] or 0)), options.reasoning_effort
    if version < (5, 0):
        if effort:
            yield "this model does not reason, and rejects reasoning_effort. Leave it out"
        return
    reasons = effort != "none" if effort else not (5, 1) <= version <= (5, 4)  # those default to no reasoning
    for setting in ("temperature", "top_p"):
        if reasons and getattr(options, setting) not in (None, 1):
            cure = "Leave it out" if version == (5, 0) else "Leave it out, or set reasoning_effort to none"
            yield f"this model rejects {setting} while it reasons. {cure}"


def _unknown_effort(options: ModelOptions, annotation: Any) -> Iterator[str]:
    if options.reasoning_effort and options.reasoning_effort not in (known := _literals(annotation)):
        yield f"reasoning_effort must be one of {', '.join(known)}, not {options.reasoning_effort!r}"


def _literals(annotation: Any) -> list[str]:
    """The strings in a type made of Literals and Unions."""
    if isinstance(annotation, str):
        return [annotation]
    return [value for part in get_args(annotation) for value in _literals(part)]


def _anthropic_retirement(name: str) -> str | None:
    import anthropic

    deprecated = getattr(getattr(anthropic, "_data", None), "DEPRECATED_MODELS", {})  # the SDK has no public list
    if name in deprecated:
        return f"Anthropic retires this model on {deprecated[name]}"
    if name not in _literals(anthropic.types.Model):
        return "Anthropic's SDK does not list this model, so it is retired, mistyped or newer than the SDK"
    return None


@cache
def _openai_retirements() -> dict[str, str]:
    """By model. The SDK gives the dates only in a docstring."""
    from openai.types.shared import chat_model

    notes: dict[str, str] = {}
    with suppress(OSError):
        for entry in " ".join(inspect.getsource(chat_model).split()).split(' - "')[1:]:
            if date := re.search(r"shutdown date: ([\d-]{10})", entry):
                names = re.findall(r'"([^"]+)"', '"' + entry[: date.start()])
                notes |= dict.fromkeys(names, f"OpenAI gives this model a shutdown date of {date[1]}")
    return notes
