"""Time-varying loudness by ISO 532-1:2017 (Zwicker), and the stages that stationary loudness shares."""

import math
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from earful.audio.checks import REFERENCE_PA
from earful.audio.conditioning import MODEL_RATE_HZ
from earful.hearing.constants import table
from earful.hearing.filterbank import FilterBank
from earful.metrics.measurement import Sound, measure_series
from earful.stream.meter import Framer, Frames, Meter, Source
from earful.stream.metric import FIELDS, Quantity, SeriesMetric
from earful.stream.opening import without_edge
from earful.stream.results import PerChannel, Series, per_channel
from earful.stream.settings import Settings
from earful.support.errors import EarfulError
from earful.support.kernels import Array, aligned_zeros, inline, kernel

BARK = np.arange(1, 241) / 10

_CORES = 20
_LOW_BANDS = 11
_LEVEL_HOP = 24  # Band levels come at 2000 Hz,
_REPORT_EVERY = 4  # and results at 500 Hz.
_FLOOR_PA2 = 1e-12
_HIGHEST_PA2 = REFERENCE_PA**2 * 1e12  # The standard's tables end at 120 dB.


def loudness(
    pressure: Sound, sample_rate: float | None = None, *, field: str = "free", skip: float = 0.0, specific: bool = True
) -> Series:
    """Compute loudness every 2 ms, by the time-varying method of ISO 532-1.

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
    Series
        In sone. The pattern has 240 values a frame, and takes 0.5 MB per second and channel.

    References
    ----------
    ISO 532-1:2017, Methods for calculating loudness, Part 1: Zwicker method.

    Examples
    --------
    >>> result = earful.loudness(tone(1000, 60, 2), 48000)
    >>> round(result.exceeded(5), 1)
    4.0
    """
    return measure_series(LOUDNESS, pressure, sample_rate, field=field, skip=skip, specific=specific)


class LoudnessMetric(SeriesMetric):
    name, model, decimals = "loudness", "ISO 532-1:2017", 2
    description = "How loud the sound is over time, by Zwicker's method"
    quantity = Quantity(name, "loudness", "N", "sone", BARK, mapped=True)

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        # The meter of sharpness gives loudness from the same pass.
        return [] if "sharpness" in settings.running else [LoudnessMeter(settings.field, settings.specific)]


LOUDNESS = LoudnessMetric()


def sone_to_phon(sone: npt.ArrayLike) -> PerChannel:
    """Convert loudness to loudness level.

    Parameters
    ----------
    sone : float or array
        Loudness, from 0 up.

    Returns
    -------
    float or array
        In phon. Below 1 sone this is the standard's invertible form, which gives 2.8 phon at 0.

    References
    ----------
    ISO 532-1:2017, Methods for calculating loudness, Part 1: Zwicker method.

    Examples
    --------
    >>> earful.sone_to_phon(4)
    60.0
    """
    n = np.asarray(sone, np.float64)
    if not (n >= 0).all():
        raise EarfulError("Loudness must be a number of sone from 0 up.")
    return per_channel(np.where(n >= 1, 40 + 10 * np.log2(np.maximum(n, 1)), 40 * (n + 0.0005) ** 0.35))


def phon_to_sone(phon: npt.ArrayLike) -> PerChannel:
    """Convert loudness level to loudness. This is the inverse of `sone_to_phon`.

    Parameters
    ----------
    phon : float or array
        Loudness level.

    Returns
    -------
    float or array
        In sone.

    References
    ----------
    ISO 532-1:2017, Methods for calculating loudness, Part 1: Zwicker method.

    Examples
    --------
    >>> earful.phon_to_sone(60)
    4.0
    """
    level = np.asarray(phon, np.float64)
    quiet = np.maximum(0, (np.maximum(level, 0) / 40) ** (1 / 0.35) - 0.0005)
    return per_channel(np.where(level >= 40, 2 ** ((level - 40) / 10), quiet))


class LoudnessMeter(Meter):
    title = "loudness"
    shortest_s = 0.002
    delay_s = 0.002
    cost_ms = 2.5
    settles = True

    def __init__(self, field: str, specific: bool) -> None:
        self._field = field
        self._specific = specific
        self._framer = Framer(_LEVEL_HOP * _REPORT_EVERY, _LEVEL_HOP * _REPORT_EVERY)
        self._bank = FilterBank(_LEVEL_HOP, smooth=True)
        self._decay_state = aligned_zeros(4 * _DECAY_LANES, np.float64)
        self._weighting_state = np.zeros(3)

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        time, frames = self._framer.push(samples)
        core, out_of_range = core_loudness(self._bank.push(frames.ravel()), self._field)
        _decay(core, self._decay_state)
        total, pattern = spread(core, _REPORT_EVERY if self._specific else 0)
        _weight_in_time(total, _TEMPORAL_WEIGHTING, self._weighting_state)
        reported = slice(None, None, _REPORT_EVERY)
        specific = pattern if self._specific else None
        values = total[reported].copy()
        edgeless = self._edgeless(time, values)
        return {LOUDNESS.name: Frames(time, values, specific, out_of_range[reported].copy(), edgeless=edgeless)}

    def _edgeless(self, time: Array, values: Array) -> Array | None:
        return without_edge(time, values, self.edge_s) if len(time) and time[0] == 0 else None


# Core loudness. The standard works in decibels; with its tables turned into powers no logarithm is needed.


def _power(level_db: Array) -> Array:
    return np.asarray(10 ** (level_db / 10))


class _CoreTables(NamedTuple):
    low_ceiling_pa2: Array  # (11 bands, 8 ranges): the most uncorrected power to which a range applies
    low_correction: Array
    threshold_pa2: Array
    excitation_per_pa2: Array
    scale: Array


def _core_tables(field: str) -> _CoreTables:
    _, ceiling_db, *corrections = table("loudness_low_frequency").values()
    correction_db = np.array(corrections)
    bands = {name: column[:_CORES] for name, column in table("loudness_bands").items()}
    gain_db = (bands["diffuse_gain_db"] if field == "diffuse" else 0) - bands["ear_attenuation_db"]
    threshold_db = bands["threshold_db"]
    return _CoreTables(
        REFERENCE_PA**2 * _power(ceiling_db - correction_db),
        _power(correction_db),
        REFERENCE_PA**2 * _power(threshold_db - gain_db),
        0.25 * _power(gain_db - bands["bandwidth_correction_db"] - threshold_db) / REFERENCE_PA**2,
        0.0635 * _power(threshold_db / 4),
    )


_CORE_TABLES = {field: _core_tables(field) for field in FIELDS}


def core_loudness(band_powers: Array, field: str) -> tuple[Array, Array]:
    """(n, 20) core loudnesses of (n, 28) third-octave powers, and which rows have a band above 120 dB."""
    core, out_of_range = np.empty((len(band_powers), _CORES)), np.empty(len(band_powers), np.bool_)
    _core_loudness(band_powers, *_CORE_TABLES[field], core, out_of_range)
    return core, out_of_range


@kernel
def _core_loudness(
    powers: Array,
    low_ceiling: Array,
    low_correction: Array,
    threshold: Array,
    excitation: Array,
    scale: Array,
    core: Array,
    out_of_range: Array,
) -> None:
    """N = 0.0635 · 10^(0.025 L_TQ) ((0.75 + 0.25 · 10^(0.1 (L − L_TQ)))^0.25 − 1) of each critical band."""
    critical = np.empty(_CORES)
    for m in range(len(powers)):
        critical[0] = critical[1] = critical[2] = 0.0
        for b in range(_LOW_BANDS):
            power, row = powers[m, b] + _FLOOR_PA2, 0
            for r in range(7):  # The ceilings rise, so counting finds the first that holds, without a branch.
                row += power > low_ceiling[b, r]
            critical[0 if b < 6 else 1 if b < 9 else 2] += power * low_correction[b, np.uint64(row)]
        for k in range(3, _CORES):
            critical[k] = powers[m, k + 8] + _FLOOR_PA2
        for k in range(_CORES):
            value = scale[k] * (math.sqrt(math.sqrt(0.75 + excitation[k] * critical[k])) - 1)
            core[m, k] = max(value, 0.0) if critical[k] > threshold[k] else 0.0
        if core[m, 0] > 0:
            core[m, 0] *= min(1.0, 0.4 + 0.32 * core[m, 0] ** 0.2)
        above = 0
        for b in range(_CORES + 8):
            above += powers[m, b] > _HIGHEST_PA2
        out_of_range[m] = above > 0


# Non-linear decay: one 48 kHz step of du/dt = −u/τ_s − β(u − v), dv/dt = (u − v)/τ_v, with 5, 15 and 75 ms.

_PHI_11, _PHI_12, _PHI_21, _PHI_22 = 0.995288986850, 0.000554168872, 0.000277084436, 0.999722337824
_LONG_DECAY = math.exp(-1 / (0.015 * MODEL_RATE_HZ))
_MEMORY_DECAY = math.exp(-1 / (0.075 * MODEL_RATE_HZ))
# Exponential tails end here, so that silence reads exactly 0.
_NO_CORE, _NO_LOUDNESS = 1e-12, 1e-6
_DECAY_LANES = 24  # The 20 bands and empty ones, which fill whole vectors.
_DECAY_STEPS = 4  # This many steps pass while a band's state stays in registers.


@kernel
def _decay(core: Array, s: Array) -> None:
    """The non-linear decay above, in place. All cases are computed and one is chosen, so that the bands vectorise.

    The state `s` has four rows: each band's latest input, u, v, and the input's rise in one step.
    """
    for m in range(len(core)):
        for k in range(_CORES):
            s[3 * _DECAY_LANES + k] = (core[m, k] - s[k]) / _LEVEL_HOP
            s[k] = core[m, k]
        for left in range(_LEVEL_HOP - 1, -1, -_DECAY_STEPS):
            for k in range(_DECAY_LANES):
                u, v = s[_DECAY_LANES + k], s[2 * _DECAY_LANES + k]
                for step in range(_DECAY_STEPS):
                    x = s[k] - (left - step) * s[3 * _DECAY_LANES + k]
                    quick, slow = _PHI_11 * u + _PHI_12 * v, u * _LONG_DECAY
                    fallen = quick if v < u else slow
                    falling_v, rising_v = _PHI_21 * u + _PHI_22 * v, x + (v - x) * _MEMORY_DECAY
                    v = rising_v if x >= u else falling_v
                    u = x if x > fallen else fallen
                    v = v if v < u else u
                s[_DECAY_LANES + k], s[2 * _DECAY_LANES + k] = u, v
        for k in range(_CORES):
            alive = s[_DECAY_LANES + k] > _NO_CORE
            core[m, k] = s[_DECAY_LANES + k] = s[_DECAY_LANES + k] if alive else 0.0
            s[2 * _DECAY_LANES + k] = s[2 * _DECAY_LANES + k] if alive else 0.0


# The specific loudness pattern: core loudnesses with their upper slopes. Positions are in tenths of a Bark.

_, _SLOPE_FLOOR, *_SLOPE_COLUMNS = table("loudness_slopes").values()
_SLOPE = np.array([_SLOPE_COLUMNS[min(max(band - 1, 0), 7)] for band in range(_CORES + 1)]) / 10
_UPPER_EDGE = np.round(10 * table("loudness_bands")["upper_edge_bark"])
_SLOPE_ROWS = 18
# The samples of one piece. The widest band has 17, and this is the next multiple of a vector's length.
# The kernel takes it as an argument: with a constant count, the compiler unrolls the loop and does not vectorise it.
_PIECE = np.arange(24, dtype=np.float32)


def spread(core: Array, pattern_every: int) -> tuple[Array, Array]:
    """Each row's total in sone, and the pattern of every `pattern_every`-th row (of none, for 0)."""
    total = np.empty(len(core))
    pattern = np.empty((-(-len(core) // pattern_every) if pattern_every else 0, len(BARK)), np.float32)
    _spread(core, _UPPER_EDGE, _SLOPE_FLOOR, _SLOPE, _PIECE, pattern_every, total, pattern)
    return total, pattern


@kernel
def _spread(
    core: Array, edges: Array, floors: Array, slopes: Array, piece: Array, every: int, total: Array, out: Array
) -> None:
    """N = ∫ N′ dz, walking up the Bark scale in straight pieces. It is their exact area, not a sum of samples."""
    runs = 1 / slopes
    rows, line = np.zeros(_CORES + 1, np.uint64), np.empty(out.shape[1] + len(piece), np.float32)
    for m in range(len(core)):
        sampled = every > 0 and m % every == 0
        for k in range(_CORES):  # The row in which a slope from this band would start.
            count = 0
            for r in range(_SLOPE_ROWS):
                count += floors[r] >= core[m, k]
            rows[k] = count
        z, height, area, row = 0.0, 0.0, 0.0, np.uint64(0)
        for k in range(_CORES + 1):
            level, edge = core[m, k] if k < _CORES else 0.0, edges[k]
            while height > level:
                low = max(level, floors[row])
                end = z + (height - low) * runs[k, row]
                if sampled:
                    _draw(line, piece, z, height, slopes[k, row])
                if end > edge:
                    low = max(low, height - slopes[k, row] * (edge - z))
                    area += (height + low) * (edge - z)
                    z, height = edge, low
                    break
                area += (height + low) * (end - z)
                z, height, row = end, low, row + np.uint64(1)
            if height <= level:
                if sampled:
                    _draw(line, piece, z, level, 0.0)
                area += 2 * level * (edge - z)
                z, height, row = edge, level, rows[k]
        total[m] = area / 20
        if sampled:
            for i in range(out.shape[1]):
                out[m // every, i] = line[i]


@inline
def _draw(line: Array, piece: Array, z: float, height: float, slope: float) -> None:
    """Samples a straight piece from `z` on, too far: a fixed count needs no branch, and the next piece covers it."""
    first = np.uint64(z)
    start, fall = np.float32(height - slope * (first + 1 - z)), np.float32(slope)
    for i in range(len(piece)):
        line[first + np.uint64(i)] = max(start - fall * piece[i], np.float32(0))


# Temporal weighting: two 48 kHz low-passes of the linearly interpolated total, folded into 2000 Hz steps.


def _folded_low_pass(share: float, time_constant_s: float) -> tuple[float, float, float]:
    pole = math.exp(-1 / (time_constant_s * MODEL_RATE_HZ))
    new = (1 - pole) * sum(j / _LEVEL_HOP * pole ** (_LEVEL_HOP - j) for j in range(1, _LEVEL_HOP + 1))
    return pole**_LEVEL_HOP, share * new, share * (1 - pole**_LEVEL_HOP - new)


_TEMPORAL_WEIGHTING = np.array([_folded_low_pass(0.47, 0.0035), _folded_low_pass(0.53, 0.07)])


@kernel
def _weight_in_time(total: Array, filters: Array, state: Array) -> None:
    """N = 0.47 N_3.5ms + 0.53 N_70ms, the sum of two low-passes of the total, in place."""
    previous, fast, slow = state[0], state[1], state[2]
    for m in range(len(total)):
        fast = filters[0, 0] * fast + filters[0, 1] * total[m] + filters[0, 2] * previous
        slow = filters[1, 0] * slow + filters[1, 1] * total[m] + filters[1, 2] * previous
        previous = total[m]
        if previous == 0:
            fast, slow = fast if fast > _NO_LOUDNESS else 0.0, slow if slow > _NO_LOUDNESS else 0.0
        total[m] = fast + slow
    state[0], state[1], state[2] = previous, fast, slow
