"""What users stored must open in every later release. Add a file to stored/ for each new format; change none.

The stored labels are opened in test_parquet.py, and the calibrated WAV in test_treatments.py.
"""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import earful
from earful.audio.recording import Selection
from earful.audio.signals import noise
from earful.batch import journal, runs
from earful.batch.outputs import results_kind
from earful.jury.export import export_kind
from earful.jury.store import Store
from earful.jury.study import read_study
from earful.metrics.catalog import settings_for
from earful.network import history, messages, reading
from earful.network.confirming import Confirmations
from earful.network.database import Database
from earful.network.spool import Spool
from earful.network.storing import Writer
from earful.support.outputs import check_outputs
from earful.tables.series import SERIES

# Each has a folder of what it wrote for three seconds of a 1 kHz tone at 60 dB, and for a study.
RELEASES = ("0.2.0", "0.3.0")


@pytest.fixture(autouse=True)
def stored(tmp_path):
    shutil.copytree(Path(__file__).with_name("stored"), tmp_path, dirs_exist_ok=True)


def test_a_study_of_format_1_keeps_its_answers():
    Store(path := Path("study-1.toml")).open_for(read_study(path))
    assert [(a.sound, a.rating) for a in earful.jury.read_ratings(path).answers] == [
        ("sound-2.wav", 4),
        ("sound-1.wav", 2),
    ]


def test_a_paired_study_of_format_1_is_read_unchanged_and_goes_on_after_its_upgrade():
    store, study = Store(path := Path("pairs-1.toml")), read_study(path)
    content, rows, listeners = store.path.read_bytes(), store.rows(), store.listeners()
    assert [(row["listener"], row["first"], row["chosen"]) for row in rows[1]] == [
        ("L001", "sound-2.wav", "sound-1.wav"),
        ("L001", "sound-1.wav", "sound-1.wav"),
        ("L002", "sound-1.wav", "sound-2.wav"),
    ]
    assert store.path.read_bytes() == content
    assert study.text["new_listener"] == "Ich nehme neu teil"  # A text that format 1 lacks is in the study's language.

    Path("renamed.toml").write_text(path.read_text("utf-8").replace("start_s = 0.0", "start_s = 0.01"), "utf-8")
    with pytest.raises(earful.FileError, match="the audio, the excerpt or the calibration"):
        store.open_for(read_study(Path("renamed.toml")))
    assert store.path.read_bytes() == content

    assert store.open_for(study).encode() in content  # The operator's address stays.
    assert (store.rows(), store.listeners()) == (rows, listeners)
    store.answer(listeners[1], 1, [1])
    store.withdraw(listeners[0])
    assert [row["listener"] for row in store.rows()[1]] == ["L002", "L002"]
    assert listeners[0].last_utc.encode() not in store.path.read_bytes()


def test_a_study_of_format_2_keeps_its_scales_its_gains_and_its_withdrawal():
    store = Store(path := Path("study-2.toml"))
    store.open_for(study := read_study(path))
    assert [(row["file"], row["sharp"], row["loud"]) for row in store.rows()[1]] == [
        ("sound-1.wav", 2, 7),
        ("sound-2.wav", 3, 6),
    ]
    assert [stimulus.gain_db for stimulus in store.verify(study).stimuli] == pytest.approx(
        [-15.917, -25.9166], abs=1e-4
    )
    assert [listener.withdrawn for listener in store.listeners()] == [False, True]


@pytest.mark.parametrize(
    ("name", "rating"),
    [
        ("bayesian-1.json", 2.927),
        ("shallow-1.json", 3.001),
        ("ecma-2.json", 3.005),
        ("level-2.json", 2.963),
        ("mfcc-cnn-2.onnx", 2.974),
        ("psychoacoustic-3.json", 3.086),
    ],
)
def test_a_stored_rating_model_rates_as_it_did(name, rating):
    sound = np.column_stack([noise(65, seed=ear) for ear in (0, 1)])
    assert earful.rating.load(name).predict([(sound, 48000)]).rating == pytest.approx([rating], abs=0.01)


def test_silence_still_counts_for_a_line_on_the_level_of_format_2():
    sound = np.pad(np.column_stack([noise(65, seed=ear) for ear in (0, 1)]), ((48000, 0), (0, 0)))
    earful.rating.load("level-2.json").save("again.json")
    assert earful.rating.load("again.json").predict([(sound, 48000)]).rating == pytest.approx([2.604], abs=0.01)


@pytest.mark.parametrize("name", ["collector-1.sqlite", "collector-2.sqlite"])
def test_a_stored_spool_and_collector_database_keep_their_reading(name):
    with closing(Spool(Path("spool-1.sqlite"), 9)) as spool:
        ((sequence, payload),) = spool.after(0, 9)
    with closing(Database(name)) as database:
        assert (sequence, list(history.readings(database))) == (1, [json.loads(payload)])
        sums = database.rows("SELECT start_s, readings, annoyance, energy FROM earful_sum WHERE span_s = 60")
    assert sums == [(1798761600, 1, 12.5, 1e6)]


def test_a_stored_model_of_a_table_s_features_rates_as_it_did():
    rated = earful.rating.load("features-3.json").predict([{"laeq_db": 62, "speed_kmh": 130}])
    assert rated.rating == pytest.approx([2.937], abs=0.001)


def test_a_surrogate_that_a_user_trained_estimates_as_it_did():
    estimate = earful.surrogate.load("surrogate-1.onnx").predict(noise(65, 1, 16000)[None])
    assert not estimate.exact.any()
    assert (estimate.annoyance[0], estimate.roughness[0]) == pytest.approx((15.156, 0.1917), rel=1e-3)


@pytest.mark.parametrize("release", RELEASES)
def test_the_messages_of_a_released_node_are_stored_whole_and_confirmed_where_it_listens(release):
    said = [json.loads(line) for line in Path(f"outputs-{release}/messages.jsonl").read_text().splitlines()]
    sent, statuses = (
        [message["payload"] for message in said if message["topic"] == f"earful/market/{kind}"]
        for kind in ("reading", "status")
    )
    readings = [reading.parse("market", json.dumps(payload).encode()) for payload in sent]
    with closing(Database("new.sqlite")) as database:
        Writer(database).store(readings)
        kept = list(history.readings(database))
    assert len(kept) == 3
    for found, payload in zip(kept, sent, strict=True):
        assert found == pytest.approx({name: value for name, value in payload.items() if value is not None})

    confirmations = Confirmations()
    list(confirmations.greet("market", messages.status(json.dumps(statuses[0]).encode())))
    confirmations.add(readings)
    *_, last = (message for message in said if "stored" in message["payload"])
    assert json.loads(dict(confirmations.due())[last["topic"]]) == last["payload"] | {"stored": [[1, 3]]}


@pytest.mark.parametrize(
    "table",
    [
        *(f"outputs-{release}/readings.csv" for release in RELEASES),
        *(f"outputs-0.3.0/seconds.{format}" for format in ("csv", "json", "parquet", "xlsx")),
    ],
)
def test_a_stored_table_of_seconds_is_assessed(table):
    (whole,) = earful.environment.assess(table, timezone="Europe/Berlin").whole
    assert whole["laeq_db"] == pytest.approx(60, abs=0.05)


@pytest.mark.parametrize(("release", "column", "ratings"), [("0.2.0", "rating", [4, 2]), ("0.3.0", "loud", [7, 6])])
def test_a_stored_export_of_answers_is_read(release, column, ratings):
    read = earful.jury.read_ratings(f"outputs-{release}/answers.csv", columns={"rating": column})
    assert [answer.rating for answer in read.answers] == ratings


@pytest.mark.parametrize(("release", "study"), list(zip(RELEASES, ("study-1.toml", "study-2.toml"), strict=True)))
def test_stored_outputs_are_known_as_earful_s_own_so_that_their_commands_run_again(release, study):
    folder = Path(f"outputs-{release}")
    tables = [(folder / f"seconds.{format}", results_kind()) for format in ("csv", "json", "parquet", "xlsx")]
    others = [(folder / "tone.wav.roughness.csv", SERIES), (folder / "answers.csv", export_kind(Store(Path(study))))]
    assert all(path.stat().st_size for path, _ in [*tables, *others])
    check_outputs([*tables, *others])


def test_the_journal_of_another_release_is_not_resumed(monkeypatch):
    (job,) = runs.plan([Path("sound-1.wav")], {"pa_per_unit": 1}, Selection(), settings_for("levels"))
    with monkeypatch.context() as earlier:
        earlier.setattr(journal, "__version__", "0.2.0")
        runs.complete([entry := journal.StoredEntry(job, Path())], None)
    assert entry.done
    assert not journal.StoredEntry(job, Path()).done
