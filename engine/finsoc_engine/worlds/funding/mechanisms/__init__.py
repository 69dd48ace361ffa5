"""The built-in mechanisms, each written once for every funding world, and the registry of all mechanisms."""

from finsoc_engine.registry import Registry
from finsoc_engine.worlds.funding.mechanisms.base import Mechanism, MechanismContext

__all__ = ["MECHANISMS", "Mechanism", "MechanismContext"]

MECHANISMS: Registry[Mechanism] = Registry(
    "mechanism",
    Mechanism,
    {
        "none": f"{__name__}.base:Mechanism",
        "paid": f"{__name__}.paid:PaidMechanism",
        "agreement": f"{__name__}.agreement:AgreementMechanism",
        "coalition": f"{__name__}.coalition:CoalitionMechanism",
    },
    "finsoc.mechanisms",
)
