"""The figures of a day, or of the whole campaign, as one row: for each period and for all three."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from earful.environment.events import ABOVE_MEAN_DB
from earful.environment.method import Method
from earful.environment.periods import FULL_COVERAGE, PERIODS, level_db
from earful.environment.seconds import FAST_SAMPLES, Columns, Flags, take
from earful.stream.meter import Frames
from earful.stream.rows import Row
from earful.stream.tally import Tally
from earful.support.kernels import Array

LOW_COVERAGE = "low_coverage"
PERCENTS = (5, 10, 50, 90, 95)
#: What a figure's name has in place of {}: first for the three periods, and then for all the time.
SUFFIXES = (*(f"_{period}" for period in PERIODS), "")
#: The column that the rows must have for each adjustment to be known.
MEASURED_FROM = {"tonal": "audibility_db", "impulse": "impulse_adjustment_db"}
ALL = len(PERIODS)
_VALUES_AT_ONCE = 1 << 16
_TALLIED = {"laeq_db": "l{}_1s{{}}_db", FAST_SAMPLES: "laf{}{{}}_db"}


def figure_names(above_db: Sequence[int]) -> list[str]:
    """List the figures that a row has for each period and for all the time."""
    return [
        *("coverage{}_percent", "measured{}_s", "annoyance{}", "annoyance_p5{}", "intermittency{}_percent"),
        *("events{}", *(name for db in above_db for name in (f"n{db}{{}}", f"above{db}{{}}_s"))),
        *("lafmax{}_db", "lcpeak{}_db"),
        *(name.format(percent) for name in reversed(_TALLIED.values()) for percent in PERCENTS),
        *("tonal_adjustment{}_db", "impulse_adjustment{}_db", "rating_level{}_db"),
    ]


@dataclass
class Distributions:
    """The tallies of one-second levels, Fast levels and annoyance, by period and column. They give percentiles."""

    tallies: dict[tuple[int, str], Tally] = field(default_factory=dict)

    @classmethod
    def of(cls, seconds: Columns, periods: Array) -> "Distributions":
        found = cls()
        for period in range(len(PERIODS)):
            inside = periods[seconds["slot"]] == period
            for name in (*_TALLIED, "annoyance"):
                values = seconds[name][inside].ravel() if name in seconds else np.empty(0)
                if len(values := values[~np.isnan(values)]):
                    tally = Tally(1)
                    for part in np.array_split(values, math.ceil(len(values) / _VALUES_AT_ONCE)):
                        tally.add(Frames(np.zeros(len(part)), part.astype(np.float64)))
                    found._merge((period, name), tally)
                    found._merge((ALL, name), tally)
        return found

    def merge(self, other: "Distributions") -> None:
        for key, tally in other.tallies.items():
            self._merge(key, tally)

    def _merge(self, key: tuple[int, str], tally: Tally) -> None:
        if key in self.tallies:
            self.tallies[key].merge(tally)
        else:
            self.tallies[key] = deepcopy(tally)

    def cells(self) -> Row:
        cells = {}
        for (period, name), tally in self.tallies.items():
            if name == "annoyance":
                cells[f"annoyance_p5{SUFFIXES[period]}"] = tally.exceeded(5)
                continue
            names = (_TALLIED[name].format(percent).format(SUFFIXES[period]) for percent in PERCENTS)
            cells |= dict(zip(names, map(tally.exceeded, PERCENTS), strict=True))
        return cells


def each_period(slots: Columns) -> Iterator[Columns]:
    """Give the half hours of each period, and then all."""
    yield from (take(slots, slots["period"] == period) for period in range(len(PERIODS)))
    yield slots


def loud_thresholds_db(slots: Columns) -> list[float]:
    """Find for each period, and for all the time, the level above which a second counts as intermittent."""
    return [
        level_db(part["seconds_energy"].sum(), part["seconds_s"].sum()) + ABOVE_MEAN_DB for part in each_period(slots)
    ]


def loud_energy(seconds: Columns, periods: Array, thresholds_db: Sequence[float]) -> Array:
    """Sum the energy of the seconds above their period's threshold, and of those above that of all the time."""
    period, levels_db = periods[seconds["slot"]], seconds["laeq_db"]
    by_period = np.bincount(period, seconds["energy"] * (levels_db > np.array(thresholds_db)[period]), len(PERIODS))
    return np.append(by_period, seconds["energy"][levels_db > thresholds_db[ALL]].sum())


def figures(slots: Columns, loud: Array, method: Method, flags: Flags, present: set[str]) -> Row:
    """Make the cells that follow from half hours and from `loud_energy`. `present` names the columns that rows had."""
    parts, scheme = list(each_period(slots)), method.scheme
    levels_db = [level_db(part["energy"].sum(), part["measured_s"].sum()) for part in parts]
    cells: Row = dict(zip(("lday_db", "levening_db", "lnight_db", "laeq_db"), levels_db, strict=True))
    cells[f"{scheme.indicator}_db"] = scheme.combine(levels_db[:ALL])
    for suffix, part, part_loud in zip(SUFFIXES, parts, loud.tolist(), strict=True):
        if len(part["time_s"]):  # Ldn has no evening.
            cells |= {
                name.format(suffix): value for name, value in _of_period(part, part_loud, method, present).items()
            }
    if method.adjustments.asked:
        cells["rating_level_db"] = scheme.combine([cells.get(f"rating_level{s}_db", math.nan) for s in SUFFIXES[:ALL]])
    names = flags.names(int(np.bitwise_or.reduce(slots["flags"])))
    if any(part["measured_s"].sum() < FULL_COVERAGE * part["span_s"].sum() - 1e-3 for part in parts):
        names.insert(0, LOW_COVERAGE)
    about = {"excluded_s": round(slots["excluded_s"].sum(), 3), "hours_without_data": _hours_without_data(slots)}
    return cells | about | {"flags": ";".join(names)}


def _of_period(slots: Columns, loud: float, method: Method, present: set[str]) -> Row:
    measured_s, energy = slots["measured_s"].sum(), slots["energy"].sum()

    def adjusted_db(adjustments_db: Array) -> float:
        return level_db((slots["energy"] * 10 ** (adjustments_db / 10)).sum(), measured_s)

    cells: Row = {
        "coverage{}_percent": round(100 * measured_s / slots["span_s"].sum(), 6),
        "measured{}_s": round(measured_s, 3),
        "annoyance{}": ratio(slots["annoyance_sum"].sum(), slots["annoyance_s"].sum()),
        "intermittency{}_percent": 100 * ratio(loud, slots["seconds_energy"].sum()),
        "lafmax{}_db": np.fmax.reduce(slots["lafmax_db"]),
        "lcpeak{}_db": np.fmax.reduce(slots["lcpeak_db"]),
    }
    if slots["seconds_s"].any() or slots["events"].any():
        cells["events{}"] = int(slots["events"].sum())
        for db in method.above_db:
            cells[f"n{db}{{}}"] = int(slots[f"n{db}"].sum()) if f"n{db}" in slots else None
            cells[f"above{db}{{}}_s"] = round(slots[f"above{db}_s"].sum(), 3) if slots["seconds_s"].any() else None
    for kind, source in MEASURED_FROM.items():
        if source in present:  # By how much it would raise the period's level, were it applied alone.
            rise_db = adjusted_db(slots[f"{kind}_adjustment_db"]) - level_db(energy, measured_s)
            cells[f"{kind}_adjustment{{}}_db"] = round(rise_db, 9)
    if method.adjustments.asked:
        total_db = method.adjustments.total_db(slots["tonal_adjustment_db"], slots["impulse_adjustment_db"])
        cells["rating_level{}_db"] = adjusted_db(total_db)
    return cells


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else math.nan


def clock_hours(slots: Columns) -> Array:
    return np.asarray(slots["wall_s"] // 3600 % 24).astype(int)


def _hours_without_data(slots: Columns) -> str:
    """Word the hours of the clock that have no data on any day, as in "01:00–03:00"."""
    hours = clock_hours(slots)
    is_empty = (np.bincount(hours, slots["measured_s"], 24) == 0) & (np.bincount(hours, minlength=24) > 0)
    in_turn = [(hours[0] + later) % 24 for later in range(24)]
    runs = [list(run) for empty, run in groupby(in_turn, is_empty.__getitem__) if empty]
    return ", ".join(f"{run[0]:02}:00–{(run[-1] + 1) % 24:02}:00" for run in runs)
