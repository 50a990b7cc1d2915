"""The train paper's three CNNs as learners. They need PyTorch to learn, and only ONNX Runtime to rate."""

from collections.abc import Sequence
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import softmax

from earful.rating.classic import Classic
from earful.rating.learner import Item, Learner
from earful.rating.mfcc import mfcc
from earful.support import onnx_file
from earful.support.kernels import Array

_cepstra: WeakKeyDictionary[Classic, Array] = WeakKeyDictionary()


class BinauralMfccCnn(Learner):
    """It classifies each second. A rating is the classes' mean ratings, weighted by their mean probabilities."""

    classic = needs_two_ears = True
    quick = False
    extras: ClassVar[dict[str, str]] = {"torch": "train", "onnx": "train"}
    ears: ClassVar[int] = 2

    def inputs(self, item: Item) -> Array:
        if item.classic not in _cepstra:
            _cepstra[item.classic] = np.array([mfcc(segment) for segment in item.classic.segments])
        return _cepstra[item.classic][item.seconds, : self.ears]

    def fit(self, items: Sequence[Item], ratings: Array) -> None:
        from earful.rating.networks import trained

        inputs, classes = [self.inputs(item) for item in items], self.scale.classes(ratings)
        labels = np.repeat(classes, [len(seconds) for seconds in inputs])
        self.onnx, history = trained(np.concatenate(inputs), labels, self.options)
        self.session = onnx_file.session(self.onnx)
        middles = np.linspace(self.scale.low, self.scale.high, 11)[1::2]
        means = [ratings[classes == c].mean() if c in classes else middles[c] for c in range(5)]
        self.state = {"class_ratings": np.array(means).tolist(), "history": history}

    def predict(self, items: Sequence[Item]) -> Array:
        return self.predict_classes(items)[0]

    def predict_classes(self, items: Sequence[Item]) -> tuple[Array, Array]:
        logits = (self.session.run(None, {"input": np.ascontiguousarray(self.inputs(item))})[0] for item in items)
        chances = np.array([softmax(seconds, axis=1).mean(axis=0) for seconds in logits])
        return self._bounded(chances @ self.state["class_ratings"]), chances.argmax(axis=1)


class MonauralMfccCnn(BinauralMfccCnn):
    """One branch, on the left ear."""

    needs_two_ears = False
    ears = 1


class TimeSeriesCnn(BinauralMfccCnn):
    def inputs(self, item: Item) -> Array:
        return item.classic.segments[item.seconds]
