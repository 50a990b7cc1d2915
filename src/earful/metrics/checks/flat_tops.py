"""Finds clipping at any level, by the flat tops that it leaves in the waveform.

A clipped wave runs into a ceiling on a slope, stays there, and leaves on a slope. That tells it from a tone, whose
crest flattens gradually; from a square wave, which jumps; and from the stairs of a signal with few bits.
Clipped noise stays at the ceiling too briefly for that, but arrives there far more often than just below it.
"""

import numpy as np

from earful.stream.intervals import Summary
from earful.stream.meter import ClockFramer, Form, Frames, Meter, Source
from earful.stream.metric import Findings, Flag, Metric
from earful.stream.settings import Settings
from earful.support.kernels import Array, inline, kernel, larger, smaller

CLIPPING = Flag(
    "clipping", "The waveform was cut off at its peaks, so the sound was louder and smoother than measured.", place=-2
)

# Each tenth of a second has its own ceiling and floor, so the gain may change during a recording.
_WINDOWS_PER_SECOND = 10
_FRAMES_PER_WINDOW = 10
_FRAME_STARTS_S = np.arange(_FRAMES_PER_WINDOW) * (1 / _WINDOWS_PER_SECOND / _FRAMES_PER_WINDOW)

_ROUNDING = 1e-6  # Samples that differ by less than this share of half the window's range are equal.
# A row for each kind of top: how far its samples may lie below the ceiling, as a share of half the window's range;
# its fewest samples; and the fewest tops, and steps within tops, that a window must hold.
_KINDS = np.array(
    [
        [_ROUNDING, 3, 1, 5],  # Digital clipping, and any gain after it.
        [2e-3, 4, 3, 12],  # With dither added.
        [2e-2, 6, 3, 24],  # An analogue stage, with the noise of the stages after it.
    ]
)
# A top's depth is its flank's slope times its length. That of a smooth crest is about 8 times its unevenness.
_DEPTH_PER_UNEVENNESS = 24
_LEAST_DEPTH = 0.04  # As a share of half the range. A sine that is clipped by 1 % has about this.
_SQUARE_MARGIN = 0.05  # Samples this close to the opposite extreme are a square wave's other level, and no flank.
# Samples pile up at the ceiling if there are so many; so many times as many as on the next two levels together; and if
# they arrive from so many of 64 heights. A periodic wave arrives from one or two.
_PILE_SAMPLES, _PILE_RATIO, _PILE_HEIGHTS = 12, 3, 4


class FlatTopCheck(Metric):
    name, flags = "flat_tops", (CLIPPING,)

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [FlatTopMeter(source.sample_rate)]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        if summary.tallies[self.name].sum[0]:
            found.flags.add(CLIPPING)


FLAT_TOPS = FlatTopCheck()


class FlatTopMeter(Meter):
    """Counts the samples in flat tops, every 10 ms."""

    title = "any analysis"
    shortest_s = 0.001
    delay_s = 1 / _WINDOWS_PER_SECOND
    cost_ms = 0.1
    takes = Form.RAW

    def __init__(self, sample_rate: int) -> None:
        self._framer = ClockFramer(sample_rate, _WINDOWS_PER_SECOND)
        self._frame_samples = sample_rate / _WINDOWS_PER_SECOND / _FRAMES_PER_WINDOW

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        starts_s, samples, ends = self._framer.push(samples, last)
        counts = np.zeros((len(ends), _FRAMES_PER_WINDOW))
        _count_flat_tops(samples, ends, _KINDS, self._frame_samples, counts)
        time = starts_s[:, None] + _FRAME_STARTS_S
        return {FLAT_TOPS.name: Frames(time.ravel(), counts.reshape(-1, 1))}


@kernel
def _count_flat_tops(samples: Array, ends: Array, kinds: Array, frame_samples: float, counts: Array) -> None:
    """Search each window, at its ceiling and at its floor, for a pile and then for each kind of top."""
    start = 0
    for window in range(len(ends)):
        x = samples[start : ends[window]]
        start = ends[window]
        lowest, highest = _extremes(x)
        half_range = (highest - lowest) / 2
        if half_range == 0:
            continue
        for sign, ceiling in ((1.0, highest), (-1.0, -lowest)):
            # Every kind needs six samples near the ceiling, which most sound does not have.
            if _steps_above(x, sign, ceiling - kinds[-1, 0] * half_range, 1) < 6:
                continue
            if _piles_up(x, sign, ceiling, half_range):
                for n in range(len(x)):
                    if sign * x[n] >= ceiling - _ROUNDING * half_range:
                        counts[window, min(int(n / frame_samples), counts.shape[1] - 1)] += 1
                continue
            for tolerance, shortest, fewest_tops, fewest_steps in kinds:
                threshold = ceiling - tolerance * half_range
                # This count vectorises, and spares nearly all sound the search.
                if _steps_above(x, sign, threshold, int(shortest)) < fewest_steps - (shortest - 2) * fewest_tops:
                    continue
                tops = _flat_tops(x, sign, ceiling, half_range, tolerance * half_range, int(shortest))
                if len(tops) >= fewest_tops and sum([end - first - 1 for first, end in tops]) >= fewest_steps:
                    for first, end in tops:
                        for n in range(first, end):
                            counts[window, min(int(n / frame_samples), counts.shape[1] - 1)] += 1
                    break


@inline
def _extremes(x: Array) -> tuple[float, float]:
    """The least and the greatest sample, in one pass."""
    lowest = highest = x[0]
    for n in range(len(x)):
        lowest, highest = smaller(lowest, x[n]), larger(highest, x[n])
    return lowest, highest


@inline
def _steps_above(x: Array, sign: float, threshold: float, span: int) -> int:
    """Count the stretches of `span` samples whose two ends reach the threshold."""
    later, count = x[span - 1 :], 0
    for n in range(len(later)):
        count += (sign * x[n] >= threshold) & (sign * later[n] >= threshold)
    return count


@kernel
def _piles_up(x: Array, sign: float, ceiling: float, half_range: float) -> bool:
    """Tell whether far more samples of `sign` times `x` lie at the ceiling than just below it, and not periodically."""
    threshold = ceiling - _ROUNDING * half_range
    at_ceiling = _steps_above(x, sign, threshold, 1)
    if at_ceiling < _PILE_SAMPLES:
        return False
    heights, next_level = np.zeros(64, np.bool_), ceiling - 2 * half_range
    for n in range(len(x) - 1):
        if sign * x[n] < threshold:
            next_level = max(next_level, sign * x[n])
            if sign * x[n + 1] >= threshold:
                heights[min(63, int(32 * (ceiling - sign * x[n]) / half_range))] = True
    just_below = _steps_above(x, sign, ceiling - 2.5 * (ceiling - next_level), 1) - at_ceiling
    return bool(heights.sum() >= _PILE_HEIGHTS and at_ceiling >= _PILE_RATIO * just_below)


@kernel
def _flat_tops(
    x: Array, sign: float, ceiling: float, half_range: float, tolerance: float, shortest: int
) -> list[tuple[int, int]]:
    """Find the first sample and the end of each run at the ceiling of `sign` times `x` that clipping explains best."""
    tops = []
    threshold, floor = ceiling - tolerance, ceiling - (2 - _SQUARE_MARGIN) * half_range
    quantum, first = -1.0, 0
    for end in range(len(x) - 2):
        if sign * x[end] >= threshold:
            continue
        length, first = end - first, end + 1
        if length < shortest or end - length < 3:
            continue
        before = end - length - 1
        rise = _flank(sign * x[before], sign * x[before - 1], sign * x[before - 2], floor)
        fall = _flank(sign * x[end], sign * x[end + 1], sign * x[end + 2], floor)
        depth = min(rise, fall) * length
        if depth < max(_LEAST_DEPTH * half_range, _DEPTH_PER_UNEVENNESS * tolerance):
            continue
        if sign * (x[end - length // 2] - x[before + 2]) > 0.3 * tolerance:
            continue  # The top is still rising, as that of a low-passed square wave is.
        if quantum < 0:
            quantum = _quantum(x, sign, ceiling, half_range)
        if depth >= _DEPTH_PER_UNEVENNESS * quantum:
            tops.append((end - length, end))
    return tops


@inline
def _flank(nearest: float, second: float, third: float, floor: float) -> float:
    """The slope of the three samples beside a top; or 0 if they are a jump, or level off as a filtered step does."""
    slope = nearest - second
    return slope if second > max(floor, third) and slope >= 0.6 * (second - third) else 0.0


@kernel
def _quantum(x: Array, sign: float, ceiling: float, half_range: float) -> float:
    """Bound the size of a quantisation step in the top quarter of the range, where that of µ-law is coarsest.

    Every first and second difference is a multiple of it.
    """
    smallest, lowest, rounding = half_range / 2, ceiling - half_range / 2, _ROUNDING * half_range
    for n in range(2, len(x)):
        if min(sign * x[n], sign * x[n - 1]) >= lowest:
            step = abs(x[n] - x[n - 1])
            bend = abs(x[n] - 2 * x[n - 1] + x[n - 2]) if sign * x[n - 2] >= lowest else 0.0
            smallest = min(smallest, step if step > rounding else smallest, bend if bend > rounding else smallest)
    return smallest
