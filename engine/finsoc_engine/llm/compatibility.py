"""Check, before any call, for models and settings that a provider is known to reject."""

from collections.abc import Iterator
from typing import NamedTuple

from finsoc_engine.llm.endpoint import Endpoint
from finsoc_engine.llm.provider_urls import PROVIDERS
from finsoc_engine.llm.providers import PROTOCOLS
from finsoc_engine.llm.seat_options import ModelOptions


class SettingProblem(NamedTuple):
    text: str
    certain: bool  # that the call would fail, or the setting be lost


def setting_problems(options: ModelOptions, endpoint: Endpoint, needs_logprobs: bool) -> list[SettingProblem]:
    """Return the known problems of these settings at this endpoint. Another host may accept what the maker rejects."""
    protocol = PROTOCOLS[endpoint.protocol]
    found = [SettingProblem(text, True) for text in _unsendable(options, endpoint)]
    if needs_logprobs and endpoint.protocol == "anthropic":
        found.append(SettingProblem("Anthropic's protocol has no logprobs. Set params.answer to choice instead", True))
    at_maker = endpoint.host == PROVIDERS[endpoint.protocol].host
    if at_maker or (protocol.is_own_model(options.name) and not endpoint.openrouter and options.provider != "ollama"):
        found += [SettingProblem(text, at_maker or endpoint.official) for text in protocol.rejected_settings(options)]
        if note := protocol.retirement_note(options.name):
            found.append(SettingProblem(note, False))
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
