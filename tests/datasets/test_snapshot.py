import csv
import errno
import gzip
import os
import shutil

import numpy as np
import polars as pl
import pytest

from veilboost_common.datasets import cell_file, limits, parquet, text
from veilboost_common.datasets.export import write_table
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.datasets.snapshot import Snapshot, create_snapshot
from veilboost_common.errors import InputError, VeilboostError

SMALL = "id,x,secret\n1,2,private-text\n"


def full_disk(descriptor):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_snapshot_is_private_fixed_and_unique(add, tmp_path):
    snapshot = add(SMALL, exclude=["secret"])
    for path in (snapshot.directory, *snapshot.directory.iterdir()):
        assert path.stat().st_mode & 0o077 == 0
        assert path.is_dir() or b"private-text" not in path.read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        create_snapshot(snapshot.info.source, DatasetOptions(id=["id"]), snapshot.directory)
    assert add(SMALL).info.uid != snapshot.info.uid
    os.remove(snapshot.info.source)
    reopened = Snapshot(snapshot.directory)
    shutil.rmtree(snapshot.directory)
    assert (reopened.numbers("x").tolist(), reopened.ids().to_list()) == ([2], ["1"])
    assert np.shares_memory(reopened.numbers("x"), reopened.numbers("x"))


def test_a_failure_leaves_nothing(add, refusal, tmp_path, monkeypatch):
    refusal("id,x\n1,1\n2,2\n3,oops\n")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(VeilboostError, match="No space left"):
        add(SMALL)
    assert not list((tmp_path / "snapshots").iterdir())


@pytest.mark.parametrize("name", ["info.json", "cells.bin", "layout.npy"])
def test_a_damaged_snapshot_is_refused(add, name):
    directory = add(SMALL).directory
    os.truncate(directory / name, 4)
    with pytest.raises(InputError, match="data set"):
        Snapshot(directory)


def test_constant_and_empty_columns_are_ordinary(add):
    info = add("id,same,none\n1,5,\n2,5,\n").info
    assert [(c.kind, c.missing) for c in info.columns] == [("number", 0), ("number", 1)]


def test_twenty_thousand_columns(add):
    values = np.random.default_rng(0).integers(0, 50, (20, 20_000))
    header = ",".join(["id", *(f"x{at}" for at in range(20_000))])
    rows = [",".join(map(str, [at, *row])) for at, row in enumerate(values.tolist())]
    snapshot = add("\n".join([header, *rows]))
    np.testing.assert_array_equal([snapshot.numbers(n) for n in snapshot.features], values.T)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: "id" + ",x" * (limits.MAX_COLUMNS + 1), "200,000 columns"),
        (lambda: "id,x\n1," + "a" * (limits.MAX_CELL_LENGTH + 1), "line 2: a cell is longer"),
        (lambda: 'id,x\n\n1,"' + "a\n" * limits.MAX_CELL_LENGTH, "Line 3"),
        (lambda: gzip.compress(b"id,x\n1," + b"a" * (3 * text.BLOCK_BYTES), 1), "line is longer"),
        (lambda: gzip.compress(b"id\n" + b"1\n" * (limits.MAX_ROWS + 1), 1), "50,000,000 rows"),
    ],
)
def test_input_past_a_limit_is_refused(refusal, content, cause):
    assert cause in refusal(content())


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_CELLS", "MAX_TEXT_BYTES"])
def test_limits_hold_for_each_format(refusal, monkeypatch, tmp_path, limit):
    frame = pl.DataFrame({"id": range(20), "x": "word"})
    frame.write_parquet(tmp_path / "p")
    frame.write_excel(tmp_path / "b.xlsx")
    monkeypatch.setattr(limits, limit, 19)
    assert "the limit" in refusal(frame.write_csv())
    assert "the limit" in refusal(source=tmp_path / "p")
    assert "the limit" in refusal(source=tmp_path / "b.xlsx")


def test_exported_text_stays_text_and_ids_stay_as_given(tmp_path):
    ordinary = ["-5", "007", "+4479460000", "a=b", 'x,"y"', "张伟", "-"]
    formulas = ["=1+1", "@SUM(A1)", "+1+1", "-2+3", " =1", "\t=1", "-5\n=1"]
    frame = pl.DataFrame({"=id": ordinary + formulas, "score": -0.5})
    write_table(frame, tmp_path / "scores.csv")
    with (tmp_path / "scores.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=id", "score"]
    assert rows == [[key, "-0.5"] for key in ordinary + ["'" + key for key in formulas]]
    write_table(frame, tmp_path / "scores.PARQUET")
    assert pl.read_parquet(tmp_path / "scores.PARQUET").equals(frame)


def test_a_failed_export_keeps_the_old_file(tmp_path, monkeypatch):
    path, frame = tmp_path / "scores.csv", pl.DataFrame({"id": ["a"]})
    path.write_text("old")
    with pytest.raises(InputError, match="No such file"):
        write_table(frame, tmp_path / "absent" / "scores.csv")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(VeilboostError, match="No space left"):
        write_table(frame, path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("late", ["0.5", "16777217", "-16777217", "1e3", "+5", "", "9" * 19])
def test_whole_numbers_are_stored_narrow_only_where_exact(add, small_blocks, late):
    cells = [*map(str, range(500)), late, *map(str, range(500))]
    snapshot = add("id,x,small\n" + "".join(f"r{at},{x},{at}\n" for at, x in enumerate(cells)))
    np.testing.assert_array_equal(snapshot.numbers("x"), [float(cell or "nan") for cell in cells])
    assert snapshot.numbers("small").dtype == np.float32


@pytest.fixture
def grouped_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "GROUP_CELLS", 1)
    monkeypatch.setattr(parquet, "GROUP_CELLS_A_COLUMN", 1)
    monkeypatch.setattr(cell_file, "BATCH_BYTES", 1)
    values = np.random.default_rng(0).standard_normal((40, 7))
    frame = pl.DataFrame({f"x{at}": column for at, column in enumerate(values)})
    frame = frame.insert_column(20, pl.Series("word", list("abcdefg"))).with_row_index("id")
    frame.write_parquet(tmp_path / "p")
    return tmp_path / "p", values


def test_parquet_columns_keep_their_names_across_groups(add, grouped_parquet):
    path, values = grouped_parquet
    snapshot = add(source=path, exclude=["x0"], label="x5")
    np.testing.assert_array_equal([snapshot.numbers(f"x{at}") for at in range(1, 40)], values[1:])


def test_a_parquet_file_replaced_between_groups_is_refused(grouped_parquet):
    path, _ = grouped_parquet
    table = parquet.read_parquet([path], DatasetOptions(id=["id"]))
    pl.read_parquet(path).reverse().write_parquet(path.with_name("new"))
    path.with_name("new").replace(path)
    with pytest.raises(InputError, match="Parquet file"):
        list(table.deferred)


def test_a_failed_sync_in_the_background_is_not_lost(add, grouped_parquet, monkeypatch):
    outcomes = iter([full_disk])
    monkeypatch.setattr(os, "fsync", lambda descriptor: next(outcomes, int)(descriptor))
    with pytest.raises(VeilboostError, match="No space left"):
        add(source=grouped_parquet[0])
