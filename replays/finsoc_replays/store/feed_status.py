"""What a live log's monitor knows of its feed, in a disposable file for other processes."""

from finsoc_engine.description import Frozen
from finsoc_engine.errors import FinsocError
from finsoc_replays.store.files import read_json, replace_file
from finsoc_replays.store.run_folder import RunFolder

FILE_NAME = "feed-status.json"


class FeedStatus(Frozen):
    """Times are seconds since 1970, or None while unknown. The last three hold if no other row comes."""

    is_back_test: bool = False
    last_arrival: float | None = None
    quiet_at: float | None = None  # from when the silence is longer than usual, though it may be a night or a holiday
    stale_at: float | None = None
    warning_at: float | None = None  # later than `stale_at` where a holiday would explain the silence


def save_feed_status(run: RunFolder, status: FeedStatus) -> None:
    """Replace a run's status. Raises OSError if it cannot."""
    replace_file(run.folder / FILE_NAME, status.model_dump_json().encode(), durable=False)


def feed_status(run: RunFolder) -> FeedStatus:
    """Return a run's status, in which all is unknown if it has none that can be read."""
    try:
        return read_json(run.folder / FILE_NAME, FeedStatus)
    except FinsocError:
        return FeedStatus()
