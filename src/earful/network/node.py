"""A node: sound in, a reading for each second and channel out. No sample is stored or sent."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from earful.audio.capture import Block
from earful.audio.checks import HIGHEST_PA
from earful.audio.formats import open_file
from earful.audio.recording import Track, contents
from earful.batch.job import Job
from earful.batch.parts import Part
from earful.network import messages
from earful.stream import driver
from earful.stream.intervals import Window
from earful.stream.meter import Source
from earful.stream.rows import Row, RowMaker
from earful.stream.settings import Settings
from earful.support.errors import FileError, SignalError, naming
from earful.version import __version__

#: Takes readings, and where the source would resume after them.
Deliver = Callable[[list[Row], Any], None]

#: The columns that a node leaves out. The first two would show paths of its machine.
UNTOLD = ("file", "calibration", "models", "error", "measured_s", "time", "time_source")

_SETTLING_S = 2  # Microphones and converters thump as they start.
_JUMP_S = 1.0
_DRIFT_WINDOW_S, _LEAST_DRIFT_S, _MOST_LEAD_S = 60.0, 0.1, 5


@dataclass(frozen=True)
class Node:
    name: str
    position: tuple[float, float] | None

    def reading(self, row: Row, time_s: float, flags: Iterable[str] = ()) -> Row:
        odd = row["laeq_db"] is not None and not messages.plausible(row["laeq_db"], row["annoyance"])
        raised = dict.fromkeys(filter(None, [*row["flags"].split(";"), *flags, "implausible" * odd]))
        place = dict(zip(("latitude", "longitude"), self.position, strict=True)) if self.position else {}
        told = {key: value for key, value in row.items() if key not in UNTOLD}
        return {
            "format": messages.FORMAT,
            "node": self.name,
            "time": messages.utc(time_s),
            **place,
            **told,
            "flags": ";".join(raised),
            "version": __version__,
        }


def track_to_replay(job: Job) -> Track:
    """Give all the file's channels, with their calibration."""
    with naming(job.label), open_file(job.path) as audio:
        found = contents(audio, job.selection, job.calibration)
        if len(found.tracks) > 1:
            raise FileError("Its channels differ in sample rate or length, and a recording is replayed whole.")
        return found.only_track()


def replay(node: Node, job: Job, track: Track, resume: Any, realtime: bool, deliver: Deliver) -> None:
    """A file, as if it began now. A node that was stopped goes on with the next second, with the same rows."""
    with naming(job.label), open_file(job.path) as audio:
        status = job.path.stat()
        identity = f"{job.path} {status.st_size} {status.st_mtime_ns}"
        if not (isinstance(resume, dict) and resume.get("file") == identity):
            resume = {"file": identity, "began_s": time.time(), "next_s": 0}
        started, first_s = time.monotonic(), resume["next_s"]

        def add_rows(rows: list[Row]) -> None:
            end_s = rows[0]["start_s"] + rows[0]["duration_s"]
            time.sleep(max(0, started + end_s - first_s - time.monotonic()) if realtime else 0)
            deliver(
                [node.reading(row, resume["began_s"] + row["start_s"]) for row in rows],
                resume | {"next_s": rows[0]["start_s"] + 1},
            )

        if first_s * track.sample_rate < track.end:
            job.measure(audio, Part(track, Window(first_s, every_s=1)), add_rows, block_s=1)


class Clock:
    """The time of a stretch's samples. It counts samples, follows the system's clock, and tells when that jumps."""

    def __init__(self, began: float) -> None:
        self._began, self._offset_s = began, time.time() - time.monotonic()
        self._least_lag_s, self._next_check_s = math.inf, _DRIFT_WINDOW_S

    def heard(self, heard_s: float, ended: float) -> None:
        """A sound card gains or loses seconds a day. The least lag of a minute shows that, free of queueing."""
        self._least_lag_s = min(self._least_lag_s, ended - self._began - heard_s)
        if heard_s >= self._next_check_s:
            # Far ahead of the clock is no drift, but a recording piped in faster than it plays.
            if abs(self._least_lag_s) > _LEAST_DRIFT_S and self._least_lag_s > -_MOST_LEAD_S:
                self._began += self._least_lag_s
            self._least_lag_s, self._next_check_s = math.inf, heard_s + _DRIFT_WINDOW_S

    def time_of(self, start_s: float) -> tuple[float, bool]:
        before_s, self._offset_s = self._offset_s, time.time() - time.monotonic()
        return self._began + start_s + self._offset_s, abs(self._offset_s - before_s) > _JUMP_S


@dataclass(frozen=True)
class Live:
    """A microphone or a pipe. `pa_per_unit` has a factor for each channel."""

    node: Node
    settings: Settings
    sample_rate: int
    pa_per_unit: tuple[float, ...]

    def listen(self, stretches: Iterable[Iterable[Block]], restarted: bool, deliver: Deliver) -> None:
        for number, blocks in enumerate(stretches):
            for readings in self._stretch(blocks, after_gap=restarted or number > 0):
                deliver(readings, "live")

    def _stretch(self, blocks: Iterable[Block], after_gap: bool) -> Iterator[list[Row]]:
        sources = [Source.of_16_bits(self.sample_rate, factor) for factor in self.pa_per_unit]
        running, maker = driver.start(self.settings, sources, Window(every_s=1)), RowMaker(self.settings)
        clock, marks = None, dict[int, set[str]]()
        marks[0] = {"gap"} if after_gap else set()
        for pressure, ended, faults, last in self._seconds(blocks):
            marks.setdefault(int(running.heard_s), set()).update(faults)
            try:
                intervals = running.push(pressure, last)
            except SignalError:  # The stretch ended before it had a frame.
                return
            clock = clock or Clock(ended - running.heard_s)
            clock.heard(running.heard_s, ended)
            for summaries in intervals:
                second = round(summaries[0].start_s)
                time_s, jumped = clock.time_of(second)
                flags = [*sorted(marks.pop(second, ())), "settling" * (second < _SETTLING_S), "clock_jump" * jumped]
                yield [
                    self.node.reading(row | {"pa_per_unit": factor}, time_s, flags)
                    for row, factor in zip(maker.rows(summaries), self.pa_per_unit, strict=True)
                ]

    def _seconds(self, blocks: Iterable[Block]) -> Iterator[tuple[Any, float, set[str], bool]]:
        """Pascals a second at a time, which costs least, with their time and what was wrong with them."""
        held, faults, ended = [np.empty((0, len(self.pa_per_unit)))], set[str](), time.monotonic()
        for block in blocks:
            with np.errstate(all="ignore"):
                pressure, ended = block.samples * self.pa_per_unit, block.ended
            if (wild := ~(abs(pressure) <= HIGHEST_PA)).any():  # A faulty driver must not stop the node.
                pressure[wild] = 0
                faults.add("implausible")
            faults |= {"overrun"} if block.overrun else set()
            held.append(pressure)
            if sum(map(len, held)) >= self.sample_rate:
                yield np.concatenate(held), ended, faults, False
                held, faults = held[:1], set()
        yield np.concatenate(held), ended, faults, True
