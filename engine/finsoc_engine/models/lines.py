"""A line: one model at one address, with its price."""

from dataclasses import dataclass

from finsoc_engine.models.calls import Call
from finsoc_engine.models.options import FUNCTION, ModelOptions
from finsoc_engine.models.prices import Price, Usage, list_price
from finsoc_engine.models.purse import Amount
from finsoc_engine.models.terms import Endpoint, Terms

FRAMING_TOKENS = 500  # what a server may add to a prompt: roles, the schema, its instructions for it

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
        price = Price.given(given) if given else list_price(options.provider, options.name, endpoint.url)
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
        return Amount(self.price.cost(usage) if self.price else 0.0, usage.input + usage.output)

    def charged(self, call: Call, max_tokens: int) -> Amount:
        """What a stored call counts against the caps."""
        if call.input_tokens is None or call.output_tokens is None:
            return self.most(call.prompt, max_tokens)
        amount = self.amount(Usage(call.input_tokens, call.output_tokens, call.cached_tokens))
        return amount if call.cost is None else Amount(max(call.cost, 0), amount.tokens)

    def most(self, prompt: str, max_tokens: int) -> Amount:
        """No tokeniser makes more tokens than the text has bytes."""
        if self.endpoint is None:
            return Amount()
        usage = Usage(len(prompt.encode(errors="replace")) + FRAMING_TOKENS, max_tokens)
        return Amount(self.price.most(usage) if self.price else 0.0, usage.input + usage.output)
