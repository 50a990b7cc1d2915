"""Tries treatments on one sound with the exact models, and says what each would gain."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from earful.audio.checks import valid_choice
from earful.audio.recording import Recording
from earful.diagnosis.continuation import continued
from earful.diagnosis.treatments import Treatment, treat_continued
from earful.metrics.annoyance import ANNOYANCES
from earful.metrics.checks.bandwidth import NARROW_BAND, ULTRASOUND
from earful.metrics.levels import LEVELS
from earful.metrics.measurement import Measurement
from earful.support.kernels import Array
from earful.support.threads import run_all

_BLOCK_S = 4.0  # A treated sound is measured as it is made, so much at a time.
# These speak of the recorder. A treatment that makes the spectrum look like theirs is no fault.
_OF_BANDWIDTH = (NARROW_BAND.name, ULTRASOUND.name)

#: Told how many trials are done, and how many are known of so far.
Progress = Callable[[float, float], None]


class PanelModel(Protocol):
    """What is needed of a model that `earful learn` wrote."""

    def predict(self, sounds: Sequence[Recording]) -> Any: ...


@dataclass(frozen=True)
class Measure:
    """What treatments are ranked by: a column of `earful analyze`, or the `rating` of a `panel`."""

    column: str
    title: str
    panel: PanelModel | None = None
    #: 1 if a higher value is worse, and −1 if it is better.
    sign: int = 1
    #: For a rating, the length of its scale. A scale has no true zero, so changes are per cent of this.
    span: float | None = None

    @staticmethod
    def of(model: str | Any) -> "Measure":
        """Make the measure of "zwicker", "di", "more" or a `RatingModel`."""
        if isinstance(model, str):
            name = valid_choice("annoyance model", model.lower(), ANNOYANCES)
            return Measure(ANNOYANCES[name].name, "annoyance" if name == "zwicker" else f"{name.title()} annoyance")
        sign = -1 if model.direction == "falling" else 1
        return Measure("rating", "rating", model, sign, model.scale.high - model.scale.low)


@dataclass(frozen=True)
class Trial:
    """A sound after some `treatments`. Of several channels, each figure is the highest.

    Attributes
    ----------
    annoyance
        By Zwicker, from the 5 % values.
    value
        What the treatments are ranked by, which is the annoyance unless another model was chosen.
    """

    treatments: tuple[Treatment, ...]
    annoyance: float
    value: float
    laeq_db: float
    flags: tuple[str, ...]


class Trials:
    """Each set of treatments is tried once, however often it is asked for."""

    def __init__(self, recording: Recording, measure: Measure, field: str, weighting: str, progress: Progress) -> None:
        self.recording, self.measure, self._progress = recording, measure, progress
        self._options: dict[str, Any] = {"field": field, "weighting": weighting}
        ranked_by = [metric for metric in ANNOYANCES.values() if metric.name == measure.column]
        self._metrics = [LEVELS, ANNOYANCES["zwicker"], *ranked_by]
        signal = recording.pressure.reshape(len(recording.pressure), -1)
        size = round(_BLOCK_S * recording.sample_rate)
        blocks = (signal[start : start + size] for start in range(0, len(signal), size))
        self._continued = list(continued(blocks, recording.sample_rate))
        self._done: dict[frozenset[Treatment], Trial] = {}
        self.untreated = self._done[frozenset()] = self._measured((), recording, None)

    def run(self, sets: Sequence[Sequence[Treatment]]) -> list[Trial]:
        """Try each set of treatments, on all cores."""
        new = {
            frozenset(treatments): tuple(treatments) for treatments in sets if frozenset(treatments) not in self._done
        }
        run_all([partial(self._try, treatments, len(self._done) + len(new)) for treatments in new.values()])
        return [replace(self._done[frozenset(treatments)], treatments=tuple(treatments)) for treatments in sets]

    def badness(self, trial: Trial) -> float:
        """A key by which the better trial comes first."""
        return self.measure.sign * trial.value

    def _try(self, treatments: tuple[Treatment, ...], total: int) -> None:
        blocks = treat_continued(self._continued, self.recording.sample_rate, treatments)
        # The treated sound has met no recorder, but all that was wrong with the recording is still wrong with it.
        unclipped: list[tuple[float, float] | None] = [None] * len(self.recording.channels)
        treated = replace(self.recording, flags=self.untreated.flags, clipping_pa=unclipped)
        if self.measure.panel:  # It needs the whole sound at once.
            treated = replace(treated, pressure=np.concatenate(list(blocks)).reshape(treated.pressure.shape))
        self._done[frozenset(treatments)] = self._measured(treatments, treated, None if self.measure.panel else blocks)
        self._progress(len(self._done), total)

    def _measured(self, treatments: tuple[Treatment, ...], sound: Recording, blocks: Iterator[Array] | None) -> Trial:
        measurement = Measurement(sound, None, self._metrics, blocks=blocks, **self._options)
        annoyance, laeq_db = (float(np.max(measurement.cell(name, -np.inf))) for name in ("annoyance", "laeq_db"))
        flags = measurement.flags
        if self.measure.panel:
            rated = self.measure.panel.predict([sound])
            value, flags = float(rated.rating[0]), tuple(dict.fromkeys([*flags, *rated.flags[0]]))
        else:
            value = float(np.max(measurement.cell(self.measure.column, -np.inf)))
        if treatments:
            flags = tuple(flag for flag in flags if flag in sound.flags or flag not in _OF_BANDWIDTH)
        return Trial(treatments, annoyance, value, laeq_db, flags)
