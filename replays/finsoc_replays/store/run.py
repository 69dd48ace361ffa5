"""A stored run, with its views as tables."""

from typing import Any

import pyarrow as pa

from finsoc_replays.progress_line import progress_line
from finsoc_replays.store.reader import Reader
from finsoc_replays.store.run_folder import RunFolder
from finsoc_replays.store.views import row_order


class Run(RunFolder):
    """A stored run. Its views are Arrow tables, in order of episode and turn, and are read anew at each use."""

    def __repr__(self) -> str:
        manifest = self.manifest
        cells = f" in {len(manifest.cells):,} cells" if len(manifest.cells) > 1 else ""
        episodes = f"{manifest.episodes:,} episode{'' if manifest.episodes == 1 else 's'}{cells}"
        return f"<Run {self.id}: {episodes}, {self.status()}>"

    @progress_line()
    def sql(self, query: str, parameters: list[Any] | None = None) -> pa.Table:
        """Run a DuckDB query on this run's views. `parameters` fill its `?` marks."""
        with Reader([self.reloaded()], own_files=True) as reader:
            return reader.sql(query, parameters)

    @property
    def episodes(self) -> pa.Table:
        """One row for each episode, with its status and outcomes."""
        return self._view("episodes")

    @property
    def turns(self) -> pa.Table:
        """One row for each turn, and in a log for each asset too, with the world's series and the signals."""
        return self._view("turns")

    @property
    def decisions(self) -> pa.Table:
        """One row for each answer of an agent, failed ones included."""
        return self._view("decisions")

    @property
    def calls(self) -> pa.Table:
        """One row for each call to a model, with its prompt, reply and cost."""
        return self._view("calls")

    @property
    def events(self) -> pa.Table:
        """One row for each event, such as a withdrawal or a shock."""
        return self._view("events")

    @property
    def messages(self) -> pa.Table:
        """One row for each public message, and for each rumour that was planted."""
        return self._view("messages")

    @property
    def alarms(self) -> pa.Table:
        """One row for each alarm, from its onset to its end."""
        return self._view("alarms")

    @property
    def labels(self) -> pa.Table:
        """One row for each model-labelled text and question: of this run, or of the run that this one labels."""
        return self._view("labels")

    def _view(self, name: str) -> pa.Table:
        with Reader([self.reloaded()], own_files=True) as reader:
            columns = reader.sql(f"FROM {name} LIMIT 0").column_names
            return reader.sql(f"FROM {name} ORDER BY {row_order(self.manifest, columns)}")
