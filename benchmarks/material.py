"""The sounds and ratings that interfaces.py and growth.py work on: soundscapes that nothing was tuned to."""

from functools import cache

import common
import numpy as np
import soundfile
import soxr

from earful.audio.signals import at_level

RATE, LEVEL_DB = 48000, 70
CREST = 40  # Full scale over the rms.
PULSES_PER_REV = 12


def full_scale_pa(level_db):
    return CREST * 20e-6 * 10 ** (level_db / 20)


@cache
def york(rate):
    """The eight York soundscapes in a row, each at 0 dB."""
    paths = sorted((common.SHARED / "data/ratings/york_soundscapes").rglob("*.mp3"))
    sounds = [at_level(soxr.resample(soundfile.read(path)[0][:, 0], 48000, rate), 0) for path in paths]
    return np.concatenate(sounds, dtype=np.float32)


def soundscapes(duration_s, rate=RATE, channels=1, level_db=LEVEL_DB):
    """Pascals of the soundscapes, again and again. Every channel starts elsewhere."""
    rolled = [np.roll(york(rate), -19 * rate * channel) * 10 ** (level_db / 20) for channel in range(channels)]
    return np.column_stack([np.resize(channel, round(duration_s * rate)) for channel in rolled])


def machine(duration_s):
    """Pascals of a soundscape with three orders of a shaft that runs up and down every 24 s, and its tachometer."""
    rpm = 2500 - 1500 * np.cos(2 * np.pi * np.arange(round(duration_s * RATE)) / RATE / 24)
    angle = 2 * np.pi * rpm.cumsum() / RATE / 60
    orders = sum(0.05 * np.sin(order * angle) for order in (2, 4.5, 17))
    return soundscapes(duration_s)[:, 0] + orders, np.tanh(5 * np.sin(PULSES_PER_REV * angle))


def write(folder, samples, rate=RATE, kind="PCM_16", files=1):
    folder.mkdir()
    paths = [folder / f"{n}.{'mp3' if 'MPEG' in kind else 'wav'}" for n in range(files)]
    for path, piece in zip(paths, np.array_split(samples.clip(-1, 1), files), strict=True):
        soundfile.write(path, piece, rate, kind)
    return paths


def write_ratings(paths):
    """Random mean ratings, beside the files."""
    ratings = np.random.default_rng(0).uniform(1, 5, len(paths))
    lines = [f"{file.name},{rating:.2f},1,5" for file, rating in zip(paths, ratings, strict=True)]
    (table := paths[0].with_name("ratings.csv")).write_text("\n".join(["file,mean,scale_low,scale_high", *lines]))
    return table
