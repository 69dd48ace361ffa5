"""Work out a model's URL, and which environment variable's API key may be sent there."""

import ipaddress
import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from finsoc_engine.errors import InputError
from finsoc_engine.llm.provider_urls import PROVIDERS
from finsoc_engine.llm.seat_options import ModelOptions, plain_url
from finsoc_engine.llm.terms import Terms


@dataclass(frozen=True)
class Endpoint:
    """Where a model is served, and the one variable whose key may go there."""

    protocol: str
    url: str
    key_variable: str | None
    official: bool  # the provider's own address, or the one that the user's environment puts in its place
    openrouter: bool

    @classmethod
    def of(cls, options: ModelOptions, terms: Terms) -> "Endpoint":
        """Return the URL that a seat's calls go to, and the key that `terms` allow to be sent there."""
        provider = PROVIDERS[options.provider]

        def root(url: str) -> str:
            return plain_url(url).removesuffix("/v1")

        home = plain_url(os.environ.get(provider.url_variable or "") or provider.url)
        url = options.base_url or home
        official = root(url) == root(home)
        named = {root(address): variable for address, variable in terms.keys.items()}
        variable = named.get(root(url), provider.key_variable if official else None)
        openrouter = options.provider == "openrouter" or urlsplit(url).hostname == PROVIDERS["openrouter"].host
        # Anthropic's SDK adds /v1 itself, so one URL can serve both protocols.
        url = root(url) if provider.protocol == "anthropic" else url
        return cls(provider.protocol, url, variable, official, openrouter and provider.protocol == "openai")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def local(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def key(self) -> str | None:
        """Read the API key from the environment. None if none is sent; raises InputError if it is missing."""
        if self.key_variable is None:
            return None
        key = os.environ.get(self.key_variable, "").strip()
        if not key:
            # What was given as a variable's name may be the key itself.
            name = self.key_variable if self.key_variable.isupper() else "the variable named by --key-env"
            raise InputError(f"There is no key for {self.url}: set {name}.")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{self.key_variable} holds characters that no key has. Set it again.")
        return key
