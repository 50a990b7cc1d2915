"""The spectra of real frames, in single precision."""

from functools import lru_cache

import numpy as np
import scipy.fft

from earful.support.kernels import Array, inline, kernel, scratch

#: SciPy transforms four single-precision rows in the time of one.
LANES = 4


def frame_spectra(frames: Array) -> Array:
    """Give each frame's bins from 0 Hz to half the sample rate. They are valid until this thread's next call.

    A frame on its own would leave three of SciPy's four lanes idle. So it is dealt into four rows, each of every
    fourth sample, and their spectra are joined.
    """
    count, length = frames.shape
    if length % LANES:
        return np.asarray(scipy.fft.rfft(frames))
    rows = frames.reshape(count, length // LANES, LANES).transpose(0, 2, 1)
    spectra = scratch("spectra", count * (length // 2 + 1), np.complex64).reshape(count, length // 2 + 1)
    _join(scipy.fft.rfft(rows), _delays(length), spectra)
    return spectra


@lru_cache(maxsize=8)
def _delays(length: int) -> Array:
    """The factor by which a delay of one sample turns each bin."""
    return np.exp(-2j * np.pi * np.arange(length // 2 + 1) / length).astype(np.complex64)


@kernel
def _join(rows: Array, delays: Array, spectra: Array) -> None:
    """X[k] = Σ wʳ Rᵣ[k], where w is the delay of bin k, and Rᵣ is the spectrum of row r.

    A row's spectrum repeats twice within the frame's bins, and the second half of each repeat mirrors the first.
    """
    period = len(delays) // 2
    for frame in range(len(rows)):
        for start in (0, period):
            for k in range(rows.shape[2]):
                direct = np.uint64(start + k)
                spectra[frame, direct] = _delayed_sum(rows, frame, k, delays[direct])
            for k in range(rows.shape[2]):
                mirrored = np.uint64(start + period - k)
                spectra[frame, mirrored] = _delayed_sum(rows, frame, k, delays[mirrored].conjugate()).conjugate()


@inline
def _delayed_sum(rows: Array, frame: int, k: int, delay: np.complex64) -> np.complex64:
    """R₀ + w R₁ + w² R₂ + w³ R₃ at bin k of the rows."""
    later = rows[frame, 1, k] + delay * (rows[frame, 2, k] + delay * rows[frame, 3, k])
    return np.complex64(rows[frame, 0, k] + delay * later)
