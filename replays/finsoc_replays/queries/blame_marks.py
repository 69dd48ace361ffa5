"""Blame as marks on an episode's decisions, each with a sentence, and the finding in a line or two."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from finsoc_engine.errors import FinsocError
from finsoc_replays.output.pages import when
from finsoc_replays.queries.episode import Episode

if TYPE_CHECKING:
    from finsoc_replays.forks.blame import Blame

MAX_SUSPECTS = 3


@dataclass(frozen=True)
class BlameMark:
    """A decision that mattered: a cause, or else a last straw, a suspect with a clear effect, or the first exit."""

    turn: int
    agent: int
    is_cause: bool
    text: str


@dataclass(frozen=True)
class BlameMarks:
    """The finding, and its marks by falling importance. `can_ask` says that a live experiment could tell more."""

    summary: str
    marks: tuple[BlameMark, ...] = ()
    can_ask: bool = False


def can_blame(episode: Episode) -> bool:
    """Return whether an episode is finished and valid, and has a failure or another outcome to explain."""
    description, manifest = episode.description, episode.run.manifest
    if episode.success or not (episode.valid and manifest.world) or "blame" in manifest.details:
        return False
    return bool(description.verdicts or description.outcomes)


def blame_marks(episode: Episode, only_if_quick: bool = False) -> BlameMarks | None:
    """Return who brought an episode's outcome about, or why that is unknown. It plays forks, but calls no model.

    With `only_if_quick`, return None for an episode that would take more than about a second.
    """
    # Imported here, since a replay starts faster without the worlds.
    from finsoc_replays.forks.blame import blame, is_quick, record_of
    from finsoc_replays.forks.emulator import NeedsModelsError

    try:
        if only_if_quick and not is_quick(episode.run, episode.number):
            return None
        return _marked(blame(record_of(episode.run, episode.number)), episode)
    except NeedsModelsError:
        first = _first_exit(episode)
        sentences = ["Unknown: the models' recorded answers cannot tell.", *(mark.text for mark in first)]
        return BlameMarks(" ".join(sentences), first, can_ask=True)
    except FinsocError as error:
        return BlameMarks(f"Unknown. {error}")


def _first_exit(episode: Episode) -> tuple[BlameMark, ...]:
    """Return a mark for the first agent to leave, if any did."""
    exits = [group for group in episode.event_groups if group.kind.standing == "out" and len(group.agents)]
    if not exits:
        return ()
    first, description = min(exits, key=lambda group: group.turn), episode.description
    agent = int(first.agents[0])
    others = f" and {len(first.agents) - 1} more" if len(first.agents) > 1 else ""
    text = (
        f"{description.agents[agent][0]}{others} {first.kind.label} first, {when(description.turn_word, first.turn)}."
    )
    return (BlameMark(first.turn, agent, False, text),)


def _marked(result: "Blame", episode: Episode) -> BlameMarks:
    from finsoc_replays.forks.blame.result import WHY_NOT

    marks = []
    suspects = [cause for cause in result.tested if cause.not_named not in (None, "unclear")]
    suspects = [] if result.causes else suspects[:MAX_SUSPECTS]
    for cause in (*result.causes, *result.last_straws, *suspects):
        is_cause, moment = cause in result.causes, when(result.turn_word, cause.turn)
        role = "" if is_cause or cause.not_named else f", was a {result.role_after_cause(cause)}"
        also = f", as would {' and '.join(cause.also_sufficient)}. Together they" if cause.also_sufficient else ". That"
        who = f'{cause.agent} ("{cause.text}")' if cause.text else cause.agent
        text = f"{who}, {moment}{role}{also} {result.change_text(cause)}"
        text += f", but {WHY_NOT[cause.not_named]}." if cause.not_named and not is_cause else "."
        marks.append(BlameMark(cause.turn, cause.seat, is_cause, text))
    emulated = result.answered_by != "agents" and bool(result.tested)
    sentences = ["(emulated)"] if emulated else []
    if result.causes:
        sentences.append(marks[0].text)
        others = [cause.agent for cause in result.causes[1:] if cause.agent not in result.causes[0].also_sufficient]
        if others:
            sentences.append(f"Also {', '.join(others)}.")
    else:
        first = _first_exit(episode)
        usual = result.usual_value if episode.description.verdicts else None
        anyway = "" if usual is None else f": with new luck, these same agents fail {usual:.0%} of the time"
        sentences += [f"Nobody stands out{anyway}.", *(mark.text for mark in first)]
        places = {(mark.turn, mark.agent) for mark in marks}
        marks[:0] = [mark for mark in first if (mark.turn, mark.agent) not in places]
    return BlameMarks(" ".join(sentences), tuple(marks), emulated)
