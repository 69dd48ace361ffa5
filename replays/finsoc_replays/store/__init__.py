"""The store: a folder of runs, each a manifest and DuckDB parts. See docs/store.md."""

from finsoc_replays.store.manifest import Cell, Manifest
from finsoc_replays.store.numbering import EpisodeNumbering
from finsoc_replays.store.reader import Reader
from finsoc_replays.store.run import Run
from finsoc_replays.store.run_folder import RunFolder
from finsoc_replays.store.selection import KNOWN, Selection, at_least, at_most, other_than, select
from finsoc_replays.store.store import Store
from finsoc_replays.store.writer import Writer

__all__ = [
    "KNOWN",
    "Cell",
    "EpisodeNumbering",
    "Manifest",
    "Reader",
    "Run",
    "RunFolder",
    "Selection",
    "Store",
    "Writer",
    "at_least",
    "at_most",
    "other_than",
    "select",
]
