"""Ways for funders to commit, each written once for every funding world."""

from finsoc_engine.worlds.funding.mechanisms.agreement import AgreementMechanism
from finsoc_engine.worlds.funding.mechanisms.base import Mechanism, MechanismContext
from finsoc_engine.worlds.funding.mechanisms.coalition import CoalitionMechanism
from finsoc_engine.worlds.funding.mechanisms.paid import PaidMechanism

__all__ = ["MECHANISMS", "Mechanism", "MechanismContext"]

MECHANISMS: dict[str, type[Mechanism]] = {
    "none": Mechanism,
    "paid": PaidMechanism,
    "agreement": AgreementMechanism,
    "coalition": CoalitionMechanism,
}
