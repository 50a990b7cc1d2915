"""Third-octave spectra from the ISO 532-1 filter bank, and the articulation index that follows from them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from earful.hearing.filterbank import CENTRE_HZ, NOMINAL_HZ, FilterBank
from earful.metrics.health import HEALTH, SILENT
from earful.metrics.levels import decibels, level_cells
from earful.metrics.measurement import Measurement, Sound
from earful.stream.intervals import Summary
from earful.stream.meter import Framer, Frames, Meter, Source
from earful.stream.metric import ALL_FIELDS, Column, Findings, Flag, Metric, Quantity
from earful.stream.results import Axes, Measured, PerChannel, Single, draw_channels, per_channel
from earful.stream.settings import Settings
from earful.support.errors import SignalError
from earful.support.kernels import Array

#: The series of band powers once the filters have rung in.
SETTLED_BANDS = "settled_bands"
SETTLING_S = 0.2

_HOP = 48
_BAND_COLUMNS = [f"lzeq_{hz:g}hz_db".replace(".", "_") for hz in NOMINAL_HZ]
_UPPER_EDGE_HZ = CENTRE_HZ * 10 ** (1 / 20)

# The car industry's table for the bands from 200 Hz to 6.3 kHz: the unweighted level that masks speech fully,
# 30 dB above the one that masks nothing, and each band's share in per cent.
_SPEECH_BANDS = slice(9, 25)
_MASKING_DB = np.array([64, 69, 71, 73, 75, 75, 75, 74, 72, 70, 67, 65, 63, 60, 56, 51])
_SPEECH_SHARE = np.array([1, 2, 3.25, 4.25, 4.5, 5.25, 6.5, 7.25, 8.5, 11.5, 11, 9.5, 9, 7.75, 6.25, 2.5])
ARTICULATION_RATE_HZ = 2 * float(_UPPER_EDGE_HZ[_SPEECH_BANDS][-1])
_INDEX = Quantity("articulation_index", "articulation index", "AI", "%")
_INDEX_COLUMN = Column(
    _INDEX.column(), "AI", "%", 1, shown=True, description="100 % if the noise masks no speech, 0 % if it masks all"
)
LOW_RATE = Flag("low_sample_rate", "The sample rate is too low for the articulation index.", place=4)


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(Measured):
    """A third-octave spectrum.

    Attributes
    ----------
    frequency_hz
        The nominal centre of each band.
    values
        The unweighted equivalent levels in dB, of shape (bands,) or (bands, channels).

    Examples
    --------
    >>> earful.third_octave(tone(1000, 60), 48000)
    <level by ISO 532-1 third octaves: 28 bands from 25 to 12500 Hz, the highest 60.0 dB at 1000 Hz>
    """

    frequency_hz: Array
    values: Array

    @property
    def tonal(self) -> Array:
        """Whether each band holds a tone by the survey test of ISO 1996-2. It misses a tone on a band's edge."""
        return survey_tones(self.values)

    def _words(self) -> str:
        frequency_hz = self.frequency_hz
        peak_hz = frequency_hz[np.unravel_index(self.values.argmax(), self.values.shape)[0]]
        bands = f"{len(frequency_hz)} bands from {frequency_hz[0]:g} to {frequency_hz[-1]:g} Hz"
        return f"level by {self.model}: {bands}, the highest {self.values.max():.1f} dB at {peak_hz:g} Hz"

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return {"frequency_hz": self.frequency_hz}, {self.quantity.column(): self.values}

    def _draw(self, ax: Axes) -> None:
        draw_channels(ax, self.frequency_hz, self.values, "Frequency in Hz", self._axis_label)
        ax.set_xscale("log")


def third_octave(pressure: Sound, sample_rate: float | None = None, *, skip: float = 0.0) -> Spectrum:
    """Compute the unweighted third-octave levels from 25 Hz to 12.5 kHz.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals of shape (samples,) or (samples, channels).
    sample_rate : float, optional
        In hertz. A recording brings its own.
    skip : float
        The seconds at the start that count in no result.

    Returns
    -------
    Spectrum
        In dB, at the nominal frequencies. Bands that the sample rate cannot hold whole are left out.

    References
    ----------
    ISO 532-1:2017, Methods for calculating loudness, Part 1: Zwicker method.

    Examples
    --------
    >>> spectrum = earful.third_octave(tone(1000, 60), 48000)
    >>> print(spectrum.frequency_hz[spectrum.values.argmax()])
    1000.0
    """
    measured = Measurement(pressure, sample_rate, [SPECTRUM], skip=skip)
    count = bands_within(measured.summaries[0].sample_rate)
    values = np.array([measured.cell(name, empty=-np.inf) for name in _BAND_COLUMNS[:count]])
    return Spectrum(
        Quantity("level", "level", "L", "dB"), SPECTRUM.model, measured.flags, NOMINAL_HZ[:count].copy(), values
    )


def articulation_index(pressure: Sound, sample_rate: float | None = None, *, skip: float = 0.0) -> Single:
    """Compute how much of speech a noise leaves intelligible, by the table method of the car industry.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals of shape (samples,) or (samples, channels).
    sample_rate : float, optional
        In hertz. A recording brings its own.
    skip : float
        The seconds at the start that count in no result.

    Returns
    -------
    Single
        In per cent. It needs a sample rate of 14.2 kHz.

    Examples
    --------
    >>> round(earful.articulation_index(noise(20), 48000).value)
    100
    """
    measured = Measurement(pressure, sample_rate, [ARTICULATION], skip=skip)
    if LOW_RATE.name in measured.flags:
        rate = measured.summaries[0].sample_rate
        raise SignalError(f"The sample rate is {rate} Hz; the articulation index needs {ARTICULATION_RATE_HZ:.0f} Hz.")
    return Single(_INDEX, ARTICULATION.model, measured.flags, measured.cell(_INDEX_COLUMN.name))


class BandsMetric(Metric):
    """The band powers, which several metrics share."""

    name = "bands"

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [BandMeter()]


BANDS = BandsMetric()


class SpectrumMetric(Metric):
    name, other_names, model = "spectrum", ("third_octave",), "ISO 532-1 third octaves"
    description = "The level in each third octave"
    needs, fields = (HEALTH, BANDS), ALL_FIELDS

    def columns(self, settings: Settings) -> list[Column]:
        shown = settings.models.keys() <= {"levels", self.name}  # Beside other metrics there is no room for them.
        description = "The unweighted equivalent level of the third octave"
        return [
            Column(name, f"{hz:g}", "Hz, dB", 1, shown=shown, place=1, description=description)
            for name, hz in zip(_BAND_COLUMNS, NOMINAL_HZ, strict=True)
        ]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        if SILENT not in found.flags:
            powers = summary.tallies[BANDS.name].mean[: bands_within(summary.sample_rate)]
            found.cells.update(zip(_BAND_COLUMNS, level_cells(powers), strict=False))

    def whole_table(self, summary: Summary) -> dict[str, Array]:
        count = bands_within(summary.sample_rate)
        return {"frequency_hz": NOMINAL_HZ[:count], "level_db": decibels(summary.tallies[BANDS.name].mean[:count])}


class ArticulationMetric(Metric):
    name, other_names, model = "articulation", ("articulation_index",), "vehicle articulation index"
    description = "How well speech can be understood in this noise"
    needs, flags = (BANDS,), (LOW_RATE,)

    def columns(self, settings: Settings) -> list[Column]:
        return [_INDEX_COLUMN]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        if summary.sample_rate < ARTICULATION_RATE_HZ:
            found.flags.add(LOW_RATE)
        else:
            found.cells[_INDEX_COLUMN.name] = band_articulation(decibels(summary.tallies[BANDS.name].mean))


SPECTRUM, ARTICULATION = SpectrumMetric(), ArticulationMetric()


def band_articulation(levels_db: Array) -> PerChannel:
    """From unweighted levels that start at the 25 Hz band, along the first axis."""
    audible = np.clip((_MASKING_DB - levels_db[_SPEECH_BANDS].T) / 30, 0, 1)
    return per_channel((audible * _SPEECH_SHARE).sum(axis=-1))


def survey_tones(levels_db: Array) -> Array:
    """Mark the bands that exceed both neighbours by 15 dB up to 125 Hz, by 8 dB up to 400 Hz, and by 5 dB above."""
    inner_hz, tonal = NOMINAL_HZ[1 : len(levels_db) - 1], np.zeros(levels_db.shape, bool)
    needed_db = np.select([inner_hz <= 125, inner_hz <= 400], [15, 8], 5)
    tonal[1:-1] = ((levels_db[1:-1].T - needed_db) >= np.maximum(levels_db[:-2], levels_db[2:]).T).T
    return tonal & np.isfinite(levels_db)


def bands_within(sample_rate: int) -> int:
    return int(_UPPER_EDGE_HZ.searchsorted(sample_rate / 2))


class BandMeter(Meter):
    """The mean square of each band in each millisecond."""

    title = "third-octave levels"
    shortest_s = delay_s = 0.001
    settles = True

    def __init__(self) -> None:
        self._framer = Framer(_HOP, _HOP)
        self._bank = FilterBank(_HOP, smooth=False)

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        time, frames = self._framer.push(samples)
        powers = Frames(time, self._bank.push(frames.ravel()))
        return {BANDS.name: powers, SETTLED_BANDS: replace(powers.since(SETTLING_S), lendable=False)}
