"""Keeps each finished file's results on disk, so that memory stays bounded and a stopped batch can resume."""

import hashlib
import io
import json
import math
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from earful.batch.job import Job, Outcome, Sink
from earful.metrics.moments import Events
from earful.metrics.overview import Overview, drawn_quantities
from earful.metrics.tones.ratios import Tone
from earful.stream.rows import Row
from earful.support.atomic import replacing
from earful.version import __version__

# An entry is a line of JSON per row and then one of these. Anything else was cut short, and is done again.
_DONE, _FAILED = '"done"\n', '"failed"\n'
_OVERVIEW = '{"overview"'  # How the line of an overview starts.
# The fields of an overview that hold arrays by name.
_ARRAY_GROUPS = ("curves", "maps", "spectra")


class Entry:
    """The results of one job, kept in memory. `size` is that of its file in bytes."""

    def __init__(self, job: Job) -> None:
        try:
            status = job.path.stat()
            self.size, self._modified_ns = job.material.size_within(status.st_size), status.st_mtime_ns
        except OSError:
            self.size = self._modified_ns = 0
        self.job, self._outcome = job, Outcome()

    @property
    def done(self) -> bool:
        return False

    @contextmanager
    def writing(self) -> Iterator[Sink]:
        yield self._outcome

    def rows(self) -> Iterator[Row]:
        return iter(self._outcome.rows)


class StoredEntry(Entry):
    """The results of one job, on disk. Its name changes with the file, the calibration, any setting and the version."""

    def __init__(self, job: Job, folder: Path) -> None:
        super().__init__(job)
        identity = ascii((job, self.size, self._modified_ns, __version__))
        self._stem = folder / hashlib.sha256(identity.encode()).hexdigest()[:32]

    @property
    def done(self) -> bool:
        """A file that failed is tried again, and so is one whose series files are gone or have changed."""
        try:
            if self.job.series:
                written = json.loads(self._stem.with_suffix(".series").read_text("ascii"))
                if _states(map(Path, written)) != written:
                    return False
            with self._stem.open("rb") as stream:
                stream.seek(-len(_DONE), os.SEEK_END)
                if stream.read() != _DONE.encode():
                    return False
            # Nothing here is forced to the disk, so after a power cut the arrays may be missing or damaged.
            overviews = (line for line in self._lines() if "overview" in line) if self.job.overview else ()
            return all(zlib.crc32(self._packed_arrays(line)) == line["checksum"] for line in overviews)
        except (OSError, ValueError):
            return False

    @contextmanager
    def writing(self) -> Iterator[Sink]:
        with replacing(self._stem, durable=False) as draft, draft.open("w", encoding="ascii", newline="") as stream:
            writer = _Writer(self._stem, stream)
            yield writer
            if self.job.series:
                written = _states(self.job.series.possible_files(self.job.settings, writer.channels))
                self._stem.with_suffix(".series").write_text(json.dumps(written), "ascii")
            stream.write(_FAILED if writer.failed else _DONE)

    def rows(self) -> Iterator[Row]:
        with self._stem.open(encoding="ascii") as stream:
            yield from (json.loads(line) for line in stream if line.startswith("{") and not line.startswith(_OVERVIEW))

    def whole_rows(self) -> Iterator[Row]:
        """The whole-file rows of the overviews, and the rows of whatever was not analysed."""
        for line in self._lines():
            if "overview" in line:
                yield from line["rows"]
            elif "start_s" not in line:
                yield line

    def overviews(self) -> Iterator[Overview]:
        for line in self._lines():
            if "overview" in line:
                packed, groups = io.BytesIO(self._packed_arrays(line)), {}
                for kind in _ARRAY_GROUPS:
                    groups[kind] = {
                        name: np.frombuffer(packed.read(4 * math.prod(shape)), np.float32).reshape(shape).copy()
                        for name, shape in line[kind].items()
                    }
                yield Overview(
                    rows=line["rows"],
                    time=np.frombuffer(packed.read()).copy(),
                    moments=line["moments"],
                    quantities=drawn_quantities(self.job.settings),
                    tones=[Tone(**tone) for tone in line["tones"]],
                    events=Events(**line["events"]),
                    sample_rate=line["sample_rate"],
                    **groups,
                )

    def _packed_arrays(self, line: Row) -> bytes:
        """Read an overview's arrays: its groups in single precision, in the order of its line, and its time."""
        return _arrays_file(self._stem, int(line["overview"])).read_bytes()

    def _lines(self) -> Iterator[Row]:
        with self._stem.open(encoding="ascii") as stream:
            yield from (json.loads(line) for line in stream if line.startswith("{"))


def _arrays_file(stem: Path, overview: int) -> Path:
    return stem.with_suffix(f".{overview}.arrays")


def _states(paths: Iterable[Path]) -> dict[str, list[int]]:
    """The size and the time of change of those that exist."""
    statuses = {str(path): path.stat() for path in paths if os.path.isfile(path)}
    return {name: [status.st_size, status.st_mtime_ns] for name, status in statuses.items()}


class _Writer:
    def __init__(self, stem: Path, stream: TextIO) -> None:
        self._stem, self._stream = stem, stream
        self.failed = False
        self.channels: set[int] = set()
        self._overviews = 0

    def add_rows(self, rows: list[Row]) -> None:
        self.failed |= any(row.get("error") for row in rows)
        self.channels.update(row["channel"] for row in rows if row.get("channel"))
        self._stream.writelines(json.dumps(row, allow_nan=False) + "\n" for row in rows)

    def add_overview(self, overview: Overview) -> None:
        self._overviews += 1
        groups = {kind: getattr(overview, kind) for kind in _ARRAY_GROUPS}
        arrays = [array.astype(np.float32) for group in groups.values() for array in group.values()]
        packed = b"".join(array.tobytes() for array in [*arrays, overview.time])
        _arrays_file(self._stem, self._overviews).write_bytes(packed)
        line: Row = {"overview": self._overviews, "checksum": zlib.crc32(packed), "sample_rate": overview.sample_rate}
        line |= {kind: {name: array.shape for name, array in group.items()} for kind, group in groups.items()}
        line |= {"rows": overview.rows, "moments": overview.moments, "events": vars(overview.events)}
        self.add_rows([line | {"tones": list(map(vars, overview.tones))}])

    def discard(self) -> None:
        self._stream.seek(0)
        self._stream.truncate()
