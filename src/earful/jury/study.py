"""The study file: what is asked, in which words, and exactly which excerpts are heard."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from earful.audio import scale as audio_scale
from earful.audio.calibration import Calibration
from earful.audio.checks import valid_choice, valid_seconds
from earful.audio.recording import Recording, Selection, load
from earful.jury import design
from earful.jury.ratings import Scale
from earful.jury.texts import wording
from earful.support.errors import FileError, naming

FORMAT = 2
#: Each method's scale. Paired comparisons are scored as a chance in per cent.
METHODS = {
    "icben": Scale(1, 5),
    "1-5": Scale(1, 5),
    "1-7": Scale(1, 7),
    "0-10": Scale(0, 10),
    "slider": Scale(0, 100),
    "paired": Scale(0, 100),
}
LONGEST_CLIP_S, MOST_STIMULI, MOST_REPEATS, MOST_SCALES = 120, 500, 20, 40
LEAST_SONE, MOST_SONE = 0.5, 100
#: The name of the one scale of a study that lists no [[scales]].
RATING = "rating"
#: The columns of an export that hold no ratings. No scale may have one of these names.
OTHER_COLUMNS = ("file", "listener", "repeat", "trial", "answered_utc", "scale_low", "scale_high")
#: A study names the filter to apply, or else the headphones' measured response, which Earful inverts.
HEADPHONE_SETTINGS = ("headphone_filter", "headphone_response")

_SETTINGS = [
    *("format", "method", "clip_s", "repeats", "practice", "partners", "labels", "equal_loudness_sone"),
    *HEADPHONE_SETTINGS,
    *("text", "scales", "stimuli"),
]


@dataclass(frozen=True)
class Stimulus:
    name: str
    file: str
    start_s: float
    length_s: float
    channels: tuple[int, ...]
    pa_per_unit: tuple[float, ...]
    #: What brings it to the study's equal loudness. It is computed, and is no setting of the study file.
    gain_db: float = 0.0

    @property
    def selection(self) -> Selection:
        return Selection(self.channels, self.start_s, self.start_s + self.length_s)

    @property
    def calibration(self) -> Calibration:
        """From the file's sample values to the pascals that listeners hear."""
        factors = tuple(factor * 10 ** (self.gain_db / 20) for factor in self.pa_per_unit)
        return Calibration(audio_scale.Scale("the study", factors, channels=self.channels))


@dataclass(frozen=True)
class Attribute:
    """One of the scales on which each sound is rated. `labels` name its two ends, or each of its points."""

    name: str
    question: str
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Headphones:
    """The file that equalises the headphones, and which of `HEADPHONE_SETTINGS` names it."""

    setting: str
    file: str


@dataclass(frozen=True)
class Study:
    path: Path
    method: str
    repeats: int
    practice: int
    #: In paired comparisons, with how many others each sound is compared in a pass.
    partners: int
    #: In paired comparisons there is one, whose labels are the words for the first and the second sound.
    attributes: tuple[Attribute, ...]
    text: dict[str, str]
    stimuli: tuple[Stimulus, ...]
    equal_loudness_sone: float | None = None
    headphones: Headphones | None = None

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def paired(self) -> bool:
        return self.method == "paired"

    @property
    def choices(self) -> range:
        """The values that a listener can answer."""
        return choices_of(self.method)

    @property
    def trials(self) -> int:
        return self.repeats * (len(self.stimuli) * self.partners // 2 if self.paired else len(self.stimuli))

    @property
    def minutes(self) -> float:
        mean_length_s = sum(stimulus.length_s for stimulus in self.stimuli) / len(self.stimuli)
        return design.minutes(self.trials + self.practice, mean_length_s, self.paired, len(self.attributes))

    def recording(self, stimulus: Stimulus) -> Recording:
        return load(self.folder / stimulus.file, stimulus.selection, stimulus.calibration)


def read_study(path: Path) -> Study:
    """Read and check a study file of any released format. Its recordings are not opened."""
    with naming(path):
        if path.is_dir():
            raise FileError(f"This is a folder. Make a study file for its sounds with: earful jury new {path}")
        try:
            settings = tomllib.loads(path.read_text("utf-8-sig"))
        except OSError as error:
            raise FileError(f"Cannot open the study: {error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            raise FileError(f"The study is not valid TOML in UTF-8: {error}.") from error
        if _whole(settings, "format", 1, 1 << 30) > FORMAT:
            raise FileError("The study is from a newer Earful. Upgrade to use it.")
        _only(settings, _SETTINGS)
        method = valid_choice("method", str(settings.get("method")), METHODS)
        text = _text(settings.get("text", {}))
        stimuli = _stimuli(settings)
        return Study(
            path,
            method,
            repeats=_whole(settings, "repeats", 1, MOST_REPEATS),
            practice=_whole(settings, "practice", 0, 20),
            partners=_partners(settings, len(stimuli) - 1),
            attributes=_attributes(settings, method, text),
            text=text,
            stimuli=stimuli,
            equal_loudness_sone=valid_sone(settings.get("equal_loudness_sone")),
            headphones=_headphones(settings),
        )


def choices_of(method: str) -> range:
    scale = METHODS[method]
    return range(1, 3) if method == "paired" else range(int(scale.low), int(scale.high) + 1)


def fitted_labels(five_words: Sequence[str], method: str) -> list[str]:
    """All five words on a five-point scale, and the two at the ends on any other."""
    return list(five_words) if len(choices_of(method)) == len(five_words) else [five_words[0], five_words[-1]]


def valid_sone(value: Any) -> float | None:
    if value is None:
        return None
    if type(value) not in (int, float) or not LEAST_SONE <= value <= MOST_SONE:
        raise FileError(f"equal_loudness_sone must be a number from {LEAST_SONE} to {MOST_SONE}, not {value!r}.")
    return float(value)


def _only(settings: Any, known: Sequence[str]) -> None:
    if not isinstance(settings, dict):
        raise FileError(f"Expected a table of {', '.join(known)}, not {settings!r}.")
    if unknown := settings.keys() - known:
        raise FileError(f"Unknown setting {min(unknown)!r}; the settings here are {', '.join(known)}.")


def _whole(settings: dict[str, Any], key: str, least: int, most: int) -> int:
    if type(value := settings.get(key)) is not int or not least <= value <= most:
        raise FileError(f"{key} must be a whole number from {least} to {most}, not {value!r}.")
    return value


def _is_file_name(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def _text(stated: Any) -> dict[str, str]:
    """Texts that the study leaves out are those of its language."""
    _only(stated, list(wording("en").text))
    text = wording(str(stated.get("language", "en"))).text | {key: str(value) for key, value in stated.items()}
    valid_choice("direction", text["direction"].lower(), ("ltr", "rtl", "auto"))
    return text


def _partners(settings: dict[str, Any], others: int) -> int:
    partners = _whole({"partners": others} | settings, "partners", min(2, others), others)
    if partners % 2 and partners < others:
        raise FileError(f"partners must be even, or {others} for all pairs, so that the design is balanced.")
    return partners


def _headphones(settings: dict[str, Any]) -> Headphones | None:
    stated = [Headphones(key, settings[key]) for key in HEADPHONE_SETTINGS if key in settings]
    if len(stated) > 1 or not all(_is_file_name(entry.file) for entry in stated):
        raise FileError(f"Name one file, either as {' or as '.join(HEADPHONE_SETTINGS)}.")
    return stated[0] if stated else None


def _attributes(settings: dict[str, Any], method: str, text: dict[str, str]) -> tuple[Attribute, ...]:
    if method == "paired":
        if settings.get("labels") or "scales" in settings:
            raise FileError("The method paired takes neither labels nor [[scales]].")
        return (Attribute(RATING, text["paired_question"], (text["first"], text["second"])),)
    common_labels = settings.get("labels", fitted_labels(wording(text["language"]).icben, method))
    if "scales" not in settings:
        return (Attribute(RATING, text["question"], _labels(common_labels, method)),)
    listed = settings["scales"]
    if not isinstance(listed, list) or not 1 <= len(listed) <= MOST_SCALES:
        raise FileError(f"A study has 1 to {MOST_SCALES} [[scales]].")
    attributes: list[Attribute] = []
    for number, entry in enumerate(listed, 1):
        with naming(f"scale {number}"):
            _only(entry, ["name", "question", "labels"])
            name = _scale_name(entry.get("name"), [earlier.name for earlier in attributes])
            labels = _labels(entry.get("labels", common_labels), method)
            attributes.append(Attribute(name, str(entry.get("question", name)), labels))
    return tuple(attributes)


def _scale_name(name: Any, taken: Sequence[str]) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[^\W_]+(_[^\W_]+)*", name):
        raise FileError(f"Its name heads a column, so it is letters and digits, with _ between words; not {name!r}.")
    if name.casefold() in {other.casefold() for other in (*OTHER_COLUMNS, *taken)}:
        raise FileError(f"The name {name!r} is taken, by another scale or another column of the export.")
    return name


def _labels(labels: Any, method: str) -> tuple[str, ...]:
    counts = {"icben": [5], "slider": [2]}.get(method, [2, len(choices_of(method))])
    if not isinstance(labels, list) or len(labels) not in counts:
        raise FileError(f"The method {method} takes a list of {' or '.join(map(str, counts))} labels.")
    return tuple(map(str, labels))


def _stimuli(settings: dict[str, Any]) -> tuple[Stimulus, ...]:
    listed = settings.get("stimuli")
    if not isinstance(listed, list) or not 2 <= len(listed) <= MOST_STIMULI:
        raise FileError(f"A study has 2 to {MOST_STIMULI} [[stimuli]].")
    clip_s = valid_seconds("clip_s", settings.get("clip_s"), least=0.2)
    stimuli = tuple(_stimulus(number, entry, clip_s) for number, entry in enumerate(listed, 1))
    names = [stimulus.name.casefold() for stimulus in stimuli]
    if len(set(names)) < len(names):
        raise FileError(f"Two stimuli have the same name, {max(names, key=names.count)!r}.")
    return stimuli


def _stimulus(number: int, entry: Any, clip_s: float) -> Stimulus:
    with naming(f"stimulus {number}"):
        _only(entry, ["name", "file", "start_s", "length_s", "channels", "pa_per_unit"])
        channels, scale = entry.get("channels"), audio_scale.stated_scale(pa_per_unit=entry.get("pa_per_unit", []))
        whole = isinstance(channels, list) and all(type(channel) is int for channel in channels)
        if not (_is_file_name(entry.get("file")) and whole and scale and len(scale.factors) == len(channels) <= 2):
            raise FileError("It needs a file, one or two channels, and a pa_per_unit for each.")
        start_s = valid_seconds("start_s", entry.get("start_s", 0))
        length_s = valid_seconds("length_s", entry.get("length_s", clip_s), least=0.2)
        if length_s > LONGEST_CLIP_S:
            raise FileError(f"An excerpt lasts {LONGEST_CLIP_S} s at most.")
        factors = tuple(map(float, scale.factors))
        return Stimulus(
            str(entry.get("name", entry["file"])), entry["file"], start_s, length_s, tuple(channels), factors
        )
