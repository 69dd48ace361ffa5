"""Worker processes on this machine, which end with their parent and leave Ctrl-C to it."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from subprocess import PIPE, Popen
from typing import Any, TypeVar

from finsoc_engine.errors import InputError
from finsoc_engine.posix import ignore_sigint

MAX_WORKERS = 1024
# Not `multiprocessing`, whose workers would run the user's script again, with any model calls in it.
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

Given = TypeVar("Given")
Result = TypeVar("Result")


class WorkerLostError(Exception):
    """A worker died before it finished, and its work can be given out again."""


class ProcessPool:
    """Runs functions in worker processes, each with its own pipe, so that one's death fails only its own task.

    ProcessPoolExecutor and loky fail every task then, and hang if the worker was sending its result.
    """

    def __init__(self, workers: int) -> None:
        if not 1 <= workers <= MAX_WORKERS:
            raise InputError(f"--workers takes a number from 1 to {MAX_WORKERS:,}, not {workers}.")
        self._workers = workers
        self._idle: list[Popen[bytes]] = []
        self._processes: list[Popen[bytes]] = []
        self._threads = ThreadPoolExecutor(workers)
        self._lock, self._closed = threading.Lock(), False

    def size(self) -> int:
        """Return the number of workers."""
        return self._workers

    def submit(self, function: Callable[[Given], Result], given: Given) -> Future[Result]:
        """Start `function(given)` in a worker. Both must be picklable."""
        return self._threads.submit(self._exchange, function, given)

    def result(self, future: Future[Result]) -> Result:
        """Wait for a task's result. Raises WorkerLostError if its worker died."""
        return future.result()

    def map(self, function: Callable[[Given], Result], each: Iterable[Given]) -> Iterator[Result]:
        """Yield `function` of each item, in order, computed in the workers."""
        return self._threads.map(partial(self._exchange, function), each)

    def _exchange(self, function: Callable[[Given], Result], given: Given) -> Result:
        with self._lock:
            if self._closed:
                raise WorkerLostError
            worker = self._idle.pop() if self._idle else self._spawn()
        assert worker.stdin and worker.stdout
        try:
            worker.stdin.write(pickle.dumps((function, given)))
            worker.stdin.flush()
            result: Result | Exception = pickle.load(worker.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise WorkerLostError from None
        self._idle.append(worker)
        if isinstance(result, Exception):
            raise result
        return result

    def _spawn(self) -> Popen[bytes]:
        ignore_sigint()
        self._processes.append(Popen([sys.executable, "-c", _START, *sys.path], stdin=PIPE, stdout=PIPE))
        return self._processes[-1]

    def close(self) -> None:
        """Kill the workers, and drop the tasks that wait."""
        with self._lock:
            self._closed = True
        for process in self._processes:
            process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes:
            with suppress(BrokenPipeError), process:  # closes its pipes, and waits for it
                pass


def serve() -> None:
    """In a worker: run each task that comes on standard input, and write its result to standard output."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, results = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a user's class prints must not get among the results
    tasks: SimpleQueue[tuple[Callable[[Any], Any], Any]] = SimpleQueue()

    def receive() -> None:
        """Read on while a task runs, so that the worker ends as soon as its parent does."""
        try:
            while True:
                tasks.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=receive, daemon=True).start()
    with suppress(OSError):
        while True:
            function, given = tasks.get()
            try:
                reply = pickle.dumps(function(given))
            except Exception as error:
                reply = pickle.dumps(error)
            results.write(reply)
            results.flush()
