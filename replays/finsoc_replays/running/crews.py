"""Where shifts are worked: processes on this machine, or a Dask cluster."""

import asyncio
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from multiprocessing.connection import Connection
from typing import Any, Protocol

from finsoc_engine.errors import FinsocError, InputError
from finsoc_replays.running.shifts import Shift, Yield, work

MOST_WORKERS = 1024
CONNECT_SECONDS = 5


class WorkerLostError(Exception):
    """A shift was not finished, and can be given out again."""


class Crew(Protocol):
    local: bool

    def size(self) -> int: ...

    def start(self, shift: Shift) -> Callable[[], Yield | None]:
        """Gives a function that returns None until the shift is done."""

    def close(self) -> None: ...


class Processes:
    local = True

    def __init__(self, workers: int) -> None:
        if not 1 <= workers <= MOST_WORKERS:
            raise InputError(f"--workers takes a number from 1 to {MOST_WORKERS:,}, not {workers}.")
        self._workers = workers
        self._context = multiprocessing.get_context("spawn")
        self._lifeline, self._held = self._context.Pipe(duplex=False)
        self._idle: list[ProcessPoolExecutor] = []
        self._all: list[ProcessPoolExecutor] = []

    def size(self) -> int:
        return self._workers

    def start(self, shift: Shift) -> Callable[[], Yield | None]:
        # A pool for each worker, since a pool breaks whole when one of its processes dies.
        if not self._idle:
            self._all.append(ProcessPoolExecutor(1, self._context, _live_while_held, (self._lifeline,)))
            self._idle.append(self._all[-1])
        pool = self._idle.pop()
        if sys.platform != "win32":  # a new process inherits this, and so starts up deaf to Ctrl-C
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            future = pool.submit(work, shift)
        except BrokenProcessPool:
            return self.start(shift)

        def poll() -> Yield | None:
            if not future.done():
                return None
            if isinstance(future.exception(), BrokenProcessPool):
                raise WorkerLostError
            self._idle.append(pool)
            return future.result()

        return poll

    def close(self) -> None:
        self._held.close()
        for pool in self._all:
            pool.shutdown(cancel_futures=True)
        self._lifeline.close()


def _live_while_held(lifeline: Connection) -> None:
    """A worker ends when its job lets go of the pipe, even by being killed. Ctrl-C is the job's to handle."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class Cluster:
    local = False

    def __init__(self, address: str) -> None:
        try:
            dask = import_module("distributed")
        except ImportError:
            raise InputError("--scheduler needs Dask. Install it with: pip install distributed") from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        self._address = address
        self._killed = dask.KilledWorker
        try:
            self._client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError):
            advice = "Start one with `dask scheduler`, and give its address, such as tcp://10.0.0.5:8786."
            raise InputError(f"No Dask scheduler answers at {address}. {advice}") from None
        try:
            self._check_workers(dask)
        except BaseException:
            self.close()
            raise

    def _check_workers(self, dask: Any) -> None:
        try:
            self._client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except (TimeoutError, dask.TimeoutError):
            raise InputError(f"The scheduler has no workers. Start some with: dask worker {self._address}") from None
        ours = version("finsoc")
        for worker, theirs in self._client.run(version, "finsoc", on_error="return").items():
            if theirs != ours:
                has = f"finsoc {theirs}" if isinstance(theirs, str) else "no finsoc"
                raise InputError(f"The worker {worker} has {has}, and this is {ours}. Install the same on all.")

    def size(self) -> int:
        if self._client.status == "running":
            with suppress(OSError, RuntimeError):
                return int(sum(self._client.nthreads().values()))
        raise self._gone()

    def _gone(self) -> FinsocError:
        return FinsocError(f"Lost the scheduler at {self._address}. What was committed is kept; resume the run.")

    def start(self, shift: Shift) -> Callable[[], Yield | None]:
        if self._client.status != "running":
            raise self._gone()
        future = self._client.submit(work, shift, pure=False)

        def poll() -> Yield | None:
            try:
                # A result that is lost with its worker is worked again, which takes time.
                done: Yield | None = future.result(timeout=1) if future.done() else None
            except TimeoutError:
                return None
            except self._killed:
                raise WorkerLostError from None
            except (CancelledError, asyncio.CancelledError, ConnectionError):
                raise self._gone() from None
            return done

        return poll

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=CONNECT_SECONDS)


def crew_for(workers: int | None, scheduler: str | None) -> Crew | None:
    if scheduler and workers is not None:
        raise InputError("Give --workers or --scheduler, not both.")
    if scheduler:
        return Cluster(scheduler)
    return None if workers in (None, 1) else Processes(workers or 0)
