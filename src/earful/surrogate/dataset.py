"""A labelled data set on disk: a manifest, and Parquet shards with a row per example."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from earful.metrics.annoyance import PARTS
from earful.support.errors import FileError, damage_in, naming
from earful.support.kernels import Array
from earful.surrogate.corpus import split_of

FORMAT = 1
MANIFEST = "labels.json"
SEGMENT_RATE_HZ = 16_000
PAPER_RANGE = 100  # The 2019 paper's labels end at this annoyance.
#: The means of loudness, sharpness, roughness and fluctuation strength.
PART_COLUMNS = [part.quantity.column("mean") for part in PARTS]
#: A plain second of a clip; a changed or synthetic second; several seconds at 48 kHz, labelled continuously.
KINDS = ("segment", "variant", "scene")

_ROWS_PER_GROUP = 256


@dataclass(frozen=True)
class Example:
    source: str
    category: str
    split: str
    kind: str
    lzeq_db: float
    #: (seconds, 4)
    parts: Array
    samples: Array
    pa_per_unit: float

    @property
    def pressure(self) -> Array:
        return self.samples * self.pa_per_unit


def write_shard(examples: Iterable[dict[str, Any]], path: Path) -> None:
    from arro3.core import Array as ArrowArray
    from arro3.core import DataType, Field, RecordBatch, Schema, list_array

    from earful.support import parquet

    number, numbers = DataType.float64(), DataType.list(Field("element", DataType.float64()))
    types = dict.fromkeys(("file", "source", "category", "split", "kind"), DataType.string()) | {"lzeq_db": number}
    types |= dict.fromkeys(("annoyance", *PART_COLUMNS), numbers)
    types |= {"pa_per_unit": number, "samples": DataType.binary()}
    schema = Schema([Field(name, kind) for name, kind in types.items()])

    def column(cells: list[Any], kind: DataType) -> ArrowArray:
        if kind != numbers:
            return ArrowArray(cells, kind)
        offsets = np.cumsum([0, *map(len, cells)], dtype=np.int32)
        values = np.concatenate(cells, dtype=np.float64)
        return list_array(ArrowArray.from_numpy(offsets), ArrowArray.from_numpy(values), type=numbers)

    remaining = iter(examples)
    with parquet.writing(path, schema, _ROWS_PER_GROUP, dictionaries=False) as append:
        while group := list(islice(remaining, _ROWS_PER_GROUP)):
            arrays = [column([example[name] for example in group], kind) for name, kind in types.items()]
            append(RecordBatch.from_arrays(arrays, schema=schema))


def read_examples(
    folders: Sequence[Path], splits: Collection[str], kinds: Collection[str] = KINDS, by_segment: bool = False
) -> Iterator[Example]:
    """Read the examples of some splits.

    With `by_segment` the splits are of segments, as in the 2019 paper, so one recording can be in several. Labels that
    were split by recordings are then dealt anew, example by example. Labels that are for testing only stay so.
    """
    for folder in folders:
        purpose = made_for(folder)
        if purpose == "segments" and not by_segment:
            raise FileError(
                f"{folder} was labelled with --split segments, so its splits share recordings. It serves only a model "
                "that is trained with --split segments."
            )
        deals_anew = by_segment and purpose == "recordings"
        for name in _manifest(folder)["shards"]:
            with naming(folder / name), damage_in("a shard of labels"):
                rows = _rows_of_shard(folder / name, None if deals_anew else splits)
            for place, row in enumerate(rows):
                split = split_of(f"{row['file']} {place}") if deals_anew else row["split"]
                if split in splits and row["kind"] in kinds:
                    parts = np.array([row[part] for part in PART_COLUMNS]).T
                    about = row["source"], row["category"], split, row["kind"], row["lzeq_db"]
                    yield Example(*about, parts, np.frombuffer(row["samples"], "<i2"), row["pa_per_unit"])


def made_for(folder: Path) -> Literal["recordings", "segments", "testing"]:
    """Tell whether the labels were split by recordings or by segments, or are for testing only."""
    recipe = _manifest(folder)["recipe"]
    if recipe["test_only"]:
        return "testing"
    return "segments" if recipe.get("by_segment") else "recordings"


def _rows_of_shard(path: Path, splits: Collection[str] | None) -> list[dict[str, Any]]:
    """Read a shard, unless it belongs to none of the `splits`. All its rows have the same split."""
    from earful.support import parquet

    if splits is not None:
        first = next(parquet.read_batches(path, 1), None)
        if first is None or first["split"][0].as_py() not in splits:
            return []
    rows = []
    for batch in parquet.read_batches(path, _ROWS_PER_GROUP):
        for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            rows.append(dict(zip(batch.column_names, cells, strict=True)))
    return rows


def _manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise FileError(f"{folder} holds no finished labels. Make them, or resume, with earful surrogate label.")
    with naming(folder / MANIFEST), damage_in("a manifest of labels"):
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_text("ascii"))
        if manifest["format"] > FORMAT:
            raise FileError(f"These labels are from a newer Earful ({manifest['version']}). Upgrade to use them.")
    return manifest
