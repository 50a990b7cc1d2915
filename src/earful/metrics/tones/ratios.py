"""The tone-to-noise ratio and the prominence ratio of ECMA-418-1, for each tone of an averaged spectrum."""

import math
from dataclasses import dataclass

import numpy as np

from earful.audio.checks import REFERENCE_PA
from earful.hearing.lines import LEAST_POWER_PA2
from earful.metrics.tones.bands import critical_band, masking_index, merging_distance, threshold_of_hearing
from earful.metrics.tones.peaks import TONE_REACH, find_peaks, lines_between, stands_above_both_sides
from earful.support.kernels import Array, kernel

#: The standard gives verdicts on tones in this range.
RATED_HZ = (89.1, 11_220.0)

_ABOVE_THRESHOLD_DB = 10  # A tone that is no further above the threshold of hearing is never prominent.
_ALWAYS_MERGED_FROM_HZ = 1000
_LEAST_LINES_IN_REACH = 3
# The band below a tone is cut off at 20 Hz up to this frequency, and then counts as if it were 100 Hz wide.
_TRUNCATED_UP_TO_HZ, _TRUNCATED_FROM_HZ, _TRUNCATED_WIDTH_HZ = 171.4, 20.0, 100.0


@dataclass(frozen=True)
class Tone:
    """One tone of a sound.

    Attributes
    ----------
    frequency_hz, level_db : float
        The level is unweighted, without the noise under the tone.
    tnr_db : float
        The tone-to-noise ratio.
    pr_db : float or None
        The prominence ratio. It is None beside a stronger tone, and close to half the sample rate.
    prominent : bool or None
        Whether either ratio meets its criterion. There is no verdict outside 89.1 Hz to 11.22 kHz, nor on a tone that
        is not `resolved` or not `steady`.
    second_hz, second_level_db : float or None
        A weaker tone nearby that is heard as one with this, and is part of its level.
    resolved : bool
        False if the sound is too short to tell the tone from the noise next to it.
    steady : bool
        False if the tone is there for less than a third of the time.
    channel : int
        The channel, counted from 1.
    """

    frequency_hz: float
    level_db: float
    tnr_db: float
    pr_db: float | None
    prominent: bool | None
    second_hz: float | None = None
    second_level_db: float | None = None
    resolved: bool = True
    steady: bool = True
    channel: int = 1

    @property
    def margin_db(self) -> float:
        """How far the better of the two ratios lies above its criterion for a prominent tone."""
        return _margin_db(self.frequency_hz, self.tnr_db, self.pr_db)


def tnr_criterion_db(frequency_hz: float) -> float:
    return 8 + 8.33 * max(0, math.log10(1000 / frequency_hz))


def pr_criterion_db(frequency_hz: float) -> float:
    return 9 + 10 * max(0, math.log10(1000 / frequency_hz))


def rate_tones(power: Array, spacing_hz: float, nyquist_hz: float, averages: int) -> list[Tone]:
    """The audible tones by rising frequency. `power` is in Pa² per line, a mean of `averages` segments."""
    power, spacing_hz = np.maximum(power, LEAST_POWER_PA2), float(spacing_hz)
    if not (peaks := find_peaks(power, spacing_hz, nyquist_hz, averages)):
        return []
    frequency_hz = np.array([peak.line * spacing_hz for peak in peaks])
    strength = np.array([peak.power_pa2 for peak in peaks])
    low_hz, high_hz = critical_band(frequency_hz)
    neighbours, merged, absorbed = _relate(frequency_hz, strength, low_hz, high_hz, merging_distance(frequency_hz))
    least_tnr_db = masking_index(frequency_hz)

    tones = []
    for t, peak in enumerate(peaks):
        if absorbed[t]:
            continue
        tone_hz, band_hz = peak.line * spacing_hz, (float(low_hz[t]), float(high_hz[t]))
        band, width_hz = lines_between(*band_hz, spacing_hz), band_hz[1] - band_hz[0]
        neighbour = peaks[neighbours[t]]
        tone_pa2, second_hz, second_level_db = peak.power_pa2, None, None
        if merged[t] and neighbour.power_pa2 <= peak.power_pa2:
            tone_pa2 += neighbour.power_pa2
            second_hz, second_level_db = neighbour.line * spacing_hz, _level_db(neighbour.power_pa2)
        removed = (peak.first, peak.last), (neighbour.first, neighbour.last)
        tnr_db = _decibels(tone_pa2 / (_mean_noise(power, band.start, band.stop, removed) * width_hz / spacing_hz))
        beside_stronger = neighbour.power_pa2 > peak.power_pa2
        pr_db = None if beside_stronger else _prominence_ratio(power, spacing_hz, nyquist_hz, tone_hz, band_hz)
        if _margin_db(tone_hz, tnr_db, pr_db) >= 0 or (
            tnr_db >= least_tnr_db[t] and stands_above_both_sides(power, peak.line, band, averages)
        ):
            level_db = _level_db(tone_pa2)
            resolved = TONE_REACH * width_hz >= _LEAST_LINES_IN_REACH * spacing_hz
            prominent = _verdict(tone_hz, level_db, tnr_db, pr_db) if resolved else None
            tones.append(Tone(tone_hz, level_db, tnr_db, pr_db, prominent, second_hz, second_level_db, resolved))
    return tones


@kernel
def _relate(
    frequency_hz: Array, strength: Array, low_hz: Array, high_hz: Array, merging_hz: Array
) -> tuple[Array, Array, Array]:
    """Tell how each tone stands to the others in its critical band.

    Give the strongest of these, or the tone itself if it is alone; whether that one is near enough to be heard as one
    with it; and whether it is so near to any stronger tone that it is no tone of its own.
    """
    count = len(frequency_hz)
    neighbours, merged, absorbed = np.arange(count), np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    for t in range(count):
        for s in range(count):
            if s == t or not low_hz[t] < frequency_hz[s] <= high_hz[t]:
                continue
            is_near = abs(frequency_hz[s] - frequency_hz[t]) < merging_hz[t]
            is_near |= frequency_hz[t] >= _ALWAYS_MERGED_FROM_HZ
            absorbed[s] |= is_near and strength[s] < strength[t]
            if neighbours[t] == t or strength[s] > strength[neighbours[t]]:
                neighbours[t], merged[t] = s, is_near
    return neighbours, merged, absorbed


def neighbouring_edges(frequency_hz: float) -> tuple[float, float]:
    """The outer edges of the critical bands below and above that of a tone, by the standard's polynomials."""
    f = frequency_hz
    if f > 1600:
        return 6.8 + 0.806 * f - 8.20e-6 * f**2, 3.3 + 1.215 * f + 2.16e-5 * f**2
    lowest_hz = _TRUNCATED_FROM_HZ if f <= _TRUNCATED_UP_TO_HZ else -149.5 + 1.001 * f - 6.90e-5 * f**2
    return lowest_hz, 149.5 + 1.035 * f + 7.70e-5 * f**2


@kernel
def _mean_noise(power: Array, start: int, stop: int, tones: tuple[tuple[int, int], ...]) -> float:
    """The mean power of a band's lines, with the first to the last line of each tone replaced by its baseline.

    Subtracting the tones from the band's total would leave only rounding errors under a clean sine.
    """
    noise = power[start:stop].copy()
    for first, last in tones:
        slope = (power[last] - power[first]) / (last - first)
        for line in range(max(first, start), min(last + 1, stop)):
            noise[line - start] = power[first] + slope * (line - first)
    return _sum(noise) / len(noise)


@kernel
def _sum(values: Array) -> float:
    """A call of NumPy's takes longer than this sum over a critical band."""
    total = 0.0
    for n in range(len(values)):
        total += values[n]
    return total


def _prominence_ratio(
    power: Array, spacing_hz: float, nyquist_hz: float, tone_hz: float, band_hz: tuple[float, float]
) -> float | None:
    """The power of the tone's critical band against the mean of the two bands beside it."""
    lowest_hz, highest_hz = neighbouring_edges(tone_hz)
    lower = power[lines_between(lowest_hz, band_hz[0], spacing_hz)]
    middle = power[lines_between(*band_hz, spacing_hz)]
    upper = power[lines_between(band_hz[1], highest_hz, spacing_hz)]
    if highest_hz > nyquist_hz or not (len(lower) and len(upper)):
        return None
    truncated = tone_hz <= _TRUNCATED_UP_TO_HZ
    lower_pa2 = _sum(lower) / len(lower) * _TRUNCATED_WIDTH_HZ / spacing_hz if truncated else _sum(lower)
    return _decibels(_sum(middle) / ((lower_pa2 + _sum(upper)) / 2))


def _margin_db(frequency_hz: float, tnr_db: float, pr_db: float | None) -> float:
    by_tnr = tnr_db - tnr_criterion_db(frequency_hz)
    return by_tnr if pr_db is None else max(by_tnr, pr_db - pr_criterion_db(frequency_hz))


def _verdict(frequency_hz: float, level_db: float, tnr_db: float, pr_db: float | None) -> bool | None:
    if not RATED_HZ[0] <= frequency_hz <= RATED_HZ[1]:
        return None
    if _margin_db(frequency_hz, tnr_db, pr_db) < 0:
        return False
    return bool(level_db > threshold_of_hearing(frequency_hz) + _ABOVE_THRESHOLD_DB)


def _level_db(power_pa2: float) -> float:
    return _decibels(power_pa2 / REFERENCE_PA**2)


def _decibels(ratio: float) -> float:
    return 10 * math.log10(ratio)
