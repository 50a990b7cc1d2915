"""Cross-validation of the candidates, and of the choice among them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.special

from earful.jury.ratings import Scale
from earful.rating.learner import Item, Learner
from earful.support.kernels import Array
from earful.support.tasks import on_processes

BASELINE, MEAN = "level", "mean"
#: The name under which the whole procedure, with the choice made inside each fold, is scored.
PROCEDURE = "choice among these"

_MOST_SINGLE_FOLDS, _SLOW_FOLDS, _INNER_FOLDS, _SEGMENT_SPLITS = 30, 5, 5, 5
# To be clearly better, an error must be this much smaller, and as unlikely as this to be so by chance.
_CLEAR_RATIO, _CLEAR_CHANCE = 0.95, 0.1

Makers = Mapping[str, Callable[[], Learner]]


@dataclass(frozen=True, eq=False)
class Scores:
    """Held-out predictions. `sound` is each one's place among the sounds."""

    sound: Array
    rated: Array
    predicted: Array
    rated_class: Array
    predicted_class: Array

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean((self.predicted - self.rated) ** 2)))

    @property
    def r(self) -> float:
        return (
            float(np.corrcoef(self.rated, self.predicted)[0, 1])
            if np.ptp(self.predicted) and np.ptp(self.rated)
            else 0.0
        )

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.rated_class == self.predicted_class))

    @property
    def confusion(self) -> Array:
        """Rated classes down, predicted ones across."""
        return np.bincount(5 * self.rated_class + self.predicted_class, minlength=25).reshape(5, 5)


def clearly_better(scores: Scores, other: Scores, groups: Array) -> bool:
    """Whether held-out errors are smaller than the other's, by a one-sided paired t-test over the numbered groups."""
    gains = np.bincount(groups, (other.predicted - other.rated) ** 2 - (scores.predicted - scores.rated) ** 2)
    doubt = scipy.special.stdtrit(len(gains) - 1, 1 - _CLEAR_CHANCE) * gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > doubt and scores.rmse < _CLEAR_RATIO * other.rmse)


def grouped_folds(groups: Array, ratings: Array, count: int) -> list[Array]:
    """Each fold's held-out sounds. Groups are dealt out in the order of their ratings, so each fold spans the scale."""
    _, group_of = np.unique(groups, return_inverse=True)
    order = np.argsort(np.bincount(group_of, ratings) / np.bincount(group_of), kind="stable")
    fold_of = (np.argsort(order) % count)[group_of]
    return [fold_of == fold for fold in np.unique(fold_of)]


class Validation:
    """Recordings, or groups, stay on one side of every split. `advance` is told after each outer fold."""

    def __init__(
        self,
        makers: Makers,
        candidates: Sequence[str],
        items: Sequence[Item],
        ratings: Array,
        scale: Scale,
        advance: Callable[[float, float], None],
    ) -> None:
        self._makers, self._candidates, self._items, self._ratings = makers, candidates, items, ratings
        self._groups, self._scale, self._advance = np.array([item.group for item in items]), scale, advance
        #: For each CNN, how many epochs each of its fits in a fold ran.
        self.epochs: dict[str, list[int]] = {}
        self._quick, count = all(make().quick for make in makers.values()), len(set(self._groups))
        self.folds = min(count, (count if count <= _MOST_SINGLE_FOLDS else 10) if self._quick else _SLOW_FOLDS)

    def __getstate__(self) -> dict[str, object]:
        """A worker process fits folds, and leaves the progress bar behind."""
        return vars(self) | {"_advance": None}

    def by_recording(self) -> tuple[dict[str, Scores], str]:
        """The scores of each model and of the procedure; and the candidate that it chooses."""
        everything = np.arange(len(self._ratings))
        results = {name: np.zeros((2, len(everything))) for name in [*self._makers, PROCEDURE]}
        folds = grouped_folds(self._groups, self._ratings, self.folds)
        each = (on_processes if self._quick else map)(self._fold, folds)  # PyTorch has threads of its own.
        for done, (held, predictions) in enumerate(zip(folds, each, strict=True), 1):
            for name, predicted in predictions.items():
                results[name][:, held] = predicted
            self._advance(done, self.folds)
        classes = self._scale.classes(self._ratings)
        scores = {
            name: Scores(everything, self._ratings, r[0], classes, r[1].astype(int)) for name, r in results.items()
        }
        return scores, self._choice(everything)

    def by_segment(self, seed: int) -> dict[str, Scores]:
        """The paper's protocol: five times, a fifth of each class's seconds is held out at random."""
        sound = np.repeat(np.arange(len(self._items)), [len(item.classic.seconds) for item in self._items])
        items = [replace(whole, second=n) for whole in self._items for n in range(len(whole.classic.seconds))]
        ratings, classes = self._ratings[sound], self._scale.classes(self._ratings[sound])
        results: dict[str, list[Array]] = {name: [] for name in self._makers}
        held: list[Array] = []
        for training, testing in _stratified(classes, seed):
            for name, make in self._makers.items():
                (learner := make()).fit([items[i] for i in training], ratings[training])
                self._count_epochs(name, learner)
                results[name].append(np.array(learner.predict_classes([items[i] for i in testing])))
            held.append(testing)
            self._advance(len(held), _SEGMENT_SPLITS)
        index, joined = np.concatenate(held), {name: np.hstack(parts) for name, parts in results.items()}
        return {
            name: Scores(sound[index], ratings[index], r[0], classes[index], r[1].astype(int))
            for name, r in joined.items()
        }

    def _fold(self, held: Array) -> dict[str, Any]:
        training, testing = np.flatnonzero(~held), np.flatnonzero(held)
        predictions: dict[str, Any] = {}
        for name, make in self._makers.items():
            learner = make()
            predictions[name] = self._held_out(learner, training, testing)
            self._count_epochs(name, learner)
        return predictions | {PROCEDURE: predictions[self._choice(training)]}

    def _count_epochs(self, name: str, learner: Learner) -> None:
        if history := learner.state.get("history"):
            self.epochs.setdefault(name, []).append(len(history))

    def _held_out(self, learner: Learner, training: Array, testing: Array) -> tuple[Array, Array]:
        learner.fit([self._items[i] for i in training], self._ratings[training])
        return learner.predict_classes([self._items[i] for i in testing])

    def _choice(self, training: Array) -> str:
        """The candidate with the least error in a cross-validation of `training` alone."""
        if len(self._candidates) == 1:
            return self._candidates[0]
        errors = np.zeros((len(self._candidates), len(training)))
        for held in grouped_folds(self._groups[training], self._ratings[training], _INNER_FOLDS):
            for error, name in zip(errors, self._candidates, strict=True):
                (learner := self._makers[name]()).on_trial = True
                error[held] = (
                    self._held_out(learner, training[~held], training[held])[0] - self._ratings[training[held]]
                )
        return self._candidates[int((errors**2).sum(axis=1).argmin())]


def _stratified(classes: Array, seed: int) -> Iterator[tuple[Array, Array]]:
    rng = np.random.default_rng(seed)
    for _ in range(_SEGMENT_SPLITS):
        members = [rng.permutation(np.flatnonzero(classes == c)) for c in np.unique(classes)]
        testing = np.concatenate([chosen[: max(1, round(len(chosen) / 5))] for chosen in members])
        yield np.setdiff1d(np.arange(len(classes)), testing), testing
