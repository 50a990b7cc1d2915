"""What a job listens to, and how its rows say where and when they were recorded."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from earful.audio.calibration import Calibration
from earful.audio.clock import Clock, Start, iso
from earful.audio.formats import open_file
from earful.audio.formats.base import AudioFile, Channel, Remarks
from earful.audio.recording import Contents, Selection, Track, contents
from earful.rotation.source import SpeedSource
from earful.stream.intervals import Window
from earful.stream.rows import Row
from earful.stream.settings import Settings


class Material(Protocol):
    """All in which the job of `OneFile` differs from that of a `ChainStretch`."""

    @property
    def paths(self) -> list[Path]:
        """The files that are read."""

    @property
    def labels(self) -> list[str]:
        """The files that rows can name."""

    def size_within(self, file_bytes: int) -> int:
        """Tell how many bytes there are to work through, given the size of the job's own file."""

    def opened(self) -> AbstractContextManager[AudioFile]: ...

    def contents(self, audio: AudioFile) -> Contents:
        """Give the tracks to analyse, and the channels that are refused."""

    def window(self, track: Track) -> Window:
        """Give the time of a track that counts, and its intervals."""

    def describe(self, rows: list[Row], track: Track, remarks: Remarks, measured_s: float) -> None:
        """Add to one interval's rows their channels, time and remarks."""


@dataclass(frozen=True)
class OneFile:
    """A file by itself. The fields are those of its `Job`."""

    path: Path
    label: str
    calibration: Calibration
    selection: Selection
    settings: Settings
    clock: Clock
    speed: SpeedSource | None
    #: It gains the start of each further channel when that is first asked for.
    starts: dict[int, Start]

    @property
    def paths(self) -> list[Path]:
        return [self.path]

    @property
    def labels(self) -> list[str]:
        return [self.label]

    def size_within(self, file_bytes: int) -> int:
        return file_bytes

    def opened(self) -> AbstractContextManager[AudioFile]:
        return open_file(self.path)

    def contents(self, audio: AudioFile) -> Contents:
        if self.speed:
            return self.speed.sounds(audio, self.selection, self.calibration)
        return contents(audio, self.selection, self.calibration)

    def window(self, track: Track) -> Window:
        return Window(track.start / track.sample_rate + self.settings.skip, every_s=self.settings.every)

    def describe(self, rows: list[Row], track: Track, remarks: Remarks, measured_s: float) -> None:
        describe_channels(rows, track, remarks, measured_s)
        for row, entry in zip(rows, track.channels, strict=True):
            start = self._start(entry.channel)
            row["note"] = " ".join([*remarks.values(), *start.doubts]) or None
            if start.time and "start_s" in row:
                time = self.clock.shown(start.time + timedelta(seconds=row["start_s"]))
                row |= {"time": iso(time), "time_source": start.source}

    def _start(self, channel: Channel) -> Start:
        """Tell when a channel's first sample was recorded."""
        if channel.number not in self.starts:
            self.starts[channel.number] = self.clock.start_of(channel, self.path.name)
        return self.starts[channel.number]


def describe_channels(rows: list[Row], track: Track, remarks: Remarks, measured_s: float) -> None:
    """Add to the row of each channel what the file tells of that channel, and the flags of the remarks."""
    for row, entry in zip(rows, track.channels, strict=True):
        flags = dict.fromkeys(filter(None, [*row["flags"].split(";"), *entry.flags, *remarks]))
        row |= channel_cells(entry.channel) | {"flags": ";".join(flags), "measured_s": round(measured_s, 7)}
        row |= {"sample_rate_hz": track.sample_rate, "pa_per_unit": entry.pa_per_unit, "calibration": entry.source}


def channel_cells(channel: Channel) -> Row:
    return {"channel": channel.number, "channel_name": channel.name or None}
