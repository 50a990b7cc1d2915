"""The true peak of a signal, which mostly lies between two samples."""

import numpy as np

from earful.support.kernels import Array, kernel, larger

_OVERSAMPLING = 4
_HALF = 8  # The samples on either side from which a point between two is interpolated.
_KAISER_BETA = 5.0
_DISTANCES = np.arange(1, _OVERSAMPLING)[:, None] / _OVERSAMPLING + _HALF - 1 - np.arange(2 * _HALF)
_TAPS = np.sinc(_DISTANCES) * np.i0(_KAISER_BETA * np.sqrt(1 - (_DISTANCES / _HALF) ** 2))
_TAPS = (_TAPS / _TAPS.sum(axis=1, keepdims=True)).astype(np.float32)


class PeakFinder:
    """Oversamples a stream four times. A peak between samples counts eight samples late, once it can be known."""

    def __init__(self) -> None:
        self._history = np.zeros(2 * _HALF - 1, np.float32)

    def push(self, samples: Array, ends: Array) -> Array:
        """Give the largest square in each frame, of frames that end at these places among the samples."""
        delayed = np.concatenate([self._history, samples], dtype=np.float32)
        self._history = delayed[len(samples) :].copy()
        return _largest_squares(_magnitudes(delayed, _TAPS), ends)


@kernel
def _largest_squares(magnitudes: Array, ends: Array) -> Array:
    """Square the largest magnitude of each frame. `ends` are the indexes at which the frames end."""
    squares, start = np.empty(len(ends)), 0
    for frame in range(len(ends)):
        x, largest = magnitudes[start : ends[frame]], magnitudes[start]
        for n in range(len(x)):
            largest = larger(largest, x[n])
        squares[frame], start = np.float64(largest) ** 2, ends[frame]
    return squares


@kernel
def _magnitudes(x: Array, taps: Array) -> Array:
    """The largest of |x[n]| and the three |Σ taps[p, k] x[n − 15 + k]|. The loop over n vectorises."""
    largest = np.empty(len(x) - 2 * _HALF + 1, np.float32)
    for n in range(len(largest)):
        early = middle = late = np.float32(0)
        for k in range(2 * _HALF):
            early += taps[0, k] * x[n + k]
            middle += taps[1, k] * x[n + k]
            late += taps[2, k] * x[n + k]
        largest[n] = max(abs(x[n + 2 * _HALF - 1]), abs(early), abs(middle), abs(late))
    return largest
