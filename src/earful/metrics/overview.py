"""A recording of any length, condensed to what a plot can show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from earful.audio.recording import Recording
from earful.metrics.annoyance import PARTS
from earful.metrics.catalog import default_metrics, settings_for
from earful.metrics.levels import decibels
from earful.metrics.log_spectra import (
    LOG_SPECTROGRAM,
    SPECTROGRAM_SPACING_HZ,
    SPECTRUM_STEPS,
    highest_lines,
    log_edges_hz,
)
from earful.metrics.measurement import Sound, samples_of
from earful.metrics.moments import STEP_S, Events, find_moments
from earful.metrics.narrowband import NARROWBAND
from earful.metrics.tones.prominence import TONES, find_tones
from earful.metrics.tones.ratios import Tone
from earful.stream.driver import Driver
from earful.stream.intervals import Summary, Window
from earful.stream.meter import SAME_TIME_S, Frames
from earful.stream.metric import Quantity
from earful.stream.rows import Row, RowMaker
from earful.stream.settings import Settings
from earful.stream.stitching import summarize_signal
from earful.support.kernels import Array, kernel

_COLUMNS = 480
_SHORTEST_COLUMN_S = 0.01
_SPECTROGRAM_COLUMNS = 240
_MOST_STEPS = 100_000  # Beyond three hours, events are sought in longer steps.
_MAP_STEP_BARK = 0.5


@dataclass(frozen=True, eq=False)
class Overview:
    """A recording condensed to the curves, maps and events that the plots and the report draw.

    Attributes
    ----------
    rows
        Each channel's row for the whole recording, as from `earful.analyze`.
    time
        At most 480 points in time. Curves and maps are means around these points, and NaN where nothing was recorded.
    curves
        Arrays of shape (channels, time), under "laeq", "annoyance" and the name of each metric.
    maps
        Specific patterns of shape (channels, time, bark), in steps of half a Bark.
    quantities
        The label and the unit of each curve and map.
    moments
        The five most annoying events, the worst first. Each has its `onset_s` and `duration_s`, and the means of its
        worst second, which begins at `start_s`. A steady sound has none.
    events
        Counts all the events.
    spectra
        Levels in dB on a logarithmic frequency axis: "narrowband", of shape (channels, frequency) at "frequency_hz",
        and "spectrogram", of shape (channels, time, frequency) over the same range.
    tones
        The tones of all channels.

    Examples
    --------
    >>> earful.overview(noise(60, 2), 48000).curves["loudness"].shape
    (1, 200)
    """

    rows: list[Row] = field(repr=False)
    time: Array = field(repr=False)
    curves: dict[str, Array] = field(repr=False)
    maps: dict[str, Array] = field(repr=False)
    moments: list[Row] = field(repr=False)
    quantities: dict[str, Quantity] = field(repr=False)
    spectra: dict[str, Array] = field(repr=False)
    tones: list[Tone] = field(repr=False)
    events: Events = field(repr=False)
    sample_rate: int = field(repr=False)


def for_overview(settings: Settings) -> Settings:
    """Add to the settings what an overview is made of."""
    names = [metric.name for metric in settings.metrics if metric.model]
    metrics = settings_for([*names, *default_metrics(settings.every or settings.every_rpm), NARROWBAND.name]).metrics
    return replace(settings, metrics=(*metrics, LOG_SPECTROGRAM), specific=True)


@lru_cache(maxsize=8)  # Every file of a batch asks.
def of_whole(settings: Settings) -> Settings:
    """Give the settings of an overview's rows. They are for the whole recording, even if its table has intervals."""
    return replace(settings, metrics=(*settings.metrics, TONES), every=None, every_rpm=None)


def drawn_quantities(settings: Settings) -> dict[str, Quantity]:
    """List by name what an overview with these settings has curves of."""
    return {metric.quantity.name: metric.quantity for metric in settings.running.values() if metric.quantity}


class _Means:
    """Sums of frames in `count` columns of `width_s` from `begin_s` on. Later frames join the last column."""

    def __init__(self, begin_s: float, width_s: float, count: int, channels: int) -> None:
        self.begin_s, self.width_s, self.shape = begin_s, width_s, (channels, count)
        self._sums: dict[Any, Array] = {}
        self._counts: dict[Any, Array] = {}

    def add(self, key: Any, channel: int, time: Array, values: Array) -> None:
        if key not in self._sums:
            self._sums[key], self._counts[key] = np.zeros(self.shape + values.shape[1:]), np.zeros(self.shape)
        sums = self._sums[key][channel].reshape(self.shape[1], -1)
        rows = np.ascontiguousarray(values).reshape(len(values), -1)
        _add_to_columns(time - self.begin_s + SAME_TIME_S, rows, self.width_s, sums, self._counts[key][channel])

    def __contains__(self, key: Any) -> bool:
        return key in self._sums

    @property
    def empty(self) -> Array:
        """Which columns have no frame of any series."""
        return np.asarray(sum(counts[0] for counts in self._counts.values()) == 0)

    def merge(self, other: "_Means") -> None:
        for key, sums in other._sums.items():
            self._sums[key] = self._sums.get(key, 0) + sums
            self._counts[key] = self._counts.get(key, 0) + other._counts[key]

    def curves(self, key: Any, fallback: Array | float = 0.0) -> Array:
        """Give the means, with straight lines across columns that have no frame."""
        means = self.means(key, fallback)
        if key not in self or self._counts[key].all():
            return np.array(means)
        columns, filled = np.arange(self.shape[1]), np.flatnonzero(self._counts[key][0])
        return np.array([np.interp(columns, filled, channel[filled]) for channel in means])

    def means(self, key: Any, fallback: Array | float = 0.0) -> Array:
        """A column without a frame takes the nearest that has one."""
        if key not in self._sums:
            return np.broadcast_to(np.reshape(fallback, (-1, 1)), self.shape)
        sums, counts = self._sums[key], self._counts[key]
        if not counts.all():
            filled = np.flatnonzero(counts[0])
            nearest = filled[np.searchsorted((filled[:-1] + filled[1:]) / 2, np.arange(self.shape[1]))]
            sums, counts = sums[:, nearest], counts[:, nearest]
        return np.asarray(sums / (counts if sums.ndim == 2 else counts[:, :, None]))


@kernel
def _add_to_columns(time: Array, values: Array, width_s: float, sums: Array, counts: Array) -> None:
    """Add each frame to the column in which it lies, or to the last."""
    for frame in range(len(time)):
        column = min(int(time[frame] / width_s), len(counts) - 1)
        counts[column] += 1
        for n in range(values.shape[1]):
            sums[column, n] += values[frame, n]


class OverviewMaker:
    """Observes the part `window` of an analysis that runs from `begin_s` to `end_s`. Parts can be merged."""

    def __init__(self, settings: Settings, channels: int, begin_s: float, end_s: float, window: Window) -> None:
        self._settings, self._window = of_whole(settings), window
        span_s = max(end_s - begin_s, _SHORTEST_COLUMN_S)
        count = min(_COLUMNS, math.floor(span_s / _SHORTEST_COLUMN_S))
        self._columns = _Means(begin_s, span_s / count, count, channels)
        self._seconds = _Means(begin_s, 1.0, max(1, round(span_s)), channels)
        step_s = max(STEP_S, span_s / _MOST_STEPS)
        self._steps = _Means(begin_s, step_s, max(1, round(span_s / step_s)), channels)
        count = max(1, min(_SPECTROGRAM_COLUMNS, math.floor(span_s * 2 * SPECTROGRAM_SPACING_HZ)))
        self._spectrogram = _Means(begin_s, span_s / count, count, channels)

    def observe(self, channel: int, series: Mapping[str, Frames]) -> None:
        for name, metric in self._settings.running.items():
            plotted = metric.plotted(series)
            if metric.quantity and plotted and (frames := self._window.inside(plotted)):
                self._columns.add(name, channel, frames.time, frames.values)
                if any(name == part.name for part in PARTS):
                    self._seconds.add(name, channel, frames.time, frames.values)
                    self._steps.add(name, channel, frames.time, frames.values)
                if metric.quantity.mapped and frames.specific is not None:
                    self._columns.add((name, "map"), channel, frames.time, frames.specific)
        if frames := self._window.inside(series[LOG_SPECTROGRAM.name]):
            self._spectrogram.add(LOG_SPECTROGRAM.name, channel, frames.time, frames.values)

    def merge(self, later: "OverviewMaker") -> None:
        self._columns.merge(later._columns)
        self._seconds.merge(later._seconds)
        self._steps.merge(later._steps)
        self._spectrogram.merge(later._spectrogram)

    def overview(self, whole: Sequence[Summary], numbers: Sequence[int]) -> Overview:
        """Take the summary of all that was observed, and the channels' numbers in their file."""
        metrics = self._settings.running
        # A series can lack frames in the window. The whole has then borrowed one.
        tallied = [name for name in metrics if name in whole[0].tallies and metrics[name].quantity]
        overall = {name: np.array([summary.tallies[name].mean[0] for summary in whole]) for name in tallied}
        means = {name: self._columns.curves(name, overall.get(name, 0.0)) for name in metrics if metrics[name].quantity}
        curves, maps = {}, {}
        for name, metric in metrics.items():
            if quantity := metric.quantity:
                curves[quantity.name] = metric.curve(means)
                if (name, "map") in self._columns and quantity.bark is not None:
                    bands = self._columns.means((name, "map"))
                    per_row = max(1, round(_MAP_STEP_BARK / (quantity.bark[1] - quantity.bark[0])))
                    maps[quantity.name] = np.einsum("ctbr->ctb", bands.reshape(*bands.shape[:2], -1, per_row)) / per_row
        if whole[0].unrecorded_s:
            curves = {name: np.where(self._columns.empty, np.nan, curve) for name, curve in curves.items()}
            maps = {name: np.where(self._columns.empty[:, None], np.nan, bands) for name, bands in maps.items()}
        time = self._columns.begin_s + (np.arange(self._columns.shape[1]) + 0.5) * self._columns.width_s
        steps, seconds = (
            {part.name: grid.means(part.name, overall[part.name]) for part in PARTS}
            for grid in (self._steps, self._seconds)
        )
        recorded = ~self._steps.empty
        moments, events = find_moments(steps, recorded, self._steps.width_s, seconds, self._seconds.begin_s, numbers)
        tones = [
            replace(tone, channel=number)
            for number, summary in zip(numbers, whole, strict=True)
            for tone in find_tones(summary).tones
        ]
        rows, quantities = RowMaker(self._settings).rows(whole), drawn_quantities(self._settings)
        spectra = self._spectra(whole)
        return Overview(rows, time, curves, maps, moments, quantities, spectra, tones, events, whole[0].sample_rate)

    def _spectra(self, whole: Sequence[Summary]) -> dict[str, Array]:
        spectra = {}
        if channels := [lines for summary in whole if (lines := NARROWBAND.lines(summary))]:
            edges_hz = log_edges_hz(whole[0].sample_rate, SPECTRUM_STEPS)
            spectra["frequency_hz"] = np.sqrt(edges_hz[:-1] * edges_hz[1:])
            spectra["narrowband"] = decibels(
                [highest_lines(each.power, each.spacing_hz, edges_hz) for each in channels]
            )
        if LOG_SPECTROGRAM.name in self._spectrogram:
            spectra["spectrogram"] = decibels(self._spectrogram.means(LOG_SPECTROGRAM.name))
            if whole[0].unrecorded_s:
                spectra["spectrogram"][:, self._spectrogram.empty] = np.nan
        return spectra


def overview(
    pressure: Sound,
    sample_rate: float | None = None,
    *,
    tonality: bool = False,
    ecma: bool = False,
    field: str = "free",
    weighting: str = "din",
) -> Overview:
    """Condense a sound to the curves and maps that `earful.plots` draws.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals of shape (samples,) or (samples, channels).
    sample_rate : float, optional
        In hertz. A recording brings its own.
    tonality, ecma : bool
        Whether to add Aures tonality, and the metrics of ECMA-418-2.
    field : {"free", "diffuse"}
        The sound field in which the microphone stood.
    weighting : {"din", "aures", "bismarck"}
        The weighting of sharpness. "din" is that of DIN 45692.

    Returns
    -------
    Overview
        With at most 480 points in time, however long the sound is.

    Examples
    --------
    >>> overview = earful.overview(noise(60, 2), 48000)
    >>> list(overview.maps)
    ['loudness', 'roughness']
    """
    further = [name for name, wanted in (("tonality", tonality), ("ecma", ecma)) if wanted]
    settings = for_overview(settings_for([*default_metrics(None), *further], field=field, weighting=weighting))
    signal, sources = samples_of(pressure, sample_rate)
    maker = OverviewMaker(settings, len(sources), 0.0, len(signal) / sources[0].sample_rate, Window())
    gaps = pressure.gaps if isinstance(pressure, Recording) else ()
    start = partial(Driver, settings, sources, observers=[maker])
    whole = summarize_signal(start, Window(), signal, sources[0].sample_rate, gaps)
    return maker.overview(whole, range(1, len(sources) + 1))
