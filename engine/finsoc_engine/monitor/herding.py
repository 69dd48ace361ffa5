"""The herding alarm: agents who act on one asset in one turn take the same side more often than their habits say."""

import numpy as np

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.description import Description
from finsoc_engine.monitor.detector import Detector, Signals
from finsoc_engine.monitor.grouped_scan import WINDOW_STEP
from finsoc_engine.monitor.intervals import Detection, graded
from finsoc_engine.monitor.messages import format_messages, literal

WATCH_SCORE, WARNING_SCORE, LINGERING_SCORE = 3.7, 4.5, 2.0  # in standard deviations above chance
PLAIN_SCORE = 3.5
MIN_EXCESS = 0.05  # of the share of pairs on one side
MAX_FROM_ONE_CELL = 3.0  # in standard deviations, so that no single event is herding
MIN_CELLS = 12
LEARNING_TURNS = 2  # before which a leaning that all share would pass for herding
LATELY = 8  # the last 8 to 16 turns show whether the herding has stopped
STOPPED_SCORE = 1.0
TRUST = 0.7  # habits are estimates, so they are taken to explain only this much of what they seem to


class HerdingDetector(Detector):
    kind = "herding"

    def applies(self, description: Description) -> bool:
        # Agents who all see a real gap are right to take one side; what they share beyond it is monoculture.
        return not description.failing_stance and all(series.name != "fundamental" for series in description.series)

    def detect(self, signals: Signals) -> Detection:
        frame, stats, habits, description = signals.frame, signals.stats, signals.baseline, signals.description
        sells, buys = stats.counts[0], stats.counts[2]
        acting = sells + buys
        counted = (acting > 1) & (frame.scan.turn > LEARNING_TURNS)
        if frame.opening is not None:
            counted &= ~frame.opening
        acts = (frame.stance & 1).astype(np.float32)
        for_it, against = habits.expected(1), habits.expected(-1)
        lean = (for_it - against) / (for_it + against) * acts
        # Each agent's surprise has mean zero given its past, and so has the product of two, if they are independent.
        excess, variance = pair_sum(frame.stance * acts - lean), np.maximum(pair_sum(acts - TRUST * lean * lean), 1e-6)
        score = np.minimum(excess / np.sqrt(variance), MAX_FROM_ONE_CELL)
        weight = np.sqrt(variance / np.maximum(acting - 1, 1))
        same = (sells * (sells - 1.0) + buys * (buys - 1.0)) / 2
        columns = (score * weight, weight**2, 1, acting * (acting - 1.0) / 2, same, pair_sum(lean))
        pooled = np.stack([frame.pooled(column * counted) for column in columns], axis=-1)
        total, spread, count, pairs, alike, leaning = frame.team.recent("herding", pooled).T

        observed, chance = ratio(alike, pairs), (1 + ratio(leaning, pairs)) / 2
        score = ratio(total, np.sqrt(np.maximum(spread, 0)), 0) * (count >= MIN_CELLS)
        # A long log has many windows in which to be unlucky, so the bar rises slowly.
        bar = np.log1p(frame.team.turn // WINDOW_STEP) / 2
        # The plain count that the sentence gives must stand out too.
        margin = np.maximum(MIN_EXCESS, PLAIN_SCORE * np.sqrt(ratio(np.abs(chance * (1 - chance)), pairs)))
        watch = (score >= WATCH_SCORE + bar) & (observed >= chance + margin)

        late_total, late_spread, late_pairs, late_alike = frame.team.recent("late", pooled[:, (0, 1, 3, 4)], LATELY).T
        late_error = np.sqrt(np.maximum(late_spread, 0))
        late_score = ratio(late_total, late_error, 0)
        fallen = ratio(total, spread, 0) * late_error - late_score >= LINGERING_SCORE
        # Agents who stay on one side together surprise no one, but have not stopped.
        parted = (late_score < STOPPED_SCORE) & fallen & (late_alike < observed * late_pairs - 1e-6)
        watch &= (late_score >= LINGERING_SCORE) & (pooled[:, 2] > 0)
        lingers = (score >= LINGERING_SCORE) & ~parted & (late_pairs > 0)
        # An alarm keeps the cause of its peak, so it does not peak until the price could be known as one.
        learnt = ~signals.response.is_learning if signals.response else True
        level = graded(watch, (score >= WARNING_SCORE + bar) & learnt, lingers=lingers)

        def cause(rows: Array) -> Array:
            if frame.place is not None:
                by_turn = np.lexsort((acting, frame.place))  # the busiest cell of a turn comes last
                rows = by_turn[np.searchsorted(frame.place[by_turn], rows, "right") - 1]
            return signals.cause(rows)

        def explain(rows: Array, lasted: Array) -> list[str]:
            template = (
                f"Agents who acted on one asset in the same {literal(description.turn_word)} took the same side in "
                "{observed:.0%} of {pairs:,.0f} recent pairs; their own habits would give {chance:.0%}."
            )
            return format_messages(
                template, {"observed": observed[rows], "pairs": pairs[rows], "chance": chance[rows]}, len(rows)
            )

        return Detection(frame.team, level, explain, cause)


def pair_sum(values: Array) -> Array:
    """Per row, the sum of the products of all pairs, in linear time."""
    pairs: Array = (row_sum(values).astype(float) ** 2 - np.einsum("ij,ij->i", values, values)) / 2
    return pairs
