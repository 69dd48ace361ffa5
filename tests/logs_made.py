"""Small logs for tests."""

import csv
import io
import json
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.parquet

START = datetime(2026, 3, 13, 9, 30)
AGENTS = ("ada", "bo", "cy", "di", "ed")
CALM_TURNS = 30
HEADER = "time,agent,action\n"


def team_rows(turns=CALM_TURNS + 8):
    """Five agents who disagree in calm times, and all sell once the price falls."""
    rows, price = [], 100.0
    for turn in range(turns):
        falling = turn >= CALM_TURNS
        price *= 0.95 if falling else 1 + 0.002 * (-1) ** turn
        for place, agent in enumerate(AGENTS):
            mixed = ("buy", "hold", "sell")[(turn * (place % 2 + 1) + place + turn // (place + 2)) % 3]
            rows.append(
                {
                    "time": (START + timedelta(minutes=15 * turn, seconds=40 * place)).isoformat(),
                    "agent": agent,
                    "action": "sell" if falling else mixed,
                    "confidence": 0.9 if falling else (3 + (turn + 2 * place) % 6) / 10,
                    "price": round(price, 2),
                    "reasoning": f'Turn {turn}, and "so" on',
                }
            )
    return rows


def as_csv(rows, separator=",", header=True):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=separator, lineterminator="\n")
    if header:
        writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def stored(store, run):
    """All that two readings of one log must agree on."""
    queries = (
        "SELECT turn, agent, asset, status, stance, conviction, reasoning FROM decisions",
        "SELECT turn, asset, time, price, answers, round(stress, 9), round(crowding, 7) FROM turns",
        "SELECT turn, end_turn, kind, level, message FROM alarms",
    )
    return [store.sql(f"{query} WHERE run = ? ORDER BY ALL", [run]).to_pylist() for query in queries]


def parquet(rows):
    file = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), file)
    return file.getvalue().to_pybytes()
