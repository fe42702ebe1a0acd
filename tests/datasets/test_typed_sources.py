"""Parquet, Excel, SQLite and PostgreSQL give what the same rows give as CSV."""

import glob
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import psycopg
import pytest
import xlsxwriter

FRAME = pl.DataFrame(
    {
        "id": [7, 123456789012, 9],
        "rate": [1.234, None, 5.678],
        "tiny": [1.25e-12, 0.1, -3.0],
        "city": ["Köln", "007", 'a, "b"\nc'],
        "opened": [date(2025, 3, 4), None, date(1969, 1, 1)],
        "seen": [datetime(2025, 3, 4, 5, 6, 7), datetime(2025, 3, 5), None],
        "flag": [True, False, None],
        "y": ["yes", "no", "no"],
    }
)
PASSWORD = "s3cret-word"


@pytest.fixture
def clean(add, understood):
    snapshot = add(FRAME.write_csv(), label="y")
    kinds = ["number", "number", "category", "date", "date", "category"]
    assert list(snapshot.features.values()) == kinds
    return understood(snapshot)


def test_parquet(add, understood, clean, tmp_path):
    typed = FRAME.with_columns(
        pl.col("rate").cast(pl.Decimal(9, 3)),
        pl.col("city").cast(pl.Categorical),
        pl.col("seen").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        __index_level_0__=pl.int_range(3),
    )
    for frame in (FRAME, typed):
        frame.write_parquet(tmp_path / "data [1].csv")
        assert understood(add(source=tmp_path / "data [1].csv", label="y")) == clean


def test_a_folder_of_parquet_parts(add, understood, clean, tmp_path):
    (tmp_path / "parts").mkdir()
    for name, part in (("0", FRAME[:2]), ("1", FRAME[2:]), ("_unfinished", FRAME)):
        part.write_parquet(tmp_path / "parts" / f"{name}.parquet")
    assert understood(add(source=tmp_path / "parts", label="y")) == clean


def test_parquet_keeps_float32_and_long_codes(add, texts, tmp_path):
    columns = {"id": [1], "x": np.float32([0.1]), "code": [123456789012345678]}
    pl.DataFrame(columns).write_parquet(tmp_path / "p")
    snapshot = add(source=tmp_path / "p")
    assert snapshot.numbers("x").dtype == np.float32
    assert (texts(snapshot), texts(snapshot, "code")) == (["0.1"], ["123456789012345678"])


def test_a_nested_parquet_column_is_named(add, refusal, tmp_path):
    pl.DataFrame({"id": [1], "tags": [[1, 2]], "x": [3]}).write_parquet(tmp_path / "p")
    assert "'tags' holds List" in refusal(source=tmp_path / "p")
    assert add(source=tmp_path / "p", exclude=["tags"]).numbers("x")[0] == 3


def workbook(path, corner=(0, 0), **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(corner[0] + at, corner[1], row)
    return path


@pytest.mark.parametrize("corner", [(0, 0), (3, 2)])
def test_excel_with_a_title_and_other_sheets(add, understood, clean, tmp_path, corner):
    rows = [["Loans"], [], FRAME.columns, *FRAME.rows(), [], ["Total", 6.912]]
    path = workbook(tmp_path / "b.xlsx", corner, Notes=[["Read me"]], Empty=[], Data=rows)
    snapshot = add(source=path, label="y")
    assert understood(snapshot) == clean
    assert snapshot.info.read_as["sheet"] == "Data"


def test_two_sheets_with_the_id_need_a_choice(add, refusal, tmp_path):
    path = workbook(tmp_path / "b.xlsx", Jan=[["id"], [1]], Feb=[["id"], [2]])
    assert "'Jan', 'Feb'" in refusal(source=path)
    assert add(source=path, sheet="feb").ids().to_list() == ["2"]


def test_excel_faults_name_the_sheets_row(refusal, tmp_path):
    path = workbook(tmp_path / "b.xlsx", (4, 1), Data=[["id"], [1], [123456789012345678]])
    message = refusal(source=path)
    assert "row 7" in message and "lost digits" in message


@pytest.fixture
def sqlite_file(tmp_path):
    path = tmp_path / "bank #1.db"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f'CREATE TABLE "my ""loans" ({", ".join(FRAME.columns)})')
        rows = FRAME.cast({"opened": pl.String, "seen": pl.String, "flag": pl.String}).rows()
        database.executemany('INSERT INTO "my ""loans" VALUES (?, ?, ?, ?, ?, ?, ?, ?)', rows)
    return path


@pytest.mark.parametrize(
    "options", [{}, {"table": 'My "loans'}, {"query": 'SELECT * FROM "my ""loans";'}]
)
def test_sqlite(add, understood, clean, sqlite_file, options):
    assert understood(add(source=sqlite_file, label="y", **options)) == clean


def test_sqlite_is_only_read(add, refusal, sqlite_file, tmp_path):
    assert "readonly" in refusal(source=sqlite_file, query='DELETE FROM "my ""loans"')
    refusal(source=sqlite_file, query=f"VACUUM INTO '{tmp_path}/copy'")
    assert "no table 'other'" in refusal(source=sqlite_file, table="other")
    assert add(source=sqlite_file).rows == 3
    assert not (tmp_path / "copy").exists()


@pytest.fixture(scope="module")
def postgres():
    """A throw-away server's URL."""
    found = [*glob.glob("/usr/lib/postgresql/*/bin/initdb"), shutil.which("initdb")][0]
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(found).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        run(
            "initdb",
            "-N",
            "-Uanalyst",
            "--pwfile=password",
            "-Ascram-sha-256",
            "-EUTF8",
            "--no-locale",
        )
        settings = f"-p {port} -h 127.0.0.1 -k '' -F -c DateStyle=SQL,DMY -c TimeZone=Asia/Tokyo"
        run("pg_ctl", "-w", "-l", "log", "-o", settings, "start")
        try:
            url = f"postgresql://analyst:{PASSWORD}@127.0.0.1:{port}/postgres"
            with psycopg.connect(url) as connection, connection.cursor() as cursor:
                cursor.execute(
                    'CREATE TABLE "Loans" (id bigint, rate numeric(9, 3), tiny float8, city text,'
                    " opened date, seen timestamptz, flag bool, y text)"
                )
                rows = FRAME.with_columns(pl.col("seen").dt.replace_time_zone(str(UTC))).rows()
                cursor.executemany(f'INSERT INTO "Loans" VALUES ({", ".join(["%s"] * 8)})', rows)
            yield url
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def test_postgres(add, refusal, understood, clean, postgres):
    query = """SELECT * FROM "Loans" WHERE y LIKE '%' -- {all} of them"""
    for options in ({"table": "loans"}, {"table": "public.Loans"}, {"query": query}):
        snapshot = add(source=postgres, label="y", **options)
        assert understood(snapshot) == clean
        stored = b"".join(path.read_bytes() for path in snapshot.directory.iterdir())
        assert PASSWORD.encode() not in stored and b"analyst" not in stored
    assert "city" not in add(source=postgres, table="loans", exclude=["city"]).features
    many = "SELECT n AS id, n / 8.0 AS x FROM generate_series(1, 50000) AS n;"
    assert add(source=postgres, query=many).numbers("x").sum() == 50000 * 50001 / 16

    for options, cause in (
        ({}, "--table or --query"),
        ({"table": 'x"; DROP TABLE "Loans'}, "The tables are: 'Loans'"),
        ({"query": "SELECT nothing"}, "does not exist"),
        ({"query": 'SELECT * FROM "Loans" FOR UPDATE'}, "read-only"),
        (
            {"query": 'SELECT 1 AS id) AS a; COMMIT; DELETE FROM "Loans"; SELECT * FROM (SELECT 1'},
            "multiple",
        ),
        ({"query": 'SELECT id, y, y FROM "Loans"'}, "More than one column"),
        ({"query": 'SELECT id FROM "Loans" WHERE false'}, "no rows"),
    ):
        message = refusal(source=postgres, **options)
        assert cause in message and PASSWORD not in message
    for wrong in ("hunter2", "hunter2@hunter2", "hunter2/hunter2", "hunter2%zz"):
        message = refusal(source=postgres.replace(PASSWORD, wrong), table="loans")
        assert "hunter2" not in message and "analyst" not in message
    assert add(source=postgres, table="loans").rows == 3


@pytest.mark.parametrize("source", ["mysql://me:hunter2@127.0.0.1/db", "dbname=x password=hunter2"])
def test_an_unknown_source_is_not_quoted(refusal, source):
    assert "hunter2" not in refusal(source=source)
