"""A real Mosquitto, PostgreSQL and collector on loopback, for the tests and the benchmarks."""

import glob
import json
import os
import queue
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import paho.mqtt.client as mqtt
import sqlalchemy as sa
from ports import answers, free_port, until

from earful.network import messages, reading
from earful.network.broker import broker as broker_at
from earful.network.collector import Collector
from earful.network.database import Database, _address

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
INITDB = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)


class Process:
    """A program that can be killed and started again, and is killed at the end of a `with`."""

    def __init__(self, *command, port=None, **options):
        self.command, self.port, self.options = list(map(str, command)), port, options
        self.start()

    def start(self, wait=True):
        self.process = subprocess.Popen(self.command, **{"stdout": subprocess.DEVNULL} | self.options)
        if self.port and wait:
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


def mosquitto(*settings, access=None, folder=Path()):
    """On loopback, with its default limits but for `settings`. `access` is the text of an access list."""
    port = free_port()
    lines = ["user root", f"listener {port} 127.0.0.1", "allow_anonymous true", *settings]
    if access:
        (folder / f"access-{port}").write_text(access)
        lines.append(f"acl_file {(folder / f'access-{port}').resolve()}")
    (configuration := (folder / f"mosquitto-{port}.conf").resolve()).write_text("\n".join(lines) + "\n")
    broker = Process(MOSQUITTO, "-c", configuration, port=port, stderr=subprocess.DEVNULL)
    broker.url = f"mqtt://127.0.0.1:{port}"
    return broker


def collector(broker, database, *arguments, **options):
    port = free_port()
    started = earful(
        "collect", "--mqtt", broker.url, "--db", database, "--port", port, *arguments, port=port, **options
    )
    started.url = f"http://127.0.0.1:{port}"
    return started


def count(database, table="earful_second"):
    return database.rows(f"SELECT count(*) FROM {table}")[0][0]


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


def payload(name="n", sequence=1, time_s=1.7e9, **values):
    """A reading as a node would send it, with few columns."""
    fixed = {"format": 1, "node": name, "spool": "a1", "sequence": sequence, "time": messages.utc(time_s)}
    return json.dumps(fixed | {"flags": "", "annoyance": 10.0, "laeq_db": 60.0} | values).encode()


def parsed(name="n", sequence=1, time_s=1.7e9, **values):
    return reading.parse(name, payload(name, sequence, time_s, **values))


def format_1(url, payloads):
    """Fill a database as 0.2.0 did. Its definitions are those of the stored sample."""
    sample = Path(__file__).with_name("stored") / "collector-1.sqlite"
    with closing(sqlite3.connect(f"{sample.as_uri()}?immutable=1", uri=True)) as connection:
        definitions = [sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL")]
    rows = [json.loads(text) | {"text": text.decode()} for text in payloads]
    engine = sa.create_engine(_address(url))
    with engine.begin() as connection:
        for definition in definitions:
            connection.exec_driver_sql(definition.replace("DOUBLE", "DOUBLE PRECISION").replace("WITHOUT ROWID", ""))
        connection.exec_driver_sql("INSERT INTO earful_about VALUES ('format', 1), ('skipped', 3)")
        connection.exec_driver_sql("INSERT INTO earful_node VALUES ('n', false, 9, NULL)")
        connection.execute(sa.text("INSERT INTO earful_reading VALUES (:node, :spool, :sequence, 0, :text)"), rows)
    engine.dispose()
    return url


@contextmanager
def collecting(broker, url):
    """A collector without a dashboard, in a thread of this process. Gives its future, once it has subscribed."""
    stopping = threading.Event()
    with closing(Database(url)) as database, ThreadPoolExecutor(1) as thread:
        collector = Collector(broker_at(broker.url), database)
        running = thread.submit(collector.run, stopping)
        try:
            until(lambda: collector._subscribed or running.done())
            yield running
        finally:
            stopping.set()
