"""What tokens cost. An unknown price is None, never zero."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Usage:
    """`input` includes the tokens read from and written to a cache, and `output` those of reasoning."""

    input: int = 0
    output: int = 0
    cached: int | None = None
    reasoning: int | None = None
    cache_written: int = 0


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens."""

    input: float
    output: float
    cached: float
    cache_written: float
    listed: Any = None  # the price list's entry, which knows the dearer tiers of long prompts

    @classmethod
    def given(cls, rates: tuple[float, ...]) -> "Price":
        return cls(rates[0], rates[1], rates[2] if len(rates) > 2 else rates[0], rates[0])

    def cost(self, usage: Usage) -> float:
        cached = usage.cached or 0
        if self.listed and usage.input > _BELOW_ANY_TIER:
            return float(self.listed.calc_price(_counted(usage))["total_price"])
        fresh = usage.input - cached - usage.cache_written
        paid_in = fresh * self.input + cached * self.cached + usage.cache_written * self.cache_written
        return (paid_in + usage.output * self.output) / 1e6

    def most(self, usage: Usage) -> float:
        """The cost if the cache turns out as badly as it can."""
        cases = ((0, 0), (usage.input, 0), (0, usage.input))
        return max(self.cost(Usage(usage.input, usage.output, read, None, written)) for read, written in cases)


_BELOW_ANY_TIER = 10_000


def _counted(usage: Usage) -> Any:
    import genai_prices

    return genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cached or 0,
        cache_write_tokens=usage.cache_written,
    )


def list_price(provider: str, name: str, url: str) -> Price | None:
    """From the list that genai-prices bundles: the price at that address, else the named provider's."""
    import genai_prices

    places: tuple[dict[str, Any], ...] = ({"provider_api_url": url}, {"provider_id": provider})
    for place in places:
        with suppress(LookupError):
            listed = genai_prices.calc_price(_counted(Usage()), name, **place).model_price
            probes = (Usage(1000), Usage(0, 1000), Usage(1000, 0, 1000), Usage(1000, cache_written=1000))
            nothing, *totals = (listed.calc_price(_counted(one))["total_price"] for one in (Usage(), *probes))
            if nothing or not any(totals):
                return None  # not priced by the token
            fresh, output, cached, written = (float(total * 1000) for total in totals)
            return Price(fresh, output, cached, written, listed)
    return None
