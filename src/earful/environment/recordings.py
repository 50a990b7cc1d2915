"""Turns recordings into rows of seconds, by the jobs of `earful analyze`, with no more metrics than are needed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from earful.audio.calibration import CalibrationOptions, CalibrationUse
from earful.audio.chains import instant_s, refuse_overlap
from earful.audio.conditioning import audible_rate
from earful.audio.recording import Selection
from earful.batch import runs
from earful.batch.job import Job
from earful.batch.joining import JOB_S, Member, chain_jobs, chains, survey
from earful.environment.seconds import FAST_SAMPLES, SAMPLES_PER_SECOND
from earful.environment.site import Site
from earful.metrics.catalog import settings_for
from earful.metrics.health import HEALTH, SAMPLES, SILENT
from earful.metrics.levels import (
    EXPOSURE,
    FAST,
    PEAKS,
    SETTLING,
    SLOW,
    TIME_CONSTANT_S,
    LevelMeter,
    LevelsMetric,
    level_cells,
)
from earful.metrics.tones.adjustment import AudibilityMetric
from earful.stream.intervals import Summary
from earful.stream.meter import Frames, Meter, Source
from earful.stream.metric import Column, Findings, Metric
from earful.stream.rows import Row
from earful.stream.settings import Engine, Settings
from earful.support.errors import EarfulError, FileError
from earful.support.kernels import Array
from earful.support.words import first_of

METRICS = ("levels", "annoyance", "impulses", "audibility")
_SHORTEST_JOB_S = 300
_SAMPLE_EVERY_MS = 1000 // SAMPLES_PER_SECOND
_LEVELS = ("laeq_db", "lafmax_db", "lasmax_db", "lcpeak_db")


class _SamplingMeter(LevelMeter):
    """Also gives the Fast value every 100 ms once it has settled, each tenth of a second in a column of its own."""

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        frames = super().push(samples, last)["A"]
        settled = frames.since(SETTLING * TIME_CONSTANT_S["fast"])
        tenth, rest = np.divmod(np.rint(1000 * settled.time).astype(int), _SAMPLE_EVERY_MS)
        sampled = np.flatnonzero(rest == 0)
        values = np.zeros((len(sampled), SAMPLES_PER_SECOND))
        values[np.arange(len(sampled)), tenth[sampled] % SAMPLES_PER_SECOND] = settled.values[sampled, FAST]
        return {"A": frames, FAST_SAMPLES: Frames(settled.time[sampled], values, lendable=False)}


class _PeakMeter(LevelMeter):
    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        return {PEAKS: super().push(samples, last)[PEAKS]}


class _LevelsOfSeconds(LevelsMetric):
    """The levels that an assessment needs of each second, with the samples that give the percentiles of any period."""

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        rate = audible_rate(source.sample_rate)
        return [_SamplingMeter(rate, "A"), _PeakMeter(rate, "C")]

    def columns(self, settings: Settings) -> list[Column]:
        return [*(Column(name, name) for name in _LEVELS), Column(FAST_SAMPLES, FAST_SAMPLES, kind=list)]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        if SILENT in found.flags:
            return
        tallies = summary.tallies
        duration_s = tallies[HEALTH.name].sum[SAMPLES] / summary.sample_rate
        samples = tallies[FAST_SAMPLES].sum if FAST_SAMPLES in tallies else np.zeros(SAMPLES_PER_SECOND)
        largest, mean = tallies["A"].max, tallies["A"].sum[EXPOSURE] / 1000 / duration_s
        cells = level_cells(np.append([mean, largest[FAST], largest[SLOW], tallies[PEAKS].max[0]], samples))
        found.cells |= dict(zip(_LEVELS, cells, strict=False))
        found.cells[FAST_SAMPLES] = [cell and round(cell, 3) for cell in cells[len(_LEVELS) :]]


class _AudibilityOfBlocks(AudibilityMetric):
    """Gives each block of 3 s to the second that holds its middle."""

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        super().summarize(summary, _AS_A_WHOLE, found)


_AS_A_WHOLE = Settings(())


def settings_of(metrics: str | Iterable[str] | None, engine: Engine | None, field: str) -> Settings:
    """Levels are always measured."""
    listed = METRICS if metrics is None else [metrics] if isinstance(metrics, str) else metrics
    wanted, possible = settings_for(["levels", *listed], every=1), settings_for(METRICS, every=1)
    if not wanted.running.keys() <= possible.running.keys():
        raise EarfulError(f"The metrics of an assessment are {', '.join(METRICS)}. earful analyze gives the others.")
    own: dict[str, Metric] = {metric.name: metric for metric in (_LevelsOfSeconds(), _AudibilityOfBlocks())}
    chosen = tuple(own.get(metric.name, metric) for metric in wanted.metrics)
    return replace(wanted, metrics=chosen, engine=engine, field=field)


@dataclass
class Recordings:
    """The files of one site, the jobs that measure them, and what their rows have said so far.

    Attributes
    ----------
    members
        The files that could be opened, in the order of time.
    said
        For "error", "note" and "time_source", each text with the files that have it.
    calibrations
        Each file's calibrations, once.
    """

    members: list[Member]
    jobs: list[Job]
    said: dict[str, dict[str, dict[str, None]]] = field(default_factory=dict)
    calibrations: dict[CalibrationUse, None] = field(default_factory=dict)

    def noting(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if row["calibration"]:
                self.calibrations[row["file"], row["calibration"], row["pa_per_unit"]] = None
            for column in ("error", "note", "time_source"):
                if row[column]:
                    self.said.setdefault(column, {}).setdefault(row[column], {})[row["file"]] = None
            yield row

    def sentences(self, column: str) -> list[str]:
        """Word each text of a column once, after the first file that has it."""
        return [f"{first_of(files)}: {text}" for text, files in self.said.get(column, {}).items()]


def _is_clip(path: Path, clip_folder: Path) -> bool:
    """Tell whether an earlier run wrote this file as the sound of an event. Recordings may lie beside it."""
    return path.match("event_*_ch*.wav") and path.parent.resolve() == clip_folder.resolve()


def plan(
    paths: Sequence[Path],
    calibration: CalibrationOptions,
    selection: Selection,
    settings: Settings,
    site: Site,
    clip_folder: Path | None = None,
) -> Recordings:
    """Find the files and put them in order. Whatever is wrong with their times is raised here, before the work."""
    jobs = runs.plan(paths, calibration, selection, settings, clock=site.clock)
    if clip_folder:
        jobs = [job for job in jobs if not _is_clip(job.path, clip_folder)]
        if not jobs:
            raise FileError(f"{clip_folder} holds only the sounds of events. Name the recordings that they came from.")
    members = survey(jobs)
    recordings = list(chains(members))
    placed = [member for chain in recordings for member in chain]
    if untimed := [member.link for member in placed if not member.link.run_time]:
        more = f" and {len(untimed) - 1:,} more state" if len(untimed) > 1 else " states"
        raise FileError(
            f"{untimed[0].label}{more} no start time. {' '.join([*untimed[0].start.doubts, ''])}Give it with "
            "--start-time, or say with --time-format how the names state it."
        )
    placed.sort(key=_start_s)
    for time in filter(None, (member.link.time_at(0) for member in placed)):
        site.seconds(time)
    _refuse_overlaps(recordings)
    usable = {member.job.label for member in members}
    failing = [job for job in jobs if job.label not in usable]
    # Two jobs keep two cores busy, where the reading and the rows of a single one would leave them waiting.
    job_s = min(JOB_S, max(_SHORTEST_JOB_S, sum(member.link.duration_s for member in placed) / 2))
    measuring = [job for chain in recordings for job in chain_jobs(chain, False, job_s)]
    return Recordings(placed, [*measuring, *failing])


def _start_s(member: Member) -> float:
    time = member.link.time_at(0)
    assert time is not None
    return instant_s(time)


def _refuse_overlaps(recordings: Sequence[Sequence[Member]]) -> None:
    """Recorders may take turns at a site, but two at once are two sites."""
    numbered = [(member, number) for number, chain in enumerate(recordings) for member in chain]
    numbered.sort(key=lambda pair: _start_s(pair[0]))
    for (first, one), (second, other) in pairwise(numbered):
        if one != other:
            refuse_overlap(
                *(replace(m.link, start=replace(m.link.start, time=m.link.time_at(0))) for m in (first, second))
            )
