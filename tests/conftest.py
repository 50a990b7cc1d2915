import os
import pkgutil
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from functools import cache
from importlib import import_module

import hypothesis
import pytest
import soundfile
from keys import SHARED

pytest_plugins = ["network_fixtures"]

os.environ.setdefault("MPLBACKEND", "agg")
hypothesis.settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


def pytest_runtest_setup(item):
    if hypothesis.is_hypothesis_test(item.obj):
        import_all_of_earful()


@cache
def import_all_of_earful():
    """Hypothesis draws constants from the loaded modules. With all loaded, the order of tests changes no example."""
    import earful

    for module in pkgutil.walk_packages(earful.__path__, "earful."):
        if module.name != "earful.__main__":
            with suppress(ModuleNotFoundError):  # It needs an extra that is not installed.
                import_module(module.name)


def require(present, reason):
    """Skips a test that lacks something; in CI, where everything must be there, fails it."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    require((SHARED / "reference").is_dir(), f"no reference data in {SHARED}; set EARFUL_DATA")
    return SHARED


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def wav(tmp_path):
    def write(name, samples, sample_rate=48000, subtype="FLOAT", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as stream:
            soundfile.write(stream, samples, sample_rate, subtype, **{"format": path.suffix[1:].upper(), **options})
        return path

    return write


def peak_bytes_of(work):
    """The most memory that Python and NumPy hold at once for the call `work()`."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def command(*arguments):
    return [sys.executable, "-m", "earful", *map(str, arguments)]


@pytest.fixture
def run():
    """Runs the real command in its own process."""

    def run(*arguments, status=0, **options):
        done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def call():
    """Runs the command in this process, which saves its start."""
    from typer.testing import CliRunner

    from earful import EarfulError
    from earful.cli import app

    def call(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)))
        done = subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)
        if isinstance(result.exception, EarfulError):
            done.returncode, done.stderr = 2, f"{done.stderr}Error: {result.exception}"
        elif not isinstance(result.exception, SystemExit | None):
            raise result.exception
        assert done.returncode == status, done.stderr
        return done

    return call


@pytest.fixture(scope="session")
def browser():
    import shutil

    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        found = [shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome")]
        path = next(filter(None, found), playwright.chromium.executable_path)
        require(os.path.exists(path), "no Chromium; scripts/test installs one")
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def opened(browser):
    """Opens a page offline, and checks that it asked for nothing, logged no error, and drew every picture."""
    context = browser.new_context(offline=True)

    def opened(path):
        page, events = context.new_page(), []
        page.on(
            "request", lambda request: request.url.startswith(("data:", path.as_uri())) or events.append(request.url)
        )
        page.on("console", lambda message: events.append(message.text))
        page.goto(path.as_uri())
        assert events == []
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > (image.className ? 0 : 300))")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    yield opened
    context.close()
