"""A line: one model at one address, with its price."""

from dataclasses import dataclass
from datetime import UTC, datetime

from finsoc_engine.models.calls import Bill, Call
from finsoc_engine.models.options import FUNCTION, ModelOptions
from finsoc_engine.models.prices import Price, Usage, list_price
from finsoc_engine.models.purse import Amount
from finsoc_engine.models.terms import Endpoint, Terms

FRAMING_TOKENS = 500  # what a server may add to a prompt: roles, the schema, its instructions for it
MIN_REPORTED_SHARE = 0.01  # of the price; a lower reported cost is a placeholder, or in another unit

LineKey = tuple[str, str | None]


def line_key(options: ModelOptions) -> LineKey:
    return options.model, options.base_url


@dataclass(frozen=True)
class Line:
    model: str
    endpoint: Endpoint | None  # a user's function has none, and spends out of our sight
    price: Price | None

    @classmethod
    def of(cls, options: ModelOptions, terms: Terms) -> "Line":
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
    def paid(self) -> bool:
        """All but a function, a price of zero, and an unpriced server on this machine that gets no key."""
        if self.endpoint is None:
            return False
        if self.price:
            return self.price.most(Usage(1, 1)) > 0
        return not self.endpoint.local or self.endpoint.key_variable is not None

    def amount(self, usage: Usage) -> Amount:
        return Amount(self.price.rates.cost(usage) if self.price else 0.0, usage.input + usage.output)

    def charge(self, bill: Bill, most: Amount, time: datetime) -> tuple[float | None, Amount]:
        """A call's cost, None if unknown, and what it counts against the caps. What is unknown counts as `most`."""
        priced = self.price.at(time).cost(bill.usage) if self.price else None
        tokens = bill.usage.input + bill.usage.output
        if bill.counted:
            believed = bill.cost is not None and bill.cost >= (priced or 0) * MIN_REPORTED_SHARE
            cost = bill.cost if believed and (bill.cost or priced is not None or self._free_if_reported) else priced
            return cost, Amount(cost or 0.0, tokens)
        floor = most.at_least(Amount(priced or 0.0, tokens))
        if bill.cost and bill.cost >= most.dollars * MIN_REPORTED_SHARE**2:
            return bill.cost, Amount(bill.cost, floor.tokens)
        return None, floor

    @property
    def _free_if_reported(self) -> bool:
        """OpenRouter has free models. Other gateways report a cost of 0 for a model that they have no price for."""
        return bool(self.endpoint and self.endpoint.openrouter)

    def charged(self, call: Call, max_tokens: int) -> Amount:
        """What a stored call counts against the caps."""
        counted = call.input_tokens is not None and call.output_tokens is not None
        usage = Usage(call.input_tokens or 0, call.output_tokens or 0, call.cached_tokens)
        if call.raw is not None and not usage.input:  # a reply that was stored with counts of zero
            counted = False
        most = Amount() if counted else self.most(call.prompt, max_tokens)
        if counted and call.cost is not None:
            return Amount(max(call.cost, 0), usage.input + usage.output)
        return self.charge(Bill(usage, counted, call.cost), most, call.time.replace(tzinfo=UTC))[1]

    def most(self, prompt: str, max_tokens: int) -> Amount:
        """No tokeniser makes more tokens than the text has bytes."""
        if self.endpoint is None:
            return Amount()
        usage = Usage(len(prompt.encode(errors="replace")) + FRAMING_TOKENS, max_tokens)
        return Amount(self.price.most(usage) if self.price else 0.0, usage.input + usage.output)
