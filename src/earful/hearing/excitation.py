"""Spreads a frame's spectrum over 47 overlapping hearing channels by Terhardt's slopes, and plans their transforms."""

import math
from typing import NamedTuple

import numpy as np

from earful.audio.conditioning import MODEL_RATE_HZ
from earful.hearing.constants import table
from earful.support.kernels import Array, inline, kernel, larger

CHANNELS = 47
BARK = np.arange(1, CHANNELS + 1) / 2

_LOWEST_HZ, _HIGHEST_HZ = 20, 20_000
_BANDS = 49  # Half-Bark bands up to 20 kHz. Channel i covers bands i − 1 and i.
_LOWER_SLOPE_DB = 27.0
_LOG2_PER_DB = math.log2(10) / 20

# Shares of a channel's energy, counted from one end of its spectrum.
_NEGLIGIBLE_TAIL = 1e-5  # This much is left out of the transform.
_TONAL_TAIL = 3e-4  # In a channel of lines, this much may wrap around in it.
_FAINT_TAIL = 3e-3  # A component beyond this makes a sum tone too faint to matter.
_THIRD_HARMONIC_TAIL = 0.02  # A component beyond this beats too faintly with the bulk's third harmonic to matter.
# A component with less than this share of the energy beats with a harmonic of under 1 %. The rest are the core.
_CORE_TAIL = 0.03
# The components within this are the bulk. Only they are strong enough to have harmonics beyond the second.
_BULK_TAIL = 0.15
_CELL = 16  # Bins that are counted together in the search for a channel's edges.

f32 = np.float32


class _Bins(NamedTuple):
    """Constants per bin. Amplitudes are relative to the reference pressure; slopes are per half Bark."""

    gain: Array
    threshold: Array
    log2_slope: Array  # The upper slope of a component of amplitude 1.
    to_next_band: Array  # In half Barks.
    lower_skirt: Array  # The lower slope from the bin to 12 Bark, the middle of single precision's range.
    band_start: Array
    gate: Array  # The threshold at the start of each band.


class Resolution(NamedTuple):
    """How closely the envelopes follow the full-rate definition."""

    sizes: Array  # Transform sizes, rising to the frame's length.
    real_sizes: Array  # Few channels need a real transform. With fewer sizes, more of them share a call.
    modulation_bins: int  # The envelope's spectrum is wanted up to here.
    tail: float  # The share of a noisy channel's energy, at either end, that its transform need not fit.
    # Rectifying at 48 kHz folds the harmonics of some tones, such as 4 and 8 kHz, into the modulation band.
    # The definition includes that, so up to this harmonic such tones are taken at the full rate.
    folded_harmonics: int
    # Whether the modulation band is so narrow that lines can be left to alias beside it.
    narrow: bool = False


def bin_tables(length: int, ear_gain: str) -> _Bins:
    scale, ear, quiet = table("bark_scale"), table("ear_gain"), table("excitation_threshold")
    lowest, highest = (math.floor(hz * length / MODEL_RATE_HZ + 0.5) for hz in (_LOWEST_HZ, _HIGHEST_HZ))
    index = np.arange(highest + 1)
    frequency_hz = np.maximum(index, lowest) * MODEL_RATE_HZ / length
    z = np.interp(frequency_hz, scale["frequency_hz"], scale["bark"])
    band = np.minimum(np.floor(2 * z), _BANDS - 1)

    def threshold(bark: Array) -> Array:
        return np.asarray(10 ** (np.interp(bark, quiet["bark"], quiet["threshold_db"]) / 20), f32)

    return _Bins(
        np.where(index < lowest, 0, 10 ** (np.interp(z, ear["bark"], ear[ear_gain]) / 20)).astype(f32),
        threshold(z),
        ((-24 - 230 / frequency_hz) / 2 * _LOG2_PER_DB).astype(f32),
        (band + 1 - 2 * z).astype(f32),
        (10 ** (-_LOWER_SLOPE_DB * (z - 12) / 20)).astype(f32),
        band.searchsorted(np.arange(_BANDS + 1)),
        threshold(np.arange(_BANDS + 1) / 2),
    )


# A row of the plan: the transform's size (negative for a real one, 0 for an empty channel), and which bins go
# into it, with the place of their amplitudes in `weights`. For a channel of strong lines, it also has the least size
# that `aliasing` may choose.
PLAN_COLUMNS = 5
SIZE, FIRST_BIN, BIN_COUNT, FIRST_WEIGHT, LEAST_SIZE = range(PLAN_COLUMNS)
# In place of a size: the channel has one component. Its envelope is flat but for the ripple of rectifying, on which
# its correlations then rest, so that is computed at the full rate.
LONE = 1


@kernel
def excite(
    spectra: Array,
    gain: Array,
    threshold: Array,
    log2_slope: Array,
    to_next_band: Array,
    lower_skirt: Array,
    band_start: Array,
    gate: Array,
    resolution: Resolution,
    weights: Array,
    plan: Array,
    out_of_range: Array,
) -> None:
    """Turns `spectra` into unit phasors, and writes each channel's amplitudes to `weights`.

    A component's upper skirt is a geometric series over the channels, so `skirt` is multiplied by `ratio` once
    per channel. Bands whose strongest skirt can no longer pass a gate are not visited.
    """
    amplitude, skirt, ratio = np.empty(len(gain), f32), np.empty(len(gain), f32), np.empty(len(gain), f32)
    peak, peak_skirt, peak_ratio = np.empty(_BANDS), np.empty(_BANDS), np.empty(_BANDS)
    lowest_gate_ahead = gate.copy()
    for j in range(_BANDS - 1, -1, -1):
        lowest_gate_ahead[j] = min(gate[j], lowest_gate_ahead[j + 1])
    lower_step = 10 ** (-_LOWER_SLOPE_DB / 40)
    used = 0
    for frame in range(len(spectra)):
        _components(spectra[frame], gain, threshold, amplitude)
        for j in range(_BANDS):
            a, b = band_start[j], band_start[j + 1]
            peak[j] = peak_skirt[j] = _largest(amplitude[a:b])
            if peak[j] > 0:
                _upper_slopes(amplitude[a:b], log2_slope[a:b], to_next_band[a:b], skirt[a:b], ratio[a:b])
                peak_ratio[j] = _largest(ratio[a:b])
                out_of_range[frame] |= peak_ratio[j] >= 1
            else:
                skirt[a:b] = ratio[a:b] = peak_ratio[j] = 0
        bottom = 0
        for i in range(1, CHANNELS + 1):
            while bottom < i - 1 and peak_skirt[bottom] <= lowest_gate_ahead[i - 1]:
                bottom += 1
            for j in range(bottom, i - 1):
                peak_skirt[j] *= peak_ratio[j]
            top, reach = i, 1.0
            for j in range(i + 1, _BANDS):
                top = j if peak[j] * reach > gate[i + 1] else top
                reach *= lower_step
            a, b, c, d = band_start[bottom], band_start[i - 1], band_start[i + 1], band_start[top + 1]
            row = weights[used : used + d - a]
            energy = _upper_skirts(skirt[a:b], ratio[a:b], gate[i - 1], row[: b - a])
            energy += _own_bins(amplitude[b:c], row[b - a : c - a])
            to_channel = f32(lower_step ** (23 - i))
            energy += _lower_skirts(amplitude[c:d], lower_skirt[c:d], to_channel, gate[i + 1], row[c - a :])
            if energy > 0:
                low, high = _inside(row, _NEGLIGIBLE_TAIL * energy)
                entry = plan[frame * CHANNELS + i - 1]
                entry[SIZE] = _transform_size(row[low:high], a + low, b, energy, resolution, entry)
                entry[FIRST_BIN], entry[BIN_COUNT], entry[FIRST_WEIGHT] = a + low, high - low, used + low
                used += high


@inline
def _components(spectrum: Array, gain: Array, threshold: Array, amplitude: Array) -> None:
    """Split each bin into its unit phasor and its amplitude behind the ear, which is 0 below the threshold."""
    for k in range(len(gain)):
        real, imaginary = spectrum[2 * k], spectrum[2 * k + 1]
        magnitude = math.sqrt(real * real + imaginary * imaginary + f32(1e-20))
        level = magnitude * gain[k]
        amplitude[k] = level if level > threshold[k] else f32(0)
        spectrum[2 * k], spectrum[2 * k + 1] = real / magnitude, imaginary / magnitude


@inline
def _upper_slopes(amplitude: Array, log2_slope: Array, to_next_band: Array, skirt: Array, ratio: Array) -> None:
    """The slope is min(0, −24 − 230 Hz/f + 0.2 L) dB per Bark, and half a Bark of 0.2 L is amplitude^0.1."""
    for k in range(len(amplitude)):
        slope = min(f32(0), log2_slope[k] + f32(0.1) * _log2(max(amplitude[k], f32(0.1))))
        ratio[k] = _exp2(slope)
        skirt[k] = amplitude[k] * _exp2(slope * to_next_band[k])


@inline
def _upper_skirts(skirt: Array, ratio: Array, gate: float, row: Array) -> float:
    """One channel's share of the components below it. Each skirt then falls by its ratio, for the next channel."""
    energy = f32(0)
    for k in range(len(skirt)):
        level = skirt[k]
        row[k] = passed = level if level > gate else f32(0)
        skirt[k] = level * ratio[k] if level > f32(0.1) else f32(0)  # Far below every gate, it ends.
        energy += passed * passed
    return float(energy)


@inline
def _own_bins(amplitude: Array, row: Array) -> float:
    """The components within a channel pass unchanged. Returns Σ a², as the two skirts do."""
    energy = f32(0)
    for k in range(len(amplitude)):
        row[k] = amplitude[k]
        energy += amplitude[k] * amplitude[k]
    return float(energy)


@inline
def _lower_skirts(amplitude: Array, lower_skirt: Array, to_channel: np.float32, gate: float, row: Array) -> float:
    """One channel's share of the components above it, whose skirts fall by 27 dB per Bark."""
    energy = f32(0)
    for k in range(len(amplitude)):
        level = amplitude[k] * lower_skirt[k] * to_channel
        row[k] = passed = level if level > gate else f32(0)
        energy += passed * passed
    return float(energy)


@kernel
def _transform_size(
    row: Array, first_bin: int, own_bin: int, energy: float, resolution: Resolution, entry: Array
) -> int:
    """The size of a channel's transform: negative for a real one, or `LONE`. It notes in `entry` if less may do.

    The row's amplitudes start at `first_bin`. Those below `own_bin` are the upper skirts of lower components.
    """
    modulation_bins, full_rate = resolution.modulation_bins, -resolution.sizes[-1]
    low, high = _inside(row, resolution.tail * energy)
    components = _effective_count(row[low:high], energy)
    tonal = components < max(8, (high - low) / 24)
    if tonal:  # Beats have harmonics, which alias as lines and not as a faint floor.
        low, high = _inside(row, _TONAL_TAIL * energy)
    if components < 1.00001:
        return LONE
    if tonal and _folds(row, first_bin, energy, resolution):
        return int(full_rate)
    real = _carrier_matters(row, first_bin, own_bin, energy, modulation_bins)
    needed = 2.0 * modulation_bins
    if real or tonal:  # Harmonics come from the core. The faint ends beyond it need room only for themselves.
        core_low, core_high = _inside(row[low:high], _CORE_TAIL * energy)
        core = core_high - core_low
        if real:
            harmonics, highest = 10 if tonal else 6, first_bin + high
            needed += min(harmonics * highest, 2 * highest + 0.8 * harmonics * (first_bin + low + core_high))
        else:
            needed += max(high - low + 0.3 * core, 3 * core)
            if resolution.narrow:
                bulk_low, bulk_high = _inside(row, _BULK_TAIL * energy)
                entry[LEAST_SIZE] = 1.5 * (bulk_high - bulk_low) + 2 * modulation_bins
    else:
        needed += high - low
    sizes, choice = resolution.real_sizes if real else resolution.sizes, 0
    while choice < len(sizes) - 1 and sizes[choice] < needed:
        choice += 1
    return int(-sizes[choice] if real else sizes[choice])


@inline
def _carrier_matters(row: Array, first_bin: int, own_bin: int, energy: float, modulation_bins: int) -> bool:
    """Whether rectifying puts tones into the modulation band that the magnitude of the analytic signal lacks.

    The strongest such tones are f₁ + f₂ and 3 f₁ − f₂, where f₁ is in the bulk and f₂ may be faint. The next is
    4 f₁ − 2 f₂, of a mistuned octave. That adds up to enough only in the many channels that loud skirts fill.
    """
    if 2 * first_bin > 1.25 * modulation_bins and 2 * (first_bin - len(row)) > modulation_bins:
        return False  # Not even the ends of the row are that low or that far apart.
    bulk = first_bin + _below(row, _BULK_TAIL * energy, 1)
    lowest = first_bin + _below(row, _FAINT_TAIL * energy, 1)
    highest = first_bin + _inside(row, _THIRD_HARMONIC_TAIL * energy)[1]
    if lowest + bulk < 1.25 * modulation_bins or 3 * bulk - highest < modulation_bins:
        return True
    return bool(highest < own_bin and 4 * bulk - 2 * highest < modulation_bins)


@inline
def _folds(row: Array, first_bin: int, energy: float, resolution: Resolution) -> bool:
    """Whether much of the energy lies where an even harmonic meets a multiple of the sample rate."""
    for harmonic in range(4, resolution.folded_harmonics + 1, 2):
        reach = resolution.modulation_bins // 4 if harmonic == 4 else 2  # The weaker ones count only at 0 Hz.
        for multiple in range(1, harmonic // 2):
            centre = round(resolution.sizes[-1] * multiple / harmonic) - first_bin
            if _energy(row[max(0, centre - reach) : max(0, centre + reach + 1)]) > 0.1 * energy:
                return True
    return False


@inline
def _effective_count(row: Array, energy: float) -> float:
    """How many components of equal strength the energy is spread over: (Σp)² / Σp²."""
    scale, total = f32(1 / energy), f32(0)
    for k in range(len(row)):
        share = row[k] * row[k] * scale + f32(1e-15)  # Its square stays a normal number.
        total += share * share
    return float(1 / total)


@inline
def _energy(row: Array) -> float:
    """Σ a² of a row."""
    energy = f32(0)
    for k in range(len(row)):
        energy += row[k] * row[k]
    return float(energy)


@kernel
def _inside(row: Array, tail_energy: float) -> tuple[int, int]:
    """The range of `row`, to the nearest cell, outside which no more than `tail_energy` lies on either side."""
    low, high, above = _below(row, tail_energy, _CELL), len(row), 0.0
    for step in (16 * _CELL, _CELL):
        while low + step < high:
            further = above + _span_energy(row, high - step, step)
            if further > tail_energy:
                break
            high, above = high - step, further
    return low, high


@kernel
def _below(row: Array, energy: float, finest_step: int) -> int:
    """The most bins from the start of `row` that hold no more than `energy`, to the nearest `_CELL` or 1."""
    count, below = 0, 0.0
    for step in (16 * _CELL, _CELL, 1):  # Long tails are crossed in strides.
        while step >= finest_step and count + step < len(row):
            further = below + _span_energy(row, count, step)
            if further > energy:
                break
            count, below = count + step, further
    return count


@inline
def _span_energy(row: Array, start: int, count: int) -> float:
    """Σ a² of `count` values from `start`."""
    energy = f32(0)
    for k in range(count):
        energy += row[np.uint64(start + k)] ** 2
    return float(energy)


@inline
def _largest(values: Array) -> float:
    """The largest of non-negative values, or 0 of none."""
    largest = f32(0)
    for k in range(len(values)):
        largest = larger(largest, f32(values[k]))
    return float(largest)


# The library's log and exp are calls, which stop a loop from vectorising. These are good to 1e-5.


@inline
def _log2(x: np.float32) -> np.float32:
    """log₂ x from the float's exponent and the series of 2 artanh t for its mantissa. It vectorises."""
    bits = f32(x).view(np.int32)
    mantissa = np.int32(bits & 0x7FFFFF | 0x3F800000).view(f32)
    t = (mantissa - f32(math.sqrt(2))) / (mantissa + f32(math.sqrt(2)))
    atanh = t * (f32(1) + t * t * (f32(1 / 3) + t * t * f32(1 / 5)))
    return f32(np.int32(bits >> 23)) - f32(126.5) + f32(2 / math.log(2)) * atanh


@inline
def _exp2(x: np.float32) -> np.float32:
    """2ˣ from a whole exponent and the Taylor series of the rest. It vectorises."""
    whole = np.floor(x + f32(0.5))
    t = (x - whole) * f32(math.log(2))
    series = f32(1) + t * (f32(1) + t * (f32(1 / 2) + t * (f32(1 / 6) + t * (f32(1 / 24) + t * f32(1 / 120)))))
    return f32(series * np.int32(np.int32(whole + f32(127)) << 23).view(f32))
