"""The normalised autocorrelation of rectified band signals, block by block (clause 6.2.2).

A low band needs far fewer than 48,000 samples a second. So each `step` samples are summed to one *point*, and only
every `step`-th lag is found. No point reaches across the end of a block, and the energies that normalise the
correlation still come from every sample. With a step of 1, the result is the standard's own.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from earful.audio.checks import REFERENCE_PA
from earful.metrics.ecma.ear import EPSILON, HOPS
from earful.metrics.ecma.lag_sums import sum_by_transforms, sum_directly
from earful.support.kernels import Array, inline, kernel, scratch

_EPSILON = EPSILON / REFERENCE_PA**2
# Blocks of up to this many samples have few enough lags to sum them directly.
_LONGEST_DIRECT = 1024
# Where the root that normalises a lag is below this share of the block's energy, as at an onset, ρ changes too
# quickly for a step above 1, and the round-off of a transform could invent a tone.
_STEEP = 1e-3
# Where the root is below this share of ε, so is ρ, whatever the round-off.
_UNHEARD = 1e-5
# Summing a step's samples loses θ²/12 of the energy of a sound that turns by θ radians in a step. A sound with fewer
# than ten steps to a period is too high for its step.
_MOST_LOSS = (2 * np.pi / 10) ** 2 / 12
# The filter of `_sharpening` reads this many lags on each side.
_REACH = 2
#: Loops over lags run on to a multiple of this, since a last few lags taken singly would cost as much as all the rest.
VECTOR = 16

f32 = np.float32


class Correlation(NamedTuple):
    """Arrays whose first axes are bands and blocks. Where λ is 0, they are 0, undefined and false."""

    #: λ·ρ at lag 0.
    whole: Array
    #: λ·ρ at the wanted lags, but for unfit blocks. Each band's first lag comes first.
    weighted: Array
    #: Whether the block is too steep or too high for a step above 1.
    unfit: Array


def correlate(signals: Array, start: int, hop: int, step: int, loudness: Array, lags: Array) -> Correlation:
    """Correlate the blocks of `signals`, of which the first begins at column `start`.

    `loudness` holds λ of each band and block. `lags` holds each band's first lag and the one after its last, in steps.
    """
    (bands, blocks), points = loudness.shape, hop // step
    rectified, power = scratch("rectified", 2 * bands * (blocks + HOPS - 1) * points, f32).reshape(2, -1, points)
    first_hops = np.full((bands, blocks), -1)
    hop_count = _rectify(signals, start, step, loudness, rectified, power, first_hops)

    width = int((lags[:, 1] - lags[:, 0]).max()) + 2 * _REACH + VECTOR
    sums = scratch("sums", bands * blocks * width, f32).reshape(bands, blocks, width)
    direct = HOPS * hop <= _LONGEST_DIRECT
    add_up = sum_directly if direct else sum_by_transforms
    add_up(rectified[:hop_count], first_hops, lags + np.array([-_REACH, _REACH]), sums)

    found = Correlation(np.zeros((bands, blocks)), sums, np.zeros((bands, blocks), np.bool_))
    _normalise(
        rectified.ravel(), power.ravel(), points, first_hops, loudness, lags, step, _sharpening(step), direct, *found
    )
    return found


@cache
def _sharpening(step: int) -> Array:
    """The middle, inner and outer taps of a filter along the lags, which undoes what summing D samples did.

    At θ radians a step, summing multiplies the correlation by s/(D·sin²(θ/2D)), where s = sin²(θ/2). This is the series
    of the reciprocal up to s², in which s is the filter (−1, 2, −1)/4.
    """
    first = (1 - step**-2) / 3
    second = first * (4 - step**-2) * 2 / 15
    return np.array([1 + first / 2 + 6 * second / 16, -first / 4 - second / 4, second / 16], f32) / f32(step)


@kernel
def _rectify(
    signals: Array, start: int, step: int, loudness: Array, rectified: Array, power: Array, first_hops: Array
) -> int:
    """List each hop that an audible block has, and return their number. `first_hops` tells where a block's begin.

    `rectified` gets the sum of [u]₊ over each step, and `power` that of its square. Samples are summed in pairs, again
    and again, because a loop over pairs vectorises and one over a step does not.
    """
    points, count = rectified.shape[1], 0
    work = np.empty((2, 2, points * step), f32)
    for band in range(len(loudness)):
        listed = 0  # The hops before this one are listed, or not needed.
        for block in range(loudness.shape[1]):
            if loudness[band, block] == 0:
                continue
            for j in range(max(listed, block), block + HOPS):
                u, length, turn = signals[band, start + j * points * step :], points * step, 0
                y, squares = (rectified[count], power[count]) if step == 1 else (work[0, 0], work[0, 1])
                for n in range(length):
                    y[n] = max(u[n], f32(0))
                    squares[n] = y[n] * y[n]
                while length > points:
                    length, turn = length // 2, 1 - turn
                    fewer = (rectified[count], power[count]) if length == points else (work[turn, 0], work[turn, 1])
                    _add_pairs(y, length, fewer[0])
                    _add_pairs(squares, length, fewer[1])
                    y, squares = fewer
                count += 1
            first_hops[band, block], listed = count - HOPS, block + HOPS
    return count


@inline
def _add_pairs(values: Array, count: int, sums: Array) -> None:
    """Write the sums of the first `count` pairs of neighbouring values."""
    for n in range(np.uint64(count)):  # Unsigned indices spare the check for negative ones.
        sums[n] = values[np.uint64(2) * n] + values[np.uint64(2) * n + np.uint64(1)]


@kernel
def _normalise(
    rectified: Array,
    power: Array,
    points: int,
    first_hops: Array,
    loudness: Array,
    lags: Array,
    step: int,
    taps: Array,
    precise: bool,
    whole: Array,
    sums: Array,
    unfit: Array,
) -> None:
    """Turn the `sums` into λ·ρ[m] = λ·Σ y[n]·y[n+m] / (√(Σ y[n]²·Σ y[n+m]²) + ε), with 0 ≤ ρ ≤ 1.

    `precise` tells that the sums have no round-off from transforms. Each stage is a loop of its own over a block's
    lags, so that all but the running sums vectorise.
    """
    size = HOPS * points
    lagged, heads, tails = np.zeros(size, f32), np.zeros(size, f32), np.zeros(size, f32)
    work = np.zeros((2, size + 2 * VECTOR), f32)
    middle, inner, outer = taps[0], taps[1], taps[2]
    # With a step above 1, ρ lacks its highest harmonics and overshoots a little. Clipping that would change its tone.
    least, most = (f32(0), f32(1)) if step == 1 else (f32(-1), f32(2))
    for band in range(len(loudness)):
        first, count = lags[band, 0], lags[band, 1] - lags[band, 0]
        padded_count = _whole_vectors(count)
        for block in range(loudness.shape[1]):
            if loudness[band, block] == 0:
                continue
            begin, row = first_hops[band, block] * points, sums[band, block]
            y, total = (
                rectified[begin : begin + size],
                _energies(power[begin : begin + size], first, count, heads, tails),
            )
            whole[band, block] = loudness[band, block] * total / (total + _EPSILON)
            if step > 1:
                too_high = _sum_of_squares(y) < (1 - _MOST_LOSS * (1 - 1 / step**2)) * step * total
                unfit[band, block] = too_high or min(heads[count - 1], tails[count - 1]) < _STEEP * total
                if unfit[band, block]:
                    continue
            elif not precise and _root(heads, tails, count - 1) + _EPSILON < _STEEP * total:
                _mend_round_off(y, first, count, total, heads, tails, row[_REACH:], work)
            for m in range(padded_count):
                lagged[m] = middle * row[m + 2] + inner * (row[m + 1] + row[m + 3]) + outer * (row[m] + row[m + 4])
            weight = f32(loudness[band, block])
            for m in range(padded_count):
                root = _root(heads, tails, m)
                row[m] = weight * max(least * root, min(lagged[m], most * root)) / (root + f32(_EPSILON))


@inline
def _root(heads: Array, tails: Array, m: int) -> np.float32:
    """The root that normalises a lag. The product of the two energies could overflow."""
    return f32(math.sqrt(heads[m]) * math.sqrt(tails[m]))


@inline
def _energies(power: Array, first_lag: int, count: int, heads: Array, tails: Array) -> float:
    """Write the block's energy without its last m points and without its first m for each lag, and return the whole.

    Each is a sum from its own end of the block, never a difference.
    """
    shared = len(power) - first_lag - count
    early, late, more_early, more_late = power, power[first_lag + count :], power[shared:], power[first_lag:]
    head = tail = f32(0)
    for n in range(shared):
        head += early[n]
        tail += late[n]
    for n in range(count):
        m = np.uint64(count - 1 - n)
        head += more_early[n]
        tail += more_late[m]
        heads[m], tails[m] = head, tail
    for n in range(first_lag):
        tail += power[n]
    return float(tail)


@kernel
def _mend_round_off(
    y: Array, first_lag: int, count: int, total: float, heads: Array, tails: Array, lagged: Array, work: Array
) -> None:
    """Replace each sum that round-off could spoil by Σ y[n]·y[n+m] as it stands, in which no term is negative.

    The round-off in a hop's worth of lags goes with the root at the first of them, which for lag 0 is the whole energy.
    """
    points, heard = len(y) // HOPS, _first_below(heads, tails, 0, count, _UNHEARD * _EPSILON)
    padded, precise, length = work[0], work[1], 0
    for n in range(len(y)):
        padded[n] = y[n]
        length = max(length, n + 1 if y[n] > 0 else 0)
    for begin in range(first_lag // points * points - first_lag, heard, points):
        scale, end = total if begin < 0 else float(_root(heads, tails, begin)), min(begin + points, heard)
        unsure = _first_below(heads, tails, max(begin, 0), end, _STEEP * scale - _EPSILON)
        if unsure < end:
            _sum_lags(padded, length, first_lag + unsure, end - unsure, precise)
            for m in range(end - unsure):
                lagged[np.uint64(unsure + m)] = precise[m]


@inline
def _first_below(heads: Array, tails: Array, low: int, high: int, least: float) -> int:
    """The first lag from `low` up to `high` whose root is below `least`, or else `high`. Roots fall with the lag."""
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if _root(heads, tails, middle) < least else (middle + 1, high)
    return low


@inline
def _sum_lags(y: Array, length: int, first_lag: int, count: int, sums: Array) -> None:
    """Σ y[n]·y[n+m] at `count` lags, for a `y` that has only zeros from `length` on.

    The lags are the inner loop, for eight points at a time, so that silence and negative half-waves can be skipped.
    """
    for m in range(count + VECTOR):
        sums[m] = 0
    for n in range(0, length - first_lag, 8):
        a, b = (y[n], y[n + 1], y[n + 2], y[n + 3], y[n + 4], y[n + 5], y[n + 6], y[n + 7]), y[n + first_lag :]
        if a[0] + a[1] + a[2] + a[3] + a[4] + a[5] + a[6] + a[7] == 0:
            continue
        for m in range(_whole_vectors(min(count, length - first_lag - n))):
            early = a[0] * b[m] + a[1] * b[m + 1] + a[2] * b[m + 2] + a[3] * b[m + 3]
            sums[m] += early + a[4] * b[m + 4] + a[5] * b[m + 5] + a[6] * b[m + 6] + a[7] * b[m + 7]


@inline
def _whole_vectors(count: int) -> int:
    """The next multiple of `VECTOR`."""
    return (count + VECTOR - 1) // VECTOR * VECTOR


@inline
def _sum_of_squares(y: Array) -> np.float32:
    """Σ y[n]²."""
    total = f32(0)
    for n in range(len(y)):
        total += y[n] * y[n]
    return total
