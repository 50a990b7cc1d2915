"""What a batch may replace: its own earlier tables, report and series, and none of the files that it reads."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from earful.audio.calibration import CalibrationOptions, Calibrations
from earful.batch.job import Job
from earful.metrics.catalog import METRICS, settings_for
from earful.stream.rows import DIRECTION, RPM, RUN, table_columns
from earful.stream.settings import STATISTICS
from earful.support import outputs
from earful.tables.series import SERIES, existing_series

_ALWAYS = ("file", "channel", "start_s", "duration_s", "flags", "error", "models", "version")
_OF_LIMITS = ("verdict", "limits_missed")


def results_kind() -> outputs.Kind:
    """Give the kind of the tables of `earful analyze`, whatever metrics they hold."""
    names = [metric.name for metric in METRICS]
    known = {column.name for basis in STATISTICS for column in table_columns(settings_for(names, statistic=basis))}
    known |= {column.name for column in (RUN, DIRECTION, RPM)}
    return outputs.table("a table of earful analyze", _ALWAYS, [*known, *_OF_LIMITS])


def check_batch_outputs(
    jobs: Sequence[Job],
    stated: CalibrationOptions,
    tables: Sequence[Path],
    report: Path | None,
    overwrite: bool,
    other_inputs: Sequence[Path | None] = (),
) -> None:
    """Refuse a batch whose tables, report or series would replace a file that must be kept."""
    results = results_kind()
    series = existing_series([job.series for job in jobs if job.series], jobs[0].settings)
    planned = [*((table, results) for table in tables), (report, outputs.REPORT), *((path, SERIES) for path in series)]
    outputs.check_outputs(planned, chain(files_read(jobs, stated), other_inputs), overwrite)


def files_read(jobs: Sequence[Job], stated: CalibrationOptions) -> Iterator[Path]:
    """Give the recordings and the files of their calibration. Lazily, since they matter only if an output exists."""
    recordings = [job.path for job in jobs]
    yield from recordings
    yield from Calibrations(stated).files_read(recordings)
