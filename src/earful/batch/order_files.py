"""The orders of files, here or on a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from earful.audio.formats import open_file
from earful.audio.formats.base import AudioFile
from earful.audio.recording import Track
from earful.batch.cluster import connected
from earful.batch.job import Job, Outcome
from earful.batch.parts import Part
from earful.rotation import orders
from earful.rotation.orders import Orders, Request
from earful.rotation.source import SpeedSource, during
from earful.rotation.speed import Speed
from earful.stream.intervals import Window
from earful.stream.metric import Column
from earful.stream.rows import Row
from earful.support.errors import EarfulError
from earful.support.threads import run_all, thread_count

#: The columns of the table of `earful orders`.
COLUMNS = (
    Column("file", "file", kind=str),
    *orders.COLUMNS,
    *(Column(name, name, kind=str) for name in ("error", "note", "channel_name", "speed_source", "calibration")),
)

_BLOCK_SAMPLES = 1 << 19  # Of all channels together.


@dataclass
class FileOrders:
    """One file's orders: for each track, those and a row of `earful analyze` per channel, which has its flags."""

    label: str
    tracks: list[tuple[Orders, list[Row]]] = field(default_factory=list)
    #: Rows for what was skipped or failed.
    refusals: list[Row] = field(default_factory=list)

    def without_maps(self) -> "FileOrders":
        return replace(self, tracks=[(replace(found, maps=[]), channels) for found, channels in self.tracks])

    def rows(self, step_rpm: float | None) -> Iterator[Row]:
        blank = dict.fromkeys(column.name for column in COLUMNS)
        for found, channels in self.tracks:
            about = [_about(channel, found) for channel in channels]
            for row in found.rows(step_rpm):
                yield blank | row | about[row["channel"] - 1]
        for row in self.refusals:
            yield blank | {name: cell for name, cell in row.items() if name in blank}


def _about(channel: Row, found: Orders) -> Row:
    cells = {name: channel[name] for name in ("file", "channel", "channel_name", "calibration")}
    flags = ";".join(filter(None, [channel["flags"], *found.flags]))
    note = " ".join(filter(None, [*found.speed.notes, channel["note"]])) or None
    return cells | {"flags": flags, "note": note, "speed_source": found.speed.source}


def orders_of_file(job: Job, source: SpeedSource, request: Request) -> FileOrders:
    """Whatever is wrong with the file ends as a row with an `error`."""
    result = FileOrders(job.label)
    try:
        with open_file(job.path) as audio:
            speed, sounds = source.read(audio, job.selection), source.sounds(audio, job.selection, job.calibration)
            result.tracks = [_of_track(job, audio, track, speed, request) for track in sounds.tracks]
            result.refusals = job.refusals(sounds)
    except EarfulError as error:
        result.refusals = [{"file": job.label, "flags": "", "error": str(error)}]
    return result


def _of_track(job: Job, audio: AudioFile, track: Track, speed: Speed, request: Request) -> tuple[Orders, list[Row]]:
    rate, start_s = track.sample_rate, track.start / track.sample_rate
    blocks = partial(track.blocks, audio, max(1 << 12, _BLOCK_SAMPLES // len(track.channels)))
    found = request.measure(blocks, rate, start_s, during(speed, track))
    # The checks of every analysis, such as for clipping, hold for orders too.
    checked = Outcome()
    job.conclude(track, [job.measure(audio, Part(track, Window(start_s)), checked.add_rows)], checked)
    return found, checked.rows


def orders_of_files(
    jobs: Sequence[Job], source: SpeedSource, request: Request, scheduler: str | None
) -> Iterator[FileOrders]:
    """Give the results in the order of the jobs."""
    tasks = [partial(orders_of_file, job, source, request) for job in jobs]
    if scheduler:
        with connected(scheduler, [job.path for job in jobs]) as cluster:
            yield from (future.result() for future in cluster.run(tasks))
        return
    for first in range(0, len(tasks), thread_count()):
        yield from run_all(tasks[first : first + thread_count()])
