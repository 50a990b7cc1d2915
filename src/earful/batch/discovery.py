"""Finds the recordings that the paths on a command line mean."""

import glob
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from earful.audio.formats import FOREIGN_SUFFIXES, SUFFIXES, reader_for
from earful.audio.formats.containers import OPENING_BYTES
from earful.audio.names import natural_key
from earful.support.errors import FileError
from earful.support.words import listed

# Documents, pictures, programs and the files that recorders and editors leave beside their recordings.
_NO_SOUND = frozenset(
    ".md .rst .pdf .doc .docx .odt .rtf .ppt .pptx .xls .xlsx .xlsm .ods .parquet .html .htm .css .js .xml .json .toml "
    ".yaml .yml .ini .cfg .log .tex .png .jpg .jpeg .heic .gif .bmp .tif .tiff .svg .webp .ico .fig .py .pyc .ipynb .m "
    ".r .sh .bat .exe .dll .lnk .db .sqlite .sqlite-wal .sqlite-shm .sqlite-journal .onnx .pt .lock .md5 .sha256 .gpx "
    ".kml .srt .cue .m3u .thm .lrv .xmp .pkf .pk .sfk .reapeaks .asd .zdt .hprj .tdms_index".split()
)
_TEXT = frozenset((".csv", ".tsv", ".txt", ".asc", ""))
_LEAST_TEXT_BYTES = 1 << 16  # A text file that is shorter holds less than a second of samples.
_MOST_NAMED = 20
_log = logging.getLogger("earful")


def find_recordings(paths: Sequence[Path], left_out: Callable[[Path], bool], *, foreign: bool = False) -> list[Path]:
    """Files as given, and the recordings in and below folders, each once. `left_out` applies inside folders.

    A folder's other files that may hold sound are named in a warning. With `foreign`, those that have a measurement
    format's extension are returned instead, for a caller that gives each file that it cannot read a row.
    """
    found: dict[str, Path] = {}
    suffixes = SUFFIXES | FOREIGN_SUFFIXES if foreign else SUFFIXES
    for given in paths:
        # A Windows shell leaves patterns to the program.
        matches = [] if os.path.lexists(given) else sorted(glob.glob(str(given)), key=natural_key)
        for path in [Path(match) for match in matches] or [given]:
            for file in _recordings_in(path, suffixes, left_out) if os.path.isdir(path) else [path]:
                found.setdefault(os.path.realpath(file), file)
    if not found:
        raise FileError("Name at least one recording or folder.")
    return list(found.values())


def _recordings_in(folder: Path, suffixes: frozenset[str], left_out: Callable[[Path], bool]) -> list[Path]:
    recordings, others = [], []
    for file in _walk(folder, set()):
        suffix = file.suffix.lower()
        if suffix in suffixes or os.path.isdir(file):
            recordings.append(file)
        elif suffix not in _NO_SOUND and not file.name.startswith("."):
            opening = _bytes_of(file, 0)
            if reader_for(opening):
                recordings.append(file)
            elif opening and _may_hold_sound(file, opening):
                others.append(label_of(file))
    if others:
        _log.warning("Left out, as Earful does not read their format: %s.", listed(others, most=_MOST_NAMED))
    recordings = [file for file in recordings if not left_out(file)]
    if not recordings:
        raise FileError(f"{folder} holds no recordings. Their extensions are {' '.join(sorted(SUFFIXES))}.")
    return recordings


def _may_hold_sound(file: Path, opening: bytes) -> bool:
    """Any file of an unknown kind may. Text may if it is a long list of numbers, and no series of Earful's."""
    if file.suffix.lower() not in _TEXT or (not file.suffix and b"\0" in opening):
        return True
    numbers = re.fullmatch(rb"[-+.,;eE\d\s]+", _bytes_of(file, _LEAST_TEXT_BYTES))
    return bool(numbers) and not re.match(rb"\W*channel\W+time_s", opening)


def _bytes_of(file: Path, position: int) -> bytes:
    if not os.path.isfile(file):  # Opening a pipe would wait for ever.
        return b""
    try:
        with file.open("rb") as stream:
            stream.seek(position)
            return stream.read(OPENING_BYTES)
    except OSError:
        return b"\0"  # Nothing is known of it, so it is named.


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in visited:  # Links can form a loop.
        return
    visited.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: natural_key(entry.name))
    except OSError:
        yield folder  # It gets a row that says so.
        return
    for entry in entries:
        path = folder / entry.name
        if os.path.isdir(path):
            if not entry.name.startswith("."):
                yield from _walk(path, visited)
        elif not entry.name.startswith("._"):  # macOS leaves these beside files.
            yield path


def label_of(path: Path) -> str:
    """The path as text that any output can hold, even if its bytes are no valid UTF-8."""
    return os.fsencode(path.as_posix()).decode("utf-8", "backslashreplace")
