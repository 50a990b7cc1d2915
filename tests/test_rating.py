"""Models of a panel. Tables are in test_rating_tables.py, and the default model's promises in test_default_model.py."""

import json
import subprocess
import sys

import librosa
import numpy as np
import panels
import pytest

import earful
from earful.audio.signals import noise, tone
from earful.rating import RatingModel, load, mfcc
from earful.rating.features import Needs, describe
from earful.rating.learner import Options
from earful.rating.networks import trained
from earful.rating.terms import SAME_IN_BOTH_EARS
from earful.rating.validation import grouped_folds


@pytest.mark.long
def test_mfccs_equal_librosas_and_keep_the_level():
    pressure = noise(70, slope_db=-3) + tone(1000, 65)
    mel = librosa.feature.melspectrogram(
        y=pressure,
        sr=48000,
        n_fft=1200,
        hop_length=480,
        window=np.hamming(1200),
        center=False,
        n_mels=26,
        fmax=20000,
        htk=True,
        norm=None,
    )
    theirs = librosa.feature.mfcc(S=10 * np.log10(mel * mfcc.POWER_SCALE), n_mfcc=26).T
    assert theirs.shape == (98, 26)
    np.testing.assert_allclose(mfcc.mfcc(pressure), theirs, atol=1e-3)
    np.testing.assert_allclose(
        mfcc.mfcc(10 * pressure) - theirs, np.tile(20 * np.sqrt(26) * np.eye(26)[0], (98, 1)), atol=1e-3
    )
    assert 10 * np.log10((10 ** (mfcc.mel_levels(tone(1000, 65)) / 10)).sum(axis=1)) == pytest.approx(65, abs=0.05)


@pytest.mark.parametrize("sample_rate", [44100, 96000])
def test_interaural_features_measure_what_was_put_in(sample_rate):
    left, delay = noise(70, 2, sample_rate), round(4e-4 * sample_rate)
    cases = [(np.roll(left, delay) / 2, [6.02, 0.4, 1], 0.02), (noise(70, 2, sample_rate, seed=1), [0, 0, 0], 0.1)]
    for right, expected, tolerance in cases:
        sound = describe(np.column_stack([left, right]), sample_rate, Needs(tuple(SAME_IN_BOTH_EARS), classic=True))
        assert list(sound.values.values()) == pytest.approx(expected, abs=tolerance)
        assert sound.classic.whole[7:10] == pytest.approx(expected, abs=tolerance)


def test_the_choice_goes_to_the_candidate_that_predicts_best():
    sounds, means = panels.panel(0, panels.strongly_interaural, classic=True)
    model = RatingModel(["bayesian-monaural", "bayesian"]).fit(sounds[:22], means[:22])
    assert (model.name, model.expected.rmse) == ("bayesian", model.scores["bayesian"].rmse)
    assert model.scores["bayesian"].rmse < 0.7 * model.scores["bayesian-monaural"].rmse
    assert "level difference between the ears" in [driver.quality for driver in model.drivers[:2]]
    assert 0 < model.summary()["formula_rmse"] < model.expected.rmse


def test_copies_of_a_recording_in_one_group_do_not_flatter_the_score():
    sounds, _ = panels.panel(0, classic=True)
    ratings, groups = np.repeat(np.random.default_rng(0).uniform(1, 5, 8), 3), np.repeat(np.arange(8), 3)
    copies = [sounds[group] for group in groups]
    assert (
        RatingModel("shallow").fit(copies, ratings).expected.rmse
        < 0.2
        < 0.8
        < RatingModel("shallow").fit(copies, ratings, groups).expected.rmse
    )
    assert all(len(set(groups[held]) & set(groups[~held])) == 0 for held in grouped_folds(groups, ratings, 5))


@pytest.mark.parametrize(
    ("name", "epochs"),
    [
        ("bayesian", None),
        ("shallow", None),
        ("committee", None),
        ("level", None),
        ("annoyance", None),
        ("psychoacoustic", None),
        ("mfcc-cnn", 40),
        pytest.param("mfcc-cnn-monaural", 40, marks=pytest.mark.long),
        pytest.param("time-cnn", 40, marks=pytest.mark.long),
    ],
)
def test_each_model_learns_and_rates_the_same_from_its_file(tmp_path, name, epochs):
    sounds, means = panels.panel(0, classic=True)
    model = RatingModel(name, epochs=epochs).fit(sounds[:14], means[:14])
    model.save(path := tmp_path / "model")
    ours, loaded = model.predict(sounds[25:]), load(path).predict(sounds[25:])
    np.testing.assert_allclose(loaded.rating, ours.rating)
    assert np.corrcoef(ours.rating, means[25:])[0, 1] > 0.6
    assert ((ours.low >= 1) & (ours.low <= ours.rating) & (ours.rating <= ours.high) & (ours.high <= 5)).all()
    script = (
        f"import earful, sys; earful.rating.load({str(path)!r}); assert not {{'torch', 'sklearn'}} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(earful.FileError, match="damaged"):
        load(path)


def test_a_cnn_stops_when_its_validation_loss_does_and_keeps_its_best_epoch():
    """The classes are random, so the network can only learn its training set by heart."""
    rng = np.random.default_rng(0)
    inputs, classes = rng.normal(size=(40, 1, 20, 26)), rng.integers(5, size=40)
    stopped, history = trained(inputs, classes, Options(patience=4))
    losses = [entry["validation_loss"] for entry in history]
    assert len(history) < 100
    assert min(losses) > losses[-5] - 1e-3
    # More patience trains for longer and finds nothing better, so it gives the same network.
    patient, longer = trained(inputs, classes, Options(patience=8))
    assert (len(longer), patient) == (len(history) + 4, stopped)


def test_a_classic_model_refuses_what_it_cannot_rate():
    sounds, means = panels.panel(0, classic=True)
    model = RatingModel("bayesian").fit(sounds[:22], means[:22])
    stereo = sounds[30].classic.pressure
    for sound, cause in [
        ((stereo[:, 0], 48000), "mono"),
        ((stereo, 8000), "8000 Hz"),
        ((stereo[:30000], 48000), "needs 1 s"),
        ({"laeq_db": 60}, "rates audio"),
    ]:
        with pytest.raises(earful.EarfulError, match=cause):
            model.predict([sound])
    rated = model.predict([(stereo, 48000), (np.column_stack([tone(4000, 100, 2)] * 2), 48000), (stereo * 0, 48000)])
    assert ["unlike_training_set" in flags for flags in rated.flags] == [False, True, True]
    assert np.isfinite(rated.rating).all()
    assert "narrower_band" in model.predict([(stereo, 16000)]).flags[0]


@pytest.mark.long
def test_learn_reports_on_a_cnn(wav, run, opened, tmp_path):
    for n in range(8):
        wav(f"d/s{n}.wav", np.column_stack([noise(50 + 4 * n, 1, seed=n)] * 2))
    (tmp_path / "r.csv").write_text("file,rating\n" + "".join(f"S{n},{10 + 10 * n}\n" for n in range(8)))
    cnn = ["--model", "mfcc-cnn", "--epochs", 2, "--patience", 5]
    done = run("learn", "r.csv", "--audio", "d", "--pa-per-unit", 1, "-o", "m", *cnn, "--json")
    assert json.loads(done.stdout)["epochs"] == [2] * 5
    assert "validation_loss" in load("m").learner.state["history"][0]
    page = opened(tmp_path / "m.report.html")
    assert page.locator("img").count() == 3
    assert "an approximation of mfcc-cnn" in page.inner_text("body")
