"""Which of a run's alarms are acknowledged, and which kinds silenced. Any process may change that at any time."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from filelock import FileLock
from pydantic import AwareDatetime, BaseModel

from finsoc_engine.errors import FinsocError, InputError
from finsoc_replays.store.files import read_json, replace_file
from finsoc_replays.store.run_folder import RunFolder

FILE_NAME = "alarm-state.json"
MAX_SILENCE = timedelta(days=365)
LOCK_SECONDS = 10


class AlarmState(BaseModel):
    """When each alarm was acknowledged, by id, and until when each kind is silenced."""

    acknowledged: dict[str, AwareDatetime] = {}
    silenced: dict[str, AwareDatetime] = {}


def alarm_state(run: RunFolder) -> AlarmState:
    """Return a run's acknowledgements, and the silences that have not ended. Raises FinsocError if it cannot."""
    state, now = read_json(run.folder / FILE_NAME, AlarmState), datetime.now(UTC)
    state.silenced = {kind: until for kind, until in state.silenced.items() if until > now}
    return state


def acknowledge(run: RunFolder, alarm_id: str) -> None:
    """Mark an alarm as seen, so that its rises notify nobody."""
    with _changing(run) as state:
        state.acknowledged.setdefault(alarm_id, datetime.now(UTC))


def silence(run: RunFolder, kind: str, seconds: float) -> None:
    """Let no alarm of this kind notify anybody for the next `seconds`. 0 ends a silence."""
    if seconds > MAX_SILENCE.total_seconds():
        raise InputError(f"A silence lasts at most {MAX_SILENCE.days} days.")
    with _changing(run) as state:
        state.silenced[kind] = datetime.now(UTC) + timedelta(seconds=seconds)


@contextmanager
def _changing(run: RunFolder) -> Iterator[AlarmState]:
    file = run.folder / FILE_NAME
    try:
        with FileLock(file.with_suffix(".lock"), timeout=LOCK_SECONDS):
            state = alarm_state(run)
            yield state
            replace_file(file, state.model_dump_json(indent=1).encode())
    except OSError as error:
        raise FinsocError(f"Cannot write {file}: {error.strerror or 'another process has locked it'}.") from None
