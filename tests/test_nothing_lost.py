"""No command replaces a user's file or an input, and a batch's journal and series can be trusted."""

import errno
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import typer.main
from typer.testing import CliRunner

import earful
from earful.audio.recording import Selection
from earful.audio.signals import noise, tone
from earful.batch import runs
from earful.batch.journal import StoredEntry
from earful.cli import app
from earful.metrics.catalog import settings_for
from earful.support.atomic import replacing

ANALYZE = ["analyze", "sounds", "--pa-per-unit", "1", "--metrics", "levels"]
MINE = "file,listener,rating\n" + "".join(f"{n}.wav,L{k},{2 * n + k % 3}\n" for n in range(5) for k in range(6))


def invoke(*arguments, status=0):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(autouse=True)
def sounds(wav, in_scratch_folder):
    return [wav(f"sounds/{n}.wav", noise(50 + 5 * n, 0.5, seed=n)) for n in range(2)]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("taken", "arguments"),
    [
        *(
            (f"ratings.{format}", [*ANALYZE, "-o", f"ratings.{format}"])
            for format in ("csv", "xlsx", "json", "parquet")
        ),
        ("index.html", [*ANALYZE, "-o", "new.csv", "--report", "index.html"]),
        ("series/1.wav.levels.csv", [*ANALYZE, "--series", "series"]),
        ("earful-demo/calibrator.wav", ["demo"]),
    ],
)
def test_a_users_file_is_kept_unless_overwrite_is_given_and_a_rerun_works(taken, arguments):
    Path(taken).parent.mkdir(exist_ok=True)
    Path(taken).write_text(MINE)
    before = files()
    with pytest.raises(earful.FileError, match=rf"{Path(taken).name} exists.*--overwrite"):
        invoke(*arguments)
    assert files() == before
    invoke(*arguments, "--overwrite")
    assert Path(taken).read_bytes() != MINE.encode()
    invoke(*arguments)


def test_a_table_of_other_metrics_is_of_the_same_kind():
    invoke(*ANALYZE, "--metrics", "loudness", "--every", 0.25, "-o", "out.csv")
    invoke(*ANALYZE, "-o", "out.csv")
    assert "loudness" not in Path("out.csv").read_text()


def test_demo_keeps_a_real_calibrator_in_a_folder_that_it_used_before(wav):
    earful.write_table(earful.analyze("sounds", pa_per_unit=1), "sounds/demo-results.csv")
    wav("sounds/calibrator.wav", tone(1000, 94, 3) / 2.1, subtype="PCM_24")
    with pytest.raises(earful.FileError, match=r"calibrator\.wav exists"):
        invoke("demo", "sounds")


def test_an_input_is_not_replaced_even_with_overwrite(sounds):
    Path("link.csv").hardlink_to(sounds[0])
    with pytest.raises(earful.FileError, match="never replaced"):
        invoke(*ANALYZE, "-o", "link.csv", "--overwrite")


def test_the_surrogates_commands_keep_a_users_files():
    Path("labels").mkdir()
    for name in ("labels/labels.json", "page.html"):
        Path(name).write_text('{"mine": 1}')
    for arguments in (
        ["label", "sounds", "--pa-per-unit", 1, "-o", "labels"],
        ["evaluate", "labels", "--report", "page.html"],
    ):
        with pytest.raises(earful.FileError, match="--overwrite"):
            invoke("surrogate", *arguments)


def test_every_command_that_writes_has_overwrite():
    def commands(group, words=()):
        for name, command in group.commands.items():
            yield from (
                commands(command, (*words, name)) if hasattr(command, "commands") else [((*words, name), command)]
            )

    options = {
        " ".join(words): {name for p in c.params for name in p.opts}
        for words, c in commands(typer.main.get_command(app))
    }
    lacking = [name for name, has in options.items() if has & {"--output", "--report"} and "--overwrite" not in has]
    assert lacking == ["jury new"]  # It replaces nothing, since a study may have answers.


def planned(**options):
    return runs.plan([Path("sounds")], {"pa_per_unit": 1}, Selection(), settings_for("levels"), **options)


@pytest.mark.parametrize("output", ["first.csv", "second.json"])
def test_a_second_run_for_an_output_is_refused_and_leaves_the_first_alone(output):
    with runs.completed(planned(), beside=Path("first.csv"), further=[Path("second.json")]) as results:
        with pytest.raises(earful.FileError, match="Another run is writing"):
            invoke(*ANALYZE, "-o", "other.csv", "-o", output)
        assert len(list(results.rows())) == 2
    assert [path.name for path in Path().iterdir()] == ["sounds"]


def test_another_process_is_refused_too(run):
    with runs.completed(planned(), beside=Path("out.csv")):
        assert "Another run" in run(*ANALYZE, "-o", "out.csv", status=2).stderr


def test_a_file_whose_overview_was_damaged_by_a_power_cut_is_done_again(wav):
    (job,) = runs.plan([wav("a.wav", noise(60, 1))], {"pa_per_unit": 1}, Selection(), settings_for(), overview=True)
    entry = StoredEntry(job, Path())
    runs.complete([entry], None)
    assert entry.done
    (arrays,) = Path().glob("*.arrays")
    arrays.write_bytes(bytes(arrays.stat().st_size))
    assert not entry.done


def test_a_resumed_run_writes_lost_series_again_and_removes_drafts(caplog):
    with pytest.raises(KeyboardInterrupt), runs.completed(planned(series=Path("series")), beside=Path("out.csv")):
        raise KeyboardInterrupt
    whole, kept = Path("series/0.wav.levels.csv").read_bytes(), Path("series/1.wav.levels.csv").stat().st_mtime_ns
    Path("series/0.wav.levels.csv").unlink()
    # Blocks that are entered and never left are what a killed run leaves.
    killed = [replacing(Path("series/0.wav.levels.csv"), owner="0.wav"), replacing(Path("out.csv"))]
    foreign = Path("series/.download.part")
    for draft in (*(block.__enter__() for block in killed), foreign):
        draft.write_text("half")
    invoke(*ANALYZE, "--series", "series", "-o", "out.csv")
    assert Path("series/0.wav.levels.csv").read_bytes() == whole
    assert Path("series/1.wav.levels.csv").stat().st_mtime_ns == kept
    assert list(Path().rglob(".*")) == [foreign]


@pytest.mark.filterwarnings("error")
def test_a_workbook_needs_no_temporary_folder_and_a_full_disk_is_named(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "there-is-none")
    invoke(*ANALYZE, "-o", "out.xlsx")
    with pytest.raises(earful.FileError, match="temporary folder"):
        invoke(*ANALYZE)
    before = files()

    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("zipfile.ZipFile.write", full)
    with pytest.raises(earful.FileError, match=r"out\.xlsx: No space"):
        earful.write_table([{"a": 1}], "out.xlsx")
    assert files() == before


def test_the_terminal_explains_a_flag_once_for_all_files(wav):
    for n in range(4):
        path = wav(f"cut/{n}.wav", np.clip(tone(200, 100, 1 + n / 3), -1, 1), subtype="PCM_16")
        path.write_bytes(path.read_bytes()[: 50_000 + 1000 * n])
    said = invoke("analyze", "cut", "--pa-per-unit", 1, "--metrics", "levels", "-o", "out.json").stderr
    assert (said.count("clipping:"), said.count("header claims"), said.count("Likewise for 3 more")) == (1, 1, 1)
    assert len({row["note"] for row in json.loads(Path("out.json").read_text())}) == 4


def test_a_rerun_with_every_metric_limits_and_series_works():
    Path("limits.csv").write_text("column,max\nlaeq_db,20\n")
    for _ in range(2):
        invoke(*ANALYZE, "--metrics", "all", "--limits", "limits.csv", "--series", "series", "-o", "out.csv", status=3)
    assert "verdict" in Path("out.csv").read_text()
