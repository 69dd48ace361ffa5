"""The providers that a model's name can start with: the protocol, URL and key variable of each."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Provider:
    protocol: Literal["openai", "anthropic"]
    url: str
    key_variable: str | None = None
    url_variable: str | None = None  # the SDK's own way for a user to move the provider, key and all

    @property
    def host(self) -> str | None:
        return urlsplit(self.url).hostname


PROVIDERS = {
    "anthropic": Provider("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "openai": Provider("openai", "https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "openrouter": Provider("openai", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "ollama": Provider("openai", "http://localhost:11434/v1"),
}
