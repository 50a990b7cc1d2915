"""Scores a model on the plain segments of recordings that it never saw."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from earful.metrics.annoyance import annoyance, annoyance_from
from earful.support.errors import EarfulError
from earful.support.kernels import Array
from earful.surrogate.dataset import PAPER_RANGE, SEGMENT_RATE_HZ, Example, made_for, read_examples
from earful.surrogate.model import Surrogate

_RANGES = (0, 10, 25, 50, PAPER_RANGE)
_TIMED = 200


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One entry per segment; the times, in milliseconds, are those of an even sample of them."""

    network: str
    by_segment: bool
    exact: Array
    predicted: Array
    fell_back: Array
    category: Array
    recordings: int
    exact_ms: Array
    predicted_ms: Array

    def scores(self, chosen: Array) -> dict[str, float]:
        exact, error = self.exact[chosen], abs(self.predicted - self.exact)[chosen]
        relative = error / np.maximum(exact, 1e-3)
        return {
            "segments": len(exact),
            "rmse": float(np.sqrt(np.mean(error**2))),
            "median_error_percent": float(100 * np.median(relative)),
            "over_10_percent": float(100 * np.mean(relative > 0.1)),
            "fell_back_percent": float(100 * self.fell_back[chosen].mean()),
        }

    def breakdown(self) -> dict[str, dict[str, dict[str, float]]]:
        """Scores overall, by annoyance range, and by kind of sound within the paper's range."""
        within = self.exact <= PAPER_RANGE
        ranges = {
            f"{low:g} to {high:g}": (self.exact <= high) & ((self.exact > low) | (low == 0))
            for low, high in pairwise(_RANGES)
        }
        groups = {
            "overall": {f"up to {PAPER_RANGE}": within, f"above {PAPER_RANGE}": ~within},
            "ranges": ranges,
            "categories": {str(name): within & (self.category == name) for name in np.unique(self.category)},
        }
        return {
            title: {name: self.scores(chosen) for name, chosen in group.items() if chosen.any()}
            for title, group in groups.items()
        }


def evaluate(
    model: Surrogate, folders: Sequence[Path], split: str, levels_db: tuple[float, float] | None
) -> Evaluation:
    """Score `model` on one split. The examples are split as they were for its training."""
    low_db, high_db = levels_db or (-np.inf, np.inf)
    by_segment = model.description["by_segment"]
    parts, fell_back, categories, sources = [], [], [], set()
    predicted: list[float] = []
    timed: list[Example] = []
    stride = 1
    for example in read_examples(folders, [split], ["segment"], by_segment):
        if not low_db <= example.lzeq_db <= high_db:
            continue
        # Only the timed segments keep their samples. Each time there are too many, every other one is dropped.
        if len(predicted) % stride == 0:
            timed.append(example)
        if len(timed) > _TIMED:
            timed, stride = timed[::2], 2 * stride
        prediction = model.predict(example.pressure)
        parts.append(example.parts[0].tolist())
        predicted.append(prediction.annoyance.item())
        fell_back.append(prediction.exact.item())
        categories.append(example.category)
        sources.add(example.source)
    if not predicted:
        raise EarfulError(
            f"The labels hold no plain segment in the {split} split{' at these levels' if levels_db else ''}."
        )
    segments = [example.pressure for example in timed]
    return Evaluation(
        model.network,
        by_segment and any(made_for(folder) != "testing" for folder in folders),
        annoyance_from(*np.array(parts).T),
        np.array(predicted),
        np.array(fell_back),
        np.array(categories),
        len(sources),
        _milliseconds(lambda segment: annoyance(segment, SEGMENT_RATE_HZ, statistic="mean"), segments),
        _milliseconds(model.predict, segments),
    )


def _milliseconds(work: Callable[[Array], object], segments: Sequence[Array]) -> Array:
    """Processor time, so that it is the cost on one core however many share it."""
    work(segments[0])
    times = [time.process_time()]
    for segment in segments:
        work(segment)
        times.append(time.process_time())
    return 1000 * np.diff(times)
