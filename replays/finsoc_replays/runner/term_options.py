"""Parse the texts of --price, --key-env and --allow-code into `Terms`."""

from collections.abc import Sequence

from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms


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
