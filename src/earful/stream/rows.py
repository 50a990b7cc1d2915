"""Rows: the columns that every table has, and the step from an interval's summaries to its rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from earful.audio.formats.base import DROPOUTS, SEVERAL_STREAMS, STALE_HEADER, TRIGGERED, TRUNCATED
from earful.stream.intervals import Summary
from earful.stream.metric import Column, Findings, Flag
from earful.stream.settings import Settings

Row = dict[str, Any]

OUT_OF_RANGE = Flag(
    "level_out_of_range", "The sound exceeds about 120 dB, where the models end. Check the calibration.", place=-1
)
PARTIAL = Flag("partial_interval", "The recording covers only part of this interval.", place=2)
DOUBTFUL_SPEED = Flag("doubtful_speed", "The record of speed has a fault, so some speeds and orders may be wrong.")
COARSE_PULSES = Flag("coarse_pulses", "The sample rate is too low for this tachometer, which may have lost pulses.")
NO_ORDERS = Flag("no_orders", "No order stands out. The speed may not belong to this sound, or may be late or inexact.")
#: The flags that belong to no metric.
GENERAL_FLAGS = (
    OUT_OF_RANGE,
    PARTIAL,
    DOUBTFUL_SPEED,
    COARSE_PULSES,
    NO_ORDERS,
    Flag(TRUNCATED, "The file ends before its header says. What is there was analysed."),
    Flag(STALE_HEADER, "The file holds more sound than its header says. All of it was analysed."),
    Flag(SEVERAL_STREAMS, "The file holds several streams of sound. All of them were analysed."),
    Flag(TRIGGERED, "The recorder stored only loud moments. The numbers therefore overstate the whole time."),
    Flag(DROPOUTS, "Some of the sound is missing or damaged. The numbers leave that time out."),
    Flag("calibration_overridden", "The file carries a calibration of its own, and another was used."),
    Flag("no_sound", "The channel seems to hold a tachometer or a speed. It was analysed since it was named."),
    Flag("skipped", "The channel does not hold sound, and was not analysed."),
)

CHANNEL = Column("channel", "ch", decimals=0, kind=int).described("The channel's number, from 1")
START = Column("start_s", "start", "s").described("Where the row starts, in seconds from the start of the file")
ENGINE = Column("engine", "engine", kind=str).described("`exact`, or `surrogate` if a network estimated the values")
TIME = Column("time", "time", kind=str).described("When the row starts, in ISO 8601; empty if the file states no time")
RUN = Column("run", "run", decimals=0, kind=int).described("With --every-rpm: the number of the run-up or run-down")
DIRECTION = Column("direction", "", kind=str).described("With --every-rpm: `up`, `down` or `steady`")
RPM = Column("rpm", "speed", "rpm", decimals=0).described("With --every-rpm: the speed in the middle of the bin")
_DURATION = Column("duration_s", "duration", "s").described("The length of the row's sound")
_FLAGS = Column("flags", "flags", kind=str).described("Reasons to doubt the numbers, joined by semicolons")
_FILE = Column("file", "file", kind=str).described("The recording")
_ABOUT_FILE = (
    Column("error", "error", kind=str, description="Why the file or channel could not be analysed"),
    Column("note", "note", kind=str, description="Details of a flag, or of how the file was read"),
    Column("channel_name", "channel_name", kind=str, description="The channel's name, if the file gives one"),
    Column("sample_rate_hz", "sample rate", "Hz", kind=int, description="The file's sample rate"),
    Column("pa_per_unit", "scale", "Pa per unit", decimals=6, description="The pascals at a sample value of 1"),
    Column("calibration", "calibration", kind=str, description="Where `pa_per_unit` came from"),
    Column("field", "field", kind=str, description="The sound field: `free`, `diffuse` or `eardrum`"),
    Column("models", "models", kind=str, description="The standard or paper that each metric followed"),
    Column("version", "version", kind=str, description="The version of Earful"),
    Column("measured_s", "measured", "s", description="The duration less any gaps in the recording"),
    Column("time_source", "time source", kind=str, description="Where `time` was found"),
)


def metric_columns(settings: Settings) -> list[Column]:
    """List the metrics' columns in the order of the metrics. One that several share stands once."""
    columns = (column for metric in settings.running.values() for column in metric.columns(settings))
    return list({column.name: column for column in columns}.values())


@lru_cache(maxsize=8)  # Every file of a batch asks.
def row_columns(settings: Settings) -> Sequence[Column]:
    """List the columns of a stream's rows."""
    measured = sorted(metric_columns(settings), key=lambda column: column.place)
    pairs = [replace(column, name=f"pair_{column.name}", pair=None) for column in measured if column.pair]
    return [CHANNEL, START, _DURATION, *measured, *pairs, ENGINE, _FLAGS]


def table_columns(settings: Settings) -> list[Column]:
    """List the columns of a file's rows."""
    channel, start, duration, *measured = row_columns(settings)
    of_speed = [] if settings.every_rpm is None else [RUN, DIRECTION, RPM]
    return [_FILE, channel, *of_speed, start, duration, TIME, *measured, *_ABOUT_FILE]


def summarize(summary: Summary, settings: Settings) -> Findings:
    """Ask each metric for its cells and flags, unless an engine has provided them."""
    found = Findings()
    for name, metric in settings.running.items():
        if name in summary.provided:
            found.cells |= summary.provided[name]
        else:
            metric.summarize(summary, settings, found)
    if any(tally.out_of_range for tally in summary.tallies.values()):
        found.flags.add(OUT_OF_RANGE)
    if settings.every and summary.end_s - summary.start_s < settings.every - 0.5 / summary.sample_rate:
        found.flags.add(PARTIAL)
    return found


def flag_names(flags: Iterable[Flag]) -> tuple[str, ...]:
    """Name flags in the order in which rows list them."""
    return tuple(flag.name for flag in sorted(flags, key=lambda flag: (flag.place, flag.name)))


class RowMaker:
    """Turns summaries into rows that all have the same columns."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.columns = row_columns(settings)
        self._blank: Row = dict.fromkeys(column.name for column in self.columns)
        self._pairs = {column.name: column.pair for column in self.columns if column.pair}

    def rows(self, summaries: Sequence[Summary]) -> list[Row]:
        """Give one interval's row for each channel."""
        rows = [self._row(number, summary) for number, summary in enumerate(summaries, 1)]
        if len(rows) == 2:
            left, right = rows
            for name, combine in self._pairs.items():
                if left[name] is not None and right[name] is not None:
                    left[f"pair_{name}"] = right[f"pair_{name}"] = combine(left[name], right[name])
        return rows

    def _row(self, number: int, summary: Summary) -> Row:
        found = summarize(summary, self._settings)
        about = {
            "channel": number,
            "start_s": round(summary.start_s, 7),
            "duration_s": round(summary.end_s - summary.start_s, 7),
            "engine": "surrogate" if summary.provided else "exact",
            "flags": ";".join(flag_names(found.flags)),
        }
        return self._blank | found.cells | about
