"""Every command on an input and on ten times that input: growth.py [ROW...]

Arguments choose rows by the start of their titles, as in `growth.py collect "jury export"`. The memory is that of the
command's largest process. `demo`, `metrics` and `jury example` take no input, so they have no row.

`collect` needs Mosquitto, which scripts/test installs, and `surrogate train` needs the train extra. The inputs take
1 GB of temporary disk.
"""

import os
import re
import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import chdir, closing
from functools import cached_property
from itertools import count
from pathlib import Path

import common
import jury
import network
import numpy as np
from common import EARFUL, chosen, shown
from material import LEVEL_DB, PULSES_PER_REV, full_scale_pa, machine, soundscapes, write, write_ratings

from earful.network.database import Database

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import listening
import services

PA_PER_UNIT = full_scale_pa(LEVEL_DB)
SCALE = ["--pa-per-unit", PA_PER_UNIT]
SPEED = ["--tacho-channel", 2, "--pulses-per-rev", PULSES_PER_REV]
SITE = ["--timezone", "Europe/Berlin"]
METRICS = ["levels", "tones,audibility", "impulses", "epnl", "moore-glasberg", "ecma", "all"]
# Each run has an empty working folder, so none finds the output of another to resume from.
TABLE, REPORT = ["-o", "out.csv"], ["--report", "report.html"]

# The small inputs. Ten times the stimuli and the panel are the most that a study may have.
STIMULI, PANEL_LISTENERS, LIVE_LISTENERS, NODES, READINGS = 50, 1000, 10, 100, 10_000
PANEL_SOUNDS, PANEL_REPEATS = 30, 2


def earful(*arguments):
    """Run a command, and give its seconds and its peak memory in MB."""
    return common.process(EARFUL, *arguments)


def peak_mb(process):
    """The peak memory of a server that is still running."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024e-6


class Inputs:
    """The inputs at so many `times` their small size. Each is made when a row first needs it."""

    def __init__(self, folder, times):
        folder.mkdir()
        self.folder, self.times = folder, times
        #: Each run of `jury withdraw` takes a listener who still has answers.
        self.listener_numbers = count(1)

    def _write(self, name, duration_s, files=1):
        return write(self.folder / name, soundscapes(duration_s) / PA_PER_UNIT, files=files)

    @cached_property
    def sound(self):
        return self._write("sound", 36 * self.times)[0]

    @cached_property
    def turning(self):
        pressure, pulses = machine(36 * self.times)
        return write(self.folder / "turning", np.column_stack([pressure / PA_PER_UNIT, pulses / 2]))[0]

    @cached_property
    def clips(self):
        return self._write("clips", 100 * self.times, files=100 * self.times)[0].parent

    @cached_property
    def card(self):
        """A recorder's card, with consecutive files of five minutes."""
        (first,) = self._write("card", 300)
        for minute in range(0, 5 * self.times, 5):
            first.with_name(f"20260601_12{minute:02}00.wav").hardlink_to(first)
        first.unlink()
        return first.parent

    @cached_property
    def ratings(self):
        return write_ratings(self._write("rated", 36 * self.times, files=12 * self.times))

    @cached_property
    def model(self):
        earful("learn", self.ratings, *SCALE, "-o", self.folder / "model")
        return self.folder / "model"

    @cached_property
    def stimuli(self):
        paths = self._write("stimuli", 5 * STIMULI, files=STIMULI)
        for copy in range(1, self.times):
            for path in paths:
                path.with_stem(f"{path.stem}-{copy}").hardlink_to(path)
        return paths[0].parent

    def panel(self, listeners):
        """A table of simulated listeners' ratings."""
        random = np.random.default_rng(0)
        lines = [
            f"{sound}.wav,L{listener},{min(max(round(1 + sound / 4 + random.normal()), 0), 10)}"
            for listener in range(listeners * self.times)
            for sound in [*range(PANEL_SOUNDS)] * PANEL_REPEATS
        ]
        (path := self.folder / "panel.csv").write_text("\n".join(["file,listener,rating", *lines]))
        return path

    @cached_property
    def answered_study(self):
        """One scripted listener answers, and the others are copies, since the store waits for the disk each time."""
        sounds, study = self._write("heard", PANEL_SOUNDS, files=PANEL_SOUNDS)[0].parent, self.folder / "study.toml"
        earful("jury", "new", sounds, *SCALE, "--repeats", PANEL_REPEATS, "-o", study)
        store = listening.answer_all(study, 1, lambda _, stimuli: [1 + stimuli[0] % 5])
        store.add_listeners(PANEL_LISTENERS * self.times - 1)
        with closing(sqlite3.connect(store.path)) as database, database:
            progress = "trials, consented_utc, ready"
            database.execute(f"UPDATE listener SET ({progress}) = (SELECT {progress} FROM listener WHERE number = 1)")
            database.execute(
                "INSERT INTO answer SELECT number, trial, value, answered_utc FROM listener CROSS JOIN answer "
                "WHERE number > 1"
            )
        return study

    @cached_property
    def _thousand_labels(self):
        sounds, labels = self._write("labelled", 100, files=100)[0].parent, self.folder / "labels"
        earful("surrogate", "label", sounds, "--levels", 45, 85, "--copies", 10, "-o", labels)
        return labels

    def labels(self, thousands):
        """Folders of 1,000 labelled seconds each. They are links to one, since labelling takes longer than the rows."""
        folders = [self.folder / f"labels-{number}" for number in range(thousands * self.times)]
        for folder in folders:
            if not folder.exists():
                shutil.copytree(self._thousand_labels, folder, copy_function=os.link)
        return folders


def collect(given):
    """From the start of the collector until SQLite has all the readings that the broker held for it."""
    total, url = READINGS * given.times, str(Path("readings.sqlite").absolute())
    with network.broker_holding(network.backlog(NODES, total), url, Path()) as broker:
        began = time.monotonic()
        with services.collector(broker, url) as collector, closing(Database(url)) as database:
            services.until(lambda: network.stored(database) == total)
            return time.monotonic() - began, peak_mb(collector.process)


def serve(given):
    """From the start of the server until all have answered. They come in groups, and the operator's page is open."""
    study = jury.new_study(Path.cwd())
    began = time.monotonic()
    with jury.watched_server(study) as server:
        for _ in range(given.times):
            listening.crowd(server, LIVE_LISTENERS)
        return time.monotonic() - began, peak_mb(server.process)


def analyze(*options):
    return lambda given: earful("analyze", given.sound, *SCALE, *TABLE, *options)


PANEL = f"{PANEL_LISTENERS:,} listeners × {PANEL_SOUNDS * PANEL_REPEATS} answers"
#: By its title, each row's small input in words, and the function that measures it on some `Inputs`.
ROWS = {
    "`analyze`": ("36 s", analyze()),
    "`analyze --every 1 --report`": ("36 s", analyze("--every", 1, *REPORT)),
    "`analyze --series`": ("36 s", analyze("--series", "series")),
    "`analyze --every-rpm 100`": (
        "36 s",
        lambda given: earful("analyze", given.turning, *SCALE, *SPEED, "--every-rpm", 100, *TABLE),
    ),
    **{f"`analyze --metrics {names}`": ("36 s", analyze("--metrics", names)) for names in METRICS},
    "`analyze` of a folder": ("100 × 1 s", lambda given: earful("analyze", given.clips, *SCALE, *TABLE)),
    "`analyze --report` of a folder": (
        "100 × 1 s",
        lambda given: earful("analyze", given.clips, *SCALE, *TABLE, *REPORT),
    ),
    "`advise`": ("36 s", lambda given: earful("advise", given.sound, *SCALE, *TABLE)),
    "`filter`": ("36 s", lambda given: earful("filter", given.sound, *SCALE, "--band", 700, 1400, -10, "-o", "a.wav")),
    "`compare`": (
        "2 × 36 s",
        lambda given: earful("compare", given.sound, given.turning, "--channels", 1, *SCALE, *TABLE, *REPORT),
    ),
    "`orders`": ("36 s", lambda given: earful("orders", given.turning, *SCALE, *SPEED, *TABLE, *REPORT)),
    "`environment`": ("5 min", lambda given: earful("environment", given.card, *SCALE, *SITE, *TABLE, *REPORT)),
    "`environment --metrics levels`": (
        "5 min",
        lambda given: earful("environment", given.card, *SCALE, *SITE, "--metrics", "levels"),
    ),
    "`monitor --file`": ("36 s", lambda given: earful("monitor", "--file", given.sound, *SCALE)),
    "`collect`": (f"{READINGS:,} readings of {NODES} nodes", collect),
    "`jury new`": (f"{STIMULI} × 5 s", lambda given: earful("jury", "new", given.stimuli, *SCALE)),
    "`jury new --equal-loudness median`": (
        f"{STIMULI} × 5 s",
        lambda given: earful("jury", "new", given.stimuli, *SCALE, "--equal-loudness", "median"),
    ),
    "`jury serve`": (f"{LIVE_LISTENERS} listeners × 20 answers", serve),
    "`jury export`": (PANEL, lambda given: earful("jury", "export", given.answered_study, *TABLE)),
    "`jury withdraw`": (
        PANEL,
        lambda given: earful("jury", "withdraw", given.answered_study, next(given.listener_numbers), "--yes"),
    ),
    "`jury check`": (
        f"100 listeners × {PANEL_SOUNDS * PANEL_REPEATS} answers",
        lambda given: earful("jury", "check", given.panel(100), *REPORT),
    ),
    "`jury check` up to its limit": (
        PANEL,
        lambda given: earful("jury", "check", given.panel(PANEL_LISTENERS), *REPORT),
    ),
    "`learn`": ("12 × 3 s", lambda given: earful("learn", given.ratings, *SCALE, "-o", "model")),
    "`rate`": ("12 × 3 s", lambda given: earful("rate", given.model, given.ratings.parent, *SCALE, *TABLE)),
    "`surrogate label`": (
        "12 × 3 s",
        lambda given: earful("surrogate", "label", given.ratings.parent, *SCALE, "-o", "labels"),
    ),
    "`surrogate train --epochs 2`": (
        "2,000 labels",
        lambda given: earful("surrogate", "train", *given.labels(2), "--epochs", 2, "-o", "model.onnx"),
    ),
    "`surrogate evaluate`": (
        "10,000 labels",
        lambda given: earful("surrogate", "evaluate", *given.labels(10), *REPORT),
    ),
}


def in_empty_folder(measure, given):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return measure(given)


if __name__ == "__main__":
    headings = ["Seconds", "Ten times the input", "Ratio", "MB", "Ten times the input", "Ratio"]
    common.row("Command", "Input", *headings, header=True)
    with tempfile.TemporaryDirectory() as temporary:
        small, large = (Inputs(Path(temporary, str(times)), times) for times in (1, 10))
        for title, (size, measure) in chosen(ROWS, sys.argv[1:]).items():
            in_empty_folder(measure, small)  # It may have to compile.
            (small_s, small_mb), (large_s, large_mb) = (in_empty_folder(measure, given) for given in (small, large))
            seconds = shown(small_s), shown(large_s), f"{large_s / small_s:.1f}"
            common.row(title, size, *seconds, f"{small_mb:.0f}", f"{large_mb:.0f}", f"{large_mb / small_mb:.2f}")
