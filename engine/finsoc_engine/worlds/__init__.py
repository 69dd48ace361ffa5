"""The built-in worlds, each beside its parts, and the registry that finds any world by name."""

from typing import Any

from finsoc_engine.registry import Registry
from finsoc_engine.world import World

WORLDS: Registry[World[Any]] = Registry(
    "world",
    World,
    {
        "bank-run": f"{__name__}.funding.bank_run:BankRun",
        "rollover": f"{__name__}.funding.rollover:Rollover",
        "crowdfunding": f"{__name__}.funding.crowdfunding:Crowdfunding",
        "market": f"{__name__}.markets.market:MarketWorld",
        "billing": f"{__name__}.markets.billing:Billing",
        "desk": f"{__name__}.markets.desk:Desk",
        "panel": f"{__name__}.markets.panel:PanelWorld",
        "society": f"{__name__}.society.world:SocietyWorld",
    },
    "finsoc.worlds",
)
