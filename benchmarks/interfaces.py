"""Every feature through every interface, on soundscapes that nothing was tuned to: interfaces.py [TABLE [ROW...]]

The tables are inputs, functions and growth. Further arguments choose rows by the start of their titles, which is the
only way to get the `RARE_INPUTS`. All three tables take about eight minutes on two cores, and 1 GB of temporary disk.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import common
import numpy as np
import soundfile
import soxr
from common import EARFUL

import earful
from earful.audio.signals import at_level

USUAL = {"duration_s": 36, "rate": 48000, "channels": 1, "level_db": 70, "kind": "PCM_16", "files": 1, "block": None}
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
CREST = 40  # Full scale over the rms.
RATE, LEVEL_DB = USUAL["rate"], USUAL["level_db"]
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


def shown(seconds):
    return f"{seconds:.{3 if seconds < 0.1 else 2 if seconds < 10 else 1}f}"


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


def write_panel(path, listeners):
    """Simulated listeners, who each rate 30 sounds twice."""
    random = np.random.default_rng(0)
    lines = [
        f"{sound}.wav,L{listener},{np.clip(round(1 + sound / 4 + random.normal()), 0, 10)}"
        for listener in range(listeners)
        for sound in [*range(30)] * 2
    ]
    path.write_text("\n".join(["file,listener,rating", *lines]))
    return path


def commands(folder, times):
    """Each command's arguments, by its title and its small input, for an input that is so many `times` as large."""
    folder.mkdir()
    pa_per_unit = full_scale_pa(LEVEL_DB)
    scale, samples = ["--pa-per-unit", pa_per_unit], soundscapes(36 * times) / pa_per_unit
    (sound,) = write(folder / "sound", samples)
    pressure, pulses = machine(36 * times)
    (turning,) = write(folder / "turning", np.column_stack([pressure / pa_per_unit, pulses / 2]))
    speed = ["--tacho-channel", 2, "--pulses-per-rev", PULSES_PER_REV]
    clips = write(folder / "clips", soundscapes(100 * times) / pa_per_unit, files=100 * times)[0].parent
    ratings = write_ratings(write(folder / "rated", samples, files=12 * times))
    (first, *_) = write(card := folder / "card", soundscapes(300) / pa_per_unit)
    for minute in range(0, 5 * times, 5):
        (card / f"20260601_12{minute:02}00.wav").hardlink_to(first)
    first.unlink()
    site = ["--timezone", "Europe/Berlin"]
    table, report = ["-o", folder / "out.csv", "--overwrite"], ["--report", folder / "report.html"]
    analyze = ["analyze", sound, *scale, *table]
    metrics = ["levels", "tones,audibility", "impulses", "epnl", "moore-glasberg", "ecma", "all"]
    return {
        ("`analyze`", "36 s"): analyze,
        ("`analyze --every 1 --report`", "36 s"): [*analyze, "--every", 1, *report],
        ("`analyze --series`", "36 s"): [*analyze, "--series", folder / "series"],
        ("`analyze --every-rpm 100`", "36 s"): ["analyze", turning, *scale, *speed, "--every-rpm", 100, *table],
        **{(f"`analyze --metrics {names}`", "36 s"): [*analyze, "--metrics", names] for names in metrics},
        ("`analyze` of a folder", "100 × 1 s"): ["analyze", clips, *scale, *table],
        ("`analyze --report` of a folder", "100 × 1 s"): ["analyze", clips, *scale, *table, *report],
        ("`advise`", "36 s"): ["advise", sound, *scale, *table],
        ("`filter`", "36 s"): ["filter", sound, *scale, "--band", 700, 1400, -10, "-o", folder / "new.wav"],
        ("`compare`", "2 × 36 s"): ["compare", sound, turning, "--channels", 1, *scale, *table, *report],
        ("`orders`", "36 s"): ["orders", turning, *scale, *speed, *table, *report],
        ("`environment`", "5 min"): ["environment", card, *scale, *site, *table, *report],
        ("`environment --metrics levels`", "5 min"): ["environment", card, *scale, *site, "--metrics", "levels"],
        ("`monitor --file`", "36 s"): ["monitor", "--file", sound, *scale],
        ("`jury check`", "20 listeners"): ["jury", "check", write_panel(folder / "panel.csv", 20 * times), *report],
        ("`learn`", "12 × 3 s"): ["learn", ratings, *scale, "-o", folder / "model"],
        ("`rate`", "12 × 3 s"): ["rate", folder / "model", ratings.parent, *scale, *table],
        ("`surrogate label`", "12 × 3 s"): ["surrogate", "label", ratings.parent, *scale, "-o", folder / "labels"],
    }


def growth(wanted):
    """Each command on an input and on ten times that. Memory is that of its largest process. `rate` needs `learn`."""
    headings = ["Seconds", "Ten times the input", "Ratio", "MB", "Ten times the input", "Ratio"]
    common.row("Command", "Input", *headings, header=True)
    with tempfile.TemporaryDirectory() as temporary:
        small, large = (commands(Path(temporary, str(times)), times) for times in (1, 10))
        for title, size in chosen(dict(small.keys()), wanted).items():
            common.process(EARFUL, *small[title, size])  # It may have to compile.
            shutil.rmtree(Path(temporary, "1/labels"), ignore_errors=True)  # Labelling would resume.
            small_s, small_mb = common.process(EARFUL, *small[title, size])
            large_s, large_mb = common.process(EARFUL, *large[title, size])
            seconds = shown(small_s), shown(large_s), f"{large_s / small_s:.1f}"
            common.row(title, size, *seconds, f"{small_mb:.0f}", f"{large_mb:.0f}", f"{large_mb / small_mb:.2f}")


def chosen(rows, wanted):
    return {title: row for title, row in rows.items() if not wanted or title.strip("`").startswith(tuple(wanted))}


if __name__ == "__main__":
    del os.environ["EARFUL_THREADS"]
    tables = {table.__name__: table for table in (inputs, functions, growth)}
    for name in sys.argv[1:2] or tables:
        tables[name](sys.argv[2:])
        print()
