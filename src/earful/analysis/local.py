"""Runs a batch on this machine's cores."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed

from earful.analysis.journal import Entry
from earful.threads import thread_count


def run_locally(entries: Sequence[Entry], advance: Callable[[float], None]) -> None:
    """`advance` is told of each further share of a file's bytes that is done."""
    stopping = threading.Event()

    def run(entry: Entry) -> None:
        remaining = 1.0

        def progress(share: float) -> None:
            nonlocal remaining
            if stopping.is_set():
                raise CancelledError
            share = min(share, remaining)
            remaining -= share
            advance(share * entry.size)

        with entry.writing() as sink:
            entry.job.run(sink, progress)
        advance(remaining * entry.size)

    # These threads read and write. The computing is on the shared pool, so one long file still gets all cores.
    with ThreadPoolExecutor(thread_count()) as feeders:
        try:
            for future in as_completed([feeders.submit(run, entry) for entry in entries]):
                future.result()
        finally:
            stopping.set()
            feeders.shutdown(cancel_futures=True)
