"""A table or query in an SQLite file."""

import sqlite3
from contextlib import closing
from pathlib import Path

from veilboost_common.datasets import cells
from veilboost_common.datasets.collector import Collector
from veilboost_common.datasets.layout import RowSorter
from veilboost_common.datasets.names import Names, listing
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError


def read_sqlite(path: Path, options: DatasetOptions) -> Collector:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            # Even a read-only connection could write another file, through VACUUM INTO.
            database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            name = None if options.query else _choose_table(database, options.table)
            quoted = (name or "").replace('"', '""')
            cursor = database.execute(options.query or f'SELECT * FROM "{quoted}"')
            if cursor.description is None:
                raise InputError("The query must be a SELECT statement.")
            table = Collector([column[0] for column in cursor.description], options)
            sorter = RowSorter(table)
            rows = (cells.typed_row(row, table.id_positions) for row in cursor)
            sorter.add(enumerate(rows, 1))
            sorter.finish()
    except sqlite3.Error as error:
        raise InputError(f"SQLite cannot read {path}: {error}") from None
    table.read_as = {"format": "sqlite"} | ({"table": name} if name else {})
    return table


def _choose_table(database: sqlite3.Connection, typed: str | None) -> str:
    found = database.execute(
        "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
        " AND name NOT GLOB 'sqlite_*'"
    )
    names = [name for (name,) in found]
    if typed is not None:
        return Names(names, "table").resolve(typed)
    if len(names) != 1:
        raise InputError(f"Give --table or --query. The tables are: {listing(names) or 'none'}.")
    return names[0]
