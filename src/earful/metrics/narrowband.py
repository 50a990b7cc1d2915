"""Spectra in hertz: the narrow-band spectrum of a whole sound, and the spectrogram."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from earful.audio.checks import valid_choice
from earful.hearing.lines import HANN_BANDWIDTH, Segments, line_powers
from earful.metrics.levels import WEIGHTINGS, decibels, weighting_gain
from earful.metrics.measurement import Measurement, Sound
from earful.metrics.tones.bands import HIGHEST_HZ
from earful.metrics.tones.steadiness import band_powers
from earful.stream.intervals import Summary
from earful.stream.meter import Form, Frames, Meter, Source
from earful.stream.metric import Metric
from earful.stream.results import Result, draw_channels
from earful.stream.settings import Settings
from earful.support.errors import EarfulError, SignalError
from earful.support.kernels import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A sound that is shorter than a segment is taken as one segment, down to this length.
SHORTEST_S = 0.1
#: Plots of spectra start at this frequency, and span this many decibels.
PLOTTED_FROM_HZ, PLOTTED_RANGE_DB = 20.0, 80.0

_RESOLUTIONS_HZ = (0.1, 1000.0)
# The names of the series, each followed by the length of its segments.
_POWERS, _BAND_SQUARES = "narrowband_", "band_squares_"
# A short sound is cut to whole hundredths of a second, so that a file with many gaps has few different lengths.
_SHORT_STEPS_PER_S = 100


class NarrowbandMeter(Meter):
    """A frame is the power of each line in one segment."""

    title = "narrow-band spectra"
    shortest_s = 0.0  # Too short a sound has no frame, and still gets its other metrics.
    delay_s = 0.5
    cost_ms = 0.4
    takes = Form.RAW

    def __init__(self, sample_rate: int, spacing_hz: float) -> None:
        self._sample_rate = sample_rate
        self._segments = Segments(sample_rate, spacing_hz)

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        time, powers = self._segments.push(samples)
        series = self._series(self._segments.length, time, powers)
        held, step = self._segments.held, self._sample_rate // _SHORT_STEPS_PER_S
        if last and not self._segments.count and len(held) >= int(SHORTEST_S * self._sample_rate):
            length = len(held) // step * step
            middle_s = np.array([length / 2 / self._sample_rate])
            series |= self._series(length, middle_s, line_powers(held, np.zeros(1, np.int64), length))
        return series

    def _series(self, length: int, time: Array, powers: Array) -> dict[str, Frames]:
        """Spectra with other lines must not be summed, so each length of segment has series of its own."""
        squares = band_powers(powers, self._sample_rate / length) ** 2
        series = {f"{_POWERS}{length}": powers, f"{_BAND_SQUARES}{length}": squares}
        return {name: Frames(time, values, lendable=False) for name, values in series.items()}


@dataclass(frozen=True)
class Lines:
    """A mean of `averages` segments' spectra: the `power` in Pa² of lines from 0 Hz up, `spacing_hz` apart."""

    power: Array
    spacing_hz: float
    averages: int
    #: The mean squares of the segments' `band_powers`, from which the steadiness of the sound follows.
    band_squares: Array

    @property
    def frequency_hz(self) -> Array:
        return np.arange(len(self.power)) * self.spacing_hz


class NarrowbandMetric(Metric):
    name = "narrowband"
    description = "The mean spectrum in lines of 1 Hz, written by --series"
    model = "Welch's method, Hann window"
    lead_in_s = lead_out_s = 1

    def __init__(self, resolution_hz: float = 1.0) -> None:
        self._resolution_hz = resolution_hz

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [NarrowbandMeter(source.sample_rate, self._resolution_hz)]

    def lines(self, summary: Summary) -> Lines | None:
        """Give the mean spectrum of an interval, unless the sound is too short to have one."""
        lengths = [int(name.removeprefix(_POWERS)) for name in summary.tallies if name.startswith(_POWERS)]
        if not (length := max(lengths, default=0)):
            return None
        powers, squares = summary.tallies[f"{_POWERS}{length}"], summary.tallies[f"{_BAND_SQUARES}{length}"]
        return Lines(powers.mean, summary.sample_rate / length, powers.count, squares.mean)

    def whole_table(self, summary: Summary) -> dict[str, Array]:
        lines = self.lines(summary) or Lines(np.zeros(1), 1.0, 0, np.zeros(0))
        return {"frequency_hz": lines.frequency_hz[1:], "level_db": decibels(lines.power[1:])}


class SpectrogramMeter(Meter):
    """A frame is the power in one segment of each line above 0 Hz, up to 20 kHz."""

    title = "a spectrogram"
    shortest_s = 0.0
    delay_s = 0.05
    cost_ms = 0.3
    takes = Form.RAW

    def __init__(self, sample_rate: int, spacing_hz: float) -> None:
        self._segments = Segments(sample_rate, spacing_hz)
        self._lines = slice(1, 1 + len(_spectrogram_hz(sample_rate, spacing_hz)))

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        time, powers = self._segments.push(samples)
        return {SPECTROGRAM.name: Frames(time, powers[:, self._lines].copy(), lendable=False)}


class SpectrogramMetric(Metric):
    name = "spectrogram"
    description = "The spectrum over time, written by --series"
    model = "Hann window"
    only_by_name = True
    lead_in_s = lead_out_s = 1

    def __init__(self, resolution_hz: float = 10.0) -> None:
        self.resolution_hz = resolution_hz

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [SpectrogramMeter(source.sample_rate, self.resolution_hz)]

    def series_table(self, series: Mapping[str, Frames], begin_s: float) -> dict[str, Array]:
        frames = series[self.name]
        levels_db = decibels(frames.values).T
        columns = {f"level_{line * self.resolution_hz:g}hz_db": level for line, level in enumerate(levels_db, 1)}
        return {"time_s": frames.time} | columns


NARROWBAND, SPECTROGRAM = NarrowbandMetric(), SpectrogramMetric()


@dataclass(frozen=True, eq=False, repr=False)
class Narrowband(Result):
    """A narrow-band spectrum.

    Attributes
    ----------
    frequency_hz, resolution_hz
        The frequency of each line, and the spacing of the lines.
    values
        The levels in dB, of shape (lines,) or (lines, channels). Silence is −inf.
    """

    frequency_hz: Array
    values: Array
    resolution_hz: float
    weighting: str
    unit: str
    flags: tuple[str, ...]

    def _words(self) -> str:
        highest = np.unravel_index(self.values.argmax(), self.values.shape)
        peak = f"highest {self.values[highest]:.1f} {self.unit} at {self.frequency_hz[highest[0]]:.6g} Hz"
        return f"narrow-band spectrum: {len(self.frequency_hz)} lines {self.resolution_hz:.3g} Hz apart, {peak}"

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return {"frequency_hz": self.frequency_hz}, {"level_db": self.values}

    def _draw(self, ax: "Axes") -> None:
        shown = self.frequency_hz >= PLOTTED_FROM_HZ
        label = f"{self.weighting}-weighted level in {self.unit}"
        draw_channels(ax, self.frequency_hz[shown], self.values[shown], "Frequency in Hz", label)
        top_db = _top_db(self.values[shown])
        ax.set(xscale="log", ylim=(max(ax.get_ylim()[0], top_db - 1.25 * PLOTTED_RANGE_DB), top_db + 5))


@dataclass(frozen=True, eq=False, repr=False)
class Spectrogram(Result):
    """A narrow-band spectrum over time.

    Attributes
    ----------
    time, frequency_hz
        The middle of each segment in seconds, and the frequency of each line.
    values
        The levels in dB, of shape (time, lines) or (time, lines, channels).
    """

    time: Array
    frequency_hz: Array
    values: Array
    resolution_hz: float
    weighting: str
    unit: str
    flags: tuple[str, ...]

    def _words(self) -> str:
        return (
            f"spectrogram: {len(self.time)} frames of {len(self.frequency_hz)} lines {self.resolution_hz:.3g} Hz apart"
        )

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        time, frequency_hz = np.meshgrid(self.time, self.frequency_hz, indexing="ij")
        return {"time_s": time.ravel(), "frequency_hz": frequency_hz.ravel()}, {"level_db": self.values}

    def _draw(self, ax: "Axes") -> None:
        """Several channels are drawn as one, with the highest level of any."""
        levels_db = self.values if self.values.ndim == 2 else self.values.max(axis=-1)
        top_db = _top_db(levels_db)
        bottom_db = top_db - PLOTTED_RANGE_DB
        shown = np.maximum(levels_db.T, bottom_db)
        mesh = ax.pcolormesh(self.time, self.frequency_hz, shown, cmap="magma", vmin=bottom_db, vmax=top_db)
        mesh.set_rasterized(True)
        ax.set(xlabel="Time in s", ylabel="Frequency in Hz", yscale="log", ylim=(PLOTTED_FROM_HZ, None))
        ax.figure.colorbar(mesh, ax=ax, label=f"{self.weighting}-weighted level in {self.unit}")


def narrowband(
    pressure: Sound,
    sample_rate: float | None = None,
    *,
    resolution_hz: float = 1.0,
    weighting: str = "Z",
    scaling: str = "power",
    skip: float = 0.0,
) -> Narrowband:
    """Compute the narrow-band spectrum: the mean over Hann-windowed segments that overlap by half.

    Parameters
    ----------
    pressure : Recording, or array of shape (samples,) or (samples, channels)
        In pascals, and at least 0.1 s long.
    sample_rate : float
        In hertz, for an array.
    resolution_hz : float
        The spacing of the lines. A segment lasts its reciprocal; a shorter sound is one segment, with wider spacing.
    weighting : {"Z", "A", "C"}
        The frequency weighting.
    scaling : {"power", "tone", "density"}
        With "power", the lines of any band sum to that band's level, and a sine's highest line is 1.8 to 3.2 dB below
        its level. With "tone", a sine that falls on a line has its own level there. "density" is in dB per hertz.
    skip : float
        Seconds to leave out at the start.

    Returns
    -------
    Narrowband
        With `frequency_hz` and `values` in dB re 20 µPa, from the first line above 0 Hz to half the sample rate.

    Examples
    --------
    >>> earful.narrowband(tone(1250, 60, 2), 48000, scaling="tone")
    <narrow-band spectrum: 24000 lines 1 Hz apart, highest 60.0 dB at 1250 Hz>
    """
    metric = NarrowbandMetric(_valid_resolution(resolution_hz))
    measurement = Measurement(pressure, sample_rate, [metric], skip=skip)
    channels = [required_lines(metric, summary) for summary in measurement.summaries]
    frequency_hz, spacing_hz = channels[0].frequency_hz[1:], channels[0].spacing_hz
    factor, unit = _scale(frequency_hz, spacing_hz, weighting, scaling)
    values = decibels(measurement.stack([lines.power[1:] * factor for lines in channels]))
    return Narrowband(frequency_hz, values, spacing_hz, weighting.upper(), unit, measurement.flags)


def spectrogram(
    pressure: Sound,
    sample_rate: float | None = None,
    *,
    resolution_hz: float = 10.0,
    weighting: str = "Z",
    scaling: str = "power",
    skip: float = 0.0,
) -> Spectrogram:
    """Compute the spectrum up to 20 kHz of each Hann-windowed segment. The segments overlap by half.

    Parameters
    ----------
    pressure, sample_rate, resolution_hz, weighting, scaling, skip
        As for `narrowband`. The sound must hold one segment, which lasts 1 / `resolution_hz`.

    Returns
    -------
    Spectrogram
        With `time`, the middle of each segment, `frequency_hz`, and `values` in dB re 20 µPa.

    Examples
    --------
    >>> earful.spectrogram(tone(1250, 60, 2), 48000)
    <spectrogram: 39 frames of 2000 lines 10 Hz apart>
    """
    metric = SpectrogramMetric(_valid_resolution(resolution_hz))
    measurement = Measurement(pressure, sample_rate, [metric], [metric.name], skip=skip)
    frames = measurement.frames(metric.name)
    frequency_hz = _spectrogram_hz(measurement.summaries[0].sample_rate, resolution_hz)
    spacing_hz = float(frequency_hz[0])
    factor, unit = _scale(frequency_hz, spacing_hz, weighting, scaling)
    values = decibels(frames.values * (factor if frames.values.ndim == 2 else factor[:, None]))
    return Spectrogram(frames.time, frequency_hz, values, spacing_hz, weighting.upper(), unit, measurement.flags)


def required_lines(metric: NarrowbandMetric, summary: Summary) -> Lines:
    """Give the mean spectrum for an array function, which has nothing to return without one."""
    if not (lines := metric.lines(summary)):
        duration_s = summary.end_s - summary.start_s
        raise SignalError(f"The signal lasts {duration_s:.6g} s, too short for a spectrum, which needs {SHORTEST_S} s.")
    return lines


def _spectrogram_hz(sample_rate: int, resolution_hz: float) -> Array:
    length = round(sample_rate / resolution_hz)
    return np.arange(1, min(length // 2, round(HIGHEST_HZ / resolution_hz)) + 1) * (sample_rate / length)


def _valid_resolution(resolution_hz: Any) -> float:
    finest, coarsest = _RESOLUTIONS_HZ
    if not (isinstance(resolution_hz, Real) and finest <= float(resolution_hz) <= coarsest):
        raise EarfulError(f"resolution_hz lies from {finest:g} to {coarsest:g} Hz, not at {resolution_hz!r}.")
    return float(resolution_hz)


def _scale(frequency_hz: Array, spacing_hz: float, weighting: str, scaling: str) -> tuple[Array, str]:
    """Give the factor for the power of each line, and the unit of the level that results."""
    scalings = {"power": (1.0, "dB"), "tone": (HANN_BANDWIDTH, "dB"), "density": (1 / spacing_hz, "dB/Hz")}
    factor, unit = scalings[valid_choice("scaling", scaling, scalings)]
    gain = weighting_gain(valid_choice("frequency weighting", weighting.upper(), WEIGHTINGS), frequency_hz)
    return factor * gain**2, unit


def _top_db(levels_db: Array) -> float:
    return float(levels_db.max(initial=0.0))
