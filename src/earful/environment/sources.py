"""Assesses a site from wherever its seconds come: recordings, tables, rows in memory, or batches from a database."""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from earful.audio.calibration import says_none_was_given
from earful.audio.clock import Clock, clock, valid_time
from earful.audio.recording import Selection, channel_keys
from earful.audio.scale import PathName
from earful.batch import runs
from earful.batch.files import RecordingOptions, separated
from earful.environment import recordings as measuring
from earful.environment.assessment import Assessment, assess_seconds
from earful.environment.exclusions import read_exclusions
from earful.environment.method import ABOVE_DB, Method
from earful.environment.periods import scheme
from earful.environment.rating import adjustments
from earful.environment.recordings import Recordings
from earful.environment.seconds import NO_MEASUREMENT, Filter, Seconds
from earful.environment.site import Site
from earful.environment.tables import SUFFIXES, TableReader
from earful.metrics.catalog import flag_explanations
from earful.stream.settings import Engine
from earful.support.errors import CalibrationError, EarfulError, FileError
from earful.support.kernels import Array
from earful.tables.frames import Rows, plain_rows

Progress = Callable[[float, float], None]


def no_progress(done: float, total: float) -> None:
    pass


@dataclass(frozen=True)
class Campaign:
    """Where, when and how a site is assessed."""

    site: Site
    method: Method
    wanted: Filter

    def of_channels(self, channels: Sequence[int | str]) -> "Campaign":
        """Choose among the channels of rows, which are known by their numbers alone."""
        if not all(str(channel).isdecimal() for channel in channels):
            raise EarfulError("The channels of a table or a database are chosen by their numbers.")
        return replace(self, wanted=replace(self.wanted, channels=frozenset(map(int, channels))))

    def of_batches(
        self, batches: Iterable[Mapping[str, Array]], progress: Progress = no_progress, tolerant: bool = False
    ) -> Assessment:
        """Assess arrays of seconds, as `Seconds.add` takes them. Every other source ends here."""
        with tempfile.TemporaryDirectory(prefix="earful-") as folder:
            seconds = Seconds(Path(folder), self.site, self.wanted, tolerant)
            for batch in batches:
                seconds.add(batch)
            assessment = assess_seconds(seconds, self.site, self.method, progress)
        assessment.exclusions = self.wanted.exclusions
        if assessment.exclusions and not any(row["excluded_s"] for row in assessment.whole):
            assessment.notes.append("No period of the table of exclusions touches a measurement. Check its dates.")
        return assessment

    def of_tables(
        self, tables: Sequence[Path], rows: Rows = (), node: str | None = None, progress: Progress = no_progress
    ) -> Assessment:
        reader = TableReader(self.site, node)

        def batches() -> Iterable[Mapping[str, Array]]:
            yield from reader.of_rows(plain_rows(rows))
            for table in tables:
                yield from reader.read(table)
            if node and node not in reader.nodes:
                known = f" The table has {', '.join(sorted(reader.nodes)[:10])}." if reader.nodes else ""
                raise FileError(f"There are no readings of the node {node!r}.{known}")

        assessment = self.of_batches(batches(), progress)
        assessment.source = ", ".join(table.name for table in tables) + (f", node {node}" if node else "")
        if reader.failed_rows:
            assessment.notes.append(f"{reader.failed_rows:,} rows hold an error. The time of their files is a gap.")
        return assessment

    def of_results(self, recordings: Recordings, results: runs.Results, progress: Progress = no_progress) -> Assessment:
        """Assess the rows that the jobs of `recordings` have given."""
        reader = TableReader(self.site)

        def batches() -> Iterable[Mapping[str, Array]]:
            yield from reader.of_rows(recordings.noting(results.rows()))
            if not recordings.calibrations:
                error = recordings.sentences("error")[0]
                raise (CalibrationError if says_none_was_given(error) else FileError)(error)

        assessment = self.of_batches(batches(), progress)
        assessment.errors += recordings.sentences("error")
        assessment.notes += recordings.sentences("note")
        assessment.calibrations = list(recordings.calibrations)
        time_sources = " and ".join(recordings.said.get("time_source", ()))
        assessment.source = (
            f"{len(recordings.members):,} recording{'s' * (len(recordings.members) > 1)}. "
            f"Start times: {time_sources.partition(' (its')[0]}"
        )
        return assessment


def campaign(
    stated: Clock, method: Method, exclude: PathName | None, flags: Iterable[str], span: Sequence[str | datetime | None]
) -> Campaign:
    """Check what the user has said of the time to assess. `span` is its start and its end, either of which may lack."""
    left_out = frozenset(word.strip() for text in flags for word in text.split(","))
    if unknown := left_out - flag_explanations().keys() - NO_MEASUREMENT:
        raise EarfulError(f"Unknown flag {min(unknown)!r}; choose from {', '.join(flag_explanations())}.")
    since, until = (
        None if time is None else _time_or_date(name, str(time), method)
        for name, time in zip(("since", "until"), span, strict=True)
    )
    exclusions = read_exclusions(Path(exclude)) if exclude else ()
    return Campaign(Site(stated), method, Filter(NO_MEASUREMENT | left_out, exclusions, since, until))


def _time_or_date(name: str, text: str, method: Method) -> datetime:
    """A date alone means the start of that day, which for Lden is the start of its day period."""
    if ":" in text:
        return valid_time(name, text)
    return valid_time(name, f"{text} 00:00") + timedelta(hours=method.scheme.first_hour)


def are_tables(paths: Sequence[Path]) -> bool:
    """Tell tables from recordings, which cannot be assessed together."""
    kinds = {path.suffix.lower() in SUFFIXES and not path.is_dir() for path in paths}
    if len(kinds) > 1:
        raise EarfulError("Give either recordings or tables of seconds. A table of times to leave out is --exclude.")
    return kinds == {True}


def assess(
    data: PathName | Iterable[PathName] | Rows,
    *,
    indicator: str = "lden",
    hours: str | Sequence[float] | None = None,
    threshold: float | None = None,
    min_pause: float = 0.0,
    min_duration: float = 0.0,
    event_level: str = "laeq",
    above: Sequence[int] = ABOVE_DB,
    adjust: str | Iterable[str] = (),
    add_adjustments: bool = False,
    source: str | None = None,
    curve: str = "who",
    community_tolerance: float | None = None,
    exclude: PathName | None = None,
    exclude_flags: str | Iterable[str] = (),
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    node: str | None = None,
    metrics: str | Iterable[str] | None = None,
    field: str = "free",
    channels: Sequence[int | str] = (),
    scheduler: str | None = None,
    engine: Engine | None = None,
    **options: Unpack[RecordingOptions],
) -> Assessment:
    """Assess the noise at a site by day, evening and night, as `earful environment` does.

    Parameters
    ----------
    data : paths, list of dict, or DataFrame
        Recordings or folders of them; tables that `earful analyze --every 1` wrote; or such rows in memory.
    indicator : {"lden", "ldn", "cnel"}
        The indicator that combines the levels of day, evening and night.
    hours : list of float, optional
        When day, evening and night start. By default 7, 19 and 23 for Lden.
    threshold : float, optional
        The level in dB above which an event lies. By default it is 3 dB above the LAeq of all the time.
    min_pause, min_duration : float
        Events less than `min_pause` seconds apart are one, and those shorter than `min_duration` are dropped.
    event_level : {"laeq", "las", "laf"}
        The level in which events are sought: each second's LAeq, or its largest Slow or Fast level.
    above : list of int
        The levels in dB for the counts of events, such as 65 for N65.
    adjust, add_adjustments
        The adjustments of the rating level, such as "tones,impulses,source=5", and whether to add them, where
        otherwise the largest counts.
    source, curve, community_tolerance
        For the share highly annoyed: "road", "rail" or "air"; and "who" or "miedema", or a tolerance level in dB.
    exclude, exclude_flags
        A table of the times to leave out, and the flags whose seconds to leave out.
    since, until : str or datetime, optional
        The time to assess, on the site's clock. `until` is exclusive.
    node : str, optional
        Whose readings to take from a collector's table.
    metrics, field, channels, scheduler, engine
        For recordings, as for `earful.analyze`. The metrics are some of levels, annoyance, impulses and audibility.
    **options
        The calibration and the time, as for `earful.analyze`. `timezone` is the site's.

    Returns
    -------
    Assessment
        With the rows `days`, `whole`, `events` and `half_hours`.

    Examples
    --------
    >>> hours = [{"time": f"2026-06-05T{h:02}:00", "duration_s": 3600, "laeq_db": 60} for h in range(24)]
    >>> earful.environment.assess(hours, indicator="ldn")
    <assessment of 2026-06-05 to 2026-06-05: Ldn 66.4 dB; coarse_rows>
    """
    calibration, times = separated(options)
    asked = adjustments([adjust] if isinstance(adjust, str) else adjust, add_adjustments)
    events = threshold, min_pause, min_duration, event_level, above
    method = Method(scheme(indicator, hours), *events, asked, source, curve, community_tolerance)
    flags = [exclude_flags] if isinstance(exclude_flags, str) else exclude_flags
    planned = campaign(clock(times), method, exclude, flags, (since, until))
    listed: Any = [data] if isinstance(data, str | PathLike) else data if hasattr(data, "columns") else list(data)
    if not isinstance(listed, list) or (listed and isinstance(listed[0], Mapping)):
        return planned.of_channels(channel_keys(channels)).of_tables([], listed, node)
    if are_tables(paths := [Path(path) for path in listed]):
        return planned.of_channels(channel_keys(channels)).of_tables(paths, node=node)
    settings = measuring.settings_of(metrics, engine, field)
    recordings = measuring.plan(paths, calibration, Selection(channel_keys(channels)), settings, planned.site)
    with runs.completed(recordings.jobs, scheduler=scheduler) as results:
        return planned.of_results(recordings, results)
