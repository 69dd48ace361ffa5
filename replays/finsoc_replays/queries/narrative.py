"""A few sentences on what happened in an episode, computed from its record and never by a model."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Literal

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.description import Limit
from finsoc_engine.monitor import LEVELS
from finsoc_engine.monitor.stress import HIGH_STRESS
from finsoc_replays.output.pages import Curve, Note, Page, PageBlock, Plot, Table, counted, number, when
from finsoc_replays.queries.alarm_coverage import unjudged_warnings
from finsoc_replays.queries.blame_marks import can_blame
from finsoc_replays.queries.episode import Episode, EventGroup
from finsoc_replays.queries.talk_report import report_of
from finsoc_replays.store import Reader, Run

MAX_PRICE_GAP = 0.03  # a price this far from its fundamental has left it
MAX_LISTED_EVENTS = 200

Sort = Literal["landmark", "exit", "commitment", "change", "alarm"]
_SORTS: dict[str | None, Sort] = {"out": "exit", "committed": "commitment"}
_TURN = attrgetter("turn")


@dataclass(slots=True)
class NarrativeEvent:
    """One step of a narrative. Only an alarm has a `level`."""

    turn: int
    sort: Sort
    text: str
    level: str | None = None


@dataclass(frozen=True)
class Narrative:
    """Sentences on how an episode ended, when it turned and whether it was warned of, and its steps in order."""

    happened: str
    turned: str
    turning_turn: int | None
    warned: str
    beats: list[NarrativeEvent]
    blamed: Sequence[str] = ()  # filled only on request, since it takes forks

    def recent(self, turn: int, most: int) -> list[NarrativeEvent]:
        """Return the last `most` events up to a turn."""
        end = bisect_right(self.beats, turn, key=_TURN)
        return self.beats[max(0, end - most) : end]

    def news(self, turn: int, most: int) -> list[NarrativeEvent]:
        """Return the first `most` events of the latest turn, up to `turn`, that had any."""
        start = bisect_left(self.beats, last[0].turn, key=_TURN) if (last := self.recent(turn, 1)) else len(self.beats)
        return [event for event in self.beats[start : start + most] if event.turn <= turn]

    @cached_property
    def turns(self) -> dict[str, Array]:
        """The turns of the events, by level of alarm or else by sort."""
        turns: dict[str, list[int]] = {}
        for event in self.beats:
            turns.setdefault(event.level or event.sort, []).append(event.turn)
        return {sort: np.array(those) for sort, those in turns.items()}


def narrative(episode: Episode) -> Narrative:
    """Return the narrative of an episode, finished or not."""
    turning_turn, turned = _turning(episode) if episode.turns else (None, "Nothing has been recorded yet.")
    return Narrative(_happened(episode), turned, turning_turn, _warned(episode), _events(episode))


def _who(episode: Episode, group: EventGroup, count: int | None = None) -> str:
    name, seats = episode.description.agents[group.agents[0]]
    if count is None and len(group.agents) == 1:
        return f"{name} {group.kind.label}"
    verb, space, rest = group.kind.label.partition(" ")
    plural = {"is": "are", "was": "were", "has": "have"}.get(verb, verb) + space + rest
    if count is None:
        return f"{counted(len(group.agents), seats.role)} {plural}"
    whole = sum(seat.count for seat in episode.description.seats if seat.role == seats.role)
    return f"{count:,} of {counted(whole, seats.role)} {plural}"


def _events(episode: Episode) -> list[NarrativeEvent]:
    events = [  # first in their turn, since agents read them before they decide
        NarrativeEvent(message.turn, "landmark", f"{message.name} was planted: {message.text}")
        for message in (episode.talk.messages if episode.talk else ())
        if message.seat is None and message.turn <= episode.turns
    ]
    events += [
        NarrativeEvent(group.turn, _SORTS.get(group.kind.standing, "change"), _who(episode, group))
        for group in episode.event_groups
        if group.kind.standing and len(group.agents)
    ]
    raised = episode.alarm_timeline
    events += [
        NarrativeEvent(turn, "alarm", f"{LEVELS[level]} alarm: {name}", LEVELS[level])
        for turn, level, name in zip(raised.turns.tolist(), raised.levels.tolist(), raised.names(), strict=True)
    ]
    events += [
        NarrativeEvent(group.turn, "landmark", _who(episode, group) if len(group.agents) else group.kind.label)
        for group in episode.landmarks
        if not (group.kind.standing and len(group.agents))
    ]
    return sorted(events, key=_TURN)


def _cut_short(episode: Episode) -> bool:
    """Whether it failed in its last turn, as a bank does, and not somewhere on the way."""
    ends_it = any(landmark.turn == episode.turns for landmark in episode.landmarks)
    return episode.success is False and (ends_it or episode.turns != episode.description.horizon)


def _happened(episode: Episode) -> str:
    description, outcome, word = episode.description, episode.outcome, episode.description.turn_word
    if outcome is None:
        opening = f"Unfinished after {counted(episode.turns, word)}"
    elif outcome["valid"] is False:
        opening = f"Invalid: {outcome['failed']:,} of {outcome['replies']:,} replies failed, so it counts in no result"
    elif description.verdicts and _cut_short(episode):
        last = [landmark.kind for landmark in episode.landmarks if landmark.turn == episode.turns]
        opening = f"{description.verdicts[0].capitalize()} {when(word, episode.turns)}"
        opening += f": {last[-1].label}" if last and not last[-1].is_failure else ""
    elif description.verdicts and outcome["success"] is False:
        marked = [landmark.turn for landmark in episode.landmarks if landmark.kind.is_failure]
        opening = description.verdicts[0].capitalize() + (f" {when(word, marked[0])}" if marked else "")
    else:
        opening = f"{(episode.verdict or '').capitalize()} after {counted(episode.turns, word)}"
    sentences = [opening]
    for kind in (event for event in description.events if event.standing in ("committed", "out")):
        if those := [group for group in episode.event_groups if group.kind is kind and len(group.agents)]:
            sentences.append(_who(episode, those[0], len(np.unique(np.concatenate([group.agents for group in those])))))
    if outcome and not description.verdicts:
        known = [measure for measure in description.outcomes if outcome.get(measure.name) is not None][:1]
        sentences += [
            f"{measure.label.capitalize()}: {number(outcome[measure.name], measure.unit)}" for measure in known
        ]
    talk = report_of(episode.run, [episode.talk], episode.turns, episode.number).sentences() if episode.talk else []
    return " ".join([". ".join(sentences) + ".", *talk])


def _stretch_start(holds: Bools, at: int) -> int:
    """The first turn of the unbroken stretch that reaches index `at`."""
    breaks = np.flatnonzero(~holds[: at + 1])
    return int(breaks[-1]) + 2 if len(breaks) else 1


def _turning(episode: Episode) -> tuple[int | None, str]:
    series, description, word = episode.series, episode.description, episode.description.turn_word
    if {"price", "fundamental"} <= episode.measures.keys():
        with np.errstate(divide="ignore", invalid="ignore"):
            gap = np.nan_to_num(series["price"] / series["fundamental"] - 1, posinf=0, neginf=0)
        price, worth = (episode.measures[name].label for name in ("price", "fundamental"))
        widest = int(np.abs(gap).argmax())
        if abs(gap[widest]) <= MAX_PRICE_GAP:
            return None, f"The {price} stayed within {MAX_PRICE_GAP:.0%} of the {worth}."
        start, side = _stretch_start(np.abs(gap) > MAX_PRICE_GAP, widest), "above" if gap[widest] > 0 else "below"
        back = np.flatnonzero(gap[widest:] * np.sign(gap[widest]) <= MAX_PRICE_GAP)
        since = f"That gap had closed {when(word, widest + back[0] + 1)}." if len(back) else "It never came back."
        return start, (
            f"The {price} left the {worth} {when(word, start)}{_cause(episode, start)}, and was furthest "
            f"{when(word, widest + 1)}: {abs(gap[widest]):.0%} {side}. {since if len(back) or episode.outcome else ''}"
        ).strip()
    stress = series["stress"].astype(float)
    if np.isnan(stress).all():
        return None, "The record has no price or stress from which to tell a turning point."
    peak = int(np.nanargmax(stress))
    height = f"{stress[peak]:.1f}× normal {when(word, peak + 1)}"
    if stress[peak] < HIGH_STRESS:
        unknown = int(np.isnan(stress).sum())
        blind = f" It is unknown in {unknown:,} of {counted(episode.turns, word)}." if unknown else ""
        return None, f"The {description.stress_word} was never seen to grow high: at most {height}.{blind}"
    start = _stretch_start(stress >= HIGH_STRESS, peak)
    return start, (
        f"It turned {when(word, start)}{_cause(episode, start)}: the {description.stress_word} passed "
        f"{HIGH_STRESS:g}× normal, and reached {height}."
    )


def _cause(episode: Episode, turn: int) -> str:
    """What the record shows just then. It says "after" and "as", since order is not cause."""
    near = [landmark for landmark in episode.landmarks if turn - 3 <= landmark.turn <= turn]
    if near and near[-1].turn < episode.turns:
        return f", after {near[-1].kind.label}"
    exits = [
        group
        for group in episode.event_groups
        if group.turn == turn and group.kind.standing == "out" and len(group.agents)
    ]
    return f", as {_who(episode, exits[0])}" if exits else ""


def _nearest(episode: Episode, limit: Limit) -> str | None:
    """How near one of a world's own alarms came, in an episode that was cut short."""
    values = episode.series[limit.series].astype(float)
    if np.isnan(values).all():
        return _nearest(episode, limit.fallback) if limit.fallback else None
    bounds = [bound for bound in (limit.watch, limit.warning, limit.critical) if bound is not None]
    if not bounds or not _cut_short(episode):
        return None
    peak = int(np.nanargmax(values))
    return (
        f'A {limit.kind} alarm needs "{episode.measures[limit.series].label}" to reach {min(bounds):g}, and that was '
        f"at most {values[peak]:.2f}, {when(episode.description.turn_word, peak + 1)}."
    )


def _warned(episode: Episode) -> str:
    if not episode.alarm_timeline:
        return " ".join(
            ["No alarm was raised.", *filter(None, map(partial(_nearest, episode), episode.description.limits))]
        )
    word, serious = episode.description.turn_word, LEVELS.index("warning")
    first = episode.alarm_timeline[int(np.argmax(episode.alarm_timeline.levels >= serious))]
    lead = ""
    if _cut_short(episode):
        ahead = episode.turns - first.turn
        lead = f", {counted(ahead, word)} before the end" if ahead else ", too late to act on"
    what = "The first warning" if LEVELS.index(first.level) >= serious else "No warning, but a watch"
    earliest = episode.alarm_timeline[0]
    watch = f" A watch had been raised {when(word, earliest.turn)}." if earliest.turn < first.turn else ""
    name = f"{first.kind} on {first.asset}" if first.asset and len(episode.description.assets) > 1 else first.kind
    # That the monitor knew no cause would read as a denial of what blame goes on to name.
    text = first.message if first.cause == "unexplained" and can_blame(episode) else first.explanation
    return f"{what} came {when(word, first.turn)}{lead} ({name}): {text.rstrip('.')}.{watch}"


def blamed(episode: Episode) -> list[str]:
    """Return sentences on who brought a finished episode's outcome about. It plays forks, but calls no model."""
    if not can_blame(episode):
        return []
    from finsoc_replays.forks.blame import brief_account

    return brief_account(episode.run, episode.number)


def narrative_page(episode: Episode, told: Narrative, no_return: int | None = None) -> Page:
    """Return the page that `finsoc replay` prints. `no_return` is the point of no return, if forks found one."""
    description = episode.description
    blocks: list[PageBlock] = [Note(told.happened, "strong"), Note(told.turned), Note(told.warned)]
    blocks += [Note(" ".join(told.blamed))] if told.blamed else []
    if no_return:
        last = f"{description.turn_word} {no_return}"
        blocks.append(
            Note(f"The point of no return, found by forks, was {last}: the last in which commitment could save it.")
        )
    blocks.append(Note(f"Agents: {description.policy_label}. Computed from the record; no model wrote this.", "faint"))
    for chart in description.charts[:1] if episode.turns else ():
        curves = [
            Curve(episode.measures[name].label, episode.series["turn"], episode.series[name]) for name in chart.series
        ]
        blocks.append(Plot(chart.title, curves, description.turn_word, lines=chart.lines))
    if episode.outcome:
        known = [outcome for outcome in description.outcomes if episode.outcome.get(outcome.name) is not None]
        rows = [
            (measure.label, number(episode.outcome[measure.name], measure.unit), measure.meaning) for measure in known
        ]
        blocks += [Table("Outcome", ("measure", "value", "meaning"), rows)] if rows else []
    if told.beats:
        steps = [(str(event.turn), event.text) for event in told.beats[:MAX_LISTED_EVENTS]]
        blocks.append(Table("Step by step", (description.turn_word, "what happened"), steps))
    if len(told.beats) > MAX_LISTED_EVENTS:
        blocks.append(Note(f"The first {MAX_LISTED_EVENTS} of {len(told.beats):,} steps.", "faint"))
    return Page(f"{description.title} · {episode.run.id} · episode {episode.number}", blocks)


def read_narrative(run: Run, number: int, with_blame: bool = False) -> tuple[Narrative, Page]:
    """Read an episode, and return its narrative and a page that also says if the run was not judged."""
    with Reader([run]) as reader:
        episode = Episode(run, reader, number)
    told = replace(narrative(episode), blamed=blamed(episode) if with_blame else ())
    page = narrative_page(episode, told)
    return told, Page(page.title, [*unjudged_warnings(run), *page.blocks])
