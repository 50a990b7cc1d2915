"""Roughness by Daniel and Weber (1997), with the upper slope at each component's own frequency."""

import math
from functools import cache

import numpy as np
import scipy.fft

from earful.audio.checks import REFERENCE_PA
from earful.hearing.constants import table
from earful.hearing.envelopes import ChannelStage
from earful.hearing.excitation import BARK, CHANNELS, Resolution
from earful.hearing.modulation import depths_and_correlations
from earful.hearing.thinning import thinned, thinning_gain
from earful.metrics.measurement import Sound, measure_series
from earful.stream.meter import Framer, Frames, Meter, Source
from earful.stream.metric import Quantity, SeriesMetric
from earful.stream.results import Series
from earful.stream.settings import Settings
from earful.support.kernels import Array, kernel

_FRAME, _BIN_HZ = 9600, 5
_MODULATION_BINS = 129
_CALIBRATION = 0.25 / 1.006197
_BATCH = 20
_LEAST_SIZE = 384
_SIZES = np.array([_LEAST_SIZE, 512, 640, 768, 1024, 1280, 1536, 2048, 2560, 3072, 4096, 6144, _FRAME])
_REAL_SIZES = np.array([768, 1024, 1536, 2048, 3072, 4096, 6144, _FRAME])
_RESOLUTION = Resolution(_SIZES, _REAL_SIZES, _MODULATION_BINS - 1, tail=0.01, folded_harmonics=16)


def roughness(pressure: Sound, sample_rate: float | None = None, *, skip: float = 0.0, specific: bool = True) -> Series:
    """Compute the roughness of 200 ms frames, which are 100 ms apart and stamped at their centres.

    The model has no form for a diffuse field.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals of shape (samples,) or (samples, channels).
    sample_rate : float, optional
        In hertz. A recording brings its own.
    skip : float
        The seconds at the start that count in no result.
    specific : bool
        Whether to keep the specific pattern of each frame.

    Returns
    -------
    Series
        In asper. The pattern has 47 channels, half a Bark apart.

    References
    ----------
    P. Daniel and R. Weber, Psychoacoustical roughness: implementation of an optimized model, Acustica 83, 1997.

    Examples
    --------
    >>> round(earful.roughness(tone(1000, 60, modulation_hz=70), 48000).mean, 2)
    1.0
    """
    return measure_series(ROUGHNESS, pressure, sample_rate, skip=skip, specific=specific)


class RoughnessMetric(SeriesMetric):
    name, model = "roughness", "Daniel & Weber 1997"
    description = "How rough the sound is, from fast modulation (strongest near 70 Hz)"
    quantity = Quantity(name, "roughness", "R", "asper", BARK, mapped=True)

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [RoughnessMeter(settings.specific)]


ROUGHNESS = RoughnessMetric()


class RoughnessMeter(Meter):
    title = "roughness"
    shortest_s = 0.2
    delay_s = 0.1
    cost_ms = 2.0

    def __init__(self, specific: bool) -> None:
        self._specific = specific
        self._framer = Framer(_FRAME, _FRAME // 2, np.float32)

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        starts_s, frames = self._framer.push(samples)
        pattern, out_of_range = np.empty((len(frames), CHANNELS)), np.zeros(len(frames), np.bool_)
        for first in range(0, len(frames), _BATCH):
            batch = slice(first, first + _BATCH)
            pattern[batch] = _specific_roughness(*_modulation(frames[batch], out_of_range[batch]))
        specific = pattern if self._specific else None
        return {ROUGHNESS.name: Frames(starts_s + self.delay_s, 0.5 * pattern.sum(axis=1), specific, out_of_range)}


@cache
def _channel_stage() -> ChannelStage:
    phase = 2 * np.pi * np.arange(_FRAME) / _FRAME
    blackman = 0.42 - 0.5 * np.cos(phase) + 0.08 * np.cos(2 * phase)
    return ChannelStage(blackman * math.sqrt(2) / (REFERENCE_PA * 0.42 * _FRAME), "free_field_db", _RESOLUTION)


@cache
def _band_pass(size: int) -> Array:
    """Each channel's weights for the real and imaginary parts of the envelope's bins, with Parseval's √2.

    They also undo the droop from thinning an envelope of `size` samples.
    """
    gain = thinning_gain(size, _LEAST_SIZE, _MODULATION_BINS)
    return np.repeat(math.sqrt(2) * _modulation_weights() * gain[0] / gain, 2, axis=1).astype(np.float32)


@cache
def _modulation_weights() -> Array:
    """Each channel's H(f) at the envelope's bins."""
    curves = table("roughness_modulation_weights")
    weights = np.zeros((CHANNELS, _MODULATION_BINS), np.float32)
    for i in range(1, CHANNELS + 1):
        points = (curves["first_channel"] <= i) & (i <= curves["last_channel"])
        bins = np.arange(2, 71 if i <= 4 else 100 if i <= 15 else _MODULATION_BINS)
        weights[i - 1, bins] = np.interp(bins * _BIN_HZ, curves["modulation_hz"][points], curves["weight"][points])
    return weights


def _modulation(frames: Array, out_of_range: Array) -> tuple[Array, Array]:
    """Depths and correlations of the band-passed envelopes. They follow from the spectra by Parseval."""
    modulation = np.zeros((len(frames), CHANNELS, 2 * _MODULATION_BINS), np.float32)
    mean = np.zeros((len(frames), CHANNELS))
    for rows, envelopes in _channel_stage().envelopes(frames, out_of_range):
        spectra = scipy.fft.rfft(thinned(envelopes, _LEAST_SIZE)).view(np.float32)
        _weigh(spectra, rows, _band_pass(envelopes.shape[1]), modulation, mean)
    return depths_and_correlations(modulation, mean)


@kernel
def _weigh(spectra: Array, rows: Array, band_pass: Array, modulation: Array, mean: Array) -> None:
    """Put each envelope's mean, and its spectrum times its channel's H(f), in the place of its frame and channel."""
    for line in range(len(rows)):
        frame, channel = divmod(rows[line], CHANNELS)
        mean[frame, channel] = spectra[line, 0]
        for k in range(2 * _MODULATION_BINS):
            modulation[frame, channel, k] = spectra[line, k] * band_pass[channel, k]


def _specific_roughness(depth: Array, correlation: Array) -> Array:
    r = np.ones((len(depth), CHANNELS + 2))  # A missing neighbour correlates fully.
    r[:, 2:-2] = correlation
    weight = 2 * _CALIBRATION * table("channel_weights")["roughness"]
    return np.asarray(weight * (np.minimum(depth, 1) * r[:, :-2] * r[:, 2:]) ** 2)
