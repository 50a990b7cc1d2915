"""The sounds that ratings name, and rows of ratings for new files."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from earful.audio.calibration import Calibration, CalibrationOptions, Calibrations, CalibrationUse
from earful.audio.names import FileNames
from earful.audio.recording import Selection, load
from earful.batch.discovery import find_recordings, label_of
from earful.jury.export import study_files
from earful.jury.ratings import Ratings
from earful.jury.store import Store
from earful.jury.study import Study
from earful.rating.feature_table import read_feature_rows, rows_by_sound, sound_of_rows
from earful.rating.features import LONGEST_S, Needs, Sound
from earful.rating.inputs import described
from earful.rating.model import RatingModel
from earful.rating.terms import KNOWN
from earful.stream.rows import Row
from earful.support import outputs
from earful.support.errors import EarfulError, FileError, naming
from earful.support.tasks import on_processes
from earful.support.words import listed, name_key

Result = TypeVar("Result")
Progress = Callable[[float, float], None]

_COLUMNS, _EXCERPT = ("file", "rating", "low", "high", "class", "flags", "error", "note"), ("start_s", "end_s")


@dataclass(frozen=True)
class Source:
    path: Path
    selection: Selection
    calibration: Calibration

    def sound(self, needs: Needs) -> Sound:
        # A little past the limit is enough to tell that a recording is too long.
        end_s = min(self.selection.end_s or float("inf"), self.selection.start_s + LONGEST_S + 1)
        recording = load(self.path, replace(self.selection, end_s=end_s), self.calibration)
        with naming(self.path):
            sound = described(recording, needs)
        return replace(sound, calibrations=tuple(zip(recording.calibration, recording.pa_per_unit, strict=True)))


def named_sources(
    ratings: Ratings, sounds: Sequence[str], folder: Path, selection: Selection, options: CalibrationOptions
) -> tuple[dict[str, Source], list[str]]:
    """The file in `folder` for each of these sounds of the ratings, and a note if they were matched by number."""
    known = Calibrations(options)
    recordings = find_recordings([folder], known.is_calibrator)
    names = FileNames(recordings, folder)
    places = {name: answer.place for answer in reversed(ratings.answers) for name in (answer.sound, answer.over)}
    files, notes = {}, []
    for name in sounds:
        with naming(f"{ratings.source}: {places[name]}"):
            files[name] = names.find(name) or _by_last_part(names, name, sounds)
    if not any(files.values()) and (numbered := _by_number(sounds, recordings)):
        files = dict(numbered)
        notes.append(f"Sounds are matched to files by their numbers: {sounds[0]} is {numbered[sounds[0]].name}.")
    if unknown := [f"{places[name]}: {name!r}" for name, file in files.items() if file is None]:
        raise FileError(
            f"{ratings.source}: {len(unknown)} files are not in {folder}: {listed(unknown, '; ')}. Name their folder "
            "with --audio, leave them out with --exclude, or give --feature-table in place of audio."
        )
    paths = [file for file in files.values() if file]
    stated = known.for_files(paths)
    return {name: Source(path, selection, own) for name, path, own in zip(files, paths, stated, strict=True)}, notes


def _by_number(sounds: Sequence[str], recordings: Sequence[Path]) -> dict[str, Path]:
    """Sounds 1 and 2 are stimulus1.wav and stimulus02.wav, if exactly one series of files has every number."""
    series: dict[tuple[Path, str, str], dict[int, Path]] = defaultdict(dict)
    for file in recordings:
        if match := re.fullmatch(r"(\D*)(\d+)", file.stem):
            series[file.parent, match[1], file.suffix][int(match[2])] = file
    if not all(re.fullmatch(r"\d{1,9}", name) for name in sounds):
        return {}
    complete = [files for files in series.values() if all(int(name) in files for name in sounds)]
    return {name: complete[0][int(name)] for name in sounds} if len(complete) == 1 else {}


def _by_last_part(names: FileNames, name: str, sounds: Sequence[str]) -> Path | None:
    """A web page names its sounds by its own folders, which mean nothing here if all sounds have the same."""
    folder, _, last = name.rpartition("/")
    return names.find(last) if folder and all(sound.rpartition("/")[0] == folder for sound in sounds) else None


def study_sources(study: Study) -> dict[str, Source]:
    """Exactly the excerpts that were heard."""
    study = Store.find(study).verify(study)
    return {
        stimulus.name: Source(study.folder / stimulus.file, stimulus.selection, stimulus.calibration)
        for stimulus in study.stimuli
    }


def described_sources(sources: Sequence[Source], needs: Needs, progress: Progress) -> list[Sound]:
    return list(_in_parallel(partial(Source.sound, needs=needs), sources, progress))


def tabled_sounds(
    table: Path, key: str | None, names: Sequence[str], model: RatingModel
) -> tuple[dict[str, Sound], list[str]]:
    """Those of the named sounds that a table of features has, and notes on the others."""
    by_file = rows_by_sound(read_feature_rows(table, key, model.columns_in(), model.headings), {})
    exact = {name_key(file): rows for file, rows in by_file.items()}
    by_path = {Path(file): rows for file, rows in by_file.items()}
    by_ending = FileNames(list(by_path), table.parent)
    with naming(table):
        columns = model.columns_in(next(iter(by_file.values()), [{}])[0])
        sounds, problems = {}, {}
        for name in names:
            rows = exact.get(name_key(name)) or by_path.get(by_ending.find(name) or Path())
            try:
                if not rows:
                    raise EarfulError("It has no row.")
                sounds[name] = sound_of_rows(rows, columns)
            except EarfulError as error:
                problems[name] = str(error)
        if not sounds:
            raise FileError(f"No rated sound has its features there. {names[0]}: {problems[names[0]]}")
    notes = [f"The features are those in {table.name}, of {len(sounds):,} sounds."]
    for problem in dict.fromkeys(problems.values()):
        alike = [name for name, own in problems.items() if own == problem]
        notes.append(f"Left out of the model: {listed(alike)}. {problem}")
    return sounds, notes


def files_of_ratings(path: Path) -> list[Path]:
    """A table, the tables of a folder, or a study with all that belongs to it."""
    if path.is_dir():
        return list(path.iterdir())
    return study_files(path) if path.suffix.lower() == ".toml" else [path]


def files_read(sources: Sequence[Source], options: CalibrationOptions) -> list[Path]:
    """The recordings, and the files of their calibration."""
    recordings = [source.path for source in sources]
    return [*recordings, *Calibrations(options).files_read(recordings)]


def table_of_ratings(model: RatingModel) -> outputs.Kind:
    """How an earlier output of `rate` is recognised, whichever model it came from."""
    return outputs.table("a table of predicted ratings", _COLUMNS, [*_EXCERPT, *KNOWN, *model.learner.columns])


def sources_to_rate(
    model: RatingModel, paths: Sequence[Path], selection: Selection, options: CalibrationOptions
) -> list[Source]:
    if unknown := model.description.get("not_measured"):
        raise EarfulError(f"The model learned {listed(unknown)} from a table, so it rates only such a table.")
    known = Calibrations(options)
    files = find_recordings(paths, known.is_calibrator, foreign=True)
    return [Source(file, selection, stated) for file, stated in zip(files, known.for_files(files), strict=True)]


def rated_rows(
    model: RatingModel, sources: Sequence[Source], progress: Progress
) -> tuple[list[Row], list[CalibrationUse]]:
    """Give a row for each file, and the calibrations that were used. A file that cannot be rated has its "error"."""
    sounds = _in_parallel(partial(_sound_or_error, needs=model.needs_to_rate()), sources, progress)
    rows = []
    uses: list[CalibrationUse] = []
    for source, sound in zip(sources, sounds, strict=True):
        label = label_of(source.path)
        rows.append(_row(model, label, sound, source.selection.start_s))
        if isinstance(sound, Sound):
            uses += [(label, *channel) for channel in sound.calibrations]
    return rows, uses


def rated_table(model: RatingModel, table: Path) -> list[Row]:
    """A row for each sound of a table of features."""
    if model.learner.classic:
        raise EarfulError(f"The model {model.name} rates audio, and no table of features.")
    columns, rated = model.learner.columns, []
    rows = read_feature_rows(table, model.description["key"], columns, model.description["headings"])
    for name, own in rows_by_sound(rows, {}).items():
        try:
            rated.append(_row(model, name, sound_of_rows(own, columns)))
        except EarfulError as error:
            rated.append(_row(model, name, str(error)))
    return rated


def _sound_or_error(source: Source, needs: Needs) -> Sound | str:
    try:
        return source.sound(needs)
    except EarfulError as error:
        return str(error).removeprefix(f"{source.path}: ")


def _row(model: RatingModel, label: str, sound: Sound | str, start_s: float = 0.0) -> Row:
    row = dict.fromkeys((*_COLUMNS, *_EXCERPT, *model.learner.columns)) | {"file": label, "flags": ""}
    if isinstance(sound, str):
        return row | {"error": sound}
    try:
        rated = model.predict([sound])
    except EarfulError as error:
        return row | {"error": str(error)}
    notes = [f"Outside the training range: {', '.join(rated.unlike[0])}."] if rated.unlike[0] else []
    if model.description["simulated"]:
        notes.append("The model learned from simulated listeners.")
    if model.description["headings"] and sound.sample_rate:
        notes.append("The model learned from another program's features, which may differ from Earful's.")
    if sound.sounding_s:
        row |= {"start_s": start_s + sound.sounding_s[0], "end_s": start_s + sound.sounding_s[1]}
    return row | rated.rows()[0] | {"note": " ".join(notes) or None}


def _in_parallel(work: Callable[[Source], Result], sources: Sequence[Source], progress: Progress) -> Iterator[Result]:
    for done, result in enumerate(on_processes(work, sources), 1):
        progress(done, len(sources))
        yield result
