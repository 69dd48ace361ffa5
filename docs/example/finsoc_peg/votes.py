"""A log with one line a turn: the price, then one sign for each agent, as in `0.98 +--.`."""

from collections.abc import Iterator
from pathlib import Path

from finsoc_replays.logs.importer import Importer

ACTIONS = {"+": "buy", "-": "sell", ".": "hold"}


class Votes(Importer):
    def files(self, path: Path) -> list[Path]:
        return [path] if path.suffix == ".votes" else []

    def rows(self, files: list[Path]) -> Iterator[dict[str, object]]:
        for turn, line in enumerate(files[0].read_text(encoding="utf-8").splitlines()):
            price, _, signs = line.partition(" ")
            for agent, sign in enumerate(signs):
                yield {"turn": turn, "agent": f"voter-{agent}", "action": ACTIONS.get(sign, sign), "price": price}
