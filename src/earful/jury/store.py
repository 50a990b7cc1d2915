"""A study's listeners and answers, in SQLite beside the study file. An answer is on disk when its call returns."""

import json
import logging
import re
import secrets
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from earful.audio.checks import valid_choice
from earful.jury.conditions import (
    Conditions,
    changes,
    conditions_of,
    conditions_of_format_1,
    rewordings,
    share_a_sound,
)
from earful.jury.design import Trial
from earful.jury.equal_loudness import equal_loudness_gains
from earful.jury.study import METHODS, RATING, Study
from earful.support.errors import EarfulError, FileError, damage_in, naming
from earful.support.paths import sqlite_uri
from earful.support.words import listed

FORMAT = 2
MOST_LISTENERS = 10_000
SUFFIX = ".answers.sqlite"

_KIND = "a study's answers"
_MOST_LISTED = 5
# A new file is made in format 1 and then upgraded, so that all files go through the same statements.
_FORMAT_1 = """
BEGIN;
CREATE TABLE study (fingerprint TEXT, method TEXT, names TEXT, operator_token TEXT NOT NULL);
CREATE TABLE listener (
    number INTEGER PRIMARY KEY, token TEXT NOT NULL UNIQUE, trials TEXT, consented_utc TEXT,
    ready INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE answer (
    listener INTEGER NOT NULL REFERENCES listener, trial INTEGER NOT NULL, value INTEGER NOT NULL,
    answered_utc TEXT NOT NULL, PRIMARY KEY (listener, trial)
);
PRAGMA user_version = 1;
COMMIT;
"""
_TO_FORMAT_2 = [
    "DROP TABLE study",
    # `revision` counts the changes to what is heard, which are possible until the first answer.
    "CREATE TABLE study (conditions TEXT, gains_db TEXT, revision INTEGER NOT NULL, operator_token TEXT NOT NULL)",
    "ALTER TABLE listener ADD steps INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE listener ADD withdrawn INTEGER NOT NULL DEFAULT 0",
    # An answer is a JSON list, with a value for each scale.
    "UPDATE answer SET value = '[' || value || ']'",
    "PRAGMA user_version = 2",
]
_NOW = "strftime('%Y-%m-%dT%H:%M:%fZ', 'now')"
_LISTENERS = """
SELECT number, token, trials, ready, steps, withdrawn, count(trial), max(answered_utc) FROM listener
LEFT JOIN answer ON listener = number WHERE {} GROUP BY number
"""

_log = logging.getLogger("earful")


class StoreError(FileError):
    """The answers cannot be read or written."""


@dataclass(frozen=True)
class Participant:
    number: int
    token: str
    #: Drawn at consent.
    trials: list[Trial] | None
    #: Whether the preparation is over.
    ready: bool
    #: How many steps of the preparation are done: the instructions, the headphone check, and each practice trial.
    steps: int
    withdrawn: bool
    answered: int
    last_utc: str | None

    @property
    def name(self) -> str:
        """The code that the listener is shown, and that stands in every export."""
        return f"L{self.number:03}"

    @property
    def finished(self) -> bool:
        return self.trials is not None and self.answered >= len(self.trials)


class Store:
    def __init__(self, study_path: Path) -> None:
        self.path = study_path.with_suffix(SUFFIX)
        #: The revision of the study that `open_for` opened it for.
        self.revision: int | None = None
        self._lock = threading.Lock()

    @classmethod
    def find(cls, study: Study) -> "Store":
        """The study's own store or, if the study file was renamed, the one that it left behind."""
        own = cls(study.path)
        if own.has_listeners():
            return own
        former_names = (path.name.removesuffix(SUFFIX) + ".toml" for path in sorted(study.folder.glob(f"*{SUFFIX}")))
        present = {path.name.casefold() for path in study.folder.iterdir()}
        left = [cls(study.folder / name) for name in former_names if name.casefold() not in present]
        left = [store for store in left if store.has_listeners()]
        if not left:
            return own
        now = conditions_of(study)
        with damage_in(_KIND):
            related = [store for store in left if share_a_sound(store.conditions(), now)]
            same = [store for store in related if not changes(store.conditions(), now)]
        if len(same) == 1:
            _log.info("The answers are those in %s, since %s is that study renamed.", same[0].path, study.path.name)
            return same[0]
        if unclear := [store.path.name for store in related if store.has_answers()]:
            raise FileError(
                f"{study.path}: Answers for its sounds are in {' and '.join(unclear)}, whose study file is gone. If "
                f"they belong to this study, rename that file to {own.path.name}. If not, move it to another folder."
            )
        return own

    def move_beside(self, study: Study) -> None:
        """Gives the file the name of its study."""
        target = study.path.with_suffix(SUFFIX)
        if self.path != target:
            try:
                self.path = self.path.replace(target)
            except OSError as error:
                raise StoreError(f"Cannot rename {self.path} to {target.name}: {error.strerror}.") from error
            _log.info("They are now in %s.", target)

    @contextmanager
    def _connection(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        """A connection per call, so that a file which has gone or turned read-only is noticed at once."""
        try:
            with (
                self._lock,
                closing(sqlite3.connect(f"{sqlite_uri(self.path.absolute())}?mode={mode}", uri=True)) as database,
                database,
            ):
                database.execute("PRAGMA synchronous = EXTRA")
                if _format(database) > FORMAT:
                    raise StoreError(f"{self.path} is from a newer Earful. Upgrade to use it.")
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._unusable(error) from error

    def _unusable(self, error: Exception) -> StoreError:
        return StoreError(f"Cannot use the answers in {self.path}: {error}.")

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view. An older format is upgraded in memory, so that reading never changes a file."""
        with self._connection() as database:
            if _format(database) == FORMAT:
                database.execute("BEGIN")
                yield database
            else:
                with closing(sqlite3.connect(":memory:")) as copy:
                    database.backup(copy)
                    self._upgrade(copy)
                    yield copy

    @contextmanager
    def _writing(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        with self._connection(mode) as database:
            database.execute("PRAGMA secure_delete = ON")
            if not _format(database):
                self.path.chmod(0o600)  # It holds everyone's links.
            self._upgrade(database)
            if self.revision is not None and (self.revision,) != _one(database, "SELECT revision FROM study"):
                raise StoreError(f"Another server has taken over {self.path}, with a changed study. Stop this one.")
            yield database

    def _upgrade(self, database: sqlite3.Connection) -> None:
        """Begins a transaction in the newest format. If that is rolled back, so is the upgrade."""
        if not _format(database):
            database.executescript(_FORMAT_1)
        database.execute("BEGIN IMMEDIATE")
        if _format(database) == 1:
            old = _one(database, "SELECT fingerprint, method, names, operator_token FROM study")
            for statement in _TO_FORMAT_2:
                database.execute(statement)
            conditions, token = None, secrets.token_urlsafe(24)
            if old:
                with self._decoding():
                    conditions, token = conditions_of_format_1(old[0], old[1], json.loads(old[2])), old[3]
            database.execute("INSERT INTO study VALUES (?, 'null', 0, ?)", [json.dumps(conditions), token])

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        with naming(self.path), damage_in(_KIND):
            yield

    def has_listeners(self) -> bool:
        return self._has_row("listener")

    def has_answers(self) -> bool:
        return self._has_row("answer")

    def _has_row(self, table: str) -> bool:
        if not self.path.exists():
            return False
        with self._reading() as database:
            return bool(_one(database, f"SELECT 1 FROM {table}"))

    def conditions(self) -> Conditions:
        """What was heard and asked when the study was last served."""
        with self._reading() as database:
            return self._stored(database, "conditions") or {}

    def _stored(self, database: sqlite3.Connection, column: str) -> Any:
        row = _one(database, f"SELECT {column} FROM study")
        with self._decoding():
            return json.loads(row[0])

    def open_for(self, study: Study, *, reworded: bool = False) -> str:
        """Makes the store, or checks that its answers are to this study. Returns the operator's token.

        With `reworded`, questions and labels may be in other words than those that were answered.
        """
        now = conditions_of(study)
        with self._writing("rwc") as database:
            before = self._stored(database, "conditions")
            if _one(database, "SELECT 1 FROM answer"):
                self._refuse_changes(study, before, now)
                if not reworded:
                    self._refuse_rewordings(study, before, now)
            elif not before or changes(before, now):
                database.execute("UPDATE listener SET trials = NULL, consented_utc = NULL, ready = 0, steps = 0")
                database.execute("UPDATE study SET gains_db = 'null', revision = revision + 1")
            database.execute("UPDATE study SET conditions = ?", [json.dumps(now)])
            if study.equal_loudness_sone and not self._stored(database, "gains_db"):
                gains_db = equal_loudness_gains(study, study.equal_loudness_sone)
                database.execute("UPDATE study SET gains_db = ?", [json.dumps(gains_db)])
            self.revision, token = _one(database, "SELECT revision, operator_token FROM study")
        return str(token)

    def verify(self, study: Study) -> Study:
        """Checks that the answers are to these sounds, and gives the study with the gains at which they were heard."""
        now = conditions_of(study)
        with self._reading() as database:
            if _one(database, "SELECT 1 FROM answer"):
                self._refuse_changes(study, self._stored(database, "conditions"), now)
        return self.with_gains(study)

    def with_gains(self, study: Study) -> Study:
        with self._reading() as database:
            gains_db = self._stored(database, "gains_db")
        if not gains_db:
            return study
        with self._decoding():
            stimuli = [
                replace(stimulus, gain_db=float(gain)) for stimulus, gain in zip(study.stimuli, gains_db, strict=True)
            ]
        return replace(study, stimuli=tuple(stimuli))

    def _refuse_changes(self, study: Study, before: Conditions, now: Conditions) -> None:
        with self._decoding():
            found = changes(before, now)
        if found:
            raise FileError(
                f"{study.path}: Settings have changed since the answers in {self.path.name} were given: "
                f"{listed(found, '; ', _MOST_LISTED)}. Restore them, or copy the study file to a new name for a "
                "new study."
            )

    def _refuse_rewordings(self, study: Study, before: Conditions, now: Conditions) -> None:
        with self._decoding():
            found = rewordings(before, now)
        if found:
            raise FileError(
                f"{study.path}: Words have changed since the answers in {self.path.name} were given: "
                f"{listed(found, '; ', _MOST_LISTED)}. If they mean the same, as a correction or a translation does, "
                "add --reworded."
            )

    def add_listeners(self, count: int) -> list[str]:
        tokens = [_new_token() for _ in range(count)]
        with self._writing() as database:
            if _one(database, "SELECT count(*) FROM listener")[0] + count > MOST_LISTENERS:
                raise StoreError(f"A study has {MOST_LISTENERS:,} listeners at most.")
            database.executemany("INSERT INTO listener (token) VALUES (?)", [[token] for token in tokens])
        return tokens

    def listeners(self, token: str | None = None) -> list[Participant]:
        """All listeners; or the one whose link has this token, if there is one."""
        with self._reading() as database:
            if token is None:
                return self._participants(database, "1")
            return self._participants(database, "token = ? AND NOT withdrawn", token)

    def _participants(self, database: sqlite3.Connection, condition: str, *values: object) -> list[Participant]:
        rows = database.execute(_LISTENERS.format(condition), values).fetchall()
        with self._decoding():
            return [
                Participant(number, token, trials and json.loads(trials), bool(ready), steps, bool(withdrawn), *rest)
                for number, token, trials, ready, steps, withdrawn, *rest in rows
            ]

    def consent(self, listener: Participant, trials: list[Trial]) -> None:
        with self._writing() as database:
            update = f"UPDATE listener SET trials = ?, consented_utc = {_NOW} WHERE token = ? AND trials IS NULL"
            database.execute(update, [json.dumps(trials), listener.token])

    def prepare(self, listener: Participant, steps: int) -> None:
        """Notes how far the listener is in the preparation, so that a reload goes on from there."""
        with self._writing() as database:
            update = "UPDATE listener SET steps = max(steps, ?) WHERE token = ? AND trials IS NOT NULL"
            database.execute(update, [steps, listener.token])

    def make_ready(self, listener: Participant) -> None:
        with self._writing() as database:
            database.execute("UPDATE listener SET ready = 1 WHERE token = ? AND trials IS NOT NULL", [listener.token])

    def answer(self, listener: Participant, trial: int, values: Sequence[int]) -> list[int] | None:
        """Stores a value for each scale. If the trial has an answer already, that one stands and is returned."""
        with self._writing() as database:
            query = "SELECT value FROM answer WHERE listener = ? AND trial = ?"
            if earlier := _one(database, query, listener.number, trial):
                with self._decoding():
                    return list(json.loads(earlier[0]))
            # By the token, which has changed if the listener was withdrawn a moment ago.
            insert = f"INSERT INTO answer SELECT number, ?, ?, {_NOW} FROM listener WHERE token = ?"
            database.execute(insert, [trial, json.dumps(list(values)), listener.token])
        return None

    def listener_with_code(self, code: str) -> Participant:
        """The code may be typed as L007, l7 or 7."""
        typed = re.fullmatch(r"[Ll]?(\d{1,9})", code.strip())
        with self._reading() as database:
            found = self._participants(database, "number = ?", str(int(typed[1]))) if typed else []
        if not found:
            raise EarfulError(f"There is no listener {code!r} in {self.path}. A code looks like L007.")
        return found[0]

    def withdraw(self, listener: Participant) -> int:
        """Erases a listener's answers from the file and ends their link. Returns how many answers there were.

        Their number stays, marked as withdrawn, so that nobody else is given their code.
        """
        with self._writing() as database:
            erased = database.execute("DELETE FROM answer WHERE listener = ?", [listener.number]).rowcount
            database.execute(
                "UPDATE listener SET token = ?, trials = NULL, consented_utc = NULL, ready = 0, steps = 0, "
                "withdrawn = 1 WHERE number = ?",
                [_new_token(), listener.number],
            )
            database.commit()
            # As a table grows, SQLite leaves old copies of its rows in unused space. Rebuilding the file drops them.
            database.execute("VACUUM")
        return erased

    def rows(self) -> tuple[str, list[dict[str, Any]]]:
        """The method, and the answers as a ratings table that states its scale."""
        with self._snapshot() as database:
            rows = list(self._rows_in(database))
            return self._stored(database, "conditions")["method"], rows

    def each_row(self) -> Iterator[dict[str, Any]]:
        """The same rows, one at a time. They are those of one moment, and listeners can answer meanwhile."""
        with self._snapshot() as database:
            yield from self._rows_in(database)

    @contextmanager
    def _snapshot(self) -> Iterator[sqlite3.Connection]:
        """A copy in the newest format, for long reading. As long as the file itself is read, no answer is stored."""
        try:
            # Without a name, SQLite keeps what exceeds its cache in a private file, which it deletes.
            with closing(sqlite3.connect("")) as copy:
                with self._connection() as database:
                    database.backup(copy)
                self._upgrade(copy)
                yield copy
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._unusable(error) from error

    def _rows_in(self, database: sqlite3.Connection) -> Iterator[dict[str, Any]]:
        conditions = self._stored(database, "conditions")
        with self._decoding():
            valid_choice("method", conditions["method"], METHODS)
        answers = database.execute("SELECT * FROM answer ORDER BY listener, trial")
        for number, own_answers in groupby(answers, key=itemgetter(0)):
            found = self._participants(database, "number = ?", number)
            with self._decoding():
                rows = [_row(conditions, found[0], *answer) for _, *answer in own_answers]
            yield from rows


def rating_columns(conditions: Conditions) -> list[str]:
    """The headings under which an export has the ratings: one for each scale."""
    names = [str(scale["name"]) for scale in conditions["scales"]]
    return names if len(names) > 1 else [RATING]


def _row(conditions: Conditions, listener: Participant, trial: int, answer: str, answered_utc: str) -> dict[str, Any]:
    stimuli, repeat = (listener.trials or [])[trial]
    heard = [str(conditions["stimuli"][place]["name"]) for place in stimuli]
    values = [int(value) for value in json.loads(answer)]
    occasion = {"listener": listener.name, "repeat": repeat, "trial": trial + 1, "answered_utc": answered_utc}
    if conditions["method"] == "paired":
        return {"first": heard[0], "second": heard[1], "chosen": heard[values[0] - 1]} | occasion
    scale = METHODS[conditions["method"]]
    ratings = dict(zip(rating_columns(conditions), values, strict=True))
    return {"file": heard[0]} | ratings | occasion | {"scale_low": scale.low, "scale_high": scale.high}


def _format(database: sqlite3.Connection) -> int:
    return int(_one(database, "PRAGMA user_version")[0])


def _one(database: sqlite3.Connection, query: str, *values: object) -> Any:
    """The first row of the result, or None."""
    return database.execute(query, values).fetchone()


def _new_token() -> str:
    return secrets.token_urlsafe(18)
