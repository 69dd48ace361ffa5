"""The most that a live run can have cost, noted before each call sets out, so that a kill hides no spending."""

import math
import struct
from contextlib import suppress
from io import FileIO
from pathlib import Path

from finsoc_engine.errors import FinsocError
from finsoc_engine.llm.budget import Spend
from finsoc_replays.store.files import read_file

FILE_NAME = "ceiling.bin"
_RECORD = struct.Struct("<dd")


def read_spend_journal(folder: Path) -> Spend:
    with suppress(OSError, struct.error):
        noted = _RECORD.unpack(read_file(folder / FILE_NAME, _RECORD.size))
        return Spend(*(one if math.isfinite(one) else 0.0 for one in noted))
    return Spend()


class SpendJournal:
    """One record, overwritten in place: replacing a file at every call would cost more than the call's own CPU."""

    def __init__(self) -> None:
        self._file: FileIO | None = None

    def note(self, folder: Path, most: Spend) -> None:
        try:
            if self._file is None:
                (folder / FILE_NAME).unlink(missing_ok=True)  # a planted link must not lead the write elsewhere
                self._file = FileIO(folder / FILE_NAME, "x")
            self._file.seek(0)
            self._file.write(_RECORD.pack(*most))
        except OSError as error:
            raise FinsocError(f"Cannot note the run's spending in {folder}: {error.strerror}.") from None

    def close(self) -> None:
        if self._file:
            self._file.close()
            with suppress(OSError):
                Path(str(self._file.name)).unlink()
