"""Bounds on the columns of `earful analyze`, read from a user's table, and the verdict on each row."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from earful.stream.metric import Column
from earful.stream.rows import Row
from earful.support.errors import FileError, naming
from earful.support.sheets import Line, plain_heading, read_table

PASS, FAIL = "pass", "fail"
COLUMNS = (
    Column("verdict", "verdict", kind=str, description="With --limits: `pass` or `fail`"),
    Column("limits_missed", "limits missed", kind=str, description="With --limits: each limit that the row missed"),
)

_HEADINGS = {
    "column": ("column", "metric", "quantity"),
    "min": ("min", "minimum", "at_least", "lower", "lower_limit", "low"),
    "max": ("max", "maximum", "at_most", "upper", "upper_limit", "high"),
    "reference": ("reference", "relative_to"),
    "channel": ("channel",),
    "note": ("note", "notes", "comment", "comments", "remark", "remarks", "description"),
}
_TRUTHS = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}
_MOST_LIMITS = 1000


@dataclass(frozen=True)
class Bound:
    """One end of what a `column` may be, in every channel or in one.

    With a `reference` recording, `value` is added to that recording's value, or is a `percent` of it that is added.
    """

    column: Column
    upper: bool
    value: float
    percent: bool = False
    reference: Path | None = None
    channel: int | None = None

    def limit(self, reference_value: float = 0.0) -> float:
        return reference_value + (abs(reference_value) * self.value / 100 if self.percent else self.value)

    def __str__(self) -> str:
        subject = self.column.name + (f" of channel {self.channel}" if self.channel else "")
        if self.column.kind is bool:
            return f"{subject} is {'false' if self.upper else 'true'}"
        amount = f"{self.value:g}"
        if self.reference:
            amount = f"that of {self.reference.name} {self.value:+g}{' %' if self.percent else ''}"
        return f"{subject} is at {'most' if self.upper else 'least'} {amount}"


def read_limits(path: Path, known: Sequence[Column]) -> list[Bound]:
    """Read a table with the headings column, min and max, and perhaps reference and channel.

    Whatever is not understood is an error, since a limit that was passed over would let a bad part through.
    """
    columns = {column.name: column for column in known if column.kind is not str}
    with naming(path):
        lines = read_table(path, _header, percentages=True)
        if not lines:
            raise FileError(
                "It holds no limits. They are a table, in CSV or xlsx, with the headings column, min and max, and "
                "rows such as: loudness_n5_sone,,12"
            )
        if len(lines) > _MOST_LIMITS:
            raise FileError(f"It has more than {_MOST_LIMITS:,} limits.")
        bounds = []
        for line in lines:
            with naming(f"Row {line.number}"):
                bounds += _bounds(line, columns, path.parent)
        return bounds


def _header(cells: list[str]) -> list[str] | None:
    roles = {spelling: role for role, spellings in _HEADINGS.items() for spelling in spellings}
    found = [roles.get(plain_heading(cell), "") for cell in cells]
    if "column" not in found or len(found) < 2:
        return None
    if unknown := [cell for cell, role in zip(cells, found, strict=True) if cell and not role]:
        raise FileError(f"The heading {unknown[0]!r} is unknown; the headings are {', '.join(_HEADINGS)}.")
    # Notes are for people, and there may be several.
    return ["" if role == "note" else role for role in found]


def _bounds(line: Line, columns: Mapping[str, Column], folder: Path) -> list[Bound]:
    name = plain_heading(line.text("column"))
    if name not in columns:
        similar = [known for known in columns if name and known.startswith(name)] or difflib.get_close_matches(
            name, columns
        )
        hint = f" Did you mean {' or '.join(similar[:3])}?" if similar else ""
        raise FileError(f"{line.text('column')!r} is no column of numbers that earful analyze gives.{hint}")
    reference = folder / line.text("reference").replace("\\", "/") if line.text("reference") else None
    channel = None
    if "channel" in line.cells:
        if not re.fullmatch(r"[1-9]\d{0,3}([.,]0+)?", line.text("channel")):
            raise FileError(f"channel is {line.text('channel')!r}. Give its number, or leave it empty for all.")
        channel = int(line.value("channel"))
    sides = [side for side in ("min", "max") if side in line.cells]
    if not sides:
        raise FileError(f"{name} has neither a min nor a max.")
    bounds = []
    for side in sides:
        value, percent = _amount(line, side, columns[name], bool(reference))
        bounds.append(Bound(columns[name], side == "max", value, percent, reference, channel))
    if len(bounds) == 2 and bounds[0].percent == bounds[1].percent and bounds[0].value > bounds[1].value:
        raise FileError(f"The min of {name} is above its max.")
    if columns[name].kind is bool:
        # "min false" and "max true" hold for any value.
        bounds = [bound for bound in bounds if bound.upper != bool(bound.value)]
        if not bounds:
            raise FileError(f"This would allow any {name}. To forbid it, write false under max.")
    return bounds


def _amount(line: Line, side: str, column: Column, relative: bool) -> tuple[float, bool]:
    """Give a cell's number, and whether it is a percentage of the reference's value."""
    text = line.text(side)
    if column.kind is bool:
        if relative or text.lower() not in _TRUTHS:
            raise FileError(f"{column.name} is true or false, and so is its {side}, without a reference.")
        return _TRUTHS[text.lower()], False
    unit = column.name.rpartition("_")[2]
    if not text.endswith("%"):
        return line.value(side, r"db ?\(?a?\)?" if unit == "db" else re.escape(unit)), False
    if unit == "percent" and not relative:
        return line.value(side, "%"), False
    if not relative:
        raise FileError(f"{side} is {text}, which needs a recording under reference.")
    if unit in ("db", "percent"):
        raise FileError(f"A percentage of {column.name} has no clear meaning. Give the difference, without %.")
    return line.value(side, "%"), True


class Judge:
    """Gives verdicts by `bounds`. `references` holds the rows of each recording that a bound is relative to."""

    def __init__(self, bounds: Sequence[Bound], references: Mapping[Path, Sequence[Row]]) -> None:
        self.bounds, self._references = bounds, references
        for bound in bounds:
            if bound.reference:
                with naming(f"The reference {bound.reference}"):
                    _check_reference(bound, references[bound.reference])

    def cells(self, row: Row) -> Row:
        """Give `verdict` and `limits_missed`. A channel that is no sound, or that has no limit, has no verdict."""
        if row.get("error") or row.get("measured_s") == 0:
            return {"verdict": FAIL, "limits_missed": "not analysed"}
        bounds = [bound for bound in self.bounds if bound.channel in (None, row["channel"])]
        if row.get("start_s") is None or not bounds:
            return {"verdict": None, "limits_missed": None}
        missed = list(dict.fromkeys(filter(None, (self._missed(bound, row) for bound in bounds))))
        if row["flags"]:
            missed.append(f"flagged {row['flags'].replace(';', ', ')}")
        return {"verdict": FAIL if missed else PASS, "limits_missed": "; ".join(missed) or None}

    def _missed(self, bound: Bound, row: Row) -> str:
        name, value = bound.column.name, row.get(bound.column.name)
        if value is None:
            reason = (row.get("tone_remark") or "no tone") if name.startswith("tone_") else ""
            return f"{name} is empty ({reason})" if reason else f"{name} is empty"
        limit = bound.limit()
        if bound.reference:
            if not (partner := matching_channel(self._references[bound.reference], row["channel"])):
                return f"{bound.reference.name} has no channel {row['channel']}"
            limit = bound.limit(partner[name])
        if value <= limit if bound.upper else value >= limit:
            return ""
        if bound.column.kind is bool:
            return f"{name} is {str(value).lower()}"
        digits = next((count for count in range(3, 17) if f"{value:.{count}g}" != f"{limit:.{count}g}"), 17)
        digits = max(digits, len(str(int(max(abs(value), abs(limit))))))  # So that 1250 is not written as 1.25e+03.
        return f"{name} {value:.{digits}g} {'>' if bound.upper else '<'} {limit:.{digits}g}"


def matching_channel(reference: Sequence[Row], channel: int) -> Row | None:
    """Choose a reference's row for a channel: that of the same number, or its only one."""
    measured = [row for row in reference if row.get("start_s") is not None]
    return measured[0] if len(measured) == 1 else next((row for row in measured if row["channel"] == channel), None)


def _check_reference(bound: Bound, rows: Sequence[Row]) -> None:
    for row in rows:
        if row.get("error"):
            raise FileError(row["error"])
        if row.get("start_s") is None or (len(rows) > 1 and bound.channel not in (None, row["channel"])):
            continue
        if row["flags"]:
            raise FileError(f"It is flagged {row['flags'].replace(';', ', ')}, so nothing can pass against it.")
        if row[bound.column.name] is None:
            raise FileError(f"Its {bound.column.name} is empty, so nothing can pass against it.")
