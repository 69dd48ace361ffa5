"""The detectors of a team that has stopped working: outage and stuck."""

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description
from finsoc_engine.monitor.detector import Detector, Signals
from finsoc_engine.monitor.intervals import Detection, graded
from finsoc_engine.monitor.messages import format_messages, literal
from finsoc_engine.monitor.signals import MIN_ANSWERS

STUCK_WATCH, STUCK_WARNING = 10, 30  # turns


class OutageDetector(Detector):
    kind = "outage"

    def detect(self, signals: Signals) -> Detection:
        frame, answers = signals.frame, signals.team_answers
        failed, replies = frame.failed, frame.failed + answers + frame.abstained
        level = graded((3 * failed > replies) & (replies > 1), 2 * failed >= replies, failed == replies)

        def explain(rows: Array, lasted: Array) -> list[str]:
            template = "{failed} of {replies} agents gave no usable reply, so the other signals cannot be trusted."
            return format_messages(template, {"failed": failed[rows], "replies": replies[rows]}, len(rows))

        return Detection(frame.team, level, explain)


class StuckDetector(Detector):
    kind = "stuck"

    def applies(self, description: Description) -> bool:
        # Where one side is a danger, stances are fears and not trades: all wavering is not being stuck.
        return not description.failing_stance

    def detect(self, signals: Signals) -> Detection:
        frame, stats, answers = signals.frame, signals.stats, signals.team_answers
        acted = frame.pooled(stats.answers - stats.counts[1]) > 0
        idle = ~acted & (answers >= MIN_ANSWERS)
        turns = frame.team.cusum("idle", idle, acted)
        level = graded(idle & (turns >= STUCK_WATCH), turns >= STUCK_WARNING, lingers=~acted)

        def explain(rows: Array, lasted: Array) -> list[str]:
            stance, turn = literal(signals.description.stances[1]), literal(signals.description.turn_word)
            facts = {"answers": answers[rows], "turns": turns[rows]}
            neutral, holding = (
                format_messages(f"All {{answers}} agents have {what} for {{turns}} {turn}s in a row.", facts, len(rows))
                for what in (f"been {stance}", "kept their positions without a trade")
            )
            invested = (frame.holdings.agents * frame.holdings.invested)[rows] if frame.holdings else [0] * len(rows)
            return [held if count else plain for plain, held, count in zip(neutral, holding, invested, strict=True)]

        return Detection(frame.team, level, explain)
