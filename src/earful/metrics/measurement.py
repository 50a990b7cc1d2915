"""Runs the driver over a whole array or recording. Each array function is a few lines over this."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any

import numpy as np
import numpy.typing as npt

from earful.audio.checks import valid_block, valid_rate, valid_signal
from earful.audio.recording import Recording
from earful.metrics.health import CHECKS
from earful.stream.driver import Driver
from earful.stream.intervals import Window
from earful.stream.meter import SAME_TIME_S, Frames, Source
from earful.stream.metric import Metric, Quantity
from earful.stream.results import PerChannel, Series, per_channel
from earful.stream.rows import OUT_OF_RANGE, flag_names, summarize
from earful.stream.settings import Settings
from earful.stream.stitching import Interval, summarize_signal
from earful.support.errors import RangeWarning, SignalError
from earful.support.kernels import Array

#: Pascals of shape (samples,) or (samples, channels), or a recording from `earful.read`.
Sound = Recording | npt.ArrayLike


def samples_of(sound: Sound, sample_rate: float | None) -> tuple[Array, list[Source]]:
    """Check a sound, and give it as (samples, channels) with what is known of each channel."""
    if not isinstance(sound, Recording):
        rate, signal = valid_rate(sample_rate), valid_signal(sound)
        return signal, [Source(rate)] * signal.shape[1]
    if sample_rate not in (None, sound.sample_rate):
        raise SignalError(f"The recording's sample rate is {sound.sample_rate} Hz, not {sample_rate}. Leave it out.")
    return valid_signal(sound.pressure), [Source(sound.sample_rate, limits) for limits in sound.clipping_pa]


class Measurement:
    """The cells that a row of each channel would have, and the frames of the series that are named in `keep`.

    The `options` are those of `Settings`. A recording also gets the checks and flags that its file would.
    Values come with channels as their last axis, unless the sound is one-dimensional.
    If there are `blocks` of (samples, channels), they are heard in place of the samples of a sound without gaps.
    """

    def __init__(
        self,
        sound: Sound,
        sample_rate: float | None,
        metrics: Sequence[Metric],
        keep: Sequence[str] = (),
        blocks: Iterator[Array] | None = None,
        **options: Any,
    ) -> None:
        recording = sound if isinstance(sound, Recording) else None
        self.settings = Settings((*CHECKS, *metrics) if recording else tuple(metrics), **options)
        signal, sources = samples_of(sound, sample_rate)
        self._mono = np.ndim(sound.pressure if isinstance(sound, Recording) else sound) == 1
        self._kept: dict[str, list[list[Frames]]] = {name: [[] for _ in sources] for name in keep}
        start = partial(Driver, self.settings, sources, observers=[self], exact=True)
        gaps = recording.gaps if recording else ()
        window = Window(self.settings.skip)
        if blocks is None:
            self.summaries = summarize_signal(start, window, signal, sources[0].sample_rate, gaps)
        else:
            self.summaries = _summarize_blocks(start(window), blocks)
        self._found = [summarize(summary, self.settings) for summary in self.summaries]
        raised = flag_names({flag for found in self._found for flag in found.flags})
        self.flags = tuple(dict.fromkeys(raised + (recording.flags if recording else ())))
        warn_of_range(self.flags)

    def observe(self, channel: int, series: Mapping[str, Frames]) -> None:
        for name in self._kept.keys() & series.keys():
            self._kept[name][channel].append(series[name])

    def stack(self, of_channels: Sequence[Any]) -> Any:
        """Join a value or array of each channel."""
        return of_channels[0] if self._mono else np.stack(of_channels, axis=-1)

    def cell(self, column: str, empty: float = np.nan) -> PerChannel:
        """Give each channel's number in a column, and `empty` where it has none."""
        cells = [found.cells.get(column) for found in self._found]
        return per_channel(self.stack([empty if cell is None else cell for cell in cells]))

    def frames(self, name: str, alike: bool = False) -> Frames:
        """Give a kept series from `skip` on. One that all channels have `alike` gets no axis for them."""
        channels = self._kept[name][:1] if alike else self._kept[name]

        def joined(part: str) -> Any:
            if getattr(channels[0][0], part) is None:
                return None
            arrays = [np.concatenate([getattr(piece, part) for piece in pieces]) for pieces in channels]
            return arrays[0] if alike or part == "time" else self.stack(arrays)

        edgeless = None
        if any(piece.edgeless is not None for pieces in channels for piece in pieces):
            ranked = [[p.values if p.edgeless is None else p.edgeless for p in pieces] for pieces in channels]
            edgeless = self.stack([np.concatenate(pieces) for pieces in ranked])
        frames = Frames(joined("time"), joined("values"), joined("specific"), edgeless=edgeless)
        if self.settings.skip:
            frames = frames.since(self.settings.skip)
        if not len(frames):
            raise SignalError(
                f"The signal lasts {self.summaries[0].heard_s:g} s after the skip, too short for a frame of {name}."
            )
        return frames

    def at_rest_s(self, name: str) -> float:
        """Tell when a kept series started from rest: at the skip, unless it could settle on the sound before that."""
        first_s = next(piece.time[0] for piece in self._kept[name][0] if len(piece))
        return 0.0 if first_s < self.settings.skip - SAME_TIME_S else float(first_s)

    def series(self, metric: Metric, binaural: Quantity | None = None) -> Series:
        """Give a metric's kept series, or the `binaural` one that belongs to it."""
        quantity = binaural or metric.quantity
        assert quantity is not None
        frames, model = self.frames(quantity.name, alike=bool(binaural)), metric.model_with(self.settings)
        return Series(
            quantity, model, self.flags, frames.time, frames.values, frames.specific, _edgeless=frames.edgeless
        )


def _summarize_blocks(driver: Driver, blocks: Iterator[Array]) -> Interval:
    block = next(blocks)
    for following in blocks:
        driver.push(valid_block(block), last=False)
        block = following
    (whole,) = driver.push(valid_block(block), last=True)
    return whole


def measure_series(metric: Metric, sound: Sound, sample_rate: float | None, **options: Any) -> Series:
    """Run one metric, and give its series."""
    return Measurement(sound, sample_rate, [metric], [metric.name], **options).series(metric)


def warn_of_range(flags: tuple[str, ...]) -> None:
    """Warn of a level beyond the models, at the line of the user's code that called Earful."""
    if OUT_OF_RANGE.name in flags:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
        inside = list(takewhile(lambda module: module.startswith("earful."), modules))
        warnings.warn(OUT_OF_RANGE.explanation, RangeWarning, stacklevel=1 + len(inside))
