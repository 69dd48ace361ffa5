"""Worker processes on this machine, which end with their parent and leave Ctrl-C to it."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import TypeVar

from finsoc_engine.errors import InputError
from finsoc_engine.posix import ignore_sigint

MAX_WORKERS = 1024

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
        self._idle: list[Connection] = []
        self._processes: list[BaseProcess] = []
        self._threads = ThreadPoolExecutor(workers)
        self._lock, self._closed = threading.Lock(), False

    def size(self) -> int:
        return self._workers

    def submit(self, function: Callable[[Given], Result], given: Given) -> Future[Result]:
        return self._threads.submit(self._exchange, function, given)

    def result(self, future: Future[Result]) -> Result:
        return future.result()

    def map(self, function: Callable[[Given], Result], each: Iterable[Given]) -> Iterator[Result]:
        return self._threads.map(partial(self._exchange, function), each)

    def _exchange(self, function: Callable[[Given], Result], given: Given) -> Result:
        with self._lock:
            if self._closed:
                raise WorkerLostError
            pipe = self._idle.pop() if self._idle else self._spawn()
        try:
            pipe.send((function, given))
            result: Result | Exception = pipe.recv()
        except (EOFError, OSError):
            pipe.close()
            raise WorkerLostError from None
        self._idle.append(pipe)
        if isinstance(result, Exception):
            raise result
        return result

    def _spawn(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        ignore_sigint()
        process.start()
        theirs.close()
        self._processes.append(process)
        return ours

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for process in self._processes:
            process.kill()
            process.join()
        self._threads.shutdown(cancel_futures=True)
        for pipe in self._idle:
            pipe.close()


def _serve(pipe: Connection) -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            function, given = pipe.recv()
            try:
                pipe.send(function(given))
            except Exception as error:
                pipe.send(error)
