"""Finds sound above the audible range, and recordings whose band ends too low for sharpness."""

from functools import cache

import numpy as np
import scipy.fft

from earful.audio.checks import REFERENCE_PA
from earful.stream.intervals import Summary
from earful.stream.meter import ClockFramer, Form, Frames, Meter, Source
from earful.stream.metric import Findings, Flag, Metric
from earful.stream.settings import Settings
from earful.support.kernels import Array, kernel

ULTRASOUND = Flag(
    "ultrasound",
    "Much of the signal lies above 20 kHz, where it cannot be heard. Levels leave it out at sample rates above 48 kHz.",
    place=4,
)
NARROW_BAND = Flag(
    "narrow_band",
    "The recording's band ends at 7 kHz or lower. Sharpness is too low, and annoyance may be too.",
    place=4,
)

AUDIBLE_HZ = 20_000
_EDGES_HZ = np.array([0, *range(250, 8000, 250), *range(8000, AUDIBLE_HZ + 1, 2000), np.inf])
_WIDTHS_HZ = np.diff(_EDGES_HZ)

_FRAMES_PER_SECOND = 20
_LINE_SPACING_HZ = 50  # About. A frame's first 20 ms are enough for a mean spectrum.

_FAINTEST_ULTRASOUND_PA2 = REFERENCE_PA**2 * 10 ** (35 / 10)  # Below 35 dB it may be the converter's own noise.
_LOWEST_FULL_RATE_HZ = 14_000
_CUT_OFFS_HZ = (3500, 4000, 5000, 5500, 6000)  # The telephone band, and the usual rates from 8 to 12 kHz.
_CLIFF = 10 ** (30 / 10)
_DEEPEST_VALLEY = 10 ** (-15 / 10)


def _bands_between(low_hz: float, high_hz: float) -> list[int]:
    return [int(_EDGES_HZ.searchsorted(low_hz)), int(_EDGES_HZ.searchsorted(high_hz, "right")) - 1]


#: For each cut-off, the first band and the end of: the bands that it passes, those just below it, and those beyond it.
_CLIFF_BANDS = np.array(
    [
        _bands_between(500, 0.875 * hz) + _bands_between(0.65 * hz, 0.875 * hz) + _bands_between(1.15 * hz, AUDIBLE_HZ)
        for hz in _CUT_OFFS_HZ
    ]
)


class CoarseSpectrum(Metric):
    """The series that both checks read. A signal under 20 ms has none."""

    name = "coarse_spectrum"

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [CoarseSpectrumMeter(source.sample_rate)]


_COARSE_SPECTRUM = CoarseSpectrum()


class UltrasoundCheck(Metric):
    name, needs, flags = "ultrasound", (_COARSE_SPECTRUM,), (ULTRASOUND,)

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        if (tally := summary.tallies.get(_COARSE_SPECTRUM.name)) and _has_ultrasound(tally.mean):
            found.flags.add(ULTRASOUND)


class NarrowBandCheck(Metric):
    name, needs, flags = "narrow_band", (_COARSE_SPECTRUM,), (NARROW_BAND,)

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        tally = summary.tallies.get(_COARSE_SPECTRUM.name)
        if summary.sample_rate < _LOWEST_FULL_RATE_HZ or (tally and _has_cliff(tally.sum, _CLIFF_BANDS)):
            found.flags.add(NARROW_BAND)


#: Each is needed by the metrics whose numbers it concerns.
ULTRASOUND_CHECK, NARROW_BAND_CHECK = UltrasoundCheck(), NarrowBandCheck()


class CoarseSpectrumMeter(Meter):
    """Gives the mean squares between the `_EDGES_HZ`, in Pa², 20 times a second."""

    title = "any analysis"
    shortest_s = 0.001
    delay_s = 1 / _FRAMES_PER_SECOND
    cost_ms = 0.1
    takes = Form.RAW

    def __init__(self, sample_rate: int) -> None:
        self._framer = ClockFramer(sample_rate, _FRAMES_PER_SECOND)
        self._window, self._first_lines = _analysis(sample_rate)

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        time, samples, ends = self._framer.push(samples, last)
        windowed = _windowed(samples, ends, self._window)
        powers = _band_powers(scipy.fft.rfft(windowed).view(np.float32), self._first_lines)
        return {_COARSE_SPECTRUM.name: Frames(time[: len(powers)], powers)}


@cache
def _analysis(sample_rate: int) -> tuple[Array, Array]:
    """A window whose side lobes are 90 dB down, scaled so that lines sum to the mean square; each band's first line."""
    length = 1 << round(np.log2(sample_rate / _LINE_SPACING_HZ))
    window = np.kaiser(length, 12)
    window *= np.sqrt(2 / (length * np.sum(window**2)))
    return window, np.searchsorted(scipy.fft.rfftfreq(length, 1 / sample_rate), _EDGES_HZ)


@kernel
def _windowed(samples: Array, ends: Array, window: Array) -> Array:
    """The start of each frame less its mean, under the window, in single precision. The last may be too short."""
    frames = np.empty((len(ends), len(window)), np.float32)
    start = 0
    for frame in range(len(ends)):
        x, total = samples[start : ends[frame]], 0.0
        start = ends[frame]
        if len(x) < len(window):
            return frames[:frame]
        for n in range(len(window)):
            total += x[n]
        for n in range(len(window)):
            frames[frame, n] = (x[n] - total / len(window)) * window[n]
    return frames


@kernel
def _band_powers(spectra: Array, first_lines: Array) -> Array:
    """Sum the squares of the lines of each band. A line is a pair of floats."""
    powers = np.zeros((len(spectra), len(first_lines) - 1))
    for frame in range(len(spectra)):
        for band in range(powers.shape[1]):
            total = 0.0
            for part in spectra[frame, 2 * first_lines[band] : 2 * first_lines[band + 1]]:
                total += np.float64(part) ** 2
            powers[frame, band] = total
    return powers


@kernel
def _has_ultrasound(powers: Array) -> bool:
    """Tell whether the sound above 20 kHz would add 2 dB to the rest. In white noise at 48 kHz it adds 0.8 dB.

    The lowest band counts 20 dB less, as it about does in an A-weighted level.
    """
    audible = 0.01 * powers[0]
    for power in powers[1:-1]:
        audible += power
    return bool(powers[-1] > max(_FAINTEST_ULTRASOUND_PA2, 0.6 * audible))


@kernel
def _has_cliff(powers: Array, cliff_bands: Array) -> bool:
    """Tell whether a broad spectrum falls off at once below 7 kHz, as that of a recording made at a low rate does.

    No natural spectrum is that steep. Tones and narrow bands of noise are, but they leave valleys below the cliff.
    """
    density = powers / _WIDTHS_HZ
    for bands in cliff_bands:
        passed, brink, beyond = density[bands[0] : bands[1]], density[bands[2] : bands[3]], density[bands[4] : bands[5]]
        if brink.min() > _CLIFF * beyond.max() and passed.min() > _DEEPEST_VALLEY * brink.max():
            return True
    return False
