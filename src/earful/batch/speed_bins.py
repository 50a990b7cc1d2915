"""Cuts one continuous analysis by speed: an interval for each run and each bin of rpm."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from earful.audio.formats.base import Remarks
from earful.audio.recording import Track
from earful.rotation.orders import step_for
from earful.rotation.speed import DOWN, STEADY, Run, Speed
from earful.stream.driver import Driver
from earful.stream.intervals import Intervals, Summary, Window
from earful.stream.meter import Frames
from earful.stream.rows import DIRECTION, RPM, RUN, Row
from earful.stream.stitching import Interval
from earful.support.errors import SignalError

# The speed is looked up in steps of this length, and no visit to a bin is shorter.
_STEP_S = 0.005

#: A run, and the speed at the middle of a bin.
Bin = tuple[Run, float]


@dataclass(frozen=True)
class _Visits(Window):
    """A window whose intervals lie between any `edges_s`."""

    edges_s: tuple[float, ...] = ()

    def edge_s(self, index: int) -> float:
        return self.edges_s[index] if index < len(self.edges_s) else self.end_s


class SpeedBins:
    """Cuts the analysis wherever the speed enters another bin, and merges each bin's intervals."""

    def __init__(self, speed: Speed, width_rpm: float, begin_s: float) -> None:
        self._begin_s = begin_s
        self._speed, self._width_rpm = speed, step_for(speed, width_rpm)
        self._summaries: dict[Bin, Interval] = {}
        self._cut: Intervals | None = None
        self._upcoming: Iterator[Bin | None] = iter(())

    def follow(self, stretch: Track, driver: Driver) -> None:
        """Cut the analysis of this stretch from now on."""
        begin_s, end_s = max(self._begin_s, driver.origin_s), stretch.end / stretch.sample_rate
        self._collect()
        visits: list[tuple[float, Bin | None]] = [(begin_s, None)]
        for run in self._speed.runs:
            if (first_s := max(begin_s, run.start_s)) < (last_s := min(end_s, run.end_s)):
                visits += [*self._visits(run, first_s, last_s), (last_s, None)]
        # Of two visits that start within a millisecond, the earlier would hold no frame.
        lasting = [visit for visit, later in pairwise([*visits, (end_s, None)]) if later[0] - visit[0] > 0.001]
        self._cut = driver.cut(_Visits(begin_s, edges_s=tuple(start_s for start_s, _ in lasting) or (begin_s,)))
        self._upcoming = (place for _, place in lasting)

    def observe(self, channel: int, series: Mapping[str, Frames]) -> None:
        """As an observer it is called for each chunk, so closed intervals never pile up."""
        self._collect()

    def rows(self, rows_of: Callable[[Interval, Remarks], list[Row]], remarks: Remarks) -> list[Row]:
        """Give the rows of each bin, by run and in the order in which the speed passed them."""
        self._collect()
        speed = self._speed
        if not self._summaries:
            raise SignalError(f"The speed from {speed.source} covers none of the time that is analysed.")
        rows = []
        for (run, rpm), interval in sorted(self._summaries.items(), key=lambda item: _in_order(*item[0])):
            for row in rows_of(interval, remarks | dict.fromkeys(speed.flags, "")):
                note = " ".join(filter(None, [speed.account, row["note"]]))
                rows.append(row | {RUN.name: run.number, DIRECTION.name: run.direction, RPM.name: rpm, "note": note})
        return rows

    @property
    def remarks(self) -> Remarks:
        """The doubts about the speed, for the rows of the overview, so that the report shows them by its charts."""
        return dict.fromkeys(self._speed.flags, self._speed.account)

    def _collect(self) -> None:
        """Take the intervals that the driver has closed."""
        for interval in self._cut.take() if self._cut else ():
            if (place := next(self._upcoming, None)) in self._summaries:
                assert place is not None
                for summary, later in zip(self._summaries[place], interval, strict=True):
                    _merge_across_pause(summary, later)
            elif place:
                self._summaries[place] = interval

    def _visits(self, run: Run, first_s: float, last_s: float) -> Iterator[tuple[float, Bin | None]]:
        """Give the time at which each visit to a bin starts. A steady run is one bin, at its mean speed."""
        edges_s = np.linspace(first_s, last_s, math.ceil((last_s - first_s) / _STEP_S) + 1)
        rpm = self._speed.rpm((edges_s[:-1] + edges_s[1:]) / 2)
        if run.direction == STEADY:
            middles = np.where(np.isnan(rpm), -1, self._speed.mean_rpm(run))
        else:
            middles = np.nan_to_num(np.floor(rpm / self._width_rpm + 0.5) * self._width_rpm, nan=-1)
        for step in np.flatnonzero(np.diff(middles, prepend=-2)):
            yield float(edges_s[step]), (run, round(float(middles[step]), 6)) if middles[step] >= 0 else None


def _merge_across_pause(summary: Summary, later: Summary) -> None:
    summary.unrecorded_s += later.start_s - summary.end_s
    summary.merge(later)


def _in_order(run: Run, rpm: float) -> tuple[int, float]:
    return run.number, -rpm if run.direction == DOWN else rpm
