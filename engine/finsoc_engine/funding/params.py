"""What the funding worlds' parameters have in common."""

from typing import Any, ClassVar, Literal

from pydantic import model_validator

from finsoc_engine.description import Frozen

MOST_FUNDERS = 10_000
MOST_ROUNDS = 1_000


class FundingParams(Frozen):
    """A regime gives the defaults of some parameters; one that is set by name wins over it."""

    regimes: ClassVar[dict[str, dict[str, float]]]
    regime: Literal["stable", "expansion", "contraction"] = "stable"

    @model_validator(mode="before")
    @classmethod
    def _fill_from_regime(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {**cls.regimes.get(str(given.get("regime")), cls.regimes["stable"]), **given}
