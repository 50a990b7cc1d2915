"""Finds a dead microphone: one that gives nothing but its own faint, even hiss.

A quiet room is never that even for long, and its sound lies mostly in the bass.
"""

import numpy as np

from earful.audio.checks import REFERENCE_PA
from earful.stream.intervals import Summary
from earful.stream.meter import ClockFramer, Form, Frames, Meter, Source
from earful.stream.metric import Findings, Flag, Metric
from earful.stream.settings import Settings
from earful.stream.tally import Tally
from earful.support.kernels import Array, kernel

DEAD_MICROPHONE = Flag(
    "dead_microphone",
    "Half an hour held only a faint, even hiss. Check the microphone and its cable.",
    place=3,
)

#: The columns of the series: the variance of the samples and of their differences in Pa²; 1 if the frame sounds like
#: hiss; and for how many seconds the hiss has been even.
POWER, TREBLE, HISSING, LASTED_S = range(4)

DEAD_AFTER_S = 1800
_FRAMES_PER_SECOND = 4
_LOUDEST_PA2 = REFERENCE_PA**2 * 10 ** (50 / 10)
_LEAST_TREBLE = 0.1  # Over the power. White noise has 2, pink noise about 0.4, and the rumble of a room 0.01.
_LEAST_KURTOSIS = 1.6  # A tone has 1.5, and Gaussian noise 3.
_POWER_RANGE, _TREBLE_RANGE = 10 ** (8 / 10), 10 ** (2 / 10)


class HissCheck(Metric):
    name, flags = "hiss", (DEAD_MICROPHONE,)

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [HissMeter(source.sample_rate)]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        tally = summary.tallies.get(self.name)
        if tally and (tally.max[LASTED_S] >= DEAD_AFTER_S or _is_all_hiss(tally)):
            found.flags.add(DEAD_MICROPHONE)


HISS = HissCheck()


class HissMeter(Meter):
    """Describes each quarter of a second."""

    title = "any analysis"
    shortest_s = 0.001
    delay_s = 1 / _FRAMES_PER_SECOND
    cost_ms = 0.1
    takes = Form.RAW

    def __init__(self, sample_rate: int) -> None:
        self._framer = ClockFramer(sample_rate, _FRAMES_PER_SECOND)
        self._frame_samples = sample_rate // _FRAMES_PER_SECOND
        self._run = np.zeros(5)

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        time, samples, ends = self._framer.push(samples, last)
        if last and len(ends) and ends[-1] - (ends[-2] if len(ends) > 1 else 0) < self._frame_samples:
            ends = ends[:-1]  # The signal ends within this frame.
        values = np.empty((len(ends), 4))
        _describe(samples, ends, self._run, values)
        return {HISS.name: Frames(time[: len(ends)], values)}


def _is_all_hiss(tally: Tally) -> bool:
    """Tell whether an interval is long enough to judge, and even hiss throughout. This holds across parts."""
    return bool(
        tally.count >= DEAD_AFTER_S * _FRAMES_PER_SECOND
        and tally.min[HISSING]
        and tally.max[POWER] < _POWER_RANGE * tally.min[POWER]
        and tally.max[TREBLE] < _TREBLE_RANGE * tally.min[TREBLE]
    )


@kernel
def _describe(samples: Array, ends: Array, run: Array, out: Array) -> None:
    """`run` holds the length of the present run of hiss, and its least and greatest power and treble."""
    lasted_s, least, greatest, least_treble, greatest_treble = run
    start = 0
    for frame in range(len(ends)):
        x = samples[start : ends[frame]]
        start = ends[frame]
        total = squares = fourths = steps = 0.0
        for n in range(len(x)):
            total += x[n]
        mean = total / len(x)
        for n in range(len(x) - 1):
            square = (x[n] - mean) ** 2
            squares, fourths, steps = squares + square, fourths + square**2, steps + (x[n + 1] - x[n]) ** 2
        power, treble = squares / len(x), steps / len(x)
        noisy = fourths / len(x) > _LEAST_KURTOSIS * power**2
        hissing = noisy and power < _LOUDEST_PA2 and treble > _LEAST_TREBLE * power
        least, greatest = min(least, power), max(greatest, power)
        least_treble, greatest_treble = min(least_treble, treble), max(greatest_treble, treble)
        if hissing and greatest < _POWER_RANGE * least and greatest_treble < _TREBLE_RANGE * least_treble:
            lasted_s += 1 / _FRAMES_PER_SECOND
        else:
            lasted_s, least, greatest, least_treble, greatest_treble = 0.0, power, power, treble, treble
        out[frame, POWER], out[frame, TREBLE], out[frame, HISSING], out[frame, LASTED_S] = (
            power,
            treble,
            hissing,
            lasted_s,
        )
    run[0], run[1], run[2], run[3], run[4] = lasted_s, least, greatest, least_treble, greatest_treble
