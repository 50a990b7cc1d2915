"""One job's stretch of a chain of files. The job hears the end of the file before, so no filter restarts."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from earful.audio.chains import ChainFile, Link
from earful.audio.clock import Clock, iso
from earful.audio.formats.base import AudioFile, Remarks
from earful.audio.gaps import Gaps
from earful.audio.recording import Contents, Track
from earful.batch.material import describe_channels
from earful.stream.intervals import Window
from earful.stream.meter import SAME_TIME_S
from earful.stream.rows import PARTIAL, Row


@dataclass(frozen=True)
class ChainStretch:
    """The `Material` of the intervals of `span`. Its times and the links' positions count from the job's own file.

    Attributes
    ----------
    found
        The channels of that file, whose calibration all the links share.
    first, stop
        The samples that may be heard. Frames are counted from the first, which is where a run starts.
    """

    links: tuple[Link, ...]
    found: Contents
    span: Window
    first: int
    stop: int
    clock: Clock

    @property
    def paths(self) -> list[Path]:
        return [link.path for link in self.links]

    @property
    def labels(self) -> list[str]:
        return [link.label for link in self.links]

    def size_within(self, file_bytes: int) -> int:
        begin, end = (edge_s * self.links[0].rate for edge_s in (self.span.begin_s, self.span.end_s))
        shares = (max(0, min(end, link.end) - max(begin, link.position)) / link.channel.length for link in self.links)
        return round(sum(share * link.state[0] for share, link in zip(shares, self.links, strict=True)))

    @contextmanager
    def opened(self) -> Iterator[AudioFile]:
        yield ChainFile(self.links)

    def contents(self, audio: AudioFile) -> Contents:
        (track,) = self.found.tracks
        length, gaps = self.links[-1].end, self._gaps
        channels = tuple(
            replace(entry, channel=replace(entry.channel, length=length, gaps=gaps)) for entry in track.channels
        )
        return replace(self.found, tracks=[Track(channels, track.sample_rate, self.first, self.stop)])

    @property
    def _gaps(self) -> Gaps:
        """Two runs have a gap between them, even if it holds no sample."""
        gaps = [(before.end, link.position) for before, link in pairwise(self.links) if not link.offset]
        gaps += [
            (link.position + start, link.position + stop) for link in self.links for start, stop in link.channel.gaps
        ]
        return tuple(sorted(gaps))

    def window(self, track: Track) -> Window:
        return self.span

    @cached_property
    def _starts_s(self) -> list[float]:
        return [link.position / link.rate for link in self.links]

    def describe(self, rows: list[Row], track: Track, remarks: Remarks, measured_s: float) -> None:
        """A row names the file in which it starts, and counts from there. Its time is that of its interval."""
        begin_s = rows[0].get("start_s", self.span.begin_s)
        end_s = begin_s + rows[0].get("duration_s", 0.0)
        first = max(0, bisect_right(self._starts_s, begin_s + SAME_TIME_S) - 1)
        if begin_s + SAME_TIME_S >= self._starts_s[first] + self.links[first].duration_s:
            first = min(first + 1, len(self.links) - 1)
        last = max(first, bisect_right(self._starts_s, end_s - SAME_TIME_S) - 1)
        link, link_s = self.links[first], self._starts_s[first]
        for touched in self.links[first : last + 1]:
            remarks = touched.remarks | remarks
        describe_channels(rows, track, remarks, measured_s)
        time = link.time_at(begin_s - link_s)
        place = {
            "file": link.label,
            "time": time and iso(self.clock.shown(time)),
            "time_source": link.start.source or None,
        }
        start_s = max(begin_s, link_s)
        end_s = min(end_s, self._starts_s[last] + self.links[last].duration_s)
        is_partial = self.clock.aligned and measured_s < (self.span.every_s or 0) - 1 / link.rate
        for row in rows:
            row |= place | {"note": " ".join([*remarks.values(), *link.start.doubts]) or None}
            if "start_s" in row:
                row |= {"start_s": round(start_s - link_s, 7), "duration_s": round(end_s - start_s, 7)}
            if is_partial and PARTIAL.name not in row["flags"]:
                row["flags"] = f"{row['flags']};{PARTIAL.name}".lstrip(";")
