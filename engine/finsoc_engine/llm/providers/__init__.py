"""The request and response formats of the providers' APIs, with one module for each protocol."""

from finsoc_engine.llm.providers import anthropic, openai
from finsoc_engine.llm.providers.common import ApiProtocol

PROTOCOLS: dict[str, ApiProtocol] = {"openai": openai, "anthropic": anthropic}
