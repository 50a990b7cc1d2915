"""Test signals in pascals."""

from pathlib import Path

import numpy as np
import soundfile

from earful.audio.checks import REFERENCE_PA
from earful.audio.conditioning import MODEL_RATE_HZ
from earful.support.atomic import replacing
from earful.support.kernels import Array


def at_level(signal: Array, level_db: float) -> Array:
    """Scale a signal to a level.

    Parameters
    ----------
    signal : array
        Samples of any scale.
    level_db : float
        The unweighted level, in dB re 20 µPa.

    Returns
    -------
    array
        Pascals.

    Examples
    --------
    >>> round(float(earful.signals.at_level(np.ones(10), 94)[0]), 2)
    1.0
    """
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
    """Make a sine that starts from zero phase, steady or modulated.

    Parameters
    ----------
    frequency_hz : float
        The frequency of the sine.
    level_db : float
        The unweighted level, in dB re 20 µPa.
    duration_s : float
        In seconds.
    sample_rate : int
        In hertz.
    modulation_hz : float
        How often the amplitude or the frequency varies.
    depth : float
        By what share the amplitude varies.
    deviation_hz : float
        By how much the frequency varies. With it, the amplitude is steady.

    Returns
    -------
    array
        Pascals.

    Examples
    --------
    >>> earful.signals.tone(1000, 60, 0.5, modulation_hz=70).shape
    (24000,)
    """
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
    """Make Gaussian noise.

    Parameters
    ----------
    level_db : float
        The unweighted level, in dB re 20 µPa.
    duration_s : float
        In seconds.
    sample_rate : int
        In hertz.
    low_hz, high_hz : float
        The ends of its band.
    slope_db : float
        The change of its density per octave: 0 is white, and −3 is pink.
    seed : int
        Each seed gives another noise.

    Returns
    -------
    array
        Pascals.

    Examples
    --------
    >>> round(earful.level(earful.signals.noise(70), 48000, weighting="Z").leq)
    70
    """
    count = round(duration_s * sample_rate)
    frequency_hz = np.fft.rfftfreq(count, 1 / sample_rate)
    gain = 10 ** (slope_db / 20 * np.log2(np.maximum(frequency_hz, 1)))
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(count)) * gain
    return at_level(np.fft.irfft(spectrum * ((low_hz <= frequency_hz) & (frequency_hz <= high_hz)), count), level_db)


def write_sound(path: Path, samples: Array, sample_rate: int = MODEL_RATE_HZ) -> None:
    """Write sample values as a 24-bit file of the format that the extension names."""
    with replacing(path) as draft, draft.open("wb") as stream:
        soundfile.write(stream, samples, sample_rate, "PCM_24", format=path.suffix[1:])
