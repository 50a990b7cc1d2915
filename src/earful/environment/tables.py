"""Reads rows of seconds as batches of arrays: from `earful analyze --every 1`, or from a collector's readings.csv."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from earful.audio.clock import valid_time
from earful.environment.seconds import FAST_SAMPLES, MEASURED, SAMPLES_PER_SECOND, Columns
from earful.environment.site import Site
from earful.stream.rows import Row
from earful.support.errors import FileError, damage_in, naming
from earful.support.outputs import csv_headings
from earful.support.sheets import header_with, read_table

SUFFIXES = (".csv", ".parquet", ".xlsx", ".json")
_TEXTS = ("time", "flags", "node", "error", "engine")
_NUMBERS = ("channel", "duration_s", "measured_s", *(name for name in MEASURED if name != FAST_SAMPLES))
_REQUIRED = ("time", "duration_s", "laeq_db")
_WRONG_TABLE = "It needs the columns time, duration_s and laeq_db, as earful analyze --every 1 writes them."
_NO_TIME = (
    "A row has a level but no time, since its recording states no start. Analyse that again with --start-time or "
    "--time-format."
)
_ROWS_AT_ONCE, _ARROW_ROWS = 1024, 1 << 17  # A row that is a dict takes 7 kB.
# A table below this size is read cell by cell, which copes with whatever a spreadsheet has made of it.
_SMALL_BYTES, _MOST_JSON_BYTES = 1 << 20, 200 << 20
_SHORTEST_SECOND_S, _MOST_SHORT_ROWS = 0.9, 100


class TableReader:
    """Reads the rows of one `node`. If none is named, the tables must not hold several."""

    def __init__(self, site: Site, node: str | None = None) -> None:
        self._site, self._node = site, node
        self.nodes: set[str] = set()
        self.failed_rows = 0

    def read(self, path: Path) -> Iterator[Columns]:
        with naming(path):
            if not path.is_file():
                raise FileError("There is no such file.")
            with damage_in("a table of seconds"):
                yield from self._read(path, path.suffix.lower())

    def _read(self, path: Path, suffix: str) -> Iterator[Columns]:
        if suffix == ".json":
            if path.stat().st_size > _MOST_JSON_BYTES:
                raise FileError(f"A JSON table is read up to {_MOST_JSON_BYTES >> 20} MB. Write Parquet or CSV.")
            yield from self.of_rows(json.loads(path.read_text("utf-8-sig")))
        elif suffix == ".parquet" or (suffix == ".csv" and path.stat().st_size > _SMALL_BYTES and _is_plain(path)):
            yield from map(self._of_arrow, _arrow_batches(path))
        else:
            yield from self.of_rows(_spreadsheet_rows(path))

    def of_rows(self, rows: Iterable[Mapping[str, Any]]) -> Iterator[Columns]:
        """Read rows as `earful.analyze` gives them."""
        remaining = iter(rows)
        while group := list(islice(remaining, _ROWS_AT_ONCE)):
            if not any(row.keys() >= set(_REQUIRED) or row.get("error") for row in group):
                raise FileError(_WRONG_TABLE)
            self.failed_rows += sum(bool(row.get("error")) for row in group)
            self._note_nodes({row["node"] for row in group if row.get("node")})
            group = [
                row for row in group if row.get("duration_s") and self._node in (None, row.get("node", self._node))
            ]
            batch = {name: np.array([row.get(name) for row in group], float) for name in _NUMBERS}
            if group and FAST_SAMPLES in group[0]:
                batch[FAST_SAMPLES] = np.array(
                    [row[FAST_SAMPLES] or [None] * SAMPLES_PER_SECOND for row in group], float
                )
            batch["engine"] = np.array([row.get("engine") for row in group], object)
            batch["time_s"] = np.array([self._seconds(row.get("time")) for row in group])
            yield self._finished(batch | {"flags": np.array([row.get("flags") or "" for row in group], object)})

    def _seconds(self, time: str | datetime | None) -> float:
        if not time:
            raise FileError(_NO_TIME)
        return self._site.seconds(time if isinstance(time, datetime) else valid_time("A row's time", time))

    def _of_arrow(self, table: Any) -> Columns:
        if not set(table.column_names) >= set(_REQUIRED):
            raise FileError(_WRONG_TABLE)
        nodes, node_places = _texts(table, "node")
        self._note_nodes(set(filter(None, nodes)))
        if self._node and "node" in table.column_names:
            table = _rows_where(table, (nodes == self._node)[node_places])
        if table["duration_s"].null_count:
            errors, _ = _texts(table, "error")
            self.failed_rows += table["duration_s"].null_count if any(errors) else 0
            table = _rows_where(table, ~np.isnan(_numbers(table["duration_s"])))
        batch = {name: _numbers(table[name]) for name in _NUMBERS if name in table.column_names}
        engines, _ = _texts(table, "engine")
        flags, flag_places = _texts(table, "flags")
        batch["engine"] = engines[engines != ""]
        batch["flags"] = flags[flag_places]
        return self._finished(batch | {"time_s": self._arrow_seconds(table["time"])})

    def _arrow_seconds(self, times: Any) -> Any:
        """Arrow reads all times like the first. That one, and each other offset, is shown to the site's clock."""
        from arro3.core import DataType

        if not len(times):
            return np.empty(0)
        texts = times.cast(DataType.string())
        first_s = self._seconds(first := texts[0].as_py())
        has_offset = bool(valid_time("A row's time", first).tzinfo)
        # A time states its offset if it is the same instant in whatever zone it is read.
        times_s, elsewhere_s = _seconds_in(texts, "+00:00"), _seconds_in(texts, "+01:00")
        if np.isnan(times_s).any() or np.any((times_s == elsewhere_s) != has_offset):
            # Some time is missing or is written otherwise. Find out which.
            return np.array([self._seconds(text) for text in texts.to_pylist()])
        if has_offset and not self._site.clock.zone and not first.endswith("Z"):
            offset = first[-5:]
            if other := next((text for text in texts.to_pylist() if not text.endswith(offset)), None):
                self._seconds(other)
        return times_s if has_offset else times_s + (first_s - times_s[0])

    def _note_nodes(self, nodes: set[str]) -> None:
        self.nodes |= nodes
        if not self._node and len(self.nodes) > 1:
            raise FileError(
                f"It holds several nodes, such as {' and '.join(sorted(self.nodes)[:2])}. Name one with --node."
            )

    def _finished(self, batch: Columns) -> Columns:
        duration_s = batch["duration_s"]
        if len(duration_s) > _MOST_SHORT_ROWS and duration_s.max() < _SHORTEST_SECOND_S:
            raise FileError("Its rows are shorter than a second. Write it with --every 1.")
        if "measured_s" in batch:
            batch["duration_s"] = np.where(batch["measured_s"] > 0, batch["measured_s"], duration_s)
        channel = np.nan_to_num(batch.get("channel", np.ones(len(duration_s))), nan=1)
        return batch | {"channel": channel.astype(int)}


def _is_plain(path: Path) -> bool:
    """Tell whether a CSV file starts with the headings as Earful writes them."""
    return set(csv_headings(path)) >= set(_REQUIRED)


def _arrow_batches(path: Path) -> Iterator[Any]:
    from arro3.core import DataType, Field, Schema
    from arro3.io import read_csv

    from earful.support import parquet

    if path.suffix.lower() == ".parquet":
        batches = parquet.read_batches(path, _ARROW_ROWS)
    else:
        number, text = DataType.float64(), DataType.string()
        schema = Schema([Field(name, number if name in _NUMBERS else text) for name in csv_headings(path)])
        batches = read_csv(path, schema, has_header=True, batch_size=_ARROW_ROWS)
    for batch in batches:
        yield batch.select([name for name in batch.column_names if name in (*_TEXTS, *_NUMBERS)])


def _rows_where(table: Any, wanted: Any) -> Any:
    from arro3.core import Array

    return table.take(Array.from_numpy(np.flatnonzero(wanted)))


def _filled(column: Any, empty: float) -> Any:
    """Turn an Arrow column of numbers into an array, with the value `empty` in its empty cells."""
    from arro3 import compute

    if not column.null_count:
        return column.to_numpy()
    present = compute.is_not_null(column)
    values = np.full(len(column), empty)
    values[present.to_numpy()] = compute.filter(column, present).to_numpy()
    return values


def _numbers(column: Any) -> Any:
    from arro3.core import DataType

    numbers = column.cast(DataType.float64())
    if numbers.null_count > column.null_count and not DataType.is_null(column.type):
        raise FileError(f"The column {column.field.name} holds text where numbers belong.")
    return _filled(numbers, np.nan)


def _texts(table: Any, name: str) -> tuple[Any, Any]:
    """Give a column's distinct texts, and each row's place among them. An empty cell or missing column reads as ""."""
    from arro3 import compute
    from arro3.core import DataType, dictionary_dictionary, dictionary_indices

    if name not in table.column_names:
        return np.array([""], object), np.zeros(table.num_rows, int)
    encoded = compute.dictionary_encode(table[name].cast(DataType.string()))
    distinct = dictionary_dictionary(encoded).to_pylist()
    return np.array([*distinct, ""], object), _filled(dictionary_indices(encoded), len(distinct))


def _seconds_in(texts: Any, zone: str) -> Any:
    """Read times as seconds since 1970, taking those with no offset to be in `zone`. Any other text gives NaN."""
    from arro3.core import DataType

    microseconds = texts.cast(DataType.timestamp("us", tz=zone)).cast(DataType.int64())
    return _filled(microseconds, np.nan) / 1e6


def _spreadsheet_rows(path: Path) -> Iterator[Row]:
    known = {*_TEXTS, *_NUMBERS}
    if not (lines := read_table(path, header_with("laeq_db", lambda heading: heading if heading in known else None))):
        raise FileError(_WRONG_TABLE)
    for line in lines:
        with naming(f"Row {line.number}"):
            row: Row = {name: line.text(name) if name in _TEXTS else line.value(name) for name in line.cells}
            if row.get("time"):
                row["time"] = valid_time("The time", row["time"])
        yield {"time": None, "laeq_db": None} | row
