"""Statistics of a series in bounded memory, which can be merged."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from earful.stream.meter import Frames
from earful.support.kernels import Array, kernel, larger, smaller

Value = TypeVar("Value", float, Array)

# Up to this many values are kept as they are; beyond it, all go into a histogram.
_EXACT_VALUES = 1 << 14
# A bin holds the floats that agree in exponent and 11 bits of mantissa, so its centre is within 0.025 % of each.
_DROPPED_BITS = 52 - 11
# Of a series that is remembered, a tally keeps up to this many frames: 36 hours at two a second.
_REMEMBERED_FRAMES = 1 << 18
# A series with more columns than this is a spectrum, which has far more of them than frames.
_FEW_COLUMNS = 16
_NO_BINS = np.empty(0, np.int64)


def exceeded(percent: float, count: int, at_ranks: Callable[[int, int], tuple[Value, Value]]) -> Value:
    """Find the value exceeded for `percent` of the time, among `count` values that `at_ranks` gives in rising order.

    It is interpolated linearly between two ranks, as in the result sheets of ISO 532-1.
    """
    position = (count - 1) * (1 - percent / 100)
    below = int(position)
    low, high = at_ranks(below, min(below + 1, count - 1))
    value: Value = low + (high - low) * (position - below)
    return value


class Tally:
    """Count, sum, minimum and maximum of each column. A series of single values also has its percentiles.

    An `exact` tally keeps every value for those, and never turns to a histogram.
    """

    def __init__(self, columns: int, exact: bool = False) -> None:
        self._exact = exact
        self.count = 0
        self.out_of_range = False
        #: For a series of single values, the time of the first frame that has the maximum.
        self.time_of_max_s = 0.0
        self._moments = np.zeros((3, columns))
        self._values: list[Array] = []
        self._remembered: list[Frames] = []
        self._unbinned = 0
        self._bins = self._counts = _NO_BINS
        self._sorted: Array | None = None

    def add(self, frames: Frames) -> None:
        ranked = frames.values if frames.edgeless is None else frames.edgeless
        new_maximum = _accumulate(ranked.reshape(len(ranked), -1), not self.count, self._moments)
        if ranked.ndim == 1 and new_maximum >= 0:
            self.time_of_max_s = float(frames.time[new_maximum])
        if frames.edgeless is not None:
            self._moments[0] += (frames.values - frames.edgeless).sum(axis=0)
        self.count += len(ranked)
        self.out_of_range |= frames.out_of_range is not None and bool(frames.out_of_range.any())
        if frames.values.ndim == 1:
            self._keep([ranked])
        if frames.remembered:
            self._remember([frames])

    def merge(self, other: "Tally") -> None:
        if other.max[0] > self.max[0]:
            self.time_of_max_s = other.time_of_max_s
        self._moments = np.array(
            [self.sum + other.sum, np.minimum(self.min, other.min), np.maximum(self.max, other.max)]
        )
        self.count += other.count
        self.out_of_range |= other.out_of_range
        self._count_in(other._bins, other._counts)
        self._keep(other._values)
        self._remember(other._remembered)

    @property
    def sum(self) -> Array:
        return np.asarray(self._moments[0])

    @property
    def min(self) -> Array:
        return np.asarray(self._moments[1])

    @property
    def max(self) -> Array:
        return np.asarray(self._moments[2])

    @property
    def mean(self) -> Array:
        return self.sum / self.count

    @property
    def history(self) -> Frames | None:
        """The frames of a remembered series in their order, unless there were too many."""
        if not (pieces := self._remembered):
            return None
        return Frames(np.concatenate([p.time for p in pieces]), np.concatenate([p.values for p in pieces]))

    def exceeded(self, percent: float) -> float:
        """Find the value exceeded for `percent` of the time."""
        return exceeded(percent, self.count, self._at_ranks)

    def _at_ranks(self, lower: int, upper: int) -> tuple[float, float]:
        if not len(self._bins):
            if self._sorted is None:
                self._sorted = np.concatenate(self._values)
                self._sorted.sort()
            return float(self._sorted[lower]), float(self._sorted[upper])
        self._bin_values()
        bins = self._bins[self._counts.cumsum().searchsorted([lower, upper], side="right")]
        centres = np.sign(bins) * (abs(bins) << _DROPPED_BITS).view(np.float64)
        low, high = centres.clip(self.min[0], self.max[0]).tolist()
        return low, high

    def _remember(self, pieces: list[Frames]) -> None:
        self._remembered += pieces
        if self.count > _REMEMBERED_FRAMES:
            self._remembered = []

    def _keep(self, values: list[Array]) -> None:
        self._values += values
        self._sorted = None
        self._unbinned += sum(map(len, values))
        if self._unbinned > _EXACT_VALUES and not self._exact:
            self._bin_values()

    def _bin_values(self) -> None:
        if self._values:
            values = np.concatenate(self._values, dtype=np.float64)
            # The bits of a float's magnitude rise with it. With its sign on them, bins sort as their values do.
            magnitudes = (abs(values).view(np.int64) + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS
            self._count_in(*np.unique(np.where(values < 0, -magnitudes, magnitudes), return_counts=True))
            self._values, self._unbinned = [], 0

    def _count_in(self, bins: Array, counts: Array) -> None:
        self._bins, place = np.unique(np.concatenate([self._bins, bins]), return_inverse=True)
        self._counts = np.bincount(place, np.concatenate([self._counts, counts])).astype(np.int64)


@kernel
def _accumulate(values: Array, first: bool, moments: Array) -> int:
    """Update the sum, minimum and maximum of each column.

    Give the first row that holds a new maximum of a lone column, or else −1.
    """
    rows, columns = values.shape
    total, lowest, highest = moments[0], moments[1], moments[2]
    highest_before = highest[0]
    if first:
        for column in range(columns):
            lowest[column] = highest[column] = values[0, column]
    if columns > _FEW_COLUMNS:  # The loop over a row vectorises.
        for row in range(rows):
            for column in range(columns):
                value = values[row, column]
                total[column] += value
                lowest[column], highest[column] = smaller(lowest[column], value), larger(highest[column], value)
        return -1
    for column in range(columns):  # Its three results stay in registers while the rows pass.
        summed, least, greatest = total[column], lowest[column], highest[column]
        for row in range(rows):
            value = values[row, column]
            summed, least, greatest = summed + value, smaller(least, value), larger(greatest, value)
        total[column], lowest[column], highest[column] = summed, least, greatest
    if columns == 1 and (first or highest[0] > highest_before):
        for row in range(rows):
            if values[row, 0] == highest[0]:
                return row
    return -1
