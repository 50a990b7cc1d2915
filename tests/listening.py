"""Listening-test servers on loopback, and listeners that talk to them as the page does."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import numpy as np
import soundfile
import uvicorn

from earful.audio.recording import Selection
from earful.audio.signals import noise
from earful.jury import design
from earful.jury.drafting import write_study
from earful.jury.server import application
from earful.jury.store import Store
from earful.jury.study import read_study
from earful.support import web

CLIENT = httpx.Client(trust_env=False, timeout=60, headers={"Connection": "close"})


def make_study(method="icben", count=4, repeats=1, clip_s=0.25, **options):
    """study.toml in the working folder, for noises 5 dB apart that are louder on the left."""
    Path("sounds").mkdir()
    for n in range(count):
        ears = np.column_stack([noise(50 + 5 * n, 2, seed=n), noise(45 + 5 * n, 2, seed=9)])
        soundfile.write(f"sounds/secret-{n}.wav", ears, 48000, "FLOAT")
    path = Path("study.toml").absolute()
    return write_study([Path("sounds")], path, {"pa_per_unit": 2}, Selection(), method, clip_s, repeats, **options).path


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


class _Serving:
    def links(self, count):
        listed = CLIENT.post(f"{self.operator}/listeners", json={"count": count}).json()
        return [self.address + listener["link"] for listener in listed[-count:]]

    def prepared_link(self):
        """The link of a new listener who is past the practice."""
        (link,) = self.links(1)
        for step in ("consent", "ready"):
            CLIENT.post(f"{link}/{step}").raise_for_status()
        return link

    def restart(self):
        self.kill()
        self.start()


class Server(_Serving):
    """A real `earful jury serve` process. `stderr` is where its messages go, as for `subprocess.Popen`."""

    def __init__(self, study, *options, stderr=None):
        self.study, self.options, self.port, self.stderr = study, options, 0, stderr
        self.start()

    def start(self):
        command = [sys.executable, "-m", "earful", "jury", "serve", str(self.study), "--port", str(self.port)]
        self.process = subprocess.Popen(
            [*command, *self.options], stdout=subprocess.PIPE, stderr=self.stderr, text=True
        )
        self.process.stdout.readline()
        self.operator = self.process.stdout.readline().split()[1]
        self.address = self.operator.partition("/operator")[0]
        self.port = int(self.address.rpartition(":")[2])

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


class ThreadServer(_Serving):
    """The same app on a thread, which starts much sooner. Whatever `options` tell the app, it listens on loopback."""

    def __init__(self, study, **options):
        self.study, self.options, self.port = study, {"loopback": True} | options, 0
        self.start()

    def start(self):
        app, operator = application(read_study(Path(self.study)), **self.options)
        socket, self.address = web.listen("127.0.0.1", self.port)
        self.port, self.operator = socket.getsockname()[1], self.address + operator
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
        self._thread = threading.Thread(target=self._server.run, args=[[socket]])
        self._thread.start()

    def kill(self):
        self._server.should_exit = True
        self._thread.join()


@contextmanager
def serving():
    """Gives a function that starts a server. All are stopped at the end."""
    with ExitStack() as stack:

        def serve(study, kind=ThreadServer, **options):
            server = kind(study, **options)
            stack.callback(server.kill)
            return server

        yield serve


def answer_all(path, listeners, values_for):
    """Stores a whole run for each of so many new listeners. `values_for(listener, stimuli)` gives a trial's answer."""
    study, store, rng = read_study(path), Store(path), np.random.default_rng(0)
    store.open_for(study)
    for number, token in enumerate(store.add_listeners(listeners)):
        (listener,) = store.listeners(token)
        trials = design.trials(len(study.stimuli), study.repeats, study.partners if study.paired else None, rng)
        store.consent(listener, trials)
        store.make_ready(listener)
        for trial, (stimuli, _) in enumerate(trials):
            store.answer(listener, trial, values_for(number, stimuli))
    return store


def value_for(listener, trial):
    return 1 + (3 * listener + trial) % 5


def crowd(server, count, pause_s=0.0):
    """That many listeners at once, each sending every answer twice. Gives the seconds per audio and per answer."""

    def listen(number, link):
        times = []
        with httpx.Client(base_url=f"{link}/", trust_env=False, timeout=60, verify=False) as client:
            client.post("consent")
            time.sleep(pause_s * number / count)
            for trial in range(client.post("ready").json()["total"]):
                audio = client.get(f"audio/trial/{trial}/0?rate=48000").raise_for_status()
                time.sleep(pause_s)
                answers = [
                    client.post("answer", json={"trial": trial, "value": value_for(number, trial)}) for _ in range(2)
                ]
                assert [answer.json()["answered"] for answer in answers] == [trial + 1] * 2
                times.append((audio.elapsed.total_seconds(), answers[0].elapsed.total_seconds()))
        return times

    with ThreadPoolExecutor(count) as pool:
        return [pair for times in pool.map(listen, range(count), server.links(count)) for pair in times]
