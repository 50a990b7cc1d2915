"""A model of a panel: chosen and scored by cross-validation, kept in one file, and used to rate new sounds."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import numpy.typing as npt
import scipy.special

from earful.audio.checks import valid_choice
from earful.audio.scale import PathName
from earful.jury.ratings import ICBEN, Scale
from earful.rating import classic
from earful.rating.cnns import BinauralMfccCnn, MonauralMfccCnn, TimeSeriesCnn
from earful.rating.feature_table import has_column
from earful.rating.features import Needs, Sound, unmeasurable
from earful.rating.inputs import Sounds, audio_or_rows, described, sounds_of_rows
from earful.rating.learner import Item, Learner, Options
from earful.rating.psychoacoustic import DIRECTIONS, Driver, Psychoacoustic
from earful.rating.rated import NARROWER, NO_SKILL, UNLIKE, Rated
from earful.rating.regressions import BayesianRegression, Committee, MonauralRegression, ShallowNetwork
from earful.rating.terms import ANNOYANCE, DEFAULT_COLUMNS, ECMA_COLUMNS, KNOWN, LEVEL, chosen_columns
from earful.rating.validation import BASELINE, MEAN, PROCEDURE, Scores, Validation, clearly_better
from earful.rating.yardsticks import AnnoyanceLine, LevelLine, Mean
from earful.stream.rows import Row
from earful.support import onnx_file
from earful.support.atomic import replacing
from earful.support.errors import EarfulError, SignalError
from earful.support.extras import need
from earful.support.kernels import Array
from earful.version import __version__

KIND, FORMAT = "rating model", 3
DEFAULT = "psychoacoustic"
LEARNERS: dict[str, type[Learner]] = {
    DEFAULT: Psychoacoustic,
    "bayesian": BayesianRegression,
    "bayesian-monaural": MonauralRegression,
    "committee": Committee,
    "shallow": ShallowNetwork,
    "mfcc-cnn": BinauralMfccCnn,
    "mfcc-cnn-monaural": MonauralMfccCnn,
    "time-cnn": TimeSeriesCnn,
    BASELINE: LevelLine,
    "annoyance": AnnoyanceLine,
}
#: The two lines that every model is compared with, and the column of each. The third yardstick is the mean.
LINES = {BASELINE: LEVEL, "annoyance": ANNOYANCE}
COVERAGE = 0.9

_FEWEST_GROUPS = 5
_FULL_BAND_RATE_HZ = 40_000
# A feature may lie this share of the training range beyond it, plus what a listener would notice.
_RANGE_MARGIN = 0.25


class RatingModel:
    """Learn a panel's mean ratings, and rate new sounds as it would.

    Parameters
    ----------
    models : str or list of str
        The default, "psychoacoustic", starts from what is known of annoyance, and leaves that only as far as the
        ratings justify. Of several, the one with the least error is chosen. The manual lists the others.
    scale : (float, float)
        The ends of the rating scale.
    features : list of str, optional
        The terms of the default model, as columns of `earful.analyze`. With a table of features they may be any of
        its columns, and "laeq_db=Level" says under which heading it has a known one.
    direction : {"auto", "rising", "falling"}
        Whether ratings rise or fall with annoyance. With "auto" they rise, unless they show otherwise.
    ecma : bool
        Add loudness, tonality and roughness by ECMA-418-2 to the features.
    epochs : int, optional
        The most passes that a CNN makes through its training set. By default the paper's 1,000.
    patience : int, optional
        Keep a fifth of a CNN's training seconds for validation, and stop once this many epochs have not lowered the
        loss on them.
    seed : int
        For the networks. The default model has no random part.

    Attributes
    ----------
    name : str
        The model that was chosen.
    scores : dict
        The held-out predictions of each candidate, and of the yardsticks "level", "annoyance" and "mean".
    expected : Scores
        Those of the whole procedure. Its `rmse` is the error to expect on the next sound.
    has_skill : bool
        Whether that clearly beats the mean. If not, every rating is flagged "no_skill".
    formula : str
        The model as a spreadsheet's formula. For a network or the Bayesian regression it is an approximation.
    drivers : list of Driver
        The qualities that move the ratings, the strongest first. A model without skill has none.

    Examples
    --------
    >>> import earful
    >>> from earful.audio.signals import noise
    >>> sounds = [(noise(level, seed=level), 48000) for level in (45, 50, 55, 60, 65, 70)]
    >>> model = earful.rating.RatingModel(scale=(1, 5)).fit(sounds, [1.4, 2.1, 2.6, 3.4, 3.9, 4.6])
    >>> model.has_skill
    True
    >>> model.predict([(noise(57), 48000)]).category
    ['moderately']
    """

    name: str
    learner: Learner
    scores: dict[str, Scores]
    #: The paper's optimistic protocol, if it was asked for.
    segment_scores: dict[str, Scores] | None = None
    folds: int
    #: For a CNN, how many epochs each of its fits in the cross-validation ran.
    epochs_run: Sequence[int] = ()
    drivers: list[Driver]

    def __init__(
        self,
        models: str | Sequence[str] = DEFAULT,
        *,
        scale: tuple[float, float] = (1, 5),
        features: str | Sequence[str] | None = None,
        direction: str = "auto",
        ecma: bool = False,
        epochs: int | None = None,
        patience: int | None = None,
        seed: int = 0,
    ) -> None:
        self._parameters: dict[str, Any] = {
            "models": models,
            "scale": scale,
            "features": features,
            "direction": direction,
            "ecma": ecma,
            "epochs": epochs,
            "patience": patience,
            "seed": seed,
        }
        names = [models] if isinstance(models, str) else models
        self.models = [valid_choice("model", name, LEARNERS) for name in names]
        self.scale, self.ecma = Scale(*scale), ecma
        self.epochs, self.patience, self.seed = epochs, patience, seed
        self._direction = valid_choice("direction", direction, DIRECTIONS)
        self._chosen, self.headings = chosen_columns(features or ())
        if self._chosen and DEFAULT not in self.models:
            raise EarfulError(f"Only the model {DEFAULT} lets you choose its features.")
        self.description: dict[str, Any] = {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the constructor's arguments as they came, which is what scikit-learn's `clone` asks for."""
        return dict(self._parameters)

    def set_params(self, **parameters: Any) -> "RatingModel":
        """Change some of the constructor's arguments, and forget what was learned."""
        self.__dict__ = RatingModel(**self._parameters | parameters).__dict__
        return self

    @property
    def expected(self) -> Scores:
        return self.scores[PROCEDURE]

    @property
    def beats_baseline(self) -> bool:
        return self.name != BASELINE and BASELINE in self.scores and self.expected.rmse < self.scores[BASELINE].rmse

    @property
    def has_skill(self) -> bool:
        return bool(self.description["skill"])

    @property
    def formula(self) -> str | None:
        formula: str | None = self.description.get("formula")
        return formula

    @property
    def direction(self) -> str:
        """ "rising" if a higher rating means more annoyance, and "falling" if it means less."""
        return str(self.description.get("direction", self._direction))

    def columns_in(self, row: Row | None = None) -> tuple[str, ...]:
        """The terms to learn from: those chosen, or else the default ones, as far as a table's `row` has them."""
        usual = DEFAULT_COLUMNS + ECMA_COLUMNS if self.ecma else DEFAULT_COLUMNS
        if self._chosen:
            return tuple(dict.fromkeys(self._chosen + ECMA_COLUMNS if self.ecma else self._chosen))
        if row is not None and not (usual := tuple(column for column in usual if has_column(row, column))):
            raise EarfulError(f"The table has none of {', '.join(DEFAULT_COLUMNS)}. Name its features.")
        return usual

    def needs_to_learn(self, by_segment: bool = False) -> Needs:
        """What `fit` has to know of audio. To be asked before long work, since it also checks for missing extras."""
        learners = [LEARNERS[name] for name in self.models]
        for learner in learners:
            for module, extra in learner.extras.items():
                need(module, "Learning this model", extra)
        columns = tuple(dict.fromkeys([*self.columns_in(), *LINES.values()]))
        needs_classic = by_segment or any(learner.classic for learner in learners)
        return Needs(columns, needs_classic, self.ecma, samples=not all(learner.quick for learner in learners))

    def needs_to_rate(self) -> Needs:
        """What `predict` has to know of audio."""
        return Needs(tuple(self.learner.columns), self.learner.classic, self.ecma, samples=not self.learner.quick)

    def fit(
        self,
        sounds: Sounds,
        ratings: npt.ArrayLike,
        groups: npt.ArrayLike | None = None,
        *,
        noise: float | None = None,
        by_segment: bool = False,
        progress: Callable[[float, float], None] = lambda done, total: None,
    ) -> "RatingModel":
        """Learn the ratings, and find by cross-validation how well that will do on the next sound.

        Parameters
        ----------
        sounds : list or pandas.DataFrame
            At least five recordings from `earful.read`, or pairs of pascals and sample rate. Or rows of features,
            such as those of `earful.analyze`, where rows with the same "file" are one sound.
        ratings : array_like
            The panel's mean for each sound.
        groups : array_like, optional
            Sounds with equal groups, such as excerpts of one recording, stay on one side of every split.
        noise : float, optional
            The standard error of those means, which is `Panel.ceiling_rmse`. No interval promises less.
        by_segment : bool
            Also score the train paper's optimistic protocol.
        progress : callable
            Told how many folds are done, and of how many.

        Returns
        -------
        RatingModel
            The model itself.
        """
        training, columns = self._training_set(sounds, by_segment)
        means = np.asarray(ratings, np.float64)
        labels = np.arange(len(training)) if groups is None else np.asarray(groups).astype(str)
        self._check_training_set(training, means, labels)
        numbers = np.unique(labels, return_inverse=True)[1]
        items = [Item(sound, group) for sound, group in zip(training, numbers.tolist(), strict=True)]
        options = Options(columns, self._direction, self.seed, self.epochs, self.patience)
        lines = [name for name, column in LINES.items() if all(column in sound.values for sound in training)]
        if missing := [LINES[name] for name in self.models if name in LINES and name not in lines]:
            raise EarfulError(f"The table of features has no {missing[0]}.")
        learners = {name: LEARNERS[name] for name in (*self.models, *lines)} | {MEAN: Mean}
        makers = {name: partial(learner, self.scale, options) for name, learner in learners.items()}
        # One model that was asked for is kept, whatever the yardsticks do.
        candidates = self.models if len(self.models) == 1 else list(dict.fromkeys([*self.models, *lines[:1]]))
        validation = Validation(makers, candidates, items, means, self.scale, progress)
        (self.scores, self.name), self.folds = validation.by_recording(), validation.folds
        self.segment_scores = validation.by_segment(self.seed) if by_segment else None
        self.epochs_run = validation.epochs.get(self.name, ())
        self.learner = makers[self.name]()
        self.learner.fit(items, means)

        skill = clearly_better(self.expected, self.scores[MEAN], numbers)
        quantile = float(scipy.special.stdtrit(numbers.max(), (1 + COVERAGE) / 2))
        rates = [sound.sample_rate for sound in training if sound.sample_rate]
        self.description = {
            "model": self.name,
            "scale": [self.scale.low, self.scale.high],
            "ecma": self.ecma,
            "sounds": len(training),
            "binaural": training[0].channels == 2 and (self.learner.needs_two_ears or self.name == "bayesian"),
            "lowest_rate_hz": min(_FULL_BAND_RATE_HZ, *rates) if rates else 0,
            "ranges": _ranges([self._checked_values(sound, interaural=True) for sound in training]),
            "headings": self.headings,
            "key": None,
            "not_measured": unmeasurable(self.learner.columns),
            "rmse": self.expected.rmse,
            "interval": quantile * max(self.expected.rmse, noise or 0),
            "skill": skill,
            "simulated": False,
            **self._explained(items, options, skill),
            "state": self.learner.state,
        }
        return self

    def _training_set(self, sounds: Sounds, by_segment: bool) -> tuple[list[Sound], tuple[str, ...]]:
        """The sounds, and the terms to learn from."""
        audio, tables = audio_or_rows(sounds, self.headings)
        if tables:
            columns = self.columns_in(next(iter(tables.values()))[0])
            training = sounds_of_rows(tables, columns)
        else:
            needs = self.needs_to_learn(by_segment)
            training = [sound if _is_from_table(sound) else described(sound, needs) for sound in audio]
            columns = self.columns_in(training[0].values if training else None)
        if any(map(_is_from_table, training)) and (by_segment or any(LEARNERS[name].classic for name in self.models)):
            raise EarfulError(f"A table of features serves the models {DEFAULT}, {' and '.join(LINES)}, by recording.")
        return training, columns

    def _check_training_set(self, sounds: Sequence[Sound], ratings: Array, groups: Array) -> None:
        if not ratings.shape == groups.shape == (len(sounds),):
            raise EarfulError(f"Give one rating, and one group if any, for each of the {len(sounds)} sounds.")
        if len(set(groups)) < _FEWEST_GROUPS:
            raise EarfulError(f"Learning needs at least {_FEWEST_GROUPS} recordings or groups, not {len(set(groups))}.")
        if not ((self.scale.low <= ratings) & (ratings <= self.scale.high)).all():
            raise EarfulError(f"A rating is off the scale of {self.scale}. State the scale.")
        for name in (name for name in self.models if LEARNERS[name].classic):
            if len({sound.channels for sound in sounds}) > 1:
                raise SignalError(
                    f"For {name}, sounds must be all mono or all binaural. Use --channels 1, or {DEFAULT}."
                )
            if LEARNERS[name].needs_two_ears and sounds[0].channels == 1:
                raise SignalError(f"The sounds are mono, and {name} is a binaural model.")

    def _explained(self, items: Sequence[Item], options: Options, skill: bool) -> dict[str, Any]:
        """Sets `drivers`, and gives the formula. Any model without one is approximated by the default model."""
        equation, own = self.learner, self.learner.predict(items)
        if not isinstance(equation, Psychoacoustic):
            (equation := Psychoacoustic(self.scale, options)).fit(items, own)
        self.drivers = equation.drivers(items) if skill else []
        exact = self.learner.formula()
        return {
            "direction": "rising" if equation.state["direction"] > 0 else "falling",
            "formula": exact or equation.formula(),
            "formula_columns": list((self.learner if exact else equation).columns),
            "formula_rmse": 0.0 if exact else float(np.sqrt(np.mean((equation.predict(items) - own) ** 2))),
        }

    def predict(self, sounds: Sounds) -> Rated:
        """Rate sounds as the panel would.

        Parameters
        ----------
        sounds : list or pandas.DataFrame
            As for `fit`. Audio may be mono or binaural, and lasts from 0.5 s to 10 minutes.

        Returns
        -------
        Rated
            Each sound's rating, 90 % interval, class and flags.
        """
        if not self.description:
            raise EarfulError("The model has learned nothing yet. Call fit first.")
        audio, tables = audio_or_rows(sounds, self.description["headings"])
        needs = self.needs_to_rate()
        if tables and needs.classic:
            raise EarfulError(f"The model {self.name} rates audio, and no table of features.")
        ratings, reaches, flags, unlike, features = [], [], [], [], []
        for sound in sounds_of_rows(tables, self.learner.columns) or (described(sound, needs) for sound in audio):
            if self.description["binaural"] and sound.channels == 1:
                raise SignalError(f"The sound is mono, and the model is binaural. The model {DEFAULT} rates both.")
            item = [Item(sound)]
            ratings.append(self.learner.predict(item)[0])
            reaches.append(self._reach(item))
            unlike.append(self._unlike(sound))
            is_narrower = sound.sample_rate is not None and sound.sample_rate < self.description["lowest_rate_hz"]
            raised = {NO_SKILL: not self.has_skill, UNLIKE: bool(unlike[-1]), NARROWER: is_narrower}
            flags.append((*sound.flags, *(flag for flag, holds in raised.items() if holds)))
            features.append({column: sound.values[column] for column in self.learner.columns})
        rating = np.array(ratings)
        low, high = np.clip([rating - reaches, rating + reaches], self.scale.low, self.scale.high)
        return Rated(rating, low, high, [ICBEN[c] for c in self.scale.classes(rating)], flags, unlike, features)

    def _reach(self, item: Sequence[Item]) -> float:
        """Half the width of the interval.

        Far from the sounds that it learned from, a model may doubt itself more than its held-out errors say. Both are
        estimates, and always taking the larger would cover too much, so the interval then goes half the way.
        """
        held_out = self.description["interval"]
        own = scipy.special.ndtri((1 + COVERAGE) / 2) * self.learner.deviation(item)[0]
        return float(max(held_out, (held_out + own) / 2))

    def _checked_values(self, sound: Sound, interaural: bool) -> dict[str, float]:
        """The features whose range is watched."""
        if sound.classic is None or not self.learner.classic:
            return {column: sound.values[column] for column in self.learner.columns}
        return {classic.FEATURES[place]: sound.classic.whole[place] for place in sound.classic.features(interaural)}

    def _unlike(self, sound: Sound) -> tuple[str, ...]:
        outside = []
        for name, value in self._checked_values(sound, self.description["binaural"]).items():
            low, high = self.description["ranges"][name]
            noticeable = (
                classic.NOTICEABLE[name] if self.learner.classic else KNOWN[name].noticeable if name in KNOWN else 0
            )
            margin = _RANGE_MARGIN * (high - low) + noticeable
            if not low - margin <= value <= high + margin:
                outside.append(name)
        return tuple(outside)

    def summary(self) -> dict[str, Any]:
        """The outcome of `fit`, as JSON."""

        def scored(scores: dict[str, Scores]) -> dict[str, dict[str, float]]:
            return {name: {"rmse": s.rmse, "r": s.r, "accuracy": s.accuracy} for name, s in scores.items()}

        told = ("model", "skill", "rmse", "interval", "direction", "formula", "formula_rmse", "simulated")
        summary = {key: self.description[key] for key in told} | {
            "beats_baseline": self.beats_baseline,
            "drivers": [vars(driver) for driver in self.drivers],
            "by_recording": scored(self.scores),
        }
        if self.segment_scores:
            summary["by_segment_optimistic"] = scored(self.segment_scores)
        if self.epochs_run:
            summary["epochs"] = list(self.epochs_run)
        return summary

    def save(self, path: PathName) -> None:
        """Write the model as JSON or, for a CNN, as ONNX with that JSON inside. `earful.rating.load` opens it."""
        if not self.description:
            raise EarfulError("The model has learned nothing yet. Call fit first.")
        if self.learner.onnx is not None:
            onnx_file.save(self.learner.onnx, Path(path), KIND, FORMAT, self.description)
            return
        content = {"kind": KIND, "format": FORMAT, "version": __version__} | self.description
        with replacing(Path(path)) as draft:
            draft.write_text(json.dumps(content, indent=1), "ascii")


def _ranges(sounds: Sequence[Mapping[str, float]]) -> dict[str, list[float]]:
    return {name: [min(sound[name] for sound in sounds), max(sound[name] for sound in sounds)] for name in sounds[0]}


def _is_from_table(sound: object) -> TypeGuard[Sound]:
    return isinstance(sound, Sound) and sound.sample_rate is None
