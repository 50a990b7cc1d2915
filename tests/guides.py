"""Runs a guide's commands in a shell as they stand. Only the ports are changed, to free ones.

`python tests/guides.py docs/guide-panel.md` follows one guide in the working folder, with the Earful of that Python.
It needs nothing but the standard library, so that `scripts/check-install` can run it in a fresh install.
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from ports import answers, free_port, until

PORTS = ("1883", "8000", "8080")


@contextmanager
def following(guide):
    """Give what the guide printed, once every server that it starts answers. Those run until the block ends."""
    script = "".join(re.findall(r"```sh\n(.*?)```", guide.read_text("utf-8"), re.DOTALL))
    assert "earful " in script, f"{guide} has no commands"
    ports = {port: free_port() for port in PORTS if re.search(rf"\b{port}\b", script)}
    script = re.sub(r"\b\d{4}\b", lambda number: str(ports.get(number[0], number[0])), script)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
    environment = os.environ | {"PATH": path, "XDG_STATE_HOME": os.getcwd(), "NO_PROXY": "127.0.0.1"}
    log = Path("log")
    with log.open("w") as stream:
        shell = subprocess.Popen(
            ["bash", "-ec", script], env=environment, stdout=stream, stderr=stream, start_new_session=True
        )
    try:
        assert shell.wait(600) == 0, log.read_text()
        until(lambda: all(map(answers, ports.values())))
        yield log.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


if __name__ == "__main__":
    with following(Path(sys.argv[1])) as printed:
        assert "Traceback" not in printed, printed
