"""What the default model of a panel promises: it agrees with hearing, is honest, and is its own equation."""

import json
import math
import re
import shutil
import statistics
from functools import cache
from pathlib import Path

import keys
import numpy as np
import pandas
import panels
import pytest
import sklearn.base
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sounds import random_sound
from typer.testing import CliRunner

import earful
from earful.audio.signals import noise, tone
from earful.cli import app
from earful.rating import RatingModel, load
from earful.rating.silence import sounding_part
from earful.rating.terms import DEFAULT_COLUMNS, KNOWN

RATE = 48000
METRICS = "levels,annoyance,tonality,interaural"


def command(*arguments, status=0):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return " ".join(done.stdout.split())


def in_a_spreadsheet(formula, cells):
    functions = {"MEDIAN": lambda *values: statistics.median(values), "TANH": math.tanh, "LOG": math.log}
    return eval(formula.removeprefix("="), functions, dict(cells))


@cache
def model_of(rule=panels.as_in_the_example):
    sounds, means = panels.panel(0, rule)
    return RatingModel().fit(sounds[:22], means[:22])


def interior(number):
    return panels.INTERIORS[number].pressure(2)


def ratings_of(model, *signals):
    return model.predict([(signal, RATE) for signal in signals]).rating


@given(st.integers(0, 9999), st.integers(5, 15), st.sampled_from(["auto", "rising", "falling"]))
def test_whatever_the_ratings_more_of_a_metric_moves_a_rating_one_way_only(seed, count, direction):
    rng, columns = np.random.default_rng(seed), [column for column in DEFAULT_COLUMNS if KNOWN[column].annoys]
    table = pandas.DataFrame(rng.uniform(0, 1, (count, 7)) * [80, 30, 40, 3, 1, 1, 1], columns=columns)
    ratings = np.clip(3 + ((table - table.mean()) / table.std()) @ rng.normal(0, 0.5, 7), 1, 5)
    model = RatingModel(direction=direction).fit(table, ratings)
    assert direction in ("auto", model.direction)
    beyond = table * rng.uniform(0, 3, table.shape)
    for column in columns:
        change = model.predict(beyond.assign(**{column: 2 * beyond[column]})).rating - model.predict(beyond).rating
        assert (change >= 0).all() if model.direction == "rising" else (change <= 0).all()


def test_a_scale_that_runs_the_other_way_turns_all_signs_together():
    sounds, means = panels.panel(0)
    mirrored = RatingModel().fit(sounds[:22], 6 - means[:22])
    assert mirrored.direction == "falling"
    assert mirrored.predict(sounds).rating == pytest.approx(6 - model_of().predict(sounds).rating, abs=0.01)


@settings(max_examples=12)
@given(st.integers(0, 999), st.floats(25, 90), st.floats(0.5, 12), st.sampled_from([0.5, 2.0]))
def test_gain_never_lowers_a_rating(seed, level_db, gain_db, duration_s):
    sound = random_sound(seed, duration_s, level_db)
    before, after = ratings_of(model_of(), sound, sound * 10 ** (gain_db / 20))
    assert after >= before


@settings(max_examples=12)
@given(st.integers(22, 99), st.floats(800, 6000), st.floats(35, 80))
def test_a_prominent_whine_never_lowers_a_rating(number, frequency_hz, level_db):
    """A fainter one can lower it a little, as the manual says."""
    sound = interior(number)
    whining = sound + tone(frequency_hz, level_db, 2)[:, None]
    prominent = [found for found in earful.tones(whining, RATE).tones if found.prominent]
    assume(any(abs(found.frequency_hz - frequency_hz) < 5 for found in prominent))
    before, after = ratings_of(model_of(), sound, whining)
    assert after >= before


@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(0, 3 * RATE), st.integers(0, 3 * RATE))
def test_silence_around_a_sound_does_not_move_its_rating(seed, before, after):
    sound = random_sound(seed, 1, 75)
    plain, padded = ratings_of(model_of(), sound, np.pad(sound, (before, after)))
    assert padded == plain


@pytest.mark.parametrize("offset_pa", [0, 0.01, 0.1])
def test_faint_margins_are_cut_off_whatever_the_offset_of_the_sound(offset_pa):
    margin = noise(25, 0.05)
    part = sounding_part(np.concatenate([margin, noise(75, 1) + offset_pa, margin])[:, None], RATE)
    assert (part.start, part.stop) == pytest.approx((len(margin), len(margin) + RATE), abs=5)


@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(RATE // 100, 3 * RATE), st.integers(RATE // 100, 3 * RATE))
def test_a_quiet_room_around_a_sound_does_not_move_its_rating(seed, before, after):
    """The room is heard during the sound in both, since there it counts. Silence is sought in windows of 10 ms."""
    sound = random_sound(seed, 1, 75)
    padded = np.pad(sound - sound.mean(), (before, after))  # Or else its offset would step at both ends.
    in_the_room = padded + noise(25, len(padded) / RATE, seed=seed)
    cut, whole = ratings_of(model_of(), in_the_room[before:-after], in_the_room)
    assert whole == pytest.approx(cut, abs=0.03)


def test_on_car_hvac_more_level_a_whine_and_silence_do_what_hearing_says(shared):
    model = panels.real("car_hvac").fit()
    for number in (4, 12, 18):
        sound = earful.read(panels.RATINGS / f"car_hvac/carHVAC{number}.flac", pa_per_unit=1).pressure
        whine = tone(2000, 35, len(sound) / RATE)[:, None]
        plain, louder, whining, late = ratings_of(
            model, sound, 1.41 * sound, sound + whine, np.pad(sound, ((RATE, 0), (0, 0)))
        )
        assert louder > plain == late
        assert whining > plain


@pytest.mark.parametrize(
    "name",
    [name if name in ("car_hvac", "isd") else pytest.param(name, marks=pytest.mark.long) for name in panels.REAL],
)
def test_on_each_real_panel_the_error_is_within_a_tenth_of_the_best_yardsticks(shared, name):
    for folds in (None, 5):
        errors = panels.real(name).errors(folds)
        assert errors["psychoacoustic"] <= 1.1 * min(errors[yardstick] for yardstick in panels.YARDSTICKS)


def test_where_sharpness_roughness_and_the_ears_count_it_has_half_the_error_of_the_level():
    drawn = [panels.panel(seed, panels.of_metrics) for seed in range(3)]
    ours, line = ([panels.on_unseen(name, *panel) for panel in drawn] for name in ("psychoacoustic", "level"))
    assert np.mean([rmse for _, rmse, _ in ours]) <= 0.5 * np.mean([rmse for _, rmse, _ in line])
    shown = {driver.quality for driver in ours[0][0].drivers if driver.shown}
    assert shown == {"loudness", "sharpness", "roughness", "level difference between the ears"}


@pytest.mark.long
@pytest.mark.parametrize("count", [5, 10, 20])
def test_the_interval_holds_about_nine_tenths_of_unseen_ratings(shared, count):
    for rule in (panels.as_in_the_example, panels.of_metrics):
        shares = [panels.coverage(*panels.panel(seed, rule), count, draws=100 // count) for seed in range(6)]
        assert 0.85 <= np.mean(shares) <= 0.97
    if count < 20:
        car = panels.real("car_hvac")
        assert 0.85 <= panels.coverage(car.sounds, car.means, count, 60, car.noise, **car.options) <= 0.97


@pytest.mark.long
def test_nine_in_ten_shuffled_panels_have_no_skill():
    assert panels.without_skill(*panels.panel(0), count=22) >= 90


def test_no_interval_promises_less_than_the_panels_own_noise():
    table, ratings = pandas.DataFrame({"laeq_db": np.arange(50, 70)}), np.linspace(2, 4, 20)
    rated = RatingModel().fit(table, ratings, noise=0.3).predict(table[10:11])
    assert rated.high - rated.rating >= 1.645 * 0.3


def test_real_sounds_are_rated_and_keep_their_flags(wav):
    stereo, model = interior(30), model_of(panels.strongly_interaural)
    mono = stereo[:, 0]
    clipped = earful.read(wav("c.wav", np.clip(8 * mono / abs(mono).max(), -1, 1), subtype="PCM_16"), pa_per_unit=0.3)
    sounds = [(mono, RATE), (np.column_stack([mono, mono]), RATE), (stereo[:24000], RATE), (stereo[::6], 8000), clipped]
    rated = model.predict([*sounds, (0 * stereo, RATE), (np.eye(1, RATE, 999)[0], RATE)])
    assert rated.rating[0] == pytest.approx(rated.rating[1])
    assert ["narrower_band" in flags for flags in rated.flags[2:4]] == [False, True]
    assert "clipping" in rated.flags[4]
    assert {"silent", "unlike_training_set"} <= set(rated.flags[5])
    assert np.isfinite(rated.to_frame()[["rating", "low", "high"]]).all(axis=None)
    with pytest.raises(earful.SignalError, match=r"lasts 0.4 s"):
        model.predict([(stereo[:19200], RATE)])


def test_a_clone_has_the_same_choices_and_has_learned_nothing():
    sounds, means = panels.panel(0)
    model = RatingModel(features=["laeq_db", "sharpness_s5_acum"], direction="rising").fit(sounds[:8], means[:8])
    clone = sklearn.base.clone(model)
    with pytest.raises(earful.EarfulError, match="learned nothing"):
        clone.predict(sounds[:1])
    assert clone.fit(sounds[:8], means[:8]).formula == model.formula
    assert re.findall(r"[a-z][a-z0-9]*_\w+", model.formula) == ["laeq_db", "sharpness_s5_acum"]
    with pytest.raises(earful.EarfulError, match="at least 5"):
        clone.set_params(scale=(0, 10)).fit(sounds[:4], means[:4])


@pytest.fixture
def study(wav, tmp_path):
    """Ten sounds, one of them mono, whose ratings follow level and the difference between the ears."""
    rows = ["file,annoyance"]
    for n in range(10):
        level_db, side_db = 50 + 2 * n, n * 7 % 10
        sound = np.outer(noise(level_db, 0.6, slope_db=-3, seed=n), [10 ** (side_db / 40), 10 ** (-side_db / 40)])
        wav(f"sounds/s{n}.wav", sound if n else sound[:, 0])
        rows.append(f"S{n},{15 + 4 * n + 4 * side_db}")
    (tmp_path / "r.csv").write_text("\n".join(rows) + "\n")
    return ["learn", "r.csv", "--audio", "sounds", "--pa-per-unit", 1]


def test_the_equation_on_the_columns_of_analyze_gives_the_rating_and_so_does_their_table(study):
    formula = json.loads(command(*study, "-o", "audio.model", "--json"))["formula"]
    assert "interaural_level_difference_db" in formula
    command("analyze", "sounds", "--pa-per-unit", 1, "--metrics", METRICS, "-o", "features.csv")
    command("rate", "audio.model", "sounds", "--pa-per-unit", 1, "-o", "rated.csv")
    features, rated = pandas.read_csv("features.csv"), pandas.read_csv("rated.csv")
    ears = (
        features.groupby("file")
        .mean(numeric_only=True)
        .fillna({"interaural_level_difference_db": 0, "interaural_time_difference_ms": 0, "interaural_coherence": 1})
    )
    for table in (ears, rated):
        assert [in_a_spreadsheet(formula, row) for _, row in table.iterrows()] == pytest.approx(rated.rating, abs=1e-3)

    command("learn", "r.csv", "--feature-table", "features.csv", "-o", "table.model")
    command("rate", "table.model", "features.csv", "-o", "from-table.xlsx")
    assert pandas.read_excel("from-table.xlsx").rating.tolist() == pytest.approx(rated.rating, abs=0.05)
    assert load("audio.model").predict(features).rating == pytest.approx(rated.rating, abs=1e-3)


def test_a_model_without_skill_says_so_first_ranks_nothing_and_flags_its_ratings(study, opened, tmp_path):
    (tmp_path / "r.csv").write_text("file,rating\n" + "".join(f"s{n},{20 + 50 * (n % 2)}\n" for n in range(10)))
    printed = command(*study, "-o", "m", "--features", "laeq_db,sharpness_s5_acum")
    assert printed.startswith("Do not rely on this model")
    assert all(yardstick in printed for yardstick in ("a line on LAeq", "a line on log annoyance", "the mean rating"))
    page = opened(tmp_path / "m.report.html")
    assert "What drives" not in page.inner_text("body")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert "no_skill" in command("rate", "m", "sounds/s1.wav", "--pa-per-unit", 1)


def test_learn_names_what_it_cannot_find(study, tmp_path):
    with pytest.raises(earful.EarfulError, match="rpm is no column of earful analyze"):
        command(*study, "-o", "m", "--features", "rpm")
    (tmp_path / "r.csv").write_text((tmp_path / "r.csv").read_text() + "s99.wav,50\n")
    with pytest.raises(earful.FileError, match=r"row 12: 's99\.wav'"):
        command(*study, "-o", "m")
    assert "Left out on request: s99.wav" in command(*study, "-o", "m", "--exclude", "s99.wav")


def test_learn_and_rate_replace_only_their_own_earlier_outputs(study, tmp_path):
    shutil.copytree(Path(__file__).with_name("stored"), "stored")
    rate = ["rate", "m", "sounds/s1.wav", "--pa-per-unit", 1]
    for _ in range(2):
        command(*study, "-o", "m")
        command(*rate, "-o", "rated.csv")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for arguments, cause in [
        ([*study, "-o", "stored/study-1.answers.sqlite"], "is not a rating model"),
        ([*study, "-o", "stored/sound-1.wav"], "is not a rating model"),
        ([*study, "-o", "."], "it is a folder"),
        ([*study, "-o", "r.csv", "--overwrite"], "also an input"),
        ([*study, "-o", "sounds/s3.wav", "--overwrite"], "also an input"),
        ([*rate, "-o", "r.csv"], "is not a table of predicted ratings"),
    ]:
        with pytest.raises(earful.FileError, match=cause):
            command(*arguments)
    assert {path: path.read_bytes() for path in before} == before
    command(*rate, "-o", "r.csv", "--overwrite")


@pytest.mark.filterwarnings("ignore:.*holds a tachometer")
def test_a_tachometer_beside_the_microphone_is_no_ear(study, wav):
    command(*study, "-o", "m")
    microphone, pulses = noise(60, 3, slope_db=-3), 0.5 * (np.arange(3 * RATE) % 960 < 240)
    wav("new/alone.wav", microphone), wav("new/with-tacho.wav", np.column_stack([microphone, pulses]))
    command("rate", "m", "new", "--pa-per-unit", 1, "-o", "rated.csv")
    alone, beside = keys.rows(Path("rated.csv"))
    assert alone["rating"] == beside["rating"]
    with pytest.raises(earful.SignalError, match="is no ear"):
        load("m").predict([earful.read("new/with-tacho.wav", pa_per_unit=1, channels=[1, 2])])


def test_sounds_may_be_named_by_their_number_or_by_a_web_pages_path(study, tmp_path):
    table = (tmp_path / "r.csv").read_text()
    (tmp_path / "r.csv").write_text(table.replace("S", ""))
    by_number = command(*study, "-o", "m")
    assert "by their numbers: 0 is s0.wav" in by_number
    (tmp_path / "r.csv").write_text(table.replace("S", "static/audio/s"))
    assert json.loads(command(*study, "-o", "m", "--json"))["formula"] in by_number


def test_another_programs_table_of_features_serves_with_its_own_headings(tmp_path):
    rows = [
        f"fan {n};{50 + 2 * n},5;{900 + 100 * (n * 5 % 12)};{1 + 0.15 * n + 0.1 * (n * 5 % 12):.2f}" for n in range(12)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["Fans", "Type;Level (dB A);rpm;Mark", *rows, "fan 12;;900;3"]))
    options = ["--file-column", "Type", "--rating-column", "Mark", "--scale", 1, 5, "--feature-table", "t.csv"]
    printed = command("learn", "t.csv", *options, "--features", "laeq_db=Level (dB A),rpm", "-o", "m")
    assert "Left out of the model: fan 12. It has no value for laeq_db." in printed
    command("rate", "m", "t.csv", "-o", "rated.csv", status=1)
    *rated, failed = keys.rows(tmp_path / "rated.csv")
    expected = [float(row.rpartition(";")[2]) for row in rows]
    assert [float(row["rating"]) for row in rated] == pytest.approx(expected, abs=0.1)
    assert "laeq_db" in failed["error"]
