"""Random sounds of many kinds, each fixed by its seed."""

import numpy as np

from earful.audio.signals import at_level

FS = 48000


def _log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _shaped_noise(rng, t, gain):
    frequency = np.maximum(np.fft.rfftfreq(len(t), 1 / FS), 1)
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(len(t))) * gain(frequency), len(t))


def _sine(rng, t, frequency):
    return np.sin(2 * np.pi * frequency * t + rng.uniform(0, 2 * np.pi))


def noise(rng, t):
    tilt = rng.uniform(-1.2, 0.3)
    return _shaped_noise(rng, t, lambda f: f**tilt * (f > 15))


def band(rng, t):
    low = _log_uniform(rng, 30, 10000)
    high = low * (1 + _log_uniform(rng, 0.03, 3)) + 10
    return _shaped_noise(rng, t, lambda f: (low < f) & (f < high))


def tone(rng, t):
    return _sine(rng, t, _log_uniform(rng, 30, 14000))


def tones(rng, t):
    return sum(rng.uniform(0.1, 1) * tone(rng, t) for _ in range(rng.integers(2, 7)))


def fm(rng, t):
    carrier, rate = _log_uniform(rng, 200, 8000), _log_uniform(rng, 1, 200)
    return np.sin(2 * np.pi * carrier * t + carrier * rng.uniform(0.01, 0.5) / rate * _sine(rng, t, rate))


def harmonics(rng, t):
    pitch, tilt, aligned = _log_uniform(rng, 25, 1500), rng.uniform(-1.5, 0), rng.random() < 0.5
    phase = 2 * np.pi * pitch * (t + rng.choice([0, 0.02]) * t**2)
    orders = range(1, min(60, int(14000 / pitch)))
    return sum(k**tilt * np.cos(k * phase + (0 if aligned else rng.uniform(0, 7))) for k in orders)


def impacts(rng, t):
    rate = _log_uniform(rng, 2, 80)
    return rng.choice([noise, band, tones])(rng, t) * np.exp(-(t * rate % 1) * _log_uniform(rng, 3, 100))


def modulated(rng, t):
    depth, rate = _log_uniform(rng, 0.05, 1), _log_uniform(rng, 0.5, 400)
    return rng.choice([noise, band, tone, tone, tones, harmonics])(rng, t) * (1 + depth * _sine(rng, t, rate))


def mixture(rng, t):
    return sum(at_level(rng.choice(KINDS[:-1])(rng, t), rng.uniform(30, 60)) for _ in range(rng.integers(2, 4)))


KINDS = [noise, band, tone, tones, fm, harmonics, impacts, modulated, mixture]


def random_sound(seed, duration_s, level_db=None):
    """48 kHz pascals, at 20 to 110 dB unless a level is given. The kinds take turns with the seed."""
    rng = np.random.default_rng(seed)
    signal = KINDS[seed % len(KINDS)](rng, np.arange(round(duration_s * FS)) / FS)
    return at_level(signal, rng.uniform(20, 110) if level_db is None else level_db)
