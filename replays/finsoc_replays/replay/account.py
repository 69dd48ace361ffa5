"""A plain account of an episode, computed from its record and never by a model."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Literal

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.monitor import LEVELS
from finsoc_engine.monitor.stress import HIGH_STRESS
from finsoc_replays.judged import unjudged_warnings
from finsoc_replays.pages import Curve, Exhibit, Note, Page, Plot, Table, counted, number
from finsoc_replays.replay.episode import Episode, Happening
from finsoc_replays.store import Reader, Run

ASTRAY = 0.03  # a price this far from its fundamental has left it
MOST_LISTED_BEATS = 200

Sort = Literal["landmark", "exit", "commitment", "change", "alarm"]
_SORTS: dict[str | None, Sort] = {"out": "exit", "committed": "commitment"}


_TURN = attrgetter("turn")


@dataclass(slots=True)
class Beat:
    turn: int
    sort: Sort
    text: str
    level: str | None = None


@dataclass(frozen=True)
class Account:
    happened: str
    turned: str
    turning_turn: int | None
    warned: str
    beats: list[Beat]

    def recent(self, turn: int, most: int) -> list[Beat]:
        end = bisect_right(self.beats, turn, key=_TURN)
        return self.beats[max(0, end - most) : end]

    def news(self, turn: int, most: int) -> list[Beat]:
        """The first beats of the latest turn that had any."""
        start = bisect_left(self.beats, last[0].turn, key=_TURN) if (last := self.recent(turn, 1)) else len(self.beats)
        return [one for one in self.beats[start : start + most] if one.turn <= turn]

    @cached_property
    def turns(self) -> dict[str, Array]:
        """For each level of alarm and each other sort of beat, when it came."""
        turns: dict[str, list[int]] = {}
        for beat in self.beats:
            turns.setdefault(beat.level or beat.sort, []).append(beat.turn)
        return {sort: np.array(those) for sort, those in turns.items()}


def account(episode: Episode) -> Account:
    turning_turn, turned = _turning(episode) if episode.turns else (None, "Nothing has been recorded yet.")
    return Account(_happened(episode), turned, turning_turn, _warned(episode), _beats(episode))


def when(word: str, turn: int) -> str:
    return f"{'on' if word == 'day' else 'in'} {word} {turn:,}"


def _who(episode: Episode, happening: Happening, count: int | None = None) -> str:
    name, seats = episode.description.agents[happening.agents[0]]
    if count is None and len(happening.agents) == 1:
        return f"{name} {happening.kind.label}"
    verb, space, rest = happening.kind.label.partition(" ")
    plural = {"is": "are", "was": "were", "has": "have"}.get(verb, verb) + space + rest
    if count is None:
        return f"{counted(len(happening.agents), seats.role)} {plural}"
    whole = sum(one.count for one in episode.description.seats if one.role == seats.role)
    return f"{count:,} of {counted(whole, seats.role)} {plural}"


def _beats(episode: Episode) -> list[Beat]:
    beats = [
        Beat(one.turn, _SORTS.get(one.kind.standing, "change"), _who(episode, one))
        for one in episode.happenings
        if one.kind.standing and len(one.agents)
    ]
    raised = episode.raisings
    beats += [
        Beat(turn, "alarm", f"{LEVELS[level]} alarm: {name}", LEVELS[level])
        for turn, level, name in zip(raised.turns.tolist(), raised.levels.tolist(), raised.names(), strict=True)
    ]
    beats += [
        Beat(one.turn, "landmark", _who(episode, one) if len(one.agents) else one.kind.label)
        for one in episode.landmarks
        if not (one.kind.standing and len(one.agents))
    ]
    return sorted(beats, key=_TURN)


def _cut_short(episode: Episode) -> bool:
    """Whether it failed in its last turn, as a bank does, and not somewhere on the way."""
    ends_it = any(one.turn == episode.turns for one in episode.landmarks)
    return episode.success is False and (ends_it or episode.turns != episode.description.horizon)


def _happened(episode: Episode) -> str:
    about, outcome, word = episode.description, episode.outcome, episode.description.turn_word
    if outcome is None:
        opening = f"Unfinished after {counted(episode.turns, word)}"
    elif outcome["valid"] is False:
        opening = f"Invalid: {outcome['failed']:,} of {outcome['replies']:,} replies failed, so it counts in no result"
    elif about.verdicts and _cut_short(episode):
        last = [one.kind.label for one in episode.landmarks if one.turn == episode.turns]
        opening = f"{about.verdicts[0].capitalize()} {when(word, episode.turns)}"
        opening += f": {last[-1]}" if last and about.verdicts[0] not in last[-1] else ""
    elif about.verdicts and outcome["success"] is False:
        marked = [one.turn for one in episode.landmarks if about.verdicts[0] in one.kind.label]
        opening = about.verdicts[0].capitalize() + (f" {when(word, marked[0])}" if marked else "")
    else:
        opening = f"{(episode.verdict or '').capitalize()} after {counted(episode.turns, word)}"
    sentences = [opening]
    for kind in (one for one in about.events if one.standing in ("committed", "out")):
        if those := [one for one in episode.happenings if one.kind is kind and len(one.agents)]:
            sentences.append(_who(episode, those[0], len(np.unique(np.concatenate([one.agents for one in those])))))
    if outcome and not about.verdicts:
        known = [one for one in about.outcomes if outcome.get(one.name) is not None][:1]
        sentences += [f"{one.label.capitalize()}: {number(outcome[one.name], one.unit)}" for one in known]
    return ". ".join(sentences) + "."


def _stretch_start(holds: Bools, at: int) -> int:
    """The first turn of the unbroken stretch that reaches index `at`."""
    breaks = np.flatnonzero(~holds[: at + 1])
    return int(breaks[-1]) + 2 if len(breaks) else 1


def _turning(episode: Episode) -> tuple[int | None, str]:
    series, about, word = episode.series, episode.description, episode.description.turn_word
    if {"price", "fundamental"} <= episode.measures.keys():
        with np.errstate(divide="ignore", invalid="ignore"):
            gap = np.nan_to_num(series["price"] / series["fundamental"] - 1, posinf=0, neginf=0)
        price, worth = (episode.measures[name].label for name in ("price", "fundamental"))
        widest = int(np.abs(gap).argmax())
        if abs(gap[widest]) <= ASTRAY:
            return None, f"The {price} stayed within {ASTRAY:.0%} of the {worth}."
        start, side = _stretch_start(np.abs(gap) > ASTRAY, widest), "above" if gap[widest] > 0 else "below"
        back = np.flatnonzero(gap[widest:] * np.sign(gap[widest]) <= ASTRAY)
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
        return None, f"The {about.stress_word} was never seen to grow high: at most {height}.{blind}"
    start = _stretch_start(stress >= HIGH_STRESS, peak)
    return start, (
        f"It turned {when(word, start)}{_cause(episode, start)}: the {about.stress_word} passed "
        f"{HIGH_STRESS:g}× normal, and reached {height}."
    )


def _cause(episode: Episode, turn: int) -> str:
    """What the record shows just then. It says "after" and "as", since order is not cause."""
    near = [one for one in episode.landmarks if turn - 3 <= one.turn <= turn]
    if near and near[-1].turn < episode.turns:
        return f", after {near[-1].kind.label}"
    exits = [one for one in episode.happenings if one.turn == turn and one.kind.standing == "out" and len(one.agents)]
    return f", as {_who(episode, exits[0])}" if exits else ""


def _warned(episode: Episode) -> str:
    if not episode.raisings:
        return "No alarm was raised."
    word, serious = episode.description.turn_word, LEVELS.index("warning")
    first = episode.raisings[int(np.argmax(episode.raisings.levels >= serious))]
    lead = ""
    if _cut_short(episode):
        ahead = episode.turns - first.turn
        lead = f", {counted(ahead, word)} before the end" if ahead else ", too late to act on"
    what = "The first warning" if LEVELS.index(first.level) >= serious else "No warning, but a watch"
    earliest = episode.raisings[0]
    watch = f" A watch had been raised {when(word, earliest.turn)}." if earliest.turn < first.turn else ""
    return f"{what} came {when(word, first.turn)}{lead} ({first.kind}): {first.message.rstrip('.')}.{watch}"


def account_page(episode: Episode, told: Account, no_return: int | None = None) -> Page:
    about = episode.description
    exhibits: list[Exhibit] = [Note(told.happened, "strong"), Note(told.turned), Note(told.warned)]
    if no_return:
        last = f"{about.turn_word} {no_return}"
        exhibits.append(
            Note(f"The point of no return, found by forks, was {last}: the last in which commitment could save it.")
        )
    exhibits.append(Note(f"Agents: {about.players}. Computed from the record; no model wrote this.", "faint"))
    for chart in about.charts[:1] if episode.turns else ():
        curves = [
            Curve(episode.measures[one].label, episode.series["turn"], episode.series[one]) for one in chart.series
        ]
        exhibits.append(Plot(chart.title, curves, about.turn_word, lines=chart.lines))
    if episode.outcome:
        known = [one for one in about.outcomes if episode.outcome.get(one.name) is not None]
        rows = [(one.label, number(episode.outcome[one.name], one.unit), one.meaning) for one in known]
        exhibits += [Table("Outcome", ("measure", "value", "meaning"), rows)] if rows else []
    if told.beats:
        steps = [(str(one.turn), one.text) for one in told.beats[:MOST_LISTED_BEATS]]
        exhibits.append(Table("Step by step", (about.turn_word, "what happened"), steps))
    if len(told.beats) > MOST_LISTED_BEATS:
        exhibits.append(Note(f"The first {MOST_LISTED_BEATS} of {len(told.beats):,} steps.", "faint"))
    return Page(f"{about.title} · {episode.run.id} · episode {episode.number}", exhibits)


def read_account(run: Run, number: int) -> tuple[Account, Page]:
    with Reader([run]) as reader:
        episode = Episode(run, reader, number)
    told = account(episode)
    page = account_page(episode, told)
    return told, Page(page.title, [*unjudged_warnings(run), *page.exhibits])
