"""Handing batches of rows to the teams that they name."""

from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field

import pyarrow as pa

from finsoc_replays.logs.by_team import ByTeam
from finsoc_replays.logs.live import Alarm, LiveLog, LiveSetup
from finsoc_replays.logs.teams.opening import open_team
from finsoc_replays.logs.teams.seen_rows import first_copies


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
        self.logs = ByTeam(setup.name, setup.where, lambda team: open_team(setup.for_team(team), fresh))
        self.own = self.logs.of()

    def add(self, cells: pa.Table) -> Receipt:
        """Store a plain log's rows, less those whose `id` is known, and score the turns that are final."""
        receipt = Receipt()
        batches = []
        for log, sent in self.logs.split(cells):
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
        """End every team's run for now. Returns the last alarms."""
        return close_all(self.logs.values(), reason)


def close_all(logs: Iterable[LiveLog], reason: str) -> list[Alarm]:
    """End every log's run, even if one fails to. Returns the last alarms."""
    alarms: list[Alarm] = []
    with ExitStack() as closing:
        for log in logs:
            closing.callback(lambda log: alarms.extend(log.close(reason)), log)
    return alarms
