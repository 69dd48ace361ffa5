"""Paired contrasts between the cells of an experiment, with simultaneous intervals, and what they show."""

from finsoc_replays.stats.factorial.analysis import Contrast, ContrastAnalysis, EffectSummary, analyse_contrasts
from finsoc_replays.stats.factorial.page import Contrasted, contrast_blocks
from finsoc_replays.stats.factorial.samples import EpisodeSample, OutcomeValues, stored_sample

__all__ = [
    "Contrast",
    "ContrastAnalysis",
    "Contrasted",
    "EffectSummary",
    "EpisodeSample",
    "OutcomeValues",
    "analyse_contrasts",
    "contrast_blocks",
    "stored_sample",
]
