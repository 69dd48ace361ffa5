"""What tokens cost. An unknown price is None, never zero."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

CACHE_WRITE_FACTOR = 1.25  # of the input price, at both Anthropic and OpenAI
MAX_UNTIERED_TOKENS = 10_000  # no listed price has a dearer tier for prompts this short


@dataclass(frozen=True)
class TokenUsage:
    """`input` includes the tokens read from and written to a cache, and `output` those of reasoning."""

    input: int = 0
    output: int = 0
    cached: int | None = None
    reasoning: int | None = None
    cache_written: int = 0


@dataclass(frozen=True)
class Rates:
    """Dollars per million tokens."""

    input: float
    output: float
    cached: float
    cache_written: float
    entry: Any = None  # genai-prices' ModelPrice, which knows the dearer tiers of long prompts

    @classmethod
    def listed(cls, entry: Any) -> "Rates | None":
        """None where the entry does not charge by the token."""
        probes = (
            TokenUsage(),
            TokenUsage(1000),
            TokenUsage(0, 1000),
            TokenUsage(1000, 0, 1000),
            TokenUsage(1000, cache_written=1000),
        )
        per_request, *totals = (_listed_cost(entry, usage) for usage in probes)
        if per_request or not any(totals):
            return None
        fresh, output, cached, written = (round(total * 1000, 12) for total in totals)
        return cls(fresh, output, cached, written, entry)

    def cost(self, usage: TokenUsage) -> float:
        """Return the cost of a call's tokens, in dollars."""
        cached = usage.cached or 0
        if self.entry and usage.input > MAX_UNTIERED_TOKENS:
            return _listed_cost(self.entry, usage)
        fresh = usage.input - cached - usage.cache_written
        paid_in = fresh * self.input + cached * self.cached + usage.cache_written * self.cache_written
        return (paid_in + usage.output * self.output) / 1e6


@dataclass(frozen=True)
class Price:
    """A model's rates at one host. Listed ones may depend on the date and the hour."""

    rates: Rates  # when the price was looked up
    listed: Any = None  # genai-prices' ModelInfo
    _by_entry: dict[int, Rates] = field(default_factory=dict, compare=False)

    @classmethod
    def given(cls, rates: tuple[float, ...]) -> "Price":
        """From the user's INPUT, OUTPUT[, CACHED[, CACHE_WRITE]]."""
        defaults = (rates[0], rates[1], rates[0], rates[0] * CACHE_WRITE_FACTOR)
        return cls(Rates(*rates, *defaults[len(rates) :]))

    def at(self, time: datetime) -> Rates:
        """Return the rates that apply at a time, since some providers charge by the hour."""
        if self.listed is None:
            return self.rates
        entry = self.listed.get_prices(time)
        if id(entry) not in self._by_entry:
            self._by_entry[id(entry)] = Rates.listed(entry) or self.rates
        return self._by_entry[id(entry)]

    @cached_property
    def peak_rates(self) -> Rates:
        """The highest rates of the next two days."""
        now = datetime.now(UTC)
        coming = (self.at(now + timedelta(minutes=minutes)) for minutes in range(0, 48 * 60, 30))
        return max(coming, key=lambda rates: rates.input + rates.output)

    def max_cost(self, usage: TokenUsage) -> float:
        """Return the cost in dollars at the peak rates, with the worst use of the cache."""
        cases = ((0, 0), (usage.input, 0), (0, usage.input))
        return max(
            self.peak_rates.cost(TokenUsage(usage.input, usage.output, read, None, written)) for read, written in cases
        )


def _listed_cost(entry: Any, usage: TokenUsage) -> float:
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cached or 0,
        cache_write_tokens=usage.cache_written,
    )
    return float(entry.calc_price(counts)["total_price"])


def list_price(name: str, url: str) -> Price | None:
    """Return the price that genai-prices lists for this model at this host, or None. Other hosts' do not count."""
    import genai_prices

    try:
        found = genai_prices.calc_price(genai_prices.Usage(input_tokens=0), name, provider_api_url=url)
    except LookupError:
        return None
    # The list's patterns match prefixes, so api.openai.com.example.org would pass for OpenAI.
    matched = re.match(found.provider.api_pattern, url)
    if not matched or not (matched[0].endswith(".") or str(urlsplit(url).hostname) in matched[0]):
        return None
    rates = Rates.listed(found.model_price)
    return Price(rates, found.model) if rates else None
