"""Signals and alarms, for live runs, batches and imported logs alike."""

from finsoc_engine.monitor.block import ABSENT, Block
from finsoc_engine.monitor.independence import effective_agents
from finsoc_engine.monitor.intervals import LEVELS
from finsoc_engine.monitor.log_monitor import LogMonitor
from finsoc_engine.monitor.monitor import Monitor, MonitorOutput
from finsoc_engine.monitor.signals import SIGNALS
from finsoc_engine.monitor.splits import Jump

__all__ = ["ABSENT", "LEVELS", "SIGNALS", "Block", "Jump", "LogMonitor", "Monitor", "MonitorOutput", "effective_agents"]
