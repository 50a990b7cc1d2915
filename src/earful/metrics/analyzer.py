"""The streaming interface: blocks of pascals in, rows out."""

from collections.abc import Iterable

import numpy as np
import numpy.typing as npt

from earful.audio.checks import MOST_CHANNELS, valid_block, valid_rate
from earful.metrics.catalog import settings_for
from earful.stream import driver
from earful.stream.intervals import Window
from earful.stream.meter import Source
from earful.stream.rows import Row, RowMaker
from earful.stream.settings import Engine
from earful.support.errors import EarfulError, SignalError

# While a row is overdue, because a resampler holds samples back, the meters run this often.
_RETRY_S = 0.05


class Analyzer:
    """Analyse a stream block by block, in bounded memory. The rows do not depend on the size of the blocks.

    Parameters
    ----------
    sample_rate : float
        In hertz.
    channels : int
        How many channels each block has.
    every : float, optional
        Give a row for each channel and each interval of this many seconds. Without it, `finish` gives a row for each
        channel of the whole stream.
    metrics, statistic, field, weighting, skip, engine
        As for `earful.analyze`.
    full_scale_pa : float, optional
        The pressure at which the recorder clips. With it, rows are flagged for clipping.

    Examples
    --------
    >>> analyzer = earful.Analyzer(48000, channels=2, every=1.0)
    >>> rows = analyzer.push(np.zeros((144000, 2))) + analyzer.finish()
    >>> len(rows), rows[0]["annoyance"]
    (6, 0.0)
    """

    def __init__(
        self,
        sample_rate: float,
        channels: int = 1,
        every: float | None = None,
        *,
        metrics: str | Iterable[str] | None = None,
        statistic: str | None = None,
        field: str = "free",
        weighting: str = "din",
        skip: float = 0.0,
        full_scale_pa: float | None = None,
        engine: Engine | None = None,
    ) -> None:
        if not (isinstance(channels, int | np.integer) and 1 <= channels <= MOST_CHANNELS):
            raise SignalError(f"channels must be a whole number from 1 to {MOST_CHANNELS}, not {channels!r}.")
        if full_scale_pa is not None and not full_scale_pa > 0:
            raise SignalError(f"full_scale_pa must be a pressure above 0, not {full_scale_pa!r}.")
        self.sample_rate, self.channels = valid_rate(sample_rate), int(channels)
        settings = settings_for(
            metrics, every=every, statistic=statistic, field=field, weighting=weighting, skip=skip, engine=engine
        )
        source = Source.of_16_bits(self.sample_rate, full_scale_pa) if full_scale_pa else Source(self.sample_rate)
        self._driver = driver.start(settings, [source] * self.channels, Window(skip, every_s=every))
        self._maker = RowMaker(settings)
        self.columns = [column.name for column in self._maker.columns]
        # Small blocks wait here until a row is due, since every run of the meters has a fixed cost.
        self._buffer = np.empty((self._driver.pipeline.chunk, self.channels))
        self._buffered = 0
        self._due = self._samples_until_due()
        self._finished = False

    def push(self, block: npt.ArrayLike) -> list[Row]:
        """Take pascals, (samples,) or (samples, channels), and return the rows that they complete.

        A block that is refused leaves the analyzer as it was.
        """
        self._require_open()
        samples = valid_block(block, first_sample=self._driver.pipeline.samples + self._buffered)
        if len(samples) and samples.shape[1] != self.channels:
            raise SignalError(
                f"The block has shape {np.shape(block)}; give (samples, channels) with channels = {self.channels}."
            )
        rows: list[Row] = []
        while len(samples):
            taken = min(len(samples), len(self._buffer) - self._buffered)
            self._buffer[self._buffered : self._buffered + taken] = samples[:taken]
            self._buffered += taken
            samples = samples[taken:]
            if self._buffered >= self._due:
                rows += self._run(last=False)
        return rows

    def finish(self) -> list[Row]:
        """End the stream, and return the remaining rows."""
        self._require_open()
        self._finished = True
        return self._run(last=True)

    def _require_open(self) -> None:
        if self._finished:
            raise EarfulError("This Analyzer has finished. Make a new one for the next stream.")

    def _run(self, last: bool) -> list[Row]:
        intervals = self._driver.push(self._buffer[: self._buffered], last)
        self._buffered, self._due = 0, self._samples_until_due()
        return [row for summaries in intervals for row in self._maker.rows(summaries)]

    def _samples_until_due(self) -> int:
        wait_s = max(_RETRY_S, self._driver.next_due_s - self._driver.heard_s)
        return round(min(len(self._buffer), wait_s * self.sample_rate))
