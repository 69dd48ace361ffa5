"""Executors that run batches of episodes: local processes or a Dask cluster."""

import asyncio
import logging
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from typing import Any

from finsoc_engine.errors import FinsocError, InputError
from finsoc_replays.runner.workers.process_pool import Given, ProcessPool, Result, WorkerLostError

CONNECT_SECONDS = 5


class DaskExecutor:
    """Runs functions on the Dask cluster at `address`. Raises InputError if it cannot serve this finsoc."""

    def __init__(self, address: str) -> None:
        try:
            dask = import_module("distributed")
        except ImportError:
            raise InputError("--scheduler needs Dask. Install it with: pip install distributed") from None
        # Dask would print a traceback for a lost scheduler, and advice about large tasks that a user cannot follow.
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", "Sending large graph", UserWarning)
        self._address = address
        self._killed = dask.KilledWorker
        try:
            self._client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError):
            advice = "Start one with `dask scheduler`, and give its address, such as tcp://HOST:8786."
            raise InputError(f"No Dask scheduler answers at {address}. {advice}") from None
        try:
            self._check_workers(dask)
        except BaseException:
            self.close()
            raise
        self._executor = self._client.get_executor(pure=False)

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
        """Return how many tasks the cluster can run at once."""
        if self._client.status == "running":
            with suppress(OSError, RuntimeError):
                return int(sum(self._client.nthreads().values()))
        raise self._gone()

    def _gone(self) -> FinsocError:
        return FinsocError(f"Lost the scheduler at {self._address}. What was committed is kept; resume the run.")

    def submit(self, function: Callable[[Given], Result], given: Given) -> Future[Result]:
        """Start `function(given)` on the cluster."""
        if self._client.status != "running":
            raise self._gone()
        future: Future[Result] = self._executor.submit(function, given)
        return future

    def result(self, future: Future[Result]) -> Result:
        """Return a finished future's result. Raises WorkerLostError if its workers kept dying."""
        try:
            return future.result()
        except self._killed:
            raise WorkerLostError from None
        except (CancelledError, asyncio.CancelledError, ConnectionError):
            raise self._gone() from None

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=CONNECT_SECONDS)


Executor = ProcessPool | DaskExecutor


def make_executor(workers: int | None, scheduler: str | None) -> Executor | None:
    """Return the executor that --workers or --scheduler asks for, or None to play in this process."""
    if scheduler and workers is not None:
        raise InputError("Give --workers or --scheduler, not both.")
    if scheduler:
        return DaskExecutor(scheduler)
    return None if workers in (None, 1) else ProcessPool(workers or 0)
