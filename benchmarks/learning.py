"""The rating models on car_hvac and on simulated panels: learning.py [PART...]

The parts are cnns (half an hour on one core; it needs PyTorch), models, seeds, panels and speed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import common
import numpy as np
from common import EARFUL, process, row

import earful
from earful.rating.features import describe

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
HVAC = common.SHARED / "data/ratings/car_hvac"
EPOCHS = {"car_hvac": 80, "simulated": 20}


def compare(study, table, names, **calibration):
    panel = earful.jury.check(earful.jury.read_ratings(table), normality=False)
    sounds = [describe(earful.read(table.parent / sound.file, **calibration).pressure, 48000) for sound in panel.sounds]
    for name in names:
        model = earful.rating.RatingModel(name, scale=(panel.scale.low, panel.scale.high), epochs=EPOCHS[study])
        model.fit(sounds, [sound.mean for sound in panel.sounds], by_segment=True)
        unseen, optimistic = model.expected, model.segment_scores[name]
        row(
            study,
            name,
            f"{unseen.rmse:.3g}",
            f"{unseen.accuracy:.1%}",
            f"{optimistic.rmse:.3g}",
            f"{optimistic.accuracy:.1%}",
        )


def cnns():
    models(("mfcc-cnn", "mfcc-cnn-monaural", "time-cnn"))


def models(names=("shallow", "committee", "bayesian", "level")):
    row(
        "Study", "Model", "RMSE, unseen recordings", "Right class", "RMSE, paper's protocol", "Right class", header=True
    )
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([EARFUL, "jury", "example", folder], check=True, capture_output=True)
        compare("simulated", Path(folder, "simulated-ratings.csv"), names)
    compare("car_hvac", HVAC / "ratings.csv", names, pa_per_unit=1)


def seeds():
    panel = earful.jury.check(earful.jury.read_ratings(HVAC / "ratings.csv"), normality=False)
    sounds = [describe(earful.read(HVAC / sound.file, pa_per_unit=1).pressure, 48000) for sound in panel.sounds]
    for candidates in (("bayesian", "committee"), ("bayesian", "shallow")):
        made = [earful.rating.RatingModel(candidates, scale=(0, 100), seed=seed) for seed in range(8)]
        errors = [model.fit(sounds, [sound.mean for sound in panel.sounds]).expected.rmse for model in made]
        print(
            f"car_hvac, {' or '.join(candidates)}, seeds 0 to 7: RMSE {np.round(errors, 1)}, mean {np.mean(errors):.1f}"
        )


def panels():
    from panels import on_unseen

    row(
        "Simulated panels",
        "Model",
        "RMSE on unseen sounds",
        "RMSE that it expected",
        "RMSE of the mean",
        "Coverage",
        header=True,
    )
    for title, names, options in [
        ("as in the example", ("bayesian", "committee"), {}),
        ("as in the example", "bayesian", {}),
        ("as in the example", "level", {}),
        ("shuffled", "bayesian", {"shuffled": True}),
        ("strongly interaural", "bayesian", {"interaural": 0.2}),
        ("strongly interaural", "bayesian-monaural", {"interaural": 0.2}),
    ]:
        results = [on_unseen(names, seed, **options) for seed in range(100, 148 if isinstance(names, str) else 124)]
        means = np.mean(
            [(rmse, m.expected.rmse, m.scores["mean"].rmse, covered) for m, rmse, covered in results], axis=0
        )
        row(
            title,
            names if isinstance(names, str) else "default",
            *(f"{value:.3f}" for value in means[:3]),
            f"{means[3]:.1%}",
        )


def speed():
    with tempfile.TemporaryDirectory() as folder:
        analyze = [EARFUL, "analyze", HVAC, "--pa-per-unit", 1, "--metrics", "levels,annoyance,tonality,articulation"]
        learn = [EARFUL, "learn", HVAC / "ratings.csv", "--pa-per-unit", 1, "-o", Path(folder, "model")]
        analyze_s, learn_s = (min(process(*command)[0] for _ in range(3)) for command in (analyze, learn))
    print(f"learn on car_hvac: {learn_s:.1f} s, {learn_s / analyze_s:.2f} times analyze with the seven metrics.")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["cnns", "models", "seeds", "panels", "speed"]:
        globals()[part]()
