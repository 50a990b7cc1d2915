"""The one pool of threads on which all channels, metrics and files are computed."""

import os
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from earful.support.errors import EarfulError

Result = TypeVar("Result")

_POOL_NAME = "earful"
_JOIN_S = 0.05  # An idle thread ends sooner. A busy one serves another caller.
_one_core = ContextVar("one_core", default=False)


@contextmanager
def one_core(wanted: bool) -> Iterator[None]:
    """Keep this thread's work off the pool, because other processes are using the other cores."""
    token = _one_core.set(wanted)
    try:
        yield
    finally:
        _one_core.reset(token)


def thread_count() -> int:
    """`EARFUL_THREADS` if it is set, or else the number of cores that this process may use."""
    if _one_core.get():
        return 1
    if wanted := os.environ.get("EARFUL_THREADS"):
        if not wanted.isdecimal() or int(wanted) < 1:
            raise EarfulError(f"EARFUL_THREADS is {wanted!r}; set it to a whole number from 1 up.")
        return int(wanted)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool per process: if the user's program forks, a child inherits the object but not its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix=_POOL_NAME)


def run_all(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    """Run independent tasks, started in the order given. A task may itself call `run_all`."""
    threads = thread_count()
    if threads == 1 or len(tasks) == 1:
        return [task() for task in tasks]
    pool = _pool(threads, os.getpid())
    # A task that is taken back stays in the pool's queue for a while. Only its index does, and so none of its arrays.
    waiting = dict(enumerate(tasks))

    def run(index: int) -> Result:
        return waiting.pop(index)()

    futures = [pool.submit(run, index) for index in range(len(tasks))]
    taken: dict[int, Result] = {}
    try:
        # A thread of the pool must not wait for a task that no thread is free to start, so it takes those back.
        if threading.current_thread().name.startswith(_POOL_NAME):
            taken = {index: run(index) for index, future in enumerate(futures) if future.cancel()}
    finally:
        wait([future for future in futures if not future.cancelled()])
    return [taken[index] if index in taken else future.result() for index, future in enumerate(futures)]


def end_pool() -> None:
    """End the pool's threads, and so free their work space for what follows an analysis. `run_all` starts new ones."""
    _pool.cache_clear()  # A pool that nobody holds lets its threads end.
    for thread in threading.enumerate():
        if thread.name.startswith(_POOL_NAME):
            thread.join(_JOIN_S)


def read_ahead(items: Iterator[Result]) -> Generator[tuple[Result, bool], None, None]:
    """Each item, and whether it is the last. With several cores, the next is fetched while this one is in use."""
    current, following = next(items, None), next(items, None)
    with ThreadPoolExecutor(1) as reader:  # Its thread starts with the first task, so short files need none.
        while current is not None:
            if following is None or thread_count() == 1:
                yield current, following is None
                current, following = following, next(items, None)
            else:
                fetching = reader.submit(next, items, None)
                yield current, False
                current, following = following, fetching.result()
