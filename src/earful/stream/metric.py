"""A metric as one object: what it runs, and how its results are named, shown and summarised."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from earful.stream.intervals import Summary
from earful.stream.meter import Frames, Meter, Source
from earful.support.kernels import Array

if TYPE_CHECKING:
    from earful.stream.settings import Settings

#: The statistic "percentile" is the value exceeded for this share of the time.
PERCENT = 5
#: The sound fields that every metric takes, and those with the eardrum, which few models have a form for.
FIELDS = ("free", "diffuse")
ALL_FIELDS = (*FIELDS, "eardrum")


@dataclass(frozen=True)
class Column:
    """One column of a table of results.

    Attributes
    ----------
    name
        Its heading in tables and its key in rows. It ends in the unit, where there is one.
    label, unit
        Its title for people, and the line below that.
    decimals
        How many a person is shown. Files keep every digit.
    kind
        The type of its cells: float, int, bool or str. Any cell may be None.
    shown
        Whether the terminal and the report show it.
    pair
        How the values of two ears combine into a column `pair_NAME`, if they do.
    two_ears
        Whether it is empty unless there are two channels. It is then not shown.
    place
        Tables put low places first. Columns of one place follow the list of metrics.
    description
        What it holds, in a plain phrase for the manual and `earful metrics`.
    """

    name: str
    label: str
    unit: str = ""
    decimals: int = 2
    kind: type = float
    shown: bool = False
    pair: Callable[[float, float], float] | None = None
    two_ears: bool = False
    place: int = 0
    description: str = ""

    def described(self, description: str) -> "Column":
        """Give a copy of this column with a description."""
        return replace(self, description=description)


@dataclass(frozen=True)
class Flag:
    """A reason to doubt a row's numbers. A row lists its flags by `place`, the lowest first."""

    name: str
    explanation: str
    place: int = 0


@dataclass
class Findings:
    """What the metrics have found so far in one interval of one channel. A column without a cell stays empty."""

    cells: dict[str, Any] = field(default_factory=dict)
    flags: set[Flag] = field(default_factory=set)


@dataclass(frozen=True)
class Quantity:
    """What a series measures.

    Attributes
    ----------
    name
        The name of the series, and the start of its columns' names.
    bark
        Where on the `scale` the values of its specific pattern lie, if it has one.
    per_bark
        Whether that pattern is a density, whose integral over the scale is the value.
    mapped
        Whether the report draws the pattern.
    """

    name: str
    label: str
    symbol: str
    unit: str
    bark: Array | None = field(default=None, repr=False, compare=False)
    scale: str = "Bark"
    per_bark: bool = True
    mapped: bool = False

    def column(self, statistic: str = "") -> str:
        """Name a column of it: "loudness_sone", "loudness_mean_sone" or, for "percentile", "loudness_n5_sone"."""
        if statistic == "percentile":
            statistic = f"{self.symbol}{PERCENT}"
        words = [word for word in (self.name, statistic, self.unit) if word]
        return "_".join(words).replace(".", "").replace("%", "percent").lower()


@dataclass(frozen=True)
class Family:
    """Metrics that one `name` selects together, and that have a section of their own in the report."""

    name: str
    title: str
    introduction: str


class Metric:
    """The base of every metric. A subclass states what differs from these defaults.

    Attributes
    ----------
    name, other_names
        What `--metrics` calls it, with underscores for hyphens.
    description
        What it measures, in a plain phrase for the manual and `earful metrics`.
    model
        The standard or paper that it follows. A metric without one serves others, and users do not see it.
    needs
        The metrics whose series or cells it uses. They are run and summarised before it.
    flags
        Those that it can raise.
    fields
        The sound fields in which its results hold.
    quantity
        Its main series, which goes into series files and the report's plots.
    only_by_name
        Whether "all" leaves it out, as for one that only writes large series files.
    remark
        A sentence for the report's account of the method.
    lead_in_s, lead_out_s
        How much sound it must hear before and after a part of a file, to give the results of a single run.
    grid_s
        An analysis that starts a multiple of this many seconds later has its frames in the same places.
    """

    name: str
    other_names: tuple[str, ...] = ()
    description = ""
    model = ""
    needs: tuple["Metric", ...] = ()
    flags: tuple[Flag, ...] = ()
    fields: tuple[str, ...] = FIELDS
    quantity: Quantity | None = None
    family: Family | None = None
    only_by_name = False
    remark = ""
    lead_in_s, lead_out_s, grid_s = 10, 3, 1

    def __repr__(self) -> str:
        return f"<metric {self.name}>"

    def model_with(self, settings: "Settings") -> str:
        """Name the model, for a metric in which a setting chooses it."""
        return self.model

    def meters(self, settings: "Settings", source: Source) -> list[Meter]:
        """Make the meters for one channel."""
        return []

    def columns(self, settings: "Settings") -> Sequence[Column]:
        """List the columns that `summarize` fills."""
        return []

    def summarize(self, summary: Summary, settings: "Settings", found: Findings) -> None:
        """Add to `found` the cells and flags that follow from the tallies of one interval."""

    def series_table(self, series: Mapping[str, Frames], begin_s: float) -> dict[str, Array]:
        """Lay out frames as the columns of a series file that begins at `begin_s`. With none, it has no file."""
        if not (quantity := self.quantity):
            return {}
        frames = series[quantity.name]
        return {"time_s": frames.time, quantity.column(): frames.values}

    def whole_table(self, summary: Summary) -> dict[str, Array]:
        """Lay out what belongs to a whole recording, such as its spectrum, as a series file in place of frames."""
        return {}

    def finding(self, row: Mapping[str, Any]) -> str:
        """Word what a row's reader must not miss, if anything, as a sentence for the terminal and the report."""
        return ""

    def plotted(self, series: Mapping[str, Frames]) -> Frames | None:
        """Choose the frames that an overview averages over each of its points in time."""
        return series[self.quantity.name] if self.quantity else None

    def curve(self, means: Mapping[str, Array]) -> Array:
        """Turn the averages of `plotted`, which are given by metric, into the values that are drawn."""
        return np.asarray(means[self.name])


class SeriesMetric(Metric):
    """A metric with one value per frame, which a row gives as its mean, its 5 % value and its maximum."""

    quantity: Quantity
    decimals = 3

    def columns(self, settings: "Settings") -> list[Column]:
        quantity = self.quantity
        wording = {"mean": "mean", "percentile": f"{quantity.symbol}{PERCENT}", "max": "max"}
        descriptions = {
            "mean": f"The mean {quantity.label}",
            "percentile": f"{wording['percentile']}: the {quantity.label} that is exceeded for {PERCENT} % of the time",
            "max": f"The highest {quantity.label}",
        }
        columns = []
        for statistic, word in wording.items():
            name, unit, leads = quantity.column(statistic), f"{word} {quantity.unit}", statistic == settings.basis
            column = Column(name, quantity.label, unit, self.decimals, shown=leads, pair=max if leads else None)
            columns.append(column.described(descriptions[statistic]))
        return columns

    def summarize(self, summary: Summary, settings: "Settings", found: Findings) -> None:
        tally = summary.tallies[self.quantity.name]
        mean_column, percentile_column, max_column = self._column_names
        found.cells[mean_column] = mean = tally.sum.item() / tally.count
        found.cells[percentile_column] = tally.exceeded(PERCENT)
        found.cells[max_column] = max(tally.max.item(), mean)  # An edge counts in the mean.

    @cached_property
    def _column_names(self) -> list[str]:
        return [self.quantity.column(statistic) for statistic in ("mean", "percentile", "max")]
