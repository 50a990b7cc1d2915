"""A real Mosquitto, PostgreSQL and collector on loopback, for the tests and the benchmarks."""

import glob
import os
import queue
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import paho.mqtt.client as mqtt

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
INITDB = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A program that can be killed and started again, and is killed at the end of a `with`."""

    def __init__(self, *command, port=None, **options):
        self.command, self.port, self.options = list(map(str, command)), port, options
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, **{"stdout": subprocess.DEVNULL} | self.options)
        if self.port:
            until(lambda: answers(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


def earful(*arguments, **options):
    return Process(sys.executable, "-m", "earful", *arguments, **options)


def mosquitto():
    """With no configuration: its default limits, on loopback."""
    broker = Process(MOSQUITTO, "-p", port := free_port(), port=port, stderr=subprocess.DEVNULL)
    broker.url = f"mqtt://127.0.0.1:{port}"
    return broker


def collector(broker, database):
    return earful("collect", "--mqtt", broker.url, "--db", database, "--port", port := free_port(), port=port)


@contextmanager
def postgresql():
    user = {"user": "postgres"} if os.geteuid() == 0 else {}  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "postgres")
        quiet = {"check": True, "stdout": subprocess.DEVNULL, "cwd": folder, **user}
        subprocess.run([INITDB, "-D", "data", "-U", "earful", "-A", "trust", "-E", "UTF8", "--no-sync"], **quiet)
        control, port = [INITDB.replace("initdb", "pg_ctl"), "-D", "data", "-w"], free_port()
        subprocess.run([*control, "-o", f"-p {port} -h 127.0.0.1 -k {folder}", "start"], **quiet)
        try:
            yield f"postgresql://earful@127.0.0.1:{port}/postgres"
        finally:
            subprocess.run([*control, "-m", "immediate", "stop"], **quiet)


@contextmanager
def subscriber(broker, topic):
    """Another program on the broker: its client, and a queue of the messages that it gets."""
    client, received = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), queue.SimpleQueue()
    client.on_message, client.on_subscribe = (
        lambda _c, _d, message: received.put(message),
        lambda *_: received.put(None),
    )
    client.connect("127.0.0.1", broker.port)
    client.subscribe(topic, 1)
    client.loop_start()
    try:
        assert received.get(timeout=30) is None
        yield client, received
    finally:
        client.disconnect()
        client.loop_stop()
