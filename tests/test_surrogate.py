import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import keys
import numpy as np
import pytest
import scipy.signal
import soundfile
import soxr
import torch
from conftest import command, peak_bytes_of
from sounds import random_sound
from test_analyzer import analysed
from test_cluster import cluster

import earful
from earful.audio.signals import at_level, noise, tone
from earful.cli import surrogate as cli_surrogate
from earful.metrics import fluctuation
from earful.support import onnx_file
from earful.surrogate import evaluation, frontend, model, training
from earful.surrogate.corpus import SPLITS, find_clips, split_of
from earful.surrogate.dataset import read_examples
from earful.surrogate.networks import BandNetwork, LongConvolution, PaperNetwork, zwicker

# What the model card in docs/surrogate.md promises for annoyances up to 100, at any level.
CARD_MEDIAN_ERROR, CARD_SHARE_OVER_10_PERCENT, CARD_SHARE_OVER_20_PERCENT = 0.014, 0.05, 0.01
CARD_RMSE_ON_RECORDINGS = 1.0


def assert_as_accurate_as_the_card_says(estimated, truth):
    relative = (abs(estimated - truth) / np.maximum(truth, 1e-3))[truth <= 100]
    assert np.median(relative) <= CARD_MEDIAN_ERROR
    assert np.mean(relative > 0.1) <= CARD_SHARE_OVER_10_PERCENT
    assert np.mean(relative > 0.2) <= CARD_SHARE_OVER_20_PERCENT


def random_segments(count):
    return np.array([soxr.resample(random_sound(seed, 1), 48000, 16000) for seed in range(count)])


def exact(segments):
    return np.array([earful.annoyance(segment, 16000, statistic="mean").value for segment in segments])


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    """Sixty recordings, laid out as UrbanSound8K is."""
    root = tmp_path_factory.mktemp("UrbanSound8K")
    index = ["slice_file_name,fsID,start,end,salience,fold,classID,class"]
    for n in range(120):
        name, rate, fold = f"{1000 + n // 2}-{n % 3}-0-{n % 2}.wav", [44100, 8000, 48000][n % 3], 1 + n % 10
        (root / f"audio/fold{fold}").mkdir(parents=True, exist_ok=True)
        sound = soxr.resample(
            random_sound(n, 0.5 if n == 7 else 2.2, 75) + noise(50, 0.5 if n == 7 else 2.2), 48000, rate
        )
        soundfile.write(root / f"audio/fold{fold}" / name, np.column_stack([sound] * (1 + n % 2)) / 4, rate)
        index.append(f"{name},{1000 + n // 2},0,2,1,{fold},{n % 3},kind{n % 3}")
    (root / "metadata").mkdir()
    (root / "metadata/UrbanSound8K.csv").write_text("\n".join(index))
    arguments = [
        "surrogate",
        "label",
        root,
        "-o",
        root / "labels",
        *"--levels 40 85 --variants 8 --scenes 1 --synthetic 50".split(),
    ]
    subprocess.run(command(*arguments), check=True)
    return root / "labels", arguments


def test_labels_are_exact_and_no_recording_is_on_two_sides(labels):
    examples = list(read_examples([labels[0]], SPLITS))
    real = [example for example in examples if example.source != "synthetic"]
    assert all(example.split == split_of(example.source) for example in real)
    assert (len({e.source for e in real}), {e.category for e in real}) == (60, {"kind0", "kind1", "kind2"})
    assert sum(example.kind == "segment" for example in examples) == 238
    assert {example.kind for example in examples if example.split == "test"} == {"segment"}
    for example in examples[::40]:
        assert 40 <= example.lzeq_db <= 85.01
        if example.kind == "scene":
            expected = [row["annoyance"] for row in analysed(example.pressure, every=1)]
        else:
            expected = exact([example.pressure])
        assert earful.annoyance_from(*example.parts.T) == pytest.approx(expected)


def test_labelling_resumes_and_gives_the_same_on_a_cluster(labels, run, tmp_path):
    folder, arguments = labels
    lost, *others = sorted(folder.glob("*.parquet"), key=lambda path: path.stat().st_size)
    content, stamps = lost.read_bytes(), [path.stat().st_mtime_ns for path in others]
    lost.unlink()
    with cluster(tmp_path, 1) as (client, _):
        assert "Resuming" in run(*arguments, "--scheduler", client.scheduler.address).stderr
    assert (lost.read_bytes(), [path.stat().st_mtime_ns for path in others]) == (content, stamps)


def test_shards_of_an_earlier_labelling_stay_in_the_folder_and_are_not_read(wav, call):
    folder = Path(shutil.copytree(Path(__file__).with_name("stored") / "labels-1", "out"))
    (old_shard,) = folder.glob("*.parquet")
    wav("d/a.wav", tone(1000, 80, 3))
    call("surrogate", "label", "d", "-o", folder, "--pa-per-unit", 1)
    assert old_shard.exists()
    assert [example.lzeq_db for example in read_examples([folder], SPLITS)] == pytest.approx([80] * 3, abs=0.05)


def test_uncalibrated_clips_need_a_stated_level(wav, run):
    wav("d/a.wav", tone(1000, 60, 2))
    assert "--full-scale-peak-db" in run("surrogate", "label", "d", "-o", "out", status=2).stderr
    run("surrogate", "label", "d", "-o", "out", "--full-scale-peak-db", 113.9794)
    assert [example.lzeq_db for example in read_examples([Path("out")], SPLITS)] == pytest.approx([80, 80], abs=0.05)


def test_a_tiny_model_learns_and_is_evaluated(labels, run, opened, tmp_path):
    run("surrogate", "train", labels[0], "-o", "tiny.onnx", "--epochs", 15)
    history = earful.surrogate.load("tiny.onnx").description["history"]
    assert history[-1]["loss"] < 0.6 * history[0]["loss"]
    scores = json.loads(
        run("surrogate", "evaluate", labels[0], "--model", "tiny.onnx", "--json", "--report", "r.html").stdout
    )
    assert scores["overall"]["up to 100"]["median_error_percent"] < 10
    assert "kind2" in opened(tmp_path / "r.html").inner_text("body")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.html", "tiny.onnx"]


@pytest.mark.long
def test_a_stopped_training_of_the_papers_network_resumes_to_the_same_model(labels, tmp_path):
    schedule = training.Schedule("paper", stages=3, recipe="paper", epochs=2)

    def stop(done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.train([labels[0]], tmp_path / "a.onnx", schedule, stop)
    assert cli_surrogate._is_checkpoint(tmp_path / "a.onnx.checkpoint")
    steps, schedule = [], replace(schedule, epochs=3, patience=5)
    resumed = training.train([labels[0]], tmp_path / "a.onnx", schedule, lambda done, total: steps.append(done / total))
    assert steps[0] > 1 / 3
    assert resumed == training.train([labels[0]], tmp_path / "b.onnx", schedule, lambda done, total: None)
    assert earful.surrogate.load("a.onnx").predict(noise(60, 1, 16000)[None]).annoyance.shape == (1,)


@pytest.mark.long
def test_training_stops_on_a_plateau_and_keeps_the_best_epoch(labels, call):
    train = ["surrogate", "train", labels[0], "--network", "paper", "--stages", 2]
    said = call(*train, "-o", "m.onnx", "--epochs", 40, "--patience", 1).stderr
    description = earful.surrogate.load("m.onnx").description
    *falling, best, last = description["history"]
    assert [entry["loss"] for entry in falling] == sorted((entry["loss"] for entry in falling), reverse=True)
    assert last["loss"] >= best["loss"]
    assert description["validation_rmse"] == pytest.approx(best["rmse"])
    assert f"epoch {len(falling) + 1} of {len(falling) + 2}" in said


def test_evaluation_keeps_the_samples_of_the_timed_segments_only(labels, monkeypatch):
    monkeypatch.setattr(evaluation, "_TIMED", 8)
    network, results = earful.surrogate.load(), []

    def peak_bytes(copies):
        return peak_bytes_of(lambda: results.append(evaluation.evaluate(network, [labels[0]] * copies, "test", None)))

    peak_bytes(1)  # It may have to compile.
    assert peak_bytes(20) < 1.5 * peak_bytes(2)
    once, twenty_times, _ = results
    assert twenty_times.predicted.tolist() == 20 * once.predicted.tolist()
    assert 4 <= len(twenty_times.predicted_ms) <= 8


def test_training_holds_each_input_once(labels):
    loaded, schedule = [], training.Schedule("paper")
    peak_bytes = peak_bytes_of(lambda: loaded.append(training._load([labels[0]] * 5, "train", schedule)))
    assert peak_bytes < 1.5 * loaded[0].inputs.numpy().nbytes
    first = next(read_examples([labels[0]], ["train"]))
    assert loaded[0].inputs[0].tolist() == first.samples.tolist()


def test_an_epoch_that_diverged_is_never_the_best():
    assert training.best_epoch([{"loss": loss} for loss in (np.nan, 3, 2, np.inf, 2)]) == 3
    assert training.best_epoch([{"loss": np.nan}]) == 0


def test_training_replaces_its_own_files_and_no_others(labels, call, tmp_path):
    train = ["surrogate", "train", labels[0], "--network", "paper", "--stages", 2, "--epochs", 1, "-o"]
    model_file, checkpoint = tmp_path / "m.onnx", tmp_path / "m.onnx.checkpoint"

    for users_file in (model_file, checkpoint):
        torch.save({"weights": torch.ones(3)}, users_file)
        content = users_file.read_bytes()
        assert f"{users_file.name} exists" in call(*train, model_file, status=2).stderr
        assert (list(tmp_path.iterdir()), users_file.read_bytes()) == ([users_file], content)
        users_file.unlink()

    manifest = labels[0] / "labels.json"
    content = manifest.read_bytes()
    assert "also an input" in call(*train, manifest, "--overwrite", status=2).stderr
    assert manifest.read_bytes() == content

    model_file.write_text("notes")
    checkpoint.write_text("notes")
    call(*train, model_file, "--overwrite")
    call(*train, model_file, "--seed", 1)
    assert earful.surrogate.load(model_file).description["seed"] == 1
    assert list(tmp_path.iterdir()) == [model_file]


def test_a_held_out_second_is_in_no_training_example(wav, call):
    """Each second is a tone of its own, so a variant shows in its spectrum which seconds it was made of."""
    pitches_hz = 500 + 200 * np.arange(24)
    wav("d/a.wav", np.concatenate([tone(hz, 60, 1, 16000) for hz in pitches_hz]), 16000)
    call(
        "surrogate",
        "label",
        "d",
        "-o",
        "out",
        "--levels",
        50,
        70,
        "--copies",
        2,
        "--variants",
        12,
        "--split",
        "segments",
    )
    heard = {split: [] for split in SPLITS}
    for example in read_examples([Path("out")], SPLITS, by_segment=True):
        assert example.kind == "segment" or example.split == "train"
        heard[example.split].append(abs(np.fft.rfft(example.pressure)).argmax())
    held_out = heard["validation"] + heard["test"]
    assert held_out
    assert not set(held_out) & set(heard["train"])
    assert not set(heard["validation"]) & set(heard["test"])
    assert set(pitches_hz) <= {*held_out, *heard["train"]}
    assert "--split segments" in call("surrogate", "train", "out", "-o", "m.onnx", status=2).stderr


def test_labels_for_testing_stay_unseen_under_the_papers_split(wav, call):
    wav("d/a.wav", noise(60, 12, 16000), 16000)
    call("surrogate", "label", "d", "-o", "out", "--pa-per-unit", 1, "--test-only")
    assert [example.split for example in read_examples([Path("out")], SPLITS, by_segment=True)] == ["test"] * 12


@pytest.mark.parametrize(
    ("channels", "kernel", "stride", "length"), [(1, 512, 10, 16502), (10, 256, 5, 1051), (3, 7, 2, 20)]
)
def test_the_convolution_by_fft_has_the_values_and_gradients_of_a_plain_one(channels, kernel, stride, length):
    layer = LongConvolution(channels, 4, kernel, stride).double()
    signals = torch.randn(2, channels, length, dtype=torch.float64, requires_grad=True)
    results = []
    for outputs in (layer(signals), torch.nn.Conv1d.forward(layer, signals)):
        results.append([outputs, *torch.autograd.grad(outputs.square().sum(), [signals, *layer.parameters()])])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("stages", [0, 2, 3, 4, 5])
def test_onnx_agrees_with_pytorch(stages):
    torch.manual_seed(0)
    segments = np.array([noise(60 + 10 * n, 1, 16000, seed=n) for n in range(3)], np.float32)
    network = PaperNetwork(stages) if stages else BandNetwork()
    inputs = torch.tensor(segments if stages else model.with_mode(frontend.segment_features(segments, 16000), False))
    if not stages:
        torch.nn.init.normal_(network.gains.weight, std=0.05)
    (ours,) = onnx_file.session(onnx_file.export(network, inputs[:2])).run(None, {"input": inputs.numpy()})
    np.testing.assert_allclose(ours, network(inputs).detach(), rtol=1e-4, atol=1e-5)


def test_the_papers_layers_have_the_sizes_of_its_table():
    layers = PaperNetwork(5).layers
    assert [
        tuple(layer.weight.shape) for layer in layers if hasattr(layer, "in_channels") or hasattr(layer, "in_features")
    ] == [(10, 1, 512), (20, 10, 256), (40, 20, 128), (60, 40, 64), (80, 60, 32), (5, 160), (1, 5)]


def test_the_formula_in_the_loss_is_the_formula():
    parts = np.random.default_rng(0).uniform(0.01, 5, (50, 4))
    np.testing.assert_allclose(zwicker(torch.tensor(parts)), earful.annoyance_from(*parts.T), rtol=1e-4)


def test_a_damaged_or_newer_model_file_is_named(tmp_path):
    content = model.SHIPPED.read_bytes()
    assert len(content) < 1e6
    for damaged in (content[:9999], content[:99999] + b"\xff" + content[100000:], b"", b"text"):
        (tmp_path / "m.onnx").write_bytes(damaged)
        with pytest.raises(earful.FileError, match=r"m\.onnx is damaged"):
            earful.surrogate.load("m.onnx")
    onnx_file.save(content, tmp_path / "m.onnx", model.KIND, model.FORMAT + 1, {})
    with pytest.raises(earful.FileError, match="newer Earful"):
        earful.surrogate.load("m.onnx")


@pytest.mark.long
@pytest.mark.parametrize(("corpus", "levels_db", "most_exact"), [("esc50", (30, 100), 0.15), ("us8k", (45, 85), 0.02)])
def test_the_shipped_network_keeps_its_card_on_unseen_recordings(shared, corpus, levels_db, most_exact):
    clips = [
        c for c in find_clips([shared / "data/urban" / corpus], {}) if corpus == "us8k" or split_of(c.source) == "test"
    ]
    rng, sounds = np.random.default_rng(0), [soundfile.read(clip.path)[0] for clip in clips]
    seconds = [s[start : start + 16000] for s in sounds for start in range(0, len(s) - 15999, 16000)]
    segments = np.array([at_level(second, rng.uniform(*levels_db)) for second in seconds if second.std()])
    result, truth = earful.surrogate.load().predict(segments), exact(segments)
    assert_as_accurate_as_the_card_says(result.annoyance, truth)
    assert np.sqrt(np.mean((result.annoyance - truth)[truth <= 100] ** 2)) <= CARD_RMSE_ON_RECORDINGS
    assert result.exact[truth <= 100].mean() <= most_exact


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::earful.RangeWarning")
def test_the_shipped_network_keeps_its_card_on_random_sounds_at_any_level():
    """It takes several hundred sounds to tell a share of 5 % from one of 3 or 8 %."""
    segments = random_segments(600)
    result = earful.surrogate.load().predict(segments)
    assert_as_accurate_as_the_card_says(result.annoyance, exact(segments))
    assert result.exact.mean() < 0.4


@pytest.mark.filterwarnings("ignore::earful.RangeWarning")
def test_silence_is_zero_and_strange_input_gives_no_wild_number():
    click = np.eye(1, 16000, 8000)[0]
    strange = [
        noise(130, 1, 16000),
        noise(5, 1, 16000),
        tone(7800, 70, 1, 16000),
        tone(15, 100, 1, 16000),
        click * 20,
        click * 0.02,
        np.sign(tone(100, 60, 1, 16000)) * 0.3,
        noise(60, 1, 16000) + 5,
    ]
    segments = np.array([np.zeros(16000), np.ones(16000), *strange, *random_segments(90)])
    result = earful.surrogate.load().predict(segments)
    assert (result.annoyance[:2].tolist(), result.exact[:3].tolist()) == ([0, 0], [False, False, True])
    truth, count = exact(segments), 2 + len(strange)
    assert result.annoyance[:count] == pytest.approx(truth[:count], rel=0.1, abs=1e-4)
    # The card allows 1 % of sounds an error above 20 %. Of 90, that is none.
    assert result.annoyance == pytest.approx(truth, rel=0.2, abs=1e-4)
    assert earful.surrogate.load().predict(np.empty((0, 16000))).annoyance.shape == (0,)
    for wrong, cause in [(segments[:, :8000], "shape"), (segments.astype(int), "integers"), (segments * np.nan, "NaN")]:
        with pytest.raises(earful.SignalError, match=cause):
            earful.surrogate.load().predict(wrong)


@pytest.mark.parametrize("folder", ["fullband", "binaural"])
def test_the_engine_is_within_5_percent_of_the_exact_rows(shared, folder):
    truth, ours = (
        earful.analyze(shared / "data" / folder, full_scale_peak_db=100, every=1, engine=e)
        for e in (None, earful.surrogate.engine())
    )
    estimated = [(row, true) for row, true in zip(ours, truth, strict=True) if row["engine"] == "surrogate"]
    assert len(estimated) > 0.8 * len(truth)
    assert (
        np.median([abs(row["annoyance"] - true["annoyance"]) / max(true["annoyance"], 1e-3) for row, true in estimated])
        <= 0.05
    )
    assert [(row["start_s"], row["laeq_db"], row["flags"]) for row in ours] == [
        (t["start_s"], t["laeq_db"], t["flags"]) for t in truth
    ]


@pytest.mark.parametrize("sizes", [(1 << 30,), (4410,), (100_000, 7)])
def test_seconds_with_much_treble_are_computed_exactly_and_say_so(sizes):
    street, hiss = noise(65, 5, 44100, slope_db=-4), noise(75, 2, 44100, low_hz=9000)
    left = np.concatenate([street, hiss, street, np.zeros(4 * 44100), street[:9]])
    pressure = np.column_stack([left, np.resize(street, len(left))])
    ours, truth = (analysed(pressure, 44100, sizes, every=1, engine=e) for e in (earful.surrogate.engine(), None))
    assert [row["engine"] for row in ours[::2]][2:9:2] == ["surrogate", "surrogate", "exact", "surrogate"]
    assert (ours[28]["annoyance"], ours[-1]["engine"]) == (0, "exact")
    for row, true in zip(ours, truth, strict=True):
        if row["engine"] == "exact":
            assert row["annoyance"] == pytest.approx(true["annoyance"], rel=2e-3, abs=0.05)
    assert_as_accurate_as_the_card_says(*(np.array([row["annoyance"] for row in rows]) for rows in (ours, truth)))


def test_the_command_estimates_rows_without_pytorch(wav, run, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError")
    wav("a.wav", noise(65, 3, slope_db=-4)), wav("short.wav", noise(65, 1))
    hidden = {"env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    run("analyze", ".", "--pa-per-unit", 1, "--every", 1, "--engine", "surrogate", "-o", "out.csv", **hidden)
    assert [row["engine"] for row in keys.rows(tmp_path / "out.csv")] == ["surrogate"] * 3 + ["exact"]
    assert "--every 1" in run("analyze", "a.wav", "--engine", "surrogate", status=2).stderr
    assert '-m pip install "earful[train]"' in run("surrogate", "train", "x", "-o", "m", status=2, **hidden).stderr
    script = "import earful, sys; earful.surrogate.load(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True, cwd="/")


def test_the_stored_filters_are_the_butterworth_designs():
    high = scipy.signal.butter(2, fluctuation.HIGH_PASS_HZ, "highpass", fs=125, output="sos")
    low = scipy.signal.butter(4, fluctuation.LOW_PASS_HZ, fs=125, output="sos")
    np.testing.assert_allclose(frontend._BAND_PASS, [*high, *low], rtol=1e-6)
    for rate, bank in frontend._BANKS.items():
        designed = np.zeros((7, frontend.BANDS))
        for band in np.flatnonzero(0.47 * rate > frontend._LOWER_HZ):
            edges = frontend._LOWER_HZ[band], min(frontend._UPPER_HZ[band], 0.485 * rate)
            _, poles, gain = scipy.signal.butter(3, edges, "bandpass", fs=rate, output="zpk")
            designed[:, band] = [*-scipy.signal.zpk2sos([], poles, 1)[:, 4:].ravel(), gain**2 * 1000 / rate]
        np.testing.assert_allclose(bank, designed.ravel(), rtol=1e-6)
