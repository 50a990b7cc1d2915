"""The array functions of `earful.moore_glasberg`, and what they return."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

from earful.audio.checks import valid_choice
from earful.audio.recording import Recording
from earful.metrics.measurement import Measurement, Sound, warn_of_range
from earful.metrics.moore_glasberg import stationary
from earful.metrics.moore_glasberg.cochlea import PART_2, PART_3
from earful.metrics.moore_glasberg.meter import ALONE, BINAURAL, LONG_TERM, SHORT_TERM
from earful.metrics.moore_glasberg.metrics import STATIONARY, TIME_VARYING
from earful.stream.metric import ALL_FIELDS, Quantity
from earful.stream.results import Axes, Series, Single
from earful.stream.rows import OUT_OF_RANGE
from earful.support.errors import SignalError
from earful.support.kernels import Array

_STEADY = Quantity("mg_stationary", "loudness", "N", "sone", PART_2.cam, "Cam")
_SHORT_TERM = replace(TIME_VARYING.quantity, name=f"{ALONE}_{SHORT_TERM}", label="short-term loudness")
_HIGHEST_LEVEL_DB = 220
_MOST_COMPONENTS = 50_000  # Each is weighed against every other.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StationaryLoudness(Single):
    """The loudness of a steady sound at both ears together, by ISO 532-2.

    Attributes
    ----------
    value, phon
        The loudness in sone, and the loudness level.
    specific, cam
        The specific loudness, and its positions on the Cam scale.
    field
        The sound field that was assumed.

    Examples
    --------
    >>> earful.moore_glasberg.loudness_from_spectrum([1000], [60])
    <loudness by ISO 532-2:2017: 4.14 sone, 60.0 phon, free field>
    """

    field: str

    @property
    def phon(self) -> float:
        return float(PART_2.phon(self.value))

    @property
    def cam(self) -> Array:
        return PART_2.cam.copy()

    def _words(self) -> str:
        return f"{super()._words()}, {self.phon:.1f} phon, {_field_words(self.field)}"


@dataclass(frozen=True, eq=False, repr=False)
class Loudness(Series):
    """The long-term loudness of both ears together, every millisecond, by ISO 532-3.

    Attributes
    ----------
    value, phon
        The standard's single value, which is the highest long-term loudness, in sone and as a loudness level.
    short_term
        The `Series` of short-term loudness.
    specific, cam
        The short-term specific loudness, and its positions on the Cam scale.
    field
        The sound field that was assumed.

    Examples
    --------
    >>> earful.moore_glasberg.loudness(tone(1000, 40, 2), 48000)
    <long-term loudness by ISO 532-3:2023: at most 1 sone, 40.0 phon, free field, 2001 frames>
    """

    short_term: Series
    field: str

    @property
    def value(self) -> float:
        return float(self.max)

    @property
    def phon(self) -> float:
        return float(PART_3.phon(self.value))

    @property
    def cam(self) -> Array:
        return PART_3.cam.copy()

    def _words(self) -> str:
        highest = f"at most {self.value:.3g} sone, {self.phon:.1f} phon, {_field_words(self.field)}"
        return f"{self.quantity.label} by {self.model}: {highest}, {len(self.time)} frames"

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        axis, columns = super()._table()
        return axis, columns | {_SHORT_TERM.column(): self.short_term.values}

    def _draw(self, ax: Axes) -> None:
        ax.plot(self.time, self.short_term.values, linewidth=0.6, label="Short-term")
        ax.plot(self.time, self.values, linewidth=1.5, label="Long-term")
        ax.set(xlabel="Time in s", ylabel="Loudness in sone")
        ax.legend()


def loudness(
    pressure: Sound, sample_rate: float | None = None, *, field: str = "free", skip: float = 0.0, specific: bool = False
) -> Loudness:
    """Compute the binaural loudness of a sound that varies, by ISO 532-3.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals. Two columns are the left and right ear. One is the same sound at
        both ears; for listening with one ear, add a silent column.
    sample_rate : float, optional
        In hertz. A recording brings its own.
    field : {"free", "diffuse", "eardrum"}
        The field in which a microphone stood, or to which a head was equalised. "eardrum" is for an ear simulator or
        an artificial head without equalisation.
    skip : float
        The seconds at the start that count in no result.
    specific : bool
        Whether to keep the short-term pattern of each frame, which takes 0.6 MB a second.

    Returns
    -------
    Loudness
        In sone, for both ears together. The standard means its `value` for sounds of up to about 5 s.

    References
    ----------
    ISO 532-3:2023, Methods for calculating loudness, Part 3: Moore-Glasberg-Schlittenlacher method.

    Examples
    --------
    >>> sound = tone(1000, 60, 2)
    >>> both, left = (earful.moore_glasberg.loudness(np.column_stack([sound, x]), 48000) for x in (sound, 0 * sound))
    >>> round(both.value / left.value, 2)
    1.5
    """
    ears = BINAURAL if _has_two_ears(pressure) else ALONE
    names = [f"{ears}_{term}" for term in (LONG_TERM, SHORT_TERM)]
    measured = Measurement(pressure, sample_rate, [TIME_VARYING], names, field=field, skip=skip, specific=specific)
    long_term, short_term = (measured.frames(name, alike=True) for name in names)
    about = TIME_VARYING.model, measured.flags, long_term.time
    short = Series(_SHORT_TERM, *about, short_term.values, long_term.specific)
    return Loudness(TIME_VARYING.quantity, *about, long_term.values, long_term.specific, short, field)


def stationary_loudness(
    pressure: Sound, sample_rate: float | None = None, *, field: str = "free", skip: float = 0.0
) -> StationaryLoudness:
    """Compute the binaural loudness of a steady sound by ISO 532-2, from its narrow-band spectrum.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals. Two columns are the left and right ear. One is the same sound at
        both ears; for listening with one ear, add a silent column.
    sample_rate : float, optional
        In hertz. A recording brings its own.
    field : {"free", "diffuse", "eardrum"}
        As for `loudness`.
    skip : float
        The seconds at the start that count in no result.

    Returns
    -------
    StationaryLoudness
        In sone, for both ears together.

    References
    ----------
    ISO 532-2:2017, Methods for calculating loudness, Part 2: Moore-Glasberg method.

    Examples
    --------
    >>> round(earful.moore_glasberg.stationary_loudness(tone(1000, 40, 2), 48000).value, 2)
    1.0
    """
    series = stationary.BOTH_SPECTRA if _has_two_ears(pressure) else stationary.SPECTRUM
    measured = Measurement(pressure, sample_rate, [STATIONARY], field=field, skip=skip)
    return _steady(stationary.pattern_of_sums(measured.summaries[0].tallies[series].sum, field), field, measured.flags)


def loudness_from_spectrum(
    frequency_hz: npt.ArrayLike, levels_db: npt.ArrayLike, *, field: str = "free"
) -> StationaryLoudness:
    """Compute loudness by ISO 532-2 from components: tones, or the lines of a narrow-band spectrum.

    Parameters
    ----------
    frequency_hz : array
        The frequency of each component. Those outside 20 Hz to 20 kHz are not heard. Give a noise as components
        10 Hz apart, each 10 dB above its level per hertz.
    levels_db : array
        Their levels in dB re 20 µPa: (components,) for the same at both ears, or (components, 2). Nothing is -inf.
    field : {"free", "diffuse", "eardrum"}
        As for `loudness`.

    Returns
    -------
    StationaryLoudness
        In sone, for both ears together.

    References
    ----------
    ISO 532-2:2017, Methods for calculating loudness, Part 2: Moore-Glasberg method.

    Examples
    --------
    >>> round(earful.moore_glasberg.loudness_from_spectrum([1000], [[60, 50]]).value, 2)
    3.3
    """
    frequencies = np.asarray(frequency_hz, np.float64)
    if frequencies.ndim != 1 or not (np.isfinite(frequencies) & (frequencies >= 0)).all():
        raise SignalError("Give the frequencies as a list of numbers in hertz, from 0 up.")
    if len(frequencies) > _MOST_COMPONENTS:
        raise SignalError(f"There are {len(frequencies):,} components; merge them into at most {_MOST_COMPONENTS:,}.")
    return _from_components(frequencies, _intensities(levels_db, len(frequencies), "one for each frequency"), field)


def loudness_from_levels(levels_db: npt.ArrayLike, *, field: str = "free") -> StationaryLoudness:
    """Compute loudness by ISO 532-2 from third octaves. They widen a tone, which makes it too loud.

    Parameters
    ----------
    levels_db : array
        The 29 unweighted levels from 25 Hz to 16 kHz: (29,) for the same at both ears, or (29, 2). Nothing is -inf.
    field : {"free", "diffuse", "eardrum"}
        As for `loudness`.

    Returns
    -------
    StationaryLoudness
        In sone, for both ears together.

    References
    ----------
    ISO 532-2:2017, Methods for calculating loudness, Part 2: Moore-Glasberg method.

    Examples
    --------
    >>> round(earful.moore_glasberg.loudness_from_levels([50] * 29).value, 1)
    23.1
    """
    bands = _intensities(levels_db, stationary.THIRD_OCTAVES, "the 29 bands from 25 Hz to 16 kHz")
    return _from_components(*stationary.third_octave_components(bands), field)


def _has_two_ears(sound: Sound) -> bool:
    shape = np.shape(sound.pressure if isinstance(sound, Recording) else sound)
    if len(shape) == 2 and shape[1] > 2:
        raise SignalError(
            f"The signal has shape {shape}, but a listener has two ears: give (samples, 2) or (samples,)."
        )
    return len(shape) == 2 and shape[1] == 2


def _intensities(levels_db: npt.ArrayLike, count: int, wanted: str) -> Array:
    """Check levels, and give them as (count, ears) intensities."""
    levels = np.asarray(levels_db, np.float64)
    if levels.shape not in ((count,), (count, 1), (count, 2)):
        raise SignalError(f"The levels have shape {levels.shape}; give {wanted}, in one column or in one for each ear.")
    if not (levels < _HIGHEST_LEVEL_DB).all():
        raise SignalError("A level is NaN or impossibly high. Give decibels, and -inf for nothing.")
    return np.asarray(10 ** ((levels if levels.ndim == 2 else levels[:, None]) / 10))


def _from_components(frequency_hz: Array, intensity: Array, field: str) -> StationaryLoudness:
    valid_choice("field", field, ALL_FIELDS)
    pattern = stationary.binaural_pattern(
        [stationary.specific_loudness(frequency_hz, ear, field) for ear in intensity.T]
    )
    flags = (OUT_OF_RANGE.name,) if PART_2.total(pattern) > PART_2.highest_sone else ()
    warn_of_range(flags)
    return _steady(pattern, field, flags)


def _steady(pattern: Array, field: str, flags: tuple[str, ...]) -> StationaryLoudness:
    return StationaryLoudness(_STEADY, STATIONARY.model, flags, float(PART_2.total(pattern)), pattern, field=field)


def _field_words(field: str) -> str:
    return "at the eardrum" if field == "eardrum" else f"{field} field"
