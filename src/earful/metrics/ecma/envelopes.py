"""The modulation spectrum of each band in each block, without what noise has by chance (clauses 7.1.1 to 7.1.4).

An envelope is every 32nd sample of the analytic signal of its block alone. The real part is those samples, which are
called *points* here. The imaginary part is the block's circular Hilbert transform. At a point, that is the sum over the
odd samples of u[n]·(2/16,384)·cot(π·distance/16,384).

Far from its pole the cotangent is smooth. So each odd sample is shared among the points around it, as interpolation
would have it, and a circular convolution of only 512 points sums those. A short filter adds what that misses near the
pole. Both filters' outputs serve all four blocks that overlap there, except where a block wraps round.
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy.fft

from earful.audio.conditioning import MODEL_RATE_HZ
from earful.metrics.ecma.ear import BANDS, HOPS, basis_loudness
from earful.support.kernels import Array, inline, kernel, scratch

BLOCK = 16_384
HOP = BLOCK // HOPS
BIN_HZ = MODEL_RATE_HZ / BLOCK

_DECIMATION = 32
_POINTS = BLOCK // _DECIMATION
_BINS = _POINTS // 2 + 1
_WINDOW = (np.sin(np.pi * np.arange(_POINTS) / _POINTS) ** 2).astype(np.float32)
_NOISE_WEIGHT = 0.0856 * np.minimum(1, 0.1891 * np.exp(0.012 * np.arange(_BINS)))

_ODD = _DECIMATION // 2  # The odd samples from one point to the next.
# The near filter reaches this many points to each side, and the sharing filter half as far. The transform is then
# good to single precision.
_REACH = 8
_TAPS = 2 * _REACH * _ODD

f32 = np.float32


def _hilbert() -> tuple[Array, Array]:
    """The near filter's taps followed by the sharing filter's, and the spectrum of the cotangent at whole points."""

    def cotangent(points: Array) -> Array:
        tangent = np.tan(np.pi * points / _POINTS)
        return np.asarray(np.divide(2 / BLOCK, tangent, out=np.zeros_like(tangent), where=points != 0))

    fraction = np.arange(1, _DECIMATION, 2) / _DECIMATION  # Where each odd sample lies between two points.
    nodes = np.arange(_REACH) - _REACH // 2 + 1
    shares = np.vander(fraction, _REACH) @ np.linalg.inv(np.vander(nodes))  # Lagrange's, (odd samples, nodes).
    offsets = np.arange(-_REACH, _REACH)[:, None]
    near = cotangent(-(offsets + fraction)) - cotangent(-(offsets + nodes)) @ shares.T
    spectrum = scipy.fft.rfft(cotangent(np.arange(_POINTS)))
    return np.concatenate([near, shares.T[::-1]]).ravel().astype(f32), spectrum.astype(np.complex64)


_FILTERS, _COTANGENT = _hilbert()


def modulation_spectra(bands: Array, runs: Sequence[range]) -> Array:
    """(blocks, bands, 257) for the blocks that begin at the columns in `runs`. Those of a run are a hop apart."""
    starts = np.concatenate(runs)
    loudness = np.hstack([basis_loudness(bands, range(BANDS), run.start, HOP, len(run)) for run in runs])
    weight = loudness**2 / np.maximum(loudness.max(axis=0), 1e-300)
    band, block = np.nonzero(loudness)
    spectra = np.zeros((len(starts), BANDS, _BINS))
    if len(band):
        real, shared, near = scratch("points", 3 * len(band) * _POINTS, f32).reshape(3, -1, _POINTS)
        _filter_blocks(bands, band, starts[block], _FILTERS, real, shared, near)
        transformed = scipy.fft.rfft(shared)
        transformed *= _COTANGENT
        envelopes = _windowed_envelopes(real, near, scipy.fft.irfft(transformed), _WINDOW)
        _powers(scipy.fft.rfft(envelopes), envelopes, weight, band, block, spectra)
    return _without_noise(spectra)


def _without_noise(spectra: Array) -> Array:
    """Each band is averaged with its neighbours, and one mask for the block keeps what stands out in all together."""
    total = _average_neighbours(spectra)
    excess = _NOISE_WEIGHT * total / (np.median(total[:, 2:-1], axis=1, keepdims=True) + 1e-10)
    strong = excess >= 0.05 * excess[:, 2:-1].max(axis=1, keepdims=True)
    spectra *= (strong * np.clip(excess - 0.1407, 0, 1))[:, None]
    return spectra


@kernel
def _filter_blocks(
    signals: Array, bands: Array, starts: Array, filters: Array, real: Array, shared: Array, near: Array
) -> None:
    """For each listed band and block: its points, and the outputs of both filters there.

    The list runs through each band's blocks in turn, so a block takes most of them over from the one before.
    """
    odd, seam = np.empty(BLOCK // 2, f32), np.empty(2 * _TAPS, f32)
    for row in range(len(bands)):
        u, known = signals[bands[row], starts[row] :], 0
        if row > 0 and bands[row - 1] == bands[row] and (starts[row] - starts[row - 1]) % _DECIMATION == 0:
            advance = (starts[row] - starts[row - 1]) // _DECIMATION
            known = max(0, _POINTS - advance - _REACH)
            _copy(real[row - 1, advance:], known, real[row])
            _copy(shared[row - 1, advance:], known, shared[row])
            _copy(near[row - 1, advance:], known, near[row])

        first = max(known, _REACH)
        _take_odd(u[(first - _REACH) * _DECIMATION : BLOCK], odd)
        _filter(odd, filters, _POINTS - _REACH - first, shared[row, first:], near[row, first:])
        for j in range(known, _POINTS):
            real[row, np.uint64(j)] = u[np.uint64(_DECIMATION * j)]

        # The points at both ends hear the block's end, followed by its beginning.
        _take_odd(u[BLOCK - 2 * _TAPS : BLOCK], seam)
        _take_odd(u[: 2 * _TAPS], seam[_TAPS:])
        _filter(seam, filters, np.int64(_REACH), shared[row, -_REACH:], near[row, -_REACH:])
        _filter(seam[_REACH * _ODD :], filters, np.int64(_REACH), shared[row], near[row])


@inline
def _copy(source: Array, count: int, target: Array) -> None:
    """A loop, since Numba assigns slices several times as slowly."""
    for n in range(count):
        target[n] = source[n]


@inline
def _take_odd(samples: Array, odd: Array) -> None:
    """An odd sample is the upper half of a pair's 64 bits. Shifting those is twice as quick as skipping samples."""
    pairs, bits = samples.view(np.uint64), odd.view(np.uint32)
    for n in range(len(pairs)):
        bits[n] = pairs[n] >> np.uint64(32)


@kernel
def _filter(odd: Array, filters: Array, count: int | np.int64, shared: Array, near: Array) -> None:
    """Both filters' outputs at `count` points. The taps are the inner loop, since they lie side by side."""
    for j in range(count):
        around, close, shared_sum, near_sum = odd[j * _ODD :], odd[j * _ODD + _TAPS // 4 :], f32(0), f32(0)
        for n in range(_TAPS // 2):
            shared_sum += filters[_TAPS + n] * close[n]
            near_sum += filters[n] * around[n] + filters[n + _TAPS // 2] * around[n + _TAPS // 2]
        shared[j], near[j] = shared_sum, near_sum


@kernel
def _windowed_envelopes(real: Array, near: Array, far: Array, window: Array) -> Array:
    """The windowed envelope √(x² + H{x}²) of each block (clause 7), in place of `real`."""
    for row in range(len(real)):
        for n in range(_POINTS):
            real[row, n] = window[n] * math.sqrt(real[row, n] ** 2 + (near[row, n] + far[row, n]) ** 2)
    return real


@kernel
def _powers(transformed: Array, envelopes: Array, weight: Array, bands: Array, blocks: Array, spectra: Array) -> None:
    """The modulation spectrum |DFT|² over the envelope's energy, times its block's weight (clause 7)."""
    for row in range(len(envelopes)):
        energy, spectrum = 0.0, spectra[blocks[row], bands[row]]
        for n in range(_POINTS):
            energy += np.float64(envelopes[row, n]) ** 2
        scale = weight[bands[row], blocks[row]] / energy if energy > 0 else 0.0
        for k in range(_BINS):
            spectrum[k] = scale * (transformed[row, k].real ** 2 + transformed[row, k].imag ** 2)


@kernel
def _average_neighbours(spectra: Array) -> Array:
    """In place, but for the first and last band. Returns the sums over all bands."""
    total = np.empty((len(spectra), _BINS))
    for i in range(len(spectra)):
        below = spectra[i, 0].copy()
        for k in range(_BINS):
            total[i, k] = below[k] + spectra[i, BANDS - 1, k]
        for b in range(1, BANDS - 1):
            for k in range(_BINS):
                below[k], spectra[i, b, k] = spectra[i, b, k], (below[k] + spectra[i, b, k] + spectra[i, b + 1, k]) / 3
                total[i, k] += spectra[i, b, k]
    return total
