"""Test signals in pascals, and the synthetic scenes of `earful demo`."""

from pathlib import Path

import numpy as np
import soundfile

from earful.atomic import replacing
from earful.audio.checks import REFERENCE_PA
from earful.audio.conditioning import MODEL_RATE_HZ
from earful.kernels import Array


def at_level(signal: Array, level_db: float) -> Array:
    """The signal scaled to an unweighted level."""
    return np.asarray(signal * REFERENCE_PA * 10 ** (level_db / 20) / np.sqrt(np.mean(signal**2)))


def _time(duration_s: float, sample_rate: int) -> Array:
    return np.arange(round(duration_s * sample_rate)) / sample_rate


def tone(
    frequency_hz: float,
    level_db: float,
    duration_s: float = 1.0,
    sample_rate: int = MODEL_RATE_HZ,
    *,
    modulation_hz: float = 0.0,
    depth: float = 1.0,
    deviation_hz: float = 0.0,
) -> Array:
    """A sine from zero phase. At `modulation_hz` its amplitude varies by `depth` or, if given, its frequency."""
    t = _time(duration_s, sample_rate)
    carrier, modulation = 2 * np.pi * frequency_hz * t, 2 * np.pi * modulation_hz * t
    if deviation_hz:
        return at_level(np.sin(carrier + deviation_hz / modulation_hz * np.sin(modulation)), level_db)
    return at_level((1 + depth * np.cos(modulation)) * np.sin(carrier), level_db)


def noise(
    level_db: float,
    duration_s: float = 1.0,
    sample_rate: int = MODEL_RATE_HZ,
    *,
    low_hz: float = 20.0,
    high_hz: float = 20_000.0,
    slope_db: float = 0.0,
    seed: int = 0,
) -> Array:
    """Gaussian noise between two frequencies, whose density changes by `slope_db` per octave (−3 is pink)."""
    count = round(duration_s * sample_rate)
    frequency_hz = np.fft.rfftfreq(count, 1 / sample_rate)
    gain = 10 ** (slope_db / 20 * np.log2(np.maximum(frequency_hz, 1)))
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(count)) * gain
    return at_level(np.fft.irfft(spectrum * ((low_hz <= frequency_hz) & (frequency_hz <= high_hz)), count), level_db)


def write_sound(path: Path, samples: Array) -> None:
    """48 kHz sample values as a 24-bit file of the format that the extension names."""
    with replacing(path) as draft, draft.open("wb") as stream:
        soundfile.write(stream, samples, MODEL_RATE_HZ, "PCM_24", format=path.suffix[1:])


def demo_scenes(duration_s: float = 12.0) -> dict[str, Array]:
    """Three synthetic binaural scenes at 48 kHz, alike in A-weighted level and unlike in annoyance."""
    t = _time(duration_s, MODEL_RATE_HZ)

    def ambience(level_db: float, slope_db: float, seed: int) -> Array:
        return np.column_stack([noise(level_db, duration_s, slope_db=slope_db, seed=seed + ear) for ear in (0, 1)])

    def placed(source: Array, sideways: Array | float) -> Array:
        """At −1 on the left and 1 on the right, with 8 dB and 0.6 ms between the ears."""
        ears = [np.interp(t + 3e-4 * s * sideways, t, source) * 10 ** (0.2 * s * sideways) for s in (-1, 1)]
        return np.column_stack(ears)

    def swell(centre: float, width: float) -> Array:
        return np.asarray(np.exp(-(((t / duration_s - centre) / width) ** 2)))

    across = np.tanh(5 * (t / duration_s - 0.5))
    turns = 2 * np.pi * np.cumsum(1 - 0.04 * across) / MODEL_RATE_HZ
    rotors = sum(np.cos(k * pitch_hz * turns) / k**0.6 for pitch_hz in (78, 81) for k in range(1, 70))
    drone = at_level(np.asarray(rotors) * (0.1 + swell(0.5, 0.25)), 67)
    squeal = at_level(noise(60, duration_s, low_hz=6200, high_hz=7400, seed=7) * swell(0.7, 0.1), 61)
    joints = at_level(noise(60, duration_s, slope_db=-3, seed=8) * np.exp(-9 * (t * 2.5 % 1)) * swell(0.25, 0.2), 62)
    return {
        "drone-flyover": ambience(52, -4, 1) + placed(drone, across),
        "tram-braking": ambience(68, -5, 3) + placed(squeal, 0.7) + placed(joints, -0.3),
        "ventilation": ambience(71.5, -4.5, 5) + placed(tone(240, 56, duration_s), 0.0),
    }
