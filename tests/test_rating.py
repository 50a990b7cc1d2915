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
from earful.rating.features import FEATURES, describe
from earful.rating.validation import PROCEDURE, grouped_folds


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
    features = [
        dict(zip(FEATURES, describe(np.column_stack([left, right]), sample_rate).whole, strict=False))
        for right in (np.roll(left, delay) / 2, noise(70, 2, sample_rate, seed=1))
    ]
    assert [features[0][name] for name in FEATURES[7:10]] == pytest.approx([6.02, 0.4, 1], abs=0.02)
    assert [features[1][name] for name in FEATURES[7:10]] == pytest.approx([0, 0, 0], abs=0.1)


def test_intervals_cover_about_nine_tenths_of_unseen_sounds_and_the_model_beats_the_level():
    results = [panels.on_unseen("bayesian", seed) for seed in range(12)]
    assert 0.85 <= np.mean([covered for _, _, covered in results]) <= 0.95
    assert np.mean([rmse for _, rmse, _ in results]) < 0.85 * np.mean([m.scores["level"].rmse for m, _, _ in results])


def test_shuffled_ratings_score_no_better_than_the_mean():
    models = [panels.on_unseen(("bayesian", "committee"), seed, shuffled=True)[0] for seed in range(3)]
    assert np.mean([model.scores[PROCEDURE].rmse for model in models]) >= np.mean(
        [model.scores["mean"].rmse for model in models]
    )


def test_the_choice_goes_to_the_candidate_that_predicts_best():
    sounds, means = panels.panel(0, interaural=0.2)
    model = RatingModel(["bayesian-monaural", "bayesian"]).fit(sounds[:22], means[:22])
    assert (model.name, model.expected.rmse) == ("bayesian", model.scores["bayesian"].rmse)


def test_the_binaural_model_wins_where_ratings_depend_on_the_two_ears():
    (model, binaural, _), (_, monaural, _) = (
        panels.on_unseen(name, 0, interaural=0.2) for name in ("bayesian", "bayesian-monaural")
    )
    assert binaural < 0.7 * monaural
    assert "level difference" in [name for name, *_ in model.learner.drivers()[:3]]


def test_copies_of_a_recording_in_one_group_do_not_flatter_the_score():
    sounds, _ = panels.panel(0)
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
        ("mfcc-cnn", 40),
        ("mfcc-cnn-monaural", 40),
        ("time-cnn", 40),
    ],
)
def test_each_model_learns_and_rates_the_same_from_its_file(tmp_path, name, epochs):
    sounds, means = panels.panel(0)
    model = RatingModel(name, epochs=epochs).fit(sounds[:14], means[:14])
    model.save(path := tmp_path / "model")
    ours, loaded = model.predict(sounds[50:]), load(path).predict(sounds[50:])
    np.testing.assert_allclose(loaded.rating, ours.rating)
    assert np.corrcoef(ours.rating, means[50:])[0, 1] > 0.6
    assert ((ours.low >= 1) & (ours.low <= ours.rating) & (ours.rating <= ours.high) & (ours.high <= 5)).all()
    script = (
        f"import earful, sys; earful.rating.load({str(path)!r}); assert not {{'torch', 'sklearn'}} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(earful.FileError, match="damaged"):
        load(path)


def test_unsuitable_sounds_are_refused_or_flagged():
    sounds, means = panels.panel(0)
    model = RatingModel("bayesian").fit(sounds[:22], means[:22])
    stereo = sounds[30].pressure
    for sound, cause in [
        ((stereo[:, 0], 48000), "mono"),
        ((stereo, 16000), "16000 Hz"),
        ((stereo, 8000), "8000 Hz"),
        ((stereo[:9999], 48000), "lasts"),
    ]:
        with pytest.raises(earful.SignalError, match=cause):
            model.predict([sound])
    rated = model.predict([(stereo, 48000), (np.column_stack([tone(4000, 100, 2)] * 2), 48000), (stereo * 0, 48000)])
    assert ["unlike_training_set" in flags for flags in rated.flags] == [False, True, True]
    assert np.isfinite(rated.rating).all()
    with pytest.raises(earful.EarfulError, match="at least 5"):
        RatingModel().fit(sounds[:4], means[:4])


def test_learn_names_an_unknown_file_and_says_when_nothing_beats_the_baseline(wav, run, opened, tmp_path):
    for n in range(8):
        wav(f"d/s{n}.wav", np.column_stack([noise(50 + 4 * n, 1, seed=n)] * 2))
    (tmp_path / "r.csv").write_text("file,rating\n" + "".join(f"S{n},{10 + 10 * n}\n" for n in range(8)))
    options = ["--audio", "d", "--pa-per-unit", 1, "-o", "m"]
    assert "Nothing beats the baseline" in run("learn", "r.csv", *options, "--model", "mfcc-cnn", "--epochs", 2).stdout
    assert opened(tmp_path / "m.report.html").locator("img").count() == 3
    (tmp_path / "r.csv").write_text((tmp_path / "r.csv").read_text() + "s9.wav,50\n")
    assert "row 10: 's9.wav'" in run("learn", "r.csv", *options, status=2).stderr


def test_default_learning_on_car_hvac_meets_its_target(shared, run):
    folder = shared / "data/ratings/car_hvac"
    outcome = json.loads(
        run("learn", folder / "ratings.csv", "--audio", folder, "--pa-per-unit", 1, "-o", "m", "--json").stdout
    )
    assert outcome["rmse"] <= 6.8 < outcome["by_recording"]["level"]["rmse"]
