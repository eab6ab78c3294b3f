"""Calling one function on many items, here, in local processes or through any executor."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from rotamer_plugin.errors import RotamerError

Item = TypeVar("Item")
Result = TypeVar("Result")
_CONNECT_SECONDS = 10


def run_each(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    lost: Callable[[Item, str], Result],
    jobs: int = 1,
    executor: Executor | None = None,
    ahead: int = 1000,
    ready: Callable[[Item], Result | None] = lambda item: None,
    abandon: Callable[[list[Item]], None] = lambda items: None,
) -> Generator[Result, None, None]:
    """Yield each item's result in order. A RotamerError from `function` stops the run.

    lost : Given an item whose worker died, and the cause, returns what stands for its result.
    ahead : How many items may be under way, which bounds the memory.
    ready : Returns the result of an item that needs no work.
    abandon : Cleans up after the items that our own workers were stopped in.
    """
    if jobs < 1:
        raise RotamerError(f"The number of jobs is {jobs}. Give 1 or more.")
    if executor is not None and jobs > 1:
        raise RotamerError("A scheduler or executor has workers of its own. Leave out --jobs.")
    if executor is None and jobs == 1:
        yield from (ready(item) or function(item) for item in items)
        return
    from rotamer_plugin.parallel.pool import WorkerPool

    pending: deque[tuple[Item, Future]] = deque()

    def submit(item: Item) -> Future:
        if (result := ready(item)) is not None:
            (future := Future[Result]()).set_result(result)
            return future
        try:
            return workers.submit(function, item)
        except Exception as error:
            raise _broken(error) from error

    def collect() -> Result:
        item, future = pending[0]
        if executor is not None and _failure(future):
            # A cluster also blames the tasks that waited on the worker that died. Try it alone.
            wait([future for _, future in pending])
            future = submit(item)
        error = _failure(future)
        pending.popleft()
        if isinstance(error, BrokenExecutor):
            raise _broken(error) from error
        return lost(item, str(error) or type(error).__name__) if error else future.result()

    try:
        with WorkerPool(jobs) if executor is None else nullcontext(executor) as workers:
            for item in items:
                pending.append((item, submit(item)))
                while pending and (len(pending) >= ahead or pending[0][1].done()):
                    yield collect()
            while pending:
                yield collect()
    finally:
        stopped = [item for item, future in pending if not future.cancel()]
        if executor is None:
            abandon(stopped)


def map_jobs(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int
) -> Iterator[Result]:
    """Yield results of which all are needed. One BLAS thread keeps them the same for any `jobs`."""

    def stop(item: Item, cause: str) -> Result:
        raise RotamerError(f"A worker failed ({cause}). If memory ran out, give fewer jobs.")

    with threadpool_limits(1):
        yield from run_each(function, items, stop, jobs)


def _failure(future: Future) -> Exception | None:
    """Wait, and return what went wrong outside the function."""
    try:
        future.result()
    except RotamerError:
        raise
    except Exception as error:
        return error
    return None


def _broken(error: Exception) -> RotamerError:
    return RotamerError(
        f"The executor takes no more work ({type(error).__name__}). Start it again, and go on "
        "with --skip-existing."
    )


@contextmanager
def dask_executor(address: str | None) -> Iterator[Executor | None]:
    """Connect to a Dask scheduler, if there is an address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise RotamerError("--scheduler needs Dask. Run: pip install distributed") from error
    try:
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RotamerError(
            f"{address}: no Dask scheduler answers there. Start one, and give its tcp://HOST:PORT."
        ) from error
    with client:
        yield client.get_executor(pure=False)
