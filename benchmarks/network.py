"""A node's cost, the collector's rate and the dashboard's response: network.py [PART...]

The parts are node (25 minutes; HOURS in the environment shortens it), collector, backlog and dashboard. They need
Mosquitto and PostgreSQL, which scripts/test installs.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import common
import httpx
import psutil
from paho.mqtt import publish

import earful
from earful.audio.signals import noise
from earful.network import messages
from earful.network.database import Database
from earful.network.node import Node
from earful.network.spool import Spool

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import services


def template():
    analyzer = earful.Analyzer(48000, every=1)
    return Node("n", (48.0, 11.0)).reading(analyzer.push(noise(65, 3))[0], time.time())


def node(folder):
    """Pink noise of 55 to 75 dB is piped in, and the readings go to a broker."""
    minutes = [(noise(55 + 5 * n, 60, slope_db=-3, seed=n) / 2 * 32768).astype("<i2").tobytes() for n in range(5)]
    hours, memory = float(os.environ.get("HOURS", 24)), []
    with services.mosquitto() as broker:
        options = ["--file", "-", "--pa-per-unit", 2, "--mqtt", broker.url, "--spool", folder / "spool"]
        with services.earful("monitor", *options, stdin=subprocess.PIPE) as monitor:
            process = psutil.Process(monitor.process.pid)
            for minute in range(round(60 * hours)):
                monitor.process.stdin.write(minutes[minute % 5])
                memory.append(process.memory_info().rss / 1e6)
            share = sum(process.cpu_times()[:2]) / (3600 * hours)
    print(
        f"Node, {hours:g} h: {share:.2%} of a core; {max(memory[:10]):.0f} MB in the first ten minutes, "
        f"{max(memory):.0f} MB at most."
    )


def collector(folder):
    """Four nodes send a backlog of 60,000 real readings through the broker, with confirmation."""
    soundless = folder / "empty.raw"
    soundless.touch()
    with services.postgresql() as postgresql:
        for name, url in (("SQLite", f"sqlite:///{folder}/db"), ("PostgreSQL", postgresql)):
            for n in range(4):
                with closing(Spool(folder / f"{name}{n}", 10**6)) as spool:
                    spool.add([template() | {"node": f"n{n}"}] * 15_000, None)
                    spool.update(sent=15_000, collector=True)
            with services.mosquitto() as broker, soundless.open() as empty:
                options = ["monitor", "--file", "-", "--pa-per-unit", 1, "--mqtt", broker.url]
                nodes = [
                    services.earful(*options, "--node", f"n{n}", "--spool", folder / f"{name}{n}", stdin=empty)
                    for n in range(4)
                ]
                time.sleep(8)
                rate = stored_per_second(broker, url)
                assert [entry.process.wait() for entry in nodes] == [0] * 4
            print(f"Collector and four nodes, {name}: {rate:,.0f} readings a second.")


def backlog(folder):
    """The broker already holds 60,000 readings of 100 nodes, so no node takes processor time from the collector."""
    port, reading = services.free_port(), template() | {"spool": "a"}
    (config := folder / "broker.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n"
    )
    with services.postgresql() as postgresql:
        for name, url in (("SQLite", f"sqlite:///{folder}/db"), ("PostgreSQL", postgresql)):
            with services.Process(services.MOSQUITTO, "-c", config, port=port, stderr=subprocess.DEVNULL) as broker:
                broker.url = f"mqtt://127.0.0.1:{port}"
                with services.collector(broker, url):  # It leaves a session, for which the broker then queues.
                    time.sleep(1)
                readings = [reading | {"node": f"n{n % 100}", "sequence": n // 100 + 1} for n in range(60_000)]
                sent = [(messages.topic(r["node"], messages.READINGS), messages.encode(r), 1) for r in readings]
                publish.multiple(sent, "127.0.0.1", port)
                print(f"Collector alone, {name}: {stored_per_second(broker, url):,.0f} readings a second.")


def stored_per_second(broker, url):
    def stored():
        return sum(entry["latest"]["sequence"] for entry in database.nodes()["nodes"] if entry["latest"])

    with services.collector(broker, url):
        database = Database(url)
        first, began = services.until(stored), time.monotonic()
        services.until(lambda: stored() == 60_000)
        return (60_000 - first) / (time.monotonic() - began)


def dashboard(folder):
    """100 nodes with a reading a minute. The page reads only sums, which are the same size as for one a second."""
    database, now = Database(str(folder / "week")), time.time() // 3600 * 3600
    brief = {key: template()[key] for key in ("format", "flags", "annoyance", "laeq_db", "latitude", "longitude")}

    def add_days(days):
        for day, n in ((day, n) for day in days for n in range(100)):
            text, minutes = (
                json.dumps(brief | {"node": f"n{n}", "time": messages.utc(now)}),
                range(1440 * day, 1440 * day + 1440),
            )
            database.store(
                [messages.Reading(f"n{n}", "a", 20_000 - m, now - 60 * m, 20.0, 60.0, True, text) for m in minutes],
                {},
                0,
            )

    def load_ms():
        paths = [
            "",
            "nodes",
            f"means?node=n7&since={now - 86400}&until={now}",
            f"means?node=n7&since={now - 14 * 86400}&until={now}&hourly=true",
        ]
        return 1000 * common.seconds(lambda: [client.get(path).raise_for_status() for path in paths], 2, 50)

    with services.mosquitto() as broker, services.collector(broker, folder / "week") as running:
        client = httpx.Client(base_url=f"http://127.0.0.1:{running.port}/", trust_env=False)
        add_days([0])
        day_ms = load_ms()
        add_days(range(1, 7))
        print(f"Dashboard, 100 nodes: {day_ms:.0f} ms with a day of readings, {load_ms():.0f} ms with a week.")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["node", "collector", "backlog", "dashboard"]:
        with tempfile.TemporaryDirectory() as temporary:
            globals()[part](Path(temporary))
