"""Ctrl-C stops a query of the user's."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from processes import eventually, started

ENDLESS = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t) SELECT max(n) FROM t"


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_stops_an_endless_query():
    def allow_interrupts():  # a shell's background job ignores them
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with started("sql", f"COPY (SELECT 1) TO 'begun.csv'; {ENDLESS}", preexec_fn=allow_interrupts) as process:
        eventually(Path("begun.csv").exists)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130 and not process.stderr.read()
