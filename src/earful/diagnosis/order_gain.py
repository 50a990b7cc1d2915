"""The treatment of an order: a narrow band that follows the speed of its shaft."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from earful.audio.recording import Recording
from earful.diagnosis.continuation import MARGIN_S, margin
from earful.diagnosis.treatments import Treatment, check_gain
from earful.rotation.orders import STRONGEST, orders
from earful.rotation.speed import Speed, Turning
from earful.support.errors import EarfulError
from earful.support.kernels import Array, inline, kernel

# An order's amplitude and phase are splines with a knot every two revolutions. Half an order away, nothing changes.
_KNOT_REVOLUTIONS = 2
_REACH = 4  # A spline spans so many knots.
_LOWEST_ORDER, _HIGHEST_ORDER = 0.5, 4096
_HIGHEST_SOUGHT = 128
_DEEPEST_DB = 40
_USABLE_SHARE = 0.49  # Of the sample rate. Above it, an order is not in the sound.


@dataclass(frozen=True)
class OrderGain(Treatment):
    """A treatment that changes the level of an `order` by `gain_db`, in a band that follows the `speed`.

    The band reaches about a tenth of an order to each side. The times of `speed` count from the first sample of the
    sound. Where the speed is unknown, the sound stays as it is.

    Examples
    --------
    >>> quieter = earful.treat(tone(100, 70, 3), 48000, [OrderGain(4, -20, earful.speed_from_rpm(1500))])
    >>> round(earful.level(quieter, 48000, weighting="Z").leq, 1)
    50.0
    """

    order: float
    gain_db: float
    speed: Speed = field(repr=False)
    kind: ClassVar[str] = "order"

    def __post_init__(self) -> None:
        if not _LOWEST_ORDER <= self.order <= _HIGHEST_ORDER:
            raise EarfulError(
                f"{self.option}: the order comes first, and lies from {_LOWEST_ORDER} to {_HIGHEST_ORDER}."
            )
        check_gain(self)

    @staticmethod
    def process(treatments: Sequence["OrderGain"], blocks: Iterable[Array], sample_rate: int) -> Iterator[Array]:
        """Each is applied in two halves, which widens the notch and so follows an order whose level changes fast."""
        for treatment in treatments:
            if treatment.order * treatment.speed.range_rpm[0] / 60 >= _USABLE_SHARE * sample_rate:
                raise EarfulError(f"{treatment.option}: the sound reaches only up to {sample_rate / 2:g} Hz.")
            for _ in range(2):
                blocks = _changed(blocks, sample_rate, treatment, 10 ** (treatment.gain_db / 40) - 1)
        return iter(blocks)

    @property
    def subject(self) -> str:
        return f"order {self.order:.10g}"

    def cells(self) -> dict[str, float]:
        low_hz, high_hz = (round(self.order * rpm / 60, 1) for rpm in self.speed.range_rpm)
        return {"order": self.order, "low_hz": low_hz, "high_hz": high_hz}

    def arguments(self) -> tuple[float, ...]:
        return self.order, self.gain_db

    def with_gain(self, gain_db: float) -> "OrderGain":
        return replace(self, gain_db=gain_db)


def order_cuts(recording: Recording, speed: Speed) -> list[OrderGain]:
    """Turn each of the strongest orders down to the level of the noise around it. `speed` is on the sound's clock."""
    peaks = orders(recording, speed=speed, highest_order=_HIGHEST_SOUGHT).peaks
    return [
        OrderGain(peak.order, -min(_DEEPEST_DB, math.ceil(peak.prominence_db)), speed)
        for peak in [peak for peak in peaks if peak.order >= _LOWEST_ORDER][:STRONGEST]
    ]


class _Shaft:
    """Gives each sample's angle on one rising scale for all turnings, with room between them.

    A turning goes on at its last speed through the sound's margins, so that the order is not let through at the ends.
    """

    def __init__(self, speed: Speed) -> None:
        self._parts: list[tuple[Turning, float, float, float]] = []
        middles_s = [(earlier.time[-1] + later.time[0]) / 2 for earlier, later in pairwise(speed.turnings)]
        start = 0.0
        for turning, (earliest_s, latest_s) in zip(
            speed.turnings, pairwise([-np.inf, *middles_s, np.inf]), strict=True
        ):
            begin_s, end_s = max(earliest_s, turning.time[0] - MARGIN_S), min(latest_s, turning.time[-1] + MARGIN_S)
            first, last = self._extended(turning, np.array([begin_s, end_s]))[0]
            self._parts.append((turning, begin_s, end_s, start - first))
            start += last - first + 2 * _REACH * _KNOT_REVOLUTIONS

    def at(self, time: Array) -> tuple[Array, Array]:
        """Give the angle and the revolutions per second at rising times. Both are 0 where the speed is unknown."""
        angle, rate = np.zeros((2, len(time)))
        for turning, begin_s, end_s, offset in self._parts:
            own = slice(*time.searchsorted([begin_s, end_s]))
            if own.stop > own.start:
                angle[own], rate[own] = self._extended(turning, time[own])
                angle[own] += offset
        return angle.clip(0), rate

    @staticmethod
    def _extended(turning: Turning, time: Array) -> tuple[Array, Array]:
        known = time.clip(turning.time[0], turning.time[-1])
        rate = turning.rate_at(known)
        return turning.angle_at(known) + rate * (time - known), rate


def _changed(blocks: Iterable[Array], sample_rate: int, treatment: OrderGain, share: float) -> Iterator[Array]:
    """Add `share` of the order to the sound. A block waits until all splines that reach into it are complete."""
    shaft, position = _Shaft(treatment.speed), -margin(sample_rate)
    waiting: deque[tuple[Array, Array, Array, float]] = deque()
    # For each knot from `first_knot` on: the weighted sums of each channel times the carrier, and of the weights.
    sums, weights, first_knot = np.zeros((0, 0), complex), np.zeros(0), 0

    def finished(block: Array, place: Array, carrier: Array, furthest: float) -> Array:
        amplitudes = 2 * share * sums / np.maximum(weights, 1e-30)[:, None]
        return _with_order(block, place - first_knot, carrier, amplitudes)

    for block in (block for block in blocks if len(block)):
        angle, rate = shaft.at((position + np.arange(len(block))) / sample_rate)
        position += len(block)
        is_heard = (rate > 0) & (treatment.order * rate < _USABLE_SHARE * sample_rate)
        place, carrier = angle / _KNOT_REVOLUTIONS, np.exp(2j * np.pi * treatment.order * angle) * is_heard
        if not len(weights):
            sums, first_knot = np.zeros((0, block.shape[1]), complex), int(place[rate > 0].min(initial=place.max()))
        if (new := int(place.max()) + _REACH - first_knot - len(weights)) > 0:
            sums, weights = np.pad(sums, [(0, new), (0, 0)]), np.pad(weights, (0, new))
        block = np.ascontiguousarray(block, np.float64)
        _project(block, place - first_knot, carrier, rate * is_heard, sums, weights)
        waiting.append((block, place, carrier, place.max()))
        # Where the speed is unknown, the turning before is over and no spline is open.
        reached = place[-1] if rate[-1] > 0 else np.inf
        while waiting and waiting[0][3] + _REACH < reached:
            done = waiting.popleft()
            yield finished(*done)
            if (past := int(done[3]) - first_knot) > 0:
                sums, weights, first_knot = sums[past:], weights[past:], first_knot + past
    yield from (finished(*rest) for rest in waiting)


@inline
def _splines(after: float) -> tuple[float, float, float, float]:
    """The four cubic B-splines that are not 0 at this share of the way between two knots. They add up to 1."""
    before = 1 - after
    return before**3 / 6, (4 - (6 - 3 * after) * after**2) / 6, (4 - (6 - 3 * before) * before**2) / 6, after**3 / 6


@kernel
def _project(block: Array, place: Array, carrier: Array, rate: Array, sums: Array, weights: Array) -> None:
    """Σ B(θ) x exp(−2πi o θ) dθ and Σ B(θ) dθ for the spline B of each knot."""
    for n in range(len(block)):
        if rate[n] > 0:
            knot = int(place[n])
            for step, spline in enumerate(_splines(place[n] - knot)):
                weights[knot + step] += spline * rate[n]
                for channel in range(block.shape[1]):
                    sums[knot + step, channel] += spline * rate[n] * block[n, channel] * np.conj(carrier[n])


@kernel
def _with_order(block: Array, place: Array, carrier: Array, amplitudes: Array) -> Array:
    """x + Re(exp(2πi o θ) Σ a B(θ)), with the amplitude a of each knot."""
    changed = block.copy()
    for n in range(len(block)):
        if carrier[n] != 0:
            knot = int(place[n])
            for step, spline in enumerate(_splines(place[n] - knot)):
                for channel in range(block.shape[1]):
                    changed[n, channel] += spline * (amplitudes[knot + step, channel] * carrier[n]).real
    return changed
