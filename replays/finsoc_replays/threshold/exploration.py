"""A threshold to explore: its map as it fills, the futures of any cell, and the plan that asks the models for more."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description
from finsoc_engine.llm.terms import Terms
from finsoc_replays.forks.emulator.fitting import TALK_OR_MEMORY
from finsoc_replays.output.pages import Note, Page, counted
from finsoc_replays.runner.plan import Plan
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.store.columns import to_numpy
from finsoc_replays.threshold.causal import ExperimentRunner
from finsoc_replays.threshold.experiment import Experiment, Question, RoundThreshold
from finsoc_replays.threshold.fork_search import stored_forks
from finsoc_replays.threshold.futures import FanRunner
from finsoc_replays.threshold.live import asking_plan, subject_of
from finsoc_replays.threshold.observed import observe
from finsoc_replays.threshold.page import (
    conclusions,
    guarantee_sentences,
    has_failures,
    map_marks,
    threshold_interval,
    who_answered,
)
from finsoc_replays.threshold.result import Threshold


@dataclass(frozen=True)
class MapCell:
    """The chance of success at one round and share, its 95% interval, and its mark. NaN is unknown."""

    chance: float
    low: float
    high: float
    mark: str
    is_guess: bool  # its forks meet views that no answer covers


@dataclass(frozen=True)
class MapColumn:
    """One round of the map: its threshold, and a cell for each share."""

    needed: RoundThreshold
    cells: list[MapCell]

    def sentences(self) -> list[str]:
        """Return what this round needs, in short sentences."""
        needed = self.needed
        span = "" if needed.low == needed.high else f" ({threshold_interval(needed)})"
        if needed.outside_record:
            sentences = [f"What this round needs is open{span}."]
        elif needed.share is None:
            sentences = ["No share is shown to be enough this late."]
        else:
            sentences = [f"This round needs {needed.share:.0%}{span}." if needed.share else "This round needs no lock."]
        return (
            [*sentences, f"{needed.guaranteed:.0%} holds even if all others run."] if needed.guaranteed else sentences
        )


@dataclass(frozen=True)
class ThresholdMap:
    """The map so far. `columns` lacks the rounds that are still to be rolled out."""

    episode: int | None
    rounds: list[int]
    shares: list[float]
    target: float
    columns: dict[int, MapColumn]
    what: str  # the answer in two short lines
    when: str
    findings: list[Note]  # and in full
    caveats: list[str]
    method: str
    estimated: bool  # the seats hold models, so more calls could tell more
    needs_real_forks: bool  # only the rounds that were asked about are known, and there are no futures

    def reaches(self, chance: float) -> bool:
        """Return whether a chance reaches the target."""
        return chance >= self.target - 1e-9

    def percent(self, chance: float) -> str:
        """Return a chance in whole percent, which is never rounded up to the target, or "?" for NaN."""
        if np.isnan(chance):
            return "?"
        return f"{chance if self.reaches(chance) else min(chance, self.target - 0.01):.0%}"

    def fold(self) -> int:
        """Return the place of the smallest share from which all larger ones show the same in every round."""

        def row(place: int) -> list[tuple[str, bool]]:
            return [(self.percent(column.cells[place].chance), column.cells[place].is_guess) for column in columns]

        columns, place = self.columns.values(), len(self.shares) - 1
        while columns and place and row(place - 1) == row(place):
            place -= 1
        return place

    def answer(self) -> tuple[int, int] | None:
        """Return the first round that needs a lock and the place of its threshold, or of the best guess at it."""
        for turn, column in self.columns.items():
            share = column.needed.estimate if column.needed.outside_record else column.needed.share
            if share:
                return turn, self.shares.index(share)
        return None


def _what(result: Experiment) -> str:
    """Return the lock that reaches the target from the first round that needs one. Empty until that is known."""
    for needed, chances in zip(result.needed, result.chance, strict=False):
        if needed.outside_record:
            if needed.estimate is None:
                return "Not known yet."
            return f"Not known yet. An emulator guesses {needed.estimate:.0%} locked from round {needed.round}."
        if needed.share:
            ends = chances[0], chances[result.shares == needed.share][0]
            gain = "" if np.isnan(ends).any() else f": success goes {ends[0]:.0%} → {ends[1]:.0%}"
            lock = f"Lock {needed.share:.0%}" + (" (emulated)" if result.emulator else " of the funding")
            return f"{lock} from round {needed.round}{gain}."
        if needed.share is None:
            break
    if len(result.needed) < len(result.rounds):
        return ""
    if result.needed[0].share is None:
        return f"No lock is shown to give a chance of {result.target:.0%}."
    return f"No lock is needed for a chance of {result.target:.0%}."


def _when(result: Experiment) -> str:
    """Return how late a lock still works, and what it then takes. Empty until the map is whole."""
    sure = [needed for needed in result.needed if needed.share is not None]
    if len(result.needed) < len(result.rounds):
        return ""
    if not any(needed.share for needed in sure):
        return "–"
    last = sure[-1]
    takes = f"{'at most ' if last.outside_record else ''}{last.share:.0%}"
    if result.point_of_no_return:
        why = ". Later, too many episodes have ended" if has_failures(result, last.round) else ""
        return f"By round {last.round}{'' if why else ' at the latest'}, when it takes {takes}{why}."
    return f"From round {last.round} it takes {takes}."


def explored_subject(run: Run, episode: int | None) -> tuple[Run, Question]:
    """Return the run to explore and the question. A run of probes or real forks stands for the run that it is about."""
    origin, asked = subject_of(run, Question())
    if origin is run:
        return run, Question(episode, cell=0 if episode is None else None)
    return origin, replace(asked, rounds=(), shares=())


class Exploration:
    """One episode or one cell of a run, with what the store knows of its agents now. It calls no model.

    `how_to_ask` is the advice for a reader who wants the models' own answers.
    """

    def __init__(self, run: Run, question: Question, how_to_ask: str) -> None:
        self.run, self.question = run.reloaded(), question
        [self._group] = question.groups([self.run])
        if question.episode is not None:
            self._group = self._group.of_cell(run.manifest.numbering.cell(question.episode))
        self._runner = ExperimentRunner(self._group, question)
        self._rounds = list(self._runner.result.rounds)
        [setup] = self._runner.sample.setups
        real = None if setup.simulation.batched else stored_forks(self._group, question)
        # Only real forks can tell for these agents, so there are no futures to draw.
        self._needs_real_forks = bool(real) or (setup.simulation.talks_or_remembers and not setup.simulation.batched)
        self.fans: FanRunner | None = None
        guarantees = self._runner.guarantees() if self._needs_real_forks and question.episode is not None else {}
        if real:
            self._runner = real.finish(how_to_ask)
        elif self._needs_real_forks:
            self._runner.result.caveats.append(f"{TALK_OR_MEMORY} For real forks, {how_to_ask}.")
        else:
            self._runner.seat_emulators(how_to_ask, how_to_ask)
            self.fans = FanRunner(self._runner.rollout_runner, self._recorded_paths())
        self._runner.result.guarantees = guarantees

    @property
    def description(self) -> Description:
        """The description of the explored episodes."""
        return self._group.parts[0].cell.description

    @property
    def titles(self) -> list[str]:
        """The parts of the screen's title, the most important first."""
        episode, description = self.question.episode, self.description
        subject = counted(self._runner.result.episodes, "episode") if episode is None else f"episode {episode}"
        values = (f"{key} = {value}" for key, value in self._group.parts[0].cell.values.items())
        return [subject, *values, description.title, f"{description.policy_label} agents", self.run.id]

    def _recorded_paths(self) -> dict[int, Array]:
        sample, series = self._runner.sample, self.description.charts[0].series[0]
        episodes = sample.episodes[self._runner.subjects]
        with Reader([self.run]) as reader:
            turns = select(reader, "turns", episode=episodes.tolist()).read(
                "episode", series, order=["episode", "turn"]
            )
        rows = to_numpy(turns)
        numbers, starts = np.unique(rows["episode"], return_index=True)
        return dict(zip(numbers.tolist(), np.split(rows[series].astype(float), starts[1:]), strict=True))

    def maps(self, earlier: ThresholdMap | None = None) -> Iterator[ThresholdMap]:
        """Yield the map after each round that is rolled out. Until then, an `earlier` map's round stands."""
        yield self._map(earlier)
        if self._needs_real_forks:
            return
        for _ in self._runner.fill():
            yield self._map(earlier)

    def _map(self, earlier: ThresholdMap | None) -> ThresholdMap:
        result, shares = self._runner.result, self._runner.result.shares.tolist()
        whole, real = len(result.needed) == len(result.rounds), self._needs_real_forks
        earlier = earlier if earlier and earlier.shares == shares and not (whole or real) else None
        columns = dict(earlier.columns) if earlier else {}
        for needed, chances, marks in zip(result.needed, result.chance, map_marks(result), strict=False):
            guesses = [share in needed.uncovered for share in shares]
            cells = map(MapCell, chances.tolist(), needed.chance_low, needed.chance_high, marks.tolist(), guesses)
            columns[needed.round] = MapColumn(needed, list(cells))
        if real and not columns:
            what, when, findings = "The smallest lock that would do is not known yet.", "–", list[Note]()
            method = "No fork has been played."
        else:
            if earlier:
                what, when, findings = earlier.what, earlier.when, earlier.findings
            else:
                what, when, findings = _what(result), _when(result), conclusions(result)
            forks = counted(result.forks, "fork") + (" in all" if real else " for each cell")
            method = f"{forks}, answered by {who_answered(result)}."
        if result.guarantees and len(columns) < 2:
            [when] = guarantee_sentences(result.guarantees)
        return ThresholdMap(
            episode=result.episode,
            rounds=sorted({*self._rounds, *result.rounds}),
            shares=shares,
            target=result.target,
            columns=columns,
            what=what,
            when=when,
            findings=findings,
            caveats=result.caveats,
            method=method,
            estimated=real or bool(result.emulator),
            needs_real_forks=real,
        )

    def page(self) -> Page:
        """Return the page that `finsoc threshold` prints, once the map is whole."""
        result = self._runner.result
        return Threshold([observe(self._group)], result.needed, [result]).page()

    def asking_plan(self, turn: int, terms: Terms) -> Plan:
        """Return the plan that asks the models about one round: in real forks, if an emulator cannot be trusted."""
        report = self._runner.result.emulator
        memory = True if self._needs_real_forks or (report and report.unreliable) else None
        return asking_plan(self.run, replace(self.question, rounds=(turn,), memory=memory), terms)
