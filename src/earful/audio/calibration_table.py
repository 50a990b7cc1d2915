"""A table of calibrations per file and channel."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from earful.audio.scale import Scale, stated_scale
from earful.audio.sheets import Line, read_table
from earful.errors import CalibrationError, naming

_HEADINGS = {
    "file": r"(audio_|wav_)?(file|recording)(_?(name|path))?|path",
    "channel": r"channel(_(no|nr|number|name))?|ch|ear",
    "pa_per_unit": r"(calibration_|factor_)?(pa|pascals?)_?(per_?)?(unit|fs|v|volt)(_pa)?",
    "full_scale_peak_db": r"full_?scale_?peak(_level)?(_?db(_spl)?)?",
    "calibrator": r"calibrator(_file)?",
    "calibrator_db": r"calibrator_?(level|level_db|db)",
    "leq": r"lz?eq(_db)?",
}
_WAYS = ("pa_per_unit", "full_scale_peak_db", "calibrator", "leq")
_UNITS = {"pa_per_unit": r"pa(\s*/\s*\w+)?", "full_scale_peak_db": "db( ?spl)?", "calibrator_db": "db", "leq": "db"}
_CHANNEL_SUFFIX = r"(?:_(left|right|l|r|(?:ch|channel)?_?\d+))?"


@dataclass(frozen=True)
class Entry:
    """One calibration. `channel` is empty where it holds for the whole file."""

    row: int
    file: str
    channel: str
    scale: Scale


def _column_of(heading: str) -> str | None:
    """ "pa_per_unit" or, for a column that belongs to one channel, "pa_per_unit left"."""
    for column, pattern in _HEADINGS.items():
        if match := re.fullmatch(f"(?:{pattern}){_CHANNEL_SUFFIX if column in _WAYS else '()'}", heading):
            return f"{column} {(match.groups()[-1] or '').replace('_', '')}".strip()
    return None


def read_entries(path: Path) -> list[Entry]:
    scale_of = cache(stated_scale)  # Many rows name the same calibrator recording.
    entries = []
    with naming(path):
        lines = read_table(path, _column_of, required="file")
        for line in lines:
            with naming(f"row {line.number}"):
                for channel, options in _stated(line).items():
                    if "file" not in line.cells:
                        raise CalibrationError("It has a calibration but names no file.")
                    scale = scale_of(**options, folder=path.parent)
                    assert scale is not None
                    source = f"{scale.source} in {path.name}"
                    entries.append(Entry(line.number, line.text("file"), channel, replace(scale, source=source)))
        if not entries:
            raise CalibrationError(
                f"Found no calibrations. The table needs a header with file and one of {', '.join(_WAYS)}; "
                "channel is optional."
            )
    return entries


def _stated(line: Line) -> dict[str, dict[str, str | float]]:
    """The options that a row gives, by channel."""
    options: dict[str, dict[str, str | float]] = {}
    for column in line.cells:
        way, _, channel = column.partition(" ")
        if way in _WAYS:
            channel = channel or re.sub(r"^(all|both|\*)$", "", line.text("channel").casefold())
            stated = options.setdefault(channel, {})
            stated[way] = (
                line.text(column).replace("\\", "/") if way == "calibrator" else line.value(column, _UNITS[way])
            )
            if way == "calibrator" and "calibrator_db" in line.cells:
                stated["calibrator_db"] = line.value("calibrator_db", _UNITS["calibrator_db"])
    return options


def _parts(name: str) -> tuple[str, ...]:
    plain = unicodedata.normalize("NFC", name).casefold()
    return tuple(part for part in re.split(r"[\\/]", plain) if part not in ("", ".", ".."))


def match_entries(table: Path, entries: Sequence[Entry], files: Sequence[Path]) -> dict[Path, list[Entry]]:
    """An entry names a file by the end of its path, in any letter case, with or without the extension."""
    by_name: dict[str, list[tuple[Path, tuple[str, ...]]]] = {}
    for file in files:
        parts = _parts(str(file.absolute()))
        for name in {parts[-1], parts[-1].rpartition(".")[0]} if parts else ():
            by_name.setdefault(name, []).append((file, parts[:-1]))
    matched: dict[Path, list[Entry]] = {}
    for entry in entries:
        *folders, name = _parts(entry.file) or ("",)
        found = [
            file for file, parents in by_name.get(name, []) if list(parents[len(parents) - len(folders) :]) == folders
        ]
        if len(found) > 1:
            beside = (table.parent / entry.file.replace("\\", "/")).resolve()
            if not (exact := [file for file in found if file.resolve() == beside]):
                raise CalibrationError(
                    f"{table}: row {entry.row}: {entry.file!r} may be {found[0]} or {found[1]}. "
                    "Add its folder or extension."
                )
            found = exact
        for file in found:
            matched.setdefault(file, []).append(entry)
    return matched
