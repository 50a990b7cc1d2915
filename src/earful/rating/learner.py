"""What every kind of model has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from earful.jury.ratings import Scale
from earful.rating.classic import Classic
from earful.rating.features import Sound
from earful.support.kernels import Array


@dataclass(frozen=True)
class Item:
    """A whole sound, or one second of it. Items of one `group` are not independent."""

    sound: Sound
    group: int = 0
    second: int | None = None

    @property
    def values(self) -> dict[str, float]:
        return self.sound.values if self.second is None else self.classic.values_by_second[self.second]

    @property
    def classic(self) -> Classic:
        assert self.sound.classic is not None
        return self.sound.classic

    @property
    def features(self) -> Array:
        return self.classic.whole if self.second is None else np.asarray(self.classic.seconds[self.second])

    @property
    def seconds(self) -> slice:
        return slice(None) if self.second is None else slice(self.second, self.second + 1)


@dataclass(frozen=True)
class Options:
    """The user's choices. `columns` and `direction` are for the default model, `epochs` and `patience` for CNNs."""

    columns: tuple[str, ...] = ()
    direction: str = "auto"
    seed: int = 0
    epochs: int | None = None
    patience: int | None = None


class Learner(ABC):
    """`state` is all that was learned, as JSON. A network's weights are in `onnx` beside it."""

    #: Whether it takes the classic features, in place of columns of `analyze`.
    classic: ClassVar[bool] = False
    needs_two_ears: ClassVar[bool] = False
    #: Whether it can be fitted the hundreds of times that leaving out each recording, nested, takes.
    quick: ClassVar[bool] = True
    #: The modules that `fit` imports, and the extra that installs each.
    extras: ClassVar[dict[str, str]] = {}

    def __init__(self, scale: Scale, options: Options) -> None:
        self.scale, self.options = scale, options
        #: Whether the fit only serves to choose among candidates, so that a rougher one will do.
        self.on_trial = False
        self.state: dict[str, Any] = {}
        self.onnx: Any = None
        self.session: Any = None

    @abstractmethod
    def fit(self, items: Sequence[Item], ratings: Array) -> None: ...

    @abstractmethod
    def predict(self, items: Sequence[Item]) -> Array:
        """Ratings within the scale."""

    @property
    def columns(self) -> Sequence[str]:
        """The columns of `analyze` that it rates by, once it is fitted."""
        return []

    def predict_classes(self, items: Sequence[Item]) -> tuple[Array, Array]:
        """The ratings, and the class of each."""
        ratings = self.predict(items)
        return ratings, self.scale.classes(ratings)

    def deviation(self, items: Sequence[Item]) -> Array:
        """How far it expects the panel to be from each rating, if it has an opinion of its own."""
        return np.zeros(len(items))

    def formula(self) -> str | None:
        """The rating as a spreadsheet's formula, if it is that simple."""
        return None

    def _bounded(self, ratings: Array) -> Array:
        return np.clip(ratings, self.scale.low, self.scale.high)

    def _bounded_formula(self, formula: str) -> str:
        return f"=MEDIAN({self.scale.low:g}, {self.scale.high:g}, {formula})"


def rounded(value: float, digits: int = 4) -> float:
    """To the significant digits that a formula prints."""
    return float(f"{value:.{digits}g}")
