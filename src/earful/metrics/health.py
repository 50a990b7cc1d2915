"""What the raw samples say of the recorder: whether it clipped, and whether there was any signal at all."""

import math

import numpy as np

from earful.metrics.checks.flat_tops import CLIPPING, FLAT_TOPS
from earful.metrics.checks.hiss import HISS
from earful.metrics.checks.repeats import REPEATS
from earful.stream.intervals import Summary
from earful.stream.meter import ClockFramer, Form, Frames, Meter, Source
from earful.stream.metric import Findings, Flag, Metric
from earful.stream.settings import Settings
from earful.support.kernels import Array, kernel, larger, smaller

#: The columns of the series.
SAMPLES, LOWEST, HIGHEST, CLIPPED = range(4)

SILENT = Flag("silent", "Every sample has the same value. There are no levels.", place=3)


class HealthMetric(Metric):
    name, flags = "health", (CLIPPING, SILENT)

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [HealthMeter(source)]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        tally = summary.tallies[self.name]
        if tally.sum[CLIPPED]:
            found.flags.add(CLIPPING)
        if tally.min[LOWEST] == tally.max[HIGHEST]:
            found.flags.add(SILENT)


HEALTH = HealthMetric()
#: These run on every file, stream and recording, whichever metrics are asked for.
CHECKS: tuple[Metric, ...] = (HEALTH, FLAT_TOPS, REPEATS, HISS)


class HealthMeter(Meter):
    """A frame is a millisecond. Two successive samples of one sign and a magnitude in `clipping_pa` are clipped."""

    title = "any analysis"
    shortest_s = delay_s = 0.001
    cost_ms = 0.1
    takes = Form.RAW

    def __init__(self, source: Source) -> None:
        self._framer = ClockFramer(source.sample_rate)
        self._low, self._high = (min(float(limit), 1e300) for limit in source.clipping_pa or (math.inf, math.inf))
        self._previous = 0.0

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        time, samples, ends = self._framer.push(samples, last)
        values = np.empty((len(time), 4))
        self._previous = _inspect(samples, ends, self._low, self._high, self._previous, values)
        return {HEALTH.name: Frames(time, values)}


@kernel
def _inspect(samples: Array, ends: Array, low: float, high: float, previous: float, out: Array) -> float:
    """Find the extremes of each frame. Clipped pairs are sought only where those come near the limit."""
    start = 0
    for frame in range(len(ends)):
        lowest = highest = samples[start]
        for n in range(start, ends[frame]):
            lowest, highest = smaller(lowest, samples[np.uint64(n)]), larger(highest, samples[np.uint64(n)])
        clipped = 0
        if max(highest, -lowest) >= low:
            for n in range(start, ends[frame]):
                now = samples[n]
                clipped += low <= abs(now) <= high and low <= abs(previous) <= high and now * previous > 0
                previous = now
        out[frame, SAMPLES], out[frame, CLIPPED] = ends[frame] - start, clipped
        out[frame, LOWEST], out[frame, HIGHEST] = lowest, highest
        start = ends[frame]
        previous = samples[start - 1]
    return previous
