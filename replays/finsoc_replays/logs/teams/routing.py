"""Handing batches of rows to the teams that they name."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field

import pyarrow as pa

from finsoc_replays.logs.live import Alarm, LiveSetup
from finsoc_replays.logs.names import by_team, name_key
from finsoc_replays.logs.parsing.limits import MAX_TEAMS, past_limit
from finsoc_replays.logs.teams.opening import open_team
from finsoc_replays.logs.teams.seen_rows import first_copies
from finsoc_replays.logs.teams.team_log import TeamLog


@dataclass
class Receipt:
    """What became of a batch of rows."""

    alarms: list[Alarm] = field(default_factory=list)
    stored: int = 0
    duplicates: int = 0
    unusable: int = 0
    committed: list[Future[None]] = field(default_factory=list)  # done once the rows would survive a crash

    def wait(self) -> None:
        """Block until the rows are committed. Raises FinsocError if they cannot be."""
        for commit in self.committed:
            commit.result()


class Teams:
    """The live logs of one source, by team. Rows without a `team` belong to `name`. For one thread at a time."""

    def __init__(self, setup: LiveSetup, fresh: bool = False) -> None:
        self._setup, self._fresh, self.name = setup, fresh, setup.name
        self.logs = {setup.name: open_team(setup, fresh)}

    def split(self, cells: pa.Table) -> Iterator[tuple[TeamLog, pa.Table]]:
        """Yield the log of each team that some of these rows name, with its rows. Raises InputError past MAX_TEAMS."""
        parts, known = by_team(cells, self.name), {name_key(name): log for name, log in self.logs.items()}
        if len(known.keys() | map(name_key, parts)) > MAX_TEAMS:
            raise past_limit(self._setup.where, MAX_TEAMS, "teams")
        for name, rows in parts.items():
            if not (log := known.get(name_key(name))):
                log = self.logs[name] = open_team(self._setup.for_team(name), self._fresh)
            yield log, rows

    def add(self, cells: pa.Table) -> Receipt:
        """Store a plain log's rows, less those whose `id` is known, and score the turns that are final."""
        receipt = Receipt()
        batches = []
        for log, sent in self.split(cells):
            rows = first_copies(sent)
            receipt.duplicates += len(sent) - len(rows)
            rows = log.expand(rows)
            batches.append((log, rows, log.read(rows)))
        for log, rows, entries in batches:
            new = log.unseen(entries)
            receipt.alarms += log.add(new)
            receipt.stored += len(new)
            receipt.duplicates += len(entries) - len(new)
            receipt.unusable += len(rows) - len(entries)
            receipt.committed.append(log.run_writer.writer.commit())
        return receipt

    def wait(self) -> list[Alarm]:
        """Call while nothing comes. Scores the turns that have waited long enough, and returns their alarms."""
        return [alarm for log in self.logs.values() for alarm in log.wait()]

    def close(self, reason: str = "") -> list[Alarm]:
        """End every team's run for now, even if one fails to. Returns the last alarms."""
        alarms: list[Alarm] = []
        with ExitStack() as closing:
            for log in self.logs.values():
                closing.callback(lambda log: alarms.extend(log.close(reason)), log)
        return alarms
