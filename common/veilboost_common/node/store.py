"""The node's SQLite database. Commands and a serving node may have it open at the same time."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from veilboost_common.errors import VeilboostError
from veilboost_common.node.failures import DiskFull
from veilboost_common.node.files import locked

VERSION = 1

_SCHEMA = """
CREATE TABLE datasets (
    name TEXT PRIMARY KEY, snapshot TEXT NOT NULL, added TEXT NOT NULL, info TEXT NOT NULL,
    population TEXT NOT NULL
);
CREATE TABLE policies (
    dataset TEXT NOT NULL REFERENCES datasets ON DELETE CASCADE, partner TEXT NOT NULL,
    policy TEXT NOT NULL, PRIMARY KEY (dataset, partner)
);
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, state TEXT NOT NULL, record TEXT NOT NULL,
    request_id TEXT UNIQUE, product TEXT, memo TEXT NOT NULL
);
CREATE INDEX jobs_by_state ON jobs (state);
CREATE INDEX jobs_by_product ON jobs (product);
CREATE TABLE products (
    kind TEXT NOT NULL, job TEXT NOT NULL, name TEXT NOT NULL, owner TEXT NOT NULL,
    complete INTEGER NOT NULL, updated TEXT NOT NULL, summary TEXT NOT NULL, body TEXT NOT NULL,
    growing TEXT NOT NULL, PRIMARY KEY (kind, job)
);
CREATE TABLE pieces (
    kind TEXT NOT NULL, job TEXT NOT NULL, position INTEGER NOT NULL, piece TEXT NOT NULL,
    PRIMARY KEY (kind, job, position), FOREIGN KEY (kind, job) REFERENCES products ON DELETE CASCADE
);
CREATE INDEX products_by_name ON products (kind, name);
CREATE TABLE ledger (
    time TEXT NOT NULL, job TEXT NOT NULL, operation TEXT NOT NULL, dataset TEXT NOT NULL,
    population TEXT NOT NULL, sender TEXT NOT NULL, recipient TEXT NOT NULL,
    subject TEXT NOT NULL, detail TEXT NOT NULL, rows INTEGER NOT NULL, amount INTEGER NOT NULL,
    UNIQUE (job, operation, dataset, population, sender, recipient, subject, detail, rows)
);
CREATE INDEX ledger_by_subject ON ledger (subject, time);
"""


class Store:
    def __init__(self, path: Path) -> None:
        self._lock = threading.RLock()
        # SQLite gives its side files the mode of the database.
        path.touch(mode=0o600)
        self._connection = sqlite3.connect(
            path, timeout=30, isolation_level=None, check_same_thread=False
        )
        self._connection.row_factory = sqlite3.Row
        with locked(path.with_suffix(".lock"), wait=True):
            ((version,),) = self.execute("PRAGMA user_version")
            if version == 0:
                self.execute("PRAGMA journal_mode = WAL")
                self._connection.executescript(
                    f"BEGIN; {_SCHEMA} PRAGMA user_version = {VERSION}; COMMIT;"
                )
            elif version != VERSION:
                raise VeilboostError(
                    f"{path} has format {version}, and this Veilboost reads format {VERSION}"
                )
        # A budget must stay spent through a power cut, and a deleted model must be gone.
        for setting in ("synchronous = FULL", "secure_delete = ON", "foreign_keys = ON"):
            self.execute(f"PRAGMA {setting}")

    def execute(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        with self._lock:
            try:
                return self._connection.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                    raise DiskFull from None
                raise VeilboostError(f"the node's store failed: {error}") from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block's changes or none, with no other writer between. Blocks may nest."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.execute("COMMIT")
            finally:
                self._connection.rollback()

    def close(self) -> None:
        with self._lock:
            self._connection.close()
