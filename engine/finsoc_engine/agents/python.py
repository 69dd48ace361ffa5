"""The `python` kind of agent: a user's function, which is prompted, parsed and recorded as a model is."""

from typing import Any

from pydantic import Field

from finsoc_engine.agents.llm import ModelPolicy
from finsoc_engine.llm.seat_options import FUNCTION, ModelOptions, SeatOptions
from finsoc_engine.world import World


class FunctionOptions(SeatOptions):
    function: str = Field(min_length=1)
    asks: int = Field(1, ge=1, le=10)


class FunctionPolicy(ModelPolicy):
    Options = FunctionOptions

    def __init__(self, options: FunctionOptions, world: World[Any], role: str) -> None:
        shared = options.model_dump(exclude={"function"})
        super().__init__(ModelOptions(model=f"{FUNCTION}:{options.function}", **shared), world, role)
