"""The rating models on real and simulated panels: learning.py [PART...]

The parts are real, simulated, honesty, speed, models, binaural_cnn and other_cnns. The last two need PyTorch, and
take half an hour on one core.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import common
import numpy as np
from common import EARFUL, process, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import panels

HVAC = common.SHARED / "data/ratings/car_hvac"
YORK = common.SHARED / "data/ratings/york_soundscapes"
UNTIL_PLATEAU = ("--patience", 50)
RULES = (panels.as_in_the_example, panels.strongly_interaural, panels.of_metrics, panels.of_ingredients)


def real():
    row(
        "Panel",
        "Sounds",
        "Folds",
        "Default",
        "Line on LAeq",
        "Line on log annoyance",
        "Mean",
        "Default / best",
        "Skill",
        header=True,
    )
    for name in panels.REAL:
        panel = panels.real(name)
        model = panel.fit()
        for folds in (None, 5):
            errors = panel.errors(folds)
            ours, *others = (errors[key] for key in ("psychoacoustic", *panels.YARDSTICKS))
            cells = [f"{error:#.3g}" for error in (ours, *others)]
            skill = "" if folds else "yes" if model.has_skill else "no"
            row(name, len(panel.sounds), folds or model.folds, *cells, f"{ours / min(others):.2f}", skill)


def simulated():
    row("Rule", "Default", "Line on LAeq", "Ratio", header=True)
    for rule in RULES:
        drawn = [panels.panel(seed, rule) for seed in range(100, 124)]
        ours, line = (np.mean([panels.on_unseen(name, *p)[1] for p in drawn]) for name in ("psychoacoustic", "level"))
        row(rule.__name__, f"{ours:.2f}", f"{line:.2f}", f"{ours / line:.2f}")


def honesty():
    row("Panel", "Inside, from 5 sounds", "10", "20", "Shuffled: no_skill of 100", header=True)
    cases = {rule.__name__: (*panels.panel(100, rule), None, {}) for rule in (RULES[0], RULES[2])}
    for name in ("car_hvac", "aversive_sounds", "horror_pairs", "isd"):
        panel = panels.real(name)
        cases[name] = panel.sounds, panel.means, panel.noise, panel.options
    for name, (sounds, means, noise, options) in cases.items():
        inside = [
            f"{panels.coverage(sounds, means, count, 100, noise, **options):.0%}" if count < len(sounds) else "–"
            for count in (5, 10, 20)
        ]
        row(name, *inside, panels.without_skill(sounds, means, 20, **options))


def compare(study, arguments, names, *options):
    """Run `earful learn` for each model, and print its scores under both protocols."""
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            learn = [EARFUL, "learn", *arguments, "-o", Path(folder, "model"), "--model", name, *options]
            before_s = os.times().children_user + os.times().children_system
            done = subprocess.run([*map(str, learn), "--split", "segments", "--json"], check=True, capture_output=True)
            minutes = (os.times().children_user + os.times().children_system - before_s) / 60
        summary = json.loads(done.stdout)
        scores = [summary[protocol][name] for protocol in ("by_segment_optimistic", "by_recording")]
        cells = [f"{score['accuracy']:.1%}, {score['rmse']:.3g}" for score in scores]
        epochs = f"{min(summary['epochs'])} to {max(summary['epochs'])}" if "epochs" in summary else ""
        row(study, name, *cells, f"{summary['by_recording']['mean']['rmse']:.3g}", epochs, f"{minutes:.1f}")


def models(names=("shallow", "committee", "bayesian", "level", "psychoacoustic"), on_simulated=(), on_hvac=()):
    row("Study", "Model", "Paper's protocol", "Unseen", "RMSE of the mean", "Epochs", "Core-minutes", header=True)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([EARFUL, "jury", "example", folder], check=True, capture_output=True)
        compare("simulated", [Path(folder, "simulated-ratings.csv")], names, *on_simulated)
    compare("car_hvac", [HVAC / "ratings.csv", "--pa-per-unit", 1], names, *on_hvac)


def binaural_cnn():
    models(["mfcc-cnn"], UNTIL_PLATEAU, UNTIL_PLATEAU)
    york = [YORK / "ratings.csv", "--pa-per-unit", 1, "--rating-column", "arousal"]
    compare("york, arousal", york, ["mfcc-cnn"], *UNTIL_PLATEAU)


def other_cnns():
    models(["mfcc-cnn-monaural", "time-cnn"], ("--epochs", 20), ("--epochs", 80))


def speed():
    with tempfile.TemporaryDirectory() as folder:
        analyze = [EARFUL, "analyze", HVAC, "--pa-per-unit", 1, "--metrics", "levels,annoyance,tonality,interaural"]
        learn = [EARFUL, "learn", HVAC / "ratings.csv", "--pa-per-unit", 1, "-o", Path(folder, "model")]
        analyze_s, learn_s = (min(process(*command)[0] for _ in range(3)) for command in (analyze, learn))
    print(f"learn on car_hvac: {learn_s:.1f} s, {learn_s / analyze_s:.2f} times analyze with its metrics.")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["real", "simulated", "honesty", "speed", "models", "binaural_cnn", "other_cnns"]:
        globals()[part]()
