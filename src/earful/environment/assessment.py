"""From the seconds of a campaign to its days, its whole and its events.

The rows are read twice, since the threshold of events and the intermittency of the whole depend on the mean level.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import numpy as np

from earful.audio.calibration import CalibrationUse
from earful.audio.clock import iso
from earful.audio.formats.base import TRIGGERED
from earful.environment.event_list import INCOMPLETE, list_events
from earful.environment.events import ABOVE_MEAN_DB
from earful.environment.exclusions import Exclusion
from earful.environment.figures import (
    LOW_COVERAGE,
    MEASURED_FROM,
    SUFFIXES,
    Distributions,
    figure_names,
    figures,
    loud_energy,
    loud_thresholds_db,
    ratio,
)
from earful.environment.method import Method
from earful.environment.periods import INDICATORS, PERIODS, level_db
from earful.environment.rating import highly_annoyed, highly_annoyed_at_tolerance
from earful.environment.seconds import COARSE, DAY_S, EXCLUDED, Columns, Flags, Seconds, joined, take
from earful.environment.site import Site
from earful.environment.slots import cut_at, edges_of, empty_slots, filled, measured, of_seconds
from earful.stream.rows import Row
from earful.support.errors import EarfulError

#: The flags that an assessment adds to those of its rows.
FLAGS = {
    LOW_COVERAGE: "A period was measured for less than 90 % of its time, so its figures are estimates.",
    EXCLUDED: "Some of the time was left out, as the table of exclusions says.",
    COARSE: "Rows longer than a second count in the levels, but not in percentiles, intermittency or events.",
    INCOMPLETE: "A gap or another event came before the event's level had fallen by 10 dB, so its LAE is too low.",
    TRIGGERED: "The recorder stored only loud moments. They give events, but no levels, percentiles or intermittency.",
}
_EVENT_NUMBERS = ("duration_s", "max_db", "lae_db", "duration_10db_s", "annoyance", "annoyance_max", "lafmax_db")
EVENT_COLUMNS: dict[str, type] = {
    **{"time": str, "channel": int, "start": str},
    **dict.fromkeys((*_EVENT_NUMBERS, "lcpeak_db"), float),
    **dict.fromkeys(("date", "period", "event_level", "flags"), str),
}
_SLOT_NUMBERS = (
    *("measured_s", "lafmax_db", "lcpeak_db", "audibility_db", "audibility_frequency_hz", "tonal_adjustment_db"),
    *("impulse_prominence", "impulse_adjustment_db"),
)
HALF_HOUR_COLUMNS: dict[str, type] = {
    **{"time": str, "channel": int, "date": str, "period": str, "laeq_db": float, "annoyance": float, "events": int},
    **dict.fromkeys(_SLOT_NUMBERS, float),
    **{"impulse_time": str, "flags": str},
}
_ROWS_AT_ONCE = 4096


def day_columns(method: Method) -> dict[str, type]:
    """List the columns of a day's row, each with its type."""
    levels = dict.fromkeys(("lday_db", "levening_db", "lnight_db", "lden_db", f"{method.scheme.indicator}_db"), float)
    of_periods = {
        name.format(suffix): int if name.startswith(("events", "n")) else float
        for name in figure_names(method.above_db)
        for suffix in (SUFFIXES[-1], *SUFFIXES[:-1])
    }
    return {
        **{"date": str, "channel": int, **levels, "laeq_db": float, "flags": str, **of_periods},
        **{"excluded_s": float, "hours_without_data": str, "event_threshold_db": float},
        **dict.fromkeys(("event_level", "adjustments", "hours", "timezone", "engine"), str),
    }


def whole_columns(method: Method) -> dict[str, type]:
    """List the columns of the row for the whole campaign."""
    days = {"first_date": str, "last_date": str, "days": int, "days_without_data": int}
    own = {name: kind for name, kind in day_columns(method).items() if name != "date"}
    return days | own | {"highly_annoyed_percent": float, "highly_annoyed_curve": str}


#: Every heading that a table of days can have, whatever the options.
ANY_DAY_COLUMN = {
    *whole_columns(Method(above_db=range(201))),
    *(f"{indicator}_db" for indicator in INDICATORS),
}


@dataclass
class ChannelResult:
    """One channel's rows, and as arrays its half hours and its events."""

    number: int
    days: list[Row]
    whole: Row
    slots: Columns
    events: Columns


@dataclass(repr=False)
class Assessment:
    """The noise at one site. Its tables are lists of rows, for `earful.write_table` or `pandas.DataFrame`.

    Attributes
    ----------
    source, engines
        What was assessed, in words, and whether its annoyance is "exact" or from the "surrogate".
    calibrations
        Of recordings: the file, the source and the pascals per unit of each calibration that was used.
    notes, errors
        Sentences on the input, and on each file that could not be used.
    """

    method: Method
    site: Site
    flags: Flags
    channels: list[ChannelResult]
    #: The measured columns that the rows had.
    present: set[str]
    source: str = ""
    engines: set[str] = field(default_factory=set)
    exclusions: Sequence[Exclusion] = ()
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    calibrations: list[CalibrationUse] = field(default_factory=list)

    def __repr__(self) -> str:
        scheme, first = self.method.scheme, self.whole[0]
        values = [row[f"{scheme.indicator}_db"] for row in self.whole]
        levels = ", ".join("none" if value is None else f"{value:.1f} dB" for value in values)
        flags = f"; {first['flags']}" if first["flags"] else ""
        return f"<assessment of {first['first_date']} to {first['last_date']}: {scheme.symbol} {levels}{flags}>"

    @property
    def days(self) -> list[Row]:
        """A row for each day and channel that has any data."""
        return sorted((row for channel in self.channels for row in channel.days), key=lambda row: row["date"])

    @property
    def whole(self) -> list[Row]:
        """A row for each channel, of all its days together."""
        return [channel.whole for channel in self.channels]

    @property
    def events(self) -> list[Row]:
        """A row for each event, channel by channel."""
        return [row for channel in self.channels for row in self.event_rows(channel)]

    def event_rows(self, channel: ChannelResult, which: Any = slice(None)) -> Iterator[Row]:
        """Give the rows of a channel's events, or of those with these indexes."""
        for event in _rows_of(take(channel.events, which)):
            times = {"time": iso(self.site.time(event["time_s"])), "start": iso(self.site.time(event["start_s"]))}
            event |= times | self._about(channel, event) | {"event_level": self.method.history}
            yield {name: event[name] for name in EVENT_COLUMNS}

    @property
    def half_hours(self) -> list[Row]:
        """A row for each half hour that has any data, with the adjustments that its tones and impulses would earn."""
        rows = []
        for channel in self.channels:
            for slot in _rows_of(take(channel.slots, (channel.slots["measured_s"] > 0) | (channel.slots["flags"] > 0))):
                slot |= self._about(channel, slot) | {
                    "time": iso(self.site.time(slot["time_s"])),
                    "impulse_time": slot["impulse_time_s"] and iso(self.site.time(slot["impulse_time_s"])),
                    "laeq_db": level_db(slot["energy"], slot["measured_s"]),
                    "annoyance": ratio(slot["annoyance_sum"], slot["annoyance_s"]),
                }
                for kind, source in MEASURED_FROM.items():
                    if source not in self.present or not slot["measured_s"]:
                        slot[f"{kind}_adjustment_db"] = None
                rows.append(_plain(slot, HALF_HOUR_COLUMNS))
        return rows

    def _about(self, channel: ChannelResult, row: Row) -> Row:
        day, flags = date.fromordinal(row["day"]).isoformat(), ";".join(self.flags.names(row["flags"]))
        return {"channel": channel.number, "date": day, "period": PERIODS[row["period"]], "flags": flags}


def _rows_of(columns: Columns) -> Iterator[Row]:
    """Turn arrays into rows, in which NaN is None. Single precision has no more than five decimals to show."""
    for first in range(0, len(columns["time_s"]), _ROWS_AT_ONCE):
        cells = []
        for values in take(columns, slice(first, first + _ROWS_AT_ONCE)).values():
            if values.dtype.kind == "f":
                values = np.where(np.isnan(values), None, values.astype(np.float64).round(5))  # type: ignore[call-overload]
            cells.append(values.tolist())
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True))


def _plain(cells: Row, columns: dict[str, type]) -> Row:
    """Give every column a cell of its type, or None."""
    known = {name: cell for name, cell in cells.items() if not (isinstance(cell, float) and math.isnan(cell))}
    return {name: None if known.get(name) is None else kind(known[name]) for name, kind in columns.items()}


def assess_seconds(
    seconds: Seconds, site: Site, method: Method, progress: Callable[[float, float], None]
) -> Assessment:
    """Assess every channel. `progress` is told how many steps are done, and how many there are."""
    if not seconds.days:
        raise EarfulError("There is no measurement in this time.")
    _require_columns(seconds.columns, method)
    done, steps = 0, 2 * sum(map(len, seconds.days.values()))

    def advance() -> None:
        nonlocal done
        done += 1
        progress(min(done, steps), steps)

    channels = [_Channel(seconds, number, site, method).result(advance) for number in sorted(seconds.days)]
    assessment = Assessment(method, site, seconds.flags, channels, seconds.columns, engines=seconds.engines)
    if repeated := sum(seconds.repeated.values()):
        assessment.notes.append(f"{repeated:,} readings repeat the time of another, and were left out.")
    return assessment


def _require_columns(present: set[str], method: Method) -> None:
    if method.history_column not in present:
        raise EarfulError(f"The rows have no {method.history_column}, in which events were to be sought.")
    if ("tones", None) in method.adjustments.asked and MEASURED_FROM["tonal"] not in present:
        raise EarfulError(
            "The tonal adjustment is measured on recordings, with audibility among the --metrics. Or state it, as in "
            "--adjust tones=3."
        )
    if ("impulses", None) in method.adjustments.asked and MEASURED_FROM["impulse"] not in present:
        raise EarfulError(
            "The rows have no impulse_prominence. Put impulses among the --metrics that measure them, or state the "
            "adjustment, as in --adjust impulses=5."
        )


class _Channel:
    """Works through the days of one channel."""

    def __init__(self, seconds: Seconds, number: int, site: Site, method: Method) -> None:
        self._seconds, self._number, self._site, self._method = seconds, number, site, method
        self._flags = seconds.flags

    def result(self, advance: Callable[[], None]) -> ChannelResult:
        days, everything = [], Distributions()
        for slots, rows in self._days():
            slots = filled(slots, rows, self._method, self._flags)
            seconds = of_seconds(measured(rows, self._flags), self._flags)
            distributions = Distributions.of(seconds, slots["period"])
            everything.merge(distributions)
            days.append(
                (slots, loud_energy(seconds, slots["period"], loud_thresholds_db(slots)), distributions.cells())
            )
            advance()
        all_slots = joined([slots for slots, _, _ in days])
        thresholds_db, loud = loud_thresholds_db(all_slots), np.zeros(len(SUFFIXES))
        for slots, rows in self._days():
            loud += loud_energy(of_seconds(measured(rows, self._flags), self._flags), slots["period"], thresholds_db)
            advance()
        threshold_db = self._threshold_db(all_slots)
        events = self._events(all_slots, threshold_db)
        day_rows = []
        for slots, day_loud, percentiles in days:
            ordinal = int(slots["day"][0])
            cells = self._cells(take(all_slots, all_slots["day"] == ordinal), day_loud, threshold_db) | percentiles
            day_rows.append(_plain(cells | {"date": date.fromordinal(ordinal)}, day_columns(self._method)))
        whole = self._cells(all_slots, loud, threshold_db) | everything.cells()
        whole |= self._of_campaign(whole, np.unique(all_slots["day"]).tolist())
        return ChannelResult(self._number, day_rows, _plain(whole, whole_columns(self._method)), all_slots, events)

    def _days(self) -> Iterator[tuple[Columns, Columns]]:
        """Give the empty half hours and the rows of each day that has any."""
        scheme, zone = self._method.scheme, self._site.zone
        starts = {scheme.date_of(day * DAY_S, zone) for day in self._seconds.days[self._number]}
        for day in sorted({start + timedelta(days=later) for start in starts for later in range(3)}):
            slots = empty_slots(day, self._method, self._site)
            edges_s = edges_of(slots)
            if rows := self._seconds.between(self._number, edges_s[0], edges_s[-1]):
                yield slots, cut_at(rows, edges_s)

    def _threshold_db(self, slots: Columns) -> float:
        if self._method.threshold_db is not None:
            return self._method.threshold_db
        return level_db(slots["energy"].sum(), slots["measured_s"].sum()) + ABOVE_MEAN_DB

    def _events(self, slots: Columns, threshold_db: float) -> Columns:
        """List the events, and count them in `slots`. An event belongs to the half hour that holds its maximum."""
        method = self._method
        rule = method.rule(math.inf if math.isnan(threshold_db) else threshold_db)
        events = list_events(self._seconds.in_order(self._number), method.history_column, rule, self._flags)
        slot, count = slots["time_s"].searchsorted(events["time_s"] + 1e-4) - 1, len(slots["time_s"])
        slots["events"] = np.bincount(slot, minlength=count)
        for db in (db for db in method.above_db if db > threshold_db):
            slots[f"n{db}"] = np.bincount(slot[events["max_db"] >= db - 1e-4], minlength=count)
        return events | {"day": slots["day"][slot].astype(np.int32), "period": slots["period"][slot].astype(np.int8)}

    def _cells(self, slots: Columns, loud: Any, threshold_db: float) -> Row:
        method = self._method
        return figures(slots, loud, method, self._flags, self._seconds.columns) | {
            "channel": self._number,
            "event_threshold_db": threshold_db,
            "event_level": method.history,
            "adjustments": method.adjustments.wording or None,
            "hours": ",".join(f"{hour:g}" for hour in dict.fromkeys(method.scheme.starts_h)),
            "engine": "surrogate" if "surrogate" in self._seconds.engines else "exact",
            "timezone": None if self._site.is_bare else self._site.name,
        }

    def _of_campaign(self, whole: Row, ordinals: list[int]) -> Row:
        method, indicator = self._method, self._method.scheme.indicator
        share = math.nan
        if method.tolerance_db is not None:
            share = highly_annoyed_at_tolerance(whole[f"{indicator}_db"], method.tolerance_db, indicator == "ldn")
        elif method.source:
            share = highly_annoyed(whole[f"{indicator}_db"], method.source, method.curve)
        return {
            "first_date": date.fromordinal(ordinals[0]),
            "last_date": date.fromordinal(ordinals[-1]),
            "days": len(ordinals),
            "days_without_data": ordinals[-1] - ordinals[0] + 1 - len(ordinals),
            "highly_annoyed_percent": share,
            "highly_annoyed_curve": method.curve_name or None,
        }
