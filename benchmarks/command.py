"""The command as users meet it: start-up, memory, cores, and a batch. It needs Linux and 1 GB of temporary disk."""

import sys
import tempfile
from pathlib import Path

import common
import numpy as np
import soundfile
from common import EARFUL, process, row

import earful
from earful.audio.signals import noise


def recording(path, duration_s):
    """Stereo pink noise whose level swings between 55 and 75 dB."""
    block = np.column_stack([noise(65, 10, slope_db=-3, seed=seed) for seed in (0, 1)])
    with soundfile.SoundFile(path, "w", 48000, 2, "PCM_16") as file:
        for index in range(duration_s // 10):
            file.write(block * 10 ** (np.sin(index) / 2))
    return path


def best(*arguments):
    return min(process(*arguments)[0] for _ in range(7))


def start_up(folder):
    analyze = [EARFUL, "analyze", recording(folder / "short.wav", 10), "--pa-per-unit", 1]
    first_s, first_mb = process(*analyze, NUMBA_CACHE_DIR=str(folder / "cache"))
    row("First run, which compiles", f"{first_s:.0f} s, {first_mb:.0f} MB")
    process(*analyze)
    for name, command, imports in [
        ("`earful --help`", [EARFUL, "--help"], "numpy"),
        ("10 s of stereo", analyze, "numba, scipy.signal"),
    ]:
        ours, base = best(*command), best(sys.executable, "-c", f"import {imports}")
        row(name, f"{ours:.2f} s, {ours / base:.2f} times `import {imports}`")


def long_files(folder):
    options = ["--pa-per-unit", 1, "-o", folder / "out.csv"]
    _, short_mb = process(EARFUL, "analyze", recording(folder / "long.wav", 600), *options, cores=2)
    hour = [EARFUL, "analyze", recording(folder / "long.wav", 3600), *options]
    (two_s, hour_mb), (one_s, _) = process(*hour, cores=2), process(*hour, cores=1)
    row("Memory, 48 kHz stereo", f"{hour_mb:.0f} MB for an hour, {short_mb:.0f} MB for ten minutes")
    row("An hour of stereo", f"{one_s:.1f} s on one core, {two_s:.1f} s on two: {one_s / two_s:.2f} times as fast")


def batch(folder):
    urban = common.SHARED / "data/urban"
    clips = [earful.read(path, full_scale_peak_db=100).pressure for path in sorted(urban.rglob("*.flac"))]

    def in_memory():
        for clip in clips:
            analyzer = earful.Analyzer(16000)
            analyzer.push(clip)
            analyzer.finish()

    arrays_s = common.seconds(in_memory)
    command = [EARFUL, "analyze", urban, "--full-scale-peak-db", 100, "-o", folder / "out.csv"]
    (one_s, _), (two_s, _) = process(*command, cores=1), process(*command, cores=2)
    row(
        f"{len(clips):,} urban clips",
        f"{one_s:.1f} s on one core, {arrays_s / one_s:.0%} of the throughput in memory; {two_s:.1f} s on two",
    )


if __name__ == "__main__":
    row("Through the command", "Measured", header=True)
    with tempfile.TemporaryDirectory() as temporary:
        start_up(Path(temporary))
        long_files(Path(temporary))
        if common.SHARED.is_dir():
            batch(Path(temporary))
