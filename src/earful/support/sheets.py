"""Tables as people keep them: CSV with any usual separator, or xlsx, with titles and gaps around the data."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any

from earful.support.errors import FileError, damage_in

_MOST_BYTES = 50 << 20
_MOST_ROWS = 1 << 20
_LAST_HEADER_ROW = 200
_LARGEST = 1e15
_MOST_SHARED_TEXTS = 1 << 14
_SEPARATORS = ",;\t|"
# Earful's own CSV puts an apostrophe before text that a spreadsheet would take for a formula.
_GUARDING_APOSTROPHE = re.compile(r"""(?:^|(?<=[;\t\r\n]))'(?=[\s"]*[=+\-@])""")

Cell = str | float


@dataclass(frozen=True, slots=True)
class Line:
    """A row below the header: its place, and its non-empty cells by column."""

    number: int
    cells: dict[str, Cell]
    comma_separated: bool

    def text(self, column: str) -> str:
        return _text(self.cells.get(column, ""))

    def value(self, column: str, unit: str = "") -> float:
        """A number with a decimal point or comma, and perhaps a unit that matches the pattern `unit`."""
        cell = self.cells[column]
        value = self._parsed(column, cell, unit) if isinstance(cell, str) else cell
        if abs(value) > _LARGEST:
            raise FileError(f"{column} is {value:g}, which is too large to be meant.")
        return value

    def _parsed(self, column: str, cell: str, unit: str) -> float:
        text = re.sub(rf"\s*({unit})$", "", cell, flags=re.IGNORECASE).replace("−", "-").lstrip("'")
        if self.comma_separated and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise FileError(f"{cell!r} may be {text.replace(',', '.')} or {text.replace(',', '')}. Write one of these.")
        if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text):
            raise FileError(f"{column} is {cell!r}, which is not a plain number.")
        return float(text.replace(",", "."))


#: Given a row's cells as text, names the column of each ("" for those to ignore), or None if the row is no header.
Header = Callable[[list[str]], list[str] | None]


def plain_heading(heading: str) -> str:
    """In lower case, with underscores between its words."""
    return "_".join(re.findall(r"[^\W_]+", heading.casefold()))


def header_with(required: str, column_of: Callable[[str], str | None]) -> Header:
    """A row is a header if it names `required` and another column that `column_of` knows by its plain heading."""

    def header(cells: list[str]) -> list[str] | None:
        columns = [column_of(plain_heading(cell)) or "" for cell in cells]
        return columns if required in columns and sum(map(bool, columns)) > 1 else None

    return header


def read_table(path: Path, header: Header, percentages: bool = False) -> list[Line]:
    """The rows below the first header. A repeat of the header is passed over.

    A workbook stores 10 % as 0.1. With `percentages`, such a cell is read as the text "10 %".
    """
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise FileError(f"The table is above the limit of {_MOST_BYTES >> 20} MB.")
        readings = _workbook(path, percentages) if path.suffix.lower() in (".xlsx", ".xlsm") else _separated(path)
        tables = [lines for rows, commas in readings if (lines := _lines(rows, header, commas))]
    except OSError as error:
        raise FileError(f"Cannot open the table: {error.strerror}.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise FileError("The table is neither UTF-8 text nor xlsx. Save it as 'CSV UTF-8' or as xlsx.") from error
    if len(tables) > 1:
        raise FileError("Several sheets hold such a table. Keep one.")
    return tables[0] if tables else []


def read_frame(frame: Any, header: Header) -> list[Line]:
    """The rows of a pandas DataFrame, numbered as in its CSV. An index with names or text counts as columns."""
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.rename_axis([name or "" for name in frame.index.names]).reset_index(allow_duplicates=True)
    values = frame.astype(object).where(frame.notna(), None).to_numpy()
    return _lines([[_cell(value) for value in row] for row in (frame.columns, *values)], header, commas=False)


def _separated(path: Path) -> Iterator[tuple[Iterable[list[str]], bool]]:
    content = path.read_bytes()
    content.decode("utf-8-sig")  # A wrong encoding is refused before any fault of a row.
    for separator in _SEPARATORS:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")  # StringIO would take four bytes a character.
        yield csv.reader(text, delimiter=separator, skipinitialspace=True), separator == ","


def _workbook(path: Path, percentages: bool) -> Iterator[tuple[list[list[Cell]], bool]]:
    import openpyxl

    with path.open("rb") as stream, damage_in("an xlsx workbook"):
        values, formulas = (openpyxl.load_workbook(stream, read_only=True, data_only=only) for only in (True, False))
        for sheet, written in zip(values.worksheets, formulas.worksheets, strict=True):
            rows = []
            for view in (sheet, written):
                view.reset_dimensions()  # Some programs store a wrong size.
            for row, raw in zip(map(_shown, sheet.rows) if percentages else sheet.values, written.values, strict=True):
                # A formula that was never calculated has no value; as text it is refused, and not taken for a gap.
                rows.append(
                    [_cell(formula if value is None else value) for value, formula in zip(row, raw, strict=True)]
                )
                if len(rows) > _MOST_ROWS:
                    raise FileError(f"The table has more than {_MOST_ROWS:,} rows.")
            yield rows, False


def _shown(cells: Iterable[Any]) -> list[object]:
    return [
        f"{100 * cell.value:.12g} %"
        if isinstance(cell.value, int | float) and "%" in cell.number_format
        else cell.value
        for cell in cells
    ]


def _cell(value: object) -> Cell:
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value)
    return "" if value is None else str(value)


def _text(cell: Cell) -> str:
    if not isinstance(cell, str):
        return f"{cell:.15g}"
    return _GUARDING_APOSTROPHE.sub("", cell) if "'" in cell else cell


def _lines(rows: Iterable[Iterable[Cell]], header: Header, commas: bool) -> list[Line]:
    headings: list[Cell] = []
    columns: list[str] = []
    lines = []
    stripped = lru_cache(_MOST_SHARED_TEXTS)(str.strip)  # A name that is in many rows is then held only once.
    for number, raw in enumerate(rows, 1):
        row = [stripped(cell) if isinstance(cell, str) else cell for cell in raw]
        while row and row[-1] == "":
            row.pop()
        if not row or row == headings or (str(row[0]).startswith("# ") and not any(row[1:])):
            continue
        if not columns:
            if number > _LAST_HEADER_ROW:
                break
            columns = header([_text(cell) for cell in row]) or []
            headings, named = row if columns else [], [column for column in columns if column]
            if len(set(named)) < len(named):
                raise FileError(f"Row {number} has two columns for {max(named, key=named.count)!r}.")
        elif commas and row[len(columns) :] and any(re.fullmatch(r"-?\d+,\d+", f"{a},{b}") for a, b in pairwise(row)):
            raise FileError(f"Row {number} has more cells than the header. Is a comma there a decimal comma?")
        elif cells := {column: cell for column, cell in zip(columns, row, strict=False) if column and cell != ""}:
            lines.append(Line(number, cells, commas))
    return lines
