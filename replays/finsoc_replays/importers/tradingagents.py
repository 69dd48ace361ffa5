"""TradingAgents: full states, in which five voices each write a report."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from finsoc_replays.files.tables import json_document
from finsoc_replays.logs.importer import Importer, Row, found

VOICES = {
    "market": ("market_report",),
    "sentiment": ("sentiment_report",),
    "news": ("news_report",),
    "fundamentals": ("fundamentals_report",),
    "trader": ("trader_investment_decision", "trader_investment_plan"),
}
_ACTION = r"(?i:buy|sell|hold)\b"
_PROPOSAL = re.compile(rf"FINAL TRANSACTION PROPOSAL[\s:：*]*({_ACTION}(?:[ *]*(?:/|or)[ *]*{_ACTION}[^*\n]*)?)")


class TradingAgents(Importer):
    turn_rule = "one for each ticker and date"
    notes = (
        "A voice's stance is its last FINAL TRANSACTION PROPOSAL. The final decision has no such marker, and is "
        "not read. Separate runs are not one time series, so read each turn by itself.",
    )

    def files(self, path: Path) -> list[Path]:
        return found(path, "full_states_log*.json")

    def rows(self, files: list[Path]) -> Iterator[Row]:
        steps: dict[str, list[Row]] = {}
        for file in files:
            document = json_document(file)
            several = isinstance(document, dict) and "trade_date" not in document
            for state in document.values() if several else [document]:
                if not (isinstance(state, dict) and state.keys() >= {"company_of_interest", "trade_date"}):
                    yield {"row": file.name, "problem": "not a state"}
                    continue
                if (step := f"{state['trade_date']} {state['company_of_interest']}") in steps:
                    yield {"row": f"{file.name}: {step}", "problem": "a state that another file repeats"}
                steps[step] = list(_voices(state, step))
        for step in sorted(steps):
            yield from steps.pop(step)


def _voices(state: dict[str, Any], step: str) -> Iterator[Row]:
    shared = {"time": state["trade_date"], "turn": step, "asset": state["company_of_interest"]}
    for voice, keys in VOICES.items():
        report = str(next(filter(None, map(state.get, keys)), "")).strip()
        row = {**shared, "agent": voice, "reasoning": report or None}
        if proposals := _PROPOSAL.findall(report):
            yield {**row, "action": proposals[-1]}
        else:
            yield {**row, "cause": "no proposal" if report else "empty report"}


IMPORTER = TradingAgents
