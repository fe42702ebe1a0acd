"""A table or query in PostgreSQL, streamed as CSV in a read-only transaction."""

import os
import re
from collections.abc import Iterator

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from veilboost_common.datasets import text
from veilboost_common.datasets.collector import Collector
from veilboost_common.datasets.delimited import read_blocks
from veilboost_common.datasets.names import Names
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError

_BOOLEAN = psycopg.postgres.types["bool"].oid
_SESSION = "SET LOCAL DateStyle = ISO; SET LOCAL TimeZone = UTC; SET LOCAL extra_float_digits = 3"
_TABLES = """
    SELECT nspname, relname, pg_table_is_visible(pg_class.oid)
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'v', 'm', 'p', 'f') AND nspname !~ '^(pg_|information_schema$)'
    ORDER BY 1, 2
"""


def read_postgres(url: str, options: DatasetOptions) -> tuple[Collector, str]:
    """The rows, and the server's address without credentials."""
    if options.table is None and options.query is None:
        raise InputError("A database needs --table or --query.")
    settings = _settings(url)
    port = f":{settings['port']}" if "port" in settings else ""
    origin = f"postgresql://{settings.get('host', '')}{port}/{settings.get('dbname', '')}"
    try:
        with psycopg.connect(psycopg.conninfo.make_conninfo(**settings)) as connection:
            connection.read_only = True
            return _read(connection.cursor(), options), origin
    except psycopg.Error as error:
        reason = error.diag.message_primary or str(error).partition("\n")[0]
        for secret in ("password", "sslpassword", "user"):
            if secret in settings:
                reason = reason.replace(f'"{settings[secret]}"', '"..."')
        raise InputError(f"Cannot read {origin}: {reason}") from None


def _settings(url: str) -> dict[str, str]:
    # The parser's own messages quote the URL, and it takes what follows a bare @ or / in a
    # password for the host or the database, which would then be shown.
    malformed = InputError(
        "The database URL is malformed. Write postgresql://USER@HOST:PORT/DATABASE, with the "
        "password in PGPASSWORD or ~/.pgpass, or with its special characters percent-encoded."
    )
    rest = url.partition("://")[2]
    if re.search(r"[@/?].*@", rest, re.DOTALL):
        raise malformed
    try:
        given = conninfo_to_dict(f"postgresql://{rest}")
    except psycopg.Error:
        raise malformed from None
    if not re.fullmatch(r"[0-9,]*", str(given.get("port", ""))):
        raise malformed
    patience = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "15")}
    return (
        patience | {key: str(value) for key, value in given.items()} | {"client_encoding": "UTF8"}
    )


def _read(cursor: psycopg.Cursor, options: DatasetOptions) -> Collector:
    cursor.execute(_SESSION)
    source: sql.Composable
    if options.table is not None:
        source = _find_table(cursor, options.table)
    else:
        # The line feed ends a comment on the query's last line.
        source = sql.SQL("({}\n)").format(sql.SQL((options.query or "").strip().rstrip(";")))
    # Prepared, so that the server refuses a second statement.
    cursor.execute(sql.SQL("SELECT * FROM {} AS source LIMIT 0").format(source), prepare=True)
    described = cursor.description or []
    table = Collector([column.name for column in described], options)
    aliases = [sql.Identifier(f"c{at}") for at in range(len(described))]
    # COPY would write a truth value as t or f. Excluded columns never leave the server.
    selected = [
        sql.SQL(
            "NULL" if at not in table.kept else "{}::text" if column.type_code == _BOOLEAN else "{}"
        ).format(alias)
        for at, (alias, column) in enumerate(zip(aliases, described, strict=True))
    ]
    statement = sql.SQL("COPY (SELECT {} FROM {} AS source ({})) TO STDOUT (FORMAT csv)").format(
        sql.SQL(", ").join(selected), source, sql.SQL(", ").join(aliases)
    )
    with cursor.copy(statement) as copy:
        read_blocks(text.whole_lines(_blocks(copy)), table, ",", 1)
    table.read_as = {"format": "postgresql"} | ({"table": options.table} if options.table else {})
    return table


def _find_table(cursor: psycopg.Cursor, typed: str) -> sql.Identifier:
    tables = {}
    for schema, name, visible in cursor.execute(_TABLES):
        tables[name if visible and "." not in typed else f"{schema}.{name}"] = (schema, name)
    return sql.Identifier(*tables[Names(tables, "table").resolve(typed)])


def _blocks(copy: psycopg.Copy) -> Iterator[bytes]:
    block = bytearray()
    for row in copy:
        block += row
        if len(block) >= text.BLOCK_BYTES:
            yield bytes(block)
            block.clear()
    yield bytes(block)
