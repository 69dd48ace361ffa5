"""What a watch needs of the file, folder or pipe that it follows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from finsoc_replays.logs.dedup import Contents


class GrowingLog(ABC):
    """Gives each row of a log once, as the cells of its fields."""

    has_ended = False  # whether no more can come
    may_repeat_skipped = False  # whether the next rows may be some that `go_on_from` skipped. The watch clears it

    @abstractmethod
    def new_rows(self) -> Iterator[pa.Table]:
        """Yield the cells of the rows up to the log's present end, a chunk at a time."""

    @abstractmethod
    def last_rows(self) -> Iterator[pa.Table]:
        """Yield the cells of the rows that were waiting for more of the log."""

    def whole(self) -> Iterator[pa.Table]:
        """Yield the cells of all rows that can be read again, which may settle how dates and numbers are spelt."""
        return iter(())

    def is_missing(self) -> bool:
        """Whether the log has been gone for some seconds."""
        return False

    def age(self) -> float:
        """Return the seconds since the log was last written."""
        return 0

    def contents(self) -> Contents:
        """Return the fingerprint of what has been read, if that is the start of one file."""
        return []

    def position(self) -> list[Any] | None:
        """Return as JSON how far the log has been read, if a later process can go on from there."""
        return None

    def go_on_from(self, position: list[Any]) -> bool:
        """Skip what an earlier process read, before any row is. Returns True if none of its rows will come again."""
        return False

    def progress(self) -> tuple[int, int]:
        """Return how many bytes are read, and how many are known to be unread."""
        return 0, 0

    def close(self) -> None:  # noqa: B027
        """Close any open files."""
