"""Every feature through every interface, on soundscapes that nothing was tuned to: interfaces.py [TABLE [ROW...]]

The tables are inputs and functions. Further arguments choose rows by the start of their titles, which is the only way
to get the `RARE_INPUTS`.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import common
from common import EARFUL, chosen, shown
from material import LEVEL_DB, PULSES_PER_REV, RATE, full_scale_pa, machine, soundscapes, write, write_ratings

import earful

USUAL = {
    "duration_s": 36,
    "rate": RATE,
    "channels": 1,
    "level_db": LEVEL_DB,
    "kind": "PCM_16",
    "files": 1,
    "block": None,
}
INPUTS = {
    "0.3 s": {"duration_s": 0.3},
    "36 s": {},
    "6 min": {"duration_s": 360},
    "Stereo MP3 at 44.1 kHz": {"channels": 2, "rate": 44100, "kind": "MPEG_LAYER_III"},
    "96 kHz, 24 bits, 110 dB": {"rate": 96000, "kind": "PCM_24", "level_db": 110},
    "Blocks of 64": {"block": 64},
    "1,000 × 1 s": {"duration_s": 1000, "files": 1000},
}
RARE_INPUTS = {
    "1 hour": {"duration_s": 3600},
    "8 kHz, 30 dB": {"rate": 8000, "level_db": 30},
    "16 channels": {"channels": 16},
    "10,000 × 1 s": {"duration_s": 10_000, "files": 10_000},
}
LEARNED_FILES = 6


def streamed(pressure, rate, block, **options):
    analyzer = earful.Analyzer(rate, pressure.shape[1], every=1, **options)
    for start in range(0, len(pressure), block):
        analyzer.push(pressure[start : start + block])
    analyzer.finish()


def piped(samples, block, *options):
    raw = (samples * 32767).astype("<i2").tobytes()
    command = [EARFUL, "monitor", "--file", "-", *map(str, options)]
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as node:
        for start in range(0, len(raw), 2 * block):
            node.stdin.write(raw[start : start + 2 * block])
    assert node.returncode == 0


def command(*arguments):
    done = subprocess.run([EARFUL, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        assert "Traceback" not in done.stderr, done.stderr
        raise earful.EarfulError(done.stderr)


def timed(work, budget_s=1.5):
    if work is None:
        return ""
    try:
        return shown(common.seconds(work, budget_s, most=3))
    except earful.EarfulError:
        return "refused"


def works(folder, duration_s, rate, channels, level_db, kind, files, block):
    """What each column does with one row's input, or None where that makes no sense."""
    pressure, pa_per_unit = soundscapes(duration_s, rate, channels, level_db), full_scale_pa(level_db)
    scale, table = ["--pa-per-unit", pa_per_unit], ["-o", folder / "out.csv"]
    if block:
        return {
            "`Analyzer`": partial(streamed, pressure, rate, block),
            "Surrogate": partial(streamed, pressure, rate, block, engine=earful.surrogate.engine()),
            "`monitor`": partial(piped, pressure / pa_per_unit, block, *scale),
        }
    (path, *_) = paths = write(folder / "whole", pressure / pa_per_unit, rate, kind, files)
    rated = paths if files > 1 else write(folder / "rated", pressure / pa_per_unit, rate, kind, LEARNED_FILES)
    ratings = write_ratings(rated)
    analyze = partial(command, "analyze", path.parent, *scale, *table)
    whole = {
        "Function": partial(earful.annoyance, pressure, rate),
        "`Analyzer`": partial(streamed, pressure, rate, 4096),
        "`monitor`": partial(command, "monitor", "--file", path, *scale),
    }
    if files > 1:
        whole = {"Function": partial(earful.analyze, path.parent, pa_per_unit=pa_per_unit)}
    return whole | {
        "`analyze`": analyze,
        "Report": partial(analyze, "--report", folder / "report.html"),
        "ECMA": partial(analyze, "--metrics", "ecma") if files < 10_000 else None,
        "Surrogate": partial(analyze, "--every", 1, "--engine", "surrogate"),
        "`learn`": partial(command, "learn", ratings, *scale, "-o", folder / "model"),
        "`rate`": partial(command, "rate", folder / "model", ratings.parent, *scale, "-o", folder / "rated.csv"),
    }


def inputs(wanted):
    """The main interfaces on each kind of input."""
    columns = ["Function", "`Analyzer`", "`analyze`", "Report", "ECMA", "Surrogate", "`monitor`", "`learn`", "`rate`"]
    with tempfile.TemporaryDirectory() as temporary:
        for work in works(Path(temporary), **USUAL | {"duration_s": 6}).values():
            work()  # It may have to compile.
    common.row("Seconds for", *columns, header=True)
    for title, changes in chosen(INPUTS | RARE_INPUTS if wanted else INPUTS, wanted).items():
        with tempfile.TemporaryDirectory() as temporary:
            work = works(Path(temporary), **USUAL | changes)
            common.row(title, *[timed(work.get(column)) for column in columns])


def functions(wanted):
    """The further metrics and the diagnosis as functions, warm."""
    sizes_s = (3, 30, 300)
    sounds = []
    for duration_s in sizes_s:
        pressure, pulses = machine(duration_s)
        sounds.append((pressure, earful.speed_from_pulses(pulses, RATE, PULSES_PER_REV)))
    plain = {
        "`level`": earful.level,
        "`tones`": earful.tones,
        "`tonal_audibility`": earful.tonal_audibility,
        "`impulse_prominence`": earful.impulse_prominence,
        "`epnl`": earful.epnl,
        "`moore_glasberg.stationary_loudness`": earful.moore_glasberg.stationary_loudness,
        "`moore_glasberg.loudness`": earful.moore_glasberg.loudness,
        "`overview`": earful.overview,
        "`treat`": partial(earful.treat, treatments=[earful.BandGain(700, 1400, -10)]),
        "`advise`": earful.advise,
    }
    rows = {title: lambda p, _, function=function: function(p, RATE) for title, function in plain.items()}
    rows["`orders`"] = lambda pressure, speed: earful.orders(pressure, RATE, speed=speed)
    common.row("Milliseconds per second of sound", *(f"{size_s} s" for size_s in sizes_s), header=True)
    for title, function in chosen(rows, wanted).items():
        function(*sounds[0])  # It may have to compile.
        measured = sounds[:2] if title == "`advise`" else sounds  # The command chooses 10 s of a long recording.
        times_s = [common.seconds(partial(function, *sound), 0.2, most=5) for sound in measured]
        cells = [f"{1000 * time_s / size_s:.2f}" for time_s, size_s in zip(times_s, sizes_s, strict=False)]
        common.row(title, *cells, *[""] * (len(sizes_s) - len(cells)))


if __name__ == "__main__":
    del os.environ["EARFUL_THREADS"]
    tables = {table.__name__: table for table in (inputs, functions)}
    for name in sys.argv[1:2] or tables:
        tables[name](sys.argv[2:])
        print()
