"""Response times of the listening test with 50 scripted listeners at once, on loopback."""

import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import common
import numpy as np

from earful.jury.store import Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from listening import CLIENT, Server, crowd


def watch_as_operator(server, done):
    """Asks for what the operator's page does, as often as it does."""
    second = 0
    while not done.wait(1):
        second += 1
        for path, every_s in (("listeners", 2), ("precision", 5)):
            if second % every_s == 0:
                CLIENT.get(f"{server.operator}/{path}").raise_for_status()


def new_study(folder):
    """A study of 20 trials: the car ventilation sounds, each heard once."""
    study, sounds = Path(folder, "study.toml"), common.SHARED / "data/ratings/car_hvac"
    new = [common.EARFUL, "jury", "new", sounds, "--pa-per-unit", "1", "--repeats", "1", "-o", study]
    subprocess.run(new, check=True, capture_output=True)
    return study


@contextmanager
def messages_held_back():
    """A file for a server's standard error. Afterwards all is shown but the count of answers that it starts with."""
    with tempfile.TemporaryFile("w+") as messages:
        try:
            yield messages
        finally:
            messages.seek(0)
            sys.stderr.writelines(line for line in messages if not line.endswith("holds 0 answers of 0 listeners.\n"))


@contextmanager
def watched_server(study):
    """A running `earful jury serve`, with the operator's page open."""
    with messages_held_back() as messages:
        server, done = Server(study, stderr=messages), threading.Event()
        operator = threading.Thread(target=watch_as_operator, args=(server, done))
        operator.start()
        try:
            yield server
        finally:
            done.set()
            operator.join()
            server.kill()


def response_times_ms(study, pause_s):
    """The median and the 99th percentile, for audio and for answers."""
    with watched_server(study) as server:
        return 1000 * np.percentile(crowd(server, 50, pause_s), [50, 99], axis=0).T


if __name__ == "__main__":
    common.row("50 listeners, 20 trials", "Stored", "Audio: median, 99 %", "Answer: median, 99 %", header=True)
    for title, pause_s in (("a trial a second", 1.0), ("without a pause", 0.0)):
        with tempfile.TemporaryDirectory() as folder:
            study = new_study(folder)
            times = response_times_ms(study, pause_s)
            common.row(title, f"{len(Store(study).rows()[1])} of 1000", *(f"{a:.0f}, {b:.0f} ms" for a, b in times))
