"""A node's cost, a reading's size, the collector's rate and the dashboard's response: network.py [PART...]

The parts are node (25 minutes; HOURS in the environment shortens it), size, rate, nodes, upgrading and dashboard
(10 minutes). DATABASES in the environment chooses among "SQLite PostgreSQL", and NODES among rate's "100 10000". They
need Mosquitto and PostgreSQL, which scripts/test installs.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import common
import httpx
import numpy as np
import psutil
from paho.mqtt import publish

import earful
from earful.audio.signals import noise
from earful.network import messages, reading, upgrade
from earful.network.database import Database
from earful.network.node import Node
from earful.network.spool import Spool
from earful.network.storing import Writer

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import services

DAY_S = 86400

# `publish.multiple` turns on paho's log, and paho logs the disconnection that ends that call as an error.
logging.getLogger("paho.mqtt.client").addFilter(lambda record: "MQTT_CS_DISCONNECTED" not in record.getMessage())


def template(channels=1):
    """A second's readings of a live node, with all the default columns."""
    sound = np.column_stack([noise(65, 3, seed=seed) for seed in range(channels)])
    rows = earful.Analyzer(48000, channels=channels, every=1).push(sound)[:channels]
    return [Node("n", (48.0, 11.0)).reading(row | {"pa_per_unit": 2.0}, time.time()) for row in rows]


def parsed(message, node):
    return reading.parse(node, messages.encode(message | {"node": node, "spool": "a" * 16, "sequence": 1}).encode())


def databases(folder):
    """The name and address of each database, empty."""
    wanted = os.environ.get("DATABASES", "SQLite PostgreSQL").split()
    if "SQLite" in wanted:
        yield "SQLite", str(Path(tempfile.mkdtemp(dir=folder)) / "db")
    if "PostgreSQL" in wanted:
        with services.postgresql() as url:
            yield "PostgreSQL", url


def node(folder):
    """Pink noise of 55 to 75 dB is piped in, and the readings go to a broker."""
    minutes = [(noise(55 + 5 * n, 60, slope_db=-3, seed=n) / 2 * 32768).astype("<i2").tobytes() for n in range(5)]
    hours, memory = float(os.environ.get("HOURS", 24)), []
    with services.mosquitto(folder=folder) as broker:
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


def size(folder):
    """120,000 readings of 20 nodes, stored as they would arrive in the nodes' second year. All tables count."""
    for channels in (1, 2):
        first = [parsed(message, f"node-{n}") for message in template(channels) for n in range(20)]
        seconds, year_s = 120_000 // len(first), 365 * DAY_S
        for name, url in databases(folder):
            with closing(Database(url)) as database:
                writer, empty = Writer(database), bytes_on_disk(database)
                for start in range(year_s, year_s + seconds, 10):
                    writer.store(
                        [
                            r._replace(sequence=channels * second + n // 20, time_s=r.time_s + second, start_s=second)
                            for second in range(start, start + 10)
                            for n, r in enumerate(first)
                        ]
                    )
                each = (bytes_on_disk(database) - empty) / services.count(database)
            print(f"{name}, {channels} channels: {each:.0f} bytes a reading.")


def bytes_on_disk(database):
    if database.is_sqlite:
        return database.rows("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0]
    tables = "FROM pg_class WHERE relkind = 'r' AND relpersistence = 'p' AND starts_with(relname, 'earful_')"
    return int(database.rows(f"SELECT sum(pg_total_relation_size(oid)) {tables}")[0][0])


def backlog(count, total):
    """The messages of `count` nodes that come online and send `total` readings in all."""
    (message,), now = template(), time.time()
    status = messages.encode({"format": 1, "online": True, "listens": messages.STORED})
    sent = [(messages.topic(f"n{n}", messages.STATUS), status, 1) for n in range(count)]
    for second, n in (divmod(number, count) for number in range(total)):
        own = {"node": f"n{n}", "spool": "a" * 16, "sequence": second + 1, "time": messages.utc(now + second)}
        sent.append((messages.topic(f"n{n}", messages.READINGS), messages.encode(message | own), 1))
    return sent


@contextmanager
def broker_holding(sent, url, folder):
    """A broker that keeps these messages for the collector of the database at `url`, which is not running."""
    with services.mosquitto("max_queued_messages 0", folder=folder) as broker:
        with services.collector(broker, url), closing(Database(url)) as database:
            services.until(lambda: database.about()["listening_s"])  # The broker now has its session.
        publish.multiple(sent, "127.0.0.1", broker.port)
        yield broker


def rate(folder):
    """The broker already holds 100,000 readings, so that no node takes processor time from the collector."""
    total = 100_000
    for count in map(int, os.environ.get("NODES", "100 10000").split()):
        sent = backlog(count, total)
        for name, url in databases(folder):
            with broker_holding(sent, url, folder) as broker:
                # The first reading of each node also enters the node, which happens once in its life.
                print(
                    f"{name}, {count:,} nodes: {stored_per_second(broker, url, count, total):,.0f} readings a second."
                )


def nodes(folder):
    """Four nodes send a backlog of 60,000 readings through the broker, with confirmation, from the same cores."""
    (message,), now = template(), time.time()
    for name, url in databases(folder):
        for n in range(4):
            with closing(Spool(folder / f"{name}{n}", 10**6)) as spool:
                spool.add([message | {"node": f"n{n}", "time": messages.utc(now + s)} for s in range(15_000)], None)
                spool.update(sent=15_000, collector=True)
        with services.mosquitto(folder=folder) as broker:
            options = ["monitor", "--file", "-", "--pa-per-unit", 1, "--mqtt", broker.url]
            running = [
                services.earful(*options, "--node", f"n{n}", "--spool", folder / f"{name}{n}", stdin=subprocess.DEVNULL)
                for n in range(4)
            ]
            time.sleep(8)
            speed = stored_per_second(broker, url, 1, 60_000, lambda: [node.process.wait() for node in running])  # noqa: B023
        print(f"{name}, with four nodes: {speed:,.0f} readings a second.")


def upgrading(folder):
    """40,000 readings of format 1."""
    (message,), now = template(), time.time()
    own = ({"spool": "a" * 16, "sequence": n + 1, "time": messages.utc(now + n)} for n in range(40_000))
    payloads = [messages.encode(message | fields).encode() for fields in own]
    for name, url in databases(folder):
        services.format_1(url, payloads)
        began = time.monotonic()
        with closing(Database(url)) as database:
            upgrade.finish(database)
        print(f"{name}: {len(payloads) / (time.monotonic() - began):,.0f} readings a second are upgraded.")


def stored(database):
    """How many readings the database holds. It waits a little first, so that polling leaves the collector its time."""
    time.sleep(0.1)
    return database.rows("SELECT coalesce(sum(readings), 0) FROM earful_sum WHERE span_s = 3600")[0][0]


def stored_per_second(broker, url, after, total, finish=list):
    with services.collector(broker, url), closing(Database(url)) as database:
        services.until(lambda: stored(database) >= after)
        first, began = stored(database), time.monotonic()
        services.until(lambda: stored(database) == total)
        elapsed_s = time.monotonic() - began
        finish()
    return (total - first) / elapsed_s


def fill_day(database, day, end_s):
    """One day of 1,000 nodes. The first has every second. The others have one reading an hour, and one a minute in
    the hours at the ends of a day, week and month: the same rows of sums that the page reads of any full node."""
    (message,), writer, random = template(), Writer(database), np.random.default_rng(day)
    first = [
        parsed(message | {"latitude": 48 + n % 37 / 400, "longitude": 11 + n % 41 / 300}, f"n{n}") for n in range(1000)
    ]
    places = [[name for name, _ in first[0].columns].index(name) for name in ("annoyance", "laeq_db")]

    def heard(n, time_s, level_db):
        values = list(first[n].values)
        values[places[0]], values[places[1]] = annoyance, _ = 2 ** ((level_db - 28) / 10), level_db
        changed = {"sequence": time_s, "time_s": float(time_s), "annoyance": annoyance, "laeq_db": level_db}
        return first[n]._replace(values=values, **changed)

    start_s = end_s - (day + 1) * DAY_S
    for hour_s in range(start_s, start_s + DAY_S, 3600):
        # A street: about two passing vehicles a minute, above a background that follows the time of day.
        passes = np.convolve(random.exponential(60, 3600) * (random.random(3600) < 1 / 30), np.hanning(12), "same")
        background_db = 52 - 6 * np.cos(2 * np.pi * (hour_s % DAY_S - 7200) / DAY_S)
        levels_db = background_db + 10 * np.log10(1 + passes) + random.normal(0, 0.7, 3600)
        batch = [heard(0, hour_s + second, level_db) for second, level_db in enumerate(levels_db.tolist())]
        at_an_end = hour_s == end_s - 3600 or (hour_s == start_s and day in (0, 6, 29))
        for time_s in range(hour_s, hour_s + 3600, 60 if at_an_end else 3600):
            batch += [heard(n, time_s, float(background_db) + n % 23) for n in range(1, 1000)]
        writer.store(batch)


def time_views(name, url, end_s, folder):
    """The median of five. A view's requests go one after another, though a browser sends them side by side."""
    periods = {"10 minutes": 600, "2 hours": 7200, "a day": DAY_S, "a week": 7 * DAY_S, "a month": 30 * DAY_S}
    with (
        services.mosquitto(folder=folder) as broker,
        services.collector(broker, url, "--timezone", "Europe/Berlin") as running,
        httpx.Client(base_url=running.url, trust_env=False, timeout=60) as client,
    ):

        def fetch(path, query):
            client.get(path, params=query).raise_for_status()

        def milliseconds(*paths, **query):
            times_s = [common.seconds(lambda: [fetch(path, query) for path in paths], most=1) for _ in range(5)]
            return 1000 * np.median(times_s)

        print(f"{name}: all nodes now {milliseconds('/nodes'):.0f} ms, Prometheus {milliseconds('/metrics'):.0f} ms.")
        for words, length_s in periods.items():
            period = {"since": end_s - length_s + 17, "until": end_s - 13}
            history_ms = milliseconds("/series", "/figures", "/calendar", node="n0", **period)
            print(
                f"  {words}: history {history_ms:.0f} ms, all nodes' means {milliseconds('/ranking', **period):.0f} ms."
            )


def dashboard(folder):
    end_s = int(time.time()) // 3600 * 3600
    for name, url in databases(folder):
        with closing(Database(url)) as database:
            for day in reversed(range(30)):
                fill_day(database, day, end_s)
        time_views(name, url, end_s, folder)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["node", "size", "rate", "nodes", "upgrading", "dashboard"]:
        with tempfile.TemporaryDirectory() as temporary:
            globals()[part](Path(temporary))
