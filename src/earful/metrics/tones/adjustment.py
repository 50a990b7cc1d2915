"""The metric `audibility`: the mean audibility of tones by ISO/TS 20065, and the adjustment that follows from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from earful.hearing.lines import HANN_BANDWIDTH, LEAST_POWER_PA2, line_powers
from earful.metrics.levels import decibels, weighting_gain
from earful.metrics.measurement import Measurement, Sound
from earful.metrics.tones.audibility import NO_TONE_DB, adjustment_db, audible_tones, mean_audibility
from earful.metrics.tones.bands import HIGHEST_HZ, LOWEST_HZ
from earful.stream.intervals import Summary
from earful.stream.meter import Form, Framer, Frames, Meter, Source
from earful.stream.metric import Column, Findings, Metric
from earful.stream.results import PerChannel, Result, brief, draw_channels
from earful.stream.settings import Settings
from earful.support.errors import EarfulError, SignalError
from earful.support.kernels import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLOCK_S = 3
_WIDEST_SPACING_HZ = 4

# The series "audibility" has these columns for each block: the decisive audibility in dB, its power y = 10^(ΔL/10),
# and the square of y times its uncertainty.
_DECISIVE_DB, _POWER, _VARIANCE = range(3)
# Two more series hold, at the line of the deciding tone, y and y times the tone's power. Their sums over the blocks
# tell which tone decided most, without a list that would grow with the sound.
_BY_LINE, _TONE_BY_LINE = "audibility_by_line", "audible_tone_by_line"


def _segment_length(sample_rate: int) -> int:
    return 1 << math.ceil(math.log2(sample_rate / _WIDEST_SPACING_HZ))


class AudibilityMeter(Meter):
    """A frame is a block of 3 s, stamped at its middle."""

    title = "tonal audibility"
    shortest_s = 0.0  # Too short a sound has no frame, and still gets its other metrics.
    delay_s = BLOCK_S / 2
    cost_ms = 0.4
    takes = Form.RAW

    def __init__(self, sample_rate: int, range_hz: tuple[float, float]) -> None:
        self._sample_rate, self._range_hz, self._length = sample_rate, range_hz, _segment_length(sample_rate)
        self._framer = Framer(BLOCK_S * sample_rate, BLOCK_S * sample_rate, rate=sample_rate)
        self._starts = np.arange(0, BLOCK_S * sample_rate - self._length + 1, self._length // 2)
        self._spacing_hz = sample_rate / self._length
        frequency_hz = np.arange(self._length // 2 + 1) * self._spacing_hz
        self._weights = HANN_BANDWIDTH * weighting_gain("A", frequency_hz) ** 2

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        starts_s, blocks = self._framer.push(samples)
        values = np.empty((len(blocks), 3))
        by_line, tone_by_line = np.zeros((2, len(blocks), len(self._weights)))
        for index, block in enumerate(blocks):
            power = np.maximum(line_powers(block, self._starts, self._length).mean(axis=0), LEAST_POWER_PA2)
            heard = audible_tones(power * self._weights, self._spacing_hz, self._sample_rate / 2, *self._range_hz)
            values[index] = NO_TONE_DB, 10 ** (NO_TONE_DB / 10), 0.0
            if heard:
                tone = max(heard, key=lambda tone: tone.audibility_db)
                y = 10 ** (tone.audibility_db / 10)
                values[index] = tone.audibility_db, y, (y * tone.uncertainty_db) ** 2
                by_line[index, tone.line], tone_by_line[index, tone.line] = y, y * tone.tone_pa2
        time = starts_s + BLOCK_S / 2
        series = {AUDIBILITY.name: values, _BY_LINE: by_line, _TONE_BY_LINE: tone_by_line}
        return {name: Frames(time, frames, lendable=False) for name, frames in series.items()}


class AudibilityMetric(Metric):
    name = "audibility"
    description = "How audible the tones in environmental noise are, and the penalty for them"
    other_names = ("tonal_audibility",)
    model = "ISO/TS 20065"
    lead_in_s = lead_out_s = grid_s = BLOCK_S
    remark = "Tonal audibility has no threshold of hearing, so look at the level of the tone that decides it."

    def __init__(self, low_hz: float = LOWEST_HZ, high_hz: float = HIGHEST_HZ) -> None:
        if not LOWEST_HZ <= low_hz < high_hz:
            raise EarfulError(f"Tones are sought from {LOWEST_HZ:g} Hz up, not from {low_hz:g} to {high_hz:g} Hz.")
        self._range_hz = low_hz, min(high_hz, HIGHEST_HZ)

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [AudibilityMeter(source.sample_rate, self._range_hz)]

    def columns(self, settings: Settings) -> list[Column]:
        return [
            Column("audibility_db", "audibility", "dB", 1, shown=True, place=2).described(
                "The mean audibility: -10 dB without a tone, and empty under 3 s of sound"
            ),
            Column("audibility_uncertainty_db", "uncertainty", "± dB", 1, shown=True, place=2).described(
                "The 90 % uncertainty of the mean audibility"
            ),
            Column("audibility_adjustment_db", "Kt", "dB", 0, shown=True, place=2).described(
                "The adjustment Kt of ISO 1996-2, from 0 to 6 dB, which is added to LAeq"
            ),
            Column("audibility_frequency_hz", "decided at", "Hz", 0, shown=True, place=2).described(
                "The frequency of the tone that adds most to the mean audibility"
            ),
            Column("audibility_tone_level_db", "its level", "dB(A)", 1, shown=True, place=2).described(
                "That tone's A-weighted level"
            ),
        ]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        tally = summary.tallies.get(self.name)
        if not tally or (settings.every or BLOCK_S) < BLOCK_S:
            return
        mean_db, uncertainty_db = mean_audibility(tally.sum[_POWER], tally.sum[_VARIANCE], tally.count)
        found.cells |= {"audibility_db": mean_db, "audibility_uncertainty_db": float(uncertainty_db)}
        found.cells["audibility_adjustment_db"] = adjustment_db(mean_db)
        by_line = summary.tallies[_BY_LINE].sum
        if by_line.any():
            line = int(by_line.argmax())
            found.cells["audibility_frequency_hz"] = line * summary.sample_rate / _segment_length(summary.sample_rate)
            found.cells["audibility_tone_level_db"] = decibels(summary.tallies[_TONE_BY_LINE].sum[line] / by_line[line])

    def series_table(self, series: Mapping[str, Frames], begin_s: float) -> dict[str, Array]:
        frames = series[self.name]
        return {"time_s": frames.time, "audibility_db": frames.values[:, _DECISIVE_DB]}


AUDIBILITY = AudibilityMetric()


@dataclass(frozen=True, eq=False, repr=False)
class Audibility(Result):
    """How far the tones of a sound lie above the threshold at which its noise masks them.

    Attributes
    ----------
    value, uncertainty_db
        The mean audibility in dB, which is −10 without any tone, and its extended uncertainty (90 %).
    adjustment_db
        K_t of ISO 1996-2, from 0 to 6 dB, which is added to LAeq.
    frequency_hz, level_db
        The tone that adds most to the mean, and its A-weighted level. Both are NaN without any tone.
    time, values
        The middle of each block of 3 s, and its decisive audibility in dB.
    """

    value: PerChannel
    uncertainty_db: PerChannel
    adjustment_db: PerChannel
    frequency_hz: PerChannel
    level_db: PerChannel
    time: Array
    values: Array
    flags: tuple[str, ...]
    unit: str = "dB"
    model: str = AUDIBILITY.model

    def _words(self) -> str:
        mean = f"{brief(self.value)} ± {brief(self.uncertainty_db)} dB"
        return f"tonal audibility by {self.model}: {mean}, adjustment {brief(self.adjustment_db)} dB"

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        values = self.value, self.uncertainty_db, self.adjustment_db, self.frequency_hz, self.level_db
        names = (column.name for column in AUDIBILITY.columns(Settings((AUDIBILITY,))))
        return {}, dict(zip(names, values, strict=True))

    def _draw(self, ax: "Axes") -> None:
        draw_channels(ax, self.time, self.values, "Time in s", "Decisive audibility in dB")


def tonal_audibility(
    pressure: Sound,
    sample_rate: float | None = None,
    *,
    low_hz: float = LOWEST_HZ,
    high_hz: float = HIGHEST_HZ,
    skip: float = 0.0,
) -> Audibility:
    """Compute the mean audibility of the tones in a sound, and the tonal adjustment of its level.

    Parameters
    ----------
    pressure : Recording, or array of shape (samples,) or (samples, channels)
        In pascals, and at least 3 s long. It is cut into blocks of 3 s, and the rest is dropped.
    sample_rate : float
        In hertz, for an array.
    low_hz, high_hz : float
        Where tones are sought. DIN 45681 starts at 90 Hz. The method has no threshold of hearing, so lower `high_hz`
        if an inaudible whistle decides.
    skip : float
        Seconds to leave out at the start.

    Returns
    -------
    Audibility

    References
    ----------
    ISO/TS 20065, Objective method for assessing the audibility of tones in noise; ISO 1996-2:2017, annex J.

    Examples
    --------
    >>> heard = earful.tonal_audibility(noise(60, 6) + tone(1250, 45, 6), 48000)
    >>> round(heard.value), heard.adjustment_db, round(heard.frequency_hz, -1)
    (8, 4.0, 1250.0)
    """
    metric = AudibilityMetric(low_hz, high_hz)
    measurement = Measurement(pressure, sample_rate, [metric], [metric.name], skip=skip)
    if metric.name not in (summary := measurement.summaries[0]).tallies:
        duration_s = summary.end_s - summary.start_s
        raise SignalError(f"The signal lasts {duration_s:.6g} s, too short for tonal audibility, which needs 3 s.")
    frames = measurement.frames(metric.name)
    value, uncertainty_db, adjustment, frequency_hz, level_db = (
        measurement.cell(column.name) for column in metric.columns(measurement.settings)
    )
    decisive_db = frames.values[:, _DECISIVE_DB]
    return Audibility(
        value, uncertainty_db, adjustment, frequency_hz, level_db, frames.time, decisive_db, measurement.flags
    )
