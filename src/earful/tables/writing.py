"""Writes rows as CSV, JSON, Parquet or xlsx, as they come and atomically."""

import csv
import io
import json
import os
import re
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from earful.audio.scale import PathName
from earful.metrics.catalog import settings_for
from earful.stream.rows import Row, table_columns
from earful.support.atomic import replacing
from earful.support.errors import EarfulError, FileError
from earful.tables.frames import Rows, plain_rows

Types = Mapping[str, type]

_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@])")
_ROWS_PER_GROUP = 1 << 12
_ROWS_PER_SHEET = (1 << 20) - 1


def write_table(rows: Rows, path: PathName) -> None:
    """Write rows to a file, which appears whole or not at all.

    Parameters
    ----------
    rows : iterable of dict, or DataFrame
        Rows that all have the same columns, such as those of `earful.analyze`. NaN becomes an empty cell.
    path : path
        Its extension chooses the format: .csv, .json, .parquet or .xlsx.

    Returns
    -------
    None

    Examples
    --------
    >>> earful.write_table([{"sound": "fan", "annoyance": 8.5}], "results.csv")
    >>> Path("results.csv").read_text().split()
    ['sound,annoyance', 'fan,8.5']
    """
    check_format(Path(path))
    checked = _with_same_columns(plain_rows(rows))
    if Path(path).suffix.lower() in (".parquet", ".xlsx"):
        listed = list(checked)
        write_rows(listed, Path(path), _types_of(listed))
    else:
        write_rows(checked, Path(path), {})


def _with_same_columns(rows: Iterable[Row]) -> Iterator[Row]:
    """The first row sets the columns, so the cells of any other column would be lost."""
    columns: set[str] = set()
    for number, row in enumerate(rows, 1):
        if number == 1:
            columns = set(row)
        elif row.keys() != columns:
            raise EarfulError(
                f"Rows 1 and {number} differ in the column {min(row.keys() ^ columns)!r}. Give all rows the same "
                "columns, as pandas.DataFrame(rows) does."
            )
        yield row


def write_rows(rows: Iterable[Row], path: Path, types: Types) -> None:
    """Write rows of plain values as they come. Only Parquet and xlsx need the `types` of their columns."""
    write, remaining = _writer(path), iter(rows)
    first = list(islice(remaining, 1))
    with replacing(path) as draft:
        write(draft, {name: types.get(name, str) for name in (first[0] if first else types)}, chain(first, remaining))


def _types_of(rows: list[Row]) -> Types:
    """Find each column's type from its cells. Earful's own columns keep theirs where pandas has made them floats."""
    own = {column.name: column.kind for column in table_columns(settings_for("all"))}
    types = {}
    for name in rows[0] if rows else ():
        cells = [row[name] for row in rows if row[name] is not None]
        kinds = set(map(type, cells))
        if name in own and all(not isinstance(cell, str) and own[name](cell) == cell for cell in cells):
            types[name] = own[name]
        elif kinds == {int, float}:
            types[name] = float
        else:
            types[name] = kinds.pop() if len(kinds) == 1 else str
    return types


def check_format(path: Path) -> None:
    _writer(path)


def _writer(path: Path) -> Callable[[Path, Types, Iterator[Row]], None]:
    writers = {".csv": _csv, ".json": _json, ".parquet": _parquet, ".xlsx": _xlsx}
    if path.suffix.lower() not in writers:
        raise FileError(f"Cannot tell the format of {path}. End its name in {', '.join(writers)}.")
    return writers[path.suffix.lower()]


def _csv(path: Path, columns: Types, rows: Iterator[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        stream.writelines(csv_lines(list(columns), rows))


def csv_lines(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    """The text in pieces of many lines."""
    cells = chain([columns], ([_inert(row[name]) for name in columns] for row in rows))
    while group := list(islice(cells, 256)):
        csv.writer(text := io.StringIO()).writerows(group)
        yield text.getvalue()


def _inert(value: Any) -> Any:
    """A spreadsheet runs a CSV cell that starts like a formula. An apostrophe in front keeps it text.

    Where the list separator is a semicolon or tab, it also starts a cell after each of those.
    """
    return _FORMULA_START.sub("'", value) if isinstance(value, str) else value


def _json(path: Path, columns: Types, rows: Iterator[Row]) -> None:
    with path.open("w", encoding="utf-8") as stream:
        stream.write("[")
        for index, row in enumerate(rows):
            stream.write((",\n" if index else "\n") + json.dumps(row, ensure_ascii=False, allow_nan=False))
        stream.write("\n]\n")


def _parquet(path: Path, columns: Types, rows: Iterator[Row]) -> None:
    from arro3.core import Array, DataType, Field, RecordBatch, Schema

    from earful.support import parquet

    types = {str: DataType.string(), int: DataType.int64(), bool: DataType.bool(), float: DataType.float64()}
    schema = Schema([Field(name, types[kind], nullable=True) for name, kind in columns.items()])
    with parquet.writing(path, schema, _ROWS_PER_GROUP) as append:
        while group := list(islice(rows, _ROWS_PER_GROUP)):
            arrays = [
                Array([None if row[name] is None else kind(row[name]) for row in group], types[kind])
                for name, kind in columns.items()
            ]
            append(RecordBatch.from_arrays(arrays, schema=schema))


@contextmanager
def _workbook(draft: Path) -> Iterator[Any]:
    """Its sheets wait beside it until they are packed, since the system's temporary folder is often small."""
    import xlsxwriter

    with tempfile.TemporaryDirectory(".part", draft.stem, draft.parent) as folder, draft.open("wb") as stream:
        try:
            with xlsxwriter.Workbook(stream, {"constant_memory": True, "use_zip64": True, "tmpdir": folder}) as book:
                yield book
        except xlsxwriter.exceptions.FileCreateError as error:
            # Its half-written archive closes itself when it is let go. That must be now, and with room to write.
            (cause,) = error.args
            os.ftruncate(stream.fileno(), 0)
            traceback.clear_frames(cause.__traceback__)
            raise cause from None


def _xlsx(path: Path, columns: Types, rows: Iterator[Row]) -> None:
    with _workbook(path) as book:
        sheet = _add_sheet(book, "Results", columns)
        for index, row in enumerate(rows):
            page, line = divmod(index, _ROWS_PER_SHEET)
            if page and not line:
                sheet = _add_sheet(book, f"Results {page + 1}", columns)
            for place, name in enumerate(columns):
                if (value := row[name]) not in (None, ""):
                    (sheet.write_string if isinstance(value, str) else sheet.write)(line + 1, place, value)


def _add_sheet(book: Any, title: str, columns: Types) -> Any:
    """Add a sheet with the headings, and with the width and the decimals of each column."""
    sheet = book.add_worksheet(title)
    sheet.freeze_panes(1, 1)
    bold = book.add_format({"bold": True})
    decimals = {pattern: book.add_format({"num_format": pattern}) for pattern in ("0.0", "0.000")}
    for place, name in enumerate(columns):
        plain = columns[name] is not float or name == "pa_per_unit"
        style = None if plain else decimals["0.0" if name.endswith("_db") else "0.000"]
        sheet.set_column(place, place, 40 if name == "file" else max(10, len(name) + 2), style)
        sheet.write_string(0, place, name, bold)
    return sheet
