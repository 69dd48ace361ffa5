"""A deployment is one model at one endpoint, with its price. This works out what its calls cost."""

from dataclasses import dataclass
from datetime import UTC, datetime

from finsoc_engine.llm.budget import Spend
from finsoc_engine.llm.call_types import Call, ReportedUsage
from finsoc_engine.llm.endpoint import Endpoint
from finsoc_engine.llm.prices import Price, TokenUsage, list_price
from finsoc_engine.llm.seat_options import FUNCTION, ModelOptions
from finsoc_engine.llm.terms import Terms

FRAMING_TOKENS = 500  # what a server may add to a prompt: roles, the schema, its instructions for it
MIN_REPORTED_SHARE = 0.01  # of the price; a lower reported cost is a placeholder, or in another unit


@dataclass(frozen=True)
class Deployment:
    model: str
    endpoint: Endpoint | None  # a user's function has none, and its cost is unknown
    price: Price | None

    @classmethod
    def of(cls, options: ModelOptions, terms: Terms) -> "Deployment":
        """Return the deployment that serves a seat. A price in `terms` comes before the listed one."""
        if options.provider == FUNCTION:
            return cls(options.model, None, None)
        endpoint = Endpoint.of(options, terms)
        given = terms.prices.get(options.model) or terms.prices.get(options.name) or terms.prices.get("*")
        price = Price.given(given) if given else list_price(options.name, endpoint.url)
        return cls(options.model, endpoint, price)

    @property
    def label(self) -> str:
        return f"{self.model} at {self.endpoint.url}" if self.endpoint else self.model

    @property
    def server(self) -> str:
        """The same for all the models that one server holds, whichever protocol they use."""
        return self.endpoint.url.removesuffix("/v1") if self.endpoint else self.model

    @property
    def given_rates(self) -> tuple[float, ...] | None:
        """The price that the user gave, as --price takes it. None if it is listed or unknown."""
        if self.price is None or self.price.listed:
            return None
        rates = self.price.rates
        return rates.input, rates.output, rates.cached, rates.cache_written

    @property
    def paid(self) -> bool:
        """Whether calls may cost money. False for a function, a price of 0, or an unpriced local server with no key."""
        if self.endpoint is None:
            return False
        if self.price:
            return self.price.max_cost(TokenUsage(1, 1)) > 0
        return not self.endpoint.local or self.endpoint.key_variable is not None

    def spend_of(self, usage: TokenUsage) -> Spend:
        """Return the dollars and tokens that a usage counts against the caps. An unknown price counts no dollars."""
        return Spend(self.price.rates.cost(usage) if self.price else 0.0, usage.input + usage.output)

    def charge(self, bill: ReportedUsage, max_spend: Spend, time: datetime) -> tuple[float | None, Spend]:
        """Return a call's cost (None if unknown) and what it counts against the caps (`max_spend` if unknown)."""
        priced = self.price.at(time).cost(bill.usage) if self.price else None
        tokens = bill.usage.input + bill.usage.output
        if bill.counted:
            believed = bill.cost is not None and bill.cost >= (priced or 0) * MIN_REPORTED_SHARE
            cost = bill.cost if believed and (bill.cost or priced is not None or self._free_if_reported) else priced
            return cost, Spend(cost or 0.0, tokens)
        floor = max_spend.at_least(Spend(priced or 0.0, tokens))
        if bill.cost and bill.cost >= max_spend.dollars * MIN_REPORTED_SHARE**2:
            return bill.cost, Spend(bill.cost, floor.tokens)
        return None, floor

    @property
    def _free_if_reported(self) -> bool:
        """OpenRouter has free models. Other gateways report a cost of 0 for a model that they have no price for."""
        return bool(self.endpoint and self.endpoint.openrouter)

    def charge_stored(self, call: Call, max_tokens: int) -> Spend:
        """Return what a stored call counts against the caps."""
        counted = call.input_tokens is not None and call.output_tokens is not None
        usage = TokenUsage(call.input_tokens or 0, call.output_tokens or 0, call.cached_tokens)
        if call.raw is not None and not usage.input:  # a reply that was stored with counts of zero
            counted = False
        max_spend = Spend() if counted else self.max_spend(call.prompt, max_tokens)
        if counted and call.cost is not None:
            return Spend(max(call.cost, 0), usage.input + usage.output)
        return self.charge(ReportedUsage(usage, counted, call.cost), max_spend, call.time.replace(tzinfo=UTC))[1]

    def max_spend(self, prompt: str, max_tokens: int) -> Spend:
        """Return the most that a call can cost. No tokeniser makes more tokens than the text has bytes."""
        if self.endpoint is None:
            return Spend()
        usage = TokenUsage(len(prompt.encode(errors="replace")) + FRAMING_TOKENS, max_tokens)
        return Spend(self.price.max_cost(usage) if self.price else 0.0, usage.input + usage.output)
