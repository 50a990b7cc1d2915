"""Loudness and sharpness of steady sounds, by the stationary method of ISO 532-1:2017."""

from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from earful.audio.checks import REFERENCE_PA, valid_choice
from earful.hearing.filterbank import BANDS as BAND_COUNT
from earful.metrics.checks.bandwidth import NARROW_BAND_CHECK
from earful.metrics.loudness import LOUDNESS, core_loudness, sone_to_phon, spread
from earful.metrics.measurement import Measurement, Sound, warn_of_range
from earful.metrics.sharpness import MODELS, SHARPNESS, pattern_sharpness
from earful.metrics.spectrum import BANDS, SETTLED_BANDS, SETTLING_S
from earful.stream.intervals import Summary
from earful.stream.metric import FIELDS, Column, Findings, Metric
from earful.stream.results import PerChannel, Single, per_channel
from earful.stream.rows import OUT_OF_RANGE
from earful.stream.settings import Settings
from earful.support.errors import SignalError
from earful.support.kernels import Array

MODEL = f"{LOUDNESS.model} stationary"
_COLUMNS = [
    Column("loudness_stationary_sone", "stationary loudness", "sone", shown=True).described(
        "The stationary loudness; empty for the first 0.2 s"
    ),
    Column("loudness_stationary_phon", "stationary loudness level", "phon", 1).described(
        "The stationary loudness as a loudness level"
    ),
    Column("sharpness_stationary_acum", "stationary sharpness", "acum", shown=True).described(
        "The sharpness of the stationary loudness pattern"
    ),
]


@dataclass(frozen=True, eq=False, repr=False)
class StationaryLoudness(Single):
    """The Zwicker loudness of a steady sound.

    Attributes
    ----------
    value, phon
        The loudness in sone, and the loudness level.

    Examples
    --------
    >>> result = earful.stationary_loudness(tone(1000, 60), 48000)
    >>> round(result.phon), round(result.sharpness().value, 1)
    (60, 1.0)
    """

    @property
    def phon(self) -> PerChannel:
        return sone_to_phon(self.value)

    def sharpness(self, weighting: str = "din") -> Single:
        """Compute the sharpness of this pattern in acum, weighted by "din" (DIN 45692), "aures" or "bismarck"."""
        assert self.specific is not None
        model = MODELS[valid_choice("sharpness weighting", weighting, MODELS)]
        patterns = np.ascontiguousarray(np.atleast_2d(self.specific.T), np.float32)
        values, specific = pattern_sharpness(patterns, weighting, specific=True)
        assert specific is not None
        density = specific.T.reshape(self.specific.shape).astype(np.float64)
        return Single(SHARPNESS.quantity, model, self.flags, per_channel(values.reshape(np.shape(self.value))), density)


def stationary_loudness(
    pressure: Sound, sample_rate: float | None = None, *, field: str = "free", skip: float = 0.0
) -> StationaryLoudness:
    """Compute the loudness of a steady sound, from its mean third-octave levels.

    The first 0.2 s never count, since the filters ring in during them. For impacts, use `loudness`.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals of shape (samples,) or (samples, channels).
    sample_rate : float, optional
        In hertz. A recording brings its own.
    field : {"free", "diffuse"}
        The sound field in which the microphone stood.
    skip : float
        The seconds at the start that count in no result.

    Returns
    -------
    StationaryLoudness
        In sone, with its pattern.

    References
    ----------
    ISO 532-1:2017, Methods for calculating loudness, Part 1: Zwicker method.

    Examples
    --------
    >>> round(earful.stationary_loudness(tone(1000, 40), 48000).value, 1)
    1.0
    """
    measured = Measurement(pressure, sample_rate, [STATIONARY], field=field, skip=skip)
    if SETTLED_BANDS not in measured.summaries[0].tallies:
        raise SignalError(f"The signal is too short for stationary loudness, which starts after {SETTLING_S:g} s.")
    powers = measured.stack([summary.tallies[SETTLED_BANDS].mean for summary in measured.summaries])
    return replace(_loudness_of_powers(powers, field), flags=measured.flags)


def stationary_sharpness(
    pressure: Sound, sample_rate: float | None = None, *, weighting: str = "din", field: str = "free", skip: float = 0.0
) -> Single:
    """Compute the sharpness of a steady sound, from the pattern of `stationary_loudness`.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals of shape (samples,) or (samples, channels).
    sample_rate : float, optional
        In hertz. A recording brings its own.
    weighting : {"din", "aures", "bismarck"}
        The weighting of sharpness. "din" is that of DIN 45692.
    field : {"free", "diffuse"}
        The sound field in which the microphone stood.
    skip : float
        The seconds at the start that count in no result.

    Returns
    -------
    Single
        In acum, with its pattern.

    References
    ----------
    DIN 45692:2009, Measurement technique for the simulation of the auditory sensation of sharpness.

    Examples
    --------
    >>> round(earful.stationary_sharpness(noise(60, 2, low_hz=920, high_hz=1080), 48000).value, 1)
    1.0
    """
    return stationary_loudness(pressure, sample_rate, field=field, skip=skip).sharpness(weighting)


def loudness_from_levels(levels_db: npt.ArrayLike, *, field: str = "free") -> StationaryLoudness:
    """Compute stationary loudness from a third-octave spectrum.

    Parameters
    ----------
    levels_db : array
        The 28 unweighted levels from 25 Hz to 12.5 kHz, (28,) or (28, channels). An empty band is -inf.
    field : {"free", "diffuse"}
        The sound field in which the microphone stood.

    Returns
    -------
    StationaryLoudness
        In sone, with its pattern.

    References
    ----------
    ISO 532-1:2017, Methods for calculating loudness, Part 1: Zwicker method.

    Examples
    --------
    >>> spectrum = earful.third_octave(tone(1000, 60, 2), 48000)
    >>> round(earful.loudness_from_levels(spectrum.values).phon)
    60
    """
    levels = np.asarray(levels_db, np.float64)
    if levels.ndim not in (1, 2) or len(levels) != BAND_COUNT:
        raise SignalError(f"The levels have shape {levels.shape}; give the 28 bands from 25 Hz to 12.5 kHz.")
    if not (levels < 220).all():
        raise SignalError("A level is NaN or impossibly high. Give decibels, and -inf for an empty band.")
    result = _loudness_of_powers(REFERENCE_PA**2 * 10 ** (levels / 10), valid_choice("field", field, FIELDS))
    warn_of_range(result.flags)
    return result


class StationaryMetric(Metric):
    name, model, needs = "stationary", MODEL, (BANDS, NARROW_BAND_CHECK)
    description = "Zwicker loudness and sharpness of a steady sound, from its mean spectrum"

    def model_with(self, settings: Settings) -> str:
        return f"{self.model}, {SHARPNESS.model_with(settings)}"

    def columns(self, settings: Settings) -> list[Column]:
        return _COLUMNS

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        if settled := summary.tallies.get(SETTLED_BANDS):
            steady = _loudness_of_powers(settled.mean, settings.field)
            values = steady.value, steady.phon, steady.sharpness(settings.weighting).value
            found.cells |= {column.name: value for column, value in zip(_COLUMNS, values, strict=True)}
            if steady.flags:
                found.flags.add(OUT_OF_RANGE)


STATIONARY = StationaryMetric()


def _loudness_of_powers(band_powers: Array, field: str) -> StationaryLoudness:
    core, out_of_range = core_loudness(np.ascontiguousarray(np.atleast_2d(band_powers.T)), field)
    total, pattern = spread(core, pattern_every=1)
    channels = band_powers.shape[1:]
    specific = pattern.T.reshape(-1, *channels).astype(np.float64)
    flags = (OUT_OF_RANGE.name,) if out_of_range.any() else ()
    return StationaryLoudness(LOUDNESS.quantity, MODEL, flags, per_channel(total.reshape(channels)), specific)
