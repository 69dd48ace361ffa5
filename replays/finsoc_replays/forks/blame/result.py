"""The result of blame, in words and as a page."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from finsoc_replays.forks.blame.effects import Finding
from finsoc_replays.forks.blame.record import FAILURE, Record
from finsoc_replays.forks.blame.search import CauseSearch, Reason
from finsoc_replays.forks.blame.voices import is_voice, speaker_of, suspect_name
from finsoc_replays.forks.spec import AnsweredBy
from finsoc_replays.output.pages import Dot, DotPlot, Note, Page, PageBlock, counted, number, when
from finsoc_replays.output.result import Result

MAX_ROWS = 10

WHO_ANSWERED = {
    "agents": "The agents themselves answered in every fork.",
    "emulator": "An emulator answered in the forks, and no model was asked.",
    "both": "An emulator answered for the models in the forks, and the other agents for themselves.",
}
WHY_NOT: dict[Reason, str] = {
    "unclear": "it is too small or too uncertain to tell from chance",
    "like others": "other agents decide much as it did",
    "small": "any agent might have decided so once, and from the start its way of deciding has no clear effect",
    "said later": "what it would go on to say accounts for that",
    "opposite": "it only worked against a cause",
}


@dataclass(frozen=True)
class Cause:
    """A decision, and how much higher the outcome is with it than with a peer's in its place, with a 95% interval.

    With `onward`, the agent's later decisions were replaced too. So were those of the agents in `also_sufficient`.
    `not_named` says why a suspect is neither a cause nor a last straw. A message or a rumour has a `text`, and is
    replaced by silence. A rumour's `seat` is the first that read it.
    """

    agent: str
    turn: int
    kind: Literal["decision", "message", "rumour"]
    effect: float
    low: float
    high: float
    seat: int
    phase: str
    onward: bool
    also_sufficient: list[str]
    replicates: int
    not_named: Reason | None = None
    text: str | None = None


def _as_voice(record: Record, suspect: int, cause: Cause) -> Cause:
    """Return a finding on a voice as the rumour, or as the message that was read in its turn."""
    conversation, (agent, number) = record.world.conversation, speaker_of(record, suspect)
    assert conversation
    if agent is None:
        rumour = conversation.rumours[number]
        seat = (rumour.to or conversation.members)[0]
        return replace(
            cause, kind="rumour", turn=rumour.turn, seat=seat, phase="rumour", onward=False, text=rumour.text
        )
    texts: list[Any] = [start.talk["said"][0, conversation.voice_of(agent)] for start in record.starts[1:]]
    turn = next((turn for turn, text in enumerate(texts, 1) if text and turn >= cause.turn - 1), 1)
    return replace(cause, kind="message", turn=turn, seat=agent, phase="message", text=texts[turn - 1])


@dataclass(frozen=True, repr=False)
class Blame(Result):
    """Who brought an episode's outcome about. `causes` is empty if nobody stands out; each list has the largest first.

    `last_straws` mattered only after an earlier cause, and `tested` has every suspect. `usual_value` is the
    mean outcome with new luck from the start. `forks` is the id of a live
    experiment's run, which is not `complete` if it stopped short.
    """

    run: str
    episode: int
    outcome: str
    outcome_label: str
    value: float
    turn_word: str
    answered_by: AnsweredBy = "agents"
    causes: list[Cause] = field(default_factory=list)
    last_straws: list[Cause] = field(default_factory=list)
    tested: list[Cause] = field(default_factory=list)
    usual_value: float | None = None
    forks: str | None = None
    complete: bool = True
    caveats: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, record: Record, search: CauseSearch | None = None) -> "Blame":
        """Return what a search of this record has found, or an empty result."""
        description, outcome = record.description, record.outcome

        def cause(finding: Finding) -> Cause:
            (turn, phase), effect = finding.moment, finding.effect
            name, *others = (suspect_name(record, agent) for agent in (finding.agent, *finding.others))
            where = finding.agent, description.phases[phase].name, finding.forks[1].onward
            size = effect.value, effect.low, effect.high
            reason = search.reasons.get(finding.forks) if search else None
            decision = Cause(name, turn, "decision", *size, *where, others, effect.replicates, reason)
            return _as_voice(record, finding.agent, decision) if is_voice(record, finding.agent) else decision

        def listed(findings: list[Finding]) -> list[Cause]:
            size = float if record.explains_failure else abs
            return sorted(map(cause, findings), key=lambda suspect: (-size(suspect.effect), suspect.turn))

        blame = cls(record.run.id, record.episode, outcome.name, outcome.label, record.value, description.turn_word)
        if not search:
            return blame
        causes, last_straws, tested = map(listed, (search.causes, search.last_straws, search.tested))
        return replace(blame, causes=causes, last_straws=last_straws, tested=tested, usual_value=search.usual_value)

    @property
    def _of_failure(self) -> bool:
        return self.outcome_label == FAILURE.label

    def sentences(self) -> list[str]:
        """Return the finding in plain sentences, the main one first."""
        if self._of_failure and not self.value:
            return ["This episode did not fail, so nobody is to blame."]
        said = [self._sentence(cause) for at, cause in enumerate(self.causes) if not self._repeats(cause, at)]
        if straw := max(self.last_straws, key=lambda suspect: suspect.turn, default=None):
            who = f"what {straw.agent} said" if straw.kind == "message" else straw.agent
            said.append(
                f"The last straw was {who} {when(self.turn_word, straw.turn)}, "
                f"which {self.change_text(straw)}. It mattered only after what came before."
            )
        if not self.complete:
            return ["The experiment is not finished, so it names nobody yet."]
        what = "this failure" if self._of_failure else f"the {self.outcome_label} of {number(self.value)}"
        if said:
            return said
        said = [f"Nobody stands out as the cause of {what}."]
        if not self.tested:
            said.append("No agent acted unlike its peers.")
        for top in self.tested[:1]:
            if top.not_named and (top.low > 0 or (top.high < 0 and not self._of_failure)):
                said.append(f"{self._who(top)} {self.change_text(top)}, but {WHY_NOT[top.not_named]}.")
        if self._of_failure and self.usual_value is not None:
            said.append(f"With new luck from the start, it fails {self.usual_value:.0%} of the time.")
        return said

    def role_after_cause(self, straw: Cause) -> str:
        """Return what to call one of `last_straws`. Only those of the latest turn came last."""
        return "last straw" if straw.turn == max(other.turn for other in self.last_straws) else "consequence"

    def _repeats(self, cause: Cause, at: int) -> bool:
        return any(cause.agent in earlier.also_sufficient for earlier in self.causes[:at])

    def _who(self, cause: Cause) -> str:
        if cause.kind == "rumour":
            return f'The rumour "{cause.text}" ({cause.agent}, {self.turn_word} {cause.turn})'
        if cause.kind == "message":
            later = ", and its later messages" if cause.onward else ""
            return f'What {cause.agent} said {when(self.turn_word, cause.turn)} ("{cause.text}"){later}'
        if cause.onward and not cause.also_sufficient:
            return f"What {cause.agent} decided from {self.turn_word} {cause.turn} on"
        return f"What {cause.agent} decided {when(self.turn_word, cause.turn)}"

    def _amount(self, value: float) -> str:
        return f"{100 * value:z.0f}" if self._of_failure else number(value)

    def change_text(self, cause: Cause) -> str:
        """Return a decision's effect and its interval, as a phrase that begins with "raised" or "lowered"."""
        ends = (cause.effect, cause.low, cause.high) if cause.effect > 0 else (-cause.effect, -cause.high, -cause.low)
        value, low, high = map(self._amount, ends)
        verb, unit = "raised" if cause.effect > 0 else "lowered", " points" if self._of_failure else ""
        return f"{verb} the {self.outcome_label} by {value}{unit}, 95% interval {low} to {high}"

    def _sentence(self, cause: Cause) -> str:
        change = self.change_text(cause)
        if not cause.also_sufficient:
            return f"{self._who(cause)} {change}."
        turns = {suspect.agent: when(self.turn_word, suspect.turn) for suspect in self.causes}
        names = [
            f"{name} {turns.get(name, '(who would have acted later)')}"
            for name in (cause.agent, *cause.also_sufficient)
        ]
        return f"Each would suffice: {' and '.join(names)}. Replacing one changes little; together they {change}."

    def _rows(self) -> list[tuple[Cause, str]]:
        """Return those who are named, with the effects that the sentences give, and then the other suspects."""
        rows = [(suspect, "cause") for suspect in self.causes]
        rows += [(suspect, self.role_after_cause(suspect)) for suspect in self.last_straws]
        named = {(suspect.agent, suspect.phase) for suspect, _ in rows}
        others = [
            suspect for suspect in self.tested if suspect.replicates and (suspect.agent, suspect.phase) not in named
        ]
        return rows + [(suspect, suspect.not_named or "") for suspect in others]

    def _replaced(self, cause: Cause) -> str:
        together = f", with {' and '.join(cause.also_sufficient)}" if cause.also_sufficient else ""
        return f"{'from' if cause.onward else 'only'} {self.turn_word} {cause.turn}{together}"

    def page(self) -> Page:
        """Return the finding, each suspect's effect as a dot with its interval, and who answered."""
        first, *rest = self.sentences()
        blocks: list[PageBlock] = [Note(first, "strong"), *map(Note, rest)]
        blocks += [Note(caveat, "caution") for caveat in self.caveats]
        if shown := self._rows()[:MAX_ROWS]:
            scale = 100 if self._of_failure else 1
            dots = [
                Dot(
                    (cause.agent, self._replaced(cause), cause.phase),
                    *(scale * cause.effect, scale * cause.low, scale * cause.high),
                    (f"{cause.replicates:,}", role),
                )
                for cause, role in shown
            ]
            title = f"Effect on the {self.outcome_label}{', in points' if self._of_failure else ''}"
            style = "z.0f" if self._of_failure else ""
            blocks += [
                DotPlot(title, ("agent", "replaced", "phase"), dots, "effect", style, ("replicates", ""), reference=0),
                Note(
                    f"{counted(len(self.tested), 'suspect')} tested. Each row replaces an agent's decisions "
                    "by a random peer's, or words by silence, and plays on with new luck against an unchanged control. "
                    "A large effect alone names nobody: the agent must also differ from the others.",
                    "faint",
                ),
            ]
        stored = f" The forks are run {self.forks}." if self.forks else ""
        blocks.append(
            Note((WHO_ANSWERED[self.answered_by] if self.tested else "No fork was needed.") + stored, "faint")
        )
        return Page(f"Blame for the {self.outcome_label} · {self.run} · episode {self.episode}", blocks)
