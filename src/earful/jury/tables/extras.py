"""Tells which columns or rows of a wide table are no listener and no sound: indices, measurements and summaries."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from earful.jury.ratings import Scale
from earful.jury.tables.sheet import is_sound_file
from earful.support.kernels import Array
from earful.support.words import name_key

INDEX, MEASUREMENT, SUMMARY, OTHER = "an index", "a measurement", "a summary", "no rating"

_SUMMARIES = set(
    "mean means average avg median total sum overall mos score rating std stdev stddev deviation variance count "
    "listeners mittelwert mittel durchschnitt summe gesamt moyenne media promedio".split()
)
# These may as well be a listener's name or initials, so their values decide.
_SUMMARIES_OR_NAMES = {"sd", "se", "sem", "ci", "n", "m", "md", "min", "max", "var"}
_INDICES = set("no nr num number id index idx order trial row unnamed position rank".split())
_MEASUREMENTS = set(
    "laeq leq lzeq lceq lafmax lamax laf lp lpa spl level pegel db dba n5 loudness sharpness roughness tonality "
    "fluctuation annoyance sone phon acum asper vacil duration length frequency hz rpm speed gain".split()
)
_ABOUT_THE_SESSION = set(
    "age old alter gender sex progress finished status time timestamp date seconds minutes session consent hearing "
    "headphones experience years comment comments note notes remark remarks email name username".split()
)
_FILLERS = set("a c z s in of the all left right standard error strength sound response grand".split())
_FEWEST_FOR_AN_INDEX = 8
_MOST_SUMMARIES = 8


def is_summary(name: str) -> bool:
    """Whether a name can only be that of a total, an average or the like."""
    words = _words(name)
    return bool(words & _SUMMARIES) and words <= _SUMMARIES | _SUMMARIES_OR_NAMES | _FILLERS


def could_be_summary(name: str) -> bool:
    return name_key(name).rstrip(".") in _SUMMARIES_OR_NAMES


def extras_among(names: Sequence[str], values: Array, are_sounds: bool, scale: Scale | None) -> dict[int, str]:
    """The columns of `values` that hold no ratings, and what each is instead. NaN stands for text and for gaps."""
    extras = {}
    for place, name in enumerate(names):
        if not np.isfinite(values[:, place]).any():
            extras[place] = OTHER
        elif not _is_lettered(name, names) and (kind := _by_name(name, are_sounds)):
            extras[place] = kind
    rest = [place for place in range(len(names)) if place not in extras]
    if are_sounds and len(files := [place for place in rest if is_sound_file(names[place])]) > len(rest) / 2:
        return extras | dict.fromkeys(set(rest) - set(files), OTHER)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Statistics of rows without values.
        if len(rest) > 2:
            extras |= {rest[column]: kind for column, kind in _unlike_the_rest(values[:, rest], scale).items()}
        rest = [place for place in rest if place not in extras]
        if len(rest) > 2:
            found = _summaries([names[place] for place in rest], values[:, rest])
            extras |= {rest[column]: kind for column, kind in found.items()}
    return extras


def summary_rows(names: Sequence[str], values: Array) -> dict[int, str]:
    """The rows of `values` that are a statistic of the others."""
    filled = np.flatnonzero(np.isfinite(values).any(axis=1)).tolist()
    if len(filled) <= 2:
        return {}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        found = _summaries([names[row] for row in filled], values[filled].T)
    return {filled[row]: kind for row, kind in found.items()}


def _agrees(column: Array, computed: Array) -> bool:
    """Whether a column is `computed`, but for rounding to its decimals. Whole numbers must agree exactly."""
    both = np.isfinite(column) & np.isfinite(computed)
    decimals = next((count for count in range(3) if _is_multiple(column, 10.0**-count)), 3)
    tolerance = 0.51 * 10.0**-decimals if decimals else 1e-9
    return bool(both.sum() > 1 and (abs(column - computed)[both] <= tolerance).all())


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name_key(name)))


def _is_lettered(name: str, names: Sequence[str]) -> bool:
    """Whether a name is one of a series such as Score A, Score B and Score C, whose letters are no weightings."""
    if not (lettered := re.fullmatch(r"(.+[\W_])[a-z]", name_key(name))):
        return False
    return {f"{lettered[1]}a", f"{lettered[1]}b"} <= set(map(name_key, names))


def _by_name(name: str, is_sound: bool) -> str | None:
    """A sound may well be called "fan, 60 dB", so its name has to consist of the telling words alone."""
    words = _words(name)
    if is_sound_file(name):
        return None
    if is_summary(name):
        return SUMMARY
    if (
        not words
        or re.fullmatch(r"unnamed: \d+", name_key(name))
        or (words & _INDICES and words <= _INDICES | _FILLERS)
    ):
        return INDEX
    for telling, kind in ((_MEASUREMENTS, MEASUREMENT), (_ABOUT_THE_SESSION, OTHER)):
        is_numbered_listener = any(word.isdecimal() for word in words)
        if words & telling and (words <= telling | _FILLERS | _SUMMARIES or not (is_sound or is_numbered_listener)):
            return kind
    if name.endswith("?") and words & _ABOUT_THE_SESSION and "annoying" not in words:
        return OTHER
    return None


def _summaries(names: Sequence[str], values: Array) -> dict[int, str]:
    """Columns that are a statistic of the others."""
    doubtful = [place for place, name in enumerate(names) if could_be_summary(name)]
    sure = np.delete(values, doubtful, axis=1)
    found = {}
    for place in doubtful if sure.shape[1] > 1 else ():
        column = values[:, place]
        finer = _is_multiple(sure, 1) and not _is_multiple(column, 0.5)
        # Initials and a statistic in whole numbers are both possible. A constant, or an exact match, is the statistic.
        if finer or np.nanmin(column) == np.nanmax(column) or _is_statistic(column, sure, names[place]):
            found[place] = SUMMARY
    rest = [place for place in range(len(names)) if place not in found]
    half_of_all = np.nansum(values[:, rest], axis=1) / 2
    if len(rest) > 3 and (totals := [place for place in rest if _agrees(values[:, place], half_of_all)]):
        found[totals[-1]] = SUMMARY
        rest.remove(totals[-1])
    # Other summaries under any other heading stand at the end. Those in whole numbers may be a coincidence.
    for count in range(max(2, len(rest) - _MOST_SUMMARIES), len(rest)):
        ratings = values[:, rest[:count]]
        trailing = [place for place in rest[count:] if _is_statistic(values[:, place], ratings)]
        certain = any(
            not _is_multiple(values[:, place], 0.5) or np.nanmax(values[:, place]) > 1.5 * np.nanmax(ratings)
            for place in trailing
        )
        if certain and rest[count] in trailing and len(values) > 2:
            return found | dict.fromkeys(trailing, SUMMARY)
    return found


def _is_statistic(column: Array, others: Array, name: str = "") -> bool:
    """Whether the column is the statistic of that name or, under another name, any usual one."""
    count, sd = np.isfinite(others).sum(axis=1), np.nanstd(others, axis=1, ddof=1)
    statistics = {
        "m": [np.nanmean(others, axis=1)],
        "md": [np.nanmedian(others, axis=1)],
        "sum": [np.nansum(others, axis=1)],
        "sd": [sd, np.nanstd(others, axis=1)],
        "se": [sd / np.sqrt(count)],
        "min": [np.nanmin(others, axis=1)],
        "max": [np.nanmax(others, axis=1)],
        "n": [count],
    }
    candidates = statistics.get(name_key(name)) or [values for forms in statistics.values() for values in forms]
    return any(_agrees(column, computed) for computed in candidates)


def _unlike_the_rest(values: Array, scale: Scale | None) -> dict[int, str]:
    """Columns that count up, that lie wholly off the others' scale, or that have decimals where those have none."""
    lowest, highest = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    top = scale.high if scale else 1.5 * (10 if np.median(highest) <= 10 else 100)
    whole = [_is_multiple(column, 1) for column in values.T]
    found = {}
    for place, column in enumerate(values.T):
        if len(column) >= _FEWEST_FOR_AN_INDEX and column[0] in (0, 1) and (np.diff(column) == 1).all():
            found[place] = INDEX
        elif lowest[place] > top >= np.median(highest):
            found[place] = "off the others' scale"
        elif np.mean(whole) >= 0.75 and np.mean(column[np.isfinite(column)] % 0.5 != 0) > 0.5:
            found[place] = "a measurement or a summary"
    return found if len(found) < values.shape[1] / 2 else {}


def _is_multiple(values: Array, step: float) -> bool:
    steps = values[np.isfinite(values)] / step
    return bool((abs(steps - steps.round()) < 1e-6).all())
