"""The audit's five answers, each in a sentence or two."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil, floor

from finsoc_replays.correlated.audit.effective import Effective
from finsoc_replays.correlated.audit.findings import MIN_PRICED_TURNS, Findings
from finsoc_replays.correlated.audit.following import Following, Link
from finsoc_replays.correlated.audit.holdings import SAME_PORTFOLIO, HoldingsRecord
from finsoc_replays.correlated.audit.payoff import Payoff
from finsoc_replays.correlated.audit.stress_agreement import StressAgreement
from finsoc_replays.output.pages import counted
from finsoc_replays.stats.intervals import Estimate

MAX_NAMED, MAX_LEADERS = 4, 2
STAKE = 10_000  # in any currency
_DISSENT = "After dissent, which includes holds,"
_CAUSES = {
    "price": ": the price explains much of their agreement",
    "unexplained": ": the price does not explain their agreement",
}


def summary(found: Findings, turn_word: str, trading: bool) -> list[str]:
    """Return the five answers. `turn_word` is what the run calls a turn; without `trading` there is no veto."""
    return [
        _crowding(found.holdings) + _stress(found.under_stress),
        _independence(found) + _portfolios(found),
        _following(found.following, turn_word),
        _returns(found.payoff) + (_veto(found.payoff) if trading else ""),
        _change(found),
    ]


def rounded_outward(count: Effective) -> tuple[float, float]:
    """Return the interval of a count of agents, rounded outward to tenths."""
    return floor(count.low * 10 + 1e-6) / 10, ceil(count.high * 10 - 1e-6) / 10


def count_text(count: Effective) -> str:
    """Return a count of agents and its interval."""
    low, high = rounded_outward(count)
    return f"{count.value:.1f} ({low} to {high})"


def return_format(estimates: Sequence[Estimate]) -> str:
    """Return the format of returns in percent, with enough decimals to show the width of each interval."""
    return f"+z.{max(map(_digits, estimates), default=0)}%"


def return_text(estimate: Estimate | None) -> str:
    """Return a return and its interval in percent, with enough decimals to show the interval's width."""
    if estimate is None:
        return "unknown"
    style = return_format([estimate])
    return f"{estimate.value:{style}} ({estimate.low:{style}} to {estimate.high:{style}})"


def _digits(estimate: Estimate) -> int:
    return next((digits for digits in range(6) if (estimate.high - estimate.low) * 10**digits >= 0.1), 6)


def _listed(names: Sequence[str], last: str = "and") -> str:
    if len(names) > MAX_NAMED + 1:
        names = [*names[:MAX_NAMED], f"{len(names) - MAX_NAMED:,} others"]
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else names[0]


def _crowding(held: HoldingsRecord | None) -> str:
    if held is None or (first := held.first_warning) is None:
        return ""
    which = "A crowding warning" if held.warnings == 1 else f"{held.warnings:,} crowding warnings, the first"
    when = f"on {first.time:%Y-%m-%d}" if first.time else f"in turn {first.turn:,}"
    assets = f" in {_listed(held.crowded_assets)}" if held.crowded_assets else ""
    where = "" if held.crowded_assets == [first.asset] else f", in {first.asset or 'whole portfolios'}"
    return f"Their holdings were crowded{assets}. {which} {when}{where}: {first.message} "


def _stress(found: StressAgreement) -> str:
    if (gap := found.difference) is None:
        return f"Whether they agree more under stress is unknown: {found.unknown}."
    verdict = "They agree more" if gap.low > 0 else "They agree less" if gap.high < 0 else "No clear change"
    points = round(gap.value * 100)
    return (
        f"{verdict} under stress: {found.stress.same_side:.0%} on the same side, against {found.calm.same_side:.0%} in "
        f"calm, with holds left out ({points:+} {'point' if abs(points) == 1 else 'points'}, 95% interval "
        f"{floor(gap.low * 100):+} to {ceil(gap.high * 100):+})."
    )


def _independence(found: Findings) -> str:
    count, given, fixed = found.effective_agents, found.effective_agents_given_price, found.unvarying
    if count is None:
        idle, why = found.too_few_trades, "no two of them share enough answers"
        why = f"{_listed(idle)} hardly ever {'trades' if len(idle) == 1 else 'trade'}" if idle else why
        if _hold_the_same(found):
            return f"By their holdings the agents amount to about one. Their stances give no count: {why}."
        return f"How many independent agents they are is unknown: {why}."
    left_out = ("too few shared answers", found.too_few_answers), ("hardly ever trading", found.too_few_trades)
    team = f"The {count.agents:,} agents"
    if any(names for _, names in left_out):
        team += " that can be compared"
    if count.correlation is None and len(fixed) > 1 and count.value == 1:
        return (
            f"{team} amount to {count_text(count)}, whatever the price: "
            f"{_listed(fixed)} each nearly always give one answer."
        )
    if slow := found.maybe_slow:
        low, high = rounded_outward(count)
        if 2 * low < high:
            return (
                f"{team} amount to between {low} and {high} independent ones. The record is too short to say more: "
                f"{_listed(slow)} hardly varied in it, but may only be slow to change."
            )
    by_errors, by_stances = (" by their errors", " by their stances") if count.basis == "residuals" else ("", "")
    text = f"{team} amount to {count_text(count)} independent ones{by_errors}"
    if given:
        cause = "" if by_errors else _CAUSES.get(found.cause or "", "")
        cause = cause.replace("their agreement", "this") if found.camps else cause
        text += f", and to {count_text(given)}{by_stances} {given.basis}{cause}."
    else:
        text += f". Given the price it is unknown: that takes a moving price in {MIN_PRICED_TURNS} turns."
    if found.camps:
        text += f" There are two opposed camps: {' against '.join(map(_listed, found.camps))}."
    for why, names in ("hardly ever varying", fixed), ("hardly varying in so short a record", slow), *left_out:
        text += f" Not counted, for {why}: {_listed(names)}." if names else ""
    return text


def _hold_the_same(found: Findings) -> bool:
    return bool(found.holdings and (found.holdings.similarity or 0) >= SAME_PORTFOLIO)


def _portfolios(found: Findings) -> str:
    if found.holdings is None or (similarity := found.holdings.similarity) is None:
        return ""
    if _hold_the_same(found):
        return f" They hold much the same portfolio (mean similarity {similarity:.2f})."
    return (
        f" Their portfolios have a mean similarity of {similarity:.2f}, where 1 is the same and 0 unrelated or opposed."
    )


def _following(found: Following, turn_word: str) -> str:
    if found.unknown:
        return f"Who follows whom is unknown: {found.unknown}."
    if not found.links:
        if found.agree_within_turns:
            return f"Nobody is seen to follow another. Some move together in one {turn_word}, with no clear leader."
        return "Nobody is seen to follow another."
    groups: dict[tuple[str | None, int, bool], list[Link]] = defaultdict(list)
    for link in found.links:
        groups[link.leader, link.lag, link.fixed_order].append(link)
    shown, clauses = sorted(groups.items(), key=lambda item: -len(item[1]))[:MAX_LEADERS], []
    for (leader, lag, fixed_order), links in shown:
        ending = "s" if len(links) == 1 else ""
        verb, doubt = ("repeat", f" (or share{ending} its source)") if fixed_order else ("follow", "")
        when = f"{counted(lag, turn_word)} later" if lag else f"later in the same {turn_word}"
        who = _listed(sorted(link.follower for link in links))
        clauses.append(f"{who} {verb}{ending} {leader or 'the rest'}, {when}{doubt}")
    more = len(found.links) - sum(len(links) for _, links in shown)
    text = "; ".join(clauses) + (f"; and {more:,} more below." if more else ".")
    return (
        text if found.given_price else f"{text} Without the assets' prices, a slower response to them looks the same."
    )


def _returns(found: Payoff) -> str:
    agreed, split, gap = found.consensus.mean_return, found.dissent.mean_return, found.difference
    if agreed is None:
        if split is None:
            return f"What agreement earned or cost is unknown: {found.unknown}."
        return f"Consensus was too rare to tell what it earned. {_DISSENT} the return was {return_text(split)} a trade."
    verdict = "earned" if agreed.low > 0 else "lost" if agreed.high < 0 else "made no clear gain or loss"
    text = f"Consensus {verdict}: {return_text(agreed)} a trade."
    if split is None or gap is None:
        return f"{text} Dissent was too rare to compare."
    compared = "did better" if gap.low > 0 else "did worse" if gap.high < 0 else "did not clearly do better or worse"
    return (
        f"{text} {_DISSENT} the return was {split.value:+z.{_digits(gap)}%}, so consensus {compared}: "
        f"a difference of {return_text(gap)}."
    )


def _veto(found: Payoff) -> str:
    if not (veto := found.veto).trades:
        return ""
    text = f" The veto would have blocked {veto.blocked:,} of {counted(veto.trades, 'trade')}"
    if veto.saved is None or veto.forgone is None:
        return f"{text}."
    which = "each" if veto.priced == veto.blocked else f"each of the {veto.priced:,} with a later price"
    return (
        f"{text}. With {STAKE:,} staked on {which}, it would have avoided losses of {veto.saved * STAKE:,.0f} and "
        f"missed gains of {veto.forgone * STAKE:,.0f}."
    )


def _change(found: Findings) -> str:
    if (change := found.best_change) is None:
        if (count := found.effective_agents) is None and _hold_the_same(found):
            return (
                "No one agent stands out: they hold much the same, so a different portfolio for any of them would help."
            )
        if count and found.following.unknown:
            return "Which change would help most is unknown: the record does not show who follows whom."
        if count is None or 2 * count.low < count.high:
            return "Which change would help most is unknown: the record shows too little of how alike the agents are."
        return "No change of one agent is seen to help."
    gain = change.after - change.before
    adds = f"that would add {gain:.1f} independent agents" if gain >= 0.05 else "in so large a team that adds little"
    if change.action == "isolate":
        whose = f"{change.agent}'s" if change.agent else "the others'"
        return f"Best change: hide {whose} answers from {_listed(change.followers)}" + (
            f"; {adds}." if gain >= 0.05 else "."
        )
    new = "one that does not trade on the trend" if found.cause == "price" else "one unlike the rest"
    others = f" Replacing {_listed(change.alternatives, 'or')} would do about as well." if change.alternatives else ""
    return f"Best change: replace {change.agent} with {new}; {adds}.{others}"
