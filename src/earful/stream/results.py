"""What the array functions return: results that print briefly, turn into a DataFrame, and plot themselves."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from earful.stream.metric import Quantity
from earful.stream.tally import exceeded
from earful.support.errors import EarfulError
from earful.support.extras import need
from earful.support.kernels import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:
    Axes = Any  # Matplotlib is slow to import, and only `plot` needs it.

#: A float for a mono array, or an array with one value per channel.
PerChannel = Any


class Result(ABC):
    """The base of all results. A subclass says what it holds in words, as a table and as a plot."""

    flags: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<{self._words()}{''.join(f'; {flag}' for flag in self.flags)}>"

    def to_frame(self) -> Any:
        """Give the result as a pandas DataFrame, with a row for each channel and, if it has them, each time or band.

        Examples
        --------
        >>> list(earful.roughness(tone(1000, 60), 48000).to_frame())
        ['channel', 'time_s', 'roughness_asper', 'flags']
        """
        pandas, (axis, columns) = need("pandas", "A DataFrame", "notebook"), self._table()
        length = max(map(len, axis.values()), default=1)
        by_channel = {name: np.reshape(values, (length, -1)).T for name, values in columns.items()}
        channels = len(next(iter(by_channel.values())))
        table = {"channel": np.repeat(np.arange(1, channels + 1), length)}
        table |= {name: np.tile(values, channels) for name, values in axis.items()}
        table |= {name: values.ravel() for name, values in by_channel.items()}
        return pandas.DataFrame(table).assign(flags=";".join(self.flags))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the result on Matplotlib axes, or on those of a new figure, and return the axes.

        Examples
        --------
        >>> earful.loudness(tone(1000, 60), 48000).plot().get_ylabel()
        'Loudness in sone'
        """
        if ax is None:
            from matplotlib import pyplot

            _, ax = pyplot.subplots(figsize=(7, 3), layout="constrained")
        self._draw(ax)
        ax.set_title(", ".join(self.flags).replace("_", " "), loc="right", color="firebrick", fontsize="small")
        return ax

    @abstractmethod
    def _words(self) -> str: ...

    @abstractmethod
    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Give the column of times or bands, if there is one, and the columns that have channels as their last axis."""

    @abstractmethod
    def _draw(self, ax: Axes) -> None: ...


@dataclass(frozen=True, eq=False, repr=False)
class Measured(Result):
    """A result of one quantity, and the model that it follows."""

    quantity: Quantity
    model: str
    flags: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.quantity.name

    @property
    def unit(self) -> str:
        return self.quantity.unit

    @property
    def bark(self) -> Array | None:
        return None if self.quantity.bark is None else self.quantity.bark.copy()

    @property
    def _axis_label(self) -> str:
        return f"{capitalized(self.quantity.label)} in {self.unit}"


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Measured):
    """`values` against `time` in seconds."""

    time: Array
    values: Array

    @property
    def max(self) -> PerChannel:
        return per_channel(self.values.max(axis=0))

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return {"time_s": self.time}, {self.quantity.column(): self.values}

    def _draw(self, ax: Axes) -> None:
        draw_channels(ax, self.time, self.values, "Time in s", self._axis_label)


@dataclass(frozen=True, eq=False, repr=False)
class Series(Curve):
    """A metric's values over time, with their statistics.

    A signal of shape (samples, channels) adds a last axis to each array and each statistic. A recording that was cut
    out of a steady sound starts with a click. `values` and `mean` include that click, and `min`, `max` and `exceeded`
    leave it out.

    Attributes
    ----------
    time
        The time of each frame, in seconds.
    values
        The value of each frame, in `unit`.
    specific, bark
        The specific pattern, of shape (time, bark) and in `unit` per Bark, and its critical-band rates.
    mean, min, max, std
        The statistics of `values`.
    unit, model
        The unit, and the standard or paper that the metric follows.
    flags
        The reasons to doubt the result, such as "clipping".

    Examples
    --------
    >>> earful.roughness(tone(1000, 60, modulation_hz=70), 48000)
    <roughness by Daniel & Weber 1997: mean 1, 5 % value 1 asper, 9 frames>
    """

    specific: Array | None
    _edgeless: Array | None = field(default=None, kw_only=True)

    @property
    def _ranked(self) -> Array:
        return self.values if self._edgeless is None else self._edgeless

    @property
    def mean(self) -> PerChannel:
        return per_channel(self.values.mean(axis=0))

    @property
    def max(self) -> PerChannel:
        return per_channel(np.maximum(self._ranked.max(axis=0), self.mean))

    @property
    def min(self) -> PerChannel:
        return per_channel(np.minimum(self._ranked.min(axis=0), self.mean))

    @property
    def std(self) -> PerChannel:
        return per_channel(self.values.std(axis=0))

    def exceeded(self, percent: float) -> PerChannel:
        """Find the value exceeded for `percent` of the time: `exceeded(5)` of loudness is N5."""
        return exceeded_in(self._ranked, percent)

    def _words(self) -> str:
        statistics = f"mean {brief(self.mean)}, 5 % value {brief(self.exceeded(5))} {self.unit}"
        return f"{self.quantity.label} by {self.model}: {statistics}, {len(self.time)} frames"


@dataclass(frozen=True, eq=False, repr=False)
class Single(Measured):
    """One value of a metric for the whole signal.

    Attributes
    ----------
    value
        The value, in `unit`.
    specific, bark
        The specific pattern in `unit` per Bark, and its critical-band rates. Both are None if the model has none.
    unit, model
        The unit, and the standard or paper that the metric follows.
    flags
        The reasons to doubt the result, such as "clipping".

    Examples
    --------
    >>> earful.articulation_index(noise(60), 48000)
    <articulation index by vehicle articulation index: 78.5 %>
    """

    value: PerChannel
    specific: Array | None = None

    def _words(self) -> str:
        return f"{self.quantity.label} by {self.model}: {brief(self.value)} {self.unit}"

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return {}, {self.quantity.column(): self.value}

    def _draw(self, ax: Axes) -> None:
        if self.specific is not None and self.bark is not None:
            scale = self.quantity.scale
            draw_channels(ax, self.bark, self.specific, f"Critical-band rate in {scale}", f"{self._axis_label}/{scale}")
        else:
            draw_bars(ax, {self.quantity.label: self.value}, self._axis_label)


def draw_channels(ax: Axes, x: Array, values: Array, x_label: str, y_label: str) -> None:
    """Draw a line for each channel. A single frame is a dot."""
    lines = ax.plot(x, np.ma.masked_invalid(values), marker="o" if len(x) == 1 else "", linewidth=1)
    if len(lines) > 1:
        ax.legend(lines, [f"Channel {number}" for number in range(1, len(lines) + 1)])
    ax.set(xlabel=x_label, ylabel=y_label)


def draw_bars(ax: Axes, parts: dict[str, PerChannel], label: str) -> None:
    """Draw a bar for each channel, with its parts end to end."""
    reached = 0.0
    for name, part in parts.items():
        channels = [f"Channel {number}" for number in range(1, np.size(part) + 1)]
        ax.barh(channels, part, 0.6, reached, label=capitalized(name))
        reached = reached + part
    if len(parts) > 1:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=len(parts), frameon=False)
    ax.set(xlabel=label, ylim=(np.size(reached) - 0.5, -0.5))


def brief(values: PerChannel) -> str:
    """Word a value, or those of the first few channels, to three digits."""
    words = [f"{value:.3g}" for value in np.ravel(values)[:4]] + (["…"] if np.size(values) > 4 else [])
    return f"[{', '.join(words)}]" if np.ndim(values) else words[0]


def capitalized(label: str) -> str:
    """Raise the first letter only, so that "LAeq" stays as it is."""
    return label[:1].upper() + label[1:]


def per_channel(values: npt.ArrayLike) -> PerChannel:
    array = np.asarray(values, np.float64)
    return array if array.ndim else float(array)


def exceeded_in(values: Array, percent: float) -> PerChannel:
    """Find the value exceeded for `percent` of the time, along the first axis."""
    if not 0 <= percent <= 100:
        raise EarfulError(f"A share of the time lies between 0 and 100 %, not at {percent!r}.")

    def at_ranks(lower: int, upper: int) -> tuple[Array, Array]:
        ordered = np.partition(values, [lower, upper], axis=0)
        return ordered[lower], ordered[upper]

    return per_channel(exceeded(percent, len(values), at_ranks))
