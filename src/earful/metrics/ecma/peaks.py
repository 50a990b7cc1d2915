"""The largest bin of the lag spectrum (clause 6.2.5).

The standard takes it from a 16,384-point transform of at most 2,044 lags. Here the transform is only twice as long as
the lags, and the standard's *fine* bins are interpolated from these *coarse* ones around each peak that could win.
"""

import math

import numpy as np
import scipy.fft

from earful.audio.conditioning import MODEL_RATE_HZ
from earful.metrics.ecma.half_bins import half_bin_spectra
from earful.support.kernels import Array, inline, kernel

_BINS = 16_384
_SIZE_STEP = 32
# A Kaiser-windowed sinc, good to 1e-6, at each place that a fine bin can have between two coarse ones.
_TAPS, _PHASES = 16, _BINS // _SIZE_STEP
_OFFSETS = np.arange(1 - _TAPS // 2, 1 + _TAPS // 2) - np.arange(_PHASES)[:, None] / _PHASES
_SINC = (np.sinc(_OFFSETS) * np.i0(12.5 * np.sqrt(1 - (2 * _OFFSETS / _TAPS) ** 2)) / np.i0(12.5)).astype(np.float32)
# The search around a coarse bin reads this many on each side.
_AROUND = _TAPS // 2 + 2
# A flat top can hide a second peak. So a coarse bin with this share of the highest power is searched even on a slope.
_FLAT_TOP = 0.95

f32 = np.float32


def row_length(lags: int) -> int:
    """The number of points to which `largest_bins` needs that many lags extended. The transform has twice as many."""
    multiple = _SIZE_STEP // 2
    return int(multiple * scipy.fft.next_fast_len(math.ceil(lags / multiple), real=True))


def largest_bins(rows: Array, lags: int, step: int) -> Array:
    """(2, rows): the magnitude of each row's largest fine bin, and its frequency in hertz.

    A row has up to that many `lags`, `step` samples apart. They lie in its middle, with zeros on both sides.
    """
    found = np.empty((2, len(rows)))
    # By Bernstein's inequality, the coarse bin next to a peak has at least this share of the peak's power.
    least_share = math.cos(math.pi / 4 * lags / rows.shape[1]) ** 2
    _search(half_bin_spectra(rows), step, least_share, _SINC, found)
    return found


@kernel
def _search(spectra: Array, step: int, least_share: float, sinc: Array, found: Array) -> None:
    """The powers of the coarse bins come first, in loops that vectorise. Few of them then need a closer look."""
    width = spectra.shape[1]
    span = 2 * width * step  # Coarse bin g lies at (g + ½)·16,384/span fine bins.
    unsorted, padded, nearby = np.empty(width, f32), np.empty(width + 2, f32), np.empty((2, 2 * _AROUND + 1), f32)
    power, backward = padded[1:], unsorted[width // 2 :]
    for row in range(len(spectra)):
        spectrum, top = spectra[row], np.int32(0)
        for j in range(width):
            unsorted[j] = spectrum[j].real ** 2 + spectrum[j].imag ** 2
            top = max(top, f32(unsorted[j]).view(np.int32))  # The bits order as the floats do, and vectorise.
        for j in range(width // 2):
            power[np.uint64(2 * j)], power[np.uint64(2 * j + 1)] = unsorted[j], backward[np.uint64(width // 2 - 1 - j)]
        padded[0], power[width] = power[0], power[width - 1]
        top_power = np.int32(top).view(f32)
        least, lowest, highest = f32(least_share) * top_power, np.int32(width), np.int32(0)
        for g in range(width):
            lowest = np.int32(min(lowest, np.int32(g) if power[g] > least else np.int32(width)))
            highest = np.int32(max(highest, np.int32(g) if power[g] > least else np.int32(0)))
        best, best_bin = 0.0, 0
        for g in range(lowest, highest + 1):
            summit = padded[g] <= power[g] >= power[g + 1]
            if power[g] > (least if summit else _FLAT_TOP * top_power):
                _copy_around(spectrum, g, nearby)
                guess = g + 0.5
                if summit:
                    guess += _vertex(math.sqrt(padded[g]), math.sqrt(power[g]), math.sqrt(power[g + 1]))
                low = max(0, int((g - 0.5) * _BINS / span))
                high = min(_BINS // 2 // step, int((g + 1.5) * _BINS / span))
                peak, peak_bin = _climb(nearby, sinc, g, span, low, high, guess * _BINS / span)
                if peak > best:
                    best, best_bin = peak, peak_bin
        found[0, row], found[1, row] = math.sqrt(best), best_bin * MODEL_RATE_HZ / _BINS


@inline
def _copy_around(spectrum: Array, centre: int, nearby: Array) -> None:
    """The real and imaginary parts of the coarse bins around `centre`, in their order.

    A quarter turn from bin to bin moves the lags from the middle of their row to 0, where their spectrum is smoothest.
    """
    width = len(spectrum)
    for n in range(2 * _AROUND + 1):
        g = centre - _AROUND + n
        j = g // 2 if g % 2 == 0 else -(g + 1) // 2
        value = spectrum[np.uint64(j + width if j < 0 else j)]
        x, y = value.real, value.imag if g % 2 == 0 else -value.imag
        x, y = (-y, x) if n % 2 else (x, y)
        nearby[0, n], nearby[1, n] = (-x, -y) if n % 4 >= 2 else (x, y)


@inline
def _climb(nearby: Array, sinc: Array, centre: int, span: int, low: int, high: int, guess: float) -> tuple[float, int]:
    """The power and the number of the peak among the fine bins `low` to `high`, by Newton's method from a guess."""
    while True:
        k = min(max(int(guess + 0.5), low), high)
        place = k * span + (_AROUND - centre) * _BINS - _BINS // 2
        before, here = _power(nearby, sinc, place - span), _power(nearby, sinc, place)
        after = _power(nearby, sinc, place + span)
        if before > here and k > low:
            high = k - 1
        elif after > here and k < high:
            low = k + 1
        else:
            return here, k
        guess = k + _vertex(before, here, after) if before + after < 2 * here else (low + high) / 2


@inline
def _vertex(before: float, here: float, after: float) -> float:
    """Where the parabola through three values has its top, counted from the middle one. It is 0 if there is none."""
    curvature = before - 2 * here + after
    return (before - after) / (2 * curvature) if curvature < 0 else 0.0


@inline
def _power(nearby: Array, sinc: Array, place: int) -> float:
    """The power of the spectrum at `place`/16,384 coarse bins into `nearby`."""
    first, phase = np.uint64(place // _BINS + 1 - _TAPS // 2), np.uint64(place % _BINS // _SIZE_STEP)
    x = y = f32(0)
    for t in range(sinc.shape[1]):
        x += sinc[phase, t] * nearby[0, first + np.uint64(t)]
        y += sinc[phase, t] * nearby[1, first + np.uint64(t)]
    return float(x * x + y * y)
