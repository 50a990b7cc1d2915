"""Fluctuation strength by Osses, García and Kohlrausch (2016)."""

import math
from functools import lru_cache

import numpy as np

from earful.audio.conditioning import MODEL_RATE_HZ
from earful.hearing.constants import table
from earful.hearing.envelopes import ChannelStage
from earful.hearing.excitation import BARK, CHANNELS, Resolution
from earful.hearing.modulation import depths_and_correlations
from earful.metrics.measurement import Sound, measure_series
from earful.stream.intervals import Summary
from earful.stream.meter import Framer, Frames, Meter, Source
from earful.stream.metric import Findings, Flag, Quantity, SeriesMetric
from earful.stream.results import Series
from earful.stream.settings import Settings
from earful.support.kernels import Array, kernel

SHORT = Flag("short_for_fluctuation", "Under 2 s of sound: fluctuation strength is biased, and depends on phase.")

_FRAME_S, _HOP_S, _RAMP_S = 2.0, 0.2, 0.05
_CALIBRATION = 0.498
_BATCH = 4  # Frames at a time. SciPy transforms four at once, and more would not stay in cache.
# The model's spectrum gives a sinusoid of 1 Pa amplitude the level 91 dB. Its bin holds half of the amplitude.
_SPECTRUM_GAIN = 10 ** ((91 + 6) / 20)

# Butterworth filters that are 17.5 dB down at 0.5 Hz (order 2) and 14 dB down at 20 Hz (order 4).
HIGH_PASS_HZ = 0.5 * (10**1.75 - 1) ** (1 / 4)
LOW_PASS_HZ = 20 * (10**1.4 - 1) ** (-1 / 8)

# The band-pass runs on this many steps per frame, 128 a second or more. With fewer than four samples to a
# step, pooling would droop less than the band-pass allows for.
_STEPS = 256
_SIZES = _STEPS * np.array([4, 6, 8, 12, 16, 20, 24, 32, 40, 48, 64, 80, 96, 128, 192, 256])
_REAL_SIZES = _STEPS * np.array([8, 16, 32, 48, 64, 128, 256])
_MODULATION_HZ = 60  # The band-pass is 52 dB down here.
_TAIL = 6e-3


def fluctuation_strength(
    pressure: Sound, sample_rate: float | None = None, *, skip: float = 0.0, specific: bool = True
) -> Series:
    """Compute the fluctuation strength of 2 s frames, which are 0.2 s apart and stamped at their centres.

    A signal under 2 s is one shorter frame, which is biased and flagged.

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
        In vacil. The pattern has 47 channels, half a Bark apart, and can be negative.

    References
    ----------
    A. Osses, R. García and A. Kohlrausch, Modelling the sensation of fluctuation strength, 2016.

    Examples
    --------
    >>> round(earful.fluctuation_strength(tone(1000, 60, 4, modulation_hz=4), 48000).mean, 1)
    1.0
    """
    return measure_series(FLUCTUATION, pressure, sample_rate, skip=skip, specific=specific)


class FluctuationMetric(SeriesMetric):
    name, other_names, model = "fluctuation", ("fluctuation_strength",), "Osses et al. 2016"
    description = "How much the sound throbs, from slow modulation (strongest near 4 Hz)"
    quantity = Quantity(name, "fluctuation", "F", "vacil", BARK)
    flags = (SHORT,)

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [FluctuationMeter(settings.specific)]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        super().summarize(summary, settings, found)
        if summary.heard_s < _FRAME_S:
            found.flags.add(SHORT)


FLUCTUATION = FluctuationMetric()


class FluctuationMeter(Meter):
    title = "fluctuation strength"
    shortest_s = 2 * _RAMP_S
    delay_s = _FRAME_S / 2
    cost_ms = 5.0

    def __init__(self, specific: bool) -> None:
        self._specific = specific
        self._framer = Framer(round(_FRAME_S * MODEL_RATE_HZ), round(_HOP_S * MODEL_RATE_HZ), np.float32)

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        starts_s, frames = self._framer.push(samples)
        if last and not self._framer.count:
            starts_s, frames = np.zeros(1), self._framer.held[None]
        pattern, out_of_range = np.empty((len(frames), CHANNELS)), np.zeros(len(frames), np.bool_)
        for first in range(0, len(frames), _BATCH):
            batch = slice(first, first + _BATCH)
            pattern[batch] = _specific_fluctuation(*_modulation(frames[batch], out_of_range[batch]))
        time = starts_s + frames.shape[1] / 2 / MODEL_RATE_HZ
        total = np.maximum(0.5 * pattern.sum(axis=1), 0)
        return {FLUCTUATION.name: Frames(time, total, pattern if self._specific else None, out_of_range)}


@lru_cache(maxsize=4)
def _channel_stage(length: int) -> ChannelStage:
    ramp = round(_RAMP_S * MODEL_RATE_HZ)
    rise = np.sin(np.pi / 2 * np.arange(ramp + 1) / ramp) ** 2
    window = np.full(length, _SPECTRUM_GAIN / length)
    window[:ramp] *= rise[1:]
    window[-ramp:] *= rise[-2::-1]
    sizes, real_sizes = (np.append(usual[usual < length], length) for usual in (_SIZES, _REAL_SIZES))
    modulation_bins = math.ceil(_MODULATION_HZ * length / MODEL_RATE_HZ)
    resolution = Resolution(sizes, real_sizes, modulation_bins, _TAIL, folded_harmonics=4, narrow=True)
    return ChannelStage(window, "flat_db", resolution)


@lru_cache(maxsize=4)
def _band_pass(length: int) -> tuple[Array, Array]:
    """The band-pass as three damped oscillations: each one's factor per step, and its weight in the output.

    The impulse response is a sum of exponentials, so sampling it keeps the start-up transient that the model
    includes. The weights also undo the droop of the triangular pooling.
    """
    high = 2 * np.pi * HIGH_PASS_HZ * np.exp(1j * np.pi * np.array([3 / 4]))
    low = 2 * np.pi * LOW_PASS_HZ * np.exp(1j * np.pi * np.array([5 / 8, 7 / 8]))
    poles = np.concatenate([high, low])
    every = np.concatenate([poles, poles.conj()])
    residues = np.array([abs(low[0]) ** 4 * p**2 / np.prod(p - every[every != p]) for p in poles])
    step_s = length / MODEL_RATE_HZ / _STEPS
    half = poles * step_s / 2
    return np.exp(2 * half), 2 * step_s * residues * (half / np.sinh(half)) ** 2


def _modulation(frames: Array, out_of_range: Array) -> tuple[Array, Array]:
    count, length = frames.shape
    pooled, mean = np.zeros((count, CHANNELS, _STEPS + 1), np.float32), np.zeros((count, CHANNELS))
    for rows, envelopes in _channel_stage(length).envelopes(frames, out_of_range):
        _pool(envelopes, rows, length, pooled, mean)
    _filter(pooled, *_band_pass(length))
    return depths_and_correlations(pooled, mean)


@kernel
def _pool(envelopes: Array, rows: Array, length: int, pooled: Array, mean: Array) -> None:
    """Each envelope's mean, and triangular means of the rest around the 257 edges of the steps.

    Plain means of each step would alias roughness into the band.
    """
    size = envelopes.shape[1]
    per_sample = np.float32(_STEPS / size)
    for line in range(len(rows)):
        frame, channel = divmod(rows[line], CHANNELS)
        total = 0.0
        for n in range(size):
            total += envelopes[line, n]
        level = mean[frame, channel] = np.float32(total / size)
        carried, end = np.float32(0), 0
        for step in range(_STEPS):
            start, end = end, ((step + 1) * size + _STEPS - 1) // _STEPS
            whole = moment = np.float32(0)
            for n in range(end - start):
                value = envelopes[line, np.uint64(start + n)] - level
                whole += value
                moment += value * np.float32(np.int32(n))
            rising = (moment + whole * np.float32((start * _STEPS - step * size) / _STEPS)) * per_sample
            pooled[frame, channel, step] = (carried + whole - rising) * per_sample
            carried = rising
        # The envelope is periodic. The part of its first sample that lies before the first at 48 kHz ends the frame.
        early = (envelopes[line, 0] - level) * (1 - size / length) / 2
        pooled[frame, channel, 0] -= early * per_sample
        pooled[frame, channel, _STEPS] = (carried + early) * per_sample


@kernel
def _filter(pooled: Array, factors: Array, weights: Array) -> None:
    """The band-pass, forwards from rest and in place. Channels are the vectorised loop.

    The output is in the basis of `depths_and_correlations`, with the trapezium rule for the mean square.
    """
    lanes = CHANNELS + 1
    drive = np.zeros((_STEPS + 1, lanes), np.float32)
    for frame in range(len(pooled)):
        for i in range(CHANNELS):
            for step in range(_STEPS + 1):
                drive[step, i] = pooled[frame, i, step]
        real, imaginary, offset = np.zeros((3, lanes)), np.zeros((3, lanes)), np.zeros(lanes)
        output = np.zeros((_STEPS + 1, lanes))
        for step in range(_STEPS + 1):
            for mode in range(3):
                factor, weight = factors[mode], weights[mode]
                for i in range(lanes):
                    x, y = real[mode, i], imaginary[mode, i]
                    x, y = factor.real * x - factor.imag * y, factor.imag * x + factor.real * y
                    output[step, i] += weight.real * x - weight.imag * y
                    real[mode, i], imaginary[mode, i] = x + drive[step, i], y
            for i in range(lanes):
                offset[i] += (0.5 if step == _STEPS else 1.0) * output[step, i] / _STEPS
        for i in range(CHANNELS):
            pooled[frame, i, 0] = offset[i]
            for step in range(1, _STEPS + 1):
                pooled[frame, i, step] = (output[step, i] - offset[i]) / math.sqrt(_STEPS)
            pooled[frame, i, _STEPS] *= math.sqrt(0.5)


def _specific_fluctuation(depth: Array, correlation: Array) -> Array:
    m = np.where(depth <= 0.7, depth, np.minimum(1, 0.7 + 0.3 * (depth - 0.7)))
    r = np.empty((len(depth), CHANNELS + 2))  # r[:, i + 1] is the model's r_i, for i from −1 to 47.
    r[:, 2:-2] = correlation
    r[:, :2] = 2 * r[:, 3:5] - r[:, 4:6]
    r[:, -2:] = r[:, -3:-2] + (r[:, -3:-2] - r[:, -4:-3]) * [1, 2]
    k = r[:, :-2] * r[:, 2:]
    return np.asarray(_CALIBRATION * table("channel_weights")["fluctuation"] * (m * abs(k)) ** 1.7 * np.sign(k))
