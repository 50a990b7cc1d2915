"""From a table, a folder of tables or a DataFrame to ratings."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from earful.jury.export import study_ratings
from earful.jury.ratings import Answer, Ratings, Scale
from earful.jury.tables.exports import tidy_export
from earful.jury.tables.layouts import Reading
from earful.jury.tables.scale import direction_of, scale_of_answers, scale_of_means
from earful.jury.tables.sheet import Sheet, is_sound_file, read_sheet
from earful.support.errors import FileError, naming
from earful.support.words import listed, name_key

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_NO_RATINGS = (
    "Found no ratings. The table needs the columns file and rating, or file and a column per listener, "
    "or listener and a column per sound, or first, second and chosen. Options name other headings."
)
# Without a column of listeners, rows that repeat a sound are answers and not slips if they are this share, or so many.
_LEAST_ANONYMOUS_SHARE, _MANY_ANONYMOUS = 0.25, 50


def read_ratings(
    path: Any,
    *,
    scale: tuple[float, float] | None = None,
    columns: Mapping[str, str | None] | None = None,
    where: Mapping[str, str] | None = None,
    drop_invalid: bool = False,
    include: Iterable[str] = (),
) -> Ratings:
    """Read a listening test's ratings.

    Parameters
    ----------
    path : path or pandas.DataFrame
        A table in CSV or xlsx, a folder with a table for each listener, or a study file. A table is long, wide,
        of means or of pairs, or an export of webMUSHRA, jsPsych, PsychoPy, Qualtrics or Google Forms.
    scale : (float, float), optional
        The ends of the scale. Without it they are found from the ratings, or asked for in an error.
    columns : dict, optional
        The headings of "file", "rating", "listener", "repeat" and "group", where they are not the usual ones.
    where : dict, optional
        Only rows that have these values under these headings are read.
    drop_invalid : bool
        A value off the scale and a duplicate are errors that name their rows. This turns them into notes.
    include : list of str
        Columns or rows to read as listeners or sounds, although they look like an index, a measurement or a summary.

    Returns
    -------
    Ratings
        The answers and their scale, for `check`. Its `notes` say what was assumed and what was left out.

    Examples
    --------
    >>> import earful, pandas
    >>> table = pandas.DataFrame({"file": ["fan", "drill"], "Ann": [2, 5], "Bo": [1, 4], "LAeq": [48.2, 71.5]})
    >>> ratings = earful.jury.read_ratings(table)
    >>> ratings.listeners, str(ratings.scale)
    (['Ann', 'Bo'], '1 to 5')
    """
    is_frame = not isinstance(path, str | os.PathLike)
    if not is_frame and (path := Path(path)).suffix.lower() == ".toml":
        return study_ratings(path, scale=scale, columns=columns, where=where)
    named = {role: name for role, name in (columns or {}).items() if name}
    reading = Reading(Scale(*scale) if scale else None, {name_key(name) for name in include})
    with naming("The DataFrame" if is_frame else path):
        sheets, notes = _read_into(reading, path, named, {name: str(value) for name, value in (where or {}).items()})
        if not reading.answers and not reading.faults:
            raise FileError(_NO_RATINGS)
        if reading.blanks:
            notes.append(f"{len(reading.blanks):,} answers are blank, the first in {reading.blanks[0]}.")
        spelling = _one_spelling(reading.answers)
        _respell(reading.answers, spelling)
        _number_repeats(reading.answers, sheets[0], notes)
        answers = _without_duplicates(reading.answers, reading.faults)
        used = _scale(reading, sheets, answers, notes)
        off = [answer for answer in answers if _is_off(answer, used)]
        faults = reading.faults + [f"{a.place}: {a.rating:g} is off the scale of {used}" for a in off]
        if faults and not (drop_invalid and len(off) < len(answers)):
            raise FileError(f"{listed(faults, '; ')}. Mend these, state --scale, or use --drop-invalid.")
        groups = _groups([(spelling[sound], group) for sound, group in reading.groups], notes)
    question = sheets[0].question
    source = ["a DataFrame" if is_frame else path.name or str(path)]
    source += [f"{'question' if sheets[0].sounds else 'column'} {question!r}"] if question else []
    source += [f"rows with {name} = {value}" for name, value in (where or {}).items()]
    return Ratings(
        [answer for answer in answers if not _is_off(answer, used)],
        used,
        groups,
        notes + ([f"Left out {listed(faults, '; ')}."] if faults else []),
        simulated=all("simulated" in answer.listener for answer in answers),
        source=", ".join(source),
        direction="rising" if reading.has_words else direction_of(question),
    )


def _read_into(
    reading: Reading, source: Any, named: Mapping[str, str], where: Mapping[str, str]
) -> tuple[list[Sheet], list[str]]:
    """Adds the answers of the table, or of each in a folder. Returns the sheets that had rows, and their notes."""
    is_folder = isinstance(source, Path) and source.is_dir()
    tables = sorted(p for p in source.glob("[!.~]*") if p.suffix.lower() in _TABLE_SUFFIXES) if is_folder else [source]
    sheets, empty = [], []
    for table in tables:
        with naming(table.name) if is_folder else nullcontext():
            sheet = read_sheet(table, named)
            filtered = _prepare(sheet, where, is_folder) if sheet else []
            if sheet and sheet.lines:
                reading.add(sheet, filtered, table.name if is_folder else "")
                sheet.lines = []  # A wide table still has them.
                sheets.append(sheet)
            elif is_folder:
                empty.append(table.name)
    notes = list(dict.fromkeys(note for sheet in sheets for note in sheet.notes))
    return sheets, notes + ([f"These files have no ratings: {listed(empty)}."] if empty else [])


def _prepare(sheet: Sheet, where: Mapping[str, str], one_of_several: bool) -> list[str]:
    """Brings the sheet into a plain layout, and keeps the rows that are wanted. Returns the headings of `where`."""
    for role, name in sheet.named.items():
        if role != "rating" or sheet.program not in ("jsPsych", "Qualtrics", "Google Forms"):  # These have questions.
            sheet.require(name)
    tidy_export(sheet)
    filtered = [sheet.require(name) for name in where]
    for heading, value in zip(filtered, where.values(), strict=True):
        wanted = [line for line in sheet.lines if name_key(line.text(heading)) == name_key(value)]
        if not wanted and not one_of_several:
            values = sorted({line.text(heading) for line in sheet.lines})
            raise FileError(f"No row has {value!r} under {heading!r}; there are {listed(values)}.")
        sheet.lines = wanted
    is_long = sheet.roles.keys() >= {"file", "rating"} or "chosen" in sheet.roles
    if one_of_several and is_long and "listener" not in sheet.roles:
        sheet.set_role("listener", [Path(sheet.name).stem] * len(sheet.lines))
    if sheet.roles.keys() >= {"scale_low", "scale_high"}:
        low, high = sheet.roles["scale_low"], sheet.roles["scale_high"]
        stated = {Scale(line.value(low), line.value(high)) for line in sheet.lines if {low, high} <= line.cells.keys()}
        if len(stated) > 1:
            raise FileError(f"The rows state several scales: {listed(sorted(map(str, stated)))}.")
        sheet.scale = next(iter(stated), None)
    return filtered


def _scale(reading: Reading, sheets: list[Sheet], answers: list[Answer], notes: list[str]) -> Scale:
    stated = {scale for scale in (reading.scale, *(sheet.scale for sheet in sheets)) if scale}
    if len(stated) > 1:
        raise FileError(f"The scale is stated as {' and as '.join(sorted(map(str, stated)))}. Leave --scale out.")
    if answers and answers[0].over:
        return Scale(0, 100)
    if stated:
        return stated.pop()
    if reading.has_words or not answers:
        return Scale(1, 5)
    ratings = np.array([answer.rating for answer in answers])
    are_means = not answers[0].listener and len({answer.sound for answer in answers}) == len(answers)
    scale = scale_of_means(ratings) if are_means else scale_of_answers(ratings)
    notes.append(f"The scale is taken to be {scale}; --scale states another.")
    return scale


def _is_off(answer: Answer, scale: Scale) -> bool:
    return answer.rating < scale.low or answer.rating > scale.high


def _one_spelling(answers: list[Answer]) -> dict[str, str]:
    """Names that differ in case or accents' form, or lack the extension, are one sound. Two extensions are two."""

    def stem(name: str) -> str:
        key = name_key(name).replace("\\", "/")
        return key.rpartition(".")[0] if is_sound_file(key) else key

    names = dict.fromkeys(name for answer in answers for name in (answer.sound, answer.over))
    spellings: dict[str, dict[str, str]] = {}
    for name in names:
        spellings.setdefault(stem(name), {}).setdefault(name_key(name), name)

    def spelt(name: str) -> str:
        known = spellings[stem(name)]
        with_extension = [spelling for spelling in known.values() if is_sound_file(spelling)]
        return with_extension[0] if len(with_extension) == 1 else known[name_key(name)]

    return {name: spelt(name) for name in names}


def _respell(answers: list[Answer], sounds: Mapping[str, str]) -> None:
    """Give each sound and each listener one spelling, in place."""
    first: dict[str, str] = {}
    listeners = {name: first.setdefault(name_key(name), name) for name in dict.fromkeys(a.listener for a in answers)}
    if all(name == spelling for names in (sounds, listeners) for name, spelling in names.items()):
        return
    for place, a in enumerate(answers):
        answers[place] = replace(a, sound=sounds[a.sound], over=sounds[a.over], listener=listeners[a.listener])


def _number_repeats(answers: list[Answer], sheet: Sheet, notes: list[str]) -> None:
    """Where several answers for a sound are the rule, they are repeats or anonymous answers, and not duplicates.

    They are numbered in place, so that no answer is held twice.
    """
    if any(answer.repeat for answer in answers):
        return
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for answer in answers:
        if not answer.over:
            seen[answer.listener][answer.sound] += 1
    if not (counts := [count for by_sound in seen.values() for count in by_sound.values()]):
        return
    if answers[0].listener and np.mean([count > 1 for count in counts]) >= 0.8:
        notes.append(
            "There is no repeat column; a listener's answers for a sound are taken as repeats, in their order."
        )
    elif not answers[0].listener and "mean" not in sheet.question.lower() and "sd" not in sheet.roles:
        if len(answers) - len(counts) < min(_LEAST_ANONYMOUS_SHARE * len(answers), _MANY_ANONYMOUS):
            return
        notes.append("No column names the listeners, so each row counts as one listener's answer.")
    else:
        return
    seen.clear()
    for place, answer in enumerate(answers):
        by_sound = seen[answer.listener]
        by_sound[answer.sound] += 1
        answers[place] = replace(answer, repeat=sys.intern(str(by_sound[answer.sound])))


def _without_duplicates(answers: list[Answer], faults: list[str]) -> list[Answer]:
    """A pair may well be judged twice, once in each order, so choices have no duplicates."""
    first: dict[tuple[str, str], dict[str, Answer]] = defaultdict(dict)
    kept = []
    for answer in answers:
        earlier = answer if answer.over else first[answer.listener, answer.repeat].setdefault(answer.sound, answer)
        if earlier is answer:
            kept.append(answer)
        else:
            by = f" by {answer.listener}" if answer.listener else ", and no column tells listeners apart"
            faults.append(f"{answer.place}: a duplicate of {earlier.place}, for {answer.sound}{by}")
    return kept


def _groups(of_rows: list[tuple[str, str]], notes: list[str]) -> dict[str, str]:
    """Each sound's group: the one that most of its rows give."""
    given: dict[str, Counter[str]] = {}
    for sound, group in of_rows:
        given.setdefault(sound, Counter())[group] += 1
    split = [sound for sound, groups in given.items() if len(groups) > 1]
    if len(split) > len(given) / 20:
        raise FileError(
            f"{split[0]} is in the groups {listed(list(given[split[0]]))}. "
            "A group holds sounds from one recording; rename a column that groups listeners."
        )
    if split:
        notes.append(f"These sounds are in several groups, and count in that of most of their rows: {listed(split)}.")
    return {sound: groups.most_common(1)[0][0] for sound, groups in given.items()}
