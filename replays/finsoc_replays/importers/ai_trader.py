"""AI-Trader: a folder for each agent, with one line for each order."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from finsoc_replays.files.tables import json_document, json_objects
from finsoc_replays.logs.importer import Importer, Row, found, starts_with_keys


class AiTrader(Importer):
    turn_rule = "one for each trading date"
    notes = (
        "This format records no failures and no holds. Each agent is named by its folder, taken as its model.",
        "Prices are each day's close, of the index and of each share.",
    )

    def files(self, path: Path) -> list[Path]:
        return [file for file in found(path, "position/position.jsonl") if starts_with_keys(file, "date", "positions")]

    def rows(self, files: list[Path]) -> Iterator[Row]:
        for file in files:
            agent = file.resolve().parent.parent.name
            for number, line in json_objects(file):
                place = {"row": f"{agent}, line {number}"}
                if not line or not isinstance(order := line.get("this_action"), dict):
                    yield {**place, "problem": "an opening balance, not a decision" if line else "not valid JSON"}
                    continue
                row = {**place, "time": line.get("date"), "turn": line.get("date"), "agent": agent, "model": agent}
                if order.get("action") == "no_trade":
                    yield {**row, "cause": "no_trade filler"}
                else:
                    yield {**row, "action": order.get("action"), "asset": order.get("symbol")}

    def prices(self, files: list[Path]) -> Iterator[Row]:
        agents = files[0].resolve().parent.parent.parent
        folder = agents.parent / "A_stock" if "astock" in agents.name else agents.parent
        for index in sorted(folder.glob("index_daily_*.json"))[:1]:
            yield from _closes(json_document(index), None)
        for shares in folder.glob("merged.jsonl"):
            for _, share in json_objects(shares):
                if share and isinstance(about := share.get("Meta Data"), dict) and about.get("2. Symbol"):
                    yield from _closes(share, about["2. Symbol"])


def _closes(document: Any, asset: str | None) -> Iterator[Row]:
    for name, days in document.items() if isinstance(document, dict) else ():
        for day, bar in days.items() if name.startswith("Time Series") and isinstance(days, dict) else ():
            if isinstance(bar, dict) and (close := bar.get("4. close") or bar.get("4. sell price")):
                yield {"time": day, "asset": asset, "price": close}


IMPORTER = AiTrader
