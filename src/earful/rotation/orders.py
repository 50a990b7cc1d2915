"""The levels of orders against speed, and which orders stand out."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earful.audio.checks import REFERENCE_PA
from earful.audio.gaps import recorded
from earful.audio.recording import Recording
from earful.metrics.measurement import Measurement, Sound, samples_of
from earful.rotation.maps import MapMaker, Maps, level_db
from earful.rotation.rpm import constant_speed
from earful.rotation.speed import DOWN, STEADY, Run, Speed, positive
from earful.rotation.tracking import HIGHEST_ORDER, REVOLUTIONS, Batch, Tracking, track_orders
from earful.stream.metric import Column
from earful.stream.results import Axes, Result
from earful.stream.rows import DIRECTION, NO_ORDERS, RPM, RUN, Row
from earful.support.errors import EarfulError, SignalError
from earful.support.extras import need
from earful.support.kernels import Array

#: With none named, so many of the strongest orders are followed.
STRONGEST = 6
#: The columns of `Orders.rows`.
COLUMNS = (
    Column("channel", "channel", kind=int),
    RUN,
    DIRECTION,
    RPM,
    Column("order", "order"),
    Column("level_db", "level", "dB"),
    Column("frequency_hz", "frequency", "Hz"),
    Column("weighting", "weighting", kind=str),
    Column("flags", "flags", kind=str),
)

_MAIN_LOBE_LINES = 4
_STEPS_RPM = (50, 20, 10, 5, 2, 1)
_FEWEST_STEPS = 10
_MOST_STEPS = 100_000
_STANDS_OUT_DB = 5
_WEAKEST_DB = -60  # Beside the strongest order. Below this, a peak may be a side lobe of the window.
_KEPT_VALUES = 1 << 20  # Up to so many lines are kept until the orders are known. Beyond that, the sound is read again.
_BLOCK = 1 << 18


@dataclass(frozen=True)
class Peak:
    """An order that stands out of the mean order spectrum: its mean level, and its height above the lines around it."""

    order: float
    level_db: float
    prominence_db: float


@dataclass(frozen=True, eq=False, repr=False)
class Orders(Result):
    """The levels of some orders in each frame. Levels are r.m.s., in dB re 20 µPa.

    Attributes
    ----------
    orders
        The orders that were tracked.
    time, rpm
        At the middle of each frame.
    levels_db
        (frames, orders), with a last axis for the channels of a two-dimensional sound. NaN where the sample rate
        cannot hold an order.
    spectrum_orders, spectrum_db
        The mean order spectrum, in which each revolution counts alike. Its lines add up to the level.
    peaks
        All orders that stand out of that spectrum in any channel, the strongest first.
    maps
        If asked for, the order map and the frequency map of each direction.

    Examples
    --------
    >>> earful.orders(tone(100, 60, 3) + noise(40, 3), 48000, speed=1500)
    <orders at 1,500 rpm: 4 up to 60.0 dB; 15 frames>
    """

    speed: Speed
    tracking: Tracking
    orders: Array
    time: Array
    rpm: Array
    levels_db: Array
    spectrum_orders: Array
    spectrum_db: Array
    peaks: list[Peak]
    maps: list[Maps]
    flags: tuple[str, ...]

    def against_speed(self, run: Run, step_rpm: float | None = None) -> tuple[Array, Array]:
        """Give the multiples of a step that a run passes, and the (speeds, orders, channels) levels there.

        Power is interpolated between successive frames, and averaged where the run passes a speed several times. A
        steady run has one speed, with the mean power. The step is 50 rpm, or less for a narrow range.
        """
        own = slice(*self.time.searchsorted([run.start_s, run.end_s]))
        rpm, power = self.rpm[own], REFERENCE_PA**2 * 10 ** (np.atleast_3d(self.levels_db)[own] / 10)
        if not len(rpm):
            return rpm, power
        if run.direction == STEADY or len(rpm) == 1:
            return rpm.mean(keepdims=True).round(1), level_db(power.mean(axis=0, keepdims=True))
        step = step_for(self.speed, step_rpm)
        first, stop = (np.ceil(end(rpm[:-1], rpm[1:]) / step).astype(int) for end in (np.minimum, np.maximum))
        frames = np.repeat(np.arange(len(first)), stop - first)
        passed = np.concatenate([np.arange(*ends) for ends in zip(first, stop, strict=True)])
        share = ((passed * step - rpm[frames]) / (rpm[frames + 1] - rpm[frames]))[:, None, None]
        steps, places, counts = np.unique(passed, return_inverse=True, return_counts=True)
        sums = np.zeros((len(steps), *power.shape[1:]))
        np.add.at(sums, places, (1 - share) * power[frames] + share * power[frames + 1])
        return (steps * step).round(6), level_db(sums / counts[:, None, None])

    def rows(self, step_rpm: float | None = None) -> list[Row]:
        """Give the table of `earful orders`: a row for each channel, run, speed and order."""
        rows = []
        about = {"weighting": self.tracking.weighting, "flags": ";".join(self.flags)}
        curves = [(run, *self.against_speed(run, step_rpm)) for run in self.speed.runs]
        for channel in range(np.atleast_3d(self.levels_db).shape[2]):
            for run, speeds, levels in curves:
                for rpm, of_orders in zip(speeds.tolist(), levels[:, :, channel].tolist(), strict=True):
                    place = {"channel": channel + 1, "run": run.number, "direction": run.direction, "rpm": float(rpm)}
                    for order, level in zip(self.orders.tolist(), of_orders, strict=True):
                        cells = {"order": order, "level_db": level if math.isfinite(level) else None}
                        rows.append(place | cells | {"frequency_hz": round(order * rpm / 60, 3)} | about)
        return rows

    def to_frame(self) -> Any:
        """Give `rows` as a pandas DataFrame."""
        return need("pandas", "A DataFrame", "notebook").DataFrame(self.rows(), columns=[c.name for c in COLUMNS])

    def _words(self) -> str:
        highest = np.fmax.reduce(np.atleast_3d(self.levels_db), axis=(0, 2))
        listed = ", ".join(f"{order:g} up to {level:.1f} dB" for order, level in zip(self.orders, highest, strict=True))
        speeds = " to ".join(dict.fromkeys(f"{rpm:,.0f}" for rpm in (self.rpm.min(), self.rpm.max())))
        return f"orders at {speeds} rpm: {listed or 'none'}; {len(self.time)} frames"

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return {"time_s": self.time, "rpm": self.rpm}, {"level_db": self.levels_db}

    def _draw(self, ax: Axes) -> None:
        """Each order of the first channel, against time if the speed is steady. Runs down are dashed."""
        is_steady = len(self.speed.runs) == 1 and self.speed.runs[0].direction == STEADY
        levels = np.ma.masked_invalid(np.atleast_3d(self.levels_db)[:, :, 0])
        for index, order in enumerate(self.orders):
            for run in self.speed.runs:
                own = slice(*self.time.searchsorted([run.start_s, run.end_s]))
                style = {"color": f"C{index}", "linestyle": "--" if run.direction == DOWN else "-", "linewidth": 1}
                label = f"Order {order:g}" if run.number == 1 else None
                ax.plot((self.time if is_steady else self.rpm)[own], levels[own, index], label=label, **style)  # type: ignore[arg-type]
        ax.set(xlabel="Time in s" if is_steady else "Speed in rpm", ylabel="Level in dB")
        if len(self.orders):
            ax.legend(fontsize="small")


def step_for(speed: Speed, step_rpm: float | None) -> float:
    """Check a step of speed. With none, choose the largest usual one that cuts the speed's range into ten."""
    span_rpm = speed.range_rpm[1] - speed.range_rpm[0]
    if step_rpm is None:
        return next((step for step in _STEPS_RPM if span_rpm / step >= _FEWEST_STEPS), _STEPS_RPM[-1])
    if span_rpm / positive("The step in rpm", step_rpm) > _MOST_STEPS:
        raise EarfulError(f"A step of {step_rpm:g} rpm gives over {_MOST_STEPS:,} speeds. Choose a larger one.")
    return step_rpm


@dataclass(frozen=True)
class Request:
    """What is wanted of an order analysis. Without `orders`, the strongest are followed."""

    tracking: Tracking
    orders: tuple[float, ...]
    width: float
    maps: bool = False

    @classmethod
    def of(
        cls,
        orders: Sequence[float] | float | None,
        highest_order: float | None,
        revolutions: float,
        width: float | None,
        weighting: str,
    ) -> "Request":
        """Check the options of `orders`."""
        named = tuple(
            dict.fromkeys(positive("An order", order) for order in ([] if orders is None else np.ravel(orders)))
        )
        lines_per_order = positive("The number of revolutions per frame", revolutions)
        width = _MAIN_LOBE_LINES / lines_per_order if width is None else positive("The width", width)
        if width < 1 / lines_per_order:
            raise EarfulError(f"A width of {width:g} orders is under one line. Raise it, or the revolutions per frame.")
        if highest_order is None:
            highest_order = max([HIGHEST_ORDER, *(math.ceil(order + width / 2) for order in named)])
        lowest, highest = width / 2 + 1 / lines_per_order, highest_order - width / 2
        for order in named:
            if not lowest - 1e-9 <= order <= highest + 1e-9:
                raise EarfulError(
                    f"Order {order:g} lies outside {lowest:g} to {highest:g}. A lower one needs more revolutions per "
                    "frame, and a higher one a larger highest order."
                )
        return cls(Tracking(highest_order, revolutions, weighting.upper()), named, width)

    def measure(self, blocks: Callable[[], Iterable[Array]], sample_rate: int, start_s: float, speed: Speed) -> Orders:
        """Analyse (samples, channels) blocks, which may be asked for twice. Results have an axis for the channels."""
        maker = MapMaker(speed, self.tracking) if self.maps else None
        sums: Any = 0.0
        counts: Any = 0
        kept: list[Batch] = []
        values = 0
        for batch in track_orders(blocks(), sample_rate, start_s, speed, self.tracking, self.maps):
            sums, counts = sums + np.nansum(batch.power, axis=0), counts + np.isfinite(batch.power).sum(axis=0)
            if maker:
                maker.add(batch)
            if self.orders:
                kept.append(self._of_orders(batch, self.orders))
            elif (values := values + batch.power.size) <= _KEPT_VALUES:
                kept.append(replace(batch, frequency_power=None))
            else:
                kept.clear()
        if not np.any(counts):
            raise SignalError("The sound ends before the first frame does.")
        spectrum = np.where(counts > 0, sums, np.nan) / np.maximum(counts, 1)
        peaks = self._peaks(spectrum, int(np.max(counts)))
        orders = self.orders or tuple(sorted(peak.order for peak in peaks[:STRONGEST]))
        if not self.orders:
            again = track_orders(blocks(), sample_rate, start_s, speed, self.tracking, by_frequency=False)
            kept = [self._of_orders(batch, orders) for batch in (kept if values <= _KEPT_VALUES else again)]
        time, rpm, power = (
            np.concatenate([getattr(batch, name) for batch in kept]) for name in ("time", "rpm", "power")
        )
        flags = speed.flags if peaks else (*speed.flags, NO_ORDERS.name)
        mean = self.tracking.orders, level_db(spectrum)
        maps = maker.maps() if maker else []
        return Orders(speed, self.tracking, np.array(orders), time, rpm, level_db(power), *mean, peaks, maps, flags)

    def _lines(self, order: float) -> Array:
        return np.flatnonzero(abs(self.tracking.orders - order) <= self.width / 2 + 1e-9)

    def _of_orders(self, batch: Batch, orders: Sequence[float]) -> Batch:
        power = np.empty((len(batch.time), len(orders), batch.power.shape[2]))
        for index, order in enumerate(orders):
            power[:, index] = batch.power[:, self._lines(order)].sum(axis=1)
        return Batch(batch.time, batch.rpm, power, None)

    def _peaks(self, spectrum: Array, frames: int) -> list[Peak]:
        """Find the lines of any channel that stand out of the median over half an order to each side."""
        lines, reach = self.tracking.orders, max(2 * _MAIN_LOBE_LINES, round(self.tracking.revolutions / 2))
        least_db = _STANDS_OUT_DB + 12 / math.sqrt(frames)  # The mean of few frames of noise has peaks by chance.
        found = []
        for power in spectrum.T:
            power = power[np.isfinite(power)] + 1e-30
            around = np.median(sliding_window_view(np.pad(power, reach, "reflect"), 2 * reach + 1), axis=1)
            highest = sliding_window_view(np.pad(power, _MAIN_LOBE_LINES - 1), 2 * _MAIN_LOBE_LINES - 1).max(axis=1)
            prominence_db = 10 * np.log10(power / around)
            for line in np.flatnonzero((power == highest) & (prominence_db >= least_db)):
                lobe = slice(max(0, line - 2), min(len(power), line + 3))
                order = self._rounded(np.average(lines[lobe], weights=np.maximum(power[lobe] - around[line], 0)))
                own = self._lines(order)
                if len(own) and own[0] > 0 and own[-1] < len(power) and order + self.width / 2 <= lines[-1]:
                    found.append(Peak(order, float(level_db(power[own].sum())), float(prominence_db[line])))
        peaks: list[Peak] = []
        for peak in sorted(found, key=lambda peak: -peak.level_db):
            is_new = all(abs(peak.order - other.order) > self.width / 2 for other in peaks)
            if is_new and peak.level_db > (peaks[0].level_db + _WEAKEST_DB if peaks else -math.inf):
                peaks.append(peak)
        return peaks

    def _rounded(self, order: float) -> float:
        """Take an order within half a line of a whole or half one as that, and round others to their resolution."""
        if abs(order - round(2 * order) / 2) <= min(0.05, 0.5 / self.tracking.revolutions):
            return round(2 * order) / 2
        return round(float(order), max(2, math.ceil(math.log10(self.tracking.revolutions))))


def speed_during(sound: Sound, speed: Speed | float, length: int, sample_rate: int) -> Speed:
    """Put a speed, or a constant rpm, on the clock of a sound's samples, and keep the time in which it was recorded."""
    recording = sound if isinstance(sound, Recording) else None
    known = speed.since(recording.start_s if recording else 0.0) if isinstance(speed, Speed) else constant_speed(speed)
    spans = recorded(recording.gaps if recording else (), 0, length)
    return known.within((first / sample_rate, stop / sample_rate) for first, stop in spans)


def orders(
    pressure: Sound,
    sample_rate: float | None = None,
    *,
    speed: Speed | float,
    orders: Sequence[float] | float | None = None,
    highest_order: float | None = None,
    revolutions: float = REVOLUTIONS,
    width: float | None = None,
    weighting: str = "Z",
    maps: bool = False,
) -> Orders:
    """Follow the orders of a rotating machine: the tones at multiples of its speed.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals of shape (samples,) or (samples, channels).
    sample_rate : float, optional
        In hertz. A recording brings its own.
    speed : Speed or float
        From `read_speed`, `speed_from_pulses` or `speed_from_rpm`; or a constant rpm.
    orders : list of float, optional
        By default the six strongest of those that stand out. They need not be whole numbers.
    highest_order : float, optional
        Where the order spectrum ends: at 32, or above the highest of `orders`.
    revolutions : float
        The length of a frame in revolutions. Longer frames separate closer orders, and blur the speed axis.
    width : float, optional
        The width in orders over which a level is summed: by default 4 / `revolutions`. Widen it for an inexact speed.
    weighting : {"Z", "A", "C"}
        The frequency weighting.
    maps : bool
        Whether to make the order map and the frequency map.

    Returns
    -------
    Orders
        With `levels_db` for each frame, and `rows()` against speed.

    Examples
    --------
    >>> time = np.arange(240000) / 48000
    >>> whine = 0.02 * 2**0.5 * np.sin(2 * np.pi * 7 * (1000 * time + 100 * time**2) / 60)
    >>> found = earful.orders(whine, 48000, speed=earful.speed_from_rpm([1000, 2000], time_s=[0, 5]))
    >>> row = found.rows()[0]
    >>> row["rpm"], row["order"], round(row["level_db"], 1)
    (1100.0, 7.0, 60.0)
    """
    request = replace(Request.of(orders, highest_order, revolutions, width, weighting), maps=maps)
    signal, sources = samples_of(pressure, sample_rate)
    rate, blocks = sources[0].sample_rate, np.array_split(signal, len(signal) // _BLOCK + 1)
    found = request.measure(lambda: blocks, rate, 0.0, speed_during(pressure, speed, len(signal), rate))
    if isinstance(pressure, Recording):
        found = replace(found, flags=(*Measurement(pressure, None, []).flags, *found.flags))
    if np.ndim(pressure.pressure if isinstance(pressure, Recording) else pressure) == 1:
        found = replace(found, levels_db=found.levels_db[..., 0], spectrum_db=found.spectrum_db[..., 0])
    return found
