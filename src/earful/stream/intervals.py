"""Cuts the continuous series of each channel into intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from earful.stream.meter import SAME_TIME_S, Frames
from earful.stream.tally import Tally


@dataclass(frozen=True)
class Window:
    """The time from `begin_s` to `end_s`, as one interval or in intervals of `every_s`."""

    begin_s: float = 0.0
    end_s: float = math.inf
    every_s: float | None = None

    def edge_s(self, index: int) -> float:
        if self.every_s is None:
            return self.end_s if index else self.begin_s
        return min(self.end_s, self.begin_s + index * self.every_s)

    def inside(self, frames: Frames) -> Frames:
        return frames[frames.count_before(self.begin_s) : frames.count_before(self.end_s)]


@dataclass
class Summary:
    """The statistics of one channel over one interval.

    Attributes
    ----------
    heard_s
        How much of the signal had been heard, after the skip, when the interval was complete.
    unrecorded_s
        How much of the interval lies in gaps.
    tallies
        By the name of their series.
    provided
        The cells that an engine gives in place of a metric's own, by the name of that metric.
    """

    start_s: float
    end_s: float
    sample_rate: int
    heard_s: float = 0.0
    tallies: dict[str, Tally] = field(default_factory=dict)
    provided: dict[str, dict[str, Any]] = field(default_factory=dict)
    unrecorded_s: float = 0.0

    @property
    def measured_s(self) -> float:
        return self.end_s - self.start_s - self.unrecorded_s

    def merge(self, later: "Summary") -> None:
        self.end_s, self.heard_s = later.end_s, max(self.heard_s, later.heard_s)
        self.unrecorded_s += later.unrecorded_s
        for name, tally in later.tallies.items():
            if name in self.tallies:
                self.tallies[name].merge(tally)
            else:
                self.tallies[name] = tally


class Intervals:
    """An interval takes the frames whose times lie in it. If there is none, it borrows the nearest."""

    def __init__(self, window: Window, channels: int, sample_rate: int, exact: bool) -> None:
        self._window, self._sample_rate, self._exact = window, sample_rate, exact
        self._open: list[dict[int, Summary]] = [{} for _ in range(channels)]
        self._complete: list[tuple[Summary, ...]] = []
        self.closed = 0
        # For each channel and series: the first interval that may yet get frames, and the latest frame.
        self._reached: dict[tuple[int, str], int] = {}
        self._latest: dict[tuple[int, str], Frames] = {}

    @property
    def next_end_s(self) -> float:
        return self._window.edge_s(self.closed + 1)

    def observe(self, channel: int, series: Mapping[str, Frames]) -> None:
        for name, frames in series.items():
            self._reached.setdefault((channel, name), 0)
            if len(frames):
                self._distribute(channel, name, frames)

    def advance(self, origin_s: float, samples: int, last: bool) -> None:
        """Close the intervals that are complete, now that `samples` have been heard since `origin_s`."""
        heard_s, count = samples / self._sample_rate, min(self._reached.values(), default=0)
        if last:
            # An interval exists if one of the signal's milliseconds starts in it.
            last_start_s = origin_s + (samples - 1) * 1000 // self._sample_rate / 1000
            count = self.closed
            while self._has(count) and self._window.edge_s(count) <= last_start_s + SAME_TIME_S:
                count += 1
            for (channel, name), latest in self._latest.items():
                for index in range(self._reached[channel, name], count):
                    self._lend(channel, index, name, latest)
        for index in range(self.closed, count):
            self._complete.append(tuple(self._summary(channel, index) for channel in range(len(self._open))))
            for summaries in self._open:
                summary = summaries.pop(index)
                summary.heard_s, summary.end_s = heard_s, min(summary.end_s, origin_s + heard_s)
            self.closed += 1

    def take(self) -> list[tuple[Summary, ...]]:
        """Hand over the closed intervals, each as a summary per channel."""
        complete, self._complete = self._complete, []
        return complete

    def _has(self, index: int) -> bool:
        return self._window.edge_s(index) < self._window.end_s - SAME_TIME_S

    def _distribute(self, channel: int, name: str, frames: Frames) -> None:
        index = self._reached[channel, name]
        if self._is_last_and_holds(index, frames):
            self._add(channel, index, name, frames)
            return
        while self._has(index):
            first, end = (frames.count_before(self._window.edge_s(edge)) for edge in (index, index + 1))
            if end > first:
                self._add(channel, index, name, frames[first:end])
            if end == len(frames):
                break
            if end == first:
                before = frames[end - 1 : end] if end else self._latest.get((channel, name))
                self._lend(channel, index, name, self._nearest(index, before, frames[end : end + 1]))
            index += 1
        self._reached[channel, name] = index
        latest = frames[-1:]  # Copied, so that the rest of the chunk can be freed.
        self._latest[channel, name] = replace(
            latest, time=latest.time.copy(), values=latest.values.copy(), specific=None
        )

    def _is_last_and_holds(self, index: int, frames: Frames) -> bool:
        """Tell whether all the frames lie in an interval that runs to the end. Then none is cut off, and none lent."""
        window = self._window
        return window.edge_s(index + 1) == math.inf and frames.time[0] >= window.edge_s(index) - SAME_TIME_S

    def _nearest(self, index: int, before: Frames | None, after: Frames) -> Frames:
        centre_s = (self._window.edge_s(index) + self._window.edge_s(index + 1)) / 2
        if before is None or after.time[0] - centre_s < centre_s - before.time[0] - SAME_TIME_S:
            return after
        return before

    def _lend(self, channel: int, index: int, name: str, frame: Frames) -> None:
        if frame.lendable and name not in self._summary(channel, index).tallies:
            self._add(channel, index, name, frame)

    def _add(self, channel: int, index: int, name: str, frames: Frames) -> None:
        tallies = self._summary(channel, index).tallies
        if name not in tallies:
            tallies[name] = Tally(math.prod(frames.values.shape[1:]), self._exact)
        tallies[name].add(frames)

    def _summary(self, channel: int, index: int) -> Summary:
        summaries = self._open[channel]
        if index not in summaries:
            summaries[index] = Summary(self._window.edge_s(index), self._window.edge_s(index + 1), self._sample_rate)
        return summaries[index]
