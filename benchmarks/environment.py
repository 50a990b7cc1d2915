"""`earful environment` on recordings, on a year's table and on a year's database. It needs 4 GB of temporary disk.

Name some of recordings, memory, table and database to run only those.
"""

import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import soundfile
from common import EARFUL, process, row

from earful.audio.signals import noise
from earful.network import schema
from earful.network.database import Database

DAY_S, FILE_S, RATE = 86400, 600, 48000
FIRST = datetime(2026, 1, 1, 7)
SITE = ["--timezone", "Europe/Berlin"]


def card(folder, hours):
    """Consecutive mono files of ten minutes, with a car every 30 s. All are links to one."""
    sound = folder / "street.wav"
    if not sound.exists():
        t = np.arange(30 * RATE) / RATE
        with soundfile.SoundFile(sound, "w", RATE, 1, "PCM_16") as file:
            for seed in range(FILE_S // 30):
                file.write(
                    noise(55, 30, slope_db=-4, seed=seed) * (1 + (2 + seed % 7) * np.exp(-(((t - 15) / 2) ** 2)))
                )
    (path := folder / f"{hours} hours").mkdir(exist_ok=True)
    for number in range(round(hours * 3600 / FILE_S)):
        if not (name := path / f"{FIRST + timedelta(seconds=number * FILE_S):%Y%m%d_%H%M%S}.wav").exists():
            name.hardlink_to(sound)
    return [path, "--pa-per-unit", 1]


def assess(folder, *arguments):
    outputs = ["-o", folder / "days.csv", "--events", folder / "events.csv", "--report", folder / "report.html"]
    return process(EARFUL, "environment", *arguments, *SITE, *outputs, cores=2)


def recordings(folder):
    assess(folder, *card(folder, 1 / 6))  # Compiles.
    for name, hours, options in [
        ("levels and events", 1, ["--metrics", "levels"]),
        ("with exact annoyance, impulses and tones", 1, []),
        ("with the surrogate, impulses and tones", 1, ["--engine", "surrogate"]),
    ]:
        seconds, megabytes = assess(folder, *card(folder, hours), *options)
        row(f"{hours} h of recordings, {name}", f"{hours * 3600 / seconds:.0f} times real time", f"{megabytes:.0f} MB")


def memory(folder):
    """A day, to compare with the hour of `recordings`. It takes about nine minutes."""
    for name, options in [("levels and events", ["--metrics", "levels"]), ("with exact annoyance", [])]:
        seconds, megabytes = assess(folder, *card(folder, 24), *options)
        row(f"24 h of recordings, {name}", f"{DAY_S / seconds:.0f} times real time", f"{megabytes:.0f} MB")


def a_day():
    """One-second levels with a passing car about every 40 s."""
    random = np.random.default_rng(0)
    cars = np.convolve(random.exponential(60, DAY_S) * (random.random(DAY_S) < 1 / 40), np.hanning(11), "same")
    level = 50 + 10 * np.log10(1 + cars) + random.normal(0, 1, DAY_S)
    return {"laeq_db": level, "lafmax_db": level + 2, "lcpeak_db": level + 18, "annoyance": 2 ** (level / 10 - 3)}


def table(folder):
    day = {"channel": np.ones(DAY_S, int), "duration_s": np.ones(DAY_S), **a_day(), "flags": pa.repeat("", DAY_S)}
    day["time"] = pa.repeat("", DAY_S)
    with pyarrow.parquet.ParquetWriter(folder / "year.parquet", pa.table(day).schema) as writer:
        for number in range(365):
            times = pa.array(np.datetime64(FIRST, "s") + number * DAY_S + np.arange(DAY_S)).cast(pa.string())
            day["time"] = pc.binary_join_element_wise(pc.replace_substring(times, " ", "T"), "+01:00", "")
            writer.write_table(pa.table(day), row_group_size=4096)
    seconds, megabytes = assess(folder, folder / "year.parquet")
    row("A year of seconds, from Parquet", f"{seconds:.0f} s", f"{megabytes:.0f} MB")


def database(folder):
    path, day = folder / "year.sqlite", a_day()
    with closing(Database(path)) as made, made.changing_tables() as connection:
        schema.add_columns(connection, dict.fromkeys(day, float))
        cells = ", ".join(schema.packed(connection, name, float, name) for name in day)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("INSERT INTO earful_node (id, node) VALUES (1, 'market')")
        connection.execute("INSERT INTO earful_source (id, digest, spool, channel, about) VALUES (1, '', '', 1, '{}')")
        connection.execute(f"CREATE TEMP TABLE day (second, {', '.join(day)})")
        connection.executemany("INSERT INTO day VALUES (?, ?, ?, ?, ?)", zip(range(DAY_S), *day.values(), strict=True))
        for first in range(0, 365 * DAY_S, DAY_S):
            connection.execute(
                "INSERT INTO earful_second "
                f"(time_s, sequence, node_id, source_id, duration_s, flags, {', '.join(day)}) "
                f"SELECT 1767247200 + {first} + second, {first} + second, 1, 1, 1, '', {cells} FROM day"
            )
    seconds, megabytes = assess(folder, path)
    row("A year of seconds, from a collector's SQLite", f"{seconds:.0f} s", f"{megabytes:.0f} MB")


if __name__ == "__main__":
    row("On two cores, with tables and the report", "Time", "Peak memory", header=True)
    for measure in (recordings, memory, table, database):
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as temporary:
                measure(Path(temporary))
