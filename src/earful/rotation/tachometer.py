"""From a tachometer's pulses to the course of its shaft: edges, their repair, and a spline through their angles."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

from earful.audio.checks import valid_rate
from earful.rotation.speed import JUMP, Speed, Turning, positive, without_standstills
from earful.stream.rows import COARSE_PULSES, DOUBTFUL_SPEED
from earful.support.errors import SignalError
from earful.support.kernels import Array, kernel

#: Gives the channel's samples in blocks, anew each time that it is called.
Blocks = Callable[[], Iterable[Array]]

SMOOTHING_S = 0.1
_FEWEST_EDGES = 12
_LEVEL_SAMPLES = 1 << 17  # The levels of a longer signal are those of so many random samples.
_NEIGHBOURS = 5
_SPURIOUS_PULSES = 0.55  # An edge that follows sooner than this is one too many.
# An interval of more pulses than this, which also lasts longer, may be a standstill.
_LONGEST_PULSES, _LONGEST_S = 4, 0.5
_KNOT_REVOLUTIONS, _KNOT_EDGES = 2, 4
_FEWEST_SAMPLES = 4
_REGULAR_SHARE = 0.9
# A gap whose length is further than this from a whole number of pulses may have been miscounted.
_MISCOUNT = 0.35
# An edge that lies further than both of these from the fitted angle is in doubt.
_MISFIT_PULSES, _MISFIT_REVOLUTIONS = 0.1, 0.05
# Edges are fitted so many at a time, which bounds the memory. Pieces overlap, and are joined in the middle of that.
_PIECE_EDGES, _OVERLAP_EDGES = 1 << 19, 1 << 16
_SLICE_EDGES = 1 << 15


@dataclass(frozen=True)
class Tachometer:
    """How a channel's pulses are read. The options are those of `speed_from_pulses`."""

    pulses_per_rev: float
    threshold: float | None = None
    hysteresis: float | None = None
    falling: bool = False
    smoothing_s: float = SMOOTHING_S

    def __post_init__(self) -> None:
        positive("The number of pulses per revolution", self.pulses_per_rev)
        positive("The smoothing time", self.smoothing_s)
        if self.hysteresis is not None:
            positive("The hysteresis", self.hysteresis)

    def speed(self, blocks: Blocks, length: int, sample_rate: float, start_s: float, source: str) -> Speed:
        """Read about `length` samples twice, for their levels and their edges. The first lies at `start_s`."""
        fit = _Fit(self, sample_rate, source)
        edges: list[Array] = []
        count = 0
        for found in self._edges(blocks, length, source):
            edges.append(start_s + found / sample_rate)
            if (count := count + len(found)) > _PIECE_EDGES:
                piece = np.concatenate(edges)
                fit.add(piece, until_s=piece[-_OVERLAP_EDGES // 2])
                edges, count = [piece[-_OVERLAP_EDGES:]], _OVERLAP_EDGES
        if count < _FEWEST_EDGES:
            raise SignalError(f"There are {count} pulses in {source}; a speed needs {_FEWEST_EDGES}. {_ADVICE}")
        fit.add(np.concatenate(edges), until_s=np.inf)
        return fit.speed()

    def _edges(self, blocks: Blocks, length: int, source: str) -> Iterator[Array]:
        """Give the edges of each block, in samples from the first."""
        low, high = _levels(blocks(), length, source)
        sign = -1.0 if self.falling else 1.0
        threshold = (low + high) / 2 if self.threshold is None else self.threshold
        hysteresis = self.hysteresis or 0.1 * (high - low)
        state = np.array([0.0, np.inf, 0.0, 0.0])
        for block in blocks():
            yield _trigger(sign * block, sign * threshold, hysteresis, state)


_ADVICE = "Check the channel, or set the trigger with --tacho-threshold and --tacho-hysteresis."


def speed_from_pulses(
    pulses: npt.ArrayLike,
    sample_rate: float,
    pulses_per_rev: float,
    *,
    threshold: float | None = None,
    hysteresis: float | None = None,
    falling: bool = False,
    smoothing_s: float = SMOOTHING_S,
) -> Speed:
    """Find a shaft's speed from the signal of a tachometer. Missing teeth, dropouts and stray pulses are repaired.

    Parameters
    ----------
    pulses : array of shape (samples,)
        The signal as it was recorded, at any scale.
    sample_rate : float
        In hertz.
    pulses_per_rev : float
        The positions on the wheel, with its missing teeth: 60 for a 60−2 wheel. It cannot be read from the signal.
    threshold, hysteresis : float, optional
        Where the trigger fires, and how far the signal must pass that to each side. By default they are half and a
        tenth of the way from the low level to the high one.
    falling : bool
        Whether to time the falling edges, and not the rising ones.
    smoothing_s : float
        The shortest time between two knots of the fitted spline. Shorten it for gear changes.

    Returns
    -------
    Speed
        From the first edge to the last. Its `notes` say what was repaired.

    Examples
    --------
    >>> speed = earful.speed_from_pulses(tone(100, 94, 2), 48000, pulses_per_rev=4)
    >>> print(speed.rpm(1).round(2))
    [1500.]
    """
    samples = np.asarray(pulses, np.float64)
    if samples.ndim != 1 or not np.isfinite(samples).all():
        raise SignalError(f"Give the pulses as finite samples of one channel, not with shape {samples.shape}.")
    tachometer = Tachometer(pulses_per_rev, threshold, hysteresis, falling, smoothing_s)
    blocks = np.array_split(samples, len(samples) // _LEVEL_SAMPLES + 1)
    return tachometer.speed(lambda: blocks, len(samples), valid_rate(sample_rate), 0.0, "the pulse signal")


def _levels(blocks: Iterable[Array], length: int, source: str) -> tuple[float, float]:
    """Find the low and the high level. Samples are drawn at random, since a stride might keep missing the pulses."""
    random, share = np.random.default_rng(0), _LEVEL_SAMPLES / max(length, 1)
    drawn = [b if share >= 1 else b[random.integers(len(b), size=round(share * len(b)))] for b in blocks if len(b)]
    samples = np.sort(np.concatenate([np.empty(0), *drawn]))
    if not len(samples) or samples[0] == samples[-1]:
        raise SignalError(f"There are no pulses in {source}: its samples are all the same. Check the channel.")
    outliers = len(samples) // 10_000
    middle = (samples[outliers] + samples[-1 - outliers]) / 2
    lower = min(int(samples.searchsorted(middle, "right")), len(samples) - 1)
    return float(samples[lower // 2]), float(samples[(lower + len(samples)) // 2])


@kernel
def _trigger(samples: Array, threshold: float, hysteresis: float, state: Array) -> Array:
    """Arm below c − h and fire above c + h. The edge is where the signal last rose through c, between two samples."""
    position, previous, crossing, armed = state[0], min(state[1], 1e300), state[2], state[3] > 0
    edges, count = np.empty(len(samples) // 2 + 1), 0
    for n in range(len(samples)):
        value = samples[n]
        if previous < threshold <= value:
            crossing = position + n - 1 + (threshold - previous) / (value - previous)
        if value < threshold - hysteresis:
            armed = True
        elif armed and value > threshold + hysteresis:
            edges[count], count, armed = crossing, count + 1, False
        previous = value
    state[0], state[1], state[2], state[3] = position + len(samples), previous, crossing, armed
    return edges[:count].copy()


def _running_median(intervals: Array) -> Array:
    """Give the median of each five successive intervals."""
    windows = np.lib.stride_tricks.sliding_window_view(intervals, _NEIGHBOURS)
    medians = np.empty(len(windows))
    for part in _slices(len(windows)):
        medians[part] = np.sort(windows[part])[:, _NEIGHBOURS // 2]
    return medians


def _slices(edges: int) -> Iterator[slice]:
    """Cut a piece of edges up for a step that needs many values for each."""
    return (slice(first, first + _SLICE_EDGES) for first in range(0, edges, _SLICE_EDGES))


def _expected_rate(intervals: Array) -> Array:
    """Give the pulses per second that the five intervals before and the five after lead one to expect of each."""

    def before(values: Array) -> Array:
        first_few = [np.median(values[:count]) for count in range(1, _NEIGHBOURS)]
        return np.concatenate([[np.nan], first_few, _running_median(values[:-1])])

    earlier, later = 1 / before(intervals), 1 / before(intervals[::-1])[::-1]
    earlier[0], later[-1] = later[0], earlier[-1]
    return np.asarray((earlier + later) / 2)


@kernel
def _without_spurious(edges: Array, expected: Array) -> Array:
    """Of two edges that are too close, keep the one nearer to a whole number of pulses after the edge before both."""
    kept, count = edges.copy(), 1
    for index in range(1, len(edges)):
        edge, rate = edges[index], expected[index - 1]
        if (edge - kept[count - 1]) * rate >= _SPURIOUS_PULSES:
            kept[count], count = edge, count + 1
        elif count > 1:
            old, new = (kept[count - 1] - kept[count - 2]) * rate, (edge - kept[count - 2]) * rate
            if abs(new - max(1, round(new))) < abs(old - max(1, round(old))):
                kept[count - 1] = edge
    return kept[:count]


@dataclass
class _Fit:
    """Collects the turnings of successive pieces of edges, and what was wrong with the edges."""

    tachometer: Tachometer
    sample_rate: float
    source: str
    turnings: list[Turning] = field(default_factory=list)
    since_s: float = -np.inf
    removed: int = 0
    filled: int = 0
    #: A sentence for each kind of doubt, on its first occurrence.
    doubts: dict[str, str] = field(default_factory=dict)

    def add(self, found: Array, until_s: float) -> None:
        """Fit a piece of edges, and keep what lies after the previous piece's end and before `until_s`."""
        intervals = np.diff(found)
        expected = _expected_rate(intervals)
        self._require_regular(intervals, expected)
        edges = _without_spurious(found, expected)
        if len(edges) < _FEWEST_EDGES:
            raise SignalError(f"There are too few regular pulses in {self.source}. {_ADVICE}")
        intervals = np.diff(edges)
        spans = intervals * (expected if len(edges) == len(found) else _expected_rate(intervals))
        pulses = np.maximum(1, spans.round())
        own_s = [self.since_s, until_s]
        self.removed += int(np.ptp(found.searchsorted(own_s)) - np.ptp(edges.searchsorted(own_s)))
        # The rate at either end is expected from one side only. In a start from rest, that miscounts the pulses.
        plain = abs(spans - 1) <= _MISCOUNT
        is_cut = (pulses > _LONGEST_PULSES) & (intervals > _LONGEST_S)
        for part in np.split(np.arange(len(intervals)), np.flatnonzero(is_cut)):
            if len(counted := part[plain[part]]) >= _FEWEST_EDGES - 1:
                own = slice(counted[0], counted[-1] + 1)
                self._add_part(edges[own.start : own.stop + 1], spans[own], pulses[own], until_s)
        self.since_s = until_s

    def speed(self) -> Speed:
        notes = [f"Stray pulses removed: {self.removed:,}."] if self.removed else []
        notes += [f"Missing pulses or teeth filled in: {self.filled:,}."] if self.filled else []
        flags = {COARSE_PULSES.name if kind == "coarse" else DOUBTFUL_SPEED.name for kind in self.doubts}
        return Speed(tuple(self.turnings), self.source, tuple(sorted(flags)), (*notes, *self.doubts.values()))

    def _require_regular(self, intervals: Array, expected: Array) -> None:
        spans = intervals * expected
        whole = np.maximum(1, spans.round())
        regular = np.mean(abs(spans - whole) <= np.maximum(0.15 * whole, expected / self.sample_rate))
        if regular < _REGULAR_SHARE:
            raise SignalError(
                f"There are no regular pulses in {self.source}: {1 - regular:.0%} of its edges are out of step with "
                f"their neighbours. {_ADVICE}"
            )

    def _add_part(self, edges: Array, spans: Array, pulses: Array, until_s: float) -> None:
        self._inspect(edges, spans, pulses)
        self.filled += int((pulses - 1)[(edges[1:] >= self.since_s) & (edges[1:] < until_s)].sum())
        angle = np.append(0, pulses.cumsum()) / self.tachometer.pulses_per_rev
        knots = _spline_knots(edges, angle, self.tachometer.smoothing_s)
        misfit = abs(Turning(*knots).angle_at(edges) - angle)
        is_misfit = misfit > max(_MISFIT_PULSES / self.tachometer.pulses_per_rev, _MISFIT_REVOLUTIONS)
        self._doubt(
            "misfit", edges, is_misfit, "the pulses do not fit a smooth speed; if it is a gear change, smooth less"
        )
        for whole in without_standstills(*knots):
            for turning in whole.within(self.since_s, until_s):
                if self.turnings and self.turnings[-1].time[-1] == turning.time[0]:
                    turning = _joined(self.turnings.pop(), turning)
                self.turnings.append(turning)

    def _doubt(self, kind: str, edges: Array, is_suspect: Array, words: str) -> None:
        if is_suspect.any():
            self.doubts.setdefault(kind, f"At {edges[is_suspect.argmax()]:.2f} s, {words}.")

    def _inspect(self, edges: Array, spans: Array, pulses: Array) -> None:
        intervals = np.diff(edges)
        typical = _running_median(intervals)
        self._doubt("coarse", edges, typical * self.sample_rate < _FEWEST_SAMPLES, "pulses are under 4 samples apart")
        jumps = abs(np.diff(np.log(typical))) > np.log(JUMP)
        self._doubt("jump", edges, jumps, "the rate of pulses jumps, as when a sensor loses or doubles every other one")
        self._doubt("count", edges, abs(spans - pulses) > _MISCOUNT, "the number of missing pulses is uncertain")
        # The gap of a wheel comes once a revolution, which shows how many positions the wheel has.
        apart = np.diff(pulses.cumsum()[pulses > 1])
        positions, stated = np.median(apart) if len(apart) >= 8 else 0, self.tachometer.pulses_per_rev
        if positions and np.mean(apart == positions) > 0.8 and stated % positions and stated == round(stated):
            raise SignalError(
                f"The pulses in {self.source} have a gap every {positions:g} positions, but {stated:g} pulses per "
                f"revolution were stated. Missing teeth count too: give {positions:g}, and any gearing as --ratio."
            )


def _spline_knots(edges: Array, angle: Array, smoothing_s: float) -> tuple[Array, Array, Array]:
    """Fit a cubic spline to the edges' angles by least squares. Give the time, angle and rate at its knots."""
    from scipy.interpolate import BSpline
    from scipy.sparse.linalg import spsolve

    def far_enough_after(index: int) -> int:
        by_angle = angle.searchsorted(angle[index] + _KNOT_REVOLUTIONS - 1e-9)
        return int(max(index + _KNOT_EDGES, by_angle, edges.searchsorted(edges[index] + smoothing_s)))

    chosen, last = [0], len(edges) - 1
    while (following := far_enough_after(chosen[-1])) <= last:
        chosen.append(following)
    knots = edges[[*(chosen[:-1] or [0]), last]]  # The latest one lay too near the end.
    # The normal equations are banded. The time of SciPy's own fit grows with the product of edges and knots.
    padded = np.pad(knots, 3, "edge")
    normal: Any = 0
    projected: Any = 0
    for part in _slices(len(edges)):
        design = BSpline.design_matrix(edges[part], padded, 3)
        normal, projected = normal + design.T @ design, projected + design.T @ angle[part]
    spline = BSpline(padded, spsolve(normal.tocsc(), projected), 3)
    return knots, spline(knots), spline(knots, 1)


def _joined(earlier: Turning, later: Turning) -> Turning:
    angle = later.angle + earlier.angle[-1] - later.angle[0]
    pairs = (earlier.time, later.time), (earlier.angle, angle), (earlier.rate, later.rate)
    return Turning(*(np.concatenate([first, second[1:]]) for first, second in pairs))
