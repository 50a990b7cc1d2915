"""Tonal and noise loudness (clauses 6.2.6 to 6.2.8), and the patterns of tonality and loudness that come of them."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from earful.metrics.ecma.ear import BANDS, CENTRE_HZ, EPSILON, HOPS
from earful.metrics.ecma.periodicity import BASIS, BLOCK_SIZES, FREQUENCY, GROUPS, TONAL, WHOLE, Group, periodicities
from earful.support.kernels import Array, kernel
from earful.support.threads import run_all

#: Samples from one frame to the next.
FRAME = 256
#: Frames end this many samples before the band signals do, since the longest blocks are averaged with the next.
LOOK_AHEAD = int(BLOCK_SIZES.max()) // HOPS

_GATES = {8192: (18.21, 0.36), 4096: (12.14, 0.36), 2048: (417.54, 0.71), 1024: (962.68, 0.69)}
GATE_SCALE = np.array(
    [_GATES[size][0] / hz ** _GATES[size][1] for size, hz in zip(BLOCK_SIZES, CENTRE_HZ, strict=True)]
)
_POLE = math.exp(-224 / (6 * 187.5))
_TONALITY_CALIBRATION = 2.8758615 / 0.9999043734252
_NOTHING = 1e-18  # The low-pass ends here, so that silence becomes exact zeros.


class Split(NamedTuple):
    """(frames, bands) arrays, of which all but the last are in sone_HMS per Bark_HMS."""

    basis: Array
    tonal: Array
    noise: Array
    frequency_hz: Array


class Splitter:
    def __init__(self) -> None:
        self._state = np.zeros((3, 3 * BANDS))

    def push(self, bands: Array, origin: int, start: int, end: int, length: int) -> Split:
        """The frames that the samples from `start` to `end` complete. Both are multiples of `LOOK_AHEAD`.

        Column 0 of `bands` is sample `origin`. The frames stop with the first that is not before sample `length`.
        """
        start, end = start - LOOK_AHEAD, max(start - LOOK_AHEAD, min(end - LOOK_AHEAD, length + -length % FRAME))
        frames = np.empty((4, (end - start) // FRAME, BANDS))

        def fill(group: Group) -> None:
            hop = group.block_size // HOPS
            blocks = periodicities(
                bands, group, start - origin, math.ceil((end - start) / hop) + 1, max(0, 1 - start // hop)
            )
            _interpolate(blocks, hop // FRAME, group.bands.start, frames)

        run_all([partial(fill, group) for group in GROUPS])
        whole, raw = frames[WHOLE], frames[TONAL]
        smoothed = np.hstack([whole, raw, raw / (np.maximum(whole - raw, 0) + EPSILON)])
        _low_pass(smoothed, self._state)
        whole, raw, ratio = np.hsplit(smoothed, 3)
        tonal = raw * -np.expm1(-20 * np.maximum(ratio / GATE_SCALE - 0.07, 0))
        return Split(frames[BASIS], tonal, np.maximum(whole - tonal, 0), frames[FREQUENCY])


def specific_tonality(split: Split) -> Array:
    """Tones that are faint beside the whole noise are suppressed (clause 6.2.8)."""
    signal_to_noise = split.tonal.max(axis=1) / (split.noise.sum(axis=1) + EPSILON)
    gate = -np.expm1(-35 * np.maximum(signal_to_noise - 0.003, 0))
    return np.asarray(_TONALITY_CALIBRATION * gate[:, None] * split.tonal)


def specific_loudness(split: Split) -> Array:
    """Clause 8.1.1. The larger part is factored out, since near silence the exponent is huge."""
    exponent = 0.5459 + 0.2918 / ((split.tonal + split.noise).max(axis=1, keepdims=True) + EPSILON)
    noise = 0.5331 * split.noise
    larger, smaller = np.maximum(split.tonal, noise), np.minimum(split.tonal, noise)
    return np.asarray(larger * (1 + (smaller / np.maximum(larger, 1e-300)) ** exponent) ** (1 / exponent))


@kernel
def _interpolate(blocks: Array, steps: int, first_band: int, frames: Array) -> None:
    """One loop serves all four quantities, so that a tonal loudness that equals the whole stays equal to it."""
    for q in range(len(blocks)):
        for j in range(frames.shape[1]):
            i, share = j // steps, (j % steps + 1) / steps
            for b in range(blocks.shape[1]):
                frames[q, j, first_band + b] = (1 - share) * blocks[q, b, i] + share * blocks[q, b, i + 1]


@kernel
def _low_pass(frames: Array, state: Array) -> None:
    """In place. Three one-pole filters respond with binomials in j, and j² is a sum of those three."""
    gain = (1 - _POLE) ** 3 / (_POLE + _POLE**2)
    for j in range(len(frames)):
        for n in range(frames.shape[1]):
            once, twice, thrice = _POLE * state[0, n], _POLE * state[1, n], _POLE * state[2, n]
            output = gain * max(2 * thrice - twice, 0.0)
            once += frames[j, n]
            alive = once + twice + thrice > _NOTHING
            state[0, n], state[1, n], state[2, n] = (
                alive * once,
                alive * (once + twice),
                alive * (once + twice + thrice),
            )
            frames[j, n] = output
