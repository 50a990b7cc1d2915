"""Ranks treatments of a sound by what they gain."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from earful.audio.recording import Recording
from earful.diagnosis.candidates import band_cuts, tone_cuts
from earful.diagnosis.order_gain import order_cuts
from earful.diagnosis.target import DEEPEST_DB, Route, find_route
from earful.diagnosis.treatments import GAINS_DB, Treatment
from earful.diagnosis.trials import Measure, Progress, Trial, Trials
from earful.metrics.measurement import Sound, samples_of
from earful.metrics.tones.prominence import Tones, tones
from earful.rotation.orders import speed_during
from earful.rotation.speed import Speed
from earful.stream.metric import Column
from earful.stream.results import Result, capitalized
from earful.stream.rows import Row
from earful.support.errors import EarfulError, SignalError
from earful.support.extras import need
from earful.support.kernels import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The longest sound on which treatments are tried. `earful advise` chooses a part of a longer one.
LONGEST_S = 600
DEFAULT_GAIN_DB = -6.0

#: The columns of `Advice.rows`. Of the three that follow `annoyance`, rows have only the one that they are ranked by.
COLUMNS = (
    Column("treatment", "treatment", kind=str),
    Column("low_hz", "from", "Hz"),
    Column("high_hz", "to", "Hz"),
    Column("frequency_hz", "tone", "Hz"),
    Column("order", "order"),
    Column("gain_db", "gain", "dB"),
    Column("annoyance", "annoyance"),
    *(Column(name, name) for name in ("annoyance_di", "annoyance_more", "rating")),
    Column("change_percent", "change", "%"),
    Column("laeq_db", "LAeq", "dB"),
    Column("laeq_change_db", "change of LAeq", "dB"),
    Column("ranked_by", "ranked by", kind=str),
    Column("before", "before"),
    Column("step", "step", kind=int),
    Column("options", "options of earful filter", kind=str),
    Column("flags", "flags", kind=str),
)


@dataclass(frozen=True, eq=False, repr=False)
class Advice(Result):
    """The result of `advise`: how much each treatment would lower the annoyance.

    Attributes
    ----------
    untreated : Trial
        The sound as it is, with its `annoyance`, `value` and `laeq_db`.
    ranking : list of Trial
        The sound after each treatment alone, the best first.
    route : Route or None
        The way to the target, if one was given.
    tones : Tones
        The tones of the untreated sound.
    """

    measure: Measure
    untreated: Trial
    ranking: list[Trial]
    route: Route | None
    tones: Tones
    flags: tuple[str, ...]

    @property
    def best(self) -> tuple[Treatment, ...]:
        """The treatments that reach the target. If there are none, the best single treatment, if it helps."""
        if self.route and self.route.reached:
            return self.route.steps[-1].treatments if self.route.steps else ()
        return self.ranking[0].treatments if self.measure.sign * self.change_percent(self.ranking[0]) < 0 else ()

    def change_percent(self, trial: Trial) -> float:
        """The change of the value, in per cent of the untreated value or, for a rating, of its scale."""
        return 100 * (trial.value - self.untreated.value) / (self.measure.span or self.untreated.value)

    def rows(self) -> list[Row]:
        """The table of `earful advise`: the steps to the target if there are any, and else the ranking."""
        if self.route and self.route.steps:
            return [self._row(trial) | {"step": step} for step, trial in enumerate(self.route.steps, 1)]
        return [self._row(trial) for trial in self.ranking]

    def to_frame(self) -> Any:
        """Give `rows` as a pandas DataFrame."""
        return need("pandas", "A DataFrame", "notebook").DataFrame(self.rows())

    def _row(self, trial: Trial) -> Row:
        latest = trial.treatments[-1]
        other_measures = {"annoyance_di", "annoyance_more", "rating"} - {self.measure.column}
        row: Row = {column.name: None for column in COLUMNS if column.name not in other_measures}
        row |= {"treatment": latest.kind, **latest.cells(), "gain_db": float(latest.gain_db)}
        row |= {"annoyance": trial.annoyance, self.measure.column: trial.value}
        row |= {"change_percent": self.change_percent(trial), "ranked_by": self.measure.column}
        if math.isfinite(trial.laeq_db):
            row |= {"laeq_db": trial.laeq_db, "laeq_change_db": trial.laeq_db - self.untreated.laeq_db}
        # Without the dashes in front, a spreadsheet does not take the cell for a formula.
        options = " ".join(["filter", *(treatment.option for treatment in trial.treatments)])
        return row | {"before": self.untreated.value, "options": options, "flags": ";".join(trial.flags)}

    def _words(self) -> str:
        first = self.ranking[0]
        gain = f"{first.value:.3g} ({self.change_percent(first):+.1f} %)"
        return f"advice: {self.measure.title} {self.untreated.value:.3g}; best is {first.treatments[0]}, to {gain}"

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        rows = self.rows()
        return {}, {name: [row[name] for row in rows] for name in rows[0]}

    def _draw(self, ax: "Axes") -> None:
        labels = [capitalized(str(trial.treatments[0])) for trial in self.ranking]
        ax.barh(labels, [self.change_percent(trial) for trial in self.ranking])
        ax.set(xlabel=f"Change of {self.measure.title} in %", ylim=(len(labels) - 0.5, -0.5))
        ax.tick_params(axis="y", labelsize="x-small")


def advise(
    pressure: Sound,
    sample_rate: float | None = None,
    *,
    model: str | Any = "zwicker",
    target: float | None = None,
    bands: str = "octave",
    gain_db: float = DEFAULT_GAIN_DB,
    field: str = "free",
    weighting: str = "din",
    speed: Speed | float | None = None,
    progress: Progress = lambda done, total: None,
) -> Advice:
    """Try turning down each band and removing each tone, and rank the treatments by what they gain.

    Every trial filters the sound and runs the exact models on the result, so a few seconds of sound suit it best.

    Parameters
    ----------
    pressure : Recording, or array of shape (samples,) or (samples, channels)
        In pascals, of at most 10 minutes. Of several channels, the most annoying counts in each trial.
    sample_rate : float
        In hertz, for an array.
    model : {"zwicker", "di", "more"} or RatingModel
        What the treatments are ranked by.
    target : float, optional
        The annoyance or rating to reach. A small set of treatments is sought for it, with bands up to 20 dB down.
    bands : {"octave", "third"}
        Whether octaves or third octaves are tried.
    gain_db : float
        What each band is changed by. A tone is turned down until it is lost in the noise.
    field, weighting : str
        As for `earful.annoyance`.
    speed : Speed or float, optional
        The speed of a shaft, as for `earful.orders`. Removing each of its strongest orders is then tried too.
    progress : callable
        Called with the number of trials done and the number planned so far.

    Returns
    -------
    Advice

    Examples
    --------
    >>> fan = noise(65, 2, slope_db=-7) + tone(3150, 48, 2)
    >>> advice = earful.advise(fan, 48000)
    >>> advice.best[0].subject
    'the tone at 3,150 Hz'
    >>> quieter = earful.treat(fan, 48000, advice.best)
    """
    if not GAINS_DB[0] <= gain_db < 0:
        raise EarfulError(
            f"Bands are turned down, so the gain lies from {GAINS_DB[0]:g} to below 0 dB, not {gain_db:g}."
        )
    if target is not None and not math.isfinite(target):
        raise EarfulError(f"The target must be a number, not {target}.")
    recording = _as_recording(pressure, sample_rate)
    if recording.duration_s > LONGEST_S:
        raise SignalError(f"The sound lasts {recording.duration_s:.0f} s. Give a part of at most {LONGEST_S} s.")
    if recording.gaps:
        raise SignalError("The recording has gaps, in which nothing was recorded. Read a stretch without one.")
    cuts = band_cuts(bands, gain_db, recording.sample_rate)
    order_removals: list[Treatment] = []
    if speed is not None:
        speed = speed_during(recording, speed, len(recording.pressure), recording.sample_rate)
        recording = replace(recording, flags=(*recording.flags, *speed.flags))
        order_removals += order_cuts(recording, speed)
    trials = Trials(recording, Measure.of(model), field, weighting, progress)
    if not trials.untreated.annoyance > 0:
        raise SignalError("The sound is inaudible, so there is nothing to treat. Check the calibration.")
    found = tones(recording)
    removals = [*order_removals, *tone_cuts(found.tones)]
    ranking = sorted(trials.run([[treatment] for treatment in [*removals, *cuts]]), key=trials.badness)
    route = None
    if target is not None:
        deep_cuts = [cut.with_gain(min(gain_db, -DEEPEST_DB)) for cut in cuts]
        route = find_route(trials, [*removals, *deep_cuts], target)
    return Advice(trials.measure, trials.untreated, ranking, route, found, trials.untreated.flags)


def _as_recording(sound: Sound, sample_rate: float | None) -> Recording:
    signal, sources = samples_of(sound, sample_rate)
    if isinstance(sound, Recording):
        return sound
    count = len(sources)
    return Recording(
        pressure=np.asarray(signal, np.float64).reshape(np.shape(sound)),
        sample_rate=sources[0].sample_rate,
        channels=tuple(range(1, count + 1)),
        names=("",) * count,
        pa_per_unit=(1.0,) * count,
        calibration=("pascals",) * count,
        flags=(),
        clipping_pa=[None] * count,
    )
