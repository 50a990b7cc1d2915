"""`earful analyze` as a function."""

import warnings
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Unpack, cast

from earful.audio.calibration import CalibrationOptions, says_none_was_given
from earful.audio.clock import ClockOptions, clock, interval
from earful.audio.recording import Selection, channel_keys
from earful.audio.scale import PathName
from earful.batch import runs
from earful.batch.against_speed import speed_jobs
from earful.batch.joining import timed_jobs
from earful.batch.journal import Entry
from earful.metrics.catalog import settings_for
from earful.rotation.source import SpeedOptions
from earful.stream.rows import Row
from earful.stream.settings import Engine
from earful.support.errors import CalibrationError


class RecordingOptions(CalibrationOptions, ClockOptions):
    """The keywords that state the calibration and the time of recordings."""


def separated(options: RecordingOptions) -> tuple[CalibrationOptions, ClockOptions]:
    """Part the keywords of time from the others, which `Calibrations` checks."""
    times = {name: value for name, value in options.items() if name in ClockOptions.__annotations__}
    others = {name: value for name, value in options.items() if name not in times}
    return cast(CalibrationOptions, others), cast(ClockOptions, times)


class AnalyzeOptions(RecordingOptions, SpeedOptions):
    """Those keywords, and the ones that state the speed."""


def analyze(
    paths: PathName | Iterable[PathName],
    *,
    metrics: str | Iterable[str] | None = None,
    every: float | str | None = None,
    every_rpm: float | None = None,
    statistic: str | None = None,
    field: str = "free",
    weighting: str = "din",
    skip: float = 0.0,
    channels: Sequence[int | str] = (),
    start: float = 0.0,
    end: float | None = None,
    scheduler: str | None = None,
    engine: Engine | None = None,
    **options: Unpack[AnalyzeOptions],
) -> list[Row]:
    """Analyse files and folders, as `earful analyze` does.

    Parameters
    ----------
    paths : path or list of paths
        Recordings, or folders of them.
    metrics : str or list of str
        Their names, as `earful metrics` lists them, or "all". By default levels, annoyance and, without `every`,
        tones.
    every : float or str, optional
        Give a row for each interval of this many seconds, and not one for the whole. With a unit, as in "15min" or
        "1h", intervals start at round times of the clock. Consecutive files of one recorder are one recording.
    every_rpm : float, optional
        Give a row for each bin of speed of this width, with each run up or down apart.
    statistic : {"percentile", "mean"}, optional
        Which values go into annoyance. By default the 5 % values of a whole recording, and the means of an interval.
    field : {"free", "diffuse"}
        The sound field in which the microphone stood.
    weighting : {"din", "aures", "bismarck"}
        The weighting of sharpness. "din" is that of DIN 45692.
    skip : float
        The seconds at the start that count in no result.
    channels, start, end
        Which part of each file to read, as for `earful.read`.
    scheduler : str, optional
        The address of a Dask cluster to run on.
    engine : optional
        `earful.surrogate.engine()` estimates the rows of each second.
    **options
        The calibration, as for `earful.read`. The start time, if the files lack it: `timezone`,
        `recorder_offset`, `start_time`, `time_format`, `stamps_mark_end` and `join`. With `every_rpm`, the speed, as
        for `earful.read_speed`.

    Returns
    -------
    list of dict
        A row for each file, channel and interval. A file that fails has a row with its "error", and raises a warning.

    Raises
    ------
    CalibrationError
        If no file has a calibration.

    Examples
    --------
    >>> rows = earful.analyze("cab.wav", pa_per_unit=1)
    >>> [(row["channel"], round(row["lzeq_db"])) for row in rows]
    [(1, 60), (2, 60)]
    """
    listed = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
    every_s, aligned = interval(every)
    speed = {name: value for name, value in options.items() if name in SpeedOptions.__annotations__}
    calibration, times = separated(cast(RecordingOptions, {k: v for k, v in options.items() if k not in speed}))
    settings = settings_for(
        metrics,
        every=every_s,
        every_rpm=every_rpm,
        statistic=statistic,
        field=field,
        weighting=weighting,
        skip=skip,
        engine=engine,
    )
    jobs = runs.plan(
        listed, calibration, Selection(channel_keys(channels), start, end), settings, clock=clock(times, aligned)
    )
    entries = [Entry(job) for job in timed_jobs(speed_jobs(jobs, cast(SpeedOptions, speed)))]
    runs.complete(entries, scheduler)
    rows = list(runs.rows_of_entries(entries))
    _report_failures(rows)
    return rows


def _report_failures(rows: list[Row]) -> None:
    """Make sure that rows without numbers cannot pass unnoticed."""
    errors = {row["file"]: row["error"] for row in rows if row["error"]}
    if not any(row["calibration"] for row in rows):
        for file, error in errors.items():
            if says_none_was_given(error):
                raise CalibrationError(f"{file}: {error}")
    if errors:
        file, error = next(iter(errors.items()))
        count = f"{len(errors)} of {len({row['file'] for row in rows})} files"
        warnings.warn(f'{count} failed, wholly or in a channel; see the rows\' "error". {file}: {error}', stacklevel=3)
