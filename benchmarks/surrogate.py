"""The surrogate beside the paper's network and the exact models: surrogate.py [WORK_FOLDER [PART...]]

What is missing from the folder is labelled and trained first, which takes up to two hours on one core. The parts are
accuracy, engine, paper, stages and speed.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

import common
import numpy as np
import soundfile
from common import EARFUL, SHARED, row

import earful
from earful.surrogate.dataset import read_examples
from earful.surrogate.evaluation import evaluate

WORK = Path(sys.argv[1] if len(sys.argv) > 1 else "build/surrogate")
ESC, US8K = SHARED / "data/urban/esc50", SHARED / "data/urban/us8k"
LABELS = {
    "esc50": [ESC, "--exclude", US8K, *"--levels 30 100 --copies 3".split()],
    "paper-size": [ESC, "--exclude", US8K, *"--levels 45 85 --copies 3 --variants 35 --split segments".split()],
    "esc50-plain": [ESC, "--exclude", US8K, "--levels", 45, 85, "--copies", 3, "--seed", 1],
    "us8k": [US8K, "--levels", 45, 85, "--test-only"],
    "paper-like": [ESC, US8K, "--full-scale-peak-db", 90],
}
SCORES = ("Annoyance", "Segments", "RMSE", "Median error", "Over 10 % wrong", "Fell back")


def labels(name):
    if not (WORK / name / "labels.json").exists():
        subprocess.run(map(str, [EARFUL, "surrogate", "label", *LABELS[name], "-o", WORK / name]), check=True)
    return WORK / name


def trained(name, data, options):
    if not (path := WORK / f"{name}.onnx").exists():
        subprocess.run(map(str, [EARFUL, "surrogate", "train", labels(data), "-o", path, *options.split()]), check=True)
    return earful.surrogate.load(path)


def baseline():
    """The paper's four stages, by its recipe, until the validation error stops falling."""
    return trained("paper-4", "paper-size", "--network paper --stages 4 --split segments --epochs 200 --patience 25")


def score_rows(title, model, corpus, split="test"):
    for span, scores in evaluate(model, [labels(corpus)], split, None).breakdown()["overall"].items():
        count, rmse, *shares = scores.values()
        row(title, span, count, f"{rmse:.2f}", *(f"{share:.1f} %" for share in shares))


def accuracy():
    row("Test corpus", *SCORES, header=True)
    for corpus in ("esc50-plain", "us8k", "esc50"):
        score_rows(corpus, earful.surrogate.load(), corpus)


def paper():
    row("The paper's network", *SCORES, header=True)
    score_rows("validation seconds", baseline(), "paper-size", "validation")
    score_rows("test seconds", baseline(), "paper-size")
    score_rows("unseen recordings", baseline(), "us8k")


def engine():
    row("Recordings", "Rows", "Fell back", "Median error of the estimated rows", "95th percentile", header=True)
    for name, options in (
        ("fullband", {"full_scale_peak_db": 100}),
        ("binaural/isd", {"pa_per_unit": 1}),
        ("binaural/araus", {"full_scale_peak_db": 100}),
    ):
        both = [
            earful.analyze(SHARED / "data" / name, every=1, engine=e, **options)
            for e in (None, earful.surrogate.engine())
        ]
        exact, ours = (np.array([entry["annoyance"] for entry in rows]) for rows in both)
        estimated = np.array([entry["engine"] == "surrogate" for entry in both[1]])
        errors = 100 * np.percentile((abs(ours - exact) / np.maximum(exact, 1e-3))[estimated], [50, 95])
        row(name, len(exact), f"{100 * (1 - estimated.mean()):.1f} %", *(f"{error:.1f} %" for error in errors))
    ratios = []
    for path in sorted(US8K.glob("*.flac"))[::3]:
        pressure = soundfile.read(path)[0] * 2
        for entry in earful.analyze(path, every=1, pa_per_unit=2, metrics="annoyance"):
            if entry["duration_s"] == 1 and entry["annoyance"] > 1 and entry["start_s"]:
                second = pressure[round(entry["start_s"] * 16000) :][:16000]
                ratios.append(earful.annoyance(second, 16000, statistic="mean").value / entry["annoyance"] - 1)
    low, middle, high = 100 * np.percentile(ratios, [5, 50, 95])
    print(
        f"\nIsolated against continuous, {len(ratios)} seconds: median {middle:+.1f} %, 90 % within {low:+.1f} to "
        f"{high:+.1f} %.\n"
    )


def stages():
    row("Network", "Split", "Validation RMSE", "Test RMSE", header=True)
    runs = [(f"paper's, {n} stages", "segments", f"--network paper --stages {n} --epochs 6") for n in (2, 3, 4, 5)]
    for name, split, options in [
        *runs,
        (*runs[-1][:1], "recordings", runs[-1][2]),
        ("Earful's", "segments", "--epochs 30"),
        ("Earful's", "recordings", "--epochs 30"),
    ]:
        model = trained("".join(filter(str.isalnum, name + split)), "paper-like", f"{options} --split {split}")
        scores = evaluate(model, [labels("paper-like")], "test", None).breakdown()["overall"]["up to 100"]
        row(name, split, f"{model.description['validation_rmse']:.2f}", f"{scores['rmse']:.2f}")


def speed():
    segments = [example.pressure for example in read_examples([labels("us8k")], ["test"])]
    ours = earful.surrogate.load()
    metrics = [earful.loudness, earful.sharpness, earful.roughness, earful.fluctuation_strength, earful.annoyance]
    work = {f.__name__: partial(f, sample_rate=16000, specific=False) for f in metrics}
    work |= {
        "the paper's network": baseline().predict,
        "Earful's network": partial(ours.predict, fall_back=False),
        "the same, with its fallback": ours.predict,
    }
    for function in work.values():
        function(segments[0])
    # In turns, so that a slow spell of the machine falls on all alike.
    turns = [
        [common.seconds(lambda f=f, n=n: [f(segment) for segment in segments[n::10]], 0) for f in work.values()]
        for n in range(10)
    ]
    row("One segment", "ms", header=True)
    for name, seconds in zip(work, np.sum(turns, axis=0), strict=True):
        row(name, f"{1000 * seconds / len(segments):.3f}")


if __name__ == "__main__":
    for part in sys.argv[2:] or ["accuracy", "engine", "paper", "stages", "speed"]:
        globals()[part]()
