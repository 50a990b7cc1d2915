"""A listening test's study file, stored answers and server. Its pages are in test_listening_pages.py."""

import shutil
import socket
import sqlite3
import tomllib
from collections import Counter
from contextlib import closing
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import keys
import numpy as np
import psutil
import pytest
import soundfile
from conftest import peak_bytes_of
from hypothesis import given
from hypothesis import strategies as st
from listening import CLIENT, answer_all, crowd, edit, make_study, serving, value_for
from typer.testing import CliRunner

import earful
from earful.audio.recording import load
from earful.cli import app
from earful.jury import design
from earful.jury.export import write_answers
from earful.jury.store import Store, StoreError
from earful.jury.study import read_study
from earful.jury.texts import LANGUAGES
from earful.rating.files import study_sources
from earful.support import web


@pytest.fixture
def serve():
    with serving() as serve:
        yield serve


def jury(*arguments):
    return CliRunner().invoke(app, ["jury", *map(str, arguments)], catch_exceptions=False).output


def by_level(listener, stimuli):
    return [1 + stimuli[0]]


def open_store(path, **options):
    return Store(path).open_for(read_study(path), **options)


# The server


@pytest.mark.long
def test_fifty_listeners_at_once_lose_nothing(serve):
    crowd(serve(path := make_study(repeats=2)), 50)
    rows = Store(path).rows()[1]
    assert [row["rating"] for row in rows] == [
        value_for(listener, trial) for listener in range(50) for trial in range(8)
    ]
    assert set(Counter((row["listener"], row["file"]) for row in rows).values()) == {2}


def test_a_link_reaches_its_own_trials_and_nothing_else(serve):
    server = serve(path := make_study())
    mine, _ = server.links(2)
    client, token = CLIENT, mine.rpartition("/")[2]
    assert client.get(f"{mine}/audio/practice/0/0?rate=48000").status_code == 404
    assert client.post(f"{mine}/answer", json={"trial": 0, "value": 1}).status_code == 422
    for step in ("consent", "ready"):
        client.post(f"{mine}/{step}")
    missing = [
        f"{mine}x/state",
        *(f"{server.address}/operator/{token}{page}" for page in ("", "/listeners", "/ratings.csv")),
    ]
    missing += [f"{mine}/audio/trial/{place}?rate=48000" for place in ("1/0", "-1/0", "0/1")]
    missing += [
        f"{server.address}/{name}" for name in ("assets/..%2fstore.py", "assets/operator.html", "study.toml", "docs")
    ]
    assert {client.get(url).status_code for url in missing} == {404}
    wrong = [{"trial": 1, "value": 1}, {"trial": 0, "value": 6}, {"trial": 0, "value": 2.5}, {"trial": -1, "value": 1}]
    wrong += [{"trial": 0, "value": [1, 1]}, {"trial": 0, "value": []}]
    assert {client.post(f"{mine}/answer", json=body).status_code for body in wrong} == {422}
    assert client.get(server.address, headers={"Host": "example.org"}).status_code == 403
    assert client.post(server.address, headers={"Origin": "http://example.org"}).status_code == 403
    for value in (2, 5):
        client.post(f"{mine}/answer", json={"trial": 0, "value": value})
    assert [(row["listener"], row["rating"]) for row in Store(path).rows()[1]] == [("L001", 2)]


def test_a_server_stores_nothing_once_another_serves_a_changed_study(serve):
    link = serve(path := make_study()).prepared_link()
    edit(path, "start_s = 0.0", "start_s = 0.5")
    open_store(path)
    assert CLIENT.post(f"{link}/consent").status_code == 507


def test_the_room_s_network_comes_first_among_a_computer_s_addresses(monkeypatch):
    interfaces = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "eth0": "192.0.2.9", "wlan0": "192.0.2.7"}
    entries = {name: [SimpleNamespace(family=socket.AF_INET, address=address)] for name, address in interfaces.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: entries)
    monkeypatch.setattr(
        psutil, "net_if_stats", lambda: {name: SimpleNamespace(isup=name != "eth0") for name in entries}
    )
    assert web.network_addresses("0.0.0.0", 80) == ["http://192.0.2.7:80", "http://172.17.0.1:80"]
    assert web.network_addresses("192.0.2.9", 80) == ["http://192.0.2.9:80"]
    assert web.network_addresses("127.0.0.1", 80) == []


# Withdrawal


def traces(store, number):
    """What only this listener left in the file: their link, their order of trials, and the times of their answers."""
    with closing(sqlite3.connect(store.path)) as database:
        own = database.execute(
            "SELECT token, trials, consented_utc FROM listener WHERE number = ?", [number]
        ).fetchone()
        answers = database.execute("SELECT value || answered_utc FROM answer WHERE listener = ?", [number]).fetchall()
    return [text.encode() for text in [*own, *(text for (text,) in answers)]]


def test_a_withdrawn_listener_is_in_neither_the_file_s_bytes_nor_an_export(serve):
    # Enough answers to fill several pages of the file, whose splitting leaves copies behind.
    path = make_study("slider", count=10, repeats=4)
    store = answer_all(path, 6, lambda listener, stimuli: [97 if listener == 1 else stimuli[0]])
    server, gone, kept = serve(path), traces(store, 2), store.rows()[1]
    assert all(trace in store.path.read_bytes() for trace in gone)
    assert "Erased the 40 answers of L002" in jury("withdraw", path, "l2")

    stored = b"".join(file.read_bytes() for file in Path().glob("study.answers*"))
    assert [trace for trace in [*gone, b"[97]"] if trace in stored] == []
    assert store.rows()[1] == [row for row in kept if row["listener"] != "L002"]
    jury("export", path, "-o", "export.csv")
    assert {row["listener"] for row in keys.rows(Path("export.csv"))} == {"L001", "L003", "L004", "L005", "L006"}
    assert Path("export.csv").read_bytes() == CLIENT.get(f"{server.operator}/ratings.csv").content
    assert CLIENT.get(f"{server.address}/listen/{gone[0].decode()}").status_code == 404
    assert "withdrawn already" in jury("withdraw", path, "L002")
    with pytest.raises(earful.EarfulError, match="no listener 'L077'"):
        jury("withdraw", path, "L077")


def test_a_withdrawn_code_is_never_given_again_and_an_answer_on_its_way_is_dropped():
    store = answer_all(make_study(), 1, by_level)
    (listener,) = store.listeners()
    store.withdraw(listener)
    store.answer(listener, 0, [3])
    assert not store.has_answers()
    assert store.listeners(*store.add_listeners(1))[0].name == "L002"


# Exports and options


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_an_export_carries_its_scale_and_replaces_only_an_export(suffix):
    answer_all(path := make_study("0-10", count=5), 3, by_level)
    for _ in range(2):
        assert "15 answers of 3 listeners" in jury("export", path, "-o", f"export.{suffix}")
    assert earful.jury.read_ratings(f"export.{suffix}").scale == earful.jury.Scale(0, 10)
    earful.write_table([{"mine": 1}], f"mine.{suffix}")
    with pytest.raises(earful.FileError, match="--overwrite"):
        jury("export", path, "-o", f"mine.{suffix}")


def test_where_and_scale_count_for_a_study_file():
    answer_all(path := make_study("0-10", repeats=2), 3, by_level)
    chosen = earful.jury.read_ratings(path, where={"Repeat": "2", "listener": "l003"}, scale=(0, 10))
    assert [(answer.listener, answer.repeat) for answer in chosen.answers] == [("L003", "2")] * 4
    for options, cause in [
        ({"scale": (1, 5)}, "scale is 0 to 10, not 1 to 5"),
        ({"where": {"room": "a"}}, "no column 'room'"),
        ({"where": {"repeat": "3"}}, "No answer has repeat=3"),
        ({"columns": {"listener": "trial"}}, "Leave out --listener-column"),
        ({"columns": {"rating": "loud"}}, "no scale 'loud'"),
    ]:
        with pytest.raises(earful.EarfulError, match=f"study.toml: .*{cause}"):
            earful.jury.read_ratings(path, **options)


# Editing and renaming a study that has answers


def test_a_renamed_study_keeps_its_answers_and_a_copy_starts_afresh(serve):
    answer_all(path := make_study(), 2, by_level)
    assert not Store.find(read_study(Path(shutil.copy(path, "copy.toml")))).has_answers()
    Path("copy.toml").unlink()
    renamed = path.rename("final.v2.toml")
    assert len(earful.jury.read_ratings(renamed).answers) == 8
    with pytest.raises(earful.FileError, match="holds the answers to an earlier study"):
        jury("new", "sounds", "--pa-per-unit", 1)
    assert len(CLIENT.get(f"{serve(renamed).operator}/listeners").json()) == 2
    assert [file.name for file in Path().glob("*.sqlite")] == ["final.v2.answers.sqlite"]


def test_a_study_that_was_renamed_and_changed_starts_no_empty_store(serve):
    answer_all(path := make_study(), 1, by_level)
    edit(renamed := path.rename("final.toml"), "start_s = 0.0", "start_s = 0.5")
    with pytest.raises(earful.FileError, match=r"in study.answers.sqlite, .* rename that file to final.answers.sqlite"):
        serve(renamed)
    assert not Store(renamed).path.exists()


def test_a_change_to_what_was_heard_or_asked_is_refused_by_name(wav):
    store = answer_all(path := make_study(clip_s=1), 1, by_level)
    text = path.read_text()
    source = study_sources(read_study(path))["secret-1.wav"]
    np.testing.assert_array_equal(
        load(source.path, source.selection, source.calibration).pressure,
        2 * soundfile.read("sounds/secret-1.wav", 48000, dtype="float32")[0],
    )
    reversed_labels = '"Extremely", "Very", "Moderately", "Slightly", "Not at all"'
    for old, new, cause in [
        (
            'name = "secret-1.wav"',
            'name = "fan"',
            r'stimulus 2 \(secret-1.wav\): name was "secret-1.wav" and is now "fan"',
        ),
        ("clip_s = 1", "clip_s = 1.5", "length_s was 1.0 and is now 1.5"),
        ("start_s = 0.0", "start_s = 0.5", "stimulus 1 .*start_s"),
        ("[2.0, 2.0]", "[2.0, 3.0]", "pa_per_unit"),
        ('"icben"', '"1-5"', "method"),
        ("format = 2", "format = 2\nequal_loudness_sone = 5", "equal_loudness_sone was not set"),
        (text[text.rindex("[[stimuli]]") :], "", 'stimulus "secret-3.wav" was removed'),
        ('"Not at all", "Slightly", "Moderately", "Very", "Extremely"', reversed_labels, "labels was"),
    ]:
        path.write_text(text.replace(old, new, 1))
        with pytest.raises(earful.FileError, match=f"have changed.*{cause}"):
            open_store(path, reworded=True)

    path.write_text(text.replace("How annoying", "How pleasant"))
    with pytest.raises(earful.FileError, match=r"question was .How annoying.*--reworded"):
        open_store(path)
    open_store(path, reworded=True)
    path.write_text(path.read_text().replace("Thank you", "Merci").replace('"sounds/', '"moved/'))
    shutil.move("sounds", "moved")
    open_store(path)
    wav("moved/secret-0.wav", np.ones((96000, 2)))
    with pytest.raises(earful.FileError, match=r"secret-0.wav\): its file holds other audio"):
        open_store(path)
    with closing(sqlite3.connect(store.path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="newer Earful"):
        earful.jury.read_ratings(path)


def test_the_two_answers_of_a_paired_comparison_cannot_change_places():
    answer_all(path := make_study("paired"), 1, lambda listener, stimuli: [1])
    edit(path, 'first = "The first"\nsecond = "The second"', 'first = "The second"\nsecond = "The first"')
    with pytest.raises(earful.FileError, match="first and second"):
        open_store(path, reworded=True)


# The study file


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("repeats = 1", "repeats = 0", "repeats"),
        ("repeats", "repeat", "'repeat'"),
        ("thanks", "thanx", "thanx"),
        ('"icben"', '"mushra"', "method"),
        ('"Very", ', "", "5 labels"),
        ("format = 2", "format = 3", "newer"),
        ("[text]", "[text", "TOML"),
        ("[1, 2]", "[1]", "stimulus 1"),
        ('"ltr"', '"right"', "direction"),
        ("[text]", '[[scales]]\nname = "Listener"\n[text]', "scale 1.*taken"),
        ("[text]", '[[scales]]\nname = "=1+1"\n[text]', "scale 1.*letters"),
        ("[text]", "equal_loudness_sone = -3\n[text]", "equal_loudness_sone"),
        ("[text]", 'headphone_filter = "a"\nheadphone_response = "a"\n[text]', "one file"),
    ],
)
def test_a_slip_in_the_study_file_is_named(old, new, cause):
    edit(path := make_study(), old, new)
    with pytest.raises(earful.EarfulError, match=f"study.toml.*{cause}"):
        read_study(path)


def test_a_semantic_differential_is_drafted_from_pairs_of_words_and_a_study_is_never_replaced():
    make_study()
    arguments = ["new", "sounds", "--pa-per-unit", 1, "--clip", 1, "--scales", "dumpf:scharf,leise:sehr laut,rau"]
    jury(*arguments, "--language", "de-CH", "-o", "differential.toml")
    study = read_study(Path("differential.toml"))
    assert (study.method, study.repeats, study.text["language"]) == ("1-7", 1, "de-CH")
    assert [(scale.name, scale.labels) for scale in study.attributes] == [
        ("scharf", ("dumpf", "scharf")),
        ("sehr_laut", ("leise", "sehr laut")),
        ("rau", ("Überhaupt nicht", "Äußerst")),
    ]
    with pytest.raises(earful.FileError, match="exists"):
        jury(*arguments)


@pytest.mark.parametrize("language", LANGUAGES[1:])
def test_each_language_has_every_text_in_its_own_words(language):
    english, other = (
        tomllib.loads((files("earful.jury") / f"languages/{x}.toml").read_text("utf-8")) for x in ("en", language)
    )
    for table in ("text", "soundscape"):
        assert list(other[table]) == list(english[table])
        assert {key for key in english[table] if other[table][key] == english[table][key]} <= {"direction"}
    assert len(set(other["icben"]) - set(english["icben"])) == 5

    path = make_study(language=language)
    assert "model-translated" in path.read_text("utf-8")
    edit(path, f'thanks = "{other["text"]["thanks"]}"', "")  # A text that is left out is that of the language.
    assert read_study(path).text == other["text"]
    assert list(read_study(path).attributes[0].labels) == other["icben"]


@given(st.integers(3, 60), st.floats(1, 20), st.integers(0, 99))
def test_pairs_are_balanced_and_fit_into_half_an_hour(sounds, clip_s, seed):
    partners = design.partners_within_limit(sounds, 1, clip_s)
    pairs = [stimuli for stimuli, _ in design.trials(sounds, 1, partners, np.random.default_rng(seed))]
    assert len({frozenset(pair) for pair in pairs}) == len(pairs) == sounds * partners // 2
    assert set(Counter(sound for pair in pairs for sound in pair).values()) == {partners}
    assert set(np.bincount([first for first, _ in pairs], minlength=sounds)) <= {partners // 2, (partners + 1) // 2}
    assert partners == 2 or design.minutes(len(pairs), clip_s, paired=True) <= 30


# Large exports


def test_listeners_can_answer_during_an_export_which_holds_the_answers_from_before():
    store = answer_all(path := make_study(), 3, by_level)
    before, rows = store.rows()[1], Store(path).each_row()
    first = next(rows)
    answer_all(path, 1, by_level)
    assert [first, *rows] == before
    assert len(store.rows()[1]) == len(before) + 4


@pytest.mark.parametrize("name", ["answers.csv", "answers.parquet"])
def test_an_export_does_not_hold_all_answers_in_memory(name, monkeypatch):
    monkeypatch.setattr("earful.tables.writing._ROWS_PER_GROUP", 100)
    store = answer_all(make_study(repeats=5), 1, by_level)

    def peak_bytes(listeners):
        """Export after adding so many copies of the first listener."""
        store.add_listeners(listeners)
        with closing(sqlite3.connect(store.path)) as database, database:
            database.execute("UPDATE listener SET trials = (SELECT trials FROM listener WHERE number = 1)")
            database.execute(
                "INSERT OR IGNORE INTO answer SELECT number, trial, value, answered_utc FROM listener, answer "
                "WHERE listener = 1"
            )
        return peak_bytes_of(lambda: write_answers(store, Path(name)))

    peak_bytes(1)  # The first export imports what it needs.
    few = peak_bytes(48)
    assert peak_bytes(450) < 2 * few
