"""What the benchmarks share. Importing this limits every library to one thread."""

import os
import subprocess
import sys
import time
from pathlib import Path

for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "EARFUL_THREADS"):
    os.environ[name] = "1"

SHARED = Path(os.environ.get("EARFUL_DATA", Path(__file__).parents[2] / "shared")).absolute()
EARFUL = str(Path(sys.executable).with_name("earful"))


def seconds(work, budget_s=1.0, most=15):
    """The best of as many runs as fit the budget. Warm up first, if the first run would be unfair."""
    times = []
    while not times or (sum(times) < budget_s and len(times) < most):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*arguments, cores=None, **environment):
    """Runs a command on that many cores, and gives its wall seconds and its peak memory in MB."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    variables = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")} | environment
    # A child's peak counts that of the process that starts it, so a small one stands in between.
    script = (
        "import os, resource, subprocess, sys, time; os.sched_setaffinity(0, eval(sys.argv[1])); t = time.monotonic(); "
        "subprocess.run(sys.argv[2:], check=True, stdout=subprocess.DEVNULL); "
        "print(time.monotonic() - t, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024e-6)"
    )
    command = [sys.executable, "-c", script, str(allowed), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    if done.returncode:
        sys.exit(done.stderr)
    return tuple(map(float, done.stdout.split()))


def row(*cells, header=False):
    print("| " + " | ".join(map(str, cells)) + " |" + ("\n" + "|---" * len(cells) + "|" if header else ""), flush=True)


def shown(seconds):
    return f"{seconds:.{3 if seconds < 0.1 else 2 if seconds < 10 else 1}f}"


def chosen(rows, wanted):
    """The rows whose titles start with one of the `wanted` texts, or all rows if there is none."""
    return {
        title: row
        for title, row in rows.items()
        if not wanted or title.replace("`", "").startswith(tuple(text.replace("`", "") for text in wanted))
    }
