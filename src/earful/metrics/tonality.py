"""Tonality by Aures (1985). Tones above 5 kHz are outside the model and are not detected."""

import math

import numpy as np
import scipy.fft

from earful.audio.checks import REFERENCE_PA
from earful.hearing.filterbank import FilterBank
from earful.metrics import tonal_components as tonal
from earful.metrics.loudness import core_loudness, spread
from earful.metrics.measurement import Sound, measure_series
from earful.stream.meter import Framer, Frames, Meter, Source
from earful.stream.metric import Quantity, SeriesMetric
from earful.stream.results import Series
from earful.stream.settings import Settings
from earful.support.kernels import Array

_FRAME = 12_000
_CALIBRATION = 1.1055
_BATCH = 8
_WINDOW = np.hanning(_FRAME)
_POWER_PER_SQUARE = 2 / (REFERENCE_PA * _WINDOW.sum()) ** 2
_NOISE_BINS = float(_FRAME * (_WINDOW**2).sum() / _WINDOW.sum() ** 2)
_FLOOR = 1e-89
_BARK = tonal.bark_of(np.arange(_FRAME // 2 + 1) * tonal.BIN_HZ)


def tonality(pressure: Sound, sample_rate: float | None = None, *, field: str = "free", skip: float = 0.0) -> Series:
    """Compute the tonality of 250 ms frames, which are 125 ms apart and stamped at their centres.

    Tones above 5 kHz are outside the model, and are not detected.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals of shape (samples,) or (samples, channels).
    sample_rate : float, optional
        In hertz. A recording brings its own.
    field : {"free", "diffuse"}
        The sound field in which the microphone stood.
    skip : float
        The seconds at the start that count in no result.

    Returns
    -------
    Series
        In t.u. The model has no specific pattern.

    References
    ----------
    W. Aures, Berechnungsverfahren für den sensorischen Wohlklang beliebiger Schallsignale, Acustica 59, 1985.

    Examples
    --------
    >>> round(earful.tonality(tone(1000, 60), 48000).mean, 2)
    1.0
    """
    return measure_series(TONALITY, pressure, sample_rate, field=field, skip=skip)


class TonalityMetric(SeriesMetric):
    name, model = "tonality", "Aures 1985"
    description = "How much of the sound is heard as tones"
    quantity = Quantity(name, "tonality", "K", "t.u.")
    remark = "Aures tonality does not detect tones above 5 kHz."

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [TonalityMeter(settings.field)]


TONALITY = TonalityMetric()


class TonalityMeter(Meter):
    title = "tonality"
    shortest_s = 0.25
    delay_s = 0.125
    cost_ms = 3.0

    def __init__(self, field: str) -> None:
        self._field = field
        self._framer = Framer(_FRAME, _FRAME // 2)

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        starts_s, frames = self._framer.push(samples)
        values, out_of_range = np.zeros(len(frames)), np.zeros(len(frames), np.bool_)
        for first in range(0, len(frames), _BATCH):
            batch = slice(first, first + _BATCH)
            if frames[batch].any():  # Digital silence has no tones to seek.
                self._measure(frames[batch] * _WINDOW, values[batch], out_of_range[batch])
        return {TONALITY.name: Frames(starts_s + self.delay_s, values, None, out_of_range)}

    def _measure(self, windowed: Array, values: Array, out_of_range: Array) -> None:
        spectra = scipy.fft.rfft(windowed)
        power = np.maximum((spectra.real**2 + spectra.imag**2) * _POWER_PER_SQUARE, _FLOOR)
        rest, weight = _tonal_weights(power)
        if len(tonal_frames := np.flatnonzero(weight)):
            atonal = scipy.fft.irfft(spectra[tonal_frames] * np.sqrt(rest[tonal_frames] / power[tonal_frames]))
            whole, out_of_range[tonal_frames] = _stationary_loudness(windowed[tonal_frames], self._field)
            without, _ = _stationary_loudness(atonal, self._field)
            share = 1 - np.divide(without, whole, out=np.ones(len(whole)), where=whole > without)
            values[tonal_frames] = _CALIBRATION * weight[tonal_frames] ** 0.29 * share**0.79


def _tonal_weights(power: Array) -> tuple[Array, Array]:
    """The spectra without their components, and each frame's tonal weighting."""
    smoothed = power.copy()
    smoothed[:, 1:-1] = (power[:, :-2] + power[:, 1:-1] + power[:, 2:]) / 3
    level, smoothed_level = 10 * np.log10(power), 10 * np.log10(smoothed)
    rest, weight = power.copy(), np.zeros(len(power))
    components = np.empty((tonal.MOST_COMPONENTS, 4))
    for frame in range(len(power)):
        if count := tonal.extract(level[frame], smoothed_level[frame], _BARK, _NOISE_BINS, components, rest[frame]):
            weight[frame] = _tonal_weight(components[:count], rest[frame])
    return rest, weight


def _tonal_weight(components: Array, rest: Array) -> float:
    frequency_hz, level_db, width_hz, window_width_hz = components.T
    half_width_hz = np.sqrt(np.maximum(0, width_hz**2 - window_width_hz**2)) / 2
    width_bark = tonal.bark_of(frequency_hz + half_width_hz) - tonal.bark_of(frequency_hz - half_width_hz)
    by_width = (0.13 / (0.13 + width_bark)) ** (1 / 0.29)
    by_frequency = (1 + 0.2 * (frequency_hz / 700 + 700 / frequency_hz) ** 2) ** -0.5
    by_excess = 1 - np.exp(-_level_excess(frequency_hz, level_db, rest) / 15)
    return math.hypot(*(by_width * by_frequency * by_excess))


def _level_excess(frequency_hz: Array, level_db: Array, rest: Array) -> Array:
    """How far each component stands above the others' excitation, the noise around it and the threshold."""
    z, khz = tonal.bark_of(frequency_hz), frequency_hz / 1000
    above = z[:, None] - z
    excitation_db = level_db + above * np.where(above > 0, -24 - 230 / frequency_hz + 0.2 * level_db, 27)
    others = np.where(above != 0, 10 ** (excitation_db / 20), 0).sum(axis=1) ** 2
    threshold_db = 3.64 * khz**-0.8 - 6.5 * np.exp(-0.6 * (khz - 3.3) ** 2) + 0.001 * khz**4
    noise = tonal.noise_around(frequency_hz / tonal.BIN_HZ, z, rest, _BARK)
    return np.asarray(np.maximum(0, level_db - 10 * np.log10(others + noise + 10 ** (threshold_db / 10))))


def _stationary_loudness(frames: Array, field: str) -> tuple[Array, Array]:
    """Of each frame on its own, less its first twentieth."""
    powers = [FilterBank(_FRAME // 20, smooth=False).push(frame)[1:].mean(axis=0) for frame in frames]
    core, out_of_range = core_loudness(np.array(powers), field)
    return spread(core, pattern_every=0)[0], out_of_range
