"""Ratings as people keep them, and as other programs export them, give the panel of a clean table."""

import csv
import itertools
import json
import unicodedata

import numpy as np
import pandas
import pytest

import earful
from earful import jury

SOUNDS, PEOPLE = ["fan.wav", "pump.wav", "Lüfter.wav", "door.wav", "drill.wav"], range(1, 7)
RATING = {(p, s): 2 * i + p % 3 for p in PEOPLE for i, s in enumerate(SOUNDS)}
MEANS = [1, 3, 5, 7, 9]
LISTENERS = [f"L{p}" for p in PEOPLE]
LONG = [["file", "listener", "rating"], *([s, f"L{p}", value] for (p, s), value in RATING.items())]


def of_sound(sound):
    return [RATING[p, sound] for p in PEOPLE]


def of_listener(p):
    return [RATING[p, sound] for sound in SOUNDS]


def saved(rows, name="r.csv", separator=",", title=False, gaps=False):
    """With semicolons, numbers have a decimal comma."""
    with open(name, "w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, delimiter=separator)
        writer.writerows([["Listening test, March"], []] if title else [])
        for row in rows:
            writer.writerow([str(c).replace(".", ",") if isinstance(c, float) and separator == ";" else c for c in row])
            writer.writerows([[""] * len(row)] if gaps else [])
    return name


def checked(rows, **options):
    return jury.check(jury.read_ratings(saved(rows), **options), normality=False)


def jspsych(p, screens):
    header = ["success", "trial_type", "trial_index", "time_elapsed", "rt", "stimulus", "response"]
    welcome = [[True, "preload", "", "", ""], ["", "html-button-response", 900, "<p>Press a button; go on</p>", 0]]
    rows = welcome + [["", *screen] for s in SOUNDS for screen in screens(f"audio/{s}", RATING[p, s])]
    return [header, *([row[0], row[1], index, 1000 * index, *row[2:]] for index, row in enumerate(rows))]


def slider(sound, value):
    return [["audio-slider-response", 1234.5, sound, value], ["html-keyboard-response", "null", "+", "null"]]


def play_then_ask(sound, value):
    return [["audio-keyboard-response", "null", sound, "null"], ["survey-likert", 800, "", json.dumps({"Q0": value})]]


def psychopy(p):
    header = (
        "soundFile trials.thisRepN trials.thisN key_resp.keys slider.response slider.rt participant psychopyVersion"
    )
    rows = [[f"sounds/{s}", 0, n, "", float(RATING[p, s]), 1.25, p, "2024.2"] for n, s in enumerate(SOUNDS)]
    return [[*header.split(), ""], ["", "", "", "space", "", "", p, "2024.2"], *rows]


def qualtrics(headings, texts):
    own = ["StartDate", "Status", "Progress", "Duration (in seconds)", "ResponseId", "DistributionChannel", "Q1"]
    return [
        [*own, *headings, "Q9_Page Submit"],
        [
            "Start Date",
            "Response Type",
            "Progress",
            own[3],
            "Response ID",
            "Channel",
            "How old are you?",
            *texts,
            "Timing",
        ],
        [json.dumps({"ImportId": name, "timeZone": "Z"}) for name in [*own, *headings, "Q9"]],
        ["2026-03-01 09:00:00", 1, 100, 7, "R_0", "preview", 1, 10, 0, 10, 0, 10, 2],
        *(["2026-03-01 10:00:00", 0, 100, 300 + p, f"R_{p}", "anonymous", 4, *of_listener(p), 2.5] for p in PEOPLE),
    ]


def joined(tables):
    return [tables[0][0], *(row for table in tables for row in table[1:])]


LAYOUTS = {
    "long": LONG,
    "long, with a mean as a listener": [*LONG, *([s, "Mean", 9.5] for s in SOUNDS), *([s, "SD", 0.9] for s in SOUNDS)],
    "wide with a mean": [["file", *LISTENERS, "mean"], *([s, *of_sound(s), 2 * i + 1] for i, s in enumerate(SOUNDS))],
    "wide with a level": [
        ["No", "file", "LAeq", *LISTENERS],
        *([i + 1, s, 52 + 4 * i, *of_sound(s)] for i, s in enumerate(SOUNDS)),
    ],
    "wide with summaries in another language": [
        ["file", "Poziom", *LISTENERS, "Razem", "Odchylenie"],
        *([s, 52.5 + i, *of_sound(s), sum(of_sound(s)), 0.89] for i, s in enumerate(SOUNDS)),
    ],
    "wide with rows of summaries": [
        ["listener", *SOUNDS],
        *([f"L{p}", *of_listener(p)] for p in PEOPLE),
        ["Average", *MEANS],
        ["SD", *[0.89] * 5],
    ],
    "wide, as pandas saves it": [["", "file", *LISTENERS], *([i, s, *of_sound(s)] for i, s in enumerate(SOUNDS))],
    "a survey": [
        ["participant", "Progress", "Age", *(s[:-4] for s in SOUNDS), "Total"],
        *([f"R_{p}", 100, 20 + p, *of_listener(p), sum(of_listener(p))] for p in PEOPLE),
    ],
    "jsPsych, a slider": joined([jspsych(p, slider) for p in PEOPLE]),
    "jsPsych, a question after the sound": joined([jspsych(p, play_then_ask) for p in PEOPLE]),
    "PsychoPy": joined([psychopy(p) for p in PEOPLE]),
    "Qualtrics, a matrix": qualtrics(
        [f"Q2_{n}" for n in range(5)], [f"How annoying, in all? - {s[:-4]}" for s in SOUNDS]
    ),
    "Qualtrics, a question each": qualtrics([s[:-4] for s in SOUNDS], ["How annoying is this sound?"] * 5),
    "Google Forms, a grid": [
        ["Timestamp", "Username", "Your age", *(f"How annoying? [{s}]" for s in SOUNDS), "Any remarks?"],
        *([f"2026/03/01 10:0{p}:00 AM GMT+1", f"{p}@example.org", 9, *of_listener(p), "no, none"] for p in PEOPLE),
    ],
    "Google Forms, one question again and again": [
        ["Zeitstempel", "Wie müde sind Sie?", *["Wie lästig ist das?"] * 5],
        *(["01.03.2026 10:00:00", 3, *(v or "0 (gar nicht)" for v in of_listener(p))] for p in PEOPLE),
    ],
}
SAVINGS = [{}, {"separator": ";"}, {"separator": "\t", "gaps": True}, {"title": True, "gaps": True}]


@pytest.mark.parametrize("saving", SAVINGS, ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_clean_panel_however_it_is_saved(layout, saving):
    panel = jury.check(jury.read_ratings(saved(LAYOUTS[layout], **saving)), normality=False)
    assert [sound.mean for sound in panel.sounds] == pytest.approx(MEANS)
    assert ([listener.kept for listener in panel.listeners], panel.scale) == ([True] * 6, jury.Scale(0, 10))


@pytest.mark.parametrize(
    ("layout", "names"),
    [
        ("wide with a level", ["No (an index)", "LAeq (a measurement)"]),
        ("wide with summaries in another language", ["Poziom", "Razem", "Odchylenie"]),
        ("wide with rows of summaries", ["Average", "SD"]),
        ("a survey", ["Progress", "Age", "Total"]),
        ("Qualtrics, a matrix", ["previews in rows 4", "Progress", "Q1"]),
    ],
)
def test_what_is_left_out_is_named(layout, names):
    notes = " ".join(note for note in checked(LAYOUTS[layout]).notes if "Left out" in note or "not read" in note)
    assert [name for name in names if name not in notes] == []


def test_a_listener_called_sd_is_a_listener_and_include_keeps_any_column():
    rows = [["file", "SD", "Min", "Level", "L4", "L5", "L6"], *([s, *of_sound(s)] for s in SOUNDS)]
    assert [listener.listener for listener in checked(rows).listeners] == ["SD", "Min", "L4", "L5", "L6"]
    assert len(checked(rows, include=["level"]).listeners) == 6


def test_sounds_may_be_named_after_their_level():
    names = ["fan 50 dB", "1000 rpm", "high speed", "70 dB", "Old door"]
    panel = checked([["listener", *names], *([f"L{p}", *of_listener(p)] for p in PEOPLE)])
    assert [sound.file for sound in panel.sounds] == names


@pytest.mark.parametrize("table", [lambda p: jspsych(p, slider), psychopy])
def test_a_folder_with_a_file_for_each_listener_is_one_panel(tmp_path, table):
    (tmp_path / "data").mkdir()
    for p in PEOPLE:
        saved(table(p), f"data/p{p}.csv")
    saved(table(1)[:2], "data/gave-up.csv")
    panel = jury.check(jury.read_ratings("data"), normality=False)
    assert ([sound.mean for sound in panel.sounds], len(panel.listeners)) == (pytest.approx(MEANS), 6)
    assert "These files have no ratings: gave-up.csv." in panel.notes


@pytest.mark.parametrize("session", ["session_uuid", "age"])
@pytest.mark.parametrize("columns", [{}, {"file": "rating_stimulus", "rating": "rating_score"}])
def test_a_sound_of_webmushra_is_a_trial_and_a_condition(session, columns):
    header = [
        "session_test_id",
        session,
        "trial_id",
        "rating_stimulus",
        "rating_score",
        "rating_time",
        "rating_comment",
    ]
    rows = [["demo", p, f"t{t}", f"C{c}", 4 * t + c + p, 5000, ""] for p in PEOPLE for t in range(3) for c in range(4)]
    panel = checked([header, *rows], columns=columns)
    assert {sound.file: sound.mean for sound in panel.sounds} == {f"t{n // 4}/C{n % 4}": n + 3.5 for n in range(12)}
    assert (len(panel.listeners), panel.scale) == (6, jury.Scale(0, 100))


def test_a_survey_with_two_questions_for_each_sound_asks_which():
    header = ["Timestamp", *(f"How {word} is it? [{s}]" for word in ("pleasant", "annoying") for s in SOUNDS)]
    rows = [header, *(["today", *(10 - v for v in of_listener(p)), *of_listener(p)] for p in PEOPLE)]
    with pytest.raises(earful.FileError, match=r"--rating-column.*How pleasant is it\?; How annoying is it\?"):
        checked(rows)
    assert [sound.mean for sound in checked(rows, columns={"rating": "annoying"}).sounds] == MEANS
    assert jury.read_ratings("r.csv", columns={"rating": "pleasant"}).direction == "falling"


def test_answers_to_different_questions_are_not_taken_for_repeats():
    rows = [[*LONG[0], "attribute"], *([*row, word] for row in LONG[1:] for word in ("loud", "sharp"))]
    with pytest.raises(earful.FileError, match=r"each 'attribute' of a sound: loud, sharp.*--where"):
        checked(rows)
    assert [sound.mean for sound in checked(rows, where={"attribute": "Loud"}).sounds] == MEANS
    with pytest.raises(earful.FileError, match="No row has 'dull' under 'attribute'; there are loud, sharp"):
        checked(rows, where={"attribute": "dull"})


@pytest.mark.parametrize("code", [99, 999, -1, -99, 77])
def test_the_scale_is_not_widened_for_a_code(code):
    rows = [[*row[:2], code] if row[0] == "pump.wav" and row[1] < "L4" else row for row in LONG]
    with pytest.raises(earful.FileError, match=f"row 3: {code} is off the scale of 0 to 10; row 8: .*; row 13: "):
        checked(rows)


@pytest.mark.parametrize(
    ("means", "scale"), [([3.6, 4.2, 5.0], None), ([1.2, 3, 6.1], None), ([1.5, 4, 8.5], (0, 10)), ([12, 40], (0, 100))]
)
def test_means_settle_the_scale_only_if_one_is_plausible(means, scale):
    rows = [["file", "mean"], *([f"s{n}", mean] for n, mean in enumerate(means))]
    if scale:
        assert checked(rows).scale == jury.Scale(*scale)
    else:
        with pytest.raises(earful.FileError, match=r"or 0 to 10.*--scale"):
            checked(rows)


def test_answers_that_fill_half_of_a_usual_scale_ask_for_it_and_a_table_may_state_it():
    rows = [[*row[:2], row[2] // 2] for row in LONG[1:]]
    with pytest.raises(earful.FileError, match=r"from 0 to 5.*--scale"):
        checked([LONG[0], *rows])
    stating = [[*LONG[0], "scale_low", "scale_high"], *([*row, 0, 6] for row in rows)]
    assert checked(stating).scale == jury.Scale(0, 6)
    with pytest.raises(earful.FileError, match="as 0 to 10 and as 0 to 6"):
        checked(stating, scale=(0, 10))


def test_names_match_in_both_forms_of_unicode_and_after_earfuls_own_csv():
    def spelt(name, listener):
        return unicodedata.normalize("NFD" if listener == "L2" else "NFC", name.replace("fan", "-6 dB"))

    earful.write_table([{"file": spelt(s, n), "listener": n, "rating": v} for s, n, v in LONG[1:]], "r.csv")
    assert jury.read_ratings("r.csv").sounds == ["-6 dB.wav", *SOUNDS[1:]]


def test_a_dataframe_is_read_like_its_file():
    long = pandas.DataFrame(LONG[1:], columns=LONG[0])
    wide = long.pivot(index="listener", columns="file", values="rating")[SOUNDS]
    with_gap = pandas.concat([long, pandas.DataFrame([["fan.wav", "L9", np.nan]], columns=LONG[0])])
    for frame in (long, wide, wide.T, with_gap):
        assert [sound.mean for sound in jury.check(jury.read_ratings(frame), normality=False).sounds] == MEANS


def test_a_survey_in_the_street_has_a_mean_for_each_place(shared):
    path = shared / "data/ratings/isd/ratings.csv"
    panel = jury.check(jury.read_ratings(path, columns={"file": "LocationID"}), normality=False)
    expected = pandas.read_csv(path).groupby("LocationID").annoying.mean().to_dict()
    assert {sound.file: sound.mean for sound in panel.sounds} == pytest.approx(expected)


@pytest.mark.parametrize("sounds", ["12345", "ABCDE"])
@pytest.mark.parametrize("sides", [None, "12", "AB"])
def test_a_choice_names_a_side_or_a_sound_throughout_also_if_sounds_are_called_like_sides(sounds, sides):
    rows = [["first", "second", "chosen"]]
    for first, second in itertools.permutations(sounds, 2):
        rows.append([first, second, sides[second > first] if sides else max(first, second)])
    answers = jury.read_ratings(saved(rows)).answers
    assert [answer.sound > answer.over for answer in answers] == [True] * 20


@pytest.mark.parametrize("word", ["Rating", "Score", "Level"])
def test_every_column_of_a_lettered_series_is_read(word):
    names = [f"{word} {letter}" for letter in "ABCDEF"]
    by_sound = [["file", *names], *([sound, *of_sound(sound)] for sound in SOUNDS)]
    assert jury.read_ratings(saved(by_sound)).listeners == names
    by_listener = [["listener", *names[:5]], *([f"L{p}", *of_listener(p)] for p in PEOPLE)]
    assert jury.read_ratings(saved(by_listener)).sounds == names[:5]
