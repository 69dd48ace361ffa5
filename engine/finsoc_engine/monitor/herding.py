"""The herding alarm: agents who act on one asset in one turn take the same side more often than their habits say."""

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_engine.description import Description
from finsoc_engine.monitor.comovement import Comovement, is_measured
from finsoc_engine.monitor.detector import Detector, Signals
from finsoc_engine.monitor.grouped_scan import WINDOW_STEP, GroupedScan
from finsoc_engine.monitor.intervals import Detection, graded
from finsoc_engine.monitor.messages import format_messages, literal

WATCH_SCORE, WARNING_SCORE, LINGERING_SCORE = 3.7, 4.5, 2.0  # in standard deviations above chance
PLAIN_SCORE = 3.5
MIN_EXCESS = 0.05  # of the share of pairs on one side
LATELY = 8  # the last 8 to 16 turns show whether the herding has stopped
STOPPED_SCORE = 1.0
UNIT = 65_536  # sums since an alarm ended are whole numbers of this fraction, which is exact


class HerdingDetector(Detector):
    kind = "herding"

    def applies(self, description: Description) -> bool:
        return is_measured(description)

    def detect(self, signals: Signals) -> Detection:
        frame, description, added = signals.frame, signals.description, signals.comovement
        sums = frame.team.recent("herding", added)
        window, late = Comovement(*sums.T), Comovement(*frame.team.recent("late", added, LATELY).T)
        late_error = np.sqrt(np.maximum(late.variance, 0))
        late_score = ratio(late.excess, late_error, 0)
        fallen = ratio(window.excess, window.variance, 0) * late_error - late_score >= LINGERING_SCORE
        # Agents who stay on one side together surprise no one, but have not stopped.
        parted = (late_score < STOPPED_SCORE) & fallen & (late.same < window.observed * late.pairs - 1e-6)
        lingers = (window.score >= LINGERING_SCORE) & ~parted & (late.pairs > 0)

        # A long log has many windows in which to be unlucky, so the bar rises slowly.
        bar = np.log1p(frame.team.turn // WINDOW_STEP) / 2
        watch = _stands_out(window, bar) & (late_score >= LINGERING_SCORE) & (Comovement(*added.T).cells > 0)
        fresh = _since_last_alarm(frame.team, added, sums, watch, lingers)
        # An alarm keeps the cause of its peak, so it does not peak until the price could be known as one.
        learnt = ~signals.response.is_learning if signals.response else True
        level = graded(watch & _stands_out(fresh, bar), (fresh.score >= WARNING_SCORE + bar) & learnt, lingers=lingers)

        def cause(rows: Array) -> Array:
            if frame.place is not None:
                acting = signals["bearish"] + signals["bullish"]
                by_turn = np.lexsort((acting, frame.place))  # the busiest cell of a turn comes last
                rows = by_turn[np.searchsorted(frame.place[by_turn], rows, "right") - 1]
            return signals.cause(rows)

        def explain(rows: Array, lasted: Array) -> list[str]:
            template = (
                f"Agents who acted on one asset in the same {literal(description.turn_word)} took the same side in "
                "{observed:.0%} of {pairs:,.0f} recent pairs; their own habits would give {chance:.0%}."
            )
            facts = {"observed": fresh.observed[rows], "pairs": fresh.pairs[rows], "chance": fresh.chance[rows]}
            return format_messages(template, facts, len(rows))

        return Detection(frame.team, level, explain, cause)


def _stands_out(evidence: Comovement, bar: Array) -> Array:
    """Whether the score is enough for `watch`. The plain count that the sentence gives must stand out too."""
    chance = evidence.chance
    margin = np.maximum(MIN_EXCESS, PLAIN_SCORE * np.sqrt(ratio(np.abs(chance * (1 - chance)), evidence.pairs)))
    enough: Array = (evidence.score >= WATCH_SCORE + bar) & (evidence.observed >= chance + margin)
    return enough


def _since_last_alarm(team: GroupedScan, added: Array, sums: Array, watch: Array, lingers: Array) -> Comovement:
    """The window's sums, without the turns up to the end of the last alarm that they could have raised."""
    ended = team.previous("herding stood", watch, watch | ~lingers, False) & ~watch & ~lingers
    total = team.total("herding total", np.rint(added * UNIT).astype(np.int64))
    since = (total - team.held("herding ended", total[ended].T, np.flatnonzero(ended), 0).T) / UNIT
    is_shorter = Comovement(*since.T).cells < Comovement(*sums.T).cells
    return Comovement(*np.where(is_shorter, since.T, sums.T))
