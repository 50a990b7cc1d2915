"""What a command shows: messages and progress on standard error, and a document on standard output."""

import json
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from earful.audio.calibration import CalibrationUse
from earful.report.document import Document
from earful.report.labels import calibration_lines, printable

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_S = 1.0  # Work that ends sooner needs no progress bar.
_LOG_EVERY_S = 30.0


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def show_calibrations(uses: Iterable[CalibrationUse], where_all_are: str = "") -> None:
    """Name the calibrations with their values."""
    for line in calibration_lines(uses, where_all_are):
        say(line)


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """Go on if the reader of standard output, such as `head`, has seen enough.

    The command's files must still be written, and its exit status must still tell the verdict.
    """
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class ProgressBar:
    """A bar on a terminal, and a line now and then in a log."""

    def __init__(self, resumable: bool, activity: str = "Analysing") -> None:
        self._resumable, self._activity = resumable, activity
        self._started = self._logged = time.monotonic()
        self._lock = threading.Lock()
        self._bar: Progress | None = None

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        self.close()
        if kind is KeyboardInterrupt and self._resumable:
            say("Stopped. Run the same command again to resume.")

    def show(self, done: float, total: float) -> None:
        now = time.monotonic()
        with self._lock:
            if not sys.stderr.isatty() and not self._bar:
                if now - self._logged > _LOG_EVERY_S:
                    self._logged = now
                    say(f"{self._activity}: {100 * done / max(total, 1):.0f} %")
            elif now - self._started > _QUIET_S:
                self._bar = self._bar or _start_bar(self._activity)
                self._bar.update(self._bar.task_ids[0], completed=done, total=total)

    def describe(self, activity: str) -> None:
        if sys.stderr.isatty() or self._bar:
            self.close()
            self._bar = _start_bar(activity)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None


def _start_bar(activity: str) -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, refresh_per_second=4)
    bar.add_task(activity, total=None)
    bar.start()
    return bar


def show_document(document: Document, report: Path | None, as_json: object = None) -> None:
    """Prints the document or, if there is one, the JSON form of the same; and writes the page."""
    text = "\n".join(document.lines()) if as_json is None else json.dumps(as_json, indent=1, allow_nan=False)
    with reader_may_leave():
        print(text, flush=True)
    if report:
        document.write(report)
        say(f"Wrote {report}.")
