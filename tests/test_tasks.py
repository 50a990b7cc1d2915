import os
import subprocess
import sys
import threading
import weakref
from pathlib import Path, PurePosixPath, PureWindowsPath

import loky.backend.context
import numpy as np
import pytest
from sounds import random_sound

import earful
from earful.support import tasks
from earful.support.paths import relative_names, sqlite_uri
from earful.support.threads import run_all


@pytest.fixture(params=["loky", "spawn"])
def workers(request, monkeypatch):
    """Two workers, which have started before the third task is handed out. Gives the tasks that went to them."""
    monkeypatch.setenv("EARFUL_THREADS", "3")
    monkeypatch.setattr(tasks, "WORTH_PROCESSES_S", 0)
    monkeypatch.setattr(loky.backend.context, "_DEFAULT_START_METHOD", request.param)
    sent, submit = [], tasks.Processes.submit

    def submit_once_started(self, item):
        for future in self._starting:
            future.result()
        future = submit(self, item)
        sent.extend(queued for queued in self._queued if queued is future)
        return future

    monkeypatch.setattr(tasks.Processes, "submit", submit_once_started)
    return sent


def test_a_batch_gives_the_same_rows_on_processes_as_on_one_thread(wav, workers, monkeypatch):
    for seed in range(20):
        wav(f"in/{seed}.wav", random_sound(seed, 0.3 if seed != 3 else 0.1, 60))
    rows = earful.analyze("in", pa_per_unit=1)
    assert len(workers) >= 6
    monkeypatch.setenv("EARFUL_THREADS", "1")
    assert rows == earful.analyze("in", pa_per_unit=1)
    assert [row["file"] for row in rows if row["error"]] == ["in/3.wav"]


def test_a_worker_that_dies_ends_the_work_with_a_reason(workers):
    here = os.getpid()
    with pytest.raises(earful.EarfulError, match="killed"):
        list(tasks.on_processes(lambda _: os.getpid() == here or os._exit(1), range(9)))


SCRIPT = """
import os, threading, time
from earful.support.tasks import on_processes
print("started", flush=True)
threading.Thread(target=time.sleep, args=(0.5,)).start()
here = os.getpid()
def work(number):
    if os.getpid() != here:
        print("worker", flush=True)
        time.sleep(600)
    time.sleep(0.05)
list(on_processes(work, range(9999)))
"""


def test_workers_run_no_script_again_and_end_when_their_parent_is_killed():
    """As in a notebook, the script has threads, defines its own function, and has no guard around its work."""
    Path("script.py").write_text(SCRIPT)
    environment = os.environ | {"EARFUL_THREADS": "2"}
    with subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE, env=environment) as parent:
        assert [parent.stdout.readline() for _ in range(2)] == [b"started\n", b"worker\n"]
        parent.kill()
        parent.wait()
        assert parent.communicate(timeout=60)[0] == b""  # The pipe closes when the worker has gone.


def test_work_that_cannot_travel_is_done_here(workers):
    lock = threading.Lock()
    assert list(tasks.on_processes(lambda number: lock.locked() or number, range(9))) == list(range(9))
    assert not workers


def test_a_task_that_a_busy_pool_never_started_holds_no_memory(monkeypatch):
    """It stays in the pool's queue behind all outer tasks, as do the chunks of each trial of `advise`."""
    monkeypatch.setenv("EARFUL_THREADS", "2")
    both_busy = threading.Barrier(2)

    def outer():
        both_busy.wait(60)
        chunk = np.zeros(9)
        watched = weakref.ref(chunk)
        assert run_all([chunk.sum, chunk.max]) == [0, 0]
        del chunk
        is_freed = watched() is None
        both_busy.wait(60)
        return is_freed

    assert run_all([outer, outer]) == [True, True]


def test_many_items_travel_in_groups_and_come_back_in_order(workers):
    assert list(tasks.on_processes(lambda number: -number, range(1003))) == [-number for number in range(1003)]
    assert workers
    assert all(len(future.result()) > 1 for future in workers)


def test_little_work_starts_no_process(monkeypatch):
    monkeypatch.setenv("EARFUL_THREADS", "2")
    assert set(tasks.on_processes(lambda _: os.getpid(), range(5))) == {os.getpid()}


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ([r"C:\cars\a\1.wav", r"C:\cars\b\1.wav"], ["a/1.wav", "b/1.wav"]),
        ([r"C:\cars\1.wav", r"D:\cars\1.wav", r"\\nas\lab\1.wav"], ["C/cars/1.wav", "D/cars/1.wav", "nas/lab/1.wav"]),
        ([r"C:\cars\1.wav"], ["1.wav"]),
    ],
)
def test_files_on_several_drives_keep_apart(files, names):
    assert relative_names([PureWindowsPath(file) for file in files]) == names


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"C:\my tests\a#1.sqlite"), "file:///C:/my%20tests/a%231.sqlite"),
        (PureWindowsPath(r"\\nas\lab\a.sqlite"), "file:////nas/lab/a.sqlite"),
        (PurePosixPath("/lab/100%?.sqlite"), "file:///lab/100%25%3F.sqlite"),
    ],
)
def test_a_sqlite_uri_has_no_host(path, uri):
    assert sqlite_uri(path) == uri
