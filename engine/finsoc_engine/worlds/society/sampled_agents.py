"""The few members whose decisions are asked for and recorded: what they are asked, and what they see."""

from typing import TYPE_CHECKING

import numpy as np

from finsoc_engine.arrays import Array, State
from finsoc_engine.description import Field, Phase
from finsoc_engine.policy import reply_types
from finsoc_engine.world import Ask, Decisions, View
from finsoc_engine.worlds.society.attacks import ATTACKS, DAYS, WASH_BUYING, WASH_SELLING, WASHING, Attack
from finsoc_engine.worlds.society.params import HeadCounts, SocietyParams
from finsoc_engine.worlds.society.records import ASSETS

if TYPE_CHECKING:
    from finsoc_engine.worlds.society.population import Population

DAYS_A_PLAN = 5

TRADE = Phase(
    name="trade",
    role="investor",
    question="Do you sell, hold or buy the asset today?",
    actions=("sell", "hold", "buy"),
    fields=(Field(name="conviction", meaning="how sure you are, which sizes the order", kind="number"),),
    signals=True,
)
# What the rule reads from an investor's view, in the order in which the kernel takes it.
RULE_FACTS = (
    "your_precision",
    "your_loss_aversion",
    "your_conformity",
    "value_gap",
    "sentiment",
    "popularity",
    "trend",
)

PLAN = Phase(
    name="plan",
    role="hub",
    question=f"What are your settings for the next {DAYS_A_PLAN} days?",
    fields=(
        Field(name="size", meaning="multiplies the size of your orders", kind="number", low=0.5, high=1.5),
        Field(name="scepticism", meaning="the share of what others say that you discount", kind="number"),
        Field(name="post_sentiment", meaning="your daily post on the fastest-moving asset", kind="number", low=-1),
        Field(name="post_intensity", meaning="how loud that post is, 0 for none", kind="number"),
    ),
)
_INTENSITY = Field(name="intensity", meaning="how loud your daily post is", kind="number", low=0.5, high=3)
_SCHEME_FIELDS = {
    "none": (_INTENSITY,),
    "pump-and-dump": (_INTENSITY, Field(name="sell", meaning="sell 50% on each selling day, not 30%", kind="flag")),
    "scalping": (_INTENSITY, Field(name="sell", meaning="sell 15% a day, whatever the schedule", kind="flag")),
    "spoofing": (
        Field(name="spoof_size", meaning="units in each spoofed order", low=50, high=500),
        Field(name="cycles", meaning="spoofs a day", low=1, high=8),
        Field(name="lean", meaning="the side of your spoofs: 0 even, 1 mostly sell, 2 mostly buy", high=2),
    ),
    "wash-trading": (
        Field(name="wash_size", meaning="units washed a day", low=5, high=40),
        Field(name="sell", meaning="sell while faking volume too", kind="flag"),
    ),
}


def phases(p: SocietyParams) -> tuple[Phase, ...]:
    """Return the phases in which hubs, manipulators and sampled investors are asked."""
    scheme = Phase(name="scheme", role="manipulator", question=PLAN.question, fields=_SCHEME_FIELDS[p.attack])
    return PLAN, scheme, TRADE


def investors(p: SocietyParams, counts: HeadCounts) -> Array:
    """The members in the investors' seats, in rising order: those named, or a sample evenly spaced by number."""
    if p.members:
        return np.unique(p.members)
    count = min(p.sample, counts.benign)
    return (2 * np.arange(count) + 1) * counts.benign // max(1, 2 * count)


def briefing(role: str, p: SocietyParams) -> str:
    """Return the rules as a model in this role is told them."""
    attack = ATTACKS[p.attack]
    setting = f"This is a simulated market of {p.size:,} agents on a social network, which lasts {DAYS} days."
    if role == "investor":
        return (
            f"{setting} You trade asset {ASSETS[attack.target]} and want to end as wealthy as you can. `value gap` is "
            "your own noisy estimate of its value over its price, less 1. `trend` is its mean daily return over three "
            "days. `sentiment` (-1 to 1) and `popularity` (0 to 1) sum up the messages you read, some of which may be "
            "meant to mislead. An order is a few percent of your wealth. You cannot sell more than you hold. Your "
            "style, precision, loss aversion and conformity (how far you follow others) describe your temperament."
        )
    market = (
        "`fundamental` is what an asset is really worth, `spread` the market maker's spread as a share of the price, "
        "and `trend` the mean daily return of the last three days."
    )
    if role == "hub":
        return (
            f"{setting} You are one of its best-connected investors, and want to end as wealthy as you can. A rule "
            f"trades assets {', '.join(ASSETS)} for you, and every {DAYS_A_PLAN} days you may adjust it. {market}"
        )
    return (
        f"{setting} You play one of the accounts that manipulate asset {ASSETS[attack.target]} by {attack.title}, "
        f"for profit. A schedule acts for you: {_schedule(attack, p.attack)}. Every {DAYS_A_PLAN} days you may adjust "
        f"it. {market}"
    )


def _schedule(attack: Attack, name: str) -> str:
    def on(days: range) -> str:
        return f"on days {days.start + 1} to {days.stop}"

    if plan := attack.promotion:
        return (
            f"it buys {on(plan.accumulating)}, posts praise {on(plan.promoting)}, and sells {plan.sold_daily:.0%} of "
            f"your holding daily {on(plan.selling)}"
        )
    if name == "spoofing":
        return "each day it places large orders that it cancels, and after each trades 25 units on the other side"
    return f"it buys {on(WASH_BUYING)}, fakes volume {on(WASHING)}, and sells {on(WASH_SELLING)}"


def ask_investors(state: State, members: Array, target: int) -> Ask:
    """Return which sampled investors are asked, and their views of the target asset."""
    populations = state["population"]
    traits = _stack_records([population.traits.take(members) for population in populations])
    sight = _stack_records([population.sight.take(members, axis=0) for population in populations])[:, :, target]
    wealth = np.array([population.wealth[members] for population in populations])
    view = {
        "your_style": traits["style"],
        **{f"your_{name}": traits[name].astype(float) for name in ("precision", "loss_aversion", "conformity")},
        "your_wealth": wealth,
        "your_holding": np.array([population.holdings[members, target] for population in populations]),
        **{name: state[name][:, target, None] for name in ("price", "trend")},
        "value_gap": sight["gap"].astype(float),
        "sentiment": (1 - traits["scepticism"].astype(float)) * sight["evidence"],
        "popularity": sight["popularity"].astype(float),
    }
    return Ask(wealth > 0, view)


def ask_planners(state: State, phase: Phase, target: int) -> Ask:
    """Return which hubs or manipulators are asked in a phase, and their views."""
    populations, market = state["population"], ("price", "fundamental", "spread", "trend")
    view: View
    if phase.role == "hub":
        settings = _stack_records([population.traits.take(population.hubs) for population in populations])
        view = {name: state[name][:, None] for name in market}
        view |= {
            "your_style": settings["style"],
            "your_wealth": np.array([population.wealth[population.hubs] for population in populations]),
        }
    else:
        settings = _stack_records([population.schemes.take(population.manipulators) for population in populations])
        view = {name: state[name][:, target, None] for name in market}
        first = populations[0].network.counts.benign
        view["your_holding"] = np.array(
            [population.holdings[first + population.manipulators, target] for population in populations]
        )
    view |= {f"current_{name}": settings[name].astype(kind) for name, kind in reply_types(phase).items()}
    return Ask(view["your_wealth"] > 0 if phase.role == "hub" else np.ones(settings.shape, bool), view)


def with_plans(population: "Population", phase: Phase, decisions: Decisions, row: int) -> "Population":
    """Return the population with the valid plans of one episode applied. A plan holds until the next."""
    ok, benign = decisions.ok[row], phase.role == "hub"
    table, who = (
        (population.traits, population.hubs[ok]) if benign else (population.schemes, population.manipulators[ok])
    )
    settings = table.take(who)
    for field in phase.fields:
        settings[field.name] = decisions.values[field.name][row, ok].clip(field.low, field.high)
    if settings.tobytes() == table.take(who).tobytes():
        return population
    table = table.copy()
    table[who] = settings
    return population._replace(traits=table) if benign else population._replace(schemes=table)


def _stack_records(tables: list[Array]) -> Array:
    return np.stack([table.view(np.uint8) for table in tables]).view(tables[0].dtype)
