"""The settings of Python, Textual and the system that keep keys quick while the app is up."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from finsoc_tui.app.textual_compat import set_frame_rate

JOB_NICENESS = 10


@contextmanager
def low_latency() -> Iterator[None]:
    """While this is open, frames are drawn sooner, threads switch sooner and garbage is collected less often."""
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    if "TEXTUAL_FPS" not in os.environ:
        set_frame_rate(250)  # at the usual 60, every key waits a sixtieth of a second for its frame
    sys.setswitchinterval(0.0005)  # a job's thread delays a key by this much each time it takes the GIL
    gc.freeze()  # a full collection would otherwise walk every imported module
    gc.set_threshold(10_000)  # above what one frame allocates
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.unfreeze()
        gc.set_threshold(*thresholds)


def lower_priority(other: threading.Thread) -> None:
    """Let keys go before this thread, those that it starts, and one other. Only Linux has priorities for threads."""
    if sys.platform == "linux":
        niceness = os.getpriority(os.PRIO_PROCESS, os.getpid()) + JOB_NICENESS
        for thread_id in filter(None, (threading.get_native_id(), other.native_id)):
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, thread_id, niceness)
