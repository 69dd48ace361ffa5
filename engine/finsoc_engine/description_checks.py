"""Checking that a description's names do not clash with stored columns, and refer to series that exist."""

from collections.abc import Iterator
from string import Formatter

from finsoc_engine.description import Description
from finsoc_engine.monitor import SIGNALS
from finsoc_engine.schema import schema

_SIGNALS = {signal.name for signal in SIGNALS}
_OF_VIEWS = {
    "turns": {"run", "wording"},
    "episodes": {"run", "wording", "status", "cell", "mechanism", "model", "seed", "swept"},
    "decisions": {"run", "wording", "seat", "agent_kind"},
}
_OPEN = {"probability", "conviction", *_SIGNALS}
_TAKEN = {table: names | (schema()[table].keys() - _OPEN) for table, names in _OF_VIEWS.items()}


def description_errors(description: Description) -> Iterator[str]:
    """Yield the errors that also make a stored run unreadable. Add none that a released run could have."""
    series = [measure.name for measure in description.series]
    named = (
        ("series", "turns", series),
        ("outcome", "episodes", [outcome.name for outcome in description.outcomes]),
        ("field", "decisions", [field.name for phase in description.phases for field in phase.fields]),
    )
    for what, table, names in named:
        for name in _TAKEN[table].intersection(names):
            yield f"the {what} {name!r} has the name of one of finsoc's own columns"
    for chart in description.charts:
        for name in set(chart.series).difference(series):
            yield f"the chart {chart.title!r} draws {name!r}, which is not among the series"
        if not chart.series:
            yield f"the chart {chart.title!r} draws nothing"


def output_errors(description: Description) -> Iterator[str]:
    """Yield `description_errors`, and those that would stop the monitor."""
    yield from description_errors(description)
    series = {measure.name for measure in description.series}
    for name in series & (_SIGNALS - {"stress"}):
        yield f"the series {name!r} has the name of one of finsoc's own columns"
    if "fundamental" in series and "price" not in series:
        yield "the series 'fundamental' needs a series 'price' beside it"
    for limit in (*description.limits, *(limit.fallback for limit in description.limits if limit.fallback)):
        quoted = {name for _, name, _, _ in Formatter().parse(limit.message) if name is not None}
        for name in {limit.series, *quoted} - series - {"stress"}:
            yield f"the limit {limit.kind!r} reads {name!r}, which is not among the series"
