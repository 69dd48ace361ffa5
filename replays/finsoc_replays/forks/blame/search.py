"""Choosing which forks to compare, and which suspects their effects single out. See docs/reference/forks.md."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import inf
from typing import Literal

import numpy as np

from finsoc_engine.arrays import Bools
from finsoc_replays.forks.blame.branches import Forks, Replacement
from finsoc_replays.forks.blame.effects import Contrast, Finding, PairedEffect, contrast
from finsoc_replays.forks.blame.record import START, Record
from finsoc_replays.forks.blame.suspects import Suspect, similar_deviations, states_chances
from finsoc_replays.forks.blame.voices import is_rumour, is_voice

# Effects, as a change in the chance of failure. For another outcome, 1 stands for `CauseSearch.unit`.
SMALL, LARGE, VERY_LARGE = 0.03, 0.25, 0.4
MAJOR_SHARE = 0.7  # of an effect, which is enough to account for it
MIN_MESSAGE_EFFECT = 0.1  # for a message or a rumour to be named as a cause
MOST_TOGETHER = 3  # agents who can stand out at once
COMMON = 0.6  # further agents an episode who decide alike, from which a decision is nothing unusual
POINTS = 25  # a stated chance that is nearer than this to the peers' is nothing unusual either

Reason = Literal["unclear", "like others", "small", "opposite", "said later"]


class CauseSearch:
    """Fills `tested`, `causes` and `last_straws` on `run`. With `thrifty`, an effect that is sure is settled.

    `widen` adds to a contrast's interval any doubt that replicates do not show, such as an emulator's.
    """

    def __init__(
        self,
        record: Record,
        suspects: Sequence[Suspect],
        forks: Forks,
        thrifty: bool = False,
        widen: Callable[[Contrast, PairedEffect], PairedEffect] = lambda _, effect: effect,
    ) -> None:
        self._widen = widen
        self._record, self._suspects, self._forks, self._thrifty = record, suspects, forks, thrifty
        self.tested: list[Finding] = []
        self.causes: list[Finding] = []
        self.last_straws: list[Finding] = []
        self.reasons: dict[Contrast, Reason] = {}  # why a suspect who was tested by these forks is not named

    @cached_property
    def unit(self) -> float:
        """1 for a chance of failure. For another outcome, its standard deviation over replicates, or 2% of it."""
        if self._record.explains_failure:
            return 1.0
        [values] = self._forks.outcomes([Replacement(START)], self._forks.sizes[0 if self._thrifty else -1])
        return max(float(np.nanstd([*values, self._record.value])), 0.02 * abs(self._record.value), 1e-9)

    @property
    def usual_value(self) -> float | None:
        """The mean outcome with new luck from the start. None if thrifty, or if it is never known."""
        if self._thrifty:
            return None
        [values] = self._forks.outcomes([Replacement(START)], self._forks.sizes[-1])
        return None if np.isnan(values).all() else float(np.nanmean(values))

    def run(self) -> None:
        """Test the suspects. The earliest are judged first, so that later ones can be judged without them."""
        suspects = sorted(self._suspects, key=lambda suspect: suspect.moment)
        least = LARGE if self._thrifty else SMALL
        contrasts = [contrast(suspect.moment, suspect.agent) for suspect in suspects]
        for effects in self._estimates(contrasts, least):
            found_for = zip(suspects, effects, contrasts, strict=True)
            self.tested = [Finding(suspect.agent, suspect.moment, effect, pair) for suspect, effect, pair in found_for]
        for suspect, finding in zip(suspects, self.tested, strict=True):
            if any(suspect.agent == cause.agent for cause in self.causes):
                continue
            unusual, partners = self._compared(suspect)
            if partners and (group := self._each_suffices(finding, partners)):
                self.causes += [] if self._depends_on(group[0]) else group
            elif reason := self._judge(suspect, finding, unusual):
                self.reasons[finding.forks] = reason
        self._keep_one_sign()
        self.causes = [self._narrowed(cause) for cause in self.causes]

    def _keep_one_sign(self) -> None:
        """Name nobody who works against the cause with the largest effect of its own, as all who trade with it do."""
        own = {(finding.agent, finding.moment): finding for finding in self.tested}
        main = max(self.causes, key=lambda cause: self.harm(own[cause.agent, cause.moment].effect.value), default=None)
        for named in (self.causes, self.last_straws):
            for finding in [other for other in named if main and other.effect.value * main.effect.value < 0]:
                named.remove(finding)
                self.reasons[own[finding.agent, finding.moment].forks] = "opposite"

    def _judge(self, suspect: Suspect, finding: Finding, unusual: bool) -> Reason | None:
        """Add a finding to the causes or the last straws, or else return why not."""
        if not self._counts(finding.effect, SMALL):
            return "unclear"
        if is_voice(self._record, finding.agent) and self._said_it_later(finding):
            return "said later"
        if not (unusual or self._counts(finding.effect, LARGE)):
            return "like others"
        if cause := self._depends_on(finding):
            if cause.effect.value * finding.effect.value < 0:
                return "opposite"
            if not (unusual or self._record.explains_failure):  # only a failure has a brink for any decision to cross
                return "like others"
            self.last_straws.append(finding)
        elif unusual and not self._is_no_accident(suspect, finding):
            return "small"
        elif unusual or self._came_first(suspect, finding) or suspect.agent in self._persistent:
            self.causes.append(finding)
        else:
            return "like others"
        return None

    def harm(self, value: float) -> float:
        """Return an effect in units: a rise in the chance of failure, or a change either way in another outcome."""
        return value if self._record.explains_failure else abs(value) / self.unit

    def _counts(self, effect: PairedEffect, least: float) -> bool:
        return effect.is_sure and self.harm(effect.value) >= least

    def _effects(self, contrasts: Sequence[Contrast], least: float) -> list[PairedEffect]:
        return list(self._estimates(contrasts, least))[-1]

    def _estimates(self, contrasts: Sequence[Contrast], least: float) -> Iterator[list[PairedEffect]]:
        """Yield ever better effects of the contrasts, adding replicates only to those that may still reach `least`."""
        effects, doubtful = dict.fromkeys(contrasts, PairedEffect()), list(dict.fromkeys(contrasts))
        for size in self._forks.sizes:
            outcomes = iter(self._forks.outcomes([branch for pair in doubtful for branch in pair], size))
            for pair in doubtful:
                effects[pair] = PairedEffect.of(next(outcomes), next(outcomes), self._record.explains_failure)
            doubtful = [
                pair
                for pair in doubtful
                if max(self.harm(effects[pair].low), self.harm(effects[pair].high)) >= least
                and not (self._thrifty and effects[pair].is_sure)
            ]
            yield [effects[pair] for pair in contrasts]

    def _said_it_later(self, finding: Finding) -> bool:
        """Whether a speaker's effect comes from later messages, or from passing on a rumour yet to come."""
        least = MAJOR_SHARE * self.harm(finding.effect.value)
        strong = [other for other in self.tested if other != finding and self._counts(other.effect, least)]
        later = [other for other in strong if other.moment >= finding.moment]
        rumours = [other.agent for other in later if is_rumour(self._record, other.agent)]
        speaks_later = any(other.agent == finding.agent for other in later)
        if is_rumour(self._record, finding.agent) or not (rumours or speaks_later):
            return False
        tests = [contrast(finding.moment, finding.agent, onward=False)]
        tests += [contrast(finding.moment, finding.agent, given=rumours[:1])] if rumours else []
        return not any(self._counts(effect, least) for effect in self._effects(tests, least))

    def _alike_before(self, suspect: Suspect) -> Bools | None:
        """Return the other seats that had deviated as far by the suspect's turn. None if its deviation is slight."""
        if states_chances(self._record, suspect.moment.phase) and abs(suspect.deviation) < POINTS:
            return None
        before: Bools = similar_deviations(suspect, self._record.turns[: suspect.moment.turn])[0] > 0
        before[suspect.agent - self._record.first_agent(suspect.moment.phase)] = False
        return before

    def _compared(self, suspect: Suspect) -> tuple[bool, list[int]]:
        """Return whether its decision is unusual, and who are the first to decide alike when it is replaced."""
        if is_voice(self._record, suspect.agent):  # words have no peers, but the likeliest voices may hide one another
            voices = [other for other in self._suspects if is_voice(self._record, other.agent)][: MOST_TOGETHER + 1]
            rivals = [
                other.agent for other in voices if other.agent != suspect.agent and other.moment >= suspect.moment
            ]
            return True, list(dict.fromkeys(rivals)) if suspect in voices else []
        if (before := self._alike_before(suspect)) is None or before.sum() >= MOST_TOGETHER:
            return False, []
        first = self._record.first_agent(suspect.moment.phase)
        later = similar_deviations(suspect, self._forks.turns(Replacement(suspect.moment, (suspect.agent,))))
        later[:, suspect.agent - first] = 0
        rates, turns = (later > 0).mean(axis=0), np.median(later, axis=0)
        usually = rates > 0.5
        events = before.sum() + len(np.unique(turns[usually & ~before]))  # several in one later turn are one event
        unusual = events <= min(MOST_TOGETHER - 1, (len(rates) - 1) // 2) and rates[~(usually | before)].sum() < COMMON
        partners = usually if unusual else usually & (turns == turns[usually].min(initial=inf))
        return bool(unusual), (first + np.flatnonzero(partners)).tolist()

    def _came_first(self, suspect: Suspect, finding: Finding) -> bool:
        """Whether nobody had deviated as far before, and its effect is very large and twice any other suspect's."""
        before = self._alike_before(suspect)
        others = [2 * self.harm(other.effect.value) for other in self.tested if other.agent != finding.agent]
        return before is not None and not before.any() and self._counts(finding.effect, max([VERY_LARGE, *others]))

    @cached_property
    def _persistent(self) -> set[int]:
        """The agents whose way of deciding has a large effect from the start, and far more than most others'."""
        agents = list(dict.fromkeys(finding.agent for finding in self.tested if self._counts(finding.effect, LARGE)))
        effects = self._effects([contrast(START, agent) for agent in agents], LARGE / 2)
        harms = [self.harm(effect.value) for effect in effects]
        others = sorted(harms, reverse=True)[MOST_TOGETHER - 1 :]
        least = max(LARGE, 2 * others[0]) if others else LARGE
        return {agent for agent, effect in zip(agents, effects, strict=True) if self._counts(effect, least)}

    def _is_no_accident(self, suspect: Suspect, finding: Finding) -> bool:
        """Whether its effect is large, or its stated chance unique, or its way of deciding has one from the start."""
        if is_voice(self._record, finding.agent):
            return self._counts(finding.effect, MIN_MESSAGE_EFFECT)
        extreme = states_chances(self._record, suspect.moment.phase) and abs(suspect.deviation) >= 2 * POINTS
        unique = extreme and np.count_nonzero(similar_deviations(suspect, self._record.turns)) == 1
        if unique or self._counts(finding.effect, LARGE):
            return True
        return self._counts(self._effects([contrast(START, finding.agent)], SMALL / 2)[0], SMALL / 2)

    def _each_suffices(self, finding: Finding, partners: list[int]) -> list[Finding]:
        """Return the suspect and its partners as causes, if each hides the effect of the others."""
        if len(partners) > MOST_TOGETHER or (self._record.explains_failure and finding.effect.value >= 0.5):
            return []
        for others in [[partner] for partner in partners] + ([partners] if len(partners) > 1 else []):
            group = [finding.agent, *others]
            pairs = [contrast(finding.moment, agent, given=[a for a in group if a != agent]) for agent in group]
            named = any(cause.agent in group for cause in self.causes)
            if named or not all(self._forks.has(branch) for pair in pairs for branch in pair):
                continue
            least = max(VERY_LARGE, 2 * self.harm(finding.effect.value))
            if all(self._counts(self._effects([pair], least)[0], least) for pair in pairs):
                [effect] = self._effects([together := contrast(finding.moment, *group)], 0)
                acted = {suspect.agent: suspect.moment for suspect in reversed(self._suspects)}
                acted[finding.agent] = finding.moment
                return [
                    Finding(agent, acted[agent], effect, together, tuple(a for a in group if a != agent))
                    for agent in group
                    if agent in acted
                ]
        return []

    def _depends_on(self, finding: Finding) -> Finding | None:
        """Return an earlier cause without which it does less than half of its own harm, and of that cause's."""
        for cause in self.causes:
            pair = contrast(cause.moment, finding.agent, *finding.others, given=[cause.agent, *cause.others])
            if cause.moment < finding.moment and self._forks.has(pair[1]):
                least = self.harm(cause.effect.value) / 2
                [alone], own = self._effects([pair], least), self.harm(finding.effect.value) / 2
                if not (self._counts(alone, least) or self._counts(self._widen(pair, alone), own)):
                    return cause
            elif cause.moment < finding.moment and self._record.explains_failure and cause.effect.value >= MAJOR_SHARE:
                return cause  # that fork cannot be played, but without the cause too few failures are left to explain
        return None

    def _narrowed(self, cause: Finding) -> Finding:
        """Return the earliest single decision that has most of a cause's effect, or else the cause as it is."""
        turns = next(s.turns for s in self._suspects if (s.agent, s.moment) == (cause.agent, cause.moment))
        moments = [cause.moment._replace(turn=turn) for turn in turns]
        singles = [contrast(moment, cause.agent, onward=False) for moment in moments]
        least = self.harm(cause.effect.value) * MAJOR_SHARE
        for moment, single in zip(moments, singles, strict=True):
            if not cause.others and self._forks.has(single[1]):
                [effect] = self._effects([single], least)
                if self._counts(effect, least) and effect.value * cause.effect.value > 0:
                    return Finding(cause.agent, moment, effect, single)
        return cause
