"""The hearing model on whole arrays."""

from dataclasses import dataclass
from typing import Any

from earful.metrics.ecma import values
from earful.metrics.ecma.ear import CENTRE_HZ
from earful.metrics.ecma.metrics import AUDIBLE, FREQUENCY, LOUDNESS, ROUGHNESS, TONALITY, EcmaMetric, TonalityMetric
from earful.metrics.measurement import Measurement, Sound
from earful.stream.results import Axes, PerChannel, Result, Series, brief
from earful.support.errors import EarfulError
from earful.support.kernels import Array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Result(Series):
    #: The standard's single value.
    value: PerChannel
    #: The standard's average over time of each band, (bark,).
    mean_specific: Array

    @property
    def centre_hz(self) -> Array:
        return CENTRE_HZ.copy()

    def _words(self) -> str:
        return f"{self.quantity.label} by {self.model}: {brief(self.value)} {self.unit}, {len(self.time)} frames"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Loudness(_Result):
    """Loudness by ECMA-418-2, in sone_HMS.

    Attributes
    ----------
    value
        The standard's single value, which is a power mean over time.
    binaural
        The same kind of result for both ears together, if the signal has two channels.
    audible
        Whether the standard calls the sound audible.
    mean_specific, centre_hz
        The average of each of the 53 bands over time, and the bands' centres.
    """

    audible: PerChannel
    binaural: "Loudness | None" = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tonality(_Result):
    """Tonality by ECMA-418-2, in tu_HMS.

    The specific pattern is in tu_HMS too, so its bands are not to be summed. The standard has no binaural tonality.

    Attributes
    ----------
    value
        The standard's single value, which is the mean over the frames that are tonal.
    prominent
        Whether the standard calls the tonality prominent.
    frequency_hz, frequencies_hz, specific_frequency_hz
        The tone's frequency in the whole sound, in each frame and in each band. It is 0 where there is no tone.
    mean_specific, centre_hz
        The average of each of the 53 bands over time, and the bands' centres.
    """

    #: That of the band with the most tonality over time.
    frequency_hz: PerChannel
    #: That of each frame's most tonal band, (time,).
    frequencies_hz: Array
    #: That of each band, (bark,).
    specific_frequency_hz: Array

    @property
    def prominent(self) -> PerChannel:
        return self.value > values.PROMINENT_ABOVE[TONALITY.name]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Roughness(_Result):
    """Roughness by ECMA-418-2, in asper_HMS.

    Attributes
    ----------
    value
        The standard's single value, which is the 90th percentile.
    binaural
        The same kind of result for both ears together, if the signal has two channels.
    prominent
        Whether the standard calls the roughness prominent.
    mean_specific, centre_hz
        The average of each of the 53 bands over time, and the bands' centres.
    """

    binaural: "Roughness | None" = None

    @property
    def prominent(self) -> PerChannel:
        return self.value > values.PROMINENT_ABOVE[ROUGHNESS.name]


@dataclass(frozen=True, eq=False, repr=False)
class Hearing(Result):
    """The three metrics of ECMA-418-2. `to_frame` gives their single values, and `plot` draws their curves.

    Attributes
    ----------
    loudness, tonality, roughness
        The results. `roughness` is None if it was not asked for.
    """

    loudness: Loudness
    tonality: Tonality
    roughness: Roughness | None

    @property
    def flags(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.loudness.flags

    def _parts(self) -> list[_Result]:
        return [part for part in (self.loudness, self.tonality, self.roughness) if part]

    def _words(self) -> str:
        return f"{values.MODEL}: " + ", ".join(f"{brief(part.value)} {part.unit}" for part in self._parts())

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        parts = zip(self._parts(), (LOUDNESS, TONALITY, ROUGHNESS), strict=False)
        return {}, {part.quantity.column(metric.statistic): part.value for part, metric in parts}

    def _draw(self, ax: Axes) -> None:
        for number, part in enumerate(self._parts()):
            ax.plot(part.time, part.values, f"C{number}", linewidth=1)[0].set_label(part._axis_label)
        ax.set(xlabel="Time in s", yscale="symlog")
        ax.legend()


def loudness(
    pressure: Sound, sample_rate: float | None = None, *, field: str = "free", skip: float = 0.0, specific: bool = True
) -> Loudness:
    """Compute loudness by the Sottek Hearing Model, 187.5 times a second and in 53 bands.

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
    specific : bool
        Whether to keep the specific pattern of each frame.

    Returns
    -------
    Loudness
        In sone_HMS. Its single values leave out the first 304 ms.

    References
    ----------
    ECMA-418-2, Psychoacoustic metrics for ITT equipment, Part 2, 4th edition, 2025.

    Examples
    --------
    >>> round(earful.ecma.loudness(tone(1000, 40, 2), 48000).value, 2)
    1.0
    """
    return _loudness(_measure(pressure, sample_rate, [LOUDNESS], field, skip, specific))


def tonality(
    pressure: Sound,
    sample_rate: float | None = None,
    *,
    field: str = "free",
    skip: float = 0.0,
    specific: bool = True,
    range_hz: tuple[float, float] | None = None,
) -> Tonality:
    """Compute tonality by the Sottek Hearing Model, 187.5 times a second and in 53 bands.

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
    specific : bool
        Whether to keep the specific pattern of each frame.
    range_hz : (float, float), optional
        Seek tones only between these frequencies.

    Returns
    -------
    Tonality
        In tu_HMS. Its single values leave out the first 304 ms.

    References
    ----------
    ECMA-418-2, Psychoacoustic metrics for ITT equipment, Part 2, 4th edition, 2025.

    Examples
    --------
    >>> result = earful.ecma.tonality(tone(1000, 40, 2), 48000)
    >>> round(result.value, 2), result.prominent
    (1.0, True)
    """
    metric = TonalityMetric()
    if range_hz is not None:
        metric.tonal_bands = _bands_within(*range_hz)
    return _tonality(_measure(pressure, sample_rate, [metric], field, skip, specific))


def roughness(
    pressure: Sound, sample_rate: float | None = None, *, field: str = "free", skip: float = 0.0, specific: bool = True
) -> Roughness:
    """Compute roughness by the Sottek Hearing Model, 50 times a second and in 53 bands.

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
    specific : bool
        Whether to keep the specific pattern of each frame.

    Returns
    -------
    Roughness
        In asper_HMS. Its single values leave out the first 320 ms.

    References
    ----------
    ECMA-418-2, Psychoacoustic metrics for ITT equipment, Part 2, 4th edition, 2025.

    Examples
    --------
    >>> round(earful.ecma.roughness(tone(1000, 60, 3, modulation_hz=70), 48000).value, 2)
    1.0
    """
    return _roughness(_measure(pressure, sample_rate, [ROUGHNESS], field, skip, specific))


def hear(
    pressure: Sound,
    sample_rate: float | None = None,
    *,
    field: str = "free",
    skip: float = 0.0,
    specific: bool = True,
    roughness: bool = True,
) -> Hearing:
    """Compute loudness, tonality and roughness from one pass of the Sottek Hearing Model.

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
    specific : bool
        Whether to keep the specific pattern of each frame.
    roughness : bool
        Whether to compute roughness too. Loudness and tonality together cost no more than one of them.

    Returns
    -------
    Hearing
        With the three results as attributes.

    References
    ----------
    ECMA-418-2, Psychoacoustic metrics for ITT equipment, Part 2, 4th edition, 2025.

    Examples
    --------
    >>> round(earful.ecma.hear(tone(1000, 40, 2), 48000).tonality.frequency_hz, -1)
    1000.0
    """
    metrics = [LOUDNESS, TONALITY, ROUGHNESS] if roughness else [LOUDNESS, TONALITY]
    measured = _measure(pressure, sample_rate, metrics, field, skip, specific)
    rough = _roughness(measured) if roughness else None
    return Hearing(_loudness(measured), _tonality(measured), rough)


def _measure(
    sound: Sound, sample_rate: float | None, metrics: list[EcmaMetric], field: str, skip: float, specific: bool
) -> Measurement:
    keep = [quantity.name for metric in metrics for quantity in (metric.quantity, metric.beside)]
    return Measurement(sound, sample_rate, metrics, keep, field=field, skip=skip, specific=specific)


def _measured(measured: Measurement, metric: EcmaMetric, both: bool = False) -> tuple[dict[str, Any], Array]:
    """Give the fields that every result has, and the sums of its terms: of each channel, or of `both` ears as one."""
    series = measured.series(metric, metric.beside if both else None)
    value = measured.cell(series.quantity.column(metric.statistic))
    sums = measured.stack([summary.tallies[values.terms_of(series.name)].sum for summary in measured.summaries])
    if both:
        value, sums = float(value[0]), sums[:, 0]
    return vars(series) | {"value": value}, sums


def _loudness(measured: Measurement, both: bool = False) -> Loudness:
    fields, sums = _measured(measured, LOUDNESS, both)
    audible = measured.cell(AUDIBLE.name) > 0
    return Loudness(
        **fields,
        mean_specific=values.loudness_means(sums)[1],
        audible=bool(audible.any()) if both else audible,
        binaural=_loudness(measured, both=True) if len(measured.summaries) == 2 and not both else None,
    )


def _tonality(measured: Measurement) -> Tonality:
    fields, sums = _measured(measured, TONALITY)
    _, pattern, frequency_hz = values.tonality_means(sums)
    return Tonality(
        **fields,
        mean_specific=pattern,
        frequency_hz=measured.cell(FREQUENCY.name, empty=0.0),
        frequencies_hz=measured.frames(TONALITY.beside.name).values,
        specific_frequency_hz=frequency_hz,
    )


def _roughness(measured: Measurement, both: bool = False) -> Roughness:
    fields, sums = _measured(measured, ROUGHNESS, both)
    binaural = _roughness(measured, both=True) if len(measured.summaries) == 2 and not both else None
    return Roughness(**fields, mean_specific=values.roughness_means(sums), binaural=binaural)


def _bands_within(low_hz: float, high_hz: float) -> slice:
    """Each band reaches halfway to its neighbours (clause 6.2.10)."""
    if not 16 <= low_hz < high_hz <= 20_000:
        raise EarfulError(f"range_hz must rise within 16 to 20,000 Hz, not go from {low_hz!r} to {high_hz!r}.")
    edges_hz = (CENTRE_HZ[:-1] + CENTRE_HZ[1:]) / 2
    return slice(edges_hz.searchsorted(low_hz, "right"), edges_hz.searchsorted(high_hz) + 1)
