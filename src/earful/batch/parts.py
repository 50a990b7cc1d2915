"""Runs the driver over one part of a track, across its gaps. It knows nothing of files' names, times or rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from earful.audio.formats.base import AudioFile, Remarks
from earful.audio.recording import Track
from earful.metrics.overview import OverviewMaker
from earful.stream import driver
from earful.stream.driver import Driver, Observer
from earful.stream.intervals import Summary, Window
from earful.stream.meter import Source
from earful.stream.rows import Row
from earful.stream.settings import Settings
from earful.stream.stitching import Interval, Stitcher
from earful.support.threads import read_ahead

#: Told what share of the file has just been done. It may raise, to stop the work.
Progress = Callable[[float], None]
#: The key of a remark that goes into a row's note alone.
NO_FLAG = ""


@dataclass(frozen=True)
class Part:
    """The intervals of one track that lie in `window`, whose times count from the file's start."""

    track: Track
    window: Window


@dataclass
class PartResult:
    """The rows of finished intervals, and the summaries of the whole part, which are yet to be merged."""

    rows: list[Row] = field(default_factory=list)
    whole: tuple[Summary, ...] = ()
    overview: OverviewMaker | None = None
    remarks: Remarks = field(default_factory=dict)
    #: Whether the part lies wholly in gaps.
    is_empty: bool = False


@dataclass(frozen=True)
class Listeners:
    """Those who follow the measuring of a part.

    Attributes
    ----------
    on_interval
        Takes each interval of `Settings.every` as it ends, with the remarks that concern it.
    on_stretch
        Takes each recorded stretch with its driver, before that hears anything.
    observers
        They see every frame.
    need_whole
        Whether the whole part is summarised even if it has intervals.
    """

    on_interval: Callable[[Interval, Remarks], None]
    on_stretch: Callable[[Track, Driver], None]
    observers: Sequence[Observer]
    progress: Progress
    need_whole: bool


def split_track(track: Track, whole: Window, parts_wanted: int, shortest_s: float, longest_s: float) -> list[Part]:
    """Cut a track's window into parts, at edges of its intervals or at whole seconds."""
    step_s = whole.every_s or 1.0
    span_s = min(whole.end_s, track.end / track.sample_rate) - whole.begin_s
    part_s = math.ceil(min(max(span_s / parts_wanted, shortest_s), longest_s) / step_s) * step_s
    begins = [whole.begin_s + index * part_s for index in range(max(1, round(span_s / part_s)))]
    ends = [*begins[1:], whole.end_s]
    return [Part(track, Window(begin, end, whole.every_s)) for begin, end in zip(begins, ends, strict=True)]


def measure_part(audio: AudioFile, part: Part, settings: Settings, listeners: Listeners, block_s: float) -> PartResult:
    """Push a part's samples through its drivers, at most `block_s` at a time. The result has no rows yet."""
    track, rate, result = _heard(part, settings), part.track.sample_rate, PartResult()
    whole_window = replace(part.window, every_s=None)
    intervals, whole = Stitcher(part.window), Stitcher(whole_window)
    left_out = _short_stretches(track, settings)
    known = dict(audio.remarks)  # The reader runs ahead; what it finds at the end belongs to the last rows.

    def hand_on(complete: list[Interval], remarks: Remarks) -> None:
        for interval in complete:
            if settings.every is None:
                result.whole = interval
            else:
                listeners.on_interval(interval, remarks | left_out)

    for stretch, running in _drivers(track, settings, intervals, part.window, listeners.observers):
        listeners.on_stretch(stretch, running)
        uncut = running.cut(whole_window) if settings.every and listeners.need_whole else None
        size = round(min(running.pipeline.chunk, block_s * rate))
        with closing(read_ahead(stretch.blocks(audio, size))) as blocks:
            for block, last in blocks:
                hand_on(intervals.add(running.push(block, last), running.origin_s), audio.remarks if last else known)
                listeners.progress(len(block) / (track.end - track.start))
        for interval in whole.add(uncut.take() if uncut else [], running.origin_s):
            result.whole = interval
    end_s = track.end / rate if track.is_broken else 0.0
    hand_on(intervals.finish(end_s), audio.remarks)
    for interval in whole.finish(end_s):
        result.whole = interval
    result.remarks, result.is_empty = audio.remarks | left_out, not intervals.started
    return result


def _short_stretches(track: Track, settings: Settings) -> Remarks:
    """Say how much of a track with gaps is left out, for being in stretches that a metric cannot use."""
    if not track.is_broken:
        return {}
    rate = track.sample_rate
    shortest_s = Driver(replace(settings, engine=None), [Source(rate)], Window()).pipeline.shortest_s
    lengths_s = [(stretch.end - stretch.start) / rate for stretch in track.stretches()]
    if not (lost_s := sum(length_s for length_s in lengths_s if length_s < shortest_s)):
        return {}
    return {
        NO_FLAG: f"Stretches under {shortest_s:g} s are too short for these metrics, and {lost_s:.3g} s of them "
        "are left out."
    }


def _drivers(
    track: Track, settings: Settings, stitcher: Stitcher, window: Window, observers: Sequence[Observer]
) -> Iterator[tuple[Track, Driver]]:
    """Yield each stretch that can be analysed, with its driver. A track without gaps is one stretch."""
    rate = track.sample_rate
    sources = [Source(rate, limits) for limits in track.clipping_pa]
    if not track.is_broken:
        yield track, driver.start(settings, sources, window, track.start / rate, observers)
        return
    # An engine estimates whole seconds, which gaps cut anywhere. So the exact models run.
    start = partial(driver.start, replace(settings, engine=None), sources, observers=observers)
    for stretch in track.stretches():
        if running := stitcher.driver_for(start, stretch.start / rate, (stretch.end - stretch.start) / rate):
            yield stretch, running


def _heard(part: Part, settings: Settings) -> Track:
    """Choose the samples that a part needs. They start on the grid of every metric's frames."""
    track, window, metrics = part.track, part.window, settings.running.values()
    grid_s = math.lcm(*(metric.grid_s for metric in metrics))
    counted_from_s = track.start / track.sample_rate + settings.skip
    before_s = window.begin_s - counted_from_s - max(metric.lead_in_s for metric in metrics)
    unheard_s = math.floor(max(0, before_s) / grid_s) * grid_s
    stop = track.stop
    if window.end_s < math.inf:
        end_s = window.end_s + max(metric.lead_out_s for metric in metrics)
        stop = min(track.end, math.ceil(end_s * track.sample_rate))
    return replace(track, start=track.start + unheard_s * track.sample_rate, stop=stop)
