"""Prometheus metrics of live logs. They are read from each log when scraped, so recording pays nothing for them."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from finsoc_engine.monitor import DETECTORS, LEVELS, SIGNALS
from finsoc_replays.logs.actions import CallOutcome
from finsoc_replays.logs.live import LiveLog

# Each metric's name after `finsoc_`, its labels after `team`, and its help. A name that ends in _total is a counter's.
METRICS: dict[str, tuple[tuple[str, ...], str]] = {
    "decisions_total": ((), "Decisions stored."),
    "late_decisions_total": ((), "Decisions that came after their turn was scored."),
    "turns_total": ((), "Turns scored."),
    "agent_replies_total": (("agent",), "An agent's rows in scored turns."),
    "agent_failures_total": (("agent",), "Those of them that failed."),
    "last_decision_timestamp_seconds": ((), "When the last decision arrived."),
    "blind": ((), "1 while convergence cannot be judged."),
    "signal": (("signal",), "The team's signals in the last scored turn."),
    "alarms_standing": (("kind", "level"), "Alarms that have not ended."),
    "alarms_unattended": (("kind", "level"), "Those of them that are neither acknowledged nor silenced."),
    "alarm_events_total": (("kind", "state"), "Alarms that were raised, rose or resolved."),
    "webhook_waiting": ((), "Events that wait for the webhook."),
    "webhook_events_total": (("result",), "Events delivered, retried or dropped since the monitor started."),
}


class _Families(list[Metric], Collector):
    def collect(self) -> list[Metric]:
        return self


def metrics_page(logs: Mapping[str, LiveLog], statuses: Mapping[int, int], spans: int, held: int) -> bytes:
    """Return METRICS by team, and a listener's counts of responses by status, of spans and of held spans.

    The mappings may be in use on another thread.
    """
    families = {}
    for name, (labels, meaning) in METRICS.items():
        family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        families[name] = family(f"finsoc_{name}", meaning, labels=("team", *labels))
    for team, live in dict(logs).items():
        for name, labels, value in _samples(live):
            families[name].add_metric((team, *labels), float(value))
    responses = CounterMetricFamily("finsoc_http_responses", "Responses since the start.", labels=["status"])
    for status, count in dict(statuses).items():
        responses.add_metric([str(status)], count)
    received = CounterMetricFamily("finsoc_spans", "Valid spans received since the start.", spans)
    waiting = GaugeMetricFamily("finsoc_spans_waiting", "Spans that wait for the span of their agent.", held)
    return generate_latest(_Families([*families.values(), responses, received, waiting]))


def _samples(live: LiveLog) -> Iterator[tuple[str, tuple[str, ...], float]]:
    writer, alarms = live.run_writer, live.alarms
    yield "decisions_total", (), live.rows
    yield "late_decisions_total", (), writer.late
    yield "turns_total", (), writer.scored
    for agent, outcomes in zip(list(writer.normalizer.agents.listed), writer.outcomes, strict=False):
        yield "agent_replies_total", (agent,), outcomes.sum()
        yield "agent_failures_total", (agent,), outcomes[CallOutcome.FAILED :].sum()
    if arrival := live.feed.last_arrival:
        yield "last_decision_timestamp_seconds", (), arrival
    yield "blind", (), live.notices.blind is not None
    if turns := live.last_turns:
        last = np.flatnonzero(np.ma.getmaskarray(turns["asset"]))[-1]  # the team's row
        yield from (("signal", (signal.name,), turns[signal.name][last]) for signal in SIGNALS if signal.name in turns)

    standing, state = list(alarms.standing.values()), alarms.state()
    unattended = [
        alarm for alarm in standing if alarm["id"] not in state.acknowledged and alarm["kind"] not in state.silenced
    ]
    for name, listed in (("alarms_standing", standing), ("alarms_unattended", unattended)):
        counts = Counter({(kind, level): 0 for kind in (*DETECTORS.built_in, "stale") for level in LEVELS[1:]})
        counts.update((alarm["kind"], alarm["level"]) for alarm in listed)
        yield from ((name, labels, count) for labels, count in counts.items())
    yield from (("alarm_events_total", labels, count) for labels, count in dict(alarms.counts).items())
    if alarms.outbox:
        yield "webhook_waiting", (), len(alarms.outbox.waiting)
        yield from (("webhook_events_total", (result,), count) for result, count in alarms.outbox.counts.items())
