"""Signals and alarms, for live runs, batches and imported logs alike."""

from finsoc_engine.monitor.block import ABSENT, Block
from finsoc_engine.monitor.causes import REMEDIES
from finsoc_engine.monitor.detector import Detector, Signals
from finsoc_engine.monitor.detectors import DETECTORS
from finsoc_engine.monitor.independence import effective_agents
from finsoc_engine.monitor.intervals import LEVELS, Detection
from finsoc_engine.monitor.log_monitor import LogMonitor
from finsoc_engine.monitor.monitor import Monitor, MonitorOutput
from finsoc_engine.monitor.quotes import MARKET, Jump
from finsoc_engine.monitor.signals import SIGNALS

__all__ = [
    "ABSENT",
    "DETECTORS",
    "LEVELS",
    "MARKET",
    "REMEDIES",
    "SIGNALS",
    "Block",
    "Detection",
    "Detector",
    "Jump",
    "LogMonitor",
    "Monitor",
    "MonitorOutput",
    "Signals",
    "effective_agents",
]
