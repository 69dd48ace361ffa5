"""A small run written row by row, for text that no world would produce."""

import numpy as np

from finsoc_engine.description import Description, Phase, Seats
from finsoc_replays.store import Cell, Manifest


def run_with_reasons(store, reasons, name="analyst"):
    seats = Seats(role="agent", count=1, kind="log", model=name, names=(name,))
    phase = Phase(name="decide", role="agent", actions=("sell", "hold", "buy"), signals=True)
    description = Description(title=name, seats=(seats,), phases=(phase,))
    turns, zeros = np.arange(1, len(reasons) + 1), np.zeros(len(reasons), int)
    rows = dict.fromkeys(("episode", "phase", "agent", "status", "action"), zeros)
    rows |= {"turn": turns, "stance": zeros - 1, "reasoning": np.array(reasons, object)}
    with store.create(Manifest(name=name, kind="import", episodes=1, cells=(Cell(description=description),))) as writer:
        writer.write([("decisions", rows), ("turns", {"episode": zeros, "turn": turns})])
        writer.write([("episodes", {"episode": zeros[:1], "turns": turns[-1:], "valid": np.array([True])})])
    return writer.run
