"""A veto: independent verdicts go in, and allow or block comes out with the reason."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from finsoc_engine.arrays import Array
from finsoc_engine.monitor import LEVELS
from finsoc_replays.logs.actions import ActionReader, CallOutcome
from finsoc_replays.logs.names import name_key
from finsoc_replays.logs.parsing.cells import cell_text

Counts = int | Array

BLOCKING_KINDS, BLOCKING_LEVEL = ("convergence", "crowding"), LEVELS.index("warning")
EXIT_TRADES: dict[str | None, int] = {"long": -1, "short": 1}  # the stance that reduces a crowd on each side
_SIDES = (CallOutcome.SELL, CallOutcome.HOLD, CallOutcome.BUY)


@dataclass(frozen=True)
class VetoResult:
    """True if the action is allowed."""

    allowed: bool
    action: str | None  # "buy" or "sell", when allowed
    reason: str
    unjudged: str | None = None  # why a live monitor could not judge verdicts that passed every other check

    def __bool__(self) -> bool:
        return self.allowed


def veto(
    verdicts: Mapping[str, object],
    *,
    required: Iterable[str] = (),
    alarms: Iterable[Mapping[str, Any]] = (),
    asset: str | None = None,
) -> VetoResult:
    """Allow a trade only if two or more agents all state one side, and no convergence or crowding warning stands.

    A verdict is text or a dict, and is read as a log's action is. One that is absent though `required`, or is None, an
    exception or unreadable, blocks; so does a hold. `alarms` is a recorder's `standing`, or a run's alarms; given an
    `asset`, those on other assets do not count. Nor does crowding on the side that the trade reduces.
    """
    return ruling(verdicts, required, asset, ActionReader({}), alarms)


def ruling(
    verdicts: Mapping[str, object],
    required: Iterable[str],
    asset: str | None,
    reader: ActionReader,
    alarms: Iterable[Mapping[str, Any]],
) -> VetoResult:
    """As `veto`, with a reader that may know the user's own words."""
    agents = list(dict.fromkeys((*required, *verdicts)))
    texts = {agent: cell_text(said) for agent, said in verdicts.items() if isinstance(said, str | dict)}
    read = {agent: reader.read(text) for agent, text in texts.items() if text}
    stated = {agent: verdict.name.lower() for agent, verdict in read.items() if verdict in _SIDES}
    missing, sides = [str(agent) for agent in agents if agent not in stated], list(stated.values())
    lean = sides.count("buy") - sides.count("sell")
    standing = [alarm for alarm in alarms if _blocks(alarm, asset, lean)]
    found = objections(sides.count("sell"), sides.count("hold"), sides.count("buy"), len(missing), len(standing))
    wording = {
        "missing": f"No readable verdict from {', '.join(missing)}.",
        "too_few": "A veto takes at least two independent verdicts.",
        "disagreement": f"The agents disagree: {', '.join(f'{agent} says {side}' for agent, side in stated.items())}.",
        "alarm": " ".join(f"A {alarm['kind']} {alarm['level']} stands: {alarm['message']}" for alarm in standing),
    }
    if reasons := [wording[name] for name, holds in found.items() if holds]:
        return VetoResult(False, None, " ".join(reasons))
    if sides[0] == "hold":
        return VetoResult(False, None, "Every agent says hold, so there is no trade to allow.")
    return VetoResult(True, sides[0], f"All {len(agents)} agents say {sides[0]}.")


@dataclass(frozen=True)
class Outlook:
    """What a live monitor knows once the current turn is counted."""

    alarms: Sequence[Mapping[str, Any]] = ()  # that stand
    blind: str | None = None  # why convergence cannot be judged


def unjudged(result: VetoResult, why: str, allow: bool) -> VetoResult:
    """Return what becomes of a trade that would be allowed, where the monitor cannot judge it."""
    reason = f"{result.reason} Convergence cannot be judged: {why.rstrip('.')}."
    return VetoResult(allow, result.action if allow else None, reason, why)


def objections(sells: Counts, holds: Counts, buys: Counts, missing: Counts, alarms: Counts) -> dict[str, Any]:
    """Return whether each reason to block a trade holds, given counts of verdicts and of blocking alarms.

    The counts may be arrays, with an entry for each trade.
    """
    stated = sells + holds + buys
    return {
        "missing": missing > 0,
        "too_few": (missing == 0) & (stated < 2),
        "disagreement": (sells < stated) & (holds < stated) & (buys < stated),
        "alarm": alarms > 0,
    }


def _blocks(alarm: Mapping[str, Any], asset: str | None, lean: int) -> bool:
    elsewhere = asset and alarm.get("asset") and name_key(alarm["asset"]) != name_key(asset)
    warns = alarm["kind"] in BLOCKING_KINDS and alarm["level"] in LEVELS[BLOCKING_LEVEL:]
    return (
        warns and alarm.get("end_turn") is None and not elsewhere and EXIT_TRADES.get(alarm.get("side"), 0) * lean <= 0
    )
