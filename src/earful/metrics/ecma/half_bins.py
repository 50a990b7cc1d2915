"""The spectrum of n real points followed by n zeros, from a complex transform of only n points.

If point k is first multiplied by exp(−iπk/2n), which is called the *twist* here, that transform gives the spectrum of
the 2n points at the bins ½, 2½, 4½ and so on, once round the circle. A real signal's spectrum is mirrored, so bin 1½
is the conjugate of the last of those, 3½ that of the one before, and so on.
"""

from functools import cache

import numpy as np
import scipy.fft

from earful.support.kernels import Array, kernel, scratch


def half_bin_spectra(rows: Array) -> Array:
    """The spectrum of each row. It is valid until this thread calls the function again."""
    twisted = scratch("twisted", rows.size, np.complex64).reshape(rows.shape)
    _apply(twist(rows.shape[1]), rows, twisted)
    return np.asarray(scipy.fft.fft(twisted, overwrite_x=True))


@cache
def twist(points: int) -> Array:
    """The real and the imaginary part of exp(−iπk/2n), for n points."""
    angle = np.pi * np.arange(points) / (2 * points)
    return np.array([np.cos(angle), -np.sin(angle)], np.float32)


@kernel
def _apply(factors: Array, rows: Array, twisted: Array) -> None:
    """Multiply each row by the twist. NumPy would first make the row complex."""
    for j in range(len(rows)):
        for n in range(rows.shape[1]):
            twisted[j, n] = complex(rows[j, n] * factors[0, n], rows[j, n] * factors[1, n])
