"""What only two ears can tell: their difference in level, their difference in time, and their coherence."""

import numpy as np
import scipy.fft

from earful.audio.checks import REFERENCE_PA
from earful.audio.conditioning import MODEL_RATE_HZ
from earful.metrics.levels import weighting_gain
from earful.stream.intervals import Summary
from earful.stream.meter import Framer, Frames, Meter, Source
from earful.stream.metric import Column, Findings, Metric
from earful.stream.settings import Settings
from earful.support.kernels import Array

#: Where the ears follow the phase.
PHASE_BAND_HZ = (200, 1500)
#: Sound takes under a millisecond to go round the head.
LAGS_S = np.linspace(-0.001, 0.001, 201)

_FRAME = 2400
_WINDOW = np.hanning(_FRAME + 1)[:-1]
_FREQUENCY_HZ = scipy.fft.rfftfreq(_FRAME, 1 / MODEL_RATE_HZ)
_IN_BAND = (PHASE_BAND_HZ[0] <= _FREQUENCY_HZ) & (PHASE_BAND_HZ[1] >= _FREQUENCY_HZ)
# From a frame's squared spectrum to A-weighted power, relative to the reference pressure.
_A_WEIGHTS = weighting_gain("A", _FREQUENCY_HZ) ** 2 * 2 / (_FRAME * (_WINDOW**2).sum() * REFERENCE_PA**2)
# A frame has each ear's A-weighted power, each ear's power in the band, and the band's cross-spectrum.
_WEIGHTED, _BAND, _CROSS = slice(0, 2), slice(2, 4), slice(4, None)


def delay_and_coherence(frequency_hz: Array, cross_spectrum: Array, powers: Array) -> tuple[float, float]:
    """The lag in ms at which the ears' normalised cross-correlation peaks, without its sign, and that peak.

    Between incoherent ears the peak lies anywhere, so the lag counts only as far as they are coherent.
    """
    correlation = (np.exp(2j * np.pi * LAGS_S[:, None] * frequency_hz) * cross_spectrum).real.sum(axis=1)
    coherence = float(correlation.max() / np.sqrt(powers.prod() + 1e-60))
    return float(1000 * abs(LAGS_S[correlation.argmax()]) * max(0, coherence)), coherence


class InterauralMeter(Meter):
    """Frames of 50 ms that overlap by half. One ear alone gives no series."""

    title = "the interaural measures"
    shortest_s = _FRAME / MODEL_RATE_HZ
    delay_s = _FRAME / MODEL_RATE_HZ / 2
    cost_ms = 0.4

    def __init__(self) -> None:
        self._framer = Framer(_FRAME, _FRAME // 2)

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        starts_s, frames = self._framer.push(samples)
        spectra = scipy.fft.rfft(frames * _WINDOW)
        self._time, self._band = starts_s + self.delay_s, spectra[:, _IN_BAND]
        self._weighted = ((spectra.real**2 + spectra.imag**2) * _A_WEIGHTS).sum(axis=1)
        return {}

    def with_other_ear(self, other: Meter) -> dict[str, Frames]:
        assert isinstance(other, InterauralMeter)
        in_band = [(abs(ear._band) ** 2).sum(axis=1) for ear in (self, other)]
        cross = self._band * other._band.conj()
        values = np.column_stack([self._weighted, other._weighted, *in_band, cross.real, cross.imag])
        return {INTERAURAL.name: Frames(self._time, values)}


class InterauralMetric(Metric):
    """Both rows of a pair have the same values. Differences have no sign, since left and right annoy alike."""

    name, model = "interaural", "cross-correlation from 200 to 1500 Hz"
    description = "How the two ears of a binaural recording differ"

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [InterauralMeter()]

    def columns(self, settings: Settings) -> list[Column]:
        return [
            Column("interaural_level_difference_db", "ILD", "dB", 1, shown=True, two_ears=True, place=1).described(
                "The difference between the ears' A-weighted levels, without its sign"
            ),
            Column("interaural_time_difference_ms", "ITD", "ms", shown=True, two_ears=True, place=1).described(
                "The delay between the ears, without its sign, times their coherence"
            ),
            Column("interaural_coherence", "coherence", shown=True, two_ears=True, place=1).described(
                "The peak of the ears' normalised cross-correlation: 1 if they are alike"
            ),
        ]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        if self.name not in summary.tallies:
            return
        mean = summary.tallies[self.name].mean
        left_db, right_db = 10 * np.log10(np.maximum(mean[_WEIGHTED], 1))  # An ear below 0 dB hears nothing.
        real, imaginary = mean[_CROSS].reshape(2, -1)
        delay_ms, coherence = delay_and_coherence(_FREQUENCY_HZ[_IN_BAND], real + 1j * imaginary, mean[_BAND])
        for column, value in zip(self.columns(settings), (abs(left_db - right_db), delay_ms, coherence), strict=True):
            found.cells[column.name] = float(value)


INTERAURAL = InterauralMetric()
