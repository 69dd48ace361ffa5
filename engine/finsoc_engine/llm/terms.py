"""What the user allows a run to spend, send and execute, and where. Never read from a scenario or a stored run."""

import ipaddress
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from finsoc_engine.errors import InputError
from finsoc_engine.llm.options import ModelOptions, plain_url
from finsoc_engine.llm.providers import PROVIDERS


@dataclass(frozen=True)
class Terms:
    """What a run may spend, which keys it may send, which code it may run, and where it is played."""

    budget: float | None = None  # US dollars, over the whole run
    token_cap: int | None = None
    confirmed: bool = False  # lets a paid run start with neither cap
    prices: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # as --price takes them
    keys: Mapping[str, str] = field(default_factory=dict)  # base URL to the variable that holds its key
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    allow_code: tuple[str, ...] = ()  # "module:function" names that may be imported
    patience: float = 600  # seconds of outage before the run stops
    workers: int | None = None  # processes on this machine, for cells without models
    scheduler: str | None = None  # or the address of a Dask cluster

    def __post_init__(self) -> None:
        for what, cap in (("budget", self.budget), ("token cap", self.token_cap)):
            if cap is not None and not 0 <= cap < math.inf:
                raise InputError(f"The {what} must be a number from 0 up, not {cap}.")
        if not self.patience >= 0:
            raise InputError(f"The patience must be 0 seconds or more, not {self.patience}.")
        for model, price in self.prices.items():
            if len(price) not in (2, 3, 4) or not all(0 <= rate < math.inf for rate in price):
                raise InputError(
                    f"The price of {model} must be INPUT,OUTPUT[,CACHED[,CACHE_WRITE]], in dollars per million tokens."
                )

    @property
    def capped(self) -> bool:
        return self.budget is not None or self.token_cap is not None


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
