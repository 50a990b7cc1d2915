"""The analysis of one file, in one go or in parts that can run anywhere."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

from earful.audio.calibration import Calibration
from earful.audio.clock import Clock, Start
from earful.audio.formats.base import TRUNCATED, AudioFile, Remarks
from earful.audio.recording import Contents, Selection, Track
from earful.batch.material import Material, OneFile, channel_cells
from earful.batch.parts import NO_FLAG, Listeners, Part, PartResult, Progress, measure_part, split_track
from earful.batch.speed_bins import SpeedBins
from earful.metrics.overview import Overview, OverviewMaker
from earful.rotation.source import SpeedSource, during
from earful.stream.driver import Observer
from earful.stream.rows import Row, RowMaker
from earful.stream.settings import Settings
from earful.stream.stitching import Interval
from earful.support.errors import EarfulError, SignalError
from earful.tables.series import SeriesRequest, SeriesWriter
from earful.version import __version__


class Sink(Protocol):
    def add_rows(self, rows: list[Row]) -> None: ...

    def add_overview(self, overview: Overview) -> None: ...

    def discard(self) -> None:
        """Forgets what was added."""


@dataclass
class Outcome:
    """A sink that keeps what it gets."""

    rows: list[Row] = field(default_factory=list)
    overviews: list[Overview] = field(default_factory=list)

    def add_rows(self, rows: list[Row]) -> None:
        self.rows += rows

    def add_overview(self, overview: Overview) -> None:
        self.overviews.append(overview)

    def discard(self) -> None:
        self.rows, self.overviews = [], []

    def pour_into(self, sink: Sink) -> None:
        sink.add_rows(self.rows)
        for overview in self.overviews:
            sink.add_overview(overview)


@dataclass(frozen=True)
class Job:
    """One file with its calibration and settings, and what is wanted of it.

    Attributes
    ----------
    starts
        The start of each channel by its number, where it follows from other files or from the user.
    stretch
        What is heard in place of the file alone, if that is one of a chain of consecutive files.
    speed
        Where the speed comes from, if rows are bins of `Settings.every_rpm`. The series and the overview are still
        those of the whole recording.
    """

    path: Path
    label: str
    calibration: Calibration
    selection: Selection
    settings: Settings
    series: SeriesRequest | None = None
    overview: bool = False
    clock: Clock = field(default_factory=Clock)
    starts: Mapping[int, Start] = field(default_factory=dict)
    stretch: Material | None = None
    speed: SpeedSource | None = None

    @cached_property
    def material(self) -> Material:
        """What the job listens to."""
        choices = self.calibration, self.selection, self.settings, self.clock, self.speed
        return self.stretch or OneFile(self.path, self.label, *choices, dict(self.starts))

    @property
    def paths(self) -> list[Path]:
        return self.material.paths

    @property
    def labels(self) -> list[str]:
        return self.material.labels

    def run(self, sink: Sink, progress: Progress = lambda share: None) -> None:
        """Analyses the whole file here. Whatever is wrong with it ends as a row with an `error`."""

        def work() -> None:
            with self.material.opened() as audio, ExitStack() as resources, _naming_truncation(audio):
                found = self.material.contents(audio)
                for track in found.tracks:
                    part = Part(track, self.material.window(track))
                    observers = self._series_writers(part, len(found.tracks) > 1, resources)
                    result = self.measure(
                        audio, part, sink.add_rows, observers, lambda s: progress(s / len(found.tracks))
                    )
                    for writer in observers:
                        writer.conclude(result.whole)
                    self.conclude(track, [result], sink)
                sink.add_rows(self.refusals(found))

        self.guarded(work, sink)

    def outcome(self) -> Outcome:
        """Analyse the whole file into memory, from where the results can travel to another process."""
        outcome = Outcome()
        self.run(outcome)
        return outcome

    def guarded(self, work: Callable[[], None], sink: Sink) -> None:
        try:
            work()
        except EarfulError as error:
            sink.discard()
            sink.add_rows([self._about | {"flags": "", "error": str(error)}])

    def split(self, parts_wanted: int, shortest_s: float, longest_s: float) -> tuple[Contents, list[list[Part]]] | None:
        """Each track's parts, or None if the file is better analysed in one go."""
        if self.speed:  # A run is known only from the whole record of speed.
            return None
        try:
            with self.material.opened() as audio:
                if self.series or not audio.seeks_exactly:
                    return None
                found = self.material.contents(audio)
        except EarfulError:
            return None
        # Frames on a grid of several seconds lie where they do by whether the skipped sound served as a lead-in.
        off_grid = self.settings.skip and any(metric.grid_s > 1 for metric in self.settings.running.values())
        if off_grid or any(track.is_broken for track in found.tracks):
            return None
        tracks = [
            split_track(track, self.material.window(track), parts_wanted, shortest_s, longest_s)
            for track in found.tracks
        ]
        return (found, tracks) if any(len(parts) > 1 for parts in tracks) else None

    def run_part(self, part: Part) -> PartResult:
        rows: list[Row] = []
        with self.material.opened() as audio:
            result = self.measure(audio, part, rows.extend)
        return replace(result, rows=rows)

    def conclude(self, track: Track, results: Iterable[PartResult], sink: Sink) -> None:
        """Hands on what a track's parts gave, in their order."""
        total = PartResult()
        for result in results:
            sink.add_rows(result.rows)
            for summary, later in zip(total.whole, result.whole, strict=False):
                summary.merge(later)
            if total.overview and result.overview:
                total.overview.merge(result.overview)
            total.whole, total.overview = total.whole or result.whole, total.overview or result.overview
            total.remarks, total.is_empty = total.remarks | result.remarks, result.is_empty
        if total.is_empty:
            remarks = {NO_FLAG: "Nothing was recorded in this time."} | total.remarks
            sink.add_rows(self._described([{"flags": ""} for _ in track.channels], track, remarks, 0.0))
            return
        if total.overview:
            overview = total.overview.overview(total.whole, _numbers(track))
            rows = self._described(overview.rows, track, total.remarks, total.whole[0].measured_s)
            # An overview's rows are those of the whole recording, and so spare rating it twice.
            sink.add_rows([] if self.settings.has_intervals else [dict(row) for row in rows])
            sink.add_overview(replace(overview, rows=rows))
        elif not self.settings.has_intervals:
            sink.add_rows(self._rows(track, total.whole, total.remarks))

    def refusals(self, found: Contents) -> list[Row]:
        """The rows of the channels that were not analysed."""
        reasons = [
            (channel, {"flags": "skipped", "note": f"Skipped: {why}."}) for channel, why in found.skipped.items()
        ]
        reasons += [(channel, {"flags": "", "error": why}) for channel, why in found.uncalibrated.items()]
        return [self._about | channel_cells(channel) | cells for channel, cells in reasons]

    def measure(
        self,
        audio: AudioFile,
        part: Part,
        add_rows: Callable[[list[Row]], None],
        observers: Sequence[Observer] = (),
        progress: Progress = lambda share: None,
        block_s: float = math.inf,
    ) -> PartResult:
        """Hands on the rows of each interval of time as it ends. Those of bins of speed are in the result."""
        overview, bins = self._overview_maker(part), self._speed_bins(audio, part)
        rows_of = partial(self._rows, part.track)
        listeners = Listeners(
            on_interval=lambda interval, remarks: add_rows(rows_of(interval, remarks)),
            on_stretch=bins.follow if bins else lambda stretch, driver: None,
            observers=[observer for observer in (*observers, bins, overview) if observer],
            progress=progress,
            need_whole=bool(self.overview or self.series),
        )
        result = measure_part(audio, part, self.settings, listeners, block_s)
        result.overview = overview
        if bins:
            result.rows = bins.rows(rows_of, result.remarks)
            result.remarks |= bins.remarks
        return result

    def _overview_maker(self, part: Part) -> OverviewMaker | None:
        if not self.overview:
            return None
        track, all_parts = part.track, self.material.window(part.track)
        span = all_parts.begin_s, min(all_parts.end_s, track.end / track.sample_rate)
        return OverviewMaker(self.settings, len(track.channels), *span, part.window)

    def _speed_bins(self, audio: AudioFile, part: Part) -> SpeedBins | None:
        if not (self.speed and self.settings.every_rpm):
            return None
        speed = during(self.speed.read(audio, self.selection), part.track)
        return SpeedBins(speed, self.settings.every_rpm, part.window.begin_s)

    def _series_writers(self, part: Part, several: bool, resources: ExitStack) -> list[SeriesWriter]:
        if not (request := self.series):
            return []
        numbers = _numbers(part.track)
        if several:
            request = replace(request, name=f"{request.name}.from-channel-{numbers[0]}")
        return [SeriesWriter(request, self.settings, numbers, part.window, resources)]

    @cached_property
    def _maker(self) -> RowMaker:
        return RowMaker(self.settings)

    @cached_property
    def _about(self) -> Row:
        """The cells that all rows of the job share."""
        models = "; ".join(f"{metric}: {model}" for metric, model in self.settings.models.items())
        return {"file": self.label, "field": self.settings.field, "models": models, "version": __version__}

    def _rows(self, track: Track, interval: Interval, remarks: Remarks) -> list[Row]:
        return self._described(self._maker.rows(interval), track, remarks, interval[0].measured_s)

    def _described(self, rows: list[Row], track: Track, remarks: Remarks, measured_s: float) -> list[Row]:
        """Rows of the track's channels in turn, with what is known of each from the file."""
        described = [row | self._about for row in rows]
        self.material.describe(described, track, remarks, measured_s)
        return described


@contextmanager
def _naming_truncation(audio: AudioFile) -> Iterator[None]:
    """A signal that is too short because its file was cut gets both causes."""
    try:
        yield
    except SignalError as error:
        raise SignalError(f"{audio.remarks.get(TRUNCATED, '')} {error}".strip()) from error


def _numbers(track: Track) -> list[int]:
    return [entry.channel.number for entry in track.channels]
