"""A real `earful jury serve` process, and listeners that talk to it as the page does."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx


class Server:
    def __init__(self, study, *options):
        self.study, self.options, self.port = study, options, 0
        self.start()

    def start(self):
        command = [
            sys.executable,
            "-m",
            "earful",
            "jury",
            "serve",
            str(self.study),
            "--port",
            str(self.port),
            *self.options,
        ]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.process.stdout.readline()
        self.operator = self.process.stdout.readline().split()[1]
        self.address = self.operator.partition("/operator")[0]
        self.port = int(self.address.rpartition(":")[2])

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def links(self, count):
        listed = httpx.post(f"{self.operator}/listeners", json={"count": count}, trust_env=False, timeout=60).json()
        return [self.address + listener["link"] for listener in listed[-count:]]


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
