"""A program in a real pseudo-terminal."""

import os
import pty
import re
import select
import subprocess
import termios
import time
from pathlib import Path

SIZE = 160, 48
ESCAPES = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
PATIENCE_SECONDS, KEPT_BYTES = 40, 20_000


class Terminal:
    def __init__(self, *line: object) -> None:
        self._pipe, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, SIZE[::-1])
        environment = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        self._process = subprocess.Popen(
            list(map(str, line)), stdin=theirs, stdout=theirs, stderr=theirs, env=environment
        )
        os.close(theirs)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        os.close(self._pipe)

    def _read(self, until: float) -> bytes | None:
        left = until - time.perf_counter()
        return os.read(self._pipe, 1 << 16) if left > 0 and select.select([self._pipe], [], [], left)[0] else None

    def wait_for(self, pattern: str) -> float:
        """The seconds until the program writes text that fits a regular expression."""
        start, seen = time.perf_counter(), b""
        while not re.search(pattern, seen.decode(errors="ignore")):
            if (more := self._read(start + PATIENCE_SECONDS)) is None:
                raise TimeoutError(f"{pattern!r} never showed")
            seen = ESCAPES.sub(b"", seen[-KEPT_BYTES:] + more)
        return time.perf_counter() - start

    def drain(self, duration: float) -> None:
        end = time.perf_counter() + duration
        while self._read(end) is not None:
            pass

    def press(self, keys: str) -> None:
        os.write(self._pipe, keys.encode())

    def cpu_seconds(self) -> float:
        """As Linux reports them."""
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, field: str = "VmRSS") -> float | None:
        """Resident now, or with `VmHWM` at the peak. Only Linux tells."""
        status = Path(f"/proc/{self._process.pid}/status")
        return int(re.search(rf"{field}:\s*(\d+)", status.read_text())[1]) / 1024 if status.exists() else None
