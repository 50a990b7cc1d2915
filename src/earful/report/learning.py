"""What `earful learn` shows of a model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from earful.jury.panel import Panel
from earful.jury.ratings import ICBEN
from earful.metrics.catalog import flag_explanations
from earful.rating.classic import Classic
from earful.rating.features import Sound
from earful.rating.mfcc import CORNERS_HZ, mel_levels
from earful.rating.model import LINES, RatingModel
from earful.rating.terms import KNOWN
from earful.rating.validation import BASELINE, MEAN, PROCEDURE, Scores
from earful.report.document import Document
from earful.report.labels import printable, shortened
from earful.report.panel import what_was_rated, who_was_left_out
from earful.support.words import listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_YARDSTICKS = {BASELINE: "a line on LAeq", "annoyance": "a line on log annoyance", MEAN: "the mean rating"}
_FEW_GROUPS = 10
# Errors within this ratio of each other are told as alike.
_ALIKE = 1.1
# With this share of the mean's error, a model explains half of the differences between the sounds.
_ROUGH = 0.7
_MOST_NAMED = 5


def learning_document(model: RatingModel, panel: Panel, sounds: Mapping[str, Sound]) -> Document:
    document = Document("A model of a simulated panel" if panel.simulated else "A model of the panel")
    # A model without skill says so before anything else.
    if not model.has_skill:
        _no_skill(model, document)
    what_was_rated(panel, document)
    if len(sounds) < len(panel.sounds):
        document.text(f"The model learned from the {len(sounds):,} of them that have features.")
    if model.has_skill:
        _skill(model, document)
    _flags(sounds, document)
    _held_out(model, panel, document)
    if model.segment_scores:
        document.heading("The paper's protocol (optimistic)")
        document.text(
            "Test seconds come from the same recordings as training seconds, so a model can score by recognising "
            "the recording. Five stratified splits of 80 to 20."
        )
        _comparison(document, model.segment_scores)
        _confusion(document, model.segment_scores[model.name])
    if model.has_skill:
        _drivers(model, document)
    _equation(model, document)
    if history := model.learner.state.get("history"):
        document.heading("Training", brief=False)
        document.figure(lambda: _curves(history), "Loss and accuracy by epoch")
        by_rating = [list(sounds)[place] for place in np.argsort(model.expected.rated)]
        names = (by_rating[0], by_rating[len(by_rating) // 2], by_rating[-1])
        shown = {name: classic for name in names if (classic := sounds[name].classic)}
        document.figure(lambda: _spectrograms(shown), "Mel spectrograms of the lowest, middle and highest rated sounds")
    who_was_left_out(panel, document)
    document.heading("Each sound, when the model had not seen it", brief=False)
    rows = [
        [name, f"{rated:.2f}", f"{predicted:.2f}", ", ".join(sound.flags)]
        for (name, sound), rated, predicted in zip(
            sounds.items(), model.expected.rated, model.expected.predicted, strict=True
        )
    ]
    columns = 4 if any(sound.flags for sound in sounds.values()) else 3
    document.table(["Sound", "Rated", "Predicted", "Flags"][:columns], [row[:columns] for row in rows], brief=False)
    return document


def _no_skill(model: RatingModel, document: Document) -> None:
    document.verdict(
        "Do not rely on this model: it does not clearly beat the mean rating. On sounds that it had not seen it was "
        f"off by {model.expected.rmse:.3g}, and the mean by {model.scores[MEAN].rmse:.3g}. Its ratings are flagged "
        "no_skill.",
        good=False,
    )
    if any(model.scores[line].rmse * _ALIKE < model.expected.rmse for line in LINES if line in model.scores):
        document.text("A straight line does better. If the scale runs the other way, say so with --direction.")
    document.text("More sounds, or sounds that differ more, may help. Listeners may also judge what a sound means.")


def _skill(model: RatingModel, document: Document) -> None:
    error = model.expected.rmse
    is_rough = error > _ROUGH * model.scores[MEAN].rmse
    document.verdict(
        f"The model predicts this panel{' only roughly' if is_rough else ''}. On a new sound like these, expect it to "
        f"be off by about {error:.2g}, and by less than {model.description['interval']:.2g} nine times in ten.",
        good=not is_rough,
    )
    best = min((name for name in _YARDSTICKS if name in model.scores), key=lambda name: model.scores[name].rmse)
    ratio = model.scores[best].rmse / error if error else 1
    how = "better than" if ratio > _ALIKE else "about as good as" if ratio > 1 / _ALIKE else "worse than"
    if best != model.name:
        document.text(
            f"That is {how} the best yardstick, {_YARDSTICKS[best]}, which is off by {model.scores[best].rmse:.2g}."
        )
    if len(model.expected.rated) < _FEW_GROUPS:
        document.text("With so few sounds, these figures are themselves uncertain.")


def _flags(sounds: Mapping[str, Sound], document: Document) -> None:
    explanations = flag_explanations()
    for flag in dict.fromkeys(flag for sound in sounds.values() for flag in sound.flags):
        names = [name for name, sound in sounds.items() if flag in sound.flags]
        which = listed(names) if len(names) <= _MOST_NAMED else f"{len(names)} of {len(sounds)} sounds"
        document.text(f"Flagged {flag}: {which}. {explanations.get(flag, '')}")


def _held_out(model: RatingModel, panel: Panel, document: Document) -> None:
    document.heading("On sounds that it never saw")
    document.text(
        f"The model is {model.name}. It was fitted {model.folds} times, each time without some recordings or groups, "
        "which it then rated. The error is the RMSE, in points of the scale."
    )
    _comparison(document, {name: s for name, s in model.scores.items() if name != PROCEDURE or len(model.models) > 1})
    if absent := [_YARDSTICKS[line] for line in LINES if line not in model.scores]:
        document.text(f"The table of features does not allow {' or '.join(absent)}.")
    if panel.ceiling_rmse is not None:
        document.text(f"Noise ceiling: the panel's own means are uncertain by {panel.ceiling_rmse:.3g}.")
    document.figure(lambda: _against_rated(model, panel), "Predicted against rated")
    _confusion(document, model.expected)


def _drivers(model: RatingModel, document: Document) -> None:
    document.heading("What drives the ratings")
    document.text(
        "Points are how far a usual difference among these sounds, one standard deviation, moves a rating at "
        "mid-scale. Where the ratings do not show an effect, its size is mostly what psychoacoustics expects."
    )
    rows = [[d.quality, f"{d.points:+.2f}", "yes" if d.shown else "no"] for d in model.drivers]
    document.table(["Quality", "Points", "Shown by the ratings"], rows)


def _equation(model: RatingModel, document: Document) -> None:
    description, brief = model.description, model.has_skill
    document.heading("The equation", brief)
    if description["formula_rmse"]:
        document.text(
            f"This is an approximation of {model.name}, and so are the drivers. On the training sounds it differs "
            f"from that model by {description['formula_rmse']:.2g} (RMSE).",
            brief,
        )
    else:
        document.text("This is the model itself: a spreadsheet gives the same rating.", brief)
    document.text(description["formula"], brief)
    document.text(
        f"Ratings {'rise' if model.direction == 'rising' else 'fall'} with level and annoyance. Each name is a column "
        "of the features, as the mean of the two ears. earful rate -o lists the values for each sound.",
        brief,
    )
    rows = []
    for column in description["formula_columns"]:
        heading = f" ({model.headings[column]})" if column in model.headings else ""
        learned = " to ".join(f"{value:.3g}" for value in description["ranges"].get(column, ())) or "–"
        rows.append([column + heading, learned, KNOWN[column].unit if column in KNOWN else ""])
    document.table(["Column", "Learned from", "Unit"], rows, brief=False)


def _comparison(document: Document, scores: Mapping[str, Scores]) -> None:
    titles = _YARDSTICKS | {PROCEDURE: "choice among these, nested"}
    rows = [
        [titles.get(name, name), f"{s.rmse:.3f}", "–" if name == MEAN else f"{s.r:.2f}", f"{100 * s.accuracy:.0f}"]
        for name, s in scores.items()
    ]
    document.table(["Model", "Error", "r", "Right class, %"], rows)


def _confusion(document: Document, scores: Scores) -> None:
    rows = [
        [ICBEN[c], *counts, f"{100 * counts[c] / counts.sum():.0f}"]
        for c, counts in enumerate(scores.confusion)
        if counts.sum()
    ]
    document.table(["Rated ↓, predicted →", *ICBEN, "Right, %"], rows, brief=False)


def _against_rated(model: RatingModel, panel: Panel) -> "Figure":
    from earful.report.plots import BLUE, ORANGE, PHONE_WIDTH, panels

    figure, (axes,) = panels(1, 1, 4.4, PHONE_WIDTH)
    ends = np.array([panel.scale.low, panel.scale.high])
    axes.plot(ends, ends, color="black", linewidth=0.6)
    if noise := panel.ceiling_rmse:
        axes.fill_between(ends, ends - noise, ends + noise, color="#dddddd", label="the panel's own noise")
    if line := model.scores.get(BASELINE):
        axes.scatter(
            line.rated, line.predicted, 20, ORANGE, marker="x", linewidths=1, label=_YARDSTICKS[BASELINE], clip_on=False
        )
    axes.scatter(model.expected.rated, model.expected.predicted, 20, BLUE, label="the model", zorder=3, clip_on=False)
    axes.set(xlim=ends, ylim=ends, xlabel="Rated by the panel", ylabel="Predicted, unseen")
    axes.legend(frameon=False, fontsize=9, loc="upper left")
    return figure


def _curves(history: list[dict[str, float]]) -> "Figure":
    from earful.report.plots import BLUE, ORANGE, PHONE_WIDTH, panels

    figure, both = panels(2, 1, 4, PHONE_WIDTH)
    for axes, key in zip(both, ("loss", "accuracy"), strict=True):
        epochs = range(1, len(history) + 1)
        axes.plot(epochs, [entry[key] for entry in history], color=BLUE, label="training")
        if f"validation_{key}" in history[0]:
            axes.plot(epochs, [entry[f"validation_{key}"] for entry in history], color=ORANGE, label="validation")
        axes.set(xlabel="Epoch", ylabel=key.capitalize())
    both[0].legend(frameon=False)
    return figure


def _spectrograms(sounds: Mapping[str, Classic]) -> "Figure":
    from earful.report.plots import PHONE_WIDTH, panels

    figure, grid = panels(2 * len(sounds), 1, 2.8 * len(sounds), PHONE_WIDTH)
    levels = {name: mel_levels(np.hstack(list(sound.segments[:5]))) for name, sound in sounds.items()}
    top = max(ears.max() for ears in levels.values())
    titled = [
        (f"{shortened(printable(name), 36)}, {side}", ear)
        for name, ears in levels.items()
        for side, ear in zip(("left", "right"), ears, strict=True)
    ]
    for axes, (title, ear) in zip(grid, titled, strict=True):
        image = axes.imshow(
            ear.T,
            "magma",
            vmin=top - 70,
            vmax=top,
            origin="lower",
            aspect="auto",
            extent=(0, len(ear) / 100, -0.5, 25.5),
        )
        axes.set_yticks([0, 8, 16, 25], [f"{CORNERS_HZ[i + 1] / 1000:.2g}" for i in (0, 8, 16, 25)])
        axes.set(xlabel="Time in s", ylabel="kHz")
        axes.set_title(title, fontsize=9, parse_math=False)
    figure.colorbar(image, ax=grid, label="Level in dB", shrink=0.6)
    return figure
