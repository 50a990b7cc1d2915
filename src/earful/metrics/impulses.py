"""The prominence of impulses by NT ACOU 112 and ISO/PAS 1996-3, from how fast and how far the Fast level rises."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from earful.audio.checks import REFERENCE_PA
from earful.audio.conditioning import audible_rate
from earful.metrics.levels import EXPOSURE, FAST, TIME_CONSTANT_S, LevelMeter
from earful.metrics.measurement import Measurement, Sound
from earful.stream.intervals import Summary
from earful.stream.meter import Form, Frames, Meter, Source
from earful.stream.metric import Column, Findings, Flag, Metric
from earful.stream.results import Axes, PerChannel, Result, brief, draw_channels
from earful.stream.settings import Settings
from earful.support.kernels import Array, kernel

STEP_MS = 20
_STEP_S = STEP_MS / 1000
_LEAST_RATE_DB_S = 10.0
_JOINED_STEPS = 2  # Onsets at most 50 ms apart may be one.
_PRIMING_MS = 125
_FLOOR_DB = -20.0
#: The value of a frame at which no onset starts. No onset has so low a prominence.
NO_ONSET = -100.0
_FROM_FLOOR = "impulses_from_floor"

FROM_SILENCE = Flag(
    "impulse_from_silence",
    "The most prominent impulse rises out of digital silence, so its prominence is arbitrary.",
    3,
)


def impulse_adjustment_db(prominence: npt.ArrayLike) -> Array:
    """Give K_I = 1.8 (P − 5) dB above a prominence of 5. It is 0 below that, and for NaN."""
    return np.asarray(1.8 * np.fmax(np.asarray(prominence) - 5, 0))


@kernel
def find_onsets(level_db: Array) -> tuple[Array, Array]:
    """Find the first and last sample of each stretch that rises by more than 10 dB/s, with near ones joined."""
    rise_db = _LEAST_RATE_DB_S * _STEP_S
    firsts, lasts = np.empty(len(level_db), np.int64), np.empty(len(level_db), np.int64)
    count = first = 0
    while first < len(level_db) - 1:
        last = first
        while last < len(level_db) - 1 and level_db[last + 1] - level_db[last] > rise_db:
            last += 1
        if last > first:
            joins = False
            if count and first - lasts[count - 1] <= _JOINED_STEPS:
                start, end = firsts[count - 1], lasts[count - 1]
                joins = level_db[first] - level_db[start] > rise_db * (first - start)
                joins = joins and level_db[last] - level_db[end] > rise_db * (last - end)
            if not joins:
                firsts[count] = first
                count += 1
            lasts[count - 1] = last
        first = last + 1
    return firsts[:count], lasts[:count]


@kernel
def prominences(level_db: Array, firsts: Array, lasts: Array) -> Array:
    """Give P = 3 lg OR + 2 lg LD at the first sample of each onset. The onset rate OR is a least-squares slope."""
    values = np.full(len(level_db), NO_ONSET)
    for onset in range(len(firsts)):
        first, last = firsts[onset], lasts[onset]
        moment = spread = 0.0
        for n in range(first, last + 1):
            moment += (n - (first + last) / 2) * level_db[n]
            spread += (n - (first + last) / 2) ** 2
        rate_db_s, difference_db = moment / spread / _STEP_S, level_db[last] - level_db[first]
        if rate_db_s > _LEAST_RATE_DB_S and difference_db > 0:
            values[first] = 3 * math.log10(rate_db_s) + 2 * math.log10(difference_db)
    return values


class ImpulseMeter(Meter):
    """A frame is a sample of the Fast level, every 20 ms. It is given once it is known what onset starts there."""

    title = "impulse prominence"
    shortest_s = 0.001
    delay_s = 0.2
    cost_ms = 0.3
    takes = Form.AUDIBLE

    def __init__(self, sample_rate: int) -> None:
        self._meter = LevelMeter(sample_rate, "A")
        self._opening: Array = np.empty((0, 3))
        self._start_pa2: float | None = None
        self._milliseconds = self._given = 0
        self._held_db: Array = np.empty(0)

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        level_db = np.concatenate([self._held_db, self._levels_db(samples, last)])
        firsts, lasts = find_onsets(level_db)
        known = len(level_db) if last else _settled(firsts, lasts, len(level_db))
        values = prominences(level_db, firsts, lasts)[:known]
        time = (self._given + np.arange(known)) * _STEP_S
        self._given, self._held_db = self._given + known, level_db[known:]
        from_floor = np.where(level_db[:known] <= _FLOOR_DB, values, NO_ONSET)[:, None]
        return {
            IMPULSES.name: Frames(time, values, lendable=False),
            _FROM_FLOOR: Frames(time, from_floor, lendable=False),
        }

    def _levels_db(self, samples: Array, last: bool) -> Array:
        """Sample a Fast level that starts at the mean of the first 125 ms. What that adds to one from 0 just decays."""
        frames, first_pa2 = self._meter.push(samples, last)["A"].values, []
        if self._start_pa2 is None:
            frames = self._opening = np.concatenate([self._opening, frames])
            if not len(frames) or (len(frames) < _PRIMING_MS and not last):
                return np.empty(0)
            self._start_pa2 = float(frames[:_PRIMING_MS, EXPOSURE].mean())
            first_pa2 = [self._start_pa2]
        ends_ms = self._milliseconds + 1 + np.arange(len(frames))
        self._milliseconds += len(frames)
        sampled = ends_ms % STEP_MS == 0
        power_pa2 = frames[sampled, FAST] + self._start_pa2 * np.exp(-ends_ms[sampled] / 1000 / TIME_CONSTANT_S["fast"])
        power = np.concatenate([first_pa2, power_pa2]) / REFERENCE_PA**2
        return np.asarray(np.maximum(10 * np.log10(power + 1e-30), _FLOOR_DB))


def _settled(firsts: Array, lasts: Array, count: int) -> int:
    """Count the samples before any onset that later levels could still lengthen, or join to another."""
    if len(firsts) > 1 and lasts[-1] == count - 1 and firsts[-1] - lasts[-2] <= _JOINED_STEPS:
        return int(firsts[-2])
    if len(firsts) and count - 1 - lasts[-1] <= _JOINED_STEPS:
        return int(firsts[-1])
    return max(0, count - 1)


class ImpulseMetric(Metric):
    name, other_names, model = "impulses", ("impulse", "impulse_prominence"), "NT ACOU 112"
    description = "How prominent the strongest impulse is, and the penalty for it"
    flags = (FROM_SILENCE,)
    lead_out_s = 16  # An onset may take this long to rise from the floor to 140 dB.
    remark = "Impulse prominence does not know the source: a bark or a knock on the microphone counts too."

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [ImpulseMeter(audible_rate(source.sample_rate))]

    def columns(self, settings: Settings) -> list[Column]:
        return [
            Column("impulse_prominence", "impulse", "P", 1, shown=True, place=2).described(
                "The prominence P of the strongest onset; empty if there is none"
            ),
            Column("impulse_adjustment_db", "KI", "dB", 1, shown=True, place=2).described(
                "The adjustment KI, which is added to LAeq"
            ),
            Column("impulse_after_s", "its onset", "after s", shown=True, place=2).described(
                "The time from the start of the row to that onset"
            ),
        ]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        tally = summary.tallies.get(self.name)
        prominence = tally.max.item() if tally else NO_ONSET
        found.cells["impulse_adjustment_db"] = impulse_adjustment_db(prominence).item()
        if tally and prominence > NO_ONSET:
            found.cells["impulse_prominence"] = prominence
            found.cells["impulse_after_s"] = round(tally.time_of_max_s - summary.start_s, 6) + 0.0
            if summary.tallies[_FROM_FLOOR].max.item() == prominence:
                found.flags.add(FROM_SILENCE)

    def series_table(self, series: Mapping[str, Frames], begin_s: float) -> dict[str, Array]:
        frames = series[self.name]
        is_onset = frames.values > NO_ONSET
        return {"time_s": frames.time[is_onset], "impulse_prominence": frames.values[is_onset]}


IMPULSES = ImpulseMetric()


@dataclass(frozen=True, eq=False, repr=False)
class ImpulseProminence(Result):
    """The most prominent impulse of a sound, and all its onsets.

    Attributes
    ----------
    value, onset_s
        The largest prominence P, and when that onset starts. Both are NaN if the level never rises by 10 dB/s.
    adjustment_db
        K_I, which NT ACOU 112 adds to LAeq.
    time, values
        Every 20 ms, the prominence of the onset that starts there, or NaN.
    """

    value: PerChannel
    adjustment_db: PerChannel
    onset_s: PerChannel
    time: Array
    values: Array
    flags: tuple[str, ...]
    unit: str = ""
    model: str = IMPULSES.model

    def _words(self) -> str:
        return f"impulse prominence by {self.model}: {brief(self.value)}, adjustment {brief(self.adjustment_db)} dB"

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        values = self.value, self.adjustment_db, self.onset_s
        return {}, dict(zip(("impulse_prominence", "impulse_adjustment_db", "onset_s"), values, strict=True))

    def _draw(self, ax: Axes) -> None:
        draw_channels(ax, self.time, np.fmax(self.values, 0), "Time in s", "Prominence of each onset")


def impulse_prominence(pressure: Sound, sample_rate: float | None = None, *, skip: float = 0.0) -> ImpulseProminence:
    """Compute how prominent the most prominent impulse of a sound is, and the adjustment that it earns.

    Parameters
    ----------
    pressure : Recording or array
        A recording from `earful.read`, or pascals of shape (samples,) or (samples, channels).
    sample_rate : float, optional
        In hertz. A recording brings its own.
    skip : float
        The seconds at the start that count in no result.

    Returns
    -------
    ImpulseProminence
        An impulse is prominent from a value of 5 on.

    References
    ----------
    Nordtest NT ACOU 112:2002, Prominence of impulsive sounds and for adjustment of LAeq; ISO/PAS 1996-3:2022.

    Examples
    --------
    >>> step = np.concatenate([tone(1000, 50), tone(1000, 70)])
    >>> round(earful.impulse_prominence(step, 48000).value, 1)
    8.1
    """
    measured = Measurement(pressure, sample_rate, [IMPULSES], [IMPULSES.name], skip=skip)
    frames = measured.frames(IMPULSES.name)
    value, adjustment_db, after_s = (measured.cell(column.name) for column in IMPULSES.columns(measured.settings))
    values = np.where(frames.values > NO_ONSET, frames.values, np.nan)
    return ImpulseProminence(value, adjustment_db, after_s + skip, frames.time, values, measured.flags)
