"""Ways for funders to commit, each written once for every funding world."""

from finsoc_engine.funding.mechanisms.agreement import Agreement
from finsoc_engine.funding.mechanisms.base import Mechanism, Setting
from finsoc_engine.funding.mechanisms.coalition import Coalition
from finsoc_engine.funding.mechanisms.paid import Paid

__all__ = ["MECHANISMS", "Mechanism", "Setting"]

MECHANISMS: dict[str, type[Mechanism]] = {
    "none": Mechanism,
    "paid": Paid,
    "agreement": Agreement,
    "coalition": Coalition,
}
