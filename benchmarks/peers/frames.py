"""Queries, reports and audits as one would write them with DuckDB, pandas and matplotlib."""

import io
from pathlib import Path

import duckdb


def query(database: Path | str, text: str) -> None:
    with duckdb.connect(database, read_only=isinstance(database, Path)) as connection:
        connection.execute(text).fetchall()


def report(database: Path) -> str:
    """Outcomes, alarms and three plots. finsoc's report also holds an audit or a threshold map."""
    from matplotlib.figure import Figure

    with duckdb.connect(database, read_only=True) as connection:
        episodes, turns, alarms = (connection.table(name).df() for name in ("episodes", "turns", "alarms"))
    parts = [episodes.describe().to_html(), alarms.value_counts(["kind", "level"]).to_frame().to_html()]
    for name, series in turns.groupby("turn")[["diversity", "spread", "stress"]].mean().items():
        figure, picture = Figure(), io.StringIO()
        figure.subplots().plot(series, label=name)
        figure.savefig(picture, format="svg")
        parts.append(picture.getvalue())
    return "".join(parts)


def agreement(database: Path) -> str:
    """Each pair's correlation. finsoc's audit also tests agreement against chance."""
    with duckdb.connect(database, read_only=True) as connection:
        decisions = (
            connection.sql("SELECT episode, turn, asset, agent, stance FROM decisions").df().fillna({"asset": ""})
        )
    stances = decisions.pivot_table("stance", ["episode", "turn", "asset"], "agent")
    return stances.corr().mean().to_string()
