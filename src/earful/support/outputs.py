"""The one rule for what a command may replace.

Earful replaces only an earlier output of the same kind. Any other file needs --overwrite, and an input is never
replaced. An earlier output is known by its content, so the rule also holds for files that were copied or renamed.
"""

import codecs
import csv
import json
import os
import re
import stat
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from earful.support import onnx_file
from earful.support.atomic import check_writable
from earful.support.errors import FileError

# A table's header, or a page's head, lies within so many bytes of the file's start.
_START_BYTES = 1 << 18
_PAGE_MARK = re.compile(rb'<meta name="generator" content="Earful|default-src \'none\'; img-src data:.*Earful', re.S)


@dataclass(frozen=True)
class Kind:
    """A kind of output. `recognises` tells whether a file is one; it may raise any exception for "no"."""

    #: Completes the sentence "It is not ...", as in "a report by Earful".
    name: str
    recognises: Callable[[Path], bool]


def check_outputs(
    outputs: Iterable[tuple[Path | None, Kind]], inputs: Iterable[Path | None] = (), overwrite: bool = False
) -> None:
    """Refuse outputs that cannot be written, or whose writing would lose something. Call it before the work.

    Parameters
    ----------
    outputs
        Each path with the kind of file that will be written there. A path of None is passed over.
    inputs
        Every file that the command reads. None of them is replaced, under whatever name or link.
    overwrite
        Whether a file of another kind may be replaced.

    Raises
    ------
    FileError
        With the path, the reason and what to do.

    Examples
    --------
    >>> check_outputs([(Path("a-new-report.html"), REPORT)], inputs=[Path("fan.wav")])
    """
    wanted = [(path, kind) for path, kind in outputs if path is not None]
    for path, _ in wanted:
        check_writable(path)
    _check_distinct(wanted)
    if not (existing := [(path, kind) for path, kind in wanted if os.path.exists(path)]):
        return
    read = {_identity(path) for path in inputs if path is not None and os.path.exists(path)}
    for path, kind in existing:
        if _identity(path) in read:
            raise FileError(f"{path} is also an input, and an input is never replaced. Give the output another name.")
        if not path.is_file():
            raise FileError(f"Cannot write {path}: it is a device or a pipe. Name a file.")
        if not overwrite and (reason := _reason_to_keep(path, kind)):
            raise FileError(f"{path} exists and {reason}. Give the output another name, or add --overwrite.")


def _check_distinct(outputs: list[tuple[Path, Kind]]) -> None:
    kinds: dict[str, Kind] = {}
    for path, kind in outputs:
        if kinds.setdefault(os.path.realpath(path), kind).name != kind.name:
            raise FileError(f"{path} is named for two different outputs. Give each its own name.")


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of one file: links, and other letter cases where the system ignores case."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _reason_to_keep(path: Path, kind: Kind) -> str:
    status = path.stat()
    if not status.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        return "is write-protected"
    try:
        earlier_output = status.st_size == 0 or kind.recognises(path)
    except Exception:  # A foreign file can make a parser raise anything.
        earlier_output = False
    return "" if earlier_output else f"is not {kind.name}"


def table(name: str, columns: Collection[str], optional: Collection[str] = ()) -> Kind:
    """The kind of the tables, in any format, that have all of `columns` and otherwise only some of `optional`.

    A table to which its user has added a column or a sheet is theirs, and is not of this kind.
    """

    def recognises(path: Path) -> bool:
        found = set(headings(path))
        return not found or set(columns) <= found <= {*columns, *optional}

    return Kind(f"{name}, as Earful wrote it", recognises)


def headings(path: Path) -> list[str]:
    """Read the headings of a table that is laid out as Earful's are. Any other file may raise any exception."""
    return _HEADINGS[path.suffix.lower()](path)


def csv_headings(path: Path) -> list[str]:
    """Read the first row of a comma-separated file, after any byte-order mark and empty lines."""
    text = _start(path).decode("utf-8-sig", "replace")
    return next(csv.reader(text.lstrip("\r\n").splitlines()), [])


def model(kind: str) -> Kind:
    """The kind of the model files, JSON or ONNX, whose description names `kind`."""

    def recognises(path: Path) -> bool:
        content = onnx_file.read_bytes(path)
        if content.lstrip().startswith(b"{"):
            return bool(json.loads(content)["kind"] == kind)
        return onnx_file.has_kind(content, kind)

    return Kind(f"a {kind}", recognises)


def _start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_START_BYTES)


#: Any page that Earful wrote. Those of 0.2.0 name no generator, and are known by their security policy.
REPORT = Kind("a report by Earful", lambda path: bool(_PAGE_MARK.search(_start(path))))


# Each function below gives a table's headings: none if the file holds nothing at all.


def _unedited_csv_headings(path: Path) -> list[str]:
    if _start(path).startswith(codecs.BOM_UTF8):  # Earful writes none, and a spreadsheet program does.
        raise ValueError("The table was edited.")
    return csv_headings(path)


def _json_headings(path: Path) -> list[str]:
    opening, _, rows = _start(path).decode(errors="replace").partition("[")
    if opening.strip():
        raise ValueError("It is no list of rows.")
    return [] if rows.strip() == "]" else list(json.JSONDecoder().raw_decode(rows.lstrip())[0].keys() or [""])


def _parquet_headings(path: Path) -> list[str]:
    from earful.support import parquet

    return parquet.column_names(path)


def _xlsx_headings(path: Path) -> list[str]:
    import openpyxl

    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(stream, read_only=True)
        first_rows = {next(sheet.values, None) for sheet in book.worksheets}
    # A spreadsheet program signs the workbooks that it saves. Earful's further sheets repeat the first one's header.
    if book.properties.lastModifiedBy or len(first_rows) > 1 or book.chartsheets:
        raise ValueError("The workbook was edited.")
    first_row = first_rows.pop()
    return [] if first_row is None else [str(cell) for cell in first_row] or [""]


_HEADINGS = {
    ".csv": _unedited_csv_headings,
    ".json": _json_headings,
    ".parquet": _parquet_headings,
    ".xlsx": _xlsx_headings,
}
