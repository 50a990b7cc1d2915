"""From the blocks' modulation to specific roughness, 50 times a second (clause 7.1.7)."""

import math

import numpy as np

from earful.audio.conditioning import MODEL_RATE_HZ
from earful.metrics.ecma.ear import BANDS
from earful.metrics.ecma.envelopes import BLOCK, HOP, modulation_spectra
from earful.metrics.ecma.lines import amplitudes
from earful.support.kernels import Array, kernel

#: Samples from one frame to the next.
FRAME = 960

_CALIBRATION = 0.0180685
_RISE, _FALL = math.exp(-0.02 / 0.0625), math.exp(-0.02 / 0.5)
_NOTHING = 1e-9  # The decay ends here, so that silence becomes exact zeros.


class Roughness:
    def __init__(self) -> None:
        self._ends = [0]
        self._amplitudes = np.zeros((1, BANDS))
        self._frames = 0
        self._state = np.zeros(BANDS)

    def hear(self, bands: Array, origin: int, end: int, last: bool) -> None:
        """Takes the blocks up to sample `end`, where the last one ends. Column 0 of `bands` is sample `origin`."""
        regular, final = range(self._ends[-1] + HOP, end + 1, HOP), range(end, end + bool(last and end % HOP))
        self._ends += [*regular, *final]
        runs = [range(run.start - BLOCK - origin, run.stop - BLOCK - origin, HOP) for run in (regular, final) if run]
        if runs:
            self._amplitudes = np.vstack([self._amplitudes, amplitudes(modulation_spectra(bands, runs))])

    def frames(self, last: bool) -> tuple[Array, Array]:
        """The new frames' times, and their (frames, bands) in asper per Bark_HMS.

        The curve up to a block needs the one after it.
        """
        from scipy.interpolate import PchipInterpolator

        if len(self._ends) < 3:
            return np.empty(0), np.empty((0, BANDS))
        samples = np.arange(self._frames * FRAME, self._ends[-1 if last else -2] + 1, FRAME)
        curve = np.maximum(PchipInterpolator(self._ends, self._amplitudes)(samples), 0)
        self._frames += len(samples)
        self._ends, self._amplitudes = self._ends[-3:], self._amplitudes[-3:]
        concentration = np.sqrt((curve**2).mean(axis=1)) / np.maximum(curve.mean(axis=1), 1e-300)
        exponent = 0.58449 + 0.37106 * (1 + np.tanh(1.6407 * (concentration - 2.5804))) / 2
        specific: Array = _CALIBRATION * curve ** exponent[:, None]
        _follow(specific, self._state)
        return samples / MODEL_RATE_HZ, specific


@kernel
def _follow(frames: Array, state: Array) -> None:
    """The time weighting of roughness (clause 7), in place: a low-pass that is quick upward and slow downward."""
    for j in range(len(frames)):
        for b in range(len(state)):
            value = frames[j, b] + (state[b] - frames[j, b]) * (_RISE if frames[j, b] >= state[b] else _FALL)
            frames[j, b] = state[b] = value if value > _NOTHING else 0.0
