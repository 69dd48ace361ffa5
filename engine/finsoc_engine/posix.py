"""The one place for calls that Windows lacks."""

import math
import os
import signal
import sys


def physical_memory() -> float:
    """In bytes; without limit where the system does not say."""
    return math.inf if sys.platform == "win32" else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def deafen_to_ctrl_c() -> None:
    """For this thread, and so for the processes that it starts, which inherit its mask."""
    if sys.platform != "win32":
        from multiprocessing import resource_tracker

        resource_tracker.ensure_running()  # its own start would lift the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
