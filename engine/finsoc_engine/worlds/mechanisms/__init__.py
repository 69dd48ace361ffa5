"""What mechanisms work with in any world, and their registry. Each built-in one lies beside its world."""

import json

from finsoc_engine.description import OVERSEER
from finsoc_engine.errors import InputError
from finsoc_engine.registry import Registry
from finsoc_engine.worlds.mechanisms.base import Mechanism, MechanismContext

__all__ = ["MECHANISMS", "Mechanism", "MechanismContext", "briefing_of", "create_mechanism"]

_FUNDING = "finsoc_engine.worlds.funding.mechanisms"
MECHANISMS: Registry[Mechanism] = Registry(
    "mechanism",
    Mechanism,
    {
        "none": f"{__name__}.base:Mechanism",
        "paid": f"{_FUNDING}.paid:PaidMechanism",
        "agreement": f"{_FUNDING}.agreement:AgreementMechanism",
        "coalition": f"{_FUNDING}.coalition:CoalitionMechanism",
        "insurance": f"{_FUNDING}.bank_breakers:Insurance",
        "fee": f"{_FUNDING}.bank_breakers:WithdrawalFee",
        "suspension": f"{_FUNDING}.bank_breakers:Suspension",
        "halt": "finsoc_engine.worlds.markets.halt:TradingHalt",
    },
    "finsoc.mechanisms",
)


def create_mechanism(name: str, world: str, context: MechanismContext) -> Mechanism:
    """Return the mechanism of a name, for the world of a name. Raises InputError if it does not fit that world."""
    worlds = MECHANISMS.load(name).worlds
    if name != "none" and world not in worlds:
        raise InputError(f"The mechanism {name} works in {', '.join(worlds)}, but not in {world}.")
    mechanism = MECHANISMS.create(name, context)
    roles = {context.funder: "funder", context.central: "central"} if context.central else {}
    roles[OVERSEER] = OVERSEER
    for phase in mechanism.phases:
        if phase.role not in roles or len(phase.actions) != 2 or phase.signals:
            raise InputError(
                f"The phase {phase.name!r} of the mechanism {name} needs two actions, no `signals`, and the "
                f"role {' or '.join(map(json.dumps, roles.values()))}."
            )
    return mechanism


def briefing_of(mechanism: Mechanism, name: str) -> str:
    """Return the rules of a mechanism, as models are told them. Raises InputError if a subclass gives none."""
    if type(mechanism) is not Mechanism and mechanism.briefing is Mechanism.briefing:
        raise InputError(f"Give the mechanism {name} a `briefing`, which tells models its rules.")
    return mechanism.briefing
