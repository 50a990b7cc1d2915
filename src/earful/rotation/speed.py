"""The course of a shaft: its angle and speed against time, and its runs up and down."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import numpy.typing as npt

from earful.support.errors import SignalError
from earful.support.kernels import Array

#: A slower shaft counts as standing still.
LOWEST_RPM = 60
HIGHEST_RPM = 1_000_000
UP, DOWN, STEADY = "up", "down", "steady"
#: A speed that changes by this factor at once is a fault of its record.
JUMP = 1.5

_STEADY_SHARE = 0.05  # A speed whose range is under this share of its mean is steady.
_RETREAT_SHARE = 0.1  # A run ends where the speed turns back by this share of its range.


@dataclass(frozen=True, eq=False)
class Turning:
    """A time in which the shaft turns and its speed is known. Between the knots, the angle is a cubic.

    Attributes
    ----------
    time, angle, rate
        At each knot: seconds, revolutions, and revolutions per second.
    """

    time: Array
    angle: Array
    rate: Array

    def angle_at(self, time_s: npt.ArrayLike) -> Array:
        return np.asarray(self._curve(time_s))

    def rate_at(self, time_s: npt.ArrayLike) -> Array:
        return np.asarray(self._curve(time_s, 1))

    def time_at(self, angle: Array) -> Array:
        """Invert `angle_at` by Newton's method, which starts from straight lines between the knots."""
        time = np.interp(angle, self.angle, self.time)
        for _ in range(8):
            time = (time - (self.angle_at(time) - angle) / self.rate_at(time)).clip(self.time[0], self.time[-1])
        return np.asarray(time)

    def within(self, begin_s: float, end_s: float) -> list["Turning"]:
        """Give the part that lies between two times, if any does."""
        begin_s, end_s = max(begin_s, self.time[0]), min(end_s, self.time[-1])
        if end_s - begin_s < 1e-6:
            return []
        inner = self.time[self.time.searchsorted(begin_s + 1e-7) : self.time.searchsorted(end_s - 1e-7)]
        time = np.concatenate([[begin_s], inner, [end_s]])
        return [Turning(time, self.angle_at(time), self.rate_at(time))]

    @cached_property
    def _curve(self) -> Any:
        from scipy.interpolate import CubicHermiteSpline  # Slow to import, and only rotation needs it.

        return CubicHermiteSpline(self.time, self.angle, self.rate)


def without_standstills(time: Array, angle: Array, rate: Array) -> list[Turning]:
    """Cut knots into the times in which the shaft turns at `LOWEST_RPM` or more."""
    changes = np.flatnonzero(np.diff(60 * rate >= LOWEST_RPM - 1e-6, prepend=False, append=False))
    parts = [slice(first, stop) for first, stop in changes.reshape(-1, 2) if stop - first > 1]
    return [Turning(time[part], angle[part], rate[part]) for part in parts]


@dataclass(frozen=True)
class Run:
    """A time in which the speed goes `UP` or `DOWN`, or is `STEADY`. Runs are numbered from 1."""

    number: int
    direction: str
    start_s: float
    end_s: float


@dataclass(frozen=True, eq=False, repr=False)
class Speed:
    """The speed of a shaft against time. It is unknown outside its `turnings`, and never extrapolated.

    Attributes
    ----------
    source
        Where the speed comes from, in words.
    flags, notes
        The reasons to doubt it, and sentences on those and on what was repaired or left out.
    on_file_clock
        Whether its times count from the start of a file, and not from the first sample of an array.

    Examples
    --------
    >>> speed = earful.speed_from_rpm([1000, 3000, 2000], time_s=[0, 4, 6])
    >>> speed
    <speed from values in rpm: 1,000 to 3,000 rpm in 0 to 6 s, 2 runs>
    >>> print(speed.rpm([1, 5, 7]))
    [1500. 2500.   nan]
    """

    turnings: tuple[Turning, ...]
    source: str
    flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    on_file_clock: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not self.turnings:
            raise SignalError(
                f"The speed from {self.source} is unknown or under {LOWEST_RPM} rpm all through the sound. "
                "Check its scale and its times."
            )
        if self.range_rpm[1] > HIGHEST_RPM:
            raise SignalError(f"The speed from {self.source} reaches {self.range_rpm[1]:.3g} rpm. Check its scale.")

    def __repr__(self) -> str:
        return f"<speed from {self}{''.join(f'; {flag}' for flag in self.flags)}>"

    def __str__(self) -> str:
        speeds = " to ".join(dict.fromkeys(f"{rpm:,.0f}" for rpm in self.range_rpm))
        times = f"{round(self.turnings[0].time[0], 2):zg} to {round(self.turnings[-1].time[-1], 2):g} s"
        course = self.runs[0].direction if len(self.runs) == 1 else f"{len(self.runs)} runs"
        return f"{self.source}: {speeds} rpm in {times}, {course}"

    @property
    def account(self) -> str:
        """Where it comes from, its course and its notes, in sentences."""
        return " ".join([f"Speed from {self}.", *self.notes])

    def rpm(self, time_s: npt.ArrayLike) -> Array:
        """Give the speed at rising times, and NaN where it is unknown."""
        time = np.atleast_1d(np.asarray(time_s, np.float64))
        rpm = np.full(len(time), np.nan)
        for turning in self.turnings:
            inside = slice(time.searchsorted(turning.time[0]), time.searchsorted(turning.time[-1], "right"))
            rpm[inside] = 60 * turning.rate_at(time[inside])
        return rpm

    @cached_property
    def range_rpm(self) -> tuple[float, float]:
        rates = np.concatenate([turning.rate for turning in self.turnings])
        return 60 * float(rates.min()), 60 * float(rates.max())

    @cached_property
    def runs(self) -> list[Run]:
        """The runs in their order. One ends at each reversal, and where the speed becomes unknown."""
        lowest, highest = self.range_rpm
        if highest - lowest < _STEADY_SHARE * (highest + lowest) / 2:
            return [Run(1, STEADY, float(self.turnings[0].time[0]), float(self.turnings[-1].time[-1]))]
        runs: list[Run] = []
        for turning in self.turnings:
            for first, last in pairwise(_reversals(turning.rate, _RETREAT_SHARE * (highest - lowest) / 60)):
                rates = turning.rate[first : last + 1]
                direction = UP if rates.argmax() > rates.argmin() else DOWN
                if np.ptp(rates) < _STEADY_SHARE * rates.mean() and len(self.turnings) > 1:
                    direction = STEADY
                runs.append(Run(len(runs) + 1, direction, float(turning.time[first]), float(turning.time[last])))
        return runs

    def mean_rpm(self, run: Run) -> float:
        """Give a run's mean speed, to a tenth of an rpm."""
        parts = [part for turning in self.turnings for part in turning.within(run.start_s, run.end_s)]
        return round(float(60 * sum(np.ptp(p.angle) for p in parts) / sum(np.ptp(p.time) for p in parts)), 1)

    def within(self, spans: Iterable[tuple[float, float]]) -> "Speed":
        """Keep what lies within these times, and note how much of them that leaves uncovered."""
        spans = list(spans)
        turnings = tuple(part for span in spans for turning in self.turnings for part in turning.within(*span))
        total_s = sum(end_s - begin_s for begin_s, end_s in spans)
        missing_s = total_s - sum(turning.time[-1] - turning.time[0] for turning in turnings)
        notes = [note for note in self.notes if not note.startswith(_UNCOVERED)]
        if missing_s > max(0.25, 0.01 * total_s):
            notes.append(f"{_UNCOVERED} for {missing_s:.3g} s of {total_s:.4g} s. That time is left out.")
        return replace(self, turnings=turnings, notes=tuple(notes))

    def moved(self, later_s: float = 0.0, ratio: float = 1.0) -> "Speed":
        """Give the speed with `later_s` added to its times, of a shaft that turns `ratio` times as fast."""
        moved = (Turning(old.time + later_s, old.angle * ratio, old.rate * ratio) for old in self.turnings)
        return replace(self, turnings=tuple(moved))

    def since(self, start_s: float) -> "Speed":
        """Give the speed on the clock of a recording that was read from this second of its file on."""
        return replace(self.moved(-start_s), on_file_clock=False) if self.on_file_clock else self


_UNCOVERED = f"The speed is unknown or under {LOWEST_RPM} rpm"


def _reversals(rate: Array, retreat: float) -> list[int]:
    """Give the first knot, each maximum or minimum from which the rate then retreats far enough, and the last knot."""
    values: Sequence[float] = rate.tolist()
    reversals, lowest, highest, direction = [0], 0, 0, 0
    for index, value in enumerate(values):
        if value > values[highest]:
            highest = index
        if value < values[lowest]:
            lowest = index
        if direction <= 0 and value - values[lowest] > retreat:
            reversals += [lowest] if direction else []
            direction, highest = 1, index
        elif direction >= 0 and values[highest] - value > retreat:
            reversals += [highest] if direction else []
            direction, lowest = -1, index
    return [*reversals, len(values) - 1]


def positive(name: str, value: float) -> float:
    """Check an option that must be a number above 0."""
    if not (isinstance(value, int | float | np.number) and 0 < value < math.inf):
        raise SignalError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)
