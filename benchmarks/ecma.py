"""ECMA-418-2 beside MetaSona, warm and on one thread each; and the command's memory on binaural files."""

import tempfile
from functools import partial
from pathlib import Path

import common
import metasona
import numpy as np
from command import recording
from machines import impacts
from peers import signals

import earful
from earful.audio.signals import at_level, noise, tone

RATE = 48000
OURS = [partial(earful.ecma.hear, roughness=False), earful.ecma.roughness, earful.ecma.hear]
METASONA = [metasona.ecma_tonal_analysis, metasona.roughness_ecma]


def diesel(duration_s, level_db):
    """An idling engine: the harmonics of 27 firings a second, their knocks, and noise that swells with each."""
    phase = 2 * np.pi * 27 * np.arange(duration_s * RATE) / RATE
    orders = sum(np.sin(order * phase + order**2) / order for order in range(1, 25))
    knocks = impacts(duration_s, 27, [(900, 0.004), (1700, 0.003), (2900, 0.002), (5200, 0.001)], seed=1)
    swelling = noise(64, duration_s, slope_db=-3, seed=2) * (1 + 0.7 * np.sin(phase))
    return at_level(at_level(orders, 74) + knocks + swelling, level_db)


def clicks(duration_s, level_db):
    """Two clicks of one sample a second, with digital silence between them."""
    pressure = np.zeros(duration_s * RATE)
    pressure[RATE // 4 :: RATE // 2] = 1
    return at_level(pressure, level_db)


def bursts(duration_s, level_db):
    """A tenth of a second of noise at this level in every second, with digital silence between."""
    within_second_s = np.arange(duration_s * RATE) % RATE / RATE
    return np.where((within_second_s >= 0.4) & (within_second_s < 0.5), noise(level_db, duration_s), 0.0)


def sounds(duration_s):
    yield "diesel, 78 dB", diesel(duration_s, 78), RATE
    yield "clicks between silences, 60 dB", clicks(duration_s, 60), RATE
    yield "bursts of 70 dB between silences", bursts(duration_s, 70), RATE
    yield "lone tone, 40 dB", tone(1000, 40, duration_s), RATE
    yield from signals(duration_s)


def cells(pressure, rate):
    """For loudness with tonality, for roughness, and for all three. MetaSona has no one call for the three."""
    ours, theirs = (
        [common.seconds(partial(function, pressure, rate), 0.3) for function in functions]
        for functions in (OURS, METASONA)
    )
    duration_s = len(pressure) / rate
    return [
        f"{1000 * own_s / duration_s:.0f} ms, {peer_s / own_s:.1f}×"
        for own_s, peer_s in zip(ours, [*theirs, sum(theirs)], strict=True)
    ]


if __name__ == "__main__":
    cells(diesel(1, 78), RATE)
    print("Earful's milliseconds per second of sound, and how many times as fast as MetaSona it is, on 5 s and 1 s.\n")
    columns = ["Loudness with tonality", "Roughness", "All three"]
    common.row("Signal", *columns, *(f"{column}, 1 s" for column in columns), header=True)
    for (name, *long), (_, *short) in zip(sounds(5), sounds(1), strict=True):
        common.row(name, *cells(*long), *cells(*short))
    with tempfile.TemporaryDirectory() as folder:
        for duration_s in (60, 600):
            path = recording(Path(folder, "a.wav"), duration_s)
            options = ["--pa-per-unit", 1, "--metrics", "ecma", "-o", Path(folder, "out.csv")]
            wall_s, peak_mb = common.process(common.EARFUL, "analyze", path, *options)
            print(f"\n{duration_s} s of stereo through the command: {wall_s:.1f} s, {peak_mb:.0f} MB")
