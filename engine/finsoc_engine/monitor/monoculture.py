"""The monoculture alarm: the team amounts to fewer than two independent agents."""

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description
from finsoc_engine.monitor.detector import Detector, Signals
from finsoc_engine.monitor.independence import effective_agents, is_long_enough
from finsoc_engine.monitor.intervals import Detection, graded
from finsoc_engine.monitor.messages import format_messages, literal

ONE_OPINION = 2.0


class MonocultureDetector(Detector):
    kind = "monoculture"

    def applies(self, description: Description) -> bool:
        return is_long_enough(description)

    def detect(self, signals: Signals) -> Detection:
        rho, turn = signals.correlation, literal(signals.description.turn_word)
        assert rho
        agents, effective = rho.known_agents, rho.effective_agents
        high = effective_agents(agents, rho.low)
        level = graded(high < ONE_OPINION, high < ONE_OPINION, lingers=effective < ONE_OPINION)

        def explain(rows: Array, lasted: Array) -> list[str]:
            template = (
                "{agents:.0f} agents amount to {effective:.1f} independent ones (99% interval {low:.1f} to "
                f"{{high:.1f}}): their {rho.of} correlate at {{rho:.2f}} over {{turns:.0f}} recent {turn}s."
            )
            facts = {"agents": agents, "effective": effective, "high": high, "rho": rho.value, "turns": rho.turns}
            facts = {name: fact[rows] for name, fact in facts.items()}
            return format_messages(
                template, {"low": effective_agents(agents[rows], rho.high[rows]), **facts}, len(rows)
            )

        return Detection(signals.frame.team, level, explain)
