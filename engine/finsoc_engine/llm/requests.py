"""The bodies of requests in OpenAI's and Anthropic's protocols."""

import re
from dataclasses import dataclass
from typing import Any

from finsoc_engine.llm.calls import CallRequest
from finsoc_engine.llm.options import ModelOptions

FIRST_ADAPTIVE_CLAUDE = (4, 6)

Body = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    """What a server has turned out to accept."""

    structured: bool
    length_key: str
    openrouter: bool


def claude_version(name: str) -> tuple[int, int] | None:
    """(4, 5) for claude-haiku-4-5-20251001, and None for a name of another form."""
    found = re.match(r"claude-[a-z]+-(\d)(?:-(\d{1,2}))?\b", name)
    return (int(found[1]), int(found[2] or 0)) if found else None


def openai_request(question: CallRequest, options: ModelOptions, dialect: Dialect, max_tokens: int) -> Body:
    prompt = question.prompt
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    body: Body = {"messages": [*system, {"role": "user", "content": prompt.user}], dialect.length_key: max_tokens}
    if options.reasoning_effort:
        body["reasoning_effort"] = options.reasoning_effort
    if dialect.openrouter:
        body["provider"] = {"require_parameters": True}  # or it drops those that a host does not take
        if options.thinking_tokens:
            body["reasoning"] = {"max_tokens": options.thinking_tokens}
    if dialect.structured:
        schema = {"name": "reply", "strict": True, "schema": question.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body | _shared(options)


def anthropic_request(question: CallRequest, options: ModelOptions, dialect: Dialect, max_tokens: int) -> Body:
    from anthropic import transform_schema

    prompt = question.prompt
    body: Body = {"messages": [{"role": "user", "content": prompt.user}], "max_tokens": max_tokens}
    if prompt.system:
        body["system"] = [{"type": "text", "text": prompt.system, "cache_control": {"type": "ephemeral"}}]
    if options.reasoning_effort:
        body["output_config"] = {"effort": options.reasoning_effort}
        if (claude_version(options.name) or (0, 0)) >= FIRST_ADAPTIVE_CLAUDE:
            body["thinking"] = {"type": "adaptive"}
    if options.thinking_tokens:
        body["thinking"] = {"type": "enabled", "budget_tokens": options.thinking_tokens}
    if dialect.structured:
        schema = transform_schema(question.schema)
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
    return body | _shared(options)


def _shared(options: ModelOptions) -> Body:
    settings = {"model": options.name, "temperature": options.temperature, "top_p": options.top_p, "seed": options.seed}
    return {name: value for name, value in settings.items() if value is not None}
