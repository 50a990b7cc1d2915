"""Checks the options of an analysis against speed, and gives its jobs their source of speed."""

from collections.abc import Sequence
from dataclasses import replace

from earful.batch.job import Job
from earful.rotation.source import SpeedOptions, SpeedSource, stated
from earful.rotation.speed import positive
from earful.support.errors import EarfulError


def speed_jobs(jobs: Sequence[Job], options: SpeedOptions) -> list[Job]:
    """Give jobs whose settings have `every_rpm` their source of speed. Without that, no such option may be stated."""
    settings = jobs[0].settings
    if settings.every_rpm is None:
        if given := stated(options):
            raise EarfulError(f"--{next(iter(given)).replace('_', '-')} states a speed, which goes with --every-rpm.")
        return list(jobs)
    positive("--every-rpm", settings.every_rpm)
    if settings.every or settings.engine or jobs[0].clock.join:
        raise EarfulError("--every-rpm cannot be combined with --every, --join or the surrogate.")
    source = source_for(jobs, options)
    return [replace(job, speed=source) for job in jobs]


def source_for(jobs: Sequence[Job], options: SpeedOptions) -> SpeedSource:
    if options.get("rpm_table") and len(jobs) > 1:
        raise EarfulError(f"A table of speeds belongs to one recording, and there are {len(jobs):,}. Name that one.")
    return SpeedSource.of(options)
