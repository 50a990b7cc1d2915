import re
import struct

import numpy as np
import openpyxl
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import earful
from earful.audio.calibration import Calibrations
from earful.audio.scale import stated_scale
from earful.audio.signals import noise, tone
from earful.cli.terminal import show_calibrations

STEREO = np.column_stack([tone(1000, 60, 0.3), tone(500, 70, 0.3)])


def factors(path="a.wav", **options):
    return earful.read(path, **options).pa_per_unit


def test_without_a_calibration_the_message_shows_the_ways(wav):
    with pytest.raises(
        earful.CalibrationError, match=r"a.wav.*--pa-per-unit.*--calibrator.*--full-scale.*--leq.*earful.toml"
    ):
        earful.read(wav("a.wav", STEREO))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pa_per_unit": 1, "leq": 60}, "one calibration"),
        *(({"pa_per_unit": value}, "above 0") for value in (0, -1, np.nan, np.inf, "1", True, [])),
        ({"pa_per_unit": [1, 2, 3]}, "3 channels"),
        ({"full_scale_peak_db": -20}, "between"),
        ({"calibrator_db": 114}, "calibrator"),
    ],
)
def test_a_senseless_calibration_is_refused(wav, options, cause):
    with pytest.raises(earful.CalibrationError, match=cause):
        earful.read(wav("a.wav", STEREO), **options)


def test_leq_is_the_energy_mean_over_channels_and_ignores_an_offset(wav):
    levels = [row["lzeq_db"] for row in earful.analyze(wav("a.wav", STEREO + 0.1), leq=80, metrics="levels")]
    assert levels[1] - levels[0] == pytest.approx(10, abs=0.01)
    assert 10 * np.log10(np.mean(10 ** (np.array(levels) / 10))) == pytest.approx(80, abs=0.001)
    with pytest.raises(earful.CalibrationError, match="erase the differences"):
        earful.analyze(["a.wav", wav("b.wav", STEREO)], leq=80)
    with pytest.raises(earful.CalibrationError, match="silent"):
        earful.read(wav("c.wav", STEREO * 0), leq=80)


def handled(signal, seed=0):
    """As a calibrator is really recorded: hum, knocks louder than the tone, and a quieter tone before it is seated."""
    rng, peak = np.random.default_rng(seed), abs(signal).max()
    quiet = [tone(50, 40, rng.uniform(1, 3)) for _ in range(2)]
    knocks = [noise(60, 0.7, slope_db=-6, seed=seed) * np.exp(-np.arange(33600) / 5000) for _ in range(2)]
    knocks = [knock * 3 * peak / abs(knock).max() for knock in knocks]
    return np.concatenate([quiet[0], knocks[0], signal[:60000] * 0.2, signal, knocks[1], quiet[1], np.zeros(9999)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("calibrators")


@given(st.integers(0, 999), st.sampled_from([250, 251.2, 997, 1000, 1005]), st.floats(50, 80), st.floats(1, 4))
def test_silence_and_handling_noise_do_not_move_the_factor(folder, seed, frequency_hz, level_db, duration_s):

    signal = handled(tone(frequency_hz, level_db, duration_s), seed)
    soundfile.write(folder / "cal.wav", signal + noise(level_db - 30, len(signal) / 48000, slope_db=-3), 48000)
    (factor,) = stated_scale(calibrator=folder / "cal.wav").factors
    assert 20 * np.log10(factor) == pytest.approx(94 - level_db, abs=0.03)


def test_a_calibrator_moved_from_ear_to_ear_calibrates_each(wav):
    left, right = (
        np.concatenate([tone(1000, 74, 2), np.zeros(96000)]),
        np.concatenate([np.zeros(96000), tone(1000, 68, 2)]),
    )
    wav("a.wav", STEREO)
    wav("both.wav", np.column_stack([left + right / 200, right + left / 200]))
    assert factors(calibrator="both.wav") == pytest.approx([10, 19.95], rel=0.002)
    assert factors(calibrator=[wav("l.wav", left), wav("r.wav", right)], calibrator_db=114) == pytest.approx(
        [100, 199.5], rel=0.002
    )
    assert factors(calibrator="l.wav") == pytest.approx([10, 10], rel=0.002)
    with pytest.raises(earful.CalibrationError, match=r"Channel 2.*crosstalk"):
        factors(calibrator=wav("one.wav", np.column_stack([left, left / 200])))


@pytest.mark.parametrize(
    ("signal", "cause"),
    [
        (noise(70, 3), "no steady tone"),
        (np.zeros(96000), "no steady tone"),
        (tone(1000, 70, 0.05), "no steady tone"),
        (tone(100, 70, 3), "no steady tone"),
        (tone(1000, 70, 3, modulation_hz=2, depth=0.3), "no steady tone"),
        (tone(1000, 70, 3, modulation_hz=0.5, deviation_hz=300), "no steady tone"),
        (np.clip(tone(1000, 92, 3), -1, 1), "clipped"),
        (np.concatenate([tone(1000, 60, 2), tone(1000, 80, 2)]), "two tones"),
    ],
)
def test_a_recording_without_one_clean_steady_tone_is_refused(wav, signal, cause):
    with pytest.raises(earful.CalibrationError, match=f"cal.wav.*{cause}"):
        stated_scale(calibrator=wav("cal.wav", signal, subtype="PCM_16"))


def test_precedence_is_option_table_file_and_toml(wav, tmp_path):
    plain = wav("day/plain.wav", STEREO)
    description = b"0dBFS = 120.0 dBSPL\0"
    content = plain.read_bytes()
    own = tmp_path / "day/own.wav"
    own.write_bytes(content[:12] + b"bext" + struct.pack("<I", len(description)) + description + content[12:])
    (tmp_path / "earful.toml").write_text("pa_per_unit = [3, 4]")
    (tmp_path / "table.csv").write_text("file,channel,pa_per_unit\nown.wav,2,5\n")
    assert factors(plain) == (3, 4)
    assert (factors(own), earful.read(own).flags) == (pytest.approx((20, 20)), ())
    rows = earful.analyze(own, calibration_table="table.csv", metrics="levels")
    assert [(row["calibration"], row["flags"]) for row in rows] == [
        ("the file's own (NTi)", ""),
        ("pa-per-unit in table.csv", "calibration_overridden"),
    ]
    assert factors(own, calibration_table="table.csv", pa_per_unit=6) == (6, 6)
    (tmp_path / "day/earful.toml").write_text("[calibration]\nfull-scale-peak-db = 100")
    assert factors(plain) == pytest.approx((2, 2))
    (tmp_path / "day/earful.toml").write_text("pa_per_units = 2")
    with pytest.raises(earful.CalibrationError, match=r"earful\.toml.*pa_per_units"):
        factors(plain)


def test_a_calibrator_in_the_folder_is_not_ranked_among_the_sounds(wav):
    wav("d/a.wav", STEREO)
    assert {row["file"] for row in earful.analyze("d", calibrator=wav("d/cal.wav", tone(1000, 80, 2)))} == {"d/a.wav"}


@pytest.mark.parametrize(
    "table",
    [
        "file,channel,pa_per_unit\nrun 1.wav,1,2.5\nrun 1.wav,2,4\n",
        "file,channel,pa_per_unit\nrun 1.wav,,2.5\nrun 1.wav,2.0,4\n",
        "\ufeffTest drive, 3 May\r\n\r\nFile Name;Channel;Pa per unit;Remark\r\n"
        ";;;\r\nRUN 1.WAV ; Left ; 2,5;ok\r\nrun 1;R;4,0 Pa;\r\n",
        "sep=\t\nPa/unit\tfile\tch\n2.5\tday\\run 1.wav\tCh1\n4E0\t./day/run 1.wav\tCh 2\n",
        'file,pa_per_unit_left,Pa per unit (right)\n"run 1.wav","2,5",4\n',
        "file,channel,pa_per_unit,full_scale_peak_db\nrun 1.wav,,2.5,\nrun 1.wav,2,,106.0206 dB\n",
    ],
)
def test_a_table_is_read_the_way_people_save_it(wav, tmp_path, table):
    (tmp_path / "t.csv").write_bytes(table.encode())
    assert factors(wav("day/run 1.wav", STEREO), calibration_table="t.csv") == pytest.approx((2.5, 4))


def test_a_workbook_with_a_title_numeric_names_and_calibrators(wav, tmp_path):
    wav("cal.wav", tone(1000, 74, 2))
    book = openpyxl.Workbook()
    sheet = book.create_sheet()
    for row in [
        ["Drive"],
        [],
        [None, "File", "Channel", "Pa per unit", "Calibrator", "Calibrator dB"],
        [None, 17, 1, 2.5],
        [None, 17, 2, None, "cal.wav", 114],
    ]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert factors(wav("17.wav", STEREO), calibration_table="t.xlsx") == pytest.approx((2.5, 100), rel=0.002)
    sheet["D4"] = "=1+1"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(earful.EarfulError, match=r"row 4.*=1\+1"):
        factors("17.wav", calibration_table="t.xlsx")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (b"file,pa_per_unit\nx/a.wav,2,5\n", "Row 2.*decimal comma"),
        (b"file,pa_per_unit,remark\nx/a.wav,2,5,ok\n", "Row 2.*decimal comma"),
        (b'file,pa_per_unit\nx/a.wav,"1,234"\n', "row 2.*1.234 or 1234"),
        (b"file,pa_per_unit\nx/a.wav,high\n", "row 2.*'high'"),
        (b"file,pa_per_unit\nx/a.wav,0\n", "row 2.*above 0"),
        (b"file,pa_per_unit\n,2\n", "row 2.*no file"),
        (b"file,pa_per_unit\na.wav,2\n", "row 2.*x/a.wav or y/a.wav"),
        (b"file,gain\nx/a.wav,2\n", "header"),
        (b"file,pa_per_unit\n\xe4.wav,2\n", "UTF-8"),
    ],
)
def test_an_ambiguous_table_names_the_row_and_the_cause(wav, tmp_path, table, cause):
    wav("x/a.wav", STEREO), wav("y/a.wav", STEREO)
    (tmp_path / "t.csv").write_bytes(table)
    with pytest.raises(earful.EarfulError, match=f"t.csv.*{cause}"):
        earful.analyze(["x", "y"], calibration_table="t.csv")


def test_contradicting_rows_fail_their_file_only(wav, tmp_path):
    wav("a.wav", STEREO), wav("b.wav", STEREO[:, 0])
    (tmp_path / "t.csv").write_text("file,pa_per_unit\na.wav,2\nb.wav,2\na.wav,3\nb,2\n")
    first, second = earful.analyze(".", calibration_table="t.csv")
    assert "Row 4 of the calibration table: It contradicts row 2" in first["error"]
    assert (second["error"], second["pa_per_unit"]) == (None, 2)


@pytest.mark.parametrize(
    "heading", ["Calibrator level (dB SPL)", "calibrator_db", "Cal. level [dB]", "Calibrator SPL", "Calibrator dB left"]
)
def test_a_calibrators_level_is_understood_under_its_usual_headings(wav, tmp_path, heading):
    wav("cal.wav", tone(1000, 74, 2))
    (tmp_path / "t.csv").write_text(f"file,channel,calibrator,{heading}\na.wav,left,cal.wav,114 dB SPL\n")
    assert factors(wav("a.wav", STEREO), channels=[1], calibration_table="t.csv") == pytest.approx([100], rel=0.002)


@pytest.mark.parametrize(
    "heading",
    [
        "Level",
        "dB",
        "Pegel",
        "Kalibrierpegel",
        "Ref. SPL",
        "Gain (dB)",
        "LAeq",
        "Sensitivity mV/Pa",
        "Tone dBA",
        "Ref",
        "Level at 1 kHz",
        "Pistonphone",
    ],
)
def test_a_column_that_looks_like_a_level_and_is_not_understood_is_named(wav, tmp_path, heading):
    wav("cal.wav", tone(1000, 74, 2))
    (tmp_path / "t.csv").write_text(f"file,calibrator,{heading}\na.wav,cal.wav,114\n")
    with pytest.raises(earful.CalibrationError, match=f"row 2: The column '{re.escape(heading)}'"):
        factors(wav("a.wav", STEREO), calibration_table="t.csv")


def test_columns_that_only_describe_a_calibration_are_left_alone(wav, tmp_path):
    (tmp_path / "t.csv").write_text(
        "file,pa_per_unit,Calibration date,Calibrator serial,Speed,Calibrated by,Gain dB (note),Noise level\n"
        "a.wav,2,2026-02-06,2230881,120,Kim,20,high\n"
    )
    assert factors(wav("a.wav", STEREO), calibration_table="t.csv") == (2, 2)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.wav,cal.wav,114\nb.wav,cal.wav,\n", "row 3: Its calibrator's level is blank"),
        ("a.wav,cal.wav,\nb.wav,cal.wav,114\n", "row 2: Its calibrator's level is blank"),
        ("a.wav,cal.wav,114\nb.wav,,114\n", "row 3: .*no calibrator recording"),
    ],
)
def test_a_blank_among_filled_calibrator_cells_is_an_error(wav, tmp_path, rows, cause):
    wav("cal.wav", tone(1000, 74, 2))
    (tmp_path / "t.csv").write_text("file,calibrator,calibrator_db\n" + rows)
    with pytest.raises(earful.CalibrationError, match=cause):
        factors(wav("a.wav", STEREO), calibration_table="t.csv")


def test_earful_toml_holds_only_at_or_below_its_folder_and_for_live_input(wav, tmp_path, monkeypatch):
    wav("project/day/a.wav", STEREO), wav("unrelated/a.wav", STEREO), wav("disk/a.wav", STEREO)
    (tmp_path / "project/earful.toml").write_text("pa_per_unit = 20")
    (tmp_path / "project/linked").symlink_to(tmp_path / "disk")
    monkeypatch.chdir(tmp_path / "project")
    assert factors("day/a.wav") == factors("linked/a.wav") == Calibrations({}).for_live_input(2) == (20, 20)
    for path in ("../unrelated/a.wav", tmp_path / "unrelated/a.wav"):
        with pytest.raises(earful.CalibrationError, match="no calibration"):
            factors(path)


def test_analyze_raises_without_any_calibration_and_warns_when_some_files_fail(wav, tmp_path):
    wav("x/a.wav", STEREO), wav("y/a.wav", STEREO)
    with pytest.raises(earful.CalibrationError, match=r"x/a\.wav.*no calibration"):
        earful.analyze(["x", "y"])
    (tmp_path / "x/earful.toml").write_text("pa_per_unit = 2")
    with pytest.warns(UserWarning, match=r"1 of 2 files.*y/a\.wav.*no calibration") as warned:
        rows = earful.analyze(["x", "y"])
    assert ([row["pa_per_unit"] for row in rows], warned[0].filename) == ([2, 2, None, None], __file__)


def test_the_terminal_names_the_calibration_that_was_used(wav, tmp_path, run):
    wav("a.wav", STEREO), wav("b.wav", STEREO)
    (tmp_path / "earful.toml").write_text("pa_per_unit = [2.83, 2.91]")
    said = run("analyze", ".", "--metrics", "levels").stderr
    assert f"Calibration: pa-per-unit in {tmp_path}/earful.toml, 2.83 to 2.91 Pa per unit, for a.wav and 1 more" in said


def test_jury_new_and_learn_show_the_calibration_once_and_with_its_value(wav, tmp_path, run):
    for n in range(8):
        wav(f"sounds/{n}.wav", np.column_stack([noise(50 + 3 * n, 0.6, seed=n)] * 2))
    (tmp_path / "sounds/earful.toml").write_text("pa_per_unit = [2.83, 2.91]")
    (tmp_path / "ratings.csv").write_text("file,mean\n" + "".join(f"{n}.wav,{1 + n / 2}\n" for n in range(8)))
    source = f"pa-per-unit in {tmp_path}/sounds/earful.toml"
    learn = ["learn", "ratings.csv", "--scale", 1, 5, "--audio", "sounds", "-o", "a.model"]
    for arguments in (["jury", "new", "sounds"], learn):
        said = [line for line in run(*arguments).stderr.splitlines() if line.startswith("Calibration")]
        assert said == [f"Calibration: {source}, 2.83 to 2.91 Pa per unit, for 0.wav and 7 more."]


def calibration_lines(text):
    return [line for line in text.splitlines() if "Calibration" in line]


@pytest.fixture
def two_recordings(wav, tmp_path):
    """Stereo files in the working folder. Gives the name of their calibration, which differs between the channels."""
    for name, level_db in (("20260601_120000.wav", 60), ("20260601_130000.wav", 55)):
        wav(name, np.column_stack([noise(level_db, 2, seed=seed) for seed in range(2)]))
    (tmp_path / "earful.toml").write_text("pa_per_unit = [2.83, 2.91]")
    return f"pa-per-unit in {tmp_path}/earful.toml"


@pytest.mark.parametrize(
    ("command", "others"),
    [
        ("advise 20260601_120000.wav", ""),
        ("filter 20260601_120000.wav --band 700 1400 -10 -o treated.wav", ""),
        ("monitor --file 20260601_120000.wav", ""),
        ("compare 20260601_120000.wav 20260601_130000.wav", " and 1 more"),
        ("environment . --timezone UTC --metrics levels --json", " and 1 more"),
    ],
)
def test_a_command_shows_the_calibration_once_and_with_its_value(two_recordings, run, command, others):
    done = run(*command.split())
    expected = [f"Calibration: {two_recordings}, 2.83 to 2.91 Pa per unit, for 20260601_120000.wav{others}."]
    assert calibration_lines(done.stderr) == calibration_lines(done.stdout + done.stderr) == expected


def test_environment_has_the_calibration_and_its_value_in_its_text_and_its_page(two_recordings, tmp_path, run):
    done = run("environment", ".", "--timezone", "UTC", "--metrics", "levels", "--report", "site.html")
    expected = f"Calibration: {two_recordings}, 2.83 to 2.91 Pa per unit, for 20260601_120000.wav and 1 more."
    for text in (done.stdout + done.stderr, (tmp_path / "site.html").read_text("utf-8")):
        assert text.count("Calibration") == 1
        assert "".join(expected.split()) in "".join(text.split())  # The text is wrapped.


def test_the_page_of_environment_names_recordings_without_their_folder(two_recordings, tmp_path, run):
    run("environment", tmp_path, "--pa-per-unit", 2, "--metrics", "levels", "--report", "site.html")
    page = (tmp_path / "site.html").read_text("utf-8")
    assert "2 Pa per unit, for 20260601_120000.wav and 1 more." in page
    assert tmp_path.name not in page


def test_monitor_shows_the_calibration_of_live_input(run):
    scales = ["--pa-per-unit", 2, "--pa-per-unit", 3]
    done = run("monitor", "--file", "-", "--channel-count", 2, *scales, input="\0" * 4 * 48000)
    assert calibration_lines(done.stderr) == ["Calibration: pa-per-unit, 2 to 3 Pa per unit, for the live input."]


def test_rate_shows_the_calibration_of_the_files_that_it_could_read(wav, tmp_path, run):
    for n in range(8):
        wav(f"sounds/{n}.wav", noise(50 + 3 * n, 0.6, seed=n))
    (tmp_path / "ratings.csv").write_text("file,mean\n" + "".join(f"{n}.wav,{1 + n / 2}\n" for n in range(8)))
    run("learn", "ratings.csv", "--scale", 1, 5, "--audio", "sounds", "--pa-per-unit", 2, "-o", "a.model")
    (tmp_path / "sounds/0.wav").write_text("No sound.")
    done = run("rate", "a.model", "sounds", "--pa-per-unit", 2.5, status=1)
    assert calibration_lines(done.stderr) == ["Calibration: pa-per-unit, 2.5 Pa per unit, for sounds/1.wav and 6 more."]


def test_surrogate_label_shows_the_calibration_also_when_it_resumes(two_recordings, tmp_path, run):
    expected = f"Calibration: {two_recordings}, 2.83 Pa per unit, for {tmp_path}/20260601_120000.wav and 1 more."
    for _ in range(2):
        done = run("surrogate", "label", ".", "-o", "labels")
        assert calibration_lines(done.stderr) == [expected]
    assert "Resuming" in done.stderr


def test_surrogate_label_names_no_calibration_for_random_levels(two_recordings, run):
    assert not calibration_lines(run("surrogate", "label", ".", "--levels", 45, 85, "-o", "labels").stderr)


def test_of_many_calibrations_the_first_are_shown_and_the_others_counted(capsys):
    show_calibrations((f"{n}.wav", f"row {n}", 2.0) for n in range(23))
    *shown, last = capsys.readouterr().err.splitlines()
    assert shown == [f"Calibration: row {n}, 2 Pa per unit, for {n}.wav." for n in range(20)]
    assert last == "There are 3 more calibrations."
