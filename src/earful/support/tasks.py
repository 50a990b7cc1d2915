"""The one way to run many tasks: on threads, on processes or on a Dask cluster, with their results in order."""

import logging
import os
import pickle
import signal
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from typing import Any, TypeVar

from earful.support.errors import EarfulError
from earful.support.memory import tune_process
from earful.support.threads import one_core, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# A process takes about a second to load Earful, so less work than this is done sooner without one.
WORTH_PROCESSES_S = 1.5
_SURELY_WORTH_ITEMS = 400  # At the 4 ms of a short file. Workers then start before the first item is timed.
_QUEUED_PER_PROCESS, _MOST_RESULTS_HELD = 3, 256
_LARGEST_GROUP, _GROUPS_PER_CORE = 8, 32
_work_of_worker: list[Callable[[Any], Any]] = []


def in_order(submit: Callable[[Item], Future[Result]], items: Iterable[Item], ahead: int) -> Iterator[Future[Result]]:
    """Give each item's future in turn. Up to `ahead` later items are under way while the caller waits for one.

    `submit` hands an item to a pool of threads, to `Processes` or to a Dask client.
    """
    futures: deque[Future[Result]] = deque()
    for item in items:
        futures.append(submit(item))
        while futures and (len(futures) > ahead or futures[0].done()):
            yield futures.popleft()
    while futures:
        yield futures.popleft()


def on_processes(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Give `work(item)` for each item in order, using every core. This is for work that is mostly Python."""
    # Sending a task and its result is some per cent of the work on a short file, so many items go in groups.
    is_many = len(items) >= _SURELY_WORTH_ITEMS
    size = max(1, min(_LARGEST_GROUP, len(items) // (_GROUPS_PER_CORE * thread_count()))) if is_many else 1
    groups = [items[first : first + size] for first in range(0, len(items), size)]
    processes = Processes(lambda group: [work(item) for item in group], len(groups), at_once=is_many)
    try:
        for future in in_order(processes.submit, groups, _MOST_RESULTS_HELD // size):
            yield from future.result()
    except BrokenExecutor as error:
        raise EarfulError("A worker process was killed. If memory ran out, set EARFUL_THREADS lower.") from error
    finally:
        processes.close()


class Processes:
    """Does `work` on `count` items in this process, and starts a worker for each further core if enough work is left.

    Workers are new interpreters, as on Windows and macOS, and they never import the user's script or notebook.
    This process works on while they start, and takes each item for which they have no room. Work that cannot be
    pickled, such as a network in its runtime, stays in this process.
    """

    def __init__(self, work: Callable[[Any], Any], count: int, at_once: bool = False) -> None:
        self._work, self._remaining, self._workers = work, count, thread_count() - 1
        self._durations_s: list[float] = []
        self._pool: Any = None
        self._starting: list[Future[Any]] = []
        self._queued: list[Future[Any]] = []
        if self._workers and at_once:
            self._start()

    def submit(self, item: Any) -> Future[Any]:
        self._remaining -= 1
        started = sum(future.done() for future in self._starting)
        self._queued = [future for future in self._queued if not future.done()]
        # Near the end a long queue would leave this process idle.
        if len(self._queued) < min(_QUEUED_PER_PROCESS * started, self._remaining):
            self._queued.append(self._pool.submit(_do, item))
            return self._queued[-1]
        began, done = time.monotonic(), Future[Any]()
        with one_core(self._pool is not None):
            done.set_result(self._work(item))
        if self._workers:
            self._durations_s.append(time.monotonic() - began)
            self._consider_starting()
        return done

    def _consider_starting(self) -> None:
        usual_s = self._durations_s[1:][-8:]  # The first task also loaded modules and kernels.
        if usual_s and self._remaining > 1 and self._remaining * statistics.fmean(usual_s) >= WORTH_PROCESSES_S:
            self._start()

    def _start(self) -> None:
        import cloudpickle
        import loky

        workers, self._workers = min(self._workers, self._remaining - 1), 0
        with suppress(TypeError, pickle.PicklingError):
            arguments = os.getpid(), cloudpickle.dumps(self._work)
            limits = dict.fromkeys(("EARFUL_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1")
            self._pool = loky.ProcessPoolExecutor(workers, initializer=_prepare, initargs=arguments, env=limits)
            self._starting = [self._pool.submit(os.getpid) for _ in range(workers)]

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)


def _prepare(parent: int, work: bytes) -> None:
    """Load the work. Leave the terminal and Ctrl-C to the parent process, and end when it does."""
    logging.disable()
    tune_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    _work_of_worker.append(pickle.loads(work))


def _do(item: Any) -> Any:
    return _work_of_worker[0](item)


def _end_with(parent: int) -> None:
    import psutil

    psutil.Process(parent).wait()
    os._exit(1)
