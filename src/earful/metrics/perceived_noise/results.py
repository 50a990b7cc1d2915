"""The array functions for EPNL, and what they return."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from earful.audio.checks import valid_choice
from earful.metrics.measurement import Measurement, Sound
from earful.metrics.perceived_noise import records
from earful.metrics.perceived_noise.event import event_of
from earful.metrics.perceived_noise.metrics import BY_AIRCRAFT, INCOMPLETE, LAG_S, LOW_RATE
from earful.metrics.perceived_noise.records import LOWEST_RATE_HZ, NOMINAL_HZ, RECORD_S
from earful.stream.results import Axes, Curve, PerChannel, brief, per_channel
from earful.support.errors import SignalError
from earful.support.kernels import Array

_HIGHEST_LEVEL_DB = 220


@dataclass(frozen=True, eq=False, repr=False)
class Flyover(Curve):
    """The effective perceived noise level of an event, and the records that it is made of.

    Attributes
    ----------
    value
        EPNL in EPNdB, as measured. Silence is −inf.
    time, values
        Each record's time in seconds, and its tone-corrected level PNLT in TPNdB.
    pnl, tone_correction, tone_hz
        Each record's perceived noise level in PNdB, what its strongest tone adds, and the band of that tone or 0.
    pnltm, bandsharing
        The highest PNLT with the adjustment for a tone between two bands, and that adjustment.
    duration_correction
        What the length of the event adds to `pnltm` to give `value`.
    start_s, end_s
        The times of the first and the last record that count.

    Examples
    --------
    >>> earful.epnl(tone(1000, 70, 5), 48000)
    <EPNL by ICAO Annex 16, aeroplanes: 74.5 EPNdB, PNLTM 78.2 TPNdB; incomplete_event>
    """

    value: PerChannel
    pnl: Array
    tone_correction: Array
    tone_hz: Array
    pnltm: PerChannel
    bandsharing: PerChannel
    start_s: PerChannel
    end_s: PerChannel

    @property
    def duration_correction(self) -> PerChannel:
        with np.errstate(invalid="ignore"):
            return self.value - self.pnltm

    def _words(self) -> str:
        return f"EPNL by {self.model}: {brief(self.value)} EPNdB, PNLTM {brief(self.pnltm)} TPNdB"

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return {"time_s": self.time}, {"pnl_db": self.pnl, "pnlt_db": self.values, "tone_hz": self.tone_hz}

    def _draw(self, ax: Axes) -> None:
        super()._draw(ax)
        limits_s = np.column_stack([self.start_s, self.end_s])
        for line, (start_s, end_s) in zip(ax.lines[-len(limits_s) :], limits_s, strict=True):
            ax.axvspan(start_s, end_s, color=line.get_color(), alpha=0.12, linewidth=0)


def epnl(
    pressure: Sound, sample_rate: float | None = None, *, aircraft: str = "aeroplane", skip: float = 0.0
) -> Flyover:
    """Compute the effective perceived noise level of one flyover, as measured.

    It is no certification level, which needs a prescribed microphone and a reference atmosphere and flight path.
    Several flyovers in one sound merge into one event.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals of shape (samples,) or (samples, channels).
    sample_rate : float, optional
        In hertz, at least 24,000. A recording brings its own.
    aircraft : {"aeroplane", "helicopter"}
        Tones are sought from 80 Hz for aeroplanes, and from 50 Hz for helicopters and tilt-rotors.
    skip : float
        The seconds at the start that count in no result.

    Returns
    -------
    Flyover
        In EPNdB. It has the flag "incomplete_event" unless the level falls by 10 dB on both sides of its maximum.

    References
    ----------
    ICAO Annex 16, Volume I, Appendix 2; 14 CFR Part 36, Appendix A.

    Examples
    --------
    >>> flyover = earful.epnl(noise(80, 20) * np.hanning(960000) ** 2, 48000)
    >>> round(flyover.value), flyover.flags
    (87, ())
    """
    metric = BY_AIRCRAFT[valid_choice("aircraft", aircraft, BY_AIRCRAFT)]
    measured = Measurement(pressure, sample_rate, [metric], [aircraft], skip=skip)
    if LOW_RATE.name in measured.flags:
        raise SignalError(f"The sample rate is {measured.summaries[0].sample_rate} Hz; EPNL needs {LOWEST_RATE_HZ} Hz.")
    frames = measured.frames(aircraft)
    return _flyover(aircraft, frames.time - LAG_S, frames.values, measured.flags)


def epnl_from_levels(levels_db: npt.ArrayLike, *, aircraft: str = "aeroplane") -> Flyover:
    """Compute the effective perceived noise level from third-octave levels every 0.5 s.

    Parameters
    ----------
    levels_db : array
        (records, 24) unweighted levels from 50 Hz to 10 kHz, which already have the Slow time weighting. For the
        perceived noise level of one spectrum, give its 24 levels and read `pnl`.
    aircraft : {"aeroplane", "helicopter"}
        As for `epnl`.

    Returns
    -------
    Flyover
        In EPNdB. Its times count from the first record.

    References
    ----------
    ICAO Annex 16, Volume I, Appendix 2; 14 CFR Part 36, Appendix A.

    Examples
    --------
    >>> print(earful.epnl_from_levels([60] * 24).pnl.round(1))
    [85.5]
    """
    first_band = records.FIRST_BAND[valid_choice("aircraft", aircraft, BY_AIRCRAFT)]
    levels = np.atleast_2d(np.asarray(levels_db, np.float64))
    if levels.shape[1:] != NOMINAL_HZ.shape or not len(levels):
        raise SignalError(f"The levels have shape {levels.shape}; give (records, 24), from 50 Hz to 10 kHz.")
    if not ((levels < _HIGHEST_LEVEL_DB).all() and np.isfinite(levels[:, first_band:]).all()):
        raise SignalError(f"Give a finite level in dB for every band from {NOMINAL_HZ[first_band]:g} Hz up.")
    time, rated = RECORD_S * np.arange(len(levels)), records.rated(levels, aircraft, np.ones(len(levels)))
    event, whole = event_of(time, rated)
    return _flyover(aircraft, time, rated, () if whole or event.epnl_db == -math.inf else (INCOMPLETE.name,))


def _flyover(aircraft: str, time: Array, rated: Array, flags: tuple[str, ...]) -> Flyover:
    """Take rated records, which may have channels as a third axis."""
    events = [event_of(time, channel)[0] for channel in np.moveaxis(np.atleast_3d(rated), -1, 0)]

    def of_channels(values: list[float]) -> PerChannel:
        return per_channel(np.reshape(values, rated.shape[2:]))

    return Flyover(
        BY_AIRCRAFT[aircraft].quantity,
        BY_AIRCRAFT[aircraft].model,
        flags,
        time,
        values=records.tone_corrected_level(rated),
        value=of_channels([event.epnl_db for event in events]),
        pnl=records.perceived_noise_level(rated[:, records.NOISINESS]),
        tone_correction=rated[:, records.CORRECTION],
        tone_hz=rated[:, records.TONE_HZ],
        pnltm=of_channels([event.pnltm_db for event in events]),
        bandsharing=of_channels([event.bandsharing_db for event in events]),
        start_s=of_channels([time[event.first] for event in events]),
        end_s=of_channels([time[event.last] for event in events]),
    )
