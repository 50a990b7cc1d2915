"""The third-octave filter bank of ISO 532-1: 28 bands from 25 Hz to 12.5 kHz, at 48 kHz."""

import numpy as np

from earful.audio.conditioning import MODEL_RATE_HZ
from earful.hearing.constants import table
from earful.support.kernels import Array, kernel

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


def _coefficients(pole: Array, gain: Array) -> Array:
    """The kernel's flat table: six rows of feedback, the low-passes' pole and the output's gain."""
    rows = np.array([*_FEEDBACK, pole, gain])
    return np.pad(rows, ((0, 0), (0, _LANES - BANDS)), mode="edge").ravel()


_SMOOTHING = _coefficients(_SMOOTHING_POLE, _TABLE["gain"] ** 2 * (1 - _SMOOTHING_POLE) ** 3)


class FilterBank:
    """Band powers in Pa², one row for every `hop` samples, where `hop` is a multiple of 4.

    With `smooth`, a row is the output of the standard's three low-passes at the first sample of its hop.
    Otherwise it is the mean square over the hop.
    """

    def __init__(self, hop: int, *, smooth: bool) -> None:
        self._hop, self._smooth = hop, smooth
        self._coefficients = _SMOOTHING if smooth else _coefficients(np.ones(BANDS), _TABLE["gain"] ** 2 / hop)
        self._state = np.zeros(9 * _LANES)
        # The kernel reports at the end of each hop; a delay of hop − 1 moves that to the first sample.
        self._history = np.zeros(_ZEROS + (hop - 1 if smooth else 0))

    def push(self, samples: Array) -> Array:
        """(hops, 28) powers for a whole number of hops."""
        delayed = np.concatenate([self._history, samples])
        self._history = delayed[len(samples) :].copy()
        powers = np.empty((len(samples) // self._hop, BANDS))
        _filter(delayed, self._hop, self._smooth, self._coefficients, self._state, powers)
        return powers


@kernel
def _filter(x: Array, hop: int, smooth: bool, coefficients: Array, state: Array, powers: Array) -> None:
    """All bands share the zeros (1 − q²)³, which are applied once; each band then has three pole pairs.

    Bands are the vectorised loop. Four samples pass per visit, so that a band's state is loaded and stored a
    quarter as often. The flat arrays with constant offsets let the compiler prove the bands independent.
    """
    drive = np.empty(_STEP)
    c, s = coefficients.copy(), state.copy()
    for row in range(len(powers)):
        for start in range(row * hop, (row + 1) * hop, _STEP):
            for t in range(_STEP):
                n = np.uint64(start + t)
                near, far = x[n + np.uint64(4)], x[n + np.uint64(2)]
                drive[t] = x[n + np.uint64(6)] - x[n] + 3 * (far - near) + _BIAS
            drives = (drive[0], drive[1], drive[2], drive[3])
            for b in range(_LANES):
                u1, u2 = s[b], s[_LANES + b]
                v1, v2 = s[2 * _LANES + b], s[3 * _LANES + b]
                y1, y2 = s[4 * _LANES + b], s[5 * _LANES + b]
                p1, p2, p3 = s[6 * _LANES + b], s[7 * _LANES + b], s[8 * _LANES + b]
                pole = c[6 * _LANES + b]
                for t in range(_STEP):
                    u1, u2 = drives[t] + c[_LANES + b] * u2 + c[b] * u1, u1
                    v1, v2 = u1 + c[3 * _LANES + b] * v2 + c[2 * _LANES + b] * v1, v1
                    y1, y2 = v1 + c[5 * _LANES + b] * y2 + c[4 * _LANES + b] * y1, y1
                    p1 = pole * p1 + y1 * y1
                    p2 = pole * p2 + p1
                    p3 = pole * p3 + p2
                s[b], s[_LANES + b] = u1, u2
                s[2 * _LANES + b], s[3 * _LANES + b] = v1, v2
                s[4 * _LANES + b], s[5 * _LANES + b] = y1, y2
                s[6 * _LANES + b], s[7 * _LANES + b], s[8 * _LANES + b] = p1, p2, p3
        for b in range(BANDS):
            powers[row, b] = c[7 * _LANES + b] * s[(8 if smooth else 6) * _LANES + b]
        if not smooth:  # With a pole of 1 the first low-pass is a running sum.
            for i in range(6 * _LANES, 9 * _LANES):
                s[i] = 0.0
    for i in range(len(s)):
        state[i] = s[i]
