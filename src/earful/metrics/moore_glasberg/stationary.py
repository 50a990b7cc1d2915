"""Loudness by ISO 532-2: from a signal or third octaves to components, and from those to specific loudness."""

from functools import cache, lru_cache

import numpy as np
import scipy.fft

from earful.audio.checks import REFERENCE_PA
from earful.audio.conditioning import MODEL_RATE_HZ
from earful.metrics.moore_glasberg import cochlea, ear
from earful.metrics.moore_glasberg.cochlea import PART_2
from earful.metrics.moore_glasberg.sums import LEAST_INTENSITY
from earful.stream.meter import Framer, Frames, Meter
from earful.support.kernels import Array, kernel

#: The names of the series: one channel's pooled spectrum, and those of both ears side by side.
SPECTRUM, BOTH_SPECTRA = "mg_spectrum", "mg_both_spectra"
THIRD_OCTAVES = 29

_LOWEST_HZ, _HIGHEST_HZ = 20, 20_000
_POOLS_PER_CAM = 20
_FRAME = MODEL_RATE_HZ // 2
_FADE = MODEL_RATE_HZ // 10


def specific_loudness(frequency_hz: Array, intensity: Array, field: str) -> Array:
    """Give one ear's pattern, before inhibition, for components whose intensities are relative to 20 µPa."""
    intensity = intensity * 10 ** (ear.gain_db(field, frequency_hz) / 10)
    heard = (frequency_hz >= _LOWEST_HZ) & (frequency_hz <= _HIGHEST_HZ) & (intensity > LEAST_INTENSITY)
    frequency_hz, intensity = frequency_hz[heard], intensity[heard]
    around = cochlea.filtered(frequency_hz, frequency_hz, intensity, np.ones(len(intensity)))
    share = cochlea.lower_slope_share(10 * np.log10(around))
    excitation = cochlea.filtered(PART_2.centre_hz, frequency_hz, intensity, share)
    return PART_2.specific_loudness(excitation)


def binaural_pattern(ears: list[Array]) -> Array:
    """Add the patterns of two ears after their inhibition. A single one stands for the same sound at both."""
    if len(ears) == 1:
        return 2 * cochlea.KEPT_BY_EQUAL_EARS * ears[0]
    left, right = PART_2.inhibited(ears[0][None], ears[1][None])
    return np.asarray(left[0] + right[0])


def pattern_of_sums(sums: Array, field: str) -> Array:
    """Give the binaural pattern from the sum of the frames of `SPECTRUM` or `BOTH_SPECTRA`."""
    ears = sums.reshape(-1, _values_per_frame())
    return binaural_pattern([_pattern_of_ear(own.tobytes(), field) for own in ears])


@lru_cache(maxsize=8)
def _pattern_of_ear(sums: bytes, field: str) -> Array:
    """Cached, since an ear's pattern serves its own row and the binaural value in the rows of both."""
    values = np.frombuffer(sums)
    (energy, moment), weight = values[:-1].reshape(2, -1), values[-1]
    filled = energy > 0
    return specific_loudness(moment[filled] / energy[filled], energy[filled] / weight, field)


def third_octave_components(intensity: Array) -> tuple[Array, Array]:
    """Spread the intensities of the bands from 25 Hz to 16 kHz, (bands, ears), over components 1 or 10 Hz apart."""
    frequencies, shares = [], []
    for band in range(THIRD_OCTAVES):
        centre_hz = 1000 * 10 ** ((band - 16) / 10)
        low_hz, high_hz = centre_hz * 10**-0.05, centre_hz * 10**0.05
        count = int(np.ceil((high_hz - low_hz) / (1 if centre_hz < 140 else 10)))
        frequencies.append(low_hz + (np.arange(count) + 0.5) * (high_hz - low_hz) / count)
        shares.append(np.tile(intensity[band] / count, (count, 1)))
    return np.concatenate(frequencies), np.concatenate(shares)


class SpectrumMeter(Meter):
    """The long-term spectrum, pooled on the Cam scale, of a signal that is faded in and out over 0.1 s.

    A frame holds each pool's energy, then that times its mean frequency, then the energy of its window. The squares of
    the windows add up to 1, so the sum of all frames has the signal's whole energy.
    """

    title = "ISO 532-2"
    shortest_s = 0.001
    delay_s = (_FRAME // 2 + _FADE) / MODEL_RATE_HZ

    def __init__(self) -> None:
        self._samples, self._fades = Framer(_FRAME, _FRAME // 2), Framer(_FRAME, _FRAME // 2)
        for framer in (self._samples, self._fades):
            framer.push(np.zeros(_FRAME // 2))  # So that a frame's start in the framer is its centre in the signal.
        self._held: Array = np.empty(0)
        self._passed = 0
        self._latest = Frames(np.empty(0), np.empty(0))

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        samples, fade = self._faded(samples, last)
        if last:
            padding = np.zeros(_FRAME // 2 + -self._passed % (_FRAME // 2))
            samples, fade = np.concatenate([samples, padding]), np.concatenate([fade, padding])
        (time, frames), (_, fades) = self._samples.push(samples), self._fades.push(fade)
        values = np.empty((len(time), _values_per_frame()))
        _pool_lines(scipy.fft.rfft(frames * _window()).view(np.float64), _pool_edges(), values)
        values[:, -1] = [_windowed_energy(own, _window()) for own in fades]
        # The last frame may be centred beyond the end. It joins the one before it, so that every interval has weight.
        if last and len(time) > 1:
            time[-1] = time[-2]
        self._latest = Frames(time, values)
        return {SPECTRUM: self._latest}

    def with_other_ear(self, other: Meter) -> dict[str, Frames]:
        assert isinstance(other, SpectrumMeter)
        return {BOTH_SPECTRA: Frames(self._latest.time, np.hstack([self._latest.values, other._latest.values]))}

    def _faded(self, samples: Array, last: bool) -> tuple[Array, Array]:
        """Give the faded samples and their fade. Those that might turn out to be the last are held back."""
        held = np.concatenate([self._held, samples])
        heard = self._passed + len(held)
        count = len(held) if last else len(held) - _FADE if heard >= 2 * _FADE else 0
        length = min(heard // 2, _FADE)
        ramp = _ramp(length)
        fade = np.ones(count)
        if count and not self._passed:
            fade[:length] = ramp
        if last:
            fade[count - length :] = ramp[::-1]
        self._held, self._passed = held[count:].copy(), self._passed + count
        return held[:count] * fade, fade


@lru_cache(maxsize=2)
def _ramp(length: int) -> Array:
    return np.asarray(np.sin(np.pi * (np.arange(length) + 0.5) / (2 * max(length, 1))) ** 2)


@cache
def _window() -> Array:
    """The window of Vorbis, whose side lobes fall so fast that they add no loudness to a tone."""
    return np.asarray(np.sin(np.pi / 2 * np.sin(np.pi * (np.arange(_FRAME) + 0.5) / _FRAME) ** 2))


@cache
def _pool_edges() -> Array:
    """Give the first line of each pool of a frame's audible lines, and the line after the last."""
    frequency_hz = scipy.fft.rfftfreq(_FRAME, 1 / MODEL_RATE_HZ)
    first, end = frequency_hz.searchsorted(_LOWEST_HZ), frequency_hz.searchsorted(_HIGHEST_HZ, "right")
    pool = np.floor(_POOLS_PER_CAM * cochlea.cam_of(frequency_hz[first:end]))
    return np.append(first + np.unique(pool, return_index=True)[1], end)


def _values_per_frame() -> int:
    return 2 * (len(_pool_edges()) - 1) + 1


@kernel
def _pool_lines(spectra: Array, edges: Array, out: Array) -> None:
    """Σ |X|² of each pool, and after all those Σ f |X|². A line is a pair of floats, which vectorises."""
    pools, scale = len(edges) - 1, 2 / (_FRAME * REFERENCE_PA**2)
    for frame in range(len(spectra)):
        for pool in range(pools):
            parts, energy, moment = spectra[frame, 2 * edges[pool] : 2 * edges[pool + 1]], 0.0, 0.0
            for n in range(len(parts) // 2):
                power = parts[2 * n] ** 2 + parts[2 * n + 1] ** 2
                energy += power
                moment += power * (edges[pool] + n)
            out[frame, pool], out[frame, pools + pool] = scale * energy, scale * moment * MODEL_RATE_HZ / _FRAME


@kernel
def _windowed_energy(samples: Array, window: Array) -> float:
    """Σ (x w)², in one pass."""
    energy = 0.0
    for n in range(len(window)):
        energy += (samples[n] * window[n]) ** 2
    return energy
