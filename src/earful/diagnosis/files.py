"""Treatments of files: which part of a long one to try them on, and the treated sound as a file of its own."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from earful.audio.calibrated_wav import MOST_SAMPLES, Label, write_calibrated
from earful.audio.calibration import OVERRIDDEN, CalibrationOptions, CalibrationUse
from earful.audio.formats import open_file
from earful.audio.recording import Selection, Track, contents, gaps_message
from earful.batch import runs
from earful.batch.job import Job
from earful.diagnosis.treatments import Treatment, treated_blocks
from earful.metrics.catalog import settings_for
from earful.metrics.health import SILENT
from earful.rotation.source import SpeedSource, during, own_channels
from earful.rotation.speed import Speed
from earful.stream.rows import Row
from earful.stream.settings import Settings
from earful.support.errors import FileError, naming
from earful.support.kernels import Array

#: Of a recording longer than `WHOLE_UP_TO_S`, the most annoying `PART_S` are treated.
WHOLE_UP_TO_S, PART_S = 30, 10

# The 5 % values follow a part's worst moments, so its seconds are averaged as this power of their annoyance.
_PART_POWER = 4
_BLOCK_S = 4
_HIGHEST_PEAK, _NEW_PEAK = 0.99, 0.7  # The second leaves room for the peaks between samples.
_LOWEST_PEAK = 1e-3  # Below this, too few of the 24 bits would be in use.


def job_for(path: Path, calibration: CalibrationOptions, selection: Selection, settings: Settings) -> Job:
    """Plan the analysis of one recording."""
    if path.is_dir():
        raise FileError(f"{path} is a folder. Name one recording.")
    first, *others = runs.plan([path], calibration, selection, settings)
    if others:
        raise FileError(f"{path} fits {1 + len(others)} recordings. Name one.")
    return first


def without_speed_channel(job: Job, source: SpeedSource) -> Job:
    """Choose the job's channels of sound by number if its channel of speed would be taken for one."""
    with naming(job.label), open_file(job.path) as audio:
        found = source.sounds(audio, job.selection, job.calibration)
        if found.tracks == contents(audio, job.selection, job.calibration).tracks and not found.uncalibrated:
            return job
    numbers = tuple(channel.number for channel in found.sound_channels)
    return replace(job, selection=replace(job.selection, channels=numbers))


def speed_of(job: Job, source: SpeedSource) -> Speed:
    """Read the speed of the job's time, on a clock that starts with its first sample."""
    track = only_track(job)
    with naming(job.label), open_file(job.path) as audio:
        return during(source.read(audio, job.selection), track).since(track.start / track.sample_rate)


def has_own_speed(job: Job) -> bool:
    with naming(job.label), open_file(job.path) as audio:
        return len(own_channels(audio)) == 1


def only_track(job: Job) -> Track:
    """Give the job's channels, which must all be calibrated, be of one rate and length, and have no gap."""
    with naming(job.label), open_file(job.path) as audio:
        track = contents(audio, job.selection, job.calibration).only_track()
        if track.gaps:
            raise FileError(gaps_message(track))
        return track


def most_annoying_part(job: Job, progress: runs.Progress | None = None) -> Selection:
    """Choose the most annoying 10 s of a long recording, and the most annoying channel of more than two."""
    track = only_track(job)
    duration_s = (track.end - track.start) / track.sample_rate
    is_long = round(duration_s) > WHOLE_UP_TO_S
    if not is_long and len(track.channels) <= 2:
        return job.selection
    latest: deque[list[Row]] = deque(maxlen=PART_S if is_long else None)
    worst: list[list[Row]] = []
    worst_sum = -1.0
    by_second = replace(job, settings=replace(job.settings, every=1.0))
    for _, channels in groupby(_measured_rows(by_second, progress), key=lambda row: row["start_s"]):
        latest.append(list(channels))
        total = sum(max(row["annoyance"] or 0 for row in second) ** _PART_POWER for second in latest)
        if total > worst_sum or len(worst) < len(latest):
            worst, worst_sum = list(latest), total
    part = job.selection
    if is_long:
        part = replace(part, start_s=worst[0][0]["start_s"], end_s=worst[-1][0]["start_s"] + worst[-1][0]["duration_s"])
    if len(track.channels) > 2:
        sums = [sum((row["annoyance"] or 0) ** _PART_POWER for row in rows) for rows in zip(*worst, strict=True)]
        part = replace(part, channels=(worst[0][sums.index(max(sums))]["channel"],))
    return part


@dataclass(frozen=True)
class Written:
    """A treated file's `label`, and by how many dB it is `quieter` in a player than at the recording's own scale."""

    label: Label
    quieter_db: float
    #: The calibration of each channel of the recording.
    calibrations: Sequence[CalibrationUse]


def write_treated(job: Job, treatments: Sequence[Treatment], path: Path, known_flags: Sequence[str] = ()) -> Written:
    """Write the treated sound as a calibrated WAV, in bounded memory.

    It keeps the recording's scale where it can, so that both play at their true relative levels in any player.
    """
    track = only_track(job)
    if (track.end - track.start) * len(track.channels) > MOST_SAMPLES:
        raise FileError(
            f"{job.label}: The sound is too long for a WAV file's 4 GB. Choose a part with --start and --end."
        )

    def blocks() -> Iterator[Array]:
        with naming(job.label), open_file(job.path) as audio:
            rate = track.sample_rate
            yield from treated_blocks(track.blocks(audio, _BLOCK_S * rate), rate, treatments)

    peak_pa = max(float(abs(block).max()) for block in blocks())
    own_scale = scale = max(channel.pa_per_unit for channel in track.channels)
    if peak_pa and not _LOWEST_PEAK <= peak_pa / scale <= _HIGHEST_PEAK:
        scale = peak_pa / _NEW_PEAK
    # A filter hides the flat tops of clipping, and other faults, from the checks. So the file names them itself.
    checked = _measured_rows(replace(job, settings=settings_for("levels")), None)
    raised = (flag for row in checked for flag in row["flags"].split(";"))
    flags = dict.fromkeys(flag for flag in raised if flag not in ("", OVERRIDDEN, SILENT.name))
    label = Label(scale, [channel.channel.name for channel in track.channels], [*flags, *known_flags])
    write_calibrated(path, blocks(), track.sample_rate, label)
    calibrations = [(job.label, channel.source, channel.pa_per_unit) for channel in track.channels]
    return Written(label, 20 * math.log10(scale / own_scale), calibrations)


def _measured_rows(job: Job, progress: runs.Progress | None) -> Iterator[Row]:
    with runs.completed([job], progress=progress) as results:
        for row in results.rows():
            if row["error"]:
                raise FileError(f"{job.label}: {row['error']}")
            if row["start_s"] is not None:
                yield row
