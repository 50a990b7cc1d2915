"""What every channel passes through before a metric sees it: offset removal and resampling."""

import math

import numpy as np
import soxr

from earful.support.kernels import Array, kernel, larger, smaller

MODEL_RATE_HZ = 48_000
HIGH_PASS_HZ = 0.5
PRIMING_S = 0.2
# −106 dB. The filter's tail ends here, so that silence becomes exact zeros and never denormal numbers.
_NOTHING_PA = 1e-10
_PIECE = 2048  # So many samples are filtered at a time, and stay in the nearest cache.
_AUDIBLE_RATE_HZ = 44_100  # Resampling to it keeps all below 20 kHz, and nothing above 22 kHz.


def audible_rate(sample_rate: int) -> int:
    """Choose the rate at which levels are measured: the signal's own, unless that has room for ultrasound."""
    return sample_rate if sample_rate <= MODEL_RATE_HZ else _AUDIBLE_RATE_HZ


class OffsetFilter:
    """A first-order high-pass that starts as if the offset of the first 0.2 s had always been there.

    Unless `tracking`, that offset is only subtracted. This is for a model whose own filters block 0 Hz.
    """

    def __init__(self, sample_rate: int, tracking: bool = True) -> None:
        self._tracking = tracking
        self._pole = math.exp(-2 * math.pi * HIGH_PASS_HZ / sample_rate)
        self._priming = round(PRIMING_S * sample_rate)
        self._held = np.empty(0)
        self._state: Array | None = None

    def push(self, samples: Array, last: bool) -> Array:
        if self._state is None:
            samples = np.concatenate([self._held, samples]) if len(self._held) else samples
            if not len(samples) or (len(samples) < self._priming and not last):
                self._held = samples.copy()
                return np.empty(0)
            self._state = np.array([_offset(samples[: self._priming]), 0.0])
            self._held = np.empty(0)
        if not self._tracking:
            return np.asarray(samples - self._state[0])
        filtered = np.empty(len(samples))
        _high_pass(samples, self._pole, self._state, filtered)
        return filtered


@kernel
def _offset(samples: Array) -> float:
    """A tapered mean, since a plain one takes the unfinished cycle of a low tone for an offset.

    It is kept within the range of the first fifth, a cycle of 25 Hz. Otherwise a sound that follows a quiet
    start would put a step, and so a click, into that start.
    """
    weighted = weights = 0.0
    for n in range(len(samples)):
        weight = ((n + 1.0) * (len(samples) - n)) ** 2
        weighted += weight * samples[n]
        weights += weight
    lowest = highest = samples[0]
    for n in range(len(samples) // 5 + 1):
        lowest, highest = smaller(lowest, samples[n]), larger(highest, samples[n])
    return float(min(max(weighted / weights, lowest), highest))


@kernel
def _high_pass(samples: Array, pole: float, state: Array, filtered: Array) -> None:
    """y[n] = p y[n−1] + (1 + p)/2 · (x[n] − x[n−1]), with its tail cut off.

    The differences have a loop of their own, so that each step of the recursion waits for one multiplication only.
    """
    gain = (1 + pole) / 2
    previous, output = state[0], state[1]
    for start in range(0, len(samples), _PIECE):
        x, y = samples[start : start + _PIECE], filtered[start : start + _PIECE]
        y[0] = gain * (x[0] - previous)
        for n in range(len(x) - 1):
            y[n + 1] = gain * (x[n + 1] - x[n])
        for n in range(len(x)):
            output = pole * output + y[n]
            y[n] = output if abs(output) > _NOTHING_PA else 0.0
        previous = x[-1]
        if abs(output) < 1e-100:
            output = 0.0
    state[0], state[1] = previous, output


class Resampler:
    """Linear-phase, delay-compensated resampling of a stream.

    Only the "VHQ" setting computes in double precision, which makes parts of a file agree with the whole.
    """

    def __init__(self, sample_rate: int, to_rate: int = MODEL_RATE_HZ) -> None:
        same = sample_rate == to_rate
        self._stream = None if same else soxr.ResampleStream(sample_rate, to_rate, 1, "float64", "VHQ")

    def push(self, samples: Array, last: bool) -> Array:
        return samples if self._stream is None else self._stream.resample_chunk(samples, last=last)
