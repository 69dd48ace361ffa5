"""The settings of Python and Textual that keep keys quick while the app is up."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from finsoc_tui.app.textual_compat import set_frame_rate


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
