"""Where shifts are worked: processes on this machine, or a Dask cluster."""

import asyncio
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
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
    """A pipe to each worker. ProcessPoolExecutor would wait for ever on one that dies while sending its result."""

    local = True

    def __init__(self, workers: int) -> None:
        if not 1 <= workers <= MOST_WORKERS:
            raise InputError(f"--workers takes a number from 1 to {MOST_WORKERS:,}, not {workers}.")
        self._workers = workers
        self._idle: list[Connection] = []
        self._processes: list[BaseProcess] = []
        self._threads = ThreadPoolExecutor(workers)

    def size(self) -> int:
        return self._workers

    def start(self, shift: Shift) -> Callable[[], Yield | None]:
        pipe = self._idle.pop() if self._idle else self._spawn()
        future = self._threads.submit(self._exchange, pipe, shift)
        return lambda: future.result() if future.done() else None

    def _spawn(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        if sys.platform != "win32":  # a new process inherits this mask, and so starts up deaf to Ctrl-C
            resource_tracker.ensure_running()  # its own start would lift the mask
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        process.start()
        theirs.close()
        self._processes.append(process)
        return ours

    def _exchange(self, pipe: Connection, shift: Shift) -> Yield:
        try:
            pipe.send(shift)
            result: Yield | Exception = pipe.recv()
        except (EOFError, OSError):
            pipe.close()
            raise WorkerLostError from None
        self._idle.append(pipe)
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()
        self._threads.shutdown()
        for pipe in self._idle:
            pipe.close()


def _serve(pipe: Connection) -> None:
    """A worker ends with its job, even one that is killed. Ctrl-C is the job's to handle."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    with suppress(EOFError, OSError):
        while shift := pipe.recv():
            try:
                pipe.send(work(shift))
            except Exception as error:
                pipe.send(error)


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
