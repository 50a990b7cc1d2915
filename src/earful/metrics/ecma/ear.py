"""The ear that all metrics share (clause 5): outer and middle ear, 53 gammatone bands, and basis loudness.

Band signals are single precision, in units of the reference pressure.
"""

import numpy as np

from earful.audio.checks import REFERENCE_PA
from earful.audio.conditioning import MODEL_RATE_HZ
from earful.hearing.constants import table
from earful.support.kernels import Array, kernel

BANDS = 53
BARK = np.arange(1, BANDS + 1) / 2
CENTRE_HZ = 81.9289 / 0.1618 * np.sinh(0.1618 * BARK)
WIDTH_HZ = np.hypot(81.9289, 0.1618 * CENTRE_HZ)
EPSILON = 1e-12
#: A block is this many hops long.
HOPS = 4

_FADE_IN = np.sin(np.pi * np.arange(240) / 480) ** 2
_CALIBRATION = 0.0211668 * 1.00132
_KNEES = 10 ** (np.arange(15, 86, 10) / 20)
_EXPONENT_STEPS = np.diff([1, 0.6602, 0.0864, 0.6384, 0.0328, 0.4068, 0.2082, 0.3994, 0.6434])

_LANES = 64  # The bands, padded to whole vectors.
_TILE, _STEP = 256, 4
# In silence the filters settle on a constant input, and not on denormal numbers. What comes of it counts as zero.
_BIAS, _NOTHING, _AT_REST = 1e-20, 1e-13, 1e-9

f32 = np.float32


def _gammatones() -> Array:
    """Each band's pole, as real and imaginary part, and its gain 2γ, with that of the pole as it is rounded."""
    pole = np.exp((-512 / 70 * WIDTH_HZ + 2j * np.pi * CENTRE_HZ) / MODEL_RATE_HZ).astype(np.complex64)
    r = abs(pole.astype(complex))
    gain = 2 * (1 - r) ** 5 / (r + 11 * r**2 + 11 * r**3 + r**4)
    return np.pad([pole.real, pole.imag, gain], [(0, 0), (0, _LANES - BANDS)]).astype(f32).ravel()


_GAMMATONES = _gammatones()


class Ear:
    def __init__(self, field: str) -> None:
        sections = table("ecma_ear_filter")
        coefficients = np.column_stack([sections[name] for name in ("b0", "b1", "b2", "a1", "a2")])
        self._sections = coefficients[sections[f"{field}_field"] == 1]
        self._section_state = np.zeros((len(self._sections), 2))
        self._band_state = np.zeros(10 * _LANES, f32)
        self._started = False

    def push(self, samples: Array, bands: Array, start: int) -> Array:
        """Writes the band signals of a multiple of 256 samples to `bands[:, start:]`.

        Returns the signal behind the middle ear.
        """
        drive = samples / REFERENCE_PA
        if not self._started:
            drive[: len(_FADE_IN)] *= _FADE_IN
            self._started = True
        _outer_ear(drive, self._sections, self._section_state)
        if max(drive.max(), -drive.min()) < _NOTHING and abs(self._band_state).max() < _AT_REST:
            bands[:, start:] = 0
        else:
            _split(drive.astype(f32), _GAMMATONES, self._band_state, bands.view(np.complex128), start)
        return drive


def basis_loudness(bands: Array, which: range, start: int, hop: int, count: int) -> Array:
    """(which, count) sone_HMS per Bark_HMS of `count` blocks, `hop` apart, of which the first begins at `start`."""
    power = np.empty((len(which), count))
    _half_wave_powers(bands[which.start : which.stop], start, hop, power)
    above_quiet = _compressed(np.sqrt(power)) - table("ecma_bands")["quiet_threshold"][which.start : which.stop, None]
    return np.asarray(np.maximum(above_quiet, 0))


def _compressed(pressure: Array) -> Array:
    """The compressive law Λ, of a 2-D array of effective pressures in units of the reference."""
    factors = np.log(1 + pressure * np.sqrt(pressure) * _KNEES[:, None, None] ** -1.5)
    exponent = (factors * (_EXPONENT_STEPS[:, None, None] / 1.5)).sum(axis=0)
    return np.asarray(_CALIBRATION * pressure * np.exp(exponent))


@kernel
def _outer_ear(samples: Array, sections: Array, state: Array) -> None:
    """The outer and middle ear (clause 5): second-order sections in a row, in transposed direct form II."""
    for n in range(len(samples)):
        x = samples[n]
        for s in range(len(sections)):
            y = sections[s, 0] * x + state[s, 0]
            state[s, 0] = sections[s, 1] * x + state[s, 1] - sections[s, 3] * y
            state[s, 1] = sections[s, 2] * x + _BIAS - sections[s, 4] * y
            x = y
        samples[n] = x + _BIAS


@kernel
def _split(x: Array, gammatones: Array, state: Array, rows: Array, start: int) -> None:
    """Five complex one-pole filters in a row respond with binomials in n, and n⁴ is a sum of those five.

    Bands are the vectorised loop, as in `filterbank`. A tile of their outputs is then turned into `rows`. These are the
    band signals seen as complex128, so that one assignment moves a run of four samples.
    """
    c, s, tile = gammatones.copy(), state.copy(), np.empty(_TILE * _LANES, f32)
    runs = tile.view(np.complex128)
    for first in range(0, len(x), _TILE):
        for n in range(0, _TILE, _STEP):
            drives = (x[first + n], x[first + n + 1], x[first + n + 2], x[first + n + 3])
            out = tile[n * _LANES :]
            for b in range(_LANES):
                p, q, gain = c[b], c[_LANES + b], c[2 * _LANES + b]
                x1, x2, x3 = s[b], s[_LANES + b], s[2 * _LANES + b]
                x4, x5 = s[3 * _LANES + b], s[4 * _LANES + b]
                y1, y2, y3 = s[5 * _LANES + b], s[6 * _LANES + b], s[7 * _LANES + b]
                y4, y5 = s[8 * _LANES + b], s[9 * _LANES + b]
                for t in range(_STEP):
                    x1, y1 = drives[t] + p * x1 - q * y1, p * y1 + q * x1
                    x2, y2 = x1 + p * x2 - q * y2, y1 + p * y2 + q * x2
                    x3, y3 = x2 + p * x3 - q * y3, y2 + p * y3 + q * x3
                    x4, y4 = x3 + p * x4 - q * y4, y3 + p * y4 + q * x4
                    x5, y5 = x4 + p * x5 - q * y5, y4 + p * y5 + q * x5
                    u = gain * (x1 - f32(15) * x2 + f32(50) * x3 - f32(60) * x4 + f32(24) * x5)
                    out[b * _STEP + t] = u if abs(u) > f32(_NOTHING) else f32(0)
                s[b], s[_LANES + b], s[2 * _LANES + b] = x1, x2, x3
                s[3 * _LANES + b], s[4 * _LANES + b] = x4, x5
                s[5 * _LANES + b], s[6 * _LANES + b], s[7 * _LANES + b] = y1, y2, y3
                s[8 * _LANES + b], s[9 * _LANES + b] = y4, y5
        for b in range(BANDS):
            row, column = rows[b, (start + first) // _STEP :], runs[b:]
            for n in range(_TILE // _STEP):
                row[n] = column[n * _LANES]
    for i in range(len(s)):
        state[i] = s[i]


@kernel
def _half_wave_powers(bands: Array, start: int, hop: int, power: Array) -> None:
    """The power 2/n Σ max(x, 0)² of each block (clause 5). Blocks overlap, so each hop is summed once."""
    energy = np.empty(power.shape[1] + HOPS - 1)
    for b in range(len(bands)):
        for j in range(len(energy)):
            u, total = bands[b, start + j * hop :], f32(0)
            for n in range(hop):
                total += max(u[n], f32(0)) ** 2
            energy[j] = total
        for i in range(power.shape[1]):
            power[b, i] = (energy[i] + energy[i + 1] + energy[i + 2] + energy[i + 3]) * (2 / (HOPS * hop))
