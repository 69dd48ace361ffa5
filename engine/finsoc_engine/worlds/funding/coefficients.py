"""The coefficients that scripts/fit_funding.py fits: the rule agents' and the forecast's."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

FILE_NAME = "fitted.json"


@cache
def fitted() -> dict[str, Any]:
    """By world: `rule`, and `forecast` by mechanism."""
    worlds: dict[str, Any] = json.loads(files(__package__).joinpath(FILE_NAME).read_bytes())
    return worlds
