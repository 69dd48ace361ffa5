"""Parse the texts of --price, --key-env and --allow-code into `Terms`, and write them for a resume."""

import shlex
from collections.abc import Iterable, Sequence

from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms
from finsoc_engine.scenario import Scenario


def parse_terms(
    price: Sequence[str],
    key_env: Sequence[str],
    allow_code: Sequence[str],
    base_url: str | None,
    models: Sequence[object],
) -> Terms:
    """Return terms with these prices, keys and allowed code, and no cap.

    Pass only a `base_url` and `models` that the user typed: a key may go to that URL, and a `python:` model may run.
    """
    keys, prices = {}, {}
    for entry in key_env:
        url, _, variable = entry.rpartition("=")
        if not variable.isidentifier() or not (url or base_url):
            raise InputError("--key-env takes URL=VARIABLE, or a variable's name alone beside --base-url.")
        keys[url or base_url or ""] = variable
    for entry in price:
        model, _, rates = entry.rpartition("=")
        try:
            prices[model or "*"] = tuple(float(rate.strip().removeprefix("$")) for rate in rates.split(","))
        except ValueError:
            raise InputError(
                f"--price takes MODEL=IN,OUT[,CACHED], such as openai:mine=0.5,2, not {entry!r}."
            ) from None
    typed = [str(model).removeprefix("python:") for model in models if str(model).startswith("python:")]
    return Terms(prices=prices, keys=keys, allow_code=(*allow_code, *typed))


def code_options(scenarios: Iterable[Scenario | None], functions: Iterable[str] = ()) -> str:
    """Return " --allow-code MODULE:NAME" for each of the scenarios' importable classes, and of `functions`."""
    classes = [name for scenario in scenarios if scenario for name in scenario.user_classes if ":" in name]
    return "".join(f" --allow-code {shlex.quote(path)}" for path in dict.fromkeys([*classes, *functions]))


def key_options(terms: Terms, sent: set[str]) -> str:
    """Return the options that send the keys in the variables `sent` again, with the prices that then must be given."""
    keys = [f" --key-env {shlex.quote(f'{url}={name}')}" for url, name in terms.keys.items() if name in sent]
    prices = [f"{model}={','.join(map(str, rates))}".removeprefix("*=") for model, rates in terms.prices.items()]
    return "".join([*keys, *(f" --price {shlex.quote(price)}" for price in prices if sent)])
