"""Sharpness: a weighted centroid of specific loudness, by DIN 45692, von Bismarck or Aures."""

from dataclasses import replace

import numpy as np

from earful.metrics.checks.bandwidth import NARROW_BAND_CHECK
from earful.metrics.loudness import BARK, LOUDNESS, LoudnessMeter
from earful.metrics.measurement import Sound, measure_series
from earful.stream.meter import Frames, Meter, Source
from earful.stream.metric import Quantity, SeriesMetric
from earful.stream.results import Series
from earful.stream.settings import Settings
from earful.support.kernels import Array, kernel

MODELS = {"din": "DIN 45692", "aures": "Aures 1985", "bismarck": "von Bismarck 1974"}

# 0.11 g(z) z. Aures's g(z) also depends on total loudness; that part is in the denominator below.
_WEIGHT = {
    "din": 0.11 * BARK * np.maximum(1, 0.85 + 0.15 * np.exp(0.42 * (BARK - 15.8))),
    "aures": 0.11 * 0.078 * np.exp(0.171 * BARK),
    "bismarck": 0.11 * BARK * np.maximum(1, 0.8 + 0.2 * np.exp(0.308 * (BARK - 15))),
}
_WEIGHT = {weighting: weight.astype(np.float32) for weighting, weight in _WEIGHT.items()}


def sharpness(
    pressure: Sound,
    sample_rate: float | None = None,
    *,
    weighting: str = "din",
    field: str = "free",
    skip: float = 0.0,
    specific: bool = True,
) -> Series:
    """Compute sharpness every 2 ms, from the pattern of time-varying loudness.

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
    specific : bool
        Whether to keep the specific pattern of each frame.

    Returns
    -------
    Series
        In acum. A silent frame has 0 acum, which lowers the mean of a sound with pauses.

    References
    ----------
    DIN 45692:2009, Measurement technique for the simulation of the auditory sensation of sharpness.

    Examples
    --------
    >>> round(earful.sharpness(noise(60, 2, low_hz=920, high_hz=1080), 48000).mean, 1)
    1.0
    """
    options = {"weighting": weighting, "field": field, "skip": skip, "specific": specific}
    return measure_series(SHARPNESS, pressure, sample_rate, **options)


class SharpnessMetric(SeriesMetric):
    name, model, decimals = "sharpness", MODELS["din"], 2
    description = "How shrill or hissing the sound is"
    quantity = Quantity(name, "sharpness", "S", "acum", BARK)
    needs = (LOUDNESS, NARROW_BAND_CHECK)

    def model_with(self, settings: Settings) -> str:
        return MODELS[settings.weighting]

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [SharpnessMeter(settings.field, settings.weighting, settings.specific)]


SHARPNESS = SharpnessMetric()


class SharpnessMeter(LoudnessMeter):
    """Loudness and sharpness, from one pass of the loudness model."""

    title = "loudness and sharpness"

    def __init__(self, field: str, weighting: str, specific: bool) -> None:
        super().__init__(field, specific=True)
        self._weighting, self._keeps_patterns = weighting, specific

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        loud = super().push(samples, last)[LOUDNESS.name]
        assert loud.specific is not None
        values, specific = pattern_sharpness(loud.specific, self._weighting, self._keeps_patterns)
        return {
            LOUDNESS.name: loud if self._keeps_patterns else replace(loud, specific=None),
            SHARPNESS.name: replace(loud, values=values, specific=specific, edgeless=self._edgeless(loud.time, values)),
        }


def pattern_sharpness(pattern: Array, weighting: str, specific: bool) -> tuple[Array, Array | None]:
    """Sharpness of (n, 240) loudness patterns and, if asked for, its density in acum per Bark.

    The denominator is the sum of the same samples, not the reported loudness, so that it is a true centroid.
    """
    area, moment = np.empty(len(pattern)), np.empty(len(pattern))
    _integrate(pattern, _WEIGHT[weighting], area, moment)
    denominator = np.log1p(0.05 * area) if weighting == "aures" else area
    scale = np.divide(1, denominator, out=np.zeros(len(area)), where=area > 0)
    density = pattern * _WEIGHT[weighting] * scale.astype(np.float32)[:, None] if specific else None
    return moment * scale, density


@kernel
def _integrate(pattern: Array, weight: Array, area: Array, moment: Array) -> None:
    """The two integrals of sharpness: ∫ N′ dz and ∫ 0.11 N′ g(z) z dz."""
    for m in range(len(pattern)):
        plain = weighted = np.float32(0)
        for i in range(len(weight)):
            plain += pattern[m, i]
            weighted += pattern[m, i] * weight[i]
        area[m], moment[m] = 0.1 * plain, 0.1 * weighted
