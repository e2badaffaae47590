"""The SQLite file of a study: its version and its transactions."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lungseg.active.schema import STEPS
from lungseg.active.settings import Settings
from lungseg.errors import InputError
from lungseg.files import check_version

FILE_NAME = "study.sqlite"
FORMAT_VERSION = len(STEPS)
# Writes take milliseconds, and a round's results under a second, so this is only ever reached by a fault.
BUSY_TIMEOUT_S = 30


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Database:
    """One connection. It keeps SQLite's rollback journal: the write-ahead log fails on network shares."""

    def __init__(self, path: Path, *, settings: Settings | None = None) -> None:
        """With `settings`, the file is a new study's."""
        with _explained():
            self._connection = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
        self._connection.row_factory = sqlite3.Row
        try:
            self.run("PRAGMA synchronous = EXTRA")
            if settings:
                with self.transaction():
                    self._upgrade()
                    self.run("INSERT INTO settings VALUES (?)", json.dumps(asdict(settings)))
            if (version := self._version()) == 0:
                raise InputError(f"{path.name} is not a lungseg study; give a folder that init made.")
            check_version({"format_version": version}, FORMAT_VERSION, "This study")
            if version < FORMAT_VERSION:
                self._upgrade_file()
        except InputError:
            self.close()
            raise

    def _version(self) -> int:
        return self.run("PRAGMA user_version")[0][0]

    def _upgrade(self) -> None:
        with self.transaction():
            for step in STEPS[self._version() :]:
                # One by one, since executescript would end the transaction.
                for statement in step.split(";\n"):
                    self.run(statement)
            self.run(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _upgrade_file(self) -> None:
        """An archived study that cannot be written to is upgraded in memory, and stays read-only."""
        try:
            self._upgrade()
        except InputError as error:
            if getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_READONLY:
                raise
            with closing(self._connection) as stored:
                self._connection = sqlite3.connect(":memory:", isolation_level=None)
                self._connection.row_factory = sqlite3.Row
                stored.backup(self._connection)
            self._upgrade()
            self.run("PRAGMA query_only = ON")

    def close(self) -> None:
        self._connection.close()

    def run(self, statement: str, *values: Any, **named: Any) -> list[sqlite3.Row]:
        """All the rows at once, so that no reader holds a lock while it works."""
        with _explained():
            return self._connection.execute(statement, named or values).fetchall()

    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        with _explained():
            self._connection.executemany(statement, rows)

    def transaction(self) -> AbstractContextManager[None]:
        """All of the enclosed changes or none, on disk when it ends, and with no other writer in between."""
        return self._begun("IMMEDIATE")

    def snapshot(self) -> AbstractContextManager[None]:
        """The enclosed queries all see the same state."""
        return self._begun("DEFERRED")

    @contextmanager
    def _begun(self, mode: str) -> Iterator[None]:
        if self._connection.in_transaction:
            yield
            return
        self.run(f"BEGIN {mode}")
        with _explained(), self._connection:
            yield


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
        raise
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"The study's database could not be used ({error}); check that its folder is reachable, "
            "writable and not full, or restore it from a backup."
        ) from error
