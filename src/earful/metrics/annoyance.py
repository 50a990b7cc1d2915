"""Psychoacoustic annoyance by Zwicker (Widmann 1992), Di et al. (2016) and More (2010)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from earful.audio.checks import valid_choice
from earful.metrics.fluctuation import FLUCTUATION
from earful.metrics.loudness import LOUDNESS
from earful.metrics.measurement import Measurement, Sound
from earful.metrics.roughness import ROUGHNESS
from earful.metrics.sharpness import SHARPNESS
from earful.metrics.tonality import TONALITY
from earful.stream.intervals import Summary
from earful.stream.meter import Frames
from earful.stream.metric import PERCENT, Column, Findings, Metric, Quantity, SeriesMetric
from earful.stream.results import Axes, PerChannel, Result, Series, brief, capitalized, draw_bars, per_channel
from earful.stream.settings import Settings
from earful.support.errors import EarfulError
from earful.support.kernels import Array

MODELS = {"zwicker": "Zwicker (Widmann 1992)", "di": "Di et al. 2016", "more": "More 2010"}
#: What every model is made of, in the order of the formula's arguments.
PARTS = (LOUDNESS, SHARPNESS, ROUGHNESS, FLUCTUATION)
_STATISTIC = Column("annoyance_statistic", "statistic", kind=str, place=-1).described(
    "Which values the formula took: `percentile` (N5, S5, R5 and F5) or `mean`"
)


@dataclass(frozen=True, eq=False, repr=False)
class Annoyance(Result):
    """Psychoacoustic annoyance, and the values from which it was computed.

    Attributes
    ----------
    value
        The annoyance.
    loudness, sharpness, roughness, fluctuation_strength, tonality
        The values that went into the formula. `tonality` is None for Zwicker's formula.
    series
        The `Series` of each of those metrics, by name.
    model, statistic
        The formula, and whether it took 5 % values ("percentile") or means.
    flags
        The reasons to doubt the result, such as "clipping".

    Examples
    --------
    >>> earful.annoyance(tone(1000, 40, 3), 48000, statistic="mean")
    <annoyance by Zwicker (Widmann 1992): 0.989, from means>
    """

    value: PerChannel
    loudness: PerChannel
    sharpness: PerChannel
    roughness: PerChannel
    fluctuation_strength: PerChannel
    tonality: PerChannel | None
    model: str
    statistic: str
    flags: tuple[str, ...]
    series: Mapping[str, Series]
    unit: str = "PA"

    @property
    def pair(self) -> float:
        """The value for two ears: that of the more annoyed ear."""
        if np.shape(self.value) != (2,):
            raise EarfulError("A pair value needs a signal of two channels.")
        return float(self.value.max())

    def _words(self) -> str:
        basis = "means" if self.statistic == "mean" else f"{PERCENT} % values"
        return f"annoyance by {MODELS[self.model]}: {brief(self.value)}, from {basis}"

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        metric = ANNOYANCES[self.model]
        names = [part.quantity.column(self.statistic) for part in metric.needs]
        values = self.loudness, self.sharpness, self.roughness, self.fluctuation_strength, self.tonality
        return {}, {metric.name: self.value, **dict(zip(names, values, strict=False))}

    def _draw(self, ax: Axes) -> None:
        shares = contributions(self.loudness, self.sharpness, self.roughness, self.fluctuation_strength)
        draw_bars(ax, shares if self.model == "zwicker" else {"annoyance": self.value}, capitalized(self._words()))


def annoyance(
    pressure: Sound,
    sample_rate: float | None = None,
    *,
    model: str = "zwicker",
    statistic: str = "percentile",
    field: str = "free",
    weighting: str = "din",
    skip: float = 0.0,
    specific: bool = False,
) -> Annoyance:
    """Compute the psychoacoustic annoyance of a whole signal.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals of shape (samples,) or (samples, channels).
    sample_rate : float, optional
        In hertz. A recording brings its own.
    model : {"zwicker", "di", "more"}
        The formula. Those of Di and More add tonality.
    statistic : {"percentile", "mean"}
        What goes into the formula: the value that each metric exceeds for 5 % of the time, or its mean.
    field : {"free", "diffuse"}
        The sound field in which the microphone stood.
    weighting : {"din", "aures", "bismarck"}
        The weighting of sharpness. "din" is that of DIN 45692.
    skip : float
        The seconds at the start that count in no result.
    specific : bool
        Whether to keep the specific pattern of each frame.

    Returns
    -------
    Annoyance
        With the values and series of its parts. A 1 kHz tone of 40 dB has an annoyance of 1.

    References
    ----------
    H. Fastl and E. Zwicker, Psychoacoustics: Facts and Models, 3rd edition, 2007, chapter 16.

    Examples
    --------
    >>> smooth, rough = tone(1000, 60, 3), tone(1000, 60, 3, modulation_hz=70)
    >>> round(earful.annoyance(smooth, 48000).value), round(earful.annoyance(rough, 48000).value)
    (4, 7)
    """
    metric = ANNOYANCES[valid_choice("annoyance model", model, MODELS)]
    options: dict[str, Any] = {
        "statistic": statistic,
        "field": field,
        "weighting": weighting,
        "skip": skip,
        "specific": specific,
    }
    measured = Measurement(pressure, sample_rate, [metric], [part.name for part in metric.needs], **options)
    series = {part.name: measured.series(part) for part in metric.needs}
    n, s, r, f, *tonal = (measured.cell(part.quantity.column(statistic)) for part in metric.needs)
    k = tonal[0] if tonal else None
    return Annoyance(measured.cell(metric.name), n, s, r, f, k, model, statistic, measured.flags, series)


class AnnoyanceMetric(Metric):
    needs: tuple[SeriesMetric, ...]

    def __init__(self, name: str, label: str, formula_name: str) -> None:
        self.name, self._label, self._formula_name = name, label, formula_name
        self.other_names, self.model = (formula_name,), MODELS[formula_name]
        self.description = "Psychoacoustic annoyance, from loudness, sharpness, roughness and fluctuation strength"
        if formula_name != "zwicker":
            self.description = f"Psychoacoustic annoyance by the formula of {label}, which also counts tonality"
        self.needs = PARTS if formula_name == "zwicker" else (*PARTS, TONALITY)
        self.quantity = Quantity(name, label, "PA", "") if formula_name == "zwicker" else None

    def columns(self, settings: Settings) -> list[Column]:
        basis = "of means" if settings.basis == "mean" else f"from {PERCENT} %"
        value = Column(self.name, self._label, basis, shown=True, pair=max, place=-2)
        return [value.described(self.description), _STATISTIC]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        parts = [found.cells[part.quantity.column(settings.basis)] for part in self.needs]
        found.cells[self.name] = annoyance_from(*parts, model=self._formula_name)
        found.cells[_STATISTIC.name] = settings.basis

    def series_table(self, series: Mapping[str, Frames], begin_s: float) -> dict[str, Array]:
        return {}  # Annoyance is made of statistics, and has no frames.

    def plotted(self, series: Mapping[str, Frames]) -> None:
        return None

    def curve(self, means: Mapping[str, Array]) -> Array:
        return np.asarray(annoyance_from(*(means[part.name] for part in PARTS)))


ANNOYANCES = {
    "zwicker": AnnoyanceMetric("annoyance", "annoyance", "zwicker"),
    "di": AnnoyanceMetric("annoyance_di", "Di", "di"),
    "more": AnnoyanceMetric("annoyance_more", "More", "more"),
}


def annoyance_from(
    loudness: npt.ArrayLike,
    sharpness: npt.ArrayLike,
    roughness: npt.ArrayLike,
    fluctuation_strength: npt.ArrayLike,
    tonality: npt.ArrayLike | None = None,
    *,
    model: str = "zwicker",
) -> PerChannel:
    """Apply the formula of annoyance to values that you already have.

    Parameters
    ----------
    loudness, sharpness, roughness, fluctuation_strength : float or array
        In sone, acum, asper and vacil.
    tonality : float or array, optional
        In t.u., for the models that need it.
    model : {"zwicker", "di", "more"}
        The formula. Those of Di and More add tonality.

    Returns
    -------
    float or array
        Annoyance, in the shape to which the arguments broadcast.

    References
    ----------
    H. Fastl and E. Zwicker, Psychoacoustics: Facts and Models, 3rd edition, 2007, chapter 16.

    Examples
    --------
    >>> round(earful.annoyance_from(20, 2.5, 0.3, 0.1), 1)
    26.2
    """
    if valid_choice("annoyance model", model, MODELS) != "zwicker" and tonality is None:
        raise EarfulError(f"The model of {MODELS[model]} needs tonality.")
    parts = [loudness, sharpness, roughness, np.maximum(fluctuation_strength, 0), 0 if tonality is None else tonality]
    n, s, r, f, k = values = np.array(np.broadcast_arrays(*parts), np.float64)
    if not (np.isfinite(values).all() and values.min(initial=0) >= 0):
        raise EarfulError("The parts of annoyance must be finite and not negative.")
    return per_channel(formula(n, s, r, f, k, model))


def formula(n: Array, s: Array, r: Array, f: Array, k: Array | float = 0.0, model: str = "zwicker") -> Array:
    """For parts that are known to be valid."""
    sharp, modulated = squared_terms(n, s, r, f)
    if model == "more":
        tonal = ((1 - np.exp(-0.29 * n)) * (1 - np.exp(-5.49 * k))) ** 2
        total = np.maximum(0, -0.16 + 11.48 * sharp + 0.84 * modulated + 1.25 * tonal)
    else:
        total = sharp + modulated + ((6.41 * k / _positive(n) ** 0.52) ** 2 if model == "di" else 0)
    return np.asarray(n * (1 + np.sqrt(total)))


def squared_terms(loudness: Array, sharpness: Array, roughness: Array, fluctuation: Array) -> tuple[Array, Array]:
    """The squares of the sharpness term and the modulation term, which all three models share."""
    sharp = 0.25 * np.maximum(0, sharpness - 1.75) * np.log10(loudness + 10)
    modulated = 2.18 * (0.4 * fluctuation + 0.6 * roughness) / _positive(loudness) ** 0.4
    return sharp**2, modulated**2


def contributions(loudness: Array, sharpness: Array, roughness: Array, fluctuation: Array) -> dict[str, Array]:
    """Zwicker annoyance as a sum: loudness itself, and the rest shared out as the squares of the two terms."""
    sharp, modulated = squared_terms(loudness, sharpness, roughness, fluctuation)
    scale = loudness / np.sqrt(_positive(sharp + modulated))
    return {"loudness": loudness, "sharpness": scale * sharp, "modulation": scale * modulated}


def _positive(divisor: Array) -> Array:
    """Where a divisor is 0, so is the factor in front of the quotient."""
    return np.where(divisor > 0, divisor, 1)
