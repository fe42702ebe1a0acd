"""The data sets that an operator has registered, each a fixed snapshot under a name."""

import hashlib
import json
import secrets
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError
from veilboost_common.node.files import locked
from veilboost_common.node.home import Home
from veilboost_common.node.names import check_name
from veilboost_common.node.records import Dataset, now
from veilboost_common.node.store import Store

if TYPE_CHECKING:
    from veilboost_common.datasets.snapshot import Snapshot

# Two data sets are of one population if their first ids in sorted order are the same.
_POPULATION_IDS = 1000


class Registry:
    """Snapshots are imported where they are used: a listing should not wait for Polars."""

    def __init__(self, home: Home, store: Store, check_unused: Callable[[str], None]) -> None:
        self._store, self._check_unused = store, check_unused
        self._folder = home.directory("datasets")
        self._writing = home.path / "datasets.lock"

    def add(
        self,
        name: str,
        source: str,
        options: DatasetOptions,
        *,
        replace: bool,
        with_it: Callable[[], None],
    ) -> None:
        """`with_it` makes further changes in the transaction that registers the data set."""
        from veilboost_common.datasets.snapshot import create_snapshot

        self._check_free(check_name(name, "a data set"), replace)
        token = secrets.token_hex(16)
        with self._adding():
            snapshot = create_snapshot(source, options, self._folder / token)
            first_ids = json.dumps(sorted(snapshot.ids().bottom_k(_POPULATION_IDS)))
            with self._store.transaction():
                self._check_free(name, replace)
                self._store.execute(
                    "INSERT INTO datasets VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
                    "(snapshot, added, info, population) = "
                    "(excluded.snapshot, excluded.added, excluded.info, excluded.population)",
                    name,
                    token,
                    now(),
                    snapshot.info.model_dump_json(),
                    hashlib.sha256(first_ids.encode()).hexdigest(),
                )
                with_it()

    @contextmanager
    def upload(self) -> Iterator[Path]:
        """A private place for a file that is about to be added."""
        with self._adding(), tempfile.TemporaryDirectory(dir=self._folder) as folder:
            yield Path(folder, "uploaded.parquet")

    def remove(self, name: str) -> None:
        with self._store.transaction():
            self._row(name)
            self._check_unused(name)
            self._store.execute("DELETE FROM datasets WHERE name = ?", name)
        self.sweep()

    def names(self) -> list[str]:
        return [name for (name,) in self._store.execute("SELECT name FROM datasets ORDER BY name")]

    def get(self, name: str) -> Dataset:
        row = self._row(name)
        return Dataset(**{**row, "info": json.loads(row["info"])})

    def token(self, name: str) -> str:
        return str(self._row(name)["snapshot"])

    def population(self, name: str) -> str:
        return str(self._row(name)["population"])

    def open(self, name: str) -> "Snapshot":
        """Its directory's name is its token."""
        from veilboost_common.datasets.snapshot import Snapshot

        return Snapshot(self._folder / self.token(name))

    def sweep(self) -> None:
        """Delete what is replaced, removed or left by a crash. The last writer to end does it."""
        with locked(self._writing) as alone:
            if alone:
                kept = {token for (token,) in self._store.execute("SELECT snapshot FROM datasets")}
                for path in self._folder.iterdir():
                    if path.name not in kept:
                        shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def _adding(self) -> Iterator[None]:
        try:
            with locked(self._writing, shared=True, wait=True):
                yield
        finally:
            self.sweep()

    def _check_free(self, name: str, replace: bool) -> None:
        if name in self.names():
            if not replace:
                raise InputError(f"the data set {name} exists; add --replace to replace it")
            self._check_unused(name)

    def _row(self, name: str) -> sqlite3.Row:
        rows = self._store.execute("SELECT * FROM datasets WHERE name = ?", name)
        if not rows:
            known = ", ".join(self.names()[:20]) or "none"
            raise InputError(f"there is no data set {name[:100]!r} (registered: {known})")
        return rows[0]
