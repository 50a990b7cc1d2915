"""Writes a new study file, with comments, for a folder of recordings."""

import json
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from earful.audio.calibration import CalibrationOptions, Calibrations
from earful.audio.checks import valid_choice
from earful.audio.recording import Recording, Selection, load
from earful.batch.discovery import find_recordings, label_of
from earful.jury import design
from earful.jury.circumplex import ATTRIBUTES
from earful.jury.equal_loudness import equal_loudness_gains, median_loudness
from earful.jury.playback import headphones_of
from earful.jury.store import Store
from earful.jury.study import (
    FORMAT,
    LONGEST_CLIP_S,
    METHODS,
    MOST_STIMULI,
    Headphones,
    Study,
    fitted_labels,
    read_study,
    valid_sone,
)
from earful.jury.texts import LANGUAGES, primary_language, wording
from earful.support.atomic import replacing
from earful.support.errors import EarfulError, FileError
from earful.support.paths import relative_names
from earful.support.sheets import plain_heading

#: In place of a list of scales, this asks for the eight attributes of a soundscape.
SOUNDSCAPE_PRESET = "iso12913"
#: In place of a number of sone, this asks for the stimuli's median loudness.
MEDIAN = "median"

Entry = dict[str, Any]


def write_study(
    paths: Sequence[Path],
    path: Path,
    options: CalibrationOptions,
    selection: Selection,
    method: str | None,
    clip_s: float,
    repeats: int | None,
    *,
    language: str = "en",
    scales: Sequence[str] = (),
    equal_loudness: str | None = None,
    headphones: Headphones | None = None,
    on_read: Callable[[str, Recording], None] | None = None,
) -> Study:
    """A commented study file of the recordings' excerpts. One that exists is never replaced.

    Each of `scales` is a word such as "loud", a pair of opposites such as "dull:sharp", or `SOUNDSCAPE_PRESET`.
    `equal_loudness` is a number of sone, or `MEDIAN`. `on_read` is given each stimulus's name and excerpt.
    """
    method = valid_choice("method", method or _usual_method(scales), METHODS)
    valid_choice("language", primary_language(language), LANGUAGES)
    if not 0.2 <= clip_s <= LONGEST_CLIP_S:
        raise EarfulError(f"A clip lasts 0.2 to {LONGEST_CLIP_S} s, not {clip_s:g}.")
    if scales and method == "paired":
        raise EarfulError("Paired comparisons ask one question. Leave out --scales, or choose another method.")
    sone = None if equal_loudness in (None, MEDIAN) else _sone(str(equal_loudness))
    _check_free(path)
    stimuli = _stimuli(paths, path, options, selection, clip_s, on_read)
    repeats = repeats or (1 if method == "paired" or scales else 3)
    settings = [
        "# A listening test for `earful jury serve`. Once it has answers, what is heard and asked is fixed.",
        f"format = {FORMAT}",
        f'method = "{method}"  # {", ".join(METHODS)}',
        f"clip_s = {clip_s!r}  # The length of every excerpt that states no length_s of its own.",
        f"repeats = {repeats}  # Passes, each in a fresh random order.",
        f"practice = {design.PRACTICE}  # Unrecorded trials, from the quietest sound to the loudest.",
    ]
    if method == "paired":
        mean_length_s = math.fsum(entry.get("length_s", clip_s) for entry in stimuli) / len(stimuli)
        partners = design.partners_within_limit(len(stimuli), repeats, mean_length_s)
        settings += [f"partners = {partners}  # Each sound meets this many in a pass; {len(stimuli) - 1} is all."]
    else:
        words = wording(language)
        five_words = words.soundscape["labels"] if SOUNDSCAPE_PRESET in scales else words.icben
        settings += _assignments({"labels": fitted_labels(five_words, method)})
    if headphones:
        settings += _assignments({headphones.setting: _relative(Path(headphones.file), path)})
    tables = [
        "",
        "# Every word that a listener sees. Write them in any language.",
        *(
            ["# These are model-translated: have a native speaker read them."]
            if primary_language(language) != "en"
            else []
        ),
        "[text]",
        *_assignments(_texts(language, method, scales)),
        *_tables("scales", _scales(scales, language, method), "Each sound is rated on all of these, in this order."),
        *_tables("stimuli", stimuli, "Files are relative to this one. Listeners never see a name."),
    ]
    with replacing(path) as draft:
        try:
            study = _drafted(draft, settings + tables)
            headphones_of(study)
            if equal_loudness:
                sone = sone or median_loudness(study)
                equal_loudness_gains(study, sone)  # A sound that cannot reach it is told now, and not on the day.
                _drafted(draft, [*settings, f"equal_loudness_sone = {sone:g}  # The N5 of every stimulus.", *tables])
        except EarfulError as error:
            raise type(error)(str(error).removeprefix(f"{draft}: ")) from error
    return read_study(path)


def _drafted(draft: Path, lines: list[str]) -> Study:
    draft.write_text("\n".join(lines) + "\n", "utf-8")
    return read_study(draft)


def _usual_method(scales: Sequence[str]) -> str:
    """Five points for soundscapes, and the seven of a semantic differential between opposites."""
    if SOUNDSCAPE_PRESET in scales:
        return "1-5"
    return "1-7" if any(":" in scale for scale in scales) else "icben"


def _sone(typed: str) -> float | None:
    try:
        number = float(typed.replace(",", "."))
    except ValueError:
        raise EarfulError(f"--equal-loudness takes a number of sone or the word {MEDIAN}, not {typed!r}.") from None
    return valid_sone(number)


def _check_free(path: Path) -> None:
    if path.exists() or path.suffix.lower() != ".toml":
        fault = "exists" if path.exists() else "does not end in .toml"
        raise FileError(f"{path} {fault}. Give the study another name.")
    if (store := Store(path)).has_answers():
        raise FileError(f"{store.path} holds the answers to an earlier {path.name}. Give the study another name.")


def _stimuli(
    paths: Sequence[Path],
    study_path: Path,
    options: CalibrationOptions,
    selection: Selection,
    clip_s: float,
    on_read: Callable[[str, Recording], None] | None,
) -> list[Entry]:
    known = Calibrations(options)
    files = find_recordings(paths, known.is_calibrator)
    if not 2 <= len(files) <= MOST_STIMULI:
        raise EarfulError(f"A study has 2 to {MOST_STIMULI} recordings, not {len(files)}.")
    names = relative_names([file.resolve() for file in files])
    excerpt = Selection(selection.channels, selection.start_s, selection.start_s + clip_s)
    entries = []
    for file, name, calibration in zip(files, names, known.for_files(files), strict=True):
        recording = load(file, excerpt, calibration)
        if len(recording.channels) > 2 or recording.duration_s < 0.2:
            raise FileError(f"{file}: A stimulus has one or two channels (see --channels) and lasts 0.2 s or more.")
        if on_read:
            on_read(name, recording)
        entry: Entry = {
            "name": name,
            "file": _relative(file, study_path),
            "start_s": selection.start_s,
        }
        if recording.duration_s < clip_s - 1e-3:
            entry["length_s"] = recording.duration_s
        entries.append(entry | {"channels": recording.channels, "pa_per_unit": recording.pa_per_unit})
    return entries


def _relative(file: Path, study_path: Path) -> str:
    place = file.resolve()
    if place.anchor == study_path.resolve().anchor:  # No relative path leads to another drive.
        place = Path(os.path.relpath(place, study_path.resolve().parent))
    if label_of(place) != place.as_posix():
        raise FileError(f"{label_of(file)}: The name is not valid UTF-8. Rename the file.")
    return place.as_posix()


def _texts(language: str, method: str, scales: Sequence[str]) -> dict[str, str]:
    """The texts that this kind of study shows."""
    words = wording(language)
    texts = words.text | {"language": language.replace("_", "-")}
    if SOUNDSCAPE_PRESET in scales:
        texts["scales_question"] = words.soundscape["question"]
    if method == "paired":
        unused = {"question", "scales_question", "playing"}
    else:
        unused = {"question" if scales else "scales_question", "paired_question"}
        unused |= {"first", "second", "playing_first", "playing_second"}
    return {key: text for key, text in texts.items() if key not in unused}


def _scales(scales: Sequence[str], language: str, method: str) -> list[Entry]:
    words = wording(language)
    entries: list[Entry] = []
    for scale in scales:
        ends = [word.strip() for word in scale.split(":")]
        if scale == SOUNDSCAPE_PRESET:
            entries += [{"name": name, "question": words.soundscape[name]} for name in ATTRIBUTES]
        elif len(ends) > 2 or not all(map(plain_heading, ends)):
            raise EarfulError(
                f"A scale is a word, or two opposites such as dull:sharp, or {SOUNDSCAPE_PRESET}; not {scale!r}."
            )
        elif len(ends) == 1:
            entries.append({"name": plain_heading(scale), "question": ends[0]})
        elif method == "icben":
            raise EarfulError(f"The method icben has its own five words. For {scale}, choose 1-5 or 1-7.")
        else:
            entries.append({"name": plain_heading(ends[1]), "question": " – ".join(ends), "labels": ends})
    return entries


def _tables(name: str, entries: list[Entry], comment: str) -> list[str]:
    """A TOML array of tables."""
    lines = [line for entry in entries for line in ("", f"[[{name}]]", *_assignments(entry))]
    return ["", f"# {comment}", *lines] if entries else []


def _assignments(values: Entry) -> list[str]:
    """JSON's strings, numbers and lists are also TOML's."""
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
