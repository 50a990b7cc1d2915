"""Sounds that are known only by a table of their features: one that `analyze` wrote, or another program's."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from earful.jury.tables.sheet import HEADINGS, heading_key, is_blank
from earful.metrics.annoyance import annoyance_from
from earful.rating.features import Sound
from earful.rating.terms import ANNOYANCE, ANNOYANCE_PARTS, KNOWN, LEVEL, SAME_IN_BOTH_EARS, mean_of_ears
from earful.stream.rows import Row
from earful.support.errors import EarfulError, FileError, naming
from earful.support.sheets import Line, read_table
from earful.support.words import listed
from earful.tables.frames import Rows, plain_rows

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_OF_ANALYZE = ("channel", "flags", "error", "annoyance_statistic")
# The flags of a row of `analyze` whose channel holds no sound.
_NO_SOUND = {"skipped", "no_sound"}


def read_feature_rows(path: Path, key: str | None, columns: Sequence[str], headings: Mapping[str, str]) -> list[Row]:
    """The rows of a CSV or xlsx file, each with its "file" and with the `columns` that the table has.

    `key` is the heading of the sounds' names, if it is no usual one. `headings` are the table's for some columns.
    """
    wanted = {name: headings.get(name, name) for name in (*columns, LEVEL, ANNOYANCE, *ANNOYANCE_PARTS, *headings)}
    present: list[str] = []

    def header(cells: list[str]) -> list[str] | None:
        keys = [heading_key(cell) for cell in cells]
        file = next(
            (name for name in [*filter(None, [key]), *HEADINGS["file"].split()] if heading_key(name) in keys), None
        )
        roles = {heading_key(heading): name for name, heading in wanted.items()}
        if file is None or not roles.keys() & keys:
            return None
        roles |= {heading_key(name): name for name in _OF_ANALYZE} | {heading_key(file): "file"}
        present[:] = [roles[key] for key in keys if key in roles]
        return [roles.get(key, "") for key in keys]

    with naming(path):
        if not (lines := read_table(path, header)):
            raise FileError(
                f"Found no features. The table needs the column {key or 'file'}, and some of "
                f"{listed(list(dict.fromkeys(wanted.values())))}. --features NAME=HEADING names other headings."
            )
        return [_row(line, present) for line in lines if line.text("file")]


def _row(line: Line, columns: Iterable[str]) -> Row:
    with naming(f"row {line.number}"):
        return {
            name: line.text(name)
            if name in ("file", *_OF_ANALYZE)
            else None
            if is_blank(line, name)
            else line.value(name)
            for name in columns
        }


def rows_by_sound(rows: Rows, headings: Mapping[str, str]) -> dict[Any, list[Row]]:
    """Rows with the same "file" belong to one sound. Without that column, each row is a sound."""
    by_sound = defaultdict(list)
    for place, row in enumerate(plain_rows(rows), 1):
        row |= {name: row[heading] for name, heading in headings.items() if heading in row}
        by_sound[row.get("file", f"row {place}")].append(row)
    return dict(by_sound)


def has_column(row: Row, column: str) -> bool:
    return column in row or (column == ANNOYANCE and row.keys() >= set(ANNOYANCE_PARTS))


def sound_of_rows(rows: Sequence[Row], columns: Sequence[str]) -> Sound:
    """The mean of a sound's rows, such as those of its two ears. Level and annoyance are added, if they are there."""
    flags = [str(row.get("flags") or "").split(";") for row in rows]
    heard = [(row, raised) for row, raised in zip(rows, flags, strict=True) if not _NO_SOUND.intersection(raised)]
    if error := next((row["error"] for row, _ in heard if row.get("error")), None if heard else "It holds no sound."):
        raise EarfulError(str(error))
    if "channel" in rows[0] and (len(heard) > 2 or len({row["channel"] for row, _ in heard}) < len(heard)):
        raise EarfulError(f"It has {len(heard)} rows. Analyse one channel or two ears, without --every.")
    if any(row.get("annoyance_statistic") == "mean" for row in rows):
        raise EarfulError("Its annoyance is that of the means. Analyse without --every and --statistic.")
    ears = [_with_annoyance(row) for row, _ in heard]
    if len(ears) > 1 and (absent := [c for c in columns if c in SAME_IN_BOTH_EARS and c not in ears[0]]):
        raise EarfulError(f"It has no {absent[0]}. Add interaural to --metrics.")
    yardsticks = [column for column in (LEVEL, ANNOYANCE) if all(row.get(column) is not None for row in ears)]
    silent = any("silent" in raised for raised in flags)
    if LEVEL in columns and LEVEL not in yardsticks and not silent:
        raise EarfulError(f"It has no value for {LEVEL}.")
    values = mean_of_ears(ears, [*columns, *yardsticks])
    if negative := [c for c, value in values.items() if value < 0 and c in KNOWN and KNOWN[c].offset is not None]:
        raise EarfulError(f"Its {negative[0]} is negative.")
    return Sound(values, tuple(dict.fromkeys(flag for _, raised in heard for flag in raised if flag)), len(ears))


def _with_annoyance(row: Row) -> Row:
    parts = [row.get(part) for part in ANNOYANCE_PARTS]
    if row.get(ANNOYANCE) is None and all(isinstance(part, int | float) for part in parts):
        loudness, sharpness, roughness, fluctuation = (row[part] for part in ANNOYANCE_PARTS)
        return row | {ANNOYANCE: float(annoyance_from(loudness, sharpness, roughness, fluctuation))}
    return row
