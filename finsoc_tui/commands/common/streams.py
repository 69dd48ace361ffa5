"""Setting up stdout and stderr: ASCII for what their encoding lacks, and one clear error if stdout fails."""

import codecs
import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

ERROR_HANDLER = "finsoc.ascii"

# As wide as the signs that they stand for, so that lines already laid out stay aligned.
_SAME_WIDTH = {
    sign: plain
    for plain, signs in {
        "-": "─╌┈┄╸−–—·▁▂",
        "=": "━",
        "|": "│┃╹╻‖",
        "+": "┼┤┫┣┏┓┗┛╭╮╰╯✚✓",
        "x": "×✕⊘",
        "#": "■█▓▒▀▄▌▐▃▅▆▙▛▜▟▚▞",
        ".": "░▘▝▖▗",
        "~": "…≈",
        "o": "●○□",
        "*": "◆",
        "^": "▲△↑",
        "v": "▼↓",
        ">": "→▸▶▷›",
        "<": "←◁⏎",
        "!": "‼⚑",
        "'": "’",
        "2": "²",
        "?": "\ufffd",
    }.items()
    for sign in signs
} | {chr(code): "." for code in range(0x2800, 0x2900)}  # braille, in charts
_SPELLED = {"…": "...", "→": "->", "±": "+/-", "≥": ">=", "≤": "<=", "≠": "!=", "²": "^2"}
_SPELLED |= {"λ": "lambda", "ρ": "rho", "σ": "sigma"}
_SPELLED |= {chr(0x2400 + code): f"\\x{code:02x}" for code in range(0x20)}  # the signs for control characters


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    signs = error.object[error.start : error.end]
    plain = (_SAME_WIDTH.get(sign) or _SPELLED.get(sign) or sign for sign in signs)
    return "".join(plain).encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error(ERROR_HANDLER, _in_ascii)


def encodable(text: str, encoding: str) -> str:
    """The text as it will show in that encoding, with signs spelled out. For text that is yet to be laid out."""
    if text.isascii():
        return text
    spelled = (sign if sign.encode(encoding, "ignore") else _SPELLED.get(sign, sign) for sign in text)
    return "".join(spelled).encode(encoding, ERROR_HANDLER).decode(encoding)


class _Stdout(io.FileIO):
    """Raises FinsocError for the first write that fails, and drops the rest, which the exit would try again."""

    _failed = False

    def write(self, data: "ReadableBuffer") -> int:
        if self._failed:
            return memoryview(data).nbytes
        try:
            return super().write(data)
        except OSError as error:
            self._failed = True
            if isinstance(error, BrokenPipeError):
                raise SystemExit(1) from None  # the reader has had enough, as with `| head`
            from finsoc_engine.errors import FinsocError

            raise FinsocError(f"Cannot write to stdout: {error.strerror}.") from None


def set_up_streams(own_process: bool) -> None:
    """Stdout is replaced only in a process of our own."""
    if sys.stdout is None:  # closed, as by `>&-`
        sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115
    elif own_process and isinstance(old := sys.stdout, io.TextIOWrapper) and not old.isatty():
        buffer = io.BufferedWriter(_Stdout(old.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(buffer, old.encoding, line_buffering=old.write_through)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=ERROR_HANDLER)
