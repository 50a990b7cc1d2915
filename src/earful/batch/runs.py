"""Many files as one piece of work, locally or on a cluster, which resumes where it was stopped."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from earful.audio.calibration import CalibrationOptions, Calibrations
from earful.audio.checks import valid_choice
from earful.audio.clock import Clock
from earful.audio.recording import Selection
from earful.batch.cluster import run_on_cluster
from earful.batch.discovery import find_recordings, label_of
from earful.batch.job import Job
from earful.batch.journal import Entry, StoredEntry
from earful.batch.local import run_locally
from earful.metrics.overview import for_overview
from earful.stream.rows import Row, metric_columns, table_columns
from earful.stream.settings import Settings
from earful.support.atomic import make_folder, remove_drafts
from earful.support.errors import EarfulError, FileError
from earful.support.locks import LOCK, reserving
from earful.support.paths import relative_names
from earful.support.threads import end_pool
from earful.tables.series import FORMATS, SeriesRequest, by_folder

_log = logging.getLogger("earful")

#: Told how many bytes of the recordings are done, and how many there are.
Progress = Callable[[float, float], None]


@dataclass(frozen=True)
class Results:
    """A finished batch. Its rows are read from disk each time that they are asked for."""

    settings: Settings
    entries: Sequence[StoredEntry]

    @property
    def types(self) -> dict[str, type]:
        """The type of each column, by its name."""
        return {column.name: column.kind for column in table_columns(self.settings)}

    def rows(self) -> Iterator[Row]:
        return rows_of_entries(self.entries)


def rows_of_entries(entries: Sequence[Entry]) -> Iterator[Row]:
    """Give the rows of finished entries, each with every column."""
    blank = dict.fromkeys(column.name for column in table_columns(entries[0].job.settings))
    return (blank | row for entry in entries for row in entry.rows())


def plan(
    paths: Sequence[Path],
    calibration: CalibrationOptions,
    selection: Selection,
    settings: Settings,
    *,
    overview: bool = False,
    series: Path | None = None,
    series_format: str = "csv",
    specific: bool = False,
    clock: Clock | None = None,
) -> list[Job]:
    """A job for each recording. An overview adds the metrics that it needs."""
    if specific and not series:
        raise EarfulError("Specific patterns are written with the time series. Name a folder for them with --series.")
    if series and settings.engine:
        raise EarfulError("Time series need the exact engine.")
    named = [metric for metric in settings.running.values() if metric.model]
    if named and not (series or overview or metric_columns(settings)):
        raise EarfulError(
            f"The metric {named[-1].name} has no columns, and is written with the time series. Name a folder for them "
            "with --series."
        )
    if overview:
        settings = for_overview(settings)
    settings = replace(settings, specific=overview or specific)
    known = Calibrations(calibration)
    files = find_recordings(paths, left_out=known.is_calibrator, foreign=True)
    calibrations = known.for_files(files)
    requests = _series_requests(files, series, series_format, specific) if series else [None] * len(files)
    return [
        Job(file.absolute(), label_of(file), stated, selection, settings, request, overview, clock or Clock())
        for file, stated, request in zip(files, calibrations, requests, strict=True)
    ]


def _series_requests(
    files: Sequence[Path], folder: Path, format: str, specific: bool
) -> Sequence[SeriesRequest | None]:
    """The recordings' folders are repeated below `folder`, so that equal names stay apart."""
    valid_choice("series format", format, FORMATS)
    make_folder(folder)
    names = relative_names([Path(os.path.abspath(file)) for file in files])
    return [SeriesRequest(folder.absolute(), name, format, specific) for name in names]


@contextmanager
def completed(
    jobs: Sequence[Job],
    *,
    beside: Path | None = None,
    further: Sequence[Path] = (),
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Iterator[Results]:
    """Runs the jobs and yields their results.

    With `beside`, the output that the batch is for, finished files are kept in a hidden folder next to it until the
    block ends without an exception, and a later batch takes them from there. A second batch for that
    output, or for one of the `further` ones, is refused meanwhile.
    """
    with _journal(beside, further) as folder:
        for place, names in by_folder(job.series for job in jobs if job.series).items():
            remove_drafts(place, names)
        entries = [StoredEntry(job, folder) for job in jobs]
        complete(entries, scheduler, progress)
        end_pool()
        yield Results(jobs[0].settings, entries)


def complete(entries: Sequence[Entry], scheduler: str | None, progress: Progress | None = None) -> None:
    """Run the jobs of the entries that are not yet done, here or on a cluster."""
    remaining = [entry for entry in entries if not entry.done]
    if len(remaining) < len(entries):
        _log.info("Resuming: %d of %d files are already done.", len(entries) - len(remaining), len(entries))
    total, done = sum(entry.size for entry in remaining), 0.0

    def advance(size: float) -> None:
        nonlocal done
        done += size
        if progress:
            progress(done, total)

    if scheduler:
        run_on_cluster(remaining, advance, scheduler)
    else:
        run_locally(remaining, advance)


@contextmanager
def _journal(beside: Path | None, further: Sequence[Path]) -> Iterator[Path]:
    with ExitStack() as resources:
        if beside is None:
            try:
                temporary = resources.enter_context(tempfile.TemporaryDirectory(prefix="earful-"))
            except OSError as error:
                raise FileError(f"Cannot make a temporary folder: {error.strerror}. Make room, or add -o.") from error
            yield Path(temporary)
            return
        distinct = {output.parent.resolve() / output.name: output for output in (beside, *further)}.values()
        folder, *_ = [resources.enter_context(reserving(output)) for output in distinct]
        for output in distinct:
            remove_drafts(output.parent, [output.name])
        yield folder
        for kept in folder.iterdir():
            if kept.name != LOCK:
                kept.unlink()
