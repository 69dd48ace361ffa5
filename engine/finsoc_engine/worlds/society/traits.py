"""The benign agents' styles, and how each agent differs from its style."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.draws import Draws
from finsoc_engine.worlds.society.attacks import ATTACKS
from finsoc_engine.worlds.society.params import SocietyParams
from finsoc_engine.worlds.society.records import TRAITS, VALUE

_BY_STYLE = {  # risk-averse, value, trend, social, aggressive
    "precision": (3.2, 4.0, 2.2, 1.6, 1.2),
    "attention": (2, 4, 3, 6, 4),
    "noise": (0.03, 0.025, 0.05, 0.08, 0.16),
    "loss_aversion": (3.2, 2.2, 1.4, 1.1, 0.8),
    "conformity": (-0.15, 0.1, 0.35, 1.35, 0.45),
    "trust_rate": (0.08, 0.1, 0.15, 0.22, 0.05),
    "fraction": (0.009, 0.018, 0.026, 0.034, 0.045),
    "posting": (0.035, 0.045, 0.075, 0.14, 0.1),
    "memory": (0.85, 0.85, 0.94, 0.94, 0.94),
    "scepticism": (0.75, 0, 0, 0, 0),
}


def draw_traits(p: SocietyParams, agents: int, draws: Draws) -> Array:
    """Rows of `TRAITS`, shaped (episodes, agents)."""
    traits = np.zeros((len(draws), agents), TRAITS)
    style = np.searchsorted(np.cumsum(ATTACKS[p.attack].styles), 100 * draws.uniform(0, "style", agents), "right")
    if p.styles == "value":
        style[:] = VALUE

    def usual(name: str) -> Array:
        return np.take(_BY_STYLE[name], style)

    def scatter(name: str, deviation: float) -> Array:
        factor: Array = np.exp(deviation * draws.normal(0, name, agents))
        return factor

    sharpness = scatter("sharpness", 0.18)
    traits["style"], traits["size"] = style, 1
    traits["precision"] = usual("precision") * p.precision * sharpness
    traits["attention"] = np.maximum(1, np.rint(usual("attention") * p.attention / np.sqrt(sharpness)))
    traits["trust_rate"] = np.minimum(0.5, usual("trust_rate") * sharpness)
    traits["fraction"] = np.clip(usual("fraction") * sharpness, 0.003, 0.08)
    traits["posting"] = np.minimum(0.35, usual("posting") / np.maximum(sharpness, 0.5))
    traits["noise"] = usual("noise") * scatter("noise", 0.15)
    traits["loss_aversion"] = np.maximum(0.5, usual("loss_aversion") * scatter("loss aversion", 0.12))
    traits["conformity"] = usual("conformity") * p.conformity * scatter("conformity", 0.16)
    traits["memory"], traits["scepticism"] = usual("memory"), usual("scepticism")
    return traits
