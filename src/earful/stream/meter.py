"""The streaming form that every metric has: samples of one channel in, frames out."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

import numpy as np

from earful.audio.conditioning import MODEL_RATE_HZ
from earful.support.kernels import Array, kernel

# Frame times and interval edges are sums of decimal fractions. Times this close count as equal.
SAME_TIME_S = 1e-7


@dataclass(frozen=True)
class Source:
    """What is known of a channel: its rate, and the range of magnitudes at which its recorder clips."""

    sample_rate: int
    clipping_pa: tuple[float, float] | None = None

    @classmethod
    def of_16_bits(cls, sample_rate: int, full_scale_pa: float) -> "Source":
        """Describe a stream that clips from the highest value of 16 bits on, which finer formats reach too."""
        return cls(sample_rate, (full_scale_pa * 32767 / 32768, math.inf))


class Form(StrEnum):
    """The forms in which a meter can take its samples."""

    RAW = "raw"  # As they came.
    FILTERED = "filtered"  # High-passed, which removes any offset.
    AUDIBLE = "audible"  # High-passed, and at `audible_rate`, which holds no ultrasound.
    RESAMPLED = "resampled"  # High-passed, and at 48 kHz.
    CENTRED = "centred"  # Less a constant offset, and at 48 kHz.


@dataclass(frozen=True)
class Frames:
    """Consecutive frames of one series of one channel. Time is the first axis of every array.

    If they are `lendable`, an interval that holds no frame of the series takes the nearest one.
    Where a steady sound was cut, maxima, minima and percentiles are taken of `edgeless` in place of `values`.
    If they are `remembered`, a tally keeps them in their order, for a metric that needs the course of a slow series.
    """

    time: Array
    values: Array
    specific: Array | None = None
    out_of_range: Array | None = None
    lendable: bool = True
    edgeless: Array | None = None
    remembered: bool = False

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, part: slice) -> "Frames":
        return Frames(
            self.time[part],
            self.values[part],
            None if self.specific is None else self.specific[part],
            None if self.out_of_range is None else self.out_of_range[part],
            self.lendable,
            None if self.edgeless is None else self.edgeless[part],
            self.remembered,
        )

    def count_before(self, time_s: float) -> int:
        return int(self.time.searchsorted(time_s - SAME_TIME_S))

    def since(self, time_s: float) -> "Frames":
        return self[self.count_before(time_s) :]


class Meter(ABC):
    """Turns the samples of one channel into frames, which do not depend on how the samples are split into blocks.

    Attributes
    ----------
    title, shortest_s
        A signal shorter than this is refused, with the title in the message.
    delay_s
        How far past a frame's time it needs samples.
    cost_ms
        Roughly its processor time for a second of sound. The dearest meters start first.
    """

    title: ClassVar[str]
    shortest_s: float
    delay_s: ClassVar[float] = 0.0
    cost_ms: ClassVar[float] = 1.0
    takes: ClassVar[Form] = Form.RESAMPLED
    #: Whether it has filters that may settle on the end of skipped sound. Other meters start after the skip.
    settles: ClassVar[bool] = False

    #: If it settles: for how long its samples start as if cut out of a steady sound. The pipeline sets this before the
    #: first `push`, which holds `opening.SEEN_S` or the whole signal.
    edge_s = 0.0

    @abstractmethod
    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        """The frames that these samples complete, by the name of their series."""

    def with_other_ear(self, other: "Meter") -> dict[str, Frames]:
        """The binaural series of the latest `push` to both, if the model says how two ears combine."""
        return {}


class Framer:
    """Cuts a stream into complete frames, the first of which starts at sample 0."""

    def __init__(self, length: int, hop: int, dtype: type = np.float64, rate: int = MODEL_RATE_HZ) -> None:
        self.length, self.hop, self._rate = length, hop, rate
        self.count = 0
        self.held: Array = np.empty(0, dtype)

    def push(self, samples: Array) -> tuple[Array, Array]:
        """The start of each new frame in seconds, and a (frames, length) view of them, which is not to be changed."""
        if len(self.held):
            samples = np.concatenate([self.held, samples], dtype=self.held.dtype)
        else:
            samples = np.ascontiguousarray(samples, self.held.dtype)
        new = max(0, (len(samples) - self.length) // self.hop + 1)
        starts_s = np.arange(self.count, self.count + new) * self.hop / self._rate
        self.count += new
        self.held = samples[new * self.hop :].copy()
        strides = (self.hop * samples.itemsize, samples.itemsize)
        return starts_s, np.ndarray((new, self.length), samples.dtype, samples, strides=strides)


class ClockFramer:
    """Cuts a stream of any rate into `per_second` frames a second, whose numbers of samples may differ by one."""

    def __init__(self, sample_rate: int, per_second: int = 1000) -> None:
        self._sample_rate, self._per_second = sample_rate, per_second
        self._frames = self._samples = 0
        self._held: Array = np.empty(0)

    def push(self, samples: Array, last: bool) -> tuple[Array, Array, Array]:
        """Each new frame's start in seconds, their samples, and where among these each frame ends."""
        samples = np.concatenate([self._held, samples]) if len(self._held) else samples
        total = self._samples + len(samples)
        rate, per_second = self._sample_rate, self._per_second
        frames = (total - 1) * per_second // rate + 1 if last else total * per_second // rate
        numbers, ends = _clock_frames(self._frames, frames, rate, per_second, self._samples, total)
        used = int(ends[-1]) if len(ends) else 0
        self._frames, self._samples, self._held = frames, self._samples + used, samples[used:].copy()
        return numbers / per_second, samples[:used], ends


@kernel
def _clock_frames(first: int, end: int, rate: int, per_second: int, before: int, total: int) -> tuple[Array, Array]:
    """The number of each frame, and its end among the samples from `before` to `total`, rounded up."""
    count = max(0, end - first)
    numbers, ends = np.empty(count), np.empty(count, np.int64)
    for n in range(count):
        numbers[n] = first + n
        ends[n] = min(((first + n + 1) * rate + per_second - 1) // per_second, total) - before
    return numbers, ends
