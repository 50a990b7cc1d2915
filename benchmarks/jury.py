"""Response times of the listening test with 50 scripted listeners at once, on loopback."""

import subprocess
import sys
import tempfile
from pathlib import Path

import common
import numpy as np

from earful.jury.store import Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from listening import Server, crowd

if __name__ == "__main__":
    common.row("50 listeners, 20 trials", "Stored", "Audio: median, 99 %", "Answer: median, 99 %", header=True)
    for title, pause_s in (("a trial a second", 1.0), ("without a pause", 0.0)):
        with tempfile.TemporaryDirectory() as folder:
            study = Path(folder, "study.toml")
            new = [
                common.EARFUL,
                "jury",
                "new",
                common.SHARED / "data/ratings/car_hvac",
                "--pa-per-unit",
                "1",
                "--repeats",
                "1",
            ]
            subprocess.run([*new, "-o", study], check=True, capture_output=True)
            server = Server(study)
            try:
                times = 1000 * np.percentile(crowd(server, 50, pause_s), [50, 99], axis=0).T
            finally:
                server.kill()
            common.row(title, f"{len(Store(study).rows()[1])} of 1000", *(f"{a:.0f}, {b:.0f} ms" for a, b in times))
