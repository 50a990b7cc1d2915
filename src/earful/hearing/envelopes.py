"""The envelopes of 47 overlapping hearing channels, which roughness and fluctuation strength share.

The models define a channel as the frame's spectrum, weighted by Terhardt's slopes, transformed back at the audio
rate and rectified. Each channel is narrow, though. So it is shifted to zero and transformed at a size that just
fits the bins with nearly all its energy; the magnitude of that is the envelope, up to a factor that cancels.
A channel whose carrier reaches into the modulation band, or that spans well over an octave, is
transformed as a real signal at three times its Nyquist rate or more, and rectified as defined.
For fluctuation strength, a channel of a few strong lines may get a size that they do not fit: see `aliasing`.

A channel's transform depends on its own frame alone, never on the batch that the frame came in.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy.fft

from earful.hearing.aliasing import avoid_aliasing
from earful.hearing.excitation import (
    BIN_COUNT,
    CHANNELS,
    FIRST_BIN,
    FIRST_WEIGHT,
    LONE,
    PLAN_COLUMNS,
    SIZE,
    Resolution,
    bin_tables,
    excite,
)
from earful.hearing.spectra import LANES, frame_spectra
from earful.support.kernels import Array, inline, kernel, scratch

_POINTS_PER_CALL = 1 << 16  # This many stay in cache from filling to rectifying.

_ONE = np.uint64(1)  # Unsigned indices need no test for counting from the end, so their loops vectorise.

f32 = np.float32


class ChannelStage:
    """The channel stage for frames of one length, under `window`, whose scale gives the bins their level."""

    def __init__(self, window: Array, ear_gain: str, resolution: Resolution) -> None:
        self._window = window.astype(f32)
        self._bins = bin_tables(len(window), ear_gain)
        self._resolution = resolution

    def envelopes(self, frames: Array, out_of_range: Array) -> Iterator[tuple[Array, Array]]:
        """Groups of (rows, envelopes), each valid until the next; a row is 47 × frame + channel.

        Each envelope spans its frame evenly, at a scale and a rate of its own. Empty channels are left out,
        and spare envelopes fill each group to a multiple of four.
        Frames in which an upper slope has flattened out, above some 120 dB, are marked in `out_of_range`.
        """
        windowed = scratch("windowed", frames.size, f32).reshape(frames.shape)
        spectra = frame_spectra(np.multiply(frames, self._window, out=windowed)).view(f32)
        weights = scratch("weights", len(frames) * CHANNELS * len(self._bins.gain), f32)
        plan = np.zeros((len(frames) * CHANNELS, PLAN_COLUMNS), np.int64)
        excite(spectra, *self._bins, self._resolution, weights, plan, out_of_range)
        if self._resolution.narrow:
            avoid_aliasing(weights, plan, self._resolution.sizes)
        order = plan[:, SIZE].argsort(kind="stable")
        most_points = max(_POINTS_PER_CALL, LANES * len(self._window))
        work_space = scratch("channels", 3 * most_points, f32)
        for signed_size, first, end in _groups(plan[order, SIZE], len(self._window)).tolist():
            rows = order[first:end]
            size = len(self._window) if signed_size == LONE else abs(signed_size)
            lines = -(-len(rows) // LANES) * LANES
            envelopes = work_space[: lines * size].reshape(lines, size)
            if signed_size == LONE:
                _rectify_lone(spectra, weights, plan, rows, envelopes)
            else:
                _transform(spectra, weights, plan, rows, signed_size < 0, work_space[most_points:], envelopes)
            yield rows, envelopes


@kernel
def _groups(signed_sizes: Array, length: int) -> Array:
    """The size, start and end of each run of equal sizes other than 0. A run of too many points is cut."""
    groups = np.empty((len(signed_sizes), 3), np.int64)
    count = first = 0
    while first < len(signed_sizes):
        signed_size, end = signed_sizes[first], first + 1
        if signed_size != 0:
            size = length if signed_size == LONE else abs(signed_size)
            limit = min(len(signed_sizes), first + max(1, _POINTS_PER_CALL // size // LANES) * LANES)
            while end < limit and signed_sizes[end] == signed_size:
                end += 1
            groups[count, 0], groups[count, 1], groups[count, 2] = signed_size, first, end
            count += 1
        first = end
    return groups[:count]


def _transform(
    phasors: Array, weights: Array, plan: Array, rows: Array, real: bool, work_space: Array, envelopes: Array
) -> None:
    lines, size = envelopes.shape
    width = size // 2 + 1 if real else size
    pairs = work_space[: lines * 2 * width].reshape(lines, 2 * width)
    _fill(phasors, weights, plan, rows, real, pairs)
    if real:
        np.abs(scipy.fft.irfft(pairs.view(np.complex64), size, norm="forward"), out=envelopes)
    else:
        analytic = scipy.fft.ifft(pairs.view(np.complex64), norm="forward", overwrite_x=True)
        _magnitudes(analytic.view(f32), envelopes)


@kernel
def _rectify_lone(phasors: Array, weights: Array, plan: Array, rows: Array, envelopes: Array) -> None:
    """One sinusoid needs no transform: it is a short table of its start, turned a little further each time."""
    length, span = envelopes.shape[1], 256
    cosines, sines = np.empty(span, f32), np.empty(span, f32)
    envelopes[len(rows) :] = 0
    for line in range(len(rows)):
        entry = plan[rows[line]]
        k = entry[FIRST_BIN] + weights[entry[FIRST_WEIGHT] : entry[FIRST_WEIGHT] + entry[BIN_COUNT]].argmax()
        phasor = complex(phasors[rows[line] // CHANNELS, 2 * k], phasors[rows[line] // CHANNELS, 2 * k + 1])
        step, turn = complex(math.cos(2 * math.pi * k / length), math.sin(2 * math.pi * k / length)), 1 + 0j
        for n in range(span):
            cosines[n], sines[n] = turn.real, turn.imag
            turn *= step
        for start in range(0, length, span):
            real, imaginary = f32(phasor.real), f32(phasor.imag)
            for n in range(min(span, length - start)):
                envelopes[line, np.uint64(start + n)] = abs(real * cosines[n] - imaginary * sines[n])
            phasor *= turn


@kernel
def _fill(phasors: Array, weights: Array, plan: Array, rows: Array, real: bool, spectra: Array) -> None:
    """Bins that do not fit an analytic transform wrap around, which still gives exact samples of the signal.

    Complex numbers are pairs of floats here, which vectorise. Lines past `rows` are padding.
    """
    width = spectra.shape[1] // 2
    for line in range(len(rows)):
        row = rows[line]
        frame, first_bin, count = row // CHANNELS, plan[row, FIRST_BIN], plan[row, BIN_COUNT]
        start = first_bin if real else 0
        _clear(spectra, line, 0, 2 * start)
        _clear(spectra, line, 2 * (start + count), 2 * width)
        for done in range(0, 1 if real else count, width):
            first_weight = plan[row, FIRST_WEIGHT] + done
            for k in range(min(count - done, width - start)):
                weight = weights[np.uint64(first_weight + k)]
                source, target = np.uint64(2 * (first_bin + done + k)), np.uint64(2 * (start + k))
                x, y = weight * phasors[frame, source], weight * phasors[frame, source + _ONE]
                if done:
                    x, y = x + spectra[line, target], y + spectra[line, target + _ONE]
                spectra[line, target], spectra[line, target + _ONE] = x, y
    for line in range(len(rows), len(spectra)):
        _clear(spectra, line, 0, 2 * width)


@inline
def _clear(spectra: Array, line: int, start: int, end: int) -> None:
    """Set part of a line to 0. Unlike a slice's assignment, this loop compiles to one `memset`."""
    for k in range(end - start):
        spectra[line, np.uint64(start + k)] = 0


@kernel
def _magnitudes(pairs: Array, magnitudes: Array) -> None:
    """|z| of complex numbers that are given as pairs of floats, which vectorises where `abs` does not."""
    for line in range(len(magnitudes)):
        for n in range(magnitudes.shape[1]):
            real, imaginary = pairs[line, 2 * n], pairs[line, 2 * n + 1]
            magnitudes[line, n] = math.sqrt(real * real + imaginary * imaginary)
