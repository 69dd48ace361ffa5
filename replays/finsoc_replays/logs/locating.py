"""Finding the files and the format of the log that a user names."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from finsoc_engine.errors import InputError
from finsoc_engine.user_code import allow_classes
from finsoc_replays.logs.formats.plain import Plain
from finsoc_replays.logs.importer import IMPORTERS, Importer
from finsoc_replays.logs.parsing.advice import OptionSpeller, as_keyword
from finsoc_replays.logs.parsing.folders import base_of, log_files, matches
from finsoc_replays.logs.parsing.streams import is_pipe, pipe_name, saved_pipe

log = logging.getLogger("finsoc")

PLAIN = "plain"


class LocatedLog(NamedTuple):
    """A log that is ready to be read."""

    path: Path  # the file, or the folder that holds all the files
    where: str  # its name in messages
    format: str
    importer: Importer
    files: list[Path]

    def by_team(self) -> list["LocatedLog"]:
        """Return the log of each team's folder, where the format has several, or else this log."""
        if len(folders := self.importer.teams(self.files)) < 2:
            return [self]
        return [LocatedLog(folder, str(folder), *recognise(folder, self.format)) for folder in folders]


@contextmanager
def located(named: str | Path | Sequence[str | Path], format: str | None, spell: OptionSpeller) -> Iterator[LocatedLog]:
    """Yield the log in some files, folders or globs, or in a pipe, whose bytes are kept until the block ends."""
    given = [Path(path).expanduser() for path in ([named] if isinstance(named, str | Path) else named)]
    if not given or (len(given) > 1 and any(map(is_pipe, given))):
        raise InputError("Name one pipe, or any number of files, folders and globs.")
    if is_pipe(given[0]):
        with saved_pipe(given[0]) as copy:
            where = pipe_name(given[0])
            format, importer, files = recognise(copy, format, spell)
            yield LocatedLog(copy, where, format, Plain(where) if format == PLAIN else importer, files)
        return
    paths = [path for pattern in given for path in _matches(pattern)]
    base = _common_path(paths)
    format, importer, files = recognise(paths, format, spell)
    where = str(given[0] if len(given) == 1 else base)
    if not files:
        raise InputError(f"{where} holds no log: no CSV, JSON, Parquet or SQLite file, and none in a known format.")
    yield LocatedLog(base, where, format, importer, files)


def recognise(
    paths: Path | list[Path], format: str | None = None, spell: OptionSpeller = as_keyword
) -> tuple[str, Importer, list[Path]]:
    """Return the name, importer and files of the format that claims some paths. The default is the plain log."""
    paths = [paths] if isinstance(paths, Path) else paths
    for path in paths:
        size_of(path)  # raises if it is missing
    names = [name for name in ([format] if format else IMPORTERS.names()) if name != PLAIN]
    allow_classes(names)  # a format is named only by the user
    claims = []
    for name in names:
        importer = IMPORTERS.create(name)
        if files := list(dict.fromkeys(file for path in paths for file in importer.files(path))):
            claims.append((name, importer, files))
    if len(claims) > 1:
        listed, advice = ", ".join(name for name, _, _ in claims), f"Choose one with {spell('format', 'NAME')}."
        raise InputError(f"{_common_path(paths)} holds logs in several formats: {listed}. {advice}")
    if claims:
        name, _, files = claims[0]
        # Another project's folder always holds other files too.
        if others := sorted(set(log_files(paths) if name == "otlp" else filter(Path.is_file, paths)) - set(files)):
            listed = ", ".join(map(str, others[:3])) + (f" and {len(others) - 3:,} more" if others[3:] else "")
            log.warning("Reading only the files in the format %s, and leaving out %s.", name, listed)
        return claims[0]
    if format and format != PLAIN:
        raise InputError(f"{_common_path(paths)} holds no log in the format {format}.")
    plain = Plain()
    return PLAIN, plain, plain.files_in(paths)


def size_of(path: Path) -> int:
    """Return a file's size in bytes. Raises InputError if it is not there."""
    try:
        return path.stat().st_size
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None


def _matches(pattern: Path) -> list[Path]:
    if not (paths := sorted(matches(pattern))):
        raise InputError(f"No file matches {pattern}.")
    return paths


def _common_path(paths: list[Path]) -> Path:
    return paths[0] if len(paths) == 1 else base_of(paths)
