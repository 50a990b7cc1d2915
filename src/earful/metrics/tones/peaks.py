"""Finds the tones of an averaged spectrum, and the power of each.

ECMA-418-1 leaves it to a listener to name the tones. The search here is Earful's own: a peak must stand so far above
the median of its critical band that noise does not get there by chance.
"""

import math
from bisect import bisect_right
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from earful.audio.checks import REFERENCE_PA
from earful.metrics.tones.bands import HIGHEST_HZ, LOWEST_HZ, critical_band, critical_bandwidth, threshold_of_hearing
from earful.support.kernels import Array, inline, kernel, larger

#: The ends of a tone are sought within this share of the critical bandwidth on each side of its peak.
TONE_REACH = 0.075

_CHANCE_PER_LINE = 1e-6
_LEAST_RISE = 4.0  # 6 dB above the median, however long the average.
_FLOOR_POINTS_PER_BAND = 4


class Peak(NamedTuple):
    """A tone at `line`. Its `power_pa2` stands above the straight baseline from line `first` to line `last`."""

    line: int
    first: int
    last: int
    power_pa2: float


def find_peaks(power: Array, spacing_hz: float, nyquist_hz: float, averages: int) -> list[Peak]:
    """The audible tones by rising frequency, among lines `spacing_hz` apart that are means of `averages` segments."""
    lines = _candidates(power, spacing_hz, nyquist_hz, averages)
    if not len(lines):
        return []
    frequency_hz = lines * spacing_hz
    reaches = TONE_REACH * critical_bandwidth(frequency_hz) / spacing_hz
    ends, powers_pa2 = _delimit(power, lines, reaches, threshold_of_hearing(frequency_hz))
    found = zip(lines.tolist(), ends.tolist(), powers_pa2.tolist(), strict=True)
    return sorted(Peak(line, first, last, power_pa2) for line, (first, last), power_pa2 in found if power_pa2)


def stands_above_both_sides(power: Array, line: int, band: slice, averages: int) -> bool:
    """Whether a peak rises beyond chance above each half of its critical band.

    Where a spectrum ends, as that of an MP3 does, the median of a whole band sinks, and noise passes for a peak.
    """
    limit = power[line] / _rise_beyond_chance(averages)
    return _median_is_below(power[band.start : line], limit) and _median_is_below(power[line + 1 : band.stop], limit)


def lines_between(low_hz: float, high_hz: float, spacing_hz: float) -> slice:
    """The lines above the lower edge, up to and including the upper one. Line 0 is never among them."""
    return slice(max(1, math.floor(low_hz / spacing_hz) + 1), math.floor(high_hz / spacing_hz) + 1)


def _candidates(power: Array, spacing_hz: float, nyquist_hz: float, averages: int) -> Array:
    """The local maxima that rise far enough above the noise floor, the strongest first.

    The floor runs straight from the median about each point of a grid to that about the next. Medians are slow, so
    they are taken only where counting shows that some line may rise above them.
    """
    points_hz, bands, steps = _floor_grid(spacing_hz, nyquist_hz, len(power))
    rise = _rise_beyond_chance(averages)
    is_needed, medians = _needed_medians(power, bands, steps, rise), np.full(len(bands), -1.0)
    medians[is_needed] = [_median(power[first:end]) for first, end in bands[is_needed].tolist()]
    lines = _maxima_above_floor(power, spacing_hz, points_hz, steps, rise * medians)
    return np.asarray(lines[np.argsort(-power[lines], kind="stable")])


@lru_cache(maxsize=16)
def _floor_grid(spacing_hz: float, nyquist_hz: float, lines: int) -> tuple[Array, Array, Array]:
    """The grid's points in hertz, the lines of each one's critical band, and the first line from each point on."""
    points = [LOWEST_HZ]
    while points[-1] < min(nyquist_hz, HIGHEST_HZ):
        points.append(points[-1] + critical_bandwidth(points[-1]) / _FLOOR_POINTS_PER_BAND)
    points_hz = np.array(points)
    bands = [lines_between(*edges_hz, spacing_hz) for edges_hz in zip(*critical_band(points_hz), strict=True)]
    end = min(math.floor(HIGHEST_HZ / spacing_hz) + 1, lines - 1)
    # No tone is sought whose critical band reaches beyond half the sample rate.
    end = bisect_right(range(end), nyquist_hz, key=lambda line: float(critical_band(line * spacing_hz)[1]))
    steps = np.minimum(np.ceil(points_hz / spacing_hz), end).astype(np.int64)
    return points_hz, np.array([(band.start, band.stop) for band in bands]), steps


@kernel
def _needed_medians(power: Array, bands: Array, steps: Array, rise: float) -> Array:
    """Mark each two neighbouring points between which a line can exceed `rise` times the median of either one's band.

    It cannot unless at least half of that band's lines lie below it by that factor.
    """
    is_needed = np.zeros(len(steps), np.bool_)
    for step in range(len(steps) - 1):
        lines, highest = power[steps[step] : steps[step + 1]], 0.0
        for n in range(len(lines)):
            highest = larger(highest, lines[n])
        for point in range(step, step + 2):
            band = power[bands[point, 0] : bands[point, 1]]
            if len(lines) and 2 * _count_below(band, highest / rise) >= len(band):
                is_needed[step] = is_needed[step + 1] = True
    return is_needed


@inline
def _count_below(values: Array, limit: float) -> int:
    """This loop vectorises, and so is far quicker than a median."""
    count = 0
    for n in range(len(values)):
        count += values[n] < limit
    return count


@kernel
def _median_is_below(values: Array, limit: float) -> bool:
    """Counting tells, unless the limit lies between the two values in the middle."""
    count = _count_below(values, limit)
    if 2 * count != len(values):
        return 2 * count > len(values)
    highest_below, lowest_above = 0.0, 2 * limit
    for value in values:
        if value < limit:
            highest_below = max(highest_below, value)
        else:
            lowest_above = min(lowest_above, value)
    return highest_below + lowest_above < 2 * limit


@kernel
def _maxima_above_floor(power: Array, spacing_hz: float, points_hz: Array, steps: Array, floors: Array) -> Array:
    """The local maxima above the straight line from each point's floor to the next. A negative floor is unknown."""
    found, count = np.empty(len(power) // 2, np.int64), 0
    for step in range(len(steps) - 1):
        if floors[step] < 0 or floors[step + 1] < 0:
            continue
        slope = (floors[step + 1] - floors[step]) / (points_hz[step + 1] - points_hz[step])
        for line in range(steps[step], steps[step + 1]):
            floor = floors[step] + slope * (line * spacing_hz - points_hz[step])
            if power[line] > floor and power[line - 1] < power[line] >= power[line + 1]:
                found[count] = line
                count += 1
    return found[:count]


def _median(values: Array) -> float:
    """`np.median` takes several times as long, which would show on short clips."""
    middle = len(values) // 2
    ordered = values.copy()
    ordered.partition(middle)
    return _middle_of(ordered)


@kernel
def _middle_of(ordered: Array) -> float:
    """The median of powers that are partitioned about their middle."""
    middle, below = len(ordered) // 2, 0.0
    for n in range(middle):
        below = larger(below, ordered[n])
    return float(ordered[middle] if len(ordered) % 2 else (ordered[middle] + below) / 2)


@lru_cache(maxsize=64)
def _rise_beyond_chance(averages: int) -> float:
    """The factor above the median that a line of noise reaches once in a million times.

    A mean of periodograms follows a gamma distribution. Segments that overlap by half are slightly correlated, so
    they count as fewer (Welch 1967).
    """
    independent = averages / (1 + (averages - 1) / (18 * averages))
    rare, median = gammaincinv(independent, [1 - _CHANCE_PER_LINE, 0.5])
    return max(_LEAST_RISE, float(rare / median))


@kernel
def _delimit(power: Array, lines: Array, reaches: Array, thresholds_db: Array) -> tuple[Array, Array]:
    """Give the first and last line of the tone at each of the `lines` in turn, and its power above the baseline.

    The power is 0 for a tone below its threshold of hearing, and for a peak that is part of an earlier tone.
    """
    ends, powers_pa2 = np.zeros((len(lines), 2), np.int64), np.zeros(len(lines))
    taken = np.zeros(len(power), np.bool_)
    for peak in range(len(lines)):
        line, reach = lines[peak], max(2, math.floor(reaches[peak] + 0.5))
        if taken[line]:
            continue
        first, last = _end_of_tone(power, taken, line, reach, -1), _end_of_tone(power, taken, line, reach, 1)
        tone_pa2 = -(last - first + 1) * (power[first] + power[last]) / 2
        for n in range(first, last + 1):
            tone_pa2 += power[n]
        if tone_pa2 >= REFERENCE_PA**2 * 10 ** (thresholds_db[peak] / 10):
            ends[peak, 0], ends[peak, 1], powers_pa2[peak] = first, last, tone_pa2
            taken[first : last + 1] = True
    return ends, powers_pa2


@inline
def _end_of_tone(power: Array, taken: Array, peak: int, reach: int, step: int) -> int:
    """The line at which a tone ends, below its peak for a `step` of −1 and above it for 1.

    The end is the lowest line within reach, and not the first dip, so that a tone that wanders stays whole.
    """
    outermost = 1 if step < 0 else len(power) - 1
    end = peak + step
    for distance in range(2, min(reach, abs(outermost - peak)) + 1):
        if power[peak + step * distance] < power[end]:
            end = peak + step * distance
    if abs(end - peak) == reach:
        while end != outermost and power[end + step] < power[end]:
            end += step
    for line in range(peak, end, step):
        if taken[line]:  # It belongs to the next tone.
            return line
    return end
