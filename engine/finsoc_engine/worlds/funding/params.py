"""What the funding worlds' parameters have in common."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, cast

from pydantic import model_validator

from finsoc_engine.description import AnswerForm, Frozen

MAX_FUNDERS = 10_000
MAX_ROUNDS = 1_000


class FundingParams(Frozen):
    """A regime gives the defaults of some parameters; one that is set by name wins over it."""

    regimes: ClassVar[dict[str, dict[str, float]]]
    regime: Literal["stable", "expansion", "contraction"] = "stable"
    answer: AnswerForm = "probability"

    @model_validator(mode="before")
    @classmethod
    def _fill_from_regime(cls, given: dict[str, Any]) -> dict[str, Any]:
        regime = cls.regimes.get(str(given.get("regime")), cls.regimes["stable"])

        def size(name: str) -> float:
            value = given.get(name)
            usable = isinstance(value, int | float) and 0 < value < 1e15
            return cast(float, value if usable else cls.model_fields[name].default)  # a bad one is refused later

        return {**regime, **cls.size_defaults(regime, size), **given}

    @classmethod
    def size_defaults(cls, regime: dict[str, float], size: Callable[[str], float]) -> dict[str, float]:
        """The defaults that follow the world's size, so that changing the size alone gives a playable world."""
        raise NotImplementedError
