"""Local worker processes, of which one can die without harm to the others.

ProcessPoolExecutor fails every task when one worker dies, and cannot stop a running one.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from multiprocessing.connection import Connection, wait
from queue import SimpleQueue
from typing import Any

from threadpoolctl import threadpool_limits


class WorkerDied(Exception):
    """The process ended in the middle of a task."""


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops its workers itself.
    # One limit is for a BLAS that is yet to be loaded, and one for a BLAS that was inherited.
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    threadpool_limits(1)
    parent: Any = multiprocessing.parent_process()
    while parent.sentinel not in wait([connection, parent.sentinel]):
        function, args, kwargs = connection.recv()
        try:
            reply = True, function(*args, **kwargs)
        except Exception as error:
            reply = False, error
        connection.send(reply)


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.Process(target=_serve, args=[theirs], daemon=True)
        self.process.start()
        theirs.close()

    def call(self, *message: Any) -> Any:
        try:
            self.connection.send(message)
            succeeded, value = self.connection.recv()
        except (EOFError, OSError):
            self.process.join()
            code = self.process.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise WorkerDied(cause) from None
        if not succeeded:
            raise value
        return value


class WorkerPool(Executor):
    """Each process is fed by a thread of its own. Shutting down kills the tasks that still run."""

    def __init__(self, jobs: int) -> None:
        self._workers = [_Worker() for _ in range(jobs)]
        self._idle = SimpleQueue[int]()
        for index in range(jobs):
            self._idle.put(index)
        self._threads = ThreadPoolExecutor(jobs)
        self._lock, self._closed = threading.Lock(), False

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        return self._threads.submit(self._call, function, args, kwargs)

    def _call(self, *message: Any) -> Any:
        index = self._idle.get()
        try:
            with self._lock:
                if not (self._closed or self._workers[index].process.is_alive()):
                    self._workers[index] = _Worker()
            return self._workers[index].call(*message)
        finally:
            self._idle.put(index)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
            for worker in self._workers:
                worker.process.kill()
        self._threads.shutdown()
        for worker in self._workers:
            worker.process.join()
            worker.connection.close()
