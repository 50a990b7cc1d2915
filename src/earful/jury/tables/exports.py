"""Brings the exports of listening-test and survey programs into a plain layout, long or wide."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from earful.audio.formats import SUFFIXES
from earful.jury.ratings import Scale
from earful.jury.tables.sheet import TIMESTAMPS, Sheet, ask_for, heading_key, is_blank, is_sound_file
from earful.support.errors import FileError
from earful.support.sheets import Line, plain_heading
from earful.support.words import listed, name_key

# A sound file's name within a question or within HTML.
_SOUND_FILE = re.compile(rf"""[^\s"'<>=()\[\]]+(?:{"|".join(map(re.escape, SUFFIXES))})\b""", re.IGNORECASE)
_QUALTRICS_OWN = re.compile(
    r"(start|end|recorded)_?date|status|ip_?address|progress|duration_in_seconds|finished|recipient\w+"
    r"|external_?reference|location_?(lat|long)itude|distribution_?channel|user_?language|sc\d+|q_[a-z]\w+"
    r"|\w+_(text|do(_\w+)?|first_click|last_click|page_submit|click_count)"
)


def tidy_export(sheet: Sheet) -> None:
    """Sets the roles that the program's own headings have, and drops the rows that hold no answer."""
    if sheet.program:
        sheet.notes.append(f"The table is read as an export of {sheet.program}.")
        _TIDY[sheet.program](sheet)


def _webmushra(sheet: Sheet) -> None:
    """A row for each condition of each trial. Sessions are appended one after another, and older ones have no id."""
    trial, condition = sheet.require("trial_id"), sheet.find("rating_stimulus") or sheet.require("stimuli")
    if "rating" not in sheet.named:
        scores = [h for h in sheet.headings if heading_key(h).startswith(("ratingscore", "stimulirating"))]
        _choose(sheet, "rating", scores)
    if sheet.roles["rating"] == sheet.find("rating_score"):
        sheet.scale = Scale(0, 100)
    sounds = [f"{line.text(trial)}/{line.text(condition)}" for line in sheet.lines]
    sheet.set_role("file", sounds)
    sheet.notes.append("A sound is a trial and a condition.")
    if "listener" not in sheet.named and (session := sheet.find("session_uuid")):
        sheet.roles["listener"] = session
    elif "listener" not in sheet.roles:
        sheet.set_role("listener", _sessions(sounds))
        sheet.notes.append("No column names the listeners; a new one begins where a sound comes again.")


def _sessions(trials: list[str], prefix: str = "") -> Iterator[str]:
    number, seen = 1, set[str]()
    for trial in trials:
        if trial in seen:
            number, seen = number + 1, set()
        seen.add(trial)
        yield f"{prefix}session {number}"


def _jspsych(sheet: Sheet) -> None:
    """A row for each screen. The rating is the response to the sound's own screen, or else to the next."""
    if "listener" not in sheet.roles and (heading := sheet.find("prolific_pid", "run_id", "subject_code")):
        sheet.roles["listener"] = heading
    if "listener" not in sheet.roles:
        indices = [line.text(sheet.require("trial_index")) for line in sheet.lines]
        sheet.set_role("listener", _sessions(indices, f"{Path(sheet.name).stem} ".lstrip()))
    responses: list[str] = [h for name in ("response", "button_pressed", "responses") if (h := sheet.find(name))]
    wanted = sheet.named.get("rating", "")
    if heading := sheet.roles.get("rating") if wanted else sheet.find("rating"):
        responses, wanted = [heading], ""
    columns = [sheet.require(sheet.named["file"])] if "file" in sheet.named else _columns_of_sounds(sheet)
    sounds = [_sound_on_screen(line, columns, "file" in sheet.named) for line in sheet.lines]
    given = [_response(line, responses) for line in sheet.lines]
    trials, ratings = {}, []
    for place, sound in enumerate(sounds):
        following = sounds[place + 1 : place + 2]
        if sound and not given[place] and following == [sound]:
            continue  # The next screen asks about this sound, and names it too.
        if sound:
            # A slider or a button that was left alone is a missing answer, whatever the next screen asks.
            only_plays = "keyboard" in sheet.lines[place].text(sheet.require("trial_type"))
            answer = given[place] or (given[place + 1] if only_plays and following == [""] else "")
            trials[place] = sound
            ratings.append(_one_answer(answer, wanted))
    sheet.lines = [sheet.lines[place] for place in trials]
    sheet.set_role("file", trials.values())
    sheet.set_role("rating", ratings)
    sheet.question = sheet.named.get("rating", "response")
    sheet.notes.append("Screens without a sound are not read. jsPsych counts buttons and Likert points from 0.")


def _sound_on_screen(line: Line, columns: list[str], any_name: bool) -> str:
    for column in columns:
        text = line.text(column)
        if is_sound_file(text) and "<" not in text:
            return text
        if within := _SOUND_FILE.search(text):
            return within[0]
        if any_name and not is_blank(line, column):
            return text
    return ""


def _response(line: Line, columns: list[str]) -> str:
    return next((line.text(column) for column in columns if not is_blank(line, column)), "")


def _one_answer(response: str, question: str) -> str:
    """A survey screen gives JSON, with an answer for each of its questions."""
    try:
        answers = json.loads(response) if response.startswith("{") else None
    except (ValueError, RecursionError):
        answers = None
    if not answers:
        if question and response:
            raise FileError(f"There is no column or question {question!r}.")
        return response
    if question not in answers and (question or len(answers) > 1):
        raise ask_for("ratings", "--rating-column", list(answers))
    return str(answers[question or next(iter(answers))])


def _psychopy(sheet: Sheet) -> None:
    """A row for each trial and each other routine. A component's answer is in NAME.response or NAME.keys."""
    if not any(heading_key(heading).endswith("thisrepn") for heading in _answered(sheet)) and not _columns_of_sounds(
        sheet
    ):
        sheet.lines = []  # The listener gave up before the first trial.
        return
    if "file" not in sheet.named and ((columns := _columns_of_sounds(sheet)) or "file" not in sheet.roles):
        _choose(sheet, "file", columns)
    sheet.lines = [line for line in sheet.lines if not is_blank(line, sheet.roles.get("file", ""))]
    if "rating" not in sheet.named and sheet.lines:
        answered = _answered(sheet)
        sliders = [heading for heading in answered if heading_key(heading).endswith("response")]
        _choose(sheet, "rating", sliders or [heading for heading in answered if heading_key(heading).endswith("keys")])
    if not any(sheet.text(line, "listener") for line in sheet.lines):
        sheet.set_role("listener", [Path(sheet.name).stem or "listener"] * len(sheet.lines))
    sheet.notes.append("Rows without a sound are not read.")


def _answered(sheet: Sheet) -> list[str]:
    return [heading for heading in sheet.headings if not all(is_blank(line, heading) for line in sheet.lines)]


def _columns_of_sounds(sheet: Sheet) -> list[str]:
    """Those that name sound files. The lists of a preloading screen do not count."""

    def names_a_sound(text: str) -> bool:
        return not text.startswith("[") and (is_sound_file(text) or bool("<" in text and _SOUND_FILE.search(text)))

    return [heading for heading in sheet.headings if any(names_a_sound(line.text(heading)) for line in sheet.lines)]


def _choose(sheet: Sheet, role: str, candidates: list[str]) -> None:
    if len(candidates) != 1:
        raise ask_for("sounds" if role == "file" else "ratings", f"--{role}-column", candidates or sheet.headings)
    sheet.roles[role] = candidates[0]


def _qualtrics(sheet: Sheet) -> None:
    """Below the headings come the questions' texts and, in CSV, a row of import ids."""
    identity, texts = sheet.require("responseid"), {}
    if plain_heading(sheet.lines[0].text(identity)) == "response_id" or "ImportId" in str(sheet.lines[1:2]):
        questions = sheet.lines.pop(0)
        texts = {heading: questions.text(heading) for heading in sheet.headings}
    if sheet.lines and "ImportId" in sheet.lines[0].text(identity):
        sheet.lines.pop(0)

    channel, status = sheet.find("DistributionChannel") or "", sheet.find("Status") or ""

    def is_preview(line: Line) -> bool:
        return line.text(channel) in ("preview", "test") or line.text(status) == "Survey Preview"

    if previews := [line.number for line in sheet.lines if is_preview(line)]:
        sheet.notes.append(f"Left out the previews in rows {listed(previews)}.")
        sheet.lines = [line for line in sheet.lines if not is_preview(line)]
    sheet.roles.setdefault("listener", identity)
    asked = {}
    for heading in sheet.headings:
        if heading not in (identity, sheet.roles["listener"]) and not _QUALTRICS_OWN.fullmatch(plain_heading(heading)):
            text = (texts.get(heading) or heading).replace(" – ", " - ")
            # A matrix or slider has the text "question - row", and a loop "field - question".
            question, dash, row = text.rpartition(" - ")
            if dash and re.match(r"\d+_", heading):
                row, _, question = text.partition(" - ")
            asked[heading] = (question, row) if dash else (text, "")
    _questions_as_sounds(sheet, asked)


def _google_forms(sheet: Sheet) -> None:
    """A row for each response. A grid has the headings "question [row]"."""
    if "listener" not in sheet.roles:
        sheet.set_role("listener", [f"row {line.number}" for line in sheet.lines])
    asked = {}
    for heading in sheet.headings:
        if heading != sheet.roles["listener"] and heading_key(heading) not in TIMESTAMPS:
            grid = re.fullmatch(r"(.*?)\s*\[(.+)\]", heading, re.DOTALL)
            asked[heading] = (grid[1], grid[2]) if grid else (heading, "")
    _questions_as_sounds(sheet, asked)


def _questions_as_sounds(sheet: Sheet, asked: dict[str, tuple[str, str]]) -> None:
    """`asked` has each column's question and, in a grid, its row. `--rating-column` picks a question by its words."""
    in_file_names = {}
    for heading, (question, row) in asked.items():
        if is_sound_file(row):
            in_file_names[heading] = (question, row)
        elif file := _SOUND_FILE.search(f"{question} {row} {heading}"):
            in_file_names[heading] = (f"{question} {row}".replace(file[0], "…").strip(), file[0])
    in_grids = {heading: pair for heading, pair in asked.items() if pair[1]}
    named = next((found for found in (in_file_names, in_grids) if len(found) > 1), None)
    chosen = named or asked
    if wanted := sheet.named.get("rating"):
        chosen = {h: pair for h, pair in chosen.items() if name_key(wanted) in name_key(f"{h} {pair[0]}")}
    questions = list(dict.fromkeys(question for question, _ in (chosen or named or asked).values()))
    sounds = Counter(sound for _, sound in chosen.values())
    if not chosen or (named and len(questions) > 1 and (named is in_grids or max(sounds.values()) > 1)):
        raise FileError(
            f"Which question holds the ratings? Give --rating-column some words of one: {listed(questions, '; ')}"
        )
    if named:
        sheet.sounds = {heading: sound for heading, (_, sound) in chosen.items()}
    else:
        # Without a grid, one question that is asked again and again is the one about the sounds.
        bare = {heading: re.sub(r"[\W\d_]+", " ", question).strip() for heading, (question, _) in chosen.items()}
        ((commonest, count),) = Counter(bare.values()).most_common(1)
        repeats = count > max(2, len(chosen) / 2)
        sheet.sounds = {heading: heading for heading in chosen if not repeats or bare[heading] == commonest}
        questions = [commonest] if repeats else []
        sheet.descriptions = {heading: question for heading, (question, _) in chosen.items()}
    sheet.question = questions[0] if questions else ""
    sheet.roles = {"listener": sheet.roles["listener"]}


_TIDY: dict[str, Callable[[Sheet], None]] = {
    "webMUSHRA": _webmushra,
    "jsPsych": _jspsych,
    "PsychoPy": _psychopy,
    "Qualtrics": _qualtrics,
    "Google Forms": _google_forms,
}
