"""Z, A and C sound levels by IEC 61672-1: equivalent, Fast and Slow, of the audible part of a signal."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import numpy.typing as npt

from earful.audio.checks import REFERENCE_PA, valid_choice
from earful.audio.conditioning import audible_rate
from earful.metrics.checks.bandwidth import ULTRASOUND_CHECK
from earful.metrics.health import HEALTH, SAMPLES, SILENT
from earful.metrics.measurement import Measurement, Sound
from earful.metrics.peaks import PeakFinder
from earful.stream.intervals import Summary
from earful.stream.meter import SAME_TIME_S, ClockFramer, Form, Frames, Meter, Source
from earful.stream.metric import ALL_FIELDS, Column, Findings, Metric, Quantity
from earful.stream.opening import SEEN_S
from earful.stream.results import Curve, PerChannel, brief, exceeded_in, per_channel
from earful.stream.settings import Settings
from earful.support.errors import SignalError
from earful.support.kernels import Array, kernel

TIME_CONSTANT_S = {"fast": 0.125, "slow": 1.0}
SETTLING = 5  # Time constants until a time-weighted level is within 0.03 dB.

# The columns of a level series, each in Pa². EXPOSURE sums to the squared pressure's integral over milliseconds.
EXPOSURE, FAST, SLOW = range(3)
_SETTLED_LAF = "AF"  # The series of the A-weighted Fast value, once it has settled.
#: The series of the largest square of the C-weighted pressure in each millisecond.
PEAKS = "Cpeak"
_PERCENTS = (5, 10, 50, 90, 95)
_FILE_STEP_MS = 10
_CLICK_MS = 50  # The weighting filters ring this long after a cut.
_SHORTEST_STEADY_MS = 200
_DYING_AWAY = 10 ** (2 / 10)  # A start that is this much above what follows it is an impact.

# The analogue poles in Hz: those that pair with a zero at 0 Hz, and the two of the low-pass.
_F1, _F2, _F3, _F4 = 20.598997057618, 107.652648643046, 737.862230736290, 12194.217147998
_POLES_HZ = {"Z": ((), ()), "A": ((_F1, _F1, _F2, _F3), (_F4, _F4)), "C": ((_F1, _F1), (_F4, _F4))}
WEIGHTINGS = tuple(_POLES_HZ)
_ZEROS = 4  # At most this many at 0 Hz, and as many again that are fitted.
_SILENCE_PA2 = REFERENCE_PA**2 * 1e-10  # −100 dB
_BIAS = 1e-40  # Keeps the filters off denormal numbers in silence.


def decibels(power_pa2: npt.ArrayLike) -> PerChannel:
    """The level of a mean square. Silence is −inf."""
    power = np.asarray(power_pa2, np.float64)
    level = 10 * np.log10(np.maximum(power, _SILENCE_PA2) / REFERENCE_PA**2)
    return per_channel(np.where(power > _SILENCE_PA2, level, -np.inf))


def level_cells(power_pa2: npt.ArrayLike) -> list[float | None]:
    """Give the levels of mean squares as cells of a row, in which silence is empty."""
    powers = np.asarray(power_pa2, np.float64).tolist()
    return [10 * math.log10(power / REFERENCE_PA**2) if power > _SILENCE_PA2 else None for power in powers]


@dataclass(frozen=True, eq=False, repr=False)
class Level(Curve):
    """The time-weighted sound level every millisecond, in dB re 20 µPa. Silence is −inf.

    Attributes
    ----------
    time, values
        The times in seconds, and the level at each.
    leq, exposure
        The equivalent continuous level and the sound exposure level.
    max, min
        The highest and the lowest level. `min` and `exceeded` leave out the first five time constants, in which the
        level is still rising.
    weighting, time_weighting
        The weightings that were used.

    Examples
    --------
    >>> earful.level(tone(1000, 60, 2), 48000)
    <LAF by IEC 61672-1: equivalent level 60, maximum 60 dB, 2000 frames>
    """

    leq: PerChannel
    exposure: PerChannel
    weighting: str
    time_weighting: str
    _rising_from_s: float = 0.0

    @property
    def min(self) -> PerChannel:
        """Like `exceeded`, this leaves out the first five time constants, in which the level is still rising."""
        return self.exceeded(100)

    def exceeded(self, percent: float) -> PerChannel:
        """The level exceeded for `percent` of the time: `exceeded(90)` is L90."""
        settling_s = SETTLING * TIME_CONSTANT_S[self.time_weighting]
        settled = self.values[self.time.searchsorted(self._rising_from_s + settling_s + 5e-4) :]
        if not len(settled):
            raise SignalError(
                f"The signal is too short: the {self.time_weighting} level takes {settling_s:g} s to rise."
            )
        return decibels(exceeded_in(REFERENCE_PA**2 * 10 ** (settled / 10), percent))

    def _words(self) -> str:
        statistics = f"equivalent level {brief(self.leq)}, maximum {brief(self.max)} dB"
        return f"{self.quantity.label} by {self.model}: {statistics}, {len(self.time)} frames"


def level(
    pressure: Sound,
    sample_rate: float | None = None,
    *,
    weighting: str = "A",
    time_weighting: str = "fast",
    skip: float = 0.0,
) -> Level:
    """Compute the sound level every millisecond, and the equivalent level.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals of shape (samples,) or (samples, channels).
    sample_rate : float, optional
        In hertz. A recording brings its own.
    weighting : {"A", "C", "Z"}
        The frequency weighting.
    time_weighting : {"fast", "slow"}
        The time weighting.
    skip : float
        The seconds at the start that count in no result.

    Returns
    -------
    Level
        In dB re 20 µPa.

    References
    ----------
    IEC 61672-1:2013, Electroacoustics, Sound level meters, Part 1: Specifications.

    Examples
    --------
    >>> round(earful.level(tone(100, 60, 2), 48000).leq)
    41
    """
    weighting = valid_choice("frequency weighting", weighting.upper(), WEIGHTINGS)
    time_weighting = valid_choice("time weighting", time_weighting.lower(), TIME_CONSTANT_S)
    measured = Measurement(pressure, sample_rate, [LevelsMetric((weighting,))], [weighting], skip=skip)
    frames, symbol = measured.frames(weighting), f"L{weighting}{time_weighting[0].upper()}"
    values = decibels(frames.values[:, FAST if time_weighting == "fast" else SLOW])
    leq = measured.cell(f"l{weighting.lower()}eq_db", empty=-math.inf)
    exposure = decibels(frames.values[:, EXPOSURE].sum(axis=0) / 1000)
    quantity, time = Quantity(symbol.lower(), symbol, "L", "dB"), frames.time + 0.001
    return Level(
        quantity,
        LEVELS.model,
        measured.flags,
        time,
        values,
        leq,
        exposure,
        weighting,
        time_weighting,
        measured.at_rest_s(weighting),
    )


def _describe(label: str) -> str:
    """Say in words what a label such as "LAFmax" or "LAF90" stands for."""
    weighted = "unweighted" if label[1] == "Z" else f"{label[1]}-weighted"
    by_ending = {
        "eq": f"The {weighted} equivalent continuous level",
        "Fmax": f"The highest {weighted} level with Fast time weighting",
        "Fmin": f"The lowest {weighted} level with Fast time weighting",
        "Smax": f"The highest {weighted} level with Slow time weighting",
        "peak": f"The {weighted} peak level",
        "E": f"The {weighted} sound exposure level",
    }
    for percent in _PERCENTS:
        by_ending[f"F{percent}"] = f"The {weighted} Fast level that is exceeded for {percent} % of the time"
    return by_ending[label[2:]]


class LevelsMetric(Metric):
    name, other_names, model = "levels", ("level",), "IEC 61672-1"
    description = "Sound pressure levels, as a sound level meter gives them"
    quantity = Quantity("laeq", "LAeq", "L", "dB")
    needs, fields = (HEALTH, ULTRASOUND_CHECK), ALL_FIELDS
    lead_in_s = 30  # The Slow level forgets a sound at 4.3 dB a second.

    def __init__(self, weightings: tuple[str, ...] = WEIGHTINGS) -> None:
        self._weightings = weightings
        self._labels = [f"L{weighting}{kind}" for kind in ("eq", "Fmax", "Smax") for weighting in weightings]
        if "C" in weightings:
            self._labels += ["LCpeak"]
        if "A" in weightings:
            self._labels += ["LAE", *(f"LAF{percent}" for percent in _PERCENTS), "LAFmin"]
        self._names = [f"{label.lower()}_db" for label in self._labels]

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [LevelMeter(audible_rate(source.sample_rate), weighting) for weighting in self._weightings]

    def columns(self, settings: Settings) -> list[Column]:
        alone = list(settings.models) == [self.name]
        shown = ("LAeq", "LCeq", "LZeq", "LAFmax", "LAF10", "LAF90") if alone else ("LAeq",)
        return [
            Column(
                name,
                label,
                "dB",
                1,
                shown=label in shown,
                place=2 if label in ("LCpeak", "LAE") else 1,
                description=_describe(label),
            )
            for name, label in zip(self._names, self._labels, strict=True)
        ]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        if SILENT in found.flags:
            return
        tallies = [summary.tallies[weighting] for weighting in self._weightings]
        duration_s = summary.tallies[HEALTH.name].sum[SAMPLES] / summary.sample_rate
        powers = [tally.sum[EXPOSURE] / 1000 / duration_s for tally in tallies]
        powers += [tally.max[kind] for kind in (FAST, SLOW) for tally in tallies]
        if "C" in self._weightings:
            powers.append(summary.tallies[PEAKS].max[0])
        if "A" in self._weightings:
            powers.append(summary.tallies["A"].sum[EXPOSURE] / 1000)
        if settled := summary.tallies.get(_SETTLED_LAF):
            powers += [*map(settled.exceeded, _PERCENTS), settled.min[0]]
        found.cells.update(zip(self._names, level_cells(powers), strict=False))

    def series_table(self, series: Mapping[str, Frames], begin_s: float) -> dict[str, Array]:
        time = series["A"].time
        kept = (time - begin_s + SAME_TIME_S) // 0.001 % _FILE_STEP_MS == _FILE_STEP_MS - 1
        table = {"time_s": time[kept] + 0.001}
        for letter, place in (("f", FAST), ("s", SLOW)):
            table |= {f"l{w.lower()}{letter}_db": decibels(series[w].values[kept, place]) for w in self._weightings}
        return table

    def plotted(self, series: Mapping[str, Frames]) -> Frames:
        return Frames(series["A"].time, series["A"].values[:, EXPOSURE])

    def curve(self, means: Mapping[str, Array]) -> Array:
        return np.asarray(decibels(means[self.name]))


LEVELS = LevelsMetric()


class LevelMeter(Meter):
    """A frame is a millisecond, stamped at its start, with the Fast and Slow values at its end.

    The series is named by its weighting. For "A", a second one has the Fast value once it has settled.
    For "C", a second one has the true peak.
    """

    title = "sound levels"
    shortest_s = 0.001
    delay_s = 0.001
    cost_ms = 0.2
    takes = Form.AUDIBLE
    settles = True

    def __init__(self, sample_rate: int, weighting: str) -> None:
        self._sample_rate, self._weighting = sample_rate, weighting
        self._framer = ClockFramer(sample_rate)
        self._history = np.zeros(2 * _ZEROS)
        self._state = np.zeros(8)
        self._peaks = PeakFinder()

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        time, samples, ends = self._framer.push(samples, last)
        delayed = np.concatenate([self._history, samples])
        self._history = delayed[len(samples) :].copy()
        fast, slow = (math.exp(-1 / (self._sample_rate * tau)) for tau in TIME_CONSTANT_S.values())
        values = np.empty((len(time), 3))
        at_zero, fitted, feedback = _weighting_filter(self._weighting, self._sample_rate)
        drive = delayed[2 * _ZEROS :] if self._weighting == "Z" else _zeros(_zeros(delayed, at_zero), fitted)
        _weigh(drive, ends, feedback, fast, slow, 1000 / self._sample_rate, self._state, values)
        if starts_at_cut := self.edge_s and len(time) >= _SHORTEST_STEADY_MS and time[0] == 0:
            self._start_settled(values, ends)
        series = {self._weighting: Frames(time, values)}
        if self._weighting == "A":
            fast_values = Frames(time, values[:, FAST].copy(), lendable=False)
            series[_SETTLED_LAF] = fast_values.since(SETTLING * TIME_CONSTANT_S["fast"])
        if self._weighting == "C":
            peaks = self._peaks.push(drive, ends)
            if starts_at_cut:  # The filter overshoots where a steady sound sets in at once.
                click = min(_CLICK_MS, round(1000 * self.edge_s))
                peaks[:click] = np.minimum(peaks[:click], peaks[click : round(1000 * SEEN_S)].max())
            series[PEAKS] = Frames(time, peaks[:, None])
        return series

    def _start_settled(self, values: Array, ends: Array) -> None:
        """Make Fast and Slow read as if the sound had been going on before, and had not started with a click.

        They start from the quietest of four stretches of the opening, which is too low to become a maximum.
        Both are linear, so what their start differs by just decays.
        """
        click = min(_CLICK_MS, round(1000 * self.edge_s))
        opening = values[click : round(1000 * SEEN_S)]
        if (power := _steady_power(opening)) < 0:
            return
        for column, state, time_constant_s in zip((FAST, SLOW), (-2, -1), TIME_CONSTANT_S.values(), strict=True):
            samples_per_constant = self._sample_rate * time_constant_s
            _start_from(power, values, column, click, ends, samples_per_constant)
            self._state[state] = values[-1, column] / (1 - math.exp(-1 / samples_per_constant))


@kernel
def _steady_power(opening: Array) -> float:
    """The mean square of the quietest quarter of these frames, or −1 if the sound dies away after the first."""
    shortest, longer_quarters = divmod(len(opening), 4)
    powers, start = np.zeros(4), 0
    for quarter in range(4):
        length = shortest + (quarter < longer_quarters)
        for frame in range(start, start + length):
            powers[quarter] += opening[frame, EXPOSURE] / length
        start += length
    if powers[0] > _DYING_AWAY * (powers[1] + powers[2] + powers[3]) / 3:
        return -1.0
    return float(min(powers[0], powers[1], powers[2], powers[3]))


@kernel
def _start_from(power: float, values: Array, column: int, click: int, ends: Array, samples_per_constant: float) -> None:
    """Hold a time-weighted column at `power` for the frames of the `click`, and let the difference decay after them."""
    difference = power - values[click - 1, column]
    for frame in range(click):
        values[frame, column] = power
    for frame in range(click, len(values)):
        decay = math.exp((ends[click - 1] - ends[frame]) / samples_per_constant)
        values[frame, column] = max(values[frame, column] + difference * decay, 0.0)


def weighting_gain(weighting: str, frequency_hz: Array) -> Array:
    """The analogue magnitude, which is 1 at 1 kHz."""
    high_pass, low_pass = _POLES_HZ[weighting]
    f = np.append(frequency_hz, 1000.0)
    gain = f ** len(high_pass) / np.prod([np.ones(len(f)), *(np.hypot(f, p) for p in high_pass + low_pass)], axis=0)
    return np.asarray(gain[:-1] / gain[-1])


@cache
def _weighting_filter(weighting: str, sample_rate: int) -> tuple[Array, Array, tuple[float, ...]]:
    """Two sets of taps and three pole pairs that follow the analogue magnitude at any rate.

    The bilinear transform loses decibels of treble. Here the poles map exactly, and four more zeros are fitted
    to what remains: its square is a cosine series, found by least squares and then factored. The two
    sets stay apart, since rounding their product would move the zeros away from 0 Hz.
    """
    high_pass, low_pass = _POLES_HZ[weighting]
    poles = np.exp(-2 * np.pi * np.array(high_pass + low_pass) / sample_rate)
    at_zero = np.atleast_1d(np.poly(np.ones(len(high_pass))))
    fitted: Array = np.ones(1)
    if len(poles):
        frequency_hz = np.append(np.linspace(0.001, 0.5, 500) * sample_rate, 1000)
        z = np.exp(2j * np.pi * frequency_hz / sample_rate)
        mapped = abs(z - 1) ** len(high_pass) / abs(z[:, None] - poles).prod(axis=1)
        wanted = weighting_gain(weighting, frequency_hz) / mapped
        care = np.where(frequency_hz <= min(20_000, 0.45 * sample_rate), 1, 0.1)
        cosines = (z[:, None] ** np.arange(_ZEROS + 1)).real
        series = np.linalg.lstsq(cosines * (care / wanted**2)[:, None], care)[0]
        roots = np.roots(np.concatenate([series[:0:-1], [2 * series[0]], series[1:]]))
        fitted = np.poly(roots[abs(roots) < 1]).real
        fitted = fitted * wanted[-1] / abs(np.polyval(fitted, z[-1]))
    first, second = np.pad(poles, (0, 6 - len(poles))).reshape(3, 2).T
    feedback = np.column_stack([first + second, -first * second]).ravel()
    at_zero, fitted = (np.pad(taps, (0, _ZEROS + 1 - len(taps))) for taps in (at_zero, fitted))
    return at_zero, fitted, tuple(feedback.tolist())


@kernel
def _zeros(x: Array, taps: Array) -> Array:
    """y[n] = Σ taps[k] x[n−k]. A loop of its own, since it vectorises and the recursions do not."""
    y = np.empty(len(x) - _ZEROS)
    for n in range(len(y)):
        y[n] = taps[0] * x[n + 4] + taps[1] * x[n + 3] + taps[2] * x[n + 2] + taps[3] * x[n + 1] + taps[4] * x[n]
    return y


@kernel
def _weigh(
    drive: Array,
    ends: Array,
    c: tuple[float, ...],
    fast_pole: float,
    slow_pole: float,
    sample_ms: float,
    state: Array,
    out: Array,
) -> None:
    """The weighting's three pole pairs, then Σ y² and the Fast and Slow means s[n] = p s[n−1] + (1 − p) y².

    The weighted samples y replace the `drive`.
    """
    u1, u2, v1, v2, y1, y2, fast, slow = state
    start = 0
    for frame in range(len(ends)):
        energy = 0.0
        for n in range(start, ends[frame]):
            u1, u2 = drive[np.uint64(n)] + _BIAS + c[1] * u2 + c[0] * u1, u1
            v1, v2 = u1 + c[3] * v2 + c[2] * v1, v1
            y1, y2 = v1 + c[5] * y2 + c[4] * y1, y1
            drive[np.uint64(n)] = y1
            energy += y1 * y1
            fast = fast_pole * fast + y1 * y1
            slow = slow_pole * slow + y1 * y1
        start = ends[frame]
        out[frame, EXPOSURE] = energy * sample_ms
        out[frame, FAST], out[frame, SLOW] = (1 - fast_pole) * fast, (1 - slow_pole) * slow
    state[0], state[1], state[2], state[3] = u1, u2, v1, v2
    state[4], state[5], state[6], state[7] = y1, y2, fast, slow
