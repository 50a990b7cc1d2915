"""A study's answers as ratings, and as the table that leaves the laboratory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from earful.jury.ratings import Answer, Ratings, Scale
from earful.jury.store import SUFFIX, Store, rating_columns
from earful.jury.study import METHODS, OTHER_COLUMNS, RATING, read_study
from earful.support import outputs
from earful.support.errors import EarfulError, FileError, naming
from earful.support.sheets import plain_heading
from earful.tables.writing import write_rows

_PAIRED_COLUMNS = ("first", "second", "chosen")


def answered_store(path: Path) -> Store:
    """The store of the study file at `path`, which must hold answers."""
    store = Store.find(read_study(path))
    if not store.has_answers():
        raise FileError(
            f"{path} has no answers yet: there are none in {store.path}. Collect them with: earful jury serve {path}"
        )
    return store


def study_files(path: Path) -> list[Path]:
    """The study file and all that belongs to it. No output may replace one of these."""
    study = read_study(path)
    named = [stimulus.file for stimulus in study.stimuli] + ([study.headphones.file] if study.headphones else [])
    return [path, *study.folder.glob(f"*{SUFFIX}"), *(study.folder / file for file in named)]


def export_kind(store: Store) -> outputs.Kind:
    """How an earlier export is recognised, so that a new one may replace it."""
    optional = [*OTHER_COLUMNS, *_PAIRED_COLUMNS, RATING, *rating_columns(store.conditions())]
    return outputs.table("a study's answers", ["listener", "repeat", "trial", "answered_utc"], optional)


def write_answers(store: Store, path: Path) -> Counter[str]:
    """Write the answers as a table, a row at a time. Returns how many each listener gave."""
    counts: Counter[str] = Counter()

    def counted(rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for row in rows:
            counts[row["listener"]] += 1
            yield row

    rows = store.each_row()
    first = list(islice(rows, 1))
    types = {name: type(cell) for row in first for name, cell in row.items()}
    write_rows(counted(chain(first, rows)), path, types)
    return counts


def study_scale_names(path: Path) -> list[str]:
    """The names of the scales that were answered in the study at `path`."""
    return rating_columns(answered_store(path).conditions())


def study_ratings(
    path: Path,
    *,
    scale: tuple[float, float] | None = None,
    columns: Mapping[str, str | None] | None = None,
    where: Mapping[str, str] | None = None,
) -> Ratings:
    """The answers to the study file at `path`. The options mean what they do for the study's export."""
    store = answered_store(path)
    named = {role: name for role, name in (columns or {}).items() if name and plain_heading(name) != role}
    with naming(path):
        if others := sorted(named.keys() - {"rating"}):
            raise EarfulError(f"A study has no columns to choose from. Leave out --{others[0]}-column.")
        ratings = stored_ratings(store, named.get("rating"), where or {})
        if scale and Scale(*scale) != ratings.scale:
            raise EarfulError(f"The study's scale is {ratings.scale}, not {Scale(*scale)}. Leave out --scale.")
    source = [f"the study {path.name}", *([f"scale {named['rating']!r}"] if named else [])]
    source += [f"rows with {name} = {value}" for name, value in (where or {}).items()]
    return replace(ratings, source=", ".join(source))


def stored_ratings(store: Store, scale_name: str | None, where: Mapping[str, str]) -> Ratings:
    """The answers on one scale, from the rows of the export that meet the conditions in `where`."""
    from earful.jury.tables.scale import direction_of  # That package imports this module.

    conditions, (method, rows) = store.conditions(), store.rows()
    scale = _chosen_scale(conditions["scales"], scale_name)
    column = scale["name"] if len(conditions["scales"]) > 1 else RATING
    numbered = _matching(list(enumerate(rows, 2)), where)
    answers = [_answer(row, number, column) for number, row in numbered]
    chosen = {answer.listener for answer in answers}
    notes = []
    if unfinished := [entry.name for entry in store.listeners() if entry.name in chosen and not entry.finished]:
        notes.append(f"Not finished: {', '.join(unfinished)}.")
    if sone := conditions["equal_loudness_sone"]:
        notes.append(f"All sounds were played at an N5 of {sone:g} sone, so the ratings tell nothing of level.")
    meaning = scale.get("question", "") if scale["name"] == RATING else scale["name"]
    return Ratings(answers, METHODS[method], notes=notes, direction=direction_of(meaning))


def _chosen_scale(scales: list[dict[str, Any]], wanted: str | None) -> dict[str, Any]:
    names = ", ".join(scale["name"] for scale in scales)
    if wanted is None and len(scales) > 1:
        raise EarfulError(f"The study has the scales {names}. Name one with --rating-column.")
    for scale in scales:
        if wanted is None or plain_heading(wanted) == plain_heading(scale["name"]):
            return scale
    raise EarfulError(f"The study has no scale {wanted!r}, but {names}.")


def _matching(numbered: list[tuple[int, dict[str, Any]]], where: Mapping[str, str]) -> list[tuple[int, dict[str, Any]]]:
    for name, value in where.items():
        by_heading = {plain_heading(column): column for column in numbered[0][1]}
        if (column := by_heading.get(plain_heading(name))) is None:
            raise EarfulError(f"There is no column {name!r}; the answers have {', '.join(by_heading.values())}.")
        numbered = [(number, row) for number, row in numbered if str(row[column]).casefold() == value.casefold()]
        if not numbered:
            raise EarfulError(f"No answer has {name}={value}.")
    return numbered


def _answer(row: dict[str, Any], number: int, column: str) -> Answer:
    listener, repeat = row["listener"], str(row["repeat"])
    if "file" in row:
        return Answer(row["file"], row[column], listener, repeat, row=number)
    other = row["second"] if row["chosen"] == row["first"] else row["first"]
    return Answer(row["chosen"], listener=listener, repeat=repeat, over=other, row=number)
