"""The start of an analysis: what is skipped, and whether the counted sound was cut out of a steady one.

Every model starts from rest, so to a model a cut is a click and an onset. Neither was in the sound.
"""

import math

import numpy as np

from earful.support.kernels import Array, kernel, larger

#: So much counted sound is held back at the start, for the meters to see how it goes on.
OPENING_S = 1.0
#: They may rely on this much of it. A resampler keeps the rest for later.
SEEN_S = 0.8
#: Loudness takes this long to rise to within 1 %, and to forget the click of a cut.
LONGEST_EDGE_S = 0.3

_LEAD_IN_S = 0.7  # The Fast level rises for 0.625 s.
_LEAD_IN_STEP_S = 0.002  # A frame of loudness.
_EDGE_BLOCK_S = 0.025  # A cycle of 40 Hz.
_EDGE_PEAK_RATIO = 1.5
# By how much a lead-in may exceed the counted sound in power: over its whole length, and in its strongest 0.1 s and
# 5 ms. The last tells a rough sound from a smooth one.
_LEAD_IN_RATIOS = {OPENING_S: 10 ** (1 / 10), 0.1: 10 ** (1.5 / 10), 0.005: 10 ** (2.5 / 10)}


class Opening:
    """Drops the first `skip_s` of a stream of (samples, channels), and lets the first counted second pass at once."""

    def __init__(self, sample_rate: int, channels: int, skip_s: float) -> None:
        self._sample_rate, self._skip_s = sample_rate, skip_s
        self.skipped = self._to_skip = round(skip_s * sample_rate)
        self._last_skipped: Array = np.empty((0, channels))
        self._held: list[Array] = []
        self._open = False

    def push(self, block: Array, last: bool) -> Array:
        if self._open:
            return block
        if self._to_skip:
            skipped, block = block[: self._to_skip], block[self._to_skip :]
            self._to_skip -= len(skipped)
            kept = math.ceil(_LEAD_IN_S * self._sample_rate)
            self._last_skipped = np.concatenate([self._last_skipped, skipped[-kept:]])[-kept:]
        self._open = last or sum(map(len, self._held)) + len(block) >= OPENING_S * self._sample_rate
        if not self._open:
            self._held += [np.array(block)] if len(block) else []
            return block[:0]
        held, self._held = self._held, []
        return np.concatenate([*held, block]) if held else block

    def lead_in(self, counted: Array) -> tuple[Array, float]:
        """Give the end of what was skipped, for the models to settle on, and its length in seconds.

        It is empty if it is quieter, louder, brighter or rougher than the first second that is `counted`, in any
        channel. Such a sound would linger in the models, and so count after all.
        """
        duration_s = math.floor(min(self._skip_s, _LEAD_IN_S) / _LEAD_IN_STEP_S + 1e-6) * _LEAD_IN_STEP_S
        if count := min(round(duration_s * self._sample_rate), len(self._last_skipped)):
            samples = self._last_skipped[-count:]
            if all(self._is_like(before, after) for before, after in zip(samples.T, counted.T, strict=True)):
                return samples, duration_s
        return self._last_skipped[:0], 0.0

    def _is_like(self, before: Array, after: Array) -> bool:
        """Compare the samples, and their first two differences, which stress the treble."""
        if min(len(before), len(after)) < 3:
            return False
        tenth = round(0.1 * self._sample_rate)
        if before[-2 * tenth :].var() < 0.5 * -_greatest_mean(-np.square(after - after.mean()), tenth):
            return False  # It would make the minimum.
        for order in range(3):
            squares = [np.square(x - x.mean()) for x in (np.diff(before, order), np.diff(after, order))]
            for block_s, ratio in _LEAD_IN_RATIOS.items():
                skipped, counted = (_greatest_mean(x, round(block_s * self._sample_rate)) for x in squares)
                if skipped > ratio * counted:
                    return False
        return True


def _greatest_mean(values: Array, size: int) -> float:
    """Of any `size` successive values, or of all if they are fewer."""
    size, sums = min(size, len(values)), np.append(0, np.cumsum(values, dtype=np.float64))
    return float((sums[size:] - sums[:-size]).max() / size)


def edge_of(samples: Array, sample_rate: int) -> float:
    """Tell for how many seconds, up to `LONGEST_EDGE_S`, a signal starts with nothing but what follows later.

    Whatever a model finds in that time beyond what it finds later is due to the cut. The time is 0 for a signal that
    starts with silence or with an impact. A later impact ends it, if it is higher or steeper than what follows.
    """
    seen = np.array(samples[: round(SEEN_S * sample_rate)], np.float64)
    peaks = _block_peaks(seen, round(_EDGE_BLOCK_S * sample_rate))
    early = min(round(LONGEST_EDGE_S / _EDGE_BLOCK_S), len(peaks) // 2)
    if len(peaks) - early < 4:
        return 0.0
    return _EDGE_BLOCK_S * _count_alike(peaks[:early], peaks[early:])


@kernel
def _block_peaks(x: Array, size: int) -> Array:
    """The greatest magnitude, in each block, of the samples less their mean and of their first two differences."""
    total = 0.0
    for n in range(len(x)):
        total += x[n]
    mean = total / len(x)
    peaks = np.empty((max(len(x) - 2, 0) // size, 3))
    for block in range(len(peaks)):
        here, height, slope, bend = x[block * size :], 0.0, 0.0, 0.0
        for n in range(size):
            height = larger(height, abs(here[n] - mean))
            slope = larger(slope, abs(here[n + 1] - here[n]))
            bend = larger(bend, abs(here[n + 2] - 2 * here[n + 1] + here[n]))
        peaks[block, 0], peaks[block, 1], peaks[block, 2] = height, slope, bend
    return peaks


@kernel
def _count_alike(early: Array, later: Array) -> int:
    """Count the early blocks up to the first whose peaks are unusually high, or far lower than any later ones."""
    quietest = later[0, 0]
    for block in range(len(later)):
        quietest = min(quietest, later[block, 0])
    quarter = len(later) // 4
    for block in range(len(early)):
        if early[block, 0] < quietest / 3:
            return block
        for kind in range(3):
            # A peak is usual if three quarters of the later sound reach it. A lone later impact must not excuse it.
            quarters_reaching = 0
            for first in range(0, 4 * quarter, quarter):
                highest = 0.0
                for other in range(first, first + quarter):
                    highest = max(highest, later[other, kind])
                quarters_reaching += early[block, kind] <= _EDGE_PEAK_RATIO * highest
            if quarters_reaching < 3:
                return block
    return len(early)


def without_edge(time: Array, values: Array, edge_s: float) -> Array | None:
    """Hold a meter's first values, up to `edge_s`, within the range of those that follow. None if there is no edge."""
    if not edge_s:
        return None
    edge, first, end = time.searchsorted((edge_s, min(LONGEST_EDGE_S, time[-1] / 2), SEEN_S)).tolist()
    if first >= end:
        return None
    held = values.copy()
    _clip_to_range(held[:edge], values[first:end])
    return held


@kernel
def _clip_to_range(values: Array, others: Array) -> None:
    """Hold the values between the least and the greatest of the others, in place."""
    lowest = highest = others[0]
    for other in others:
        lowest, highest = min(lowest, other), max(highest, other)
    for n in range(len(values)):
        values[n] = min(max(values[n], lowest), highest)
