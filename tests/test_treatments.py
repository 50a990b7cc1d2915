import shlex
import wave
from pathlib import Path

import keys
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import earful
from earful import BandGain, ToneGain
from earful.audio.signals import noise, tone
from earful.diagnosis.treatments import treated_blocks

RATE = 16000
PASCALS = ("--pa-per-unit", 1)


def level_db(pressure):
    return 10 * np.log10(np.mean(np.square(pressure)) / 4e-10)


def fan(duration_s=3, whine_hz=3150, whine_db=44, rate=RATE):
    """A rumble of 70 dB and a weak whine, in two ears."""
    ears = [noise(70 - ear, duration_s, rate, slope_db=-8, seed=ear) for ear in (0, 1)]
    return np.column_stack(ears) + tone(whine_hz, whine_db, duration_s, rate)[:, None]


def advised_command(printed):
    return shlex.split(next(line for line in printed.splitlines() if line.startswith("earful filter")))[1:]


def annoyance_of(path, column="annoyance", **options):
    return max(row[column] for row in earful.analyze(path, metrics=column, **options))


@given(st.floats(60, 2000), st.floats(1.4, 3), st.floats(-60, 12))
def test_a_band_changes_what_is_inside_it_and_nothing_else(low_hz, ratio, gain_db):
    inside, below = tone(low_hz * ratio**0.5, 70, 1, RATE), tone(low_hz * 0.8, 70, 1, RATE)
    treated = earful.treat(np.column_stack([inside, below]), RATE, [BandGain(low_hz, low_hz * ratio, gain_db)])
    assert level_db(treated[:, 0]) == pytest.approx(70 + gain_db, abs=0.3)
    assert level_db(treated[:, 1] - below) < 70 - 40


def test_adjacent_bands_join_evenly():
    pressure = noise(60, 1, RATE, low_hz=300, high_hz=1800)
    treated = earful.treat(pressure, RATE, [BandGain(250, 710, -20), BandGain(710, 2000, -20)])
    assert level_db(treated[RATE // 4 : -RATE // 4] * 10 - pressure[RATE // 4 : -RATE // 4]) < 10


@pytest.mark.parametrize("frequency_hz", [100, 1250.3, 6000])
def test_a_removed_tone_does_not_beep_at_the_ends(frequency_hz):
    hiss, cut = noise(45, 2, RATE, high_hz=7000, slope_db=-3), [ToneGain(frequency_hz, -40)]
    whine = tone(frequency_hz, 75, 2.1, RATE)[777 : 777 + 2 * RATE]
    left = earful.treat(hiss + whine, RATE, cut) - earful.treat(hiss, RATE, cut)
    assert [level_db(left[:800]), level_db(left[-800:])] == pytest.approx([35, 35], abs=1.5)


@given(st.integers(2, 30_000), st.integers(700, 20_000))
def test_the_treated_sound_does_not_depend_on_the_blocks(length, size):
    pressure, cuts = fan(2)[:length], [ToneGain(3150, -20), BandGain(0, 200, -6)]
    blocks = treated_blocks((pressure[at : at + size] for at in range(0, length, size)), RATE, cuts)
    np.testing.assert_allclose(np.concatenate(list(blocks)), earful.treat(pressure, RATE, cuts), atol=1e-9)


@pytest.mark.parametrize(("whine_hz", "whine_db"), [(1250, 50), (3150, 44), (8000, 45)])
def test_in_a_rumble_the_advice_is_to_remove_the_weak_whine(whine_hz, whine_db):
    advice = earful.advise(fan(2, whine_hz, whine_db, 48000)[:, 0], 48000)
    (best,), first = advice.best, advice.rows()[0]
    assert (first["treatment"], best.frequency_hz) == ("tone", whine_hz)
    assert earful.tones(earful.treat(fan(2, whine_hz, whine_db, 48000), 48000, [best]), 48000).prominent is False
    assert [row["annoyance"] for row in advice.rows()] == sorted(row["annoyance"] for row in advice.rows())


def test_each_promise_is_what_analyze_gives_for_the_filtered_file(wav, call):
    path = wav("fan.wav", fan(2.5) / [2, 3], RATE, "PCM_24")
    calibration = ("--pa-per-unit", 2, "--pa-per-unit", 3)
    printed = call("advise", path, *calibration, "-o", "advice.csv").stdout
    assert "prominent tone at 3,150 Hz" in printed
    rows = keys.rows(Path("advice.csv"))
    for row in rows:
        call("filter", path, *calibration, "--band", row["low_hz"], row["high_hz"], row["gain_db"], "-o", "new.wav")
        analysed = earful.analyze("new.wav")
        assert analysed[0]["pair_annoyance"] == pytest.approx(float(row["annoyance"]), rel=1e-3)
        assert max(each["laeq_db"] for each in analysed) == pytest.approx(float(row["laeq_db"]), abs=0.01)
        assert [each["flags"] for each in analysed] == [row["flags"]] * 2
    before = annoyance_of(path, pa_per_unit=(2, 3))
    assert float(rows[0]["change_percent"]) == pytest.approx(100 * (float(rows[0]["annoyance"]) / before - 1))
    call(*advised_command(printed))
    assert annoyance_of("fan-treated.wav") == pytest.approx(float(rows[0]["annoyance"]), rel=1e-3)


@pytest.mark.long
def test_the_promise_holds_for_real_recordings(shared, call):
    for path in ["ratings/car_hvac/carHVAC4.flac", "binaural/isd/trimmed_CT101.wav", "fullband/103074-7-0-0.flac"]:
        call(*advised_command(call("advise", shared / "data" / path, *PASCALS, "-o", "advice.csv").stdout))
        promised = float(keys.rows(Path("advice.csv"))[0]["annoyance"])
        assert annoyance_of(f"{Path(path).stem}-treated.wav") == pytest.approx(promised, rel=1e-3)


def test_a_target_is_reached_by_few_and_gentle_treatments_or_said_to_be_out_of_reach(wav, call):
    path = wav("fan.wav", fan(2)[:, 0], RATE)
    target = 0.62 * annoyance_of(path, "annoyance_di", pa_per_unit=1)
    printed = call("advise", path, *PASCALS, "--model", "di", "--target", target, "-o", "steps.csv").stdout
    steps = keys.rows(Path("steps.csv"))
    assert [row["step"] for row in steps] in (["1", "2"], ["1", "2", "3"])
    call(*advised_command(printed))
    reached = annoyance_of("fan-treated.wav", "annoyance_di")
    assert reached == pytest.approx(float(steps[-1]["annoyance_di"]), rel=1e-3)
    assert 0.9 * target < reached <= target
    assert "No set of these treatments reaches 0.01" in call("advise", path, *PASCALS, "--target", 0.01).stdout
    assert "meets the target as it is" in call("advise", path, *PASCALS, "--target", 99).stdout


def test_of_a_long_recording_the_most_annoying_part_and_channel_are_treated_and_named(wav, call):
    pressure = np.column_stack([noise(40, 36, 8000, seed=seed) for seed in range(3)])
    pressure[20 * 8000 : 30 * 8000, 1] += tone(1000, 70, 10, 8000)
    printed = call("advise", wav("long.wav", pressure, 8000), *PASCALS, "-o", "advice.csv").stdout
    assert "most annoying part, from 20 to 30 s. Channel 2 is the most annoying" in " ".join(printed.split())
    first = keys.rows(Path("advice.csv"))[0]
    assert (first["frequency_hz"], first["start_s"], first["end_s"]) == ("1000.0", "20.0", "30.0")
    call(*advised_command(printed))
    assert annoyance_of("long-treated.wav") == pytest.approx(float(first["annoyance"]), rel=1e-3)


@pytest.mark.parametrize("direction", [1, -1], ids=["annoyance", "pleasantness"])
def test_a_panels_model_ranks_towards_the_better_end_of_its_scale(wav, call, direction):
    sounds = [(noise(45 + 4 * n, 2, RATE, slope_db=-2 - n % 3, seed=n), RATE) for n in range(8)]
    earful.rating.RatingModel(scale=(0, 100)).fit(sounds, 50 + direction * np.linspace(-35, 35, 8)).save("m.json")
    path = wav("a.wav", noise(60, 2, RATE, slope_db=-3), RATE)
    call(*advised_command(call("advise", path, *PASCALS, "--model", "m.json", "-o", "advice.csv").stdout))
    first = keys.rows(Path("advice.csv"))[0]
    assert direction * (float(first["rating"]) - float(first["before"])) < 0
    rated = earful.rating.load("m.json").predict([earful.read("a-treated.wav")])
    assert rated.rating[0] == pytest.approx(float(first["rating"]), abs=0.05)


@pytest.mark.parametrize(("scale", "gain_db"), [(1, -6), (1, 40), (1e6, -6)], ids=["fits", "would clip", "too faint"])
def test_the_treated_file_is_a_plain_wav_that_is_never_clipped_and_knows_its_scale(wav, call, scale, gain_db):
    pressure = fan(1.0001)[:, :1]
    path = wav("fan.wav", pressure / scale, RATE)
    said = call("filter", path, "--pa-per-unit", scale, "--band", 0, 500, gain_db, "-o", "new.wav").stderr
    with wave.open("new.wav") as plain:
        assert (plain.getsampwidth(), plain.getframerate(), plain.getnframes()) == (3, RATE, len(pressure))
    assert 0.01 < abs(soundfile.read("new.wav")[0]).max() < 0.99
    recording, expected = earful.read("new.wav"), earful.treat(pressure[:, 0], RATE, [BandGain(0, 500, gain_db)])
    np.testing.assert_allclose(recording.pressure, expected, atol=1e-5 * abs(expected).max())
    assert (recording.pa_per_unit == (1,), "another scale" not in said) == ((scale, gain_db) == (1, -6),) * 2


def test_a_treated_sound_keeps_the_flags_of_its_recording(wav, call):
    path = wav("loud.wav", np.clip(noise(92, 2, RATE), -1, 1), RATE, "PCM_16")
    assert "clipping" in call("filter", path, *PASCALS, "--band", 100, 7000, -20, "-o", "new.wav").stderr
    assert earful.analyze("new.wav")[0]["flags"] == "clipping"
    assert "Flagged clipping" in call("advise", path, *PASCALS, "-o", "advice.csv").stdout
    assert {row["flags"] for row in keys.rows(Path("advice.csv"))} == {"clipping"}


def test_treated_sounds_go_straight_into_a_listening_test(wav, call):
    path = wav("fan.wav", fan(2) / 2, RATE)
    Path("variants").mkdir()
    call("filter", path, "--pa-per-unit", 2, "-o", "variants/as-it-is.wav")
    call("filter", path, "--pa-per-unit", 2, "--tone", 3150, -20, "-o", "variants/no-whine.wav")
    call("jury", "new", "variants", "-o", "study.toml")
    assert Path("study.toml").read_text("utf-8").count("pa_per_unit = [2.0, 2.0]") == 2


def test_the_sample_of_format_1_opens():
    with pytest.warns(UserWarning, match="flagged clipping"):
        recording = earful.read(Path(__file__).parent / "stored/treated-1.wav")
    assert (recording.pa_per_unit, recording.names, recording.flags) == ((2.5,), ("driver",), ("clipping",))
    assert level_db(recording.pressure) == pytest.approx(60, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["filter", "a.wav", "--band", 900, 800, -6, "-o", "b.wav"], "from a lower to a higher"),
        (["filter", "a.wav", "--band", 9000, 12000, -6, "-o", "b.wav"], "only up to 8000 Hz"),
        (["filter", "a.wav", "--tone", -20, 1250, "-o", "b.wav"], "frequency in hertz"),
        (["filter", "a.wav", "--tone", 1250, "-o", "b.wav"], "takes the numbers HZ DB"),
        (["filter", "a.wav", "--tone", "1,250", -20, "-o", "b.wav"], "without commas"),
        (["filter", "a.wav", "--tone", 1250, -500, "-o", "b.wav"], "from -120"),
        (["filter", "a.wav", "-o", "b.mp3"], "end the name"),
        (["filter", "a.wav", "-o", "a.wav", "--overwrite"], "also an input"),
        (["filter", "a.wav", "-o", "silent.wav"], "--overwrite"),
        (["advise", "silent.wav"], "inaudible"),
        (["filter", "*.wav", "-o", "b.wav"], "fits 2 recordings"),
        (["advise", "."], "is a folder"),
        (["advise", "a.wav", "--model", "loud"], "Unknown model"),
        (["advise", "a.wav", "--gain", 6], "turned down"),
        (["advise", "a.wav", "--report-audio"], "--report"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(wav, call, arguments, words):
    before = {path.name: path.read_bytes() for path in (wav("a.wav", fan(1), RATE), wav("silent.wav", np.zeros(48000)))}
    assert words in call(*arguments, *PASCALS, status=2).stderr
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == before


def test_a_treatment_that_cuts_the_treble_does_not_blame_the_recording():
    advice = earful.advise(noise(65, 2, 16000), 16000, gain_db=-60)
    treble = max(advice.ranking, key=lambda trial: trial.treatments[0].cells()["low_hz"])
    treated = earful.treat(noise(65, 2, 16000), 16000, treble.treatments)
    assert "narrow_band" in earful.annoyance(treated, 16000).flags
    assert "narrow_band" not in treble.flags
