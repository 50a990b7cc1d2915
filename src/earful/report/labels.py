"""How names, numbers and times are worded, alike in plots, pages and the terminal."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from earful.audio.calibration import CalibrationUse
from earful.stream.metric import Column
from earful.stream.rows import Row
from earful.support.paths import relative_names
from earful.support.words import first_of

_MOST_CALIBRATIONS = 20


def shown(columns: Iterable[Column], rows: Sequence[Row]) -> list[Column]:
    """Choose the columns that people see. Those for two ears are left out unless one of the rows has a value."""
    wanted = [column for column in columns if column.shown]
    return [column for column in wanted if not column.two_ears or any(row[column.name] is not None for row in rows)]


def cell(row: Row, column: Column) -> str:
    value = row[column.name]
    if isinstance(value, bool):
        return "yes" if value else "no"
    return printable(value) if isinstance(value, str) else number(value, column.decimals)


def printable(text: str) -> str:
    """Control characters, which can steer a terminal or reverse a line, are spelled out."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Cn") else c for c in text)


def shortened(text: str, length: int, head: int = 0) -> str:
    """Keep the first `head` characters, and as much of the end as fits: the end of a path says most."""
    return text if len(text) <= length else f"{text[:head]}…{text[head + 1 - length :]}"


def shortened_apart(names: Iterable[str], length: int) -> dict[str, str]:
    """Shorten names so that they still differ, by keeping as much of their start as that takes, or else more of all."""
    distinct = list(dict.fromkeys(names))
    while True:
        for head in (0, *range(length // 3, length - 1)):
            short = {name: shortened(name, length, head) for name in distinct}
            if len(set(short.values())) == len(distinct):
                return short
        length += max(4, length // 4)


def short_names(files: Sequence[str]) -> dict[str, str]:
    """Each path without the folders that all have in common."""
    names = relative_names([PurePosixPath(file) for file in files])
    return {file: printable(name) for file, name in zip(files, names, strict=True)}


def channel_label(row: Row) -> str:
    """The channel's name or, of an unnamed stereo pair, its side."""
    if row.get("channel_name"):
        return f"{row['channel']} {printable(row['channel_name'])}"
    side = {1: " left", 2: " right"}.get(row["channel"], "") if row.get("pair_annoyance") is not None else ""
    return f"{row['channel']}{side}" if row["channel"] else ""


def number(value: float | None, decimals: int = 2) -> str:
    return "–" if value is None else f"{value:.{decimals}f}"


def significant(value: float | None, sign: str = "") -> str:
    """Word a value to three digits, or more before the point: 1.06, 10.6, 1060. With `sign` "+", a rise shows it."""
    if value is None or not math.isfinite(value):
        return "–"
    whole_digits = len(str(int(abs(float(f"{value:.3g}")))))
    decimals = 3 if 0 < abs(value) < 0.9995 else max(0, 3 - whole_digits)
    return f"{value:{sign}z.{decimals}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def flag_words(flag: str) -> str:
    return flag.replace("_", " ")


def unbroken(text: str) -> str:
    """Keep each number on one line with its unit."""
    return re.sub(r"(?<=\d) (?=%|Hz|dB)", "\N{NO-BREAK SPACE}", text)


def clock(seconds: float) -> str:
    """0:07.5, 12:30 or 1:02:03."""
    minutes, rest = divmod(round(seconds, 2), 60)
    hours, minutes = divmod(int(minutes), 60)
    tail = f"{rest:05.2f}".rstrip("0").rstrip(".")
    return f"{hours}:{minutes:02}:{tail}" if hours else f"{minutes}:{tail}"


def calibration_sentences(uses: Iterable[CalibrationUse]) -> list[str]:
    """Name each calibration that was used, with its factors and the files that it was used for."""
    used: dict[str, tuple[dict[float, None], dict[str, None]]] = {}
    for file, source, pa_per_unit in uses:
        factors, files = used.setdefault(source, ({}, {}))
        factors[pa_per_unit] = files[file] = None
    sentences = []
    for source, (factors, files) in used.items():
        scale = " to ".join(dict.fromkeys(f"{factor:.4g}" for factor in (min(factors), max(factors))))
        sentences.append(f"Calibration: {source}, {scale} Pa per unit, for {first_of(files)}.")
    return sentences


def calibration_lines(uses: Iterable[CalibrationUse], where_all_are: str = "") -> list[str]:
    """Name the calibrations with their values. If there are many, name the first and count the others."""
    sentences = calibration_sentences(uses)
    if (others := len(sentences) - _MOST_CALIBRATIONS) > 0:
        return [*sentences[:_MOST_CALIBRATIONS], f"There are {others:,} more calibrations{where_all_are}."]
    return sentences
