"""The alarms that say a team has stopped working: outage and stuck."""

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description
from finsoc_engine.monitor.block import Frame
from finsoc_engine.monitor.intervals import Detection, graded
from finsoc_engine.monitor.messages import format_messages, literal
from finsoc_engine.monitor.signals import MIN_ANSWERS, StanceStats

STUCK_WATCH, STUCK_WARNING = 10, 30  # turns


def outage(cells: Frame, answers: Array) -> Detection:
    failed, replies = cells.failed, cells.failed + answers + cells.abstained
    level = graded((3 * failed > replies) & (replies > 1), 2 * failed >= replies, failed == replies)

    def explain(rows: Array, lasted: Array) -> list[str]:
        template = "{failed} of {replies} agents gave no usable reply, so the other signals cannot be trusted."
        return format_messages(template, {"failed": failed[rows], "replies": replies[rows]}, len(rows))

    return Detection("outage", cells.team, level, explain)


def stuck(cells: Frame, opinion: StanceStats, answers: Array, description: Description) -> Detection:
    acted = cells.pooled(opinion.answers - opinion.counts[1]) > 0
    idle = ~acted & (answers >= MIN_ANSWERS)
    turns = cells.team.cusum("idle", idle, acted)
    level = graded(idle & (turns >= STUCK_WATCH), turns >= STUCK_WARNING, lingers=~acted)

    def explain(rows: Array, lasted: Array) -> list[str]:
        stance, turn = literal(description.stances[1]), literal(description.turn_word)
        template = f"All {{answers}} agents have been {stance} for {{turns}} {turn}s in a row."
        return format_messages(template, {"answers": answers[rows], "turns": turns[rows]}, len(rows))

    return Detection("stuck", cells.team, level, explain)
