"""Each guide's commands, run in a shell as they stand. Only the ports are changed, to free ones."""

import json
import re
from contextlib import ExitStack
from pathlib import Path

import keys
import openpyxl
import pyarrow.parquet
import pytest
from conftest import require
from guides import following
from services import MOSQUITTO

from earful.jury import simulation

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture
def follow():
    """Gives what the guide printed. Its servers run until the test ends."""
    with ExitStack() as stack:
        yield lambda guide: stack.enter_context(following(DOCS / guide))


def test_the_engineer_gets_a_report_a_treated_sound_and_a_verdict(follow):
    printed = follow("guide-recordings.md")
    assert openpyxl.load_workbook("results.xlsx").active.max_row == 1 + 3 * 2
    assert "tram-braking.wav" in Path("report.html").read_text("utf-8")
    assert "sone_HMS" in printed
    assert re.search(r"drone-flyover.wav, channel \d: There is a prominent tone", printed)
    assert float(keys.rows(Path("advice.csv"))[-1]["annoyance"]) <= 19
    assert "which is more than the recordings vary" in Path("changes.html").read_text("utf-8").replace("&#39;", "'")
    assert [(row["verdict"], row["flags"]) for row in keys.rows(Path("verdict.csv"))] == [("pass", "")] * 2
    assert keys.columns("curves/tram-braking.wav.loudness.csv")["time_s"][0] == 6


@pytest.mark.long
def test_the_researcher_gets_every_second_into_a_table_and_a_collector(follow):
    require(MOSQUITTO, "no Mosquitto; scripts/test installs it")
    follow("guide-monitoring.md")
    exact, estimated = (pyarrow.parquet.read_table(f"{name}.parquet").to_pylist() for name in ("seconds", "estimated"))
    assert len(exact) == len(estimated) == 3 * 12 * 2
    collected = [float(row["annoyance"]) for row in keys.rows(Path("readings.csv"))]
    assert collected == pytest.approx([row["annoyance"] for row in exact[:24]], rel=1e-3)


@pytest.mark.long
def test_the_lead_gets_a_test_a_screened_panel_and_a_rating(follow, run, opened, tmp_path):
    printed = follow("guide-panel.md")
    careless = printed.partition("careless simulated listeners are ")[2].partition(".")[0]
    assert "by 23 of 26 listeners" in " ".join(printed.split())
    assert all(f"{name}: rated the same sounds differently" in printed for name in careless.split(", "))
    assert re.search(r"tram-braking.wav +\d\.\d\d .* unlike_training_set", printed)

    # The same simulated study, under the paper's protocol and with a file that fails.
    outcome = json.loads(
        run(
            "learn",
            "sounds/simulated-ratings.csv",
            "-o",
            "m.json",
            "--json",
            "--model",
            "bayesian",
            "--split",
            "segments",
            "--end",
            8,
        ).stdout
    )
    assert outcome["simulated"]
    assert outcome["by_segment_optimistic"]["bayesian"]["rmse"] < outcome["rmse"] < 0.25
    text = opened(tmp_path / "m.report.html").inner_text("body")
    assert all(words in text for words in ("simulated panel", "optimistic", "Noise ceiling", "What drives"))
    (tmp_path / "empty.wav").touch()
    assert (
        "simulated"
        in run("rate", "m.json", "sounds/simulated-point-08.flac", "empty.wav", "-o", "out.csv", status=1).stderr
    )
    rated, failed = keys.rows(tmp_path / "out.csv")
    assert float(rated["low"]) < simulation.interiors(22, 0)[7].annoyance() < float(rated["high"])
    assert "empty" in failed["error"]
    description = json.loads((tmp_path / "m.json").read_text())
    (tmp_path / "m.json").write_text(json.dumps(description | {"format": description["format"] + 1}))
    assert "newer Earful" in run("rate", "m.json", "empty.wav", status=2).stderr


def test_the_researcher_gets_from_a_card_to_days_events_and_a_calendar(follow, opened, tmp_path):
    printed = follow("guide-environment.md")
    assert re.search(r"Lden 6\d\.\d dB is an estimate", printed)
    assert keys.rows(Path("files.csv"))[43]["time"] == "2026-03-29T03:00:00+02:00"
    assert [row[0] for row in openpyxl.load_workbook("days.xlsx").active.values][1:] == [
        f"2026-03-{d}" for d in (27, 28, 29)
    ]
    assert {path.name for path in Path("events").iterdir()} == {row["audio"] for row in keys.rows(Path("events.csv"))}
    page = opened(tmp_path / "street.html")
    levels = page.locator(".calendar").first
    kinds = ("td.excluded", "td.skipped", "td.gap:not(.excluded)", "td[style]")
    # The first date has no data before 07:00, nor the last after it.
    assert [levels.locator(kind).count() for kind in kinds] == [3, 1, 7 + 5 + 17, 66 - 3]
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
