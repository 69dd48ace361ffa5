"""What the user allows a run to spend, send and execute, and where. Never read from a scenario or a stored run."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from finsoc_engine.errors import InputError
from finsoc_engine.user_code import allow_classes


@dataclass(frozen=True)
class Terms:
    """What a run may spend, which keys it may send, which code it may run, and where it is played."""

    budget: float | None = None  # US dollars, over the whole run
    token_cap: int | None = None
    confirmed: bool = False  # lets a paid run start with neither cap
    prices: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # as --price takes them
    keys: Mapping[str, str] = field(default_factory=dict)  # base URL to the variable that holds its key
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    allow_code: tuple[str, ...] = ()  # the "module:function" and "module:Class" names that may be imported
    patience: float = 600  # seconds of outage before the run stops
    workers: int | None = None  # processes on this machine, for cells without models
    scheduler: str | None = None  # or the address of a Dask cluster

    def __post_init__(self) -> None:
        allow_classes(self.allow_code)
        for what, cap in (("budget", self.budget), ("token cap", self.token_cap)):
            if cap is not None and not (isinstance(cap, Real) and 0 <= cap < math.inf):
                raise InputError(f"The {what} must be a number from 0 up, not {cap!r}.")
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
