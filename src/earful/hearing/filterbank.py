"""The third-octave filter bank of ISO 532-1: 28 bands from 25 Hz to 12.5 kHz, at 48 kHz."""

from functools import cache

import numpy as np

from earful.audio.conditioning import MODEL_RATE_HZ
from earful.hearing.constants import table
from earful.support.kernels import Array, aligned_zeros, kernel

BANDS = 28
_TABLE = table("loudness_filterbank")
NOMINAL_HZ = _TABLE["nominal_hz"]
CENTRE_HZ = 1000 * 10 ** (np.arange(-16, 12) / 10)

_SMOOTHING_POLE = np.exp(-1.5 * np.minimum(CENTRE_HZ, 1000) / MODEL_RATE_HZ)
_FEEDBACK = [-_TABLE[f"s{section}_a{delay}"] for section in (1, 2, 3) for delay in (1, 2)]

_LANES = 32  # The last band is repeated up to here, so that the bands fill whole vectors.
_ZEROS = 6
_STEP = 4
# A constant input far below anything audible. In silence the poles settle on it and not on denormal numbers.
_BIAS = 1e-40

# The kernel's flat table has these rows of `_LANES` values: two delays of each pole pair, the three low-passes, two
# coefficients of each pole pair, the low-passes' pole, and the output's gain.
_LOW_PASSES, _PAIRS, _POLE, _GAIN, _TABLE_SIZE = (row * _LANES for row in (6, 9, 15, 16, 17))


@cache
def _coefficients(hop: int, smooth: bool) -> Array:
    """The table's rows from `_PAIRS` on."""
    pole = _SMOOTHING_POLE if smooth else np.ones(BANDS)
    gain = _TABLE["gain"] ** 2 * ((1 - pole) ** 3 if smooth else 1 / hop)
    return np.pad(np.array([*_FEEDBACK, pole, gain]), ((0, 0), (0, _LANES - BANDS)), mode="edge").ravel()


class FilterBank:
    """Band powers in Pa², one row for every `hop` samples, where `hop` is a multiple of 4.

    With `smooth`, a row is the output of the standard's three low-passes at the first sample of its hop.
    Otherwise it is the mean square over the hop.
    """

    def __init__(self, hop: int, *, smooth: bool) -> None:
        self._hop, self._smooth = hop, smooth
        self._lanes = aligned_zeros(_TABLE_SIZE, np.float64)
        self._lanes[_PAIRS:] = _coefficients(hop, smooth)
        # The kernel reports at the end of each hop; a delay of hop − 1 moves that to the first sample.
        self._history = np.zeros(_ZEROS + (hop - 1 if smooth else 0))

    def push(self, samples: Array) -> Array:
        """(hops, 28) powers for a whole number of hops."""
        delayed = np.concatenate([self._history, samples])
        self._history = delayed[len(samples) :].copy()
        powers = np.empty((len(samples) // self._hop, BANDS))
        _filter(delayed, self._hop, self._smooth, self._lanes, powers)
        return powers


@kernel
def _filter(x: Array, hop: int, smooth: bool, lanes: Array, powers: Array) -> None:
    """All bands share the zeros (1 − q²)³, which are applied once; each band then has three pole pairs.

    Bands are the vectorised loop. Four samples pass per visit, so that a band's state is loaded and stored a
    quarter as often. One flat table with constant offsets lets the compiler prove the bands independent.
    """
    drive = np.empty(_STEP)
    for row in range(len(powers)):
        for start in range(row * hop, (row + 1) * hop, _STEP):
            for t in range(_STEP):
                n = np.uint64(start + t)
                near, far = x[n + np.uint64(4)], x[n + np.uint64(2)]
                drive[t] = x[n + np.uint64(6)] - x[n] + 3 * (far - near) + _BIAS
            drives = (drive[0], drive[1], drive[2], drive[3])
            for b in range(_LANES):
                s, p, c = b, _LOW_PASSES + b, _PAIRS + b
                u1, u2 = lanes[s], lanes[s + _LANES]
                v1, v2 = lanes[s + 2 * _LANES], lanes[s + 3 * _LANES]
                y1, y2 = lanes[s + 4 * _LANES], lanes[s + 5 * _LANES]
                p1, p2, p3 = lanes[p], lanes[p + _LANES], lanes[p + 2 * _LANES]
                pole = lanes[_POLE + b]
                for t in range(_STEP):
                    u1, u2 = drives[t] + lanes[c + _LANES] * u2 + lanes[c] * u1, u1
                    v1, v2 = u1 + lanes[c + 3 * _LANES] * v2 + lanes[c + 2 * _LANES] * v1, v1
                    y1, y2 = v1 + lanes[c + 5 * _LANES] * y2 + lanes[c + 4 * _LANES] * y1, y1
                    p1 = pole * p1 + y1 * y1
                    p2 = pole * p2 + p1
                    p3 = pole * p3 + p2
                lanes[s], lanes[s + _LANES] = u1, u2
                lanes[s + 2 * _LANES], lanes[s + 3 * _LANES] = v1, v2
                lanes[s + 4 * _LANES], lanes[s + 5 * _LANES] = y1, y2
                lanes[p], lanes[p + _LANES], lanes[p + 2 * _LANES] = p1, p2, p3
        for b in range(BANDS):
            powers[row, b] = lanes[_GAIN + b] * lanes[_LOW_PASSES + (2 if smooth else 0) * _LANES + b]
        if not smooth:  # With a pole of 1 the first low-pass is a running sum.
            for i in range(_LOW_PASSES, _PAIRS):
                lanes[i] = 0.0
