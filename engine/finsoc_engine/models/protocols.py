"""The bodies of OpenAI's and Anthropic's requests and responses. The SDKs validate nothing, so this does."""

from dataclasses import dataclass
from typing import Any

from finsoc_engine.models.calls import Completion, Question
from finsoc_engine.models.options import ModelOptions
from finsoc_engine.models.prices import Usage

Body = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    """What a server has turned out to accept."""

    structured: bool
    length_key: str


def openai_request(question: Question, options: ModelOptions, dialect: Dialect, max_tokens: int) -> Body:
    prompt = question.prompt
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    body = {"messages": [*system, {"role": "user", "content": prompt.user}], dialect.length_key: max_tokens}
    if options.reasoning_effort:
        body["reasoning_effort"] = options.reasoning_effort
    if dialect.structured:
        schema = {"name": "reply", "strict": True, "schema": question.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body | _shared(options)


def anthropic_request(question: Question, options: ModelOptions, dialect: Dialect, max_tokens: int) -> Body:
    from anthropic import transform_schema

    prompt = question.prompt
    body: Body = {"messages": [{"role": "user", "content": prompt.user}], "max_tokens": max_tokens}
    if prompt.system:
        body["system"] = [{"type": "text", "text": prompt.system, "cache_control": {"type": "ephemeral"}}]
    if options.thinking_tokens:
        body["thinking"] = {"type": "enabled", "budget_tokens": options.thinking_tokens}
    if options.reasoning_effort:
        body["output_config"] = {"effort": options.reasoning_effort}
    if dialect.structured:
        schema = transform_schema(question.schema)
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
    return body | _shared(options)


def _shared(options: ModelOptions) -> Body:
    settings = {"model": options.name, "temperature": options.temperature, "top_p": options.top_p, "seed": options.seed}
    return {name: value for name, value in settings.items() if value is not None}


def openai_completion(body: Body) -> Completion:
    """Raises KeyError, TypeError or AttributeError where the body is no completion at all."""
    choice = (body["choices"] or [{}])[0]
    message = choice.get("message") or {}
    content, stop = message.get("content") or "", choice.get("finish_reason")
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    if message.get("refusal"):
        content, stop = message["refusal"], "refusal"
    counts, usage = body.get("usage"), None
    given, made = _count(counts, "prompt_tokens"), _count(counts, "completion_tokens")
    if given is not None and made is not None:
        cached = _count(counts, "prompt_tokens_details", "cached_tokens")
        written = _count(counts, "prompt_tokens_details", "cache_write_tokens") or 0
        # Some servers count reasoning in the total only.
        made = max(made, (_count(counts, "total_tokens") or 0) - given)
        reasoning = _count(counts, "completion_tokens_details", "reasoning_tokens")
        usage = Usage(max(given, (cached or 0) + written), made, cached, reasoning, written)
    return _completion(message.get("reasoning_content") or message.get("reasoning"), content, stop, usage)


def anthropic_completion(body: Body) -> Completion:
    blocks = body["content"] or []
    text = "".join(block["text"] for block in blocks if block.get("type") == "text")
    thinking = "".join(block.get("thinking") or "" for block in blocks if block.get("type") == "thinking")
    counts, usage = body.get("usage"), None
    fresh, made = _count(counts, "input_tokens"), _count(counts, "output_tokens")
    if fresh is not None and made is not None:
        cached, written = _count(counts, "cache_read_input_tokens"), _count(counts, "cache_creation_input_tokens") or 0
        reasoning = _count(counts, "output_tokens_details", "thinking_tokens")
        usage = Usage(fresh + (cached or 0) + written, made, cached, reasoning, written)
    return _completion(thinking, text, body.get("stop_reason"), usage)


def _completion(thinking: Any, text: str, stop: Any, usage: Usage | None) -> Completion:
    """Thinking is kept in the raw text, in the tags that the reader skips."""
    return Completion((f"<think>{thinking}</think>\n" if thinking else "") + text, str(stop) if stop else None, usage)


def _count(counts: Any, *path: str) -> int | None:
    for name in path:
        counts = counts.get(name) if isinstance(counts, dict) else None
    return int(counts) if isinstance(counts, int | float) and 0 <= counts < 2**40 else None
