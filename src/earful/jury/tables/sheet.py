"""A table of ratings before its layout is known: its headings, its rows, and the role of each column."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from earful.audio.formats import SUFFIXES
from earful.jury.ratings import ICBEN, Scale
from earful.support.errors import FileError
from earful.support.sheets import Line, plain_heading, read_frame, read_table
from earful.support.words import listed, name_key

#: The usual headings of each role, the likeliest first.
HEADINGS = {
    "file": "file file_name filename sound stimulus recording sample audio wav",
    "rating": "rating mean_rating mean annoyance annoying score response mos",
    "listener": "listener listener_id participant participant_id subject subject_id juror rater assessor",
    "repeat": "repeat repetition pass round",
    "group": "group",
    "sd": "sd std standard_deviation",
    "listeners": "n_listeners listeners n",
    "first": "first file_a sound_a a",
    "second": "second file_b sound_b b",
    "chosen": "chosen more_annoying winner choice",
    "scale_low": "scale_low",
    "scale_high": "scale_high",
}
_BLANKS = {"", "na", "n/a", "nan", "null", "none", "-", "–", "#n/a"}
# The first heading of Google Forms, in English, German, French, Spanish, Portuguese, Japanese and Chinese.
TIMESTAMPS = {
    "timestamp",
    "zeitstempel",
    "horodateur",
    "marcatemporal",
    "carimbodedatahora",
    "タイムスタンプ",
    "时间戳记",
}
# A survey's choice such as "5 - extremely" or "0 (not at all)".
_LABELLED_NUMBER = re.compile(r"(-?\d+)\s*[-–=:(]\s*[^\W\d].*")


@dataclass
class Sheet:
    """The cells of each line are kept by heading. A heading that is empty or repeated gets a number."""

    name: str
    headings: list[str]
    lines: list[Line]
    #: The heading of each role that a column was found for.
    roles: dict[str, str]
    #: The roles that the user gave a heading for, with that heading as it was given.
    named: Mapping[str, str]
    #: The program whose export this is, if any.
    program: str = ""
    #: The first of the headings that occur twice.
    repeated: str = ""
    #: In a survey's export: the sound of each column of ratings, and the question that was asked.
    sounds: dict[str, str] | None = None
    question: str = ""
    #: The full text of a column whose heading is only a code.
    descriptions: dict[str, str] = field(default_factory=dict)
    scale: Scale | None = None
    notes: list[str] = field(default_factory=list)

    def find(self, *names: str) -> str | None:
        """The heading that the first of `names` to be there stands for."""
        return _find(self.headings, names)

    def require(self, name: str) -> str:
        if (heading := self.find(name)) is None:
            raise FileError(f"There is no column {name!r}; the headings are {', '.join(self.headings[:100])}.")
        return heading

    def text(self, line: Line, role: str) -> str:
        return line.text(self.roles.get(role, ""))

    def take_lines(self) -> Iterator[Line]:
        """Give the lines in their order and remove each, so that its memory is free for the answers."""
        remaining, self.lines = self.lines[::-1], []
        while remaining:
            yield remaining.pop()

    def set_role(self, role: str, values: Iterable[str]) -> None:
        """Gives the role to a new column, with a value for each line."""
        self.roles[role] = column = f"({role})"
        for line, value in zip(self.lines, values, strict=True):
            line.cells[column] = value


def read_sheet(table: Any, named: Mapping[str, str]) -> Sheet | None:
    """A path or a DataFrame, if it has rows below a header of ratings."""
    found: list[Sheet] = []

    def header(cells: list[str]) -> list[str] | None:
        if sheet := _as_header(table.name if isinstance(table, Path) else "", cells, named):
            found.append(sheet)
        return sheet.headings if sheet else None

    lines = read_table(table, header) if isinstance(table, Path) else read_frame(table, header)
    if not lines:
        return None
    # A workbook may have another sheet with a header and no rows.
    sheet = next(sheet for sheet in found if lines[0].cells.keys() <= set(sheet.headings))
    sheet.lines = lines
    return sheet


def _as_header(name: str, cells: list[str], named: Mapping[str, str]) -> Sheet | None:
    if len(cells) < 2:
        return None
    seen: Counter[str] = Counter()
    unique = []
    for place, cell in enumerate(cells, 1):
        seen[cell] += 1
        unique.append(f"column {place}" if not cell else cell if seen[cell] == 1 else f"{cell} ({seen[cell]})")
    roles = {role: heading for role, name in named.items() if (heading := _find(unique, [name]))}
    free = [heading for heading in unique if heading not in roles.values()]
    for role, usual in HEADINGS.items():
        if role not in named and (heading := _find(free, usual.split())):
            roles[role] = heading
    program = _program([heading_key(cell) for cell in cells], roles)
    if not (program or roles.keys() & {"file", "listener", "first"}):
        # The first column may be left without a heading, and a survey may name its listeners in any way.
        if sum(map(is_sound_file, cells)) > len(cells) / 2:
            roles |= {} if is_sound_file(cells[0]) else {"listener": unique[0]}
        elif not cells[0] and "rating" in roles:
            roles["file"] = unique[0]
    if not (program or roles.keys() & {"file", "listener"} or roles.keys() >= {"first", "second"}):
        return None
    repeated = next((cell for cell, count in seen.items() if cell and count > 1), "")
    if repeated and not program and repeated in roles.values():
        raise FileError(f"The header has two columns for {repeated!r}.")
    return Sheet(name, unique, [], roles, named, program, repeated)


def heading_key(heading: str) -> str:
    """Its letters and digits alone, so that ResponseId, response_id and "Response ID" are the same."""
    return plain_heading(name_key(heading)).replace("_", "")


def _find(headings: list[str], names: Iterable[str]) -> str | None:
    by_key = {heading_key(heading): heading for heading in reversed(headings)}
    for name in names:
        if name in headings:
            return name
        if heading := by_key.get(heading_key(name)):
            return heading
    return None


def _program(plain: list[str], roles: Mapping[str, str]) -> str:
    """The program that writes such headings."""
    if "trialid" in plain and ("ratingstimulus" in plain or "stimuli" in plain):
        return "webMUSHRA"
    if "trialtype" in plain and "trialindex" in plain:
        return "jsPsych"
    if "psychopyversion" in plain or any(heading.endswith("thisrepn") for heading in plain):
        return "PsychoPy"
    if "responseid" in plain and not roles.keys() & {"file", "chosen"}:
        return "Qualtrics"
    is_form = plain[0] in TIMESTAMPS or (TIMESTAMPS.intersection(plain) and "listener" not in roles)
    if is_form and not roles.keys() & {"file", "chosen"}:
        return "Google Forms"
    return ""


def is_sound_file(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    return dot + suffix.lower() in SUFFIXES


def is_blank(line: Line, column: str) -> bool:
    return line.text(column).casefold() in _BLANKS


def icben_word(text: str) -> int | None:
    """1 to 5 for a word of the ICBEN scale."""
    word = " ".join(text.casefold().split()).removesuffix(" annoying").removesuffix(" annoyed")
    return ICBEN.index(word) + 1 if word in ICBEN else None


def rating_in(line: Line, column: str) -> float:
    """A number, a number with a label after it, or a word of the ICBEN scale."""
    text = line.text(column)
    if text.isascii() and text.isdecimal() and len(text) < 10:
        return _whole_rating(text)
    if labelled := _LABELLED_NUMBER.fullmatch(text):
        return float(labelled[1])
    return float(icben_word(text) or line.value(column))


@lru_cache
def _whole_rating(digits: str) -> float:
    """A scale has few whole numbers, so all answers with the same rating can share one float."""
    return float(digits)


def rating_or_nan(line: Line, column: str) -> float:
    try:
        return math.nan if is_blank(line, column) else rating_in(line, column)
    except FileError:
        return math.nan


def ask_for(what: str, option: str, candidates: list[str]) -> FileError:
    if not candidates:
        return FileError(f"The table has no column for the {what}.")
    return FileError(f"Which column holds the {what}? Name one of {listed(candidates)} with {option}.")
