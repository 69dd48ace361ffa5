"""A veto: independent verdicts go in, and allow or block comes out with the reason."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from finsoc_replays.logs.actions import ActionReader, CallOutcome
from finsoc_replays.logs.importer import cell_text

_SIDES = (CallOutcome.SELL, CallOutcome.HOLD, CallOutcome.BUY)


@dataclass(frozen=True)
class VetoResult:
    """True if the action is allowed."""

    allowed: bool
    action: str | None  # "buy" or "sell", when allowed
    reason: str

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
    `asset`, those on other assets do not count.
    """
    reader, agents = ActionReader({}), list(dict.fromkeys((*required, *verdicts)))
    texts = {agent: cell_text(said) for agent, said in verdicts.items() if isinstance(said, str | dict)}
    read = {agent: reader.read(text) for agent, text in texts.items() if text}
    stated = {agent: verdict.name.lower() for agent, verdict in read.items() if verdict in _SIDES}
    reasons = []
    if missing := [str(agent) for agent in agents if agent not in stated]:
        reasons.append(f"No readable verdict from {', '.join(missing)}.")
    elif len(agents) < 2:
        reasons.append("A veto takes at least two independent verdicts.")
    if len(sides := set(stated.values())) > 1:
        reasons.append(f"The agents disagree: {', '.join(f'{agent} says {side}' for agent, side in stated.items())}.")
    reasons += [
        f"A {alarm['kind']} {alarm['level']} stands: {alarm['message']}" for alarm in alarms if _blocks(alarm, asset)
    ]
    if not reasons and sides == {"hold"}:
        reasons.append("Every agent says hold, so there is no trade to allow.")
    if reasons:
        return VetoResult(False, None, " ".join(reasons))
    action = sides.pop()
    return VetoResult(True, action, f"All {len(agents)} agents say {action}.")


def _blocks(alarm: Mapping[str, Any], asset: str | None) -> bool:
    elsewhere = asset and alarm.get("asset") and alarm["asset"].casefold() != asset.strip().casefold()
    warns = alarm["kind"] in ("convergence", "crowding") and alarm["level"] in ("warning", "critical")
    return warns and alarm.get("end_turn") is None and not elsewhere
