"""What the models know of a sound: columns of `analyze`, for the part between the silences around it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from earful.audio.checks import valid_rate, valid_signal
from earful.metrics.catalog import providers, settings_for
from earful.rating.classic import Classic, classic_features
from earful.rating.silence import sounding_part
from earful.rating.terms import DEFAULT_COLUMNS, LEVEL, mean_of_ears
from earful.stream.driver import Driver
from earful.stream.intervals import Summary, Window
from earful.stream.meter import Source
from earful.stream.rows import RowMaker, metric_columns
from earful.stream.settings import Settings
from earful.support.errors import EarfulError, SignalError
from earful.support.kernels import Array

SHORTEST_S, LONGEST_S = 0.5, 600

#: For each channel, the range of magnitudes at which its recorder clips, if that is known.
Clipping = Sequence[tuple[float, float] | None]


@dataclass(frozen=True)
class Needs:
    """What a model has to know of each sound."""

    columns: tuple[str, ...] = DEFAULT_COLUMNS
    #: The features of the train paper's models and the Bayesian regression, with or without those of ECMA-418-2.
    classic: bool = False
    ecma: bool = False
    #: The samples themselves, for a CNN.
    samples: bool = False


@dataclass(frozen=True, eq=False)
class Sound:
    """`values` are by column, as the mean of the ears. A sound from a table of features has only those and `flags`."""

    values: dict[str, float]
    flags: tuple[str, ...] = ()
    channels: int = 1
    sample_rate: int | None = None
    #: From when to when it sounds, in seconds.
    sounding_s: tuple[float, float] | None = None
    classic: Classic | None = field(default=None, repr=False)
    #: If it was read from a file: where each channel's calibration came from, and its pascals per unit.
    calibrations: tuple[tuple[str, float], ...] = field(default=(), repr=False)

    def meets(self, needs: Needs) -> bool:
        has_classic = self.classic is not None and self.classic.has_ecma == needs.ecma
        return self.values.keys() >= set(needs.columns) and (has_classic or not needs.classic)


def describe(
    pressure: npt.ArrayLike,
    sample_rate: float,
    needs: Needs | None = None,
    clipping_pa: Clipping | None = None,
    flags: Iterable[str] = (),
) -> Sound:
    """Measure a mono or binaural sound in pascals. `flags` are those of its recording."""
    rate, signal, needs = valid_rate(sample_rate), valid_signal(pressure), needs or Needs()
    duration_s, channels = len(signal) / rate, signal.shape[1]
    if channels > 2:
        raise SignalError(f"The sound has {channels} channels. Choose one, or the two ears, with --channels.")
    if not SHORTEST_S <= duration_s <= LONGEST_S:
        raise SignalError(f"The sound lasts {duration_s:.4g} s; ratings are for {SHORTEST_S} to {LONGEST_S} s.")
    settings, row_maker = _analysis_for(tuple(needs.columns))
    sources = [Source(rate, limits) for limits in clipping_pa or [None] * channels]
    sound, rows = Sound({}, (), channels, rate), []
    if needs.columns or not needs.classic:
        part = sounding_part(signal, rate)
        rows = row_maker.rows(_summaries(signal[part], sources, settings))
        sound = replace(
            sound, values=mean_of_ears(rows, needs.columns), sounding_s=(part.start / rate, part.stop / rate)
        )
    if needs.classic:
        classic, whole_rows = classic_features(signal, sources, needs.columns, needs.ecma, needs.samples)
        sound, rows = replace(sound, classic=classic), rows + whole_rows
    raised = [flag for row in rows for flag in row["flags"].split(";") if flag]
    return replace(sound, flags=tuple(dict.fromkeys([*raised, *flags])))


def unmeasurable(columns: Iterable[str]) -> list[str]:
    """Those that are no number of `analyze`."""
    numbers = {column.name for column in metric_columns(settings_for("all")) if column.kind is float}
    return [column for column in columns if column not in numbers]


@lru_cache(maxsize=16)
def _analysis_for(columns: tuple[str, ...]) -> tuple[Settings, RowMaker]:
    """Choose the metrics that give these columns. The choice is kept, since it is slow beside a short sound."""
    if unknown := unmeasurable(columns):
        raise EarfulError(f"{unknown[0]} is no column of earful analyze, so only a table of features can give it.")
    settings = settings_for(providers([LEVEL, *columns]))
    return settings, RowMaker(settings)


def _summaries(signal: Array, sources: Sequence[Source], settings: Settings) -> tuple[Summary, ...]:
    """Analyse each ear. A click is followed by silence up to the shortest length, so that every metric can run."""
    if (missing := round(SHORTEST_S * sources[0].sample_rate) - len(signal)) > 0:
        signal = np.pad(signal, ((0, missing), (0, 0)))
    (summaries,) = Driver(settings, sources, Window()).push(signal, last=True)
    return summaries
