"""ECMA-418-2 beside MetaSona, warm and on one thread each; and the command's memory on binaural files."""

import tempfile
from functools import partial
from pathlib import Path

import common
import metasona
from command import recording
from peers import costs, signals

import earful

PAIRS = [
    (partial(earful.ecma.hear, roughness=False), metasona.ecma_tonal_analysis),
    (earful.ecma.roughness, metasona.roughness_ecma),
]

if __name__ == "__main__":
    _, pressure, rate = next(signals(1))
    earful.ecma.hear(pressure, rate)
    print("Earful's milliseconds per second of sound, and how many times as fast as MetaSona it is.\n")
    common.row("Signal", "Loudness with tonality", "The same of 1 s", "Roughness", "The same of 1 s", header=True)
    for (name, *long), (_, *short) in zip(signals(10), signals(1), strict=True):
        times = [costs(pair, *sound) for pair in PAIRS for sound in (long, short)]
        common.row(name, *(f"{ours:.0f} ms, {peer / ours:.1f}×" for ours, peer in times))
    with tempfile.TemporaryDirectory() as folder:
        for duration_s in (60, 600):
            path = recording(Path(folder, "a.wav"), duration_s)
            options = ["--pa-per-unit", 1, "--metrics", "ecma", "-o", Path(folder, "out.csv")]
            wall_s, peak_mb = common.process(common.EARFUL, "analyze", path, *options)
            print(f"\n{duration_s} s of stereo through the command: {wall_s:.1f} s, {peak_mb:.0f} MB")
