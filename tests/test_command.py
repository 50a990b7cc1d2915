import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import keys
import numpy as np
import openpyxl
import pyarrow.csv
import pyarrow.parquet
import pytest
from conftest import command
from sounds import random_sound

import earful
from earful.audio.signals import noise, tone

STEREO = np.column_stack([random_sound(8, 2.5, 70), random_sound(16, 2.5, 60)])


def test_help_loads_no_numerical_library():
    script = "import sys, earful.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "numba", "matplotlib"}.intersection(loaded)


def test_the_table_shows_each_channel(wav, run):
    wav("a.wav", np.column_stack([tone(1000, 60, 3, modulation_hz=70), np.zeros(144000)]))
    header, _, left, right, *_ = (
        line.split() for line in run("analyze", "a.wav", "--pa-per-unit", 1).stdout.splitlines()
    )
    assert header == ["file", "ch", "LAeq", "loudness", "sharpness", "roughness", "fluctuation", "annoyance"]
    assert (left[:3], left[5]) == (["a.wav", "1", "60.0"], "1.000")
    assert right == ["a.wav", "2", "–", "0.00", "0.00", "0.000", "0.000", "0.00", "silent"]


def test_a_folder_is_searched_whole_and_failures_get_rows(wav, run, tmp_path):
    for name in ("d/take10.WAV", "d/take2.wav", "d/deep/er/c.Flac"):
        wav(name, STEREO[:, 0], subtype="PCM_24")
    wav("d/nan.wav", STEREO * np.nan)
    for name in ("empty.wav", "notes.txt", "._take2.wav"):
        (tmp_path / "d" / name).touch()
    (tmp_path / "d/deep/loop").symlink_to(tmp_path / "d")
    done = run("analyze", "d", "d/take2.wav", "gone.wav", "--pa-per-unit", 1, "-o", "out.csv", status=1)
    rows = keys.rows(tmp_path / "out.csv")
    assert [(row["file"], bool(row["error"])) for row in rows] == [
        ("d/deep/er/c.Flac", False),
        ("d/empty.wav", True),
        ("d/nan.wav", True),
        ("d/take2.wav", False),
        ("d/take10.WAV", False),
        ("gone.wav", True),
    ]
    assert all(f"{row['file']}: {row['error']}" in done.stderr for row in rows if row["error"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d", "out.csv"]


def test_all_formats_hold_the_same_rows_and_names_stay_text(wav, run, tmp_path):
    wav("=cmd.wav", STEREO), wav("x;@SUM(1).wav", STEREO * 0), wav(os.fsdecode(b"\xe4.wav"), STEREO[:, 0])
    outputs = [word for suffix in ("csv", "json", "parquet", "XLSX") for word in ("-o", f"out.{suffix}")]
    run("analyze", ".", "--pa-per-unit", 1, "--every", 1, "--metrics", "all", *outputs)
    rows = json.loads((tmp_path / "out.json").read_text())
    assert (
        rows
        == earful.analyze(".", pa_per_unit=1, every=1, metrics="all")
        == pyarrow.parquet.read_table("out.parquet").to_pylist()
    )
    assert (len(rows), rows[0]["file"], rows[-1]["file"], rows[0]["version"]) == (
        15,
        "=cmd.wav",
        "\\xe4.wav",
        earful.__version__,
    )
    assert (rows[0]["calibration"], rows[0]["pa_per_unit"]) == ("pa-per-unit", 1)
    assert "loudness: ISO 532-1:2017" in rows[0]["models"]
    header, *cells = openpyxl.load_workbook("out.XLSX").active.iter_rows()
    assert (cells[0][0].value, cells[0][0].data_type) == ("=cmd.wav", "s")
    for line, row, text in zip(cells, rows, keys.rows(tmp_path / "out.csv"), strict=True):
        expected = {key: None if value == "" else value for key, value in row.items()}
        assert {h.value: cell.value for h, cell in zip(header, line, strict=True)} == pytest.approx(expected)
        assert float(text["annoyance"]) == row["annoyance"]
    assert {row["file"] for row in keys.rows(tmp_path / "out.csv")} == {"'=cmd.wav", "x;'@SUM(1).wav", "\\xe4.wav"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_series_equal_the_array_functions(wav, run, suffix):
    pressure = np.tile(STEREO, (2, 1))
    wav("x/a.wav", pressure, subtype="DOUBLE"), wav("y/a.wav", pressure[:, 0])
    run("analyze", "x", "y", "--pa-per-unit", 1, "--series", "s", "--specific", "--series-format", suffix)
    read = pyarrow.csv.read_csv if suffix == "csv" else pyarrow.parquet.read_table
    assert len(list(Path("s/y").iterdir())) == 7
    for name, series in earful.annoyance(pressure[:, 1], 48000, specific=True).series.items():
        table = np.array([column.to_numpy() for column in read(f"s/x/a.wav.{name}.{suffix}").columns]).T
        np.testing.assert_allclose(
            table[table[:, 0] == 2, 1:],
            np.column_stack([series.time, series.values, series.specific]),
            rtol=1e-5,
            atol=1e-7,
        )
    levels = read(f"s/y/a.wav.levels.{suffix}")
    np.testing.assert_allclose(levels["laf_db"], earful.level(pressure[:, 0], 48000).values[9::10], atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "out.txt"], "format"),
        (["-o", "nowhere/out.csv"], "no folder"),
        (["--report", "a.wav"], ".html"),
        (["-o", "t.csv", "--calibration-table", "t.csv"], "also an input"),
        (["--every", "0"], "every"),
        (["--specific"], "--series"),
        (["--metrics", "loud"], "loudness"),
    ],
)
def test_a_wrong_option_stops_before_any_work(wav, run, tmp_path, arguments, cause):
    wav("a.wav", STEREO)
    (tmp_path / "t.csv").write_text("file,pa_per_unit\na.wav,1\n")
    assert cause in run("analyze", "a.wav", "--pa-per-unit", 1, *arguments, status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.wav", "t.csv"]


def test_a_failed_write_keeps_the_old_table(tmp_path):
    def rows():
        yield {"file": "a"}
        raise OSError(28, "No space left on device")

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(earful.FileError, match="No space"):
        earful.write_table(rows(), "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_resumes_without_redoing_or_doubling(wav, run, tmp_path, stop):
    paths = [wav(f"d/{n}.wav", noise(50 + n, 15, 16000), 16000) for n in range(24)]
    expected = earful.analyze("d", pa_per_unit=1, every=5)
    arguments = ["analyze", "d", "--pa-per-unit", 1, "--every", 5, "-o", "out.json"]
    process = subprocess.Popen(
        command(*arguments),
        stderr=subprocess.DEVNULL,
        env=os.environ | {"EARFUL_THREADS": "1"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's background jobs ignore it.
    )
    while len(list(tmp_path.glob(".out.json.earful/[0-9a-f]*"))) < 3 and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(stop)
    assert process.wait() != 0
    assert not (tmp_path / "out.json").exists()

    # File 0 is spoilt behind its old size and date, so doing it again would show. File 1 is openly replaced.
    status = paths[0].stat()
    paths[0].write_bytes(bytes(status.st_size))
    os.utime(paths[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    expected[3:6] = earful.analyze(
        wav("d/1.wav", noise(90, 15, 16000), 16000).relative_to(tmp_path), pa_per_unit=1, every=5
    )
    assert "Resuming" in run(*arguments).stderr
    assert json.loads((tmp_path / "out.json").read_text()) == expected
    assert not (tmp_path / ".out.json.earful").exists()


@pytest.mark.long
def test_the_first_run_from_a_read_only_install_says_that_it_compiles_and_the_second_does_not(wav, run, tmp_path):
    site = tmp_path / "site"
    shutil.copytree(Path(earful.__file__).parent, site / "earful", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path for path in site.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()  # Unlike permissions, a file in the way stops root too.
    environment = os.environ | {
        "PYTHONPATH": str(site),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "HOME": str(tmp_path),
        "NUMBA_CACHE_DIR": "",
    }
    arguments = ["analyze", wav("a.wav", STEREO), "--pa-per-unit", 1, "--metrics", "levels"]
    assert ["Compiling" in run(*arguments, env=environment).stderr for _ in range(2)] == [True, False]
    nowhere = environment | {"XDG_CACHE_HOME": str(tmp_path / "a.wav"), "HOME": str(tmp_path / "a.wav")}
    assert "a.wav" in run(*arguments, env=nowhere).stdout


def test_car_hvac_levels_equal_the_published_ones(shared, run, tmp_path):
    folder = shared / "data/ratings/car_hvac"
    assert (
        len(run("analyze", folder, "--pa-per-unit", 1, "-o", "out.csv").stdout.splitlines()) == 42 + 1
    )  # One has a tone.
    ours = {(Path(row["file"]).name, row["channel"]): float(row["lzeq_db"]) for row in keys.rows(tmp_path / "out.csv")}
    for row in keys.rows(folder / "ratings.csv"):
        assert [ours[row["file"], "1"], ours[row["file"], "2"]] == pytest.approx(
            [float(row["lzeq_left_db"]), float(row["lzeq_right_db"])], abs=0.1
        )


@pytest.mark.long
def test_urban_clips_each_get_a_row_without_an_error(shared, run, tmp_path):
    """Every fourth. The benchmark of the command takes all 1,744, and stops at an error."""
    run("analyze", *sorted((shared / "data/urban").rglob("*.flac"))[::4], "--full-scale-peak-db", 100, "-o", "out.csv")
    rows = keys.rows(tmp_path / "out.csv")
    assert len(rows) == len({row["file"] for row in rows}) == 436
    assert not any(row["error"] for row in rows)
    assert all(0 <= float(row["annoyance"]) < 1000 for row in rows)


def test_a_report_is_written_although_the_reader_of_the_text_has_left(tmp_path):
    (tmp_path / "ratings.csv").write_text("file,Ann,Bo,Cy\nfan,1,2,1\npump,3,3,2\ndrill,5,4,5\n")
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(command("jury", "check", "ratings.csv", "--report", "panel.html"), stdout=writing)
    os.close(writing)
    assert done.returncode == 0
    assert "drill" in (tmp_path / "panel.html").read_text("utf-8")


@pytest.mark.parametrize("longitude", ["nan", "inf", 181])
def test_a_position_off_the_globe_is_refused(wav, call, longitude):
    arguments = "--file", wav("a.wav", STEREO), "--pa-per-unit", 1, "--position", 48, longitude
    assert "in degrees" in call("monitor", *arguments, status=2).stderr


@pytest.mark.parametrize("clips", [".", "card", "card/later", "card/later/../later"])
def test_recordings_count_although_they_lie_in_the_folder_for_the_events(wav, call, clips):
    street = np.concatenate([noise(level_db, 2, 8000) for level_db in (50, 75, 50)])
    wav("card/20260501_120000.wav", street, 8000)
    wav("card/later/20260501_130000.wav", street, 8000)
    arguments = "--pa-per-unit", 1, "--timezone", "UTC", "--metrics", "levels", "--events", "events.csv"
    for _ in range(2):
        call("environment", "card", *arguments, "--event-audio", clips)
        assert len(keys.rows(Path("events.csv"))) == 2
