"""The answers in a sheet of one of the plain layouts: long, means, wide or paired."""

import math
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from earful.jury.ratings import Answer, Scale
from earful.jury.tables import extras
from earful.jury.tables.sheet import Sheet, ask_for, icben_word, is_blank, rating_in, rating_or_nan
from earful.support.errors import FileError
from earful.support.kernels import Array
from earful.support.sheets import Line, plain_heading
from earful.support.words import listed, name_key

# Headings of a column that may tell a listener's answers for one sound apart without making them different things.
_ORDER_WORDS = ("block", "session", "run", "trial", "order", "time", "date", "day", "rep")
# How a choice may name the first or the second sound of its pair.
_SIDES = {"a": 0, "1": 0, "first": 0, "b": 1, "2": 1, "second": 1}


@dataclass
class Reading:
    """What was read so far, from one sheet or several."""

    #: The scale that the user stated.
    scale: Scale | None
    #: The keys of the names that are listeners or sounds, whatever they look like.
    keep: Collection[str]
    answers: list[Answer] = field(default_factory=list)
    #: What is wrong with each row that gave no answer.
    faults: list[str] = field(default_factory=list)
    #: Each sound with the group of one of its rows.
    groups: list[tuple[str, str]] = field(default_factory=list)
    blanks: list[str] = field(default_factory=list)
    has_words: bool = False
    #: Whether the present sheet's choices name the sides of their pairs, and not the sounds.
    chooses_sides: bool = False

    def add(self, sheet: Sheet, filtered: Collection[str], table: str) -> None:
        """`filtered` are the headings that chose the rows. `table` goes before the row's number in messages."""
        prefix = f"{table}, " if table else ""
        for line, column, sound, listener in self._cells(sheet, filtered):
            if is_blank(line, column):
                self.blanks.append(f"{prefix}row {line.number}")
                continue
            try:
                if "listener" in sheet.roles and not listener:
                    raise FileError("it names no listener")
                self.answers.append(self._answer(sheet, line, column, sound, listener, table))
            except FileError as error:
                self.faults.append(f"{prefix}row {line.number}: {str(error).rstrip('.')}")
                continue
            if "file" in sheet.roles and (group := sheet.text(line, "group")):
                self.groups.append((sound, group))

    def _answer(self, sheet: Sheet, line: Line, column: str, sound: str, listener: str, table: str) -> Answer:
        repeat = sheet.text(line, "repeat")
        if "chosen" in sheet.roles:
            first, second, chosen = (sheet.text(line, role) for role in ("first", "second", "chosen"))
            by_side = {word: (first, second)[side] for word, side in _SIDES.items()}
            by_name = {name_key(first): first, name_key(second): second}
            winners = by_name | by_side if self.chooses_sides else by_side | by_name
            winner = winners.get(name_key(chosen))
            if not (winner and first and second) or first == second:
                raise FileError(f"{chosen!r} is not one of two sounds, {first!r} and {second!r}")
            loser = second if winner == first else first
            return Answer(winner, listener=listener, repeat=repeat, over=loser, row=line.number, table=table)
        if not sound:
            raise FileError("it names no file")
        self.has_words = self.has_words or icben_word(line.text(column)) is not None
        sd, listeners = (
            line.value(sheet.roles[role]) if role in sheet.roles and not is_blank(line, sheet.roles[role]) else math.nan
            for role in ("sd", "listeners")
        )
        return Answer(sound, rating_in(line, column), listener, repeat, "", sd, listeners, line.number, table)

    def _cells(self, sheet: Sheet, filtered: Collection[str]) -> Iterator[tuple[Line, str, str, str]]:
        """Each cell that should hold an answer: its line, its column, its sound and its listener."""
        if sheet.roles.keys() >= {"first", "second", "chosen"}:
            _keep_roles(sheet, "first", "second", "chosen", "listener", "repeat")
            sheet.question = sheet.roles["chosen"]
            self.chooses_sides = _chooses_sides(sheet)
            return ((line, sheet.question, "", sheet.text(line, "listener")) for line in sheet.take_lines())
        if sheet.roles.keys() >= {"file", "rating"} and not self._is_wide_with_a_mean(sheet, filtered):
            return self._long(sheet, filtered)
        if sheet.roles.keys() >= {"file", "listener"} or (sheet.sounds is None and "rating" in sheet.named):
            role = "rating" if "file" in sheet.roles else "file"
            others = [heading for heading in sheet.headings if heading not in sheet.roles.values()]
            raise ask_for("ratings" if role == "rating" else "sounds", f"--{role}-column", others)
        return self._wide(sheet, filtered) if sheet.roles.keys() & {"file", "listener"} else iter(())

    def _long(self, sheet: Sheet, filtered: Collection[str]) -> Iterator[tuple[Line, str, str, str]]:
        of_means = () if "listener" in sheet.roles else ("sd", "listeners")
        _keep_roles(sheet, "file", "rating", "listener", "repeat", "group", *of_means)
        column = sheet.roles["rating"]
        sheet.question = sheet.question or column
        if not sheet.program and (unread := _other_headings(sheet, filtered)):
            sheet.notes.append(f"Columns not read: {listed(unread)}.")
            _refuse_conditions_as_repeats(sheet, unread)
        names = {sheet.text(line, role) for line in sheet.lines for role in ("file", "listener")}
        summaries = {name for name in names if extras.is_summary(name)}
        summaries |= {name for name in names if summaries and extras.could_be_summary(name)}
        summaries = {name for name in summaries if name_key(name) not in self.keep}
        if summaries:
            sheet.notes.append(f"Left out the rows of {listed(sorted(summaries))}, which are summaries.")
        for line in sheet.take_lines():
            sound, listener = sheet.text(line, "file"), sheet.text(line, "listener")
            if sound not in summaries and listener not in summaries:
                yield line, column, sound, listener

    def _is_wide_with_a_mean(self, sheet: Sheet, filtered: Collection[str]) -> bool:
        """Whether the column that looks like the ratings is only the mean of listeners' columns beside it."""
        if "listener" in sheet.roles or "rating" in sheet.named or not extras.is_summary(sheet.roles["rating"]):
            return False
        others = _other_headings(sheet, filtered)
        values = _values(sheet.lines, others)
        listeners = np.delete(values, list(extras.extras_among(others, values, False, self.scale)), axis=1)
        if listeners.shape[1] < 2:
            return False
        stated = _values(sheet.lines, [sheet.roles["rating"]])[:, 0]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Rows without values.
            # Not exactly: the mean may be rounded, or lack a listener.
            apart = np.nanmedian(abs(stated - np.nanmean(listeners, axis=1)))
            return bool(apart <= 0.1 * (np.nanmax(stated) - np.nanmin(stated)))

    def _wide(self, sheet: Sheet, filtered: Collection[str]) -> Iterator[tuple[Line, str, str, str]]:
        key = "file" if "file" in sheet.roles else "listener"
        sounds_across = key == "listener"
        _keep_roles(sheet, key, "repeat", "group")
        others = _other_headings(sheet, filtered)
        if sheet.repeated in others and not sheet.program:
            raise FileError(f"The header has two columns for {sheet.repeated!r}.")
        names = sheet.sounds or {heading: heading for heading in others}
        lines, columns = self._without_extras(sheet, key, {h: name for h, name in names.items() if h in others})
        if unasked := [heading for heading in others if heading not in names]:
            sheet.notes.append(f"Columns not read: {listed(unasked)}.")
        kind = "sounds" if sounds_across else "listeners"
        sheet.notes.append(f"These columns are read as {kind}: {listed([names[column] for column in columns])}.")
        for line in lines:
            name = sheet.text(line, key)
            for column in columns:
                yield (line, column, names[column], name) if sounds_across else (line, column, name, names[column])

    def _without_extras(self, sheet: Sheet, key: str, names: dict[str, str]) -> tuple[list[Line], list[str]]:
        """The lines and the columns that hold ratings. The others are named in the notes."""

        def remaining(what: str, labels: list[str], found: dict[int, str]) -> list[int]:
            found = {place: kind for place, kind in found.items() if name_key(labels[place]) not in self.keep}
            if found:
                kinds = listed([f"{labels[place]} ({kind})" for place, kind in sorted(found.items())])
                sheet.notes.append(f"Left out the {what} {kinds}. --include keeps one.")
            return [place for place in range(len(labels)) if place not in found]

        # Rows that are summaries by name go first, since they would hide that a column is an index.
        labels = [sheet.text(line, key) for line in sheet.lines]
        by_name = {place: extras.SUMMARY for place, label in enumerate(labels) if extras.is_summary(label)}
        lines = [sheet.lines[place] for place in remaining("rows", labels, by_name)]

        columns = list(names)
        values = _values(lines, columns)
        texts = [sheet.descriptions.get(column, names[column]) for column in columns]
        found = extras.extras_among(texts, values, key == "listener", self.scale)
        for place, column in enumerate(columns):
            if np.isfinite(values[:, place]).sum() < sum(not is_blank(line, column) for line in lines) / 2:
                found[place] = extras.OTHER
            elif column == "column 1":  # It had no heading.
                found[place] = extras.INDEX
        kept = remaining("columns", list(names.values()), found)

        labels = [sheet.text(line, key) for line in lines]
        found = extras.summary_rows(labels, values[:, kept])
        return [lines[place] for place in remaining("rows", labels, found)], [columns[place] for place in kept]


def _chooses_sides(sheet: Sheet) -> bool:
    """Sounds may themselves be called A and B, or 1 and 2. Then the reading that fits more rows holds for all."""
    sides = names = 0
    for line in sheet.lines:
        first, second, chosen = (name_key(sheet.text(line, role)) for role in ("first", "second", "chosen"))
        sides += chosen in _SIDES
        names += chosen in (first, second)
    return sides > names


def _keep_roles(sheet: Sheet, *roles: str) -> None:
    """A heading such as SD or A has its role only in some layouts."""
    sheet.roles = {role: h for role, h in sheet.roles.items() if role in (*roles, "scale_low", "scale_high")}


def _other_headings(sheet: Sheet, filtered: Collection[str]) -> list[str]:
    """Those without a role, of columns that are not empty."""
    filled = {heading for line in sheet.lines for heading in line.cells}
    taken = {*sheet.roles.values(), *filtered}
    return [heading for heading in sheet.headings if heading in filled and heading not in taken]


def _values(lines: list[Line], columns: list[str]) -> Array:
    values = [[rating_or_nan(line, column) for column in columns] for line in lines]
    return np.array(values, np.float64).reshape(len(lines), len(columns))


def _refuse_conditions_as_repeats(sheet: Sheet, unread: list[str]) -> None:
    """Several answers of a listener for a sound are no repeats if another column says that they answer other things."""
    if "repeat" in sheet.roles or len(sheet.lines) < 4:
        return
    pairs = [(sheet.text(line, "listener"), sheet.text(line, "file")) for line in sheet.lines]
    most = max(Counter(pairs).values())
    for heading in unread if most > 1 and len(set(pairs)) <= 0.6 * len(pairs) and "listener" in sheet.roles else ():
        values = [line.text(heading) for line in sheet.lines]
        tells_apart = len(set(values)) == most and len(set(zip(pairs, values, strict=True))) == len(pairs)
        if tells_apart and not any(word in plain_heading(heading) for word in _ORDER_WORDS):
            raise FileError(
                f"Each listener has an answer for each {heading!r} of a sound: {listed(sorted(set(values)))}. "
                f'Choose one with --where "{heading}=VALUE", or pool them with --repeat-column "{heading}".'
            )
