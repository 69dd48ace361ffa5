"""Finding, listing and making runs."""

import os
import re
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from finsoc_engine.errors import FinsocError, InputError, unknown
from finsoc_replays.progress_line import progress_line
from finsoc_replays.store.files import read_file, replace_file, stamp_of
from finsoc_replays.store.label_view import labelled_run_id
from finsoc_replays.store.manifest import FILE_NAME, DamagedRunError, Manifest
from finsoc_replays.store.reader import Reader
from finsoc_replays.store.run import Run
from finsoc_replays.store.run_index import RunIndex
from finsoc_replays.store.store_reader import store_reader
from finsoc_replays.store.team_runs import team_runs
from finsoc_replays.store.writer import Writer

LATEST = ".latest"


class Store:
    """A folder of runs: `path`, else $FINSOC_STORE, else ./finsoc-runs. Reading never creates it."""

    def __init__(self, path: str | Path | None = None) -> None:
        self.name = str(path or os.environ.get("FINSOC_STORE") or "finsoc-runs")
        self.path = Path(self.name).expanduser().absolute()  # the program may change its working directory later
        self._index = RunIndex(self.path)

    @classmethod
    def of(cls, store: "Store | str | Path | None") -> "Store":
        """Return `store` itself, or the store in that folder."""
        return store if isinstance(store, Store) else cls(store)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def _stamps(self) -> dict[str, str]:
        """The id of each run, with the stamp of its manifest."""
        try:
            folders = [entry for entry in os.scandir(self.path) if not entry.name.startswith(".")]
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise InputError(f"Cannot read the store {self.path}: {error.strerror}.") from None
        return {folder.name: stamp for folder in folders if (stamp := stamp_of(f"{folder.path}/{FILE_NAME}"))}

    def runs(self) -> list[Run]:
        """Every readable run, newest first. A damaged one is named in the log and skipped."""
        return sorted(self._index.runs(self._stamps()), key=lambda run: run.header.created, reverse=True)

    def make_latest(self, run: Run) -> None:
        """Let `latest` name this run until another is made. A store that cannot be written is left as it is."""
        with suppress(OSError, FinsocError):
            if self.find("latest").id != run.id:
                replace_file(self.path / LATEST, f"{run.id}\n{self.runs()[0].id}".encode(), durable=False)

    def _chosen_latest(self) -> list[str]:
        """The id that `make_latest` was last given, and that of the newest run at the time."""
        with suppress(OSError, ValueError):
            return read_file(self.path / LATEST, 4096).decode().splitlines()
        return []

    def find(self, name: str) -> Run:
        """A run by its id, a unique prefix of it, its team's name, or `latest`."""
        ids = list(self._stamps())
        if name == "latest" and ids:
            if runs := self.runs():
                chosen = self._chosen_latest()
                wanted = chosen[0] if chosen[1:] == [runs[0].id] else _asked_about(runs[0])
                return next((run for run in runs if run.id == wanted), runs[0])
            raise DamagedRunError(f"No run in the store {self.path} can be read.")
        if not ids:
            raise InputError(f"There is no run {name!r}: the store {self.path} is empty. Try `finsoc demo`.")
        matches = [name] if name in ids else sorted(run_id for run_id in ids if name and run_id.startswith(name))
        if len(matches) != 1 and (of_team := team_runs(self.runs(), name)):
            return of_team[0]
        if len(matches) > 1:
            raise InputError(f"{name!r} fits {len(matches)} runs: {', '.join(matches[:5])}. Give more of the id.")
        if not matches:
            raise unknown("run", name, ids[:20], f"the store {self.path}")
        return Run.open(self.path / matches[0])

    @progress_line()
    def sql(self, query: str, parameters: list[Any] | None = None, runs: Sequence[Run | str] | None = None) -> pa.Table:
        """Run a DuckDB query on the views of all runs, or of only `runs`. `parameters` fill its `?` marks."""
        if runs is None:
            reader = store_reader(self.path, self.runs(), query, parameters)
        else:
            reader = Reader(list(map(self._found, runs)), own_files=True)
        with reader:
            return reader.sql(query, parameters)

    def _found(self, run: Run | str) -> Run:
        return self.find(run) if isinstance(run, str) else run

    def delete(self, run: Run | str) -> None:
        """Delete a run's folder for good. Raises FinsocError while the run is being written."""
        run = self._found(run)
        if run.has_writer():
            raise FinsocError(f"Run {run.id} is still being written. Stop it before deleting it.")
        try:
            # Hidden first, so that a failure half way leaves no broken run in the list.
            hidden = run.folder.replace(run.folder.with_name(f".deleted-{run.id}"))
            hidden.unlink() if hidden.is_symlink() else shutil.rmtree(hidden)
        except OSError as error:
            raise FinsocError(f"Cannot delete run {run.id}: {error.strerror}.") from None

    def create(self, manifest: Manifest, bulk: bool = False) -> Writer:
        """Create a run and return its writer. The run appears in the store with the writer's lock already held."""
        stem = re.sub(r"[^a-z0-9]+", "-", manifest.name.lower()).strip("-")[:32] or "run"
        folder = self.path / f"{stem}-{secrets.token_hex(3)}"
        made = False
        try:
            folder.mkdir(parents=True)
            made = True
            return Writer(Run(folder, manifest), bulk)
        except OSError as error:
            if made:
                shutil.rmtree(folder, ignore_errors=True)
            raise InputError(f"Cannot write to the store {self.path}: {error.strerror}.") from None


def _asked_about(run: Run) -> str | None:
    """Return the id of the run that a finished live blame or threshold was about. None for any other run."""
    if run.header.kind not in ("fork", "probe") or run.status() != "complete":
        return None
    details = run.manifest.details
    spec = details.get("fork" if details.keys() & {"blame", "threshold"} else "probe")
    return spec.get("run") if isinstance(spec, dict) else None


def written_run(run: Run) -> Run:
    """Return the run whose agents wrote the texts: this one, or for a run of labels the one that it labels."""
    return Store(run.folder.parent).find(name) if (name := labelled_run_id(run)) else run
