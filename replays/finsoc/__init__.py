"""A flight recorder for societies of AI agents that handle money.

>>> import finsoc
>>> run = finsoc.run("bank-run", episodes=30)
>>> run.episodes, run.decisions, run.alarms  # Arrow tables
>>> finsoc.threshold(run)  # shows itself in a notebook
"""

from finsoc_engine import FinsocError, InputError, Scenario
from finsoc_engine.monitor import Detector
from finsoc_engine.policy import Policy
from finsoc_engine.world import World
from finsoc_engine.worlds.mechanisms import Mechanism
from finsoc_engine.worlds.mechanisms.breaker import Breaker
from finsoc_replays import Listener, Recorder, Run, Store, Terms, import_log, veto
from finsoc_replays.api.analyses import alarms, audit, blame, board, report, search, talk, threshold
from finsoc_replays.api.results import load
from finsoc_replays.api.runs import estimate, fork, label, resume, run, sweep
from finsoc_replays.conformance import check_world
from finsoc_replays.logs.importer import Importer
from finsoc_replays.report.redraw import redraw
from finsoc_replays.studies.registry import reproduce

__all__ = [
    "Breaker",
    "Detector",
    "FinsocError",
    "Importer",
    "InputError",
    "Listener",
    "Mechanism",
    "Policy",
    "Recorder",
    "Run",
    "Scenario",
    "Store",
    "Terms",
    "World",
    "alarms",
    "audit",
    "blame",
    "board",
    "check_world",
    "estimate",
    "fork",
    "import_log",
    "label",
    "load",
    "redraw",
    "report",
    "reproduce",
    "resume",
    "run",
    "search",
    "sweep",
    "talk",
    "threshold",
    "veto",
]
