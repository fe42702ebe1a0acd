"""Parquet files, whose columns come typed."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from veilboost_common.datasets import limits
from veilboost_common.datasets.collector import Collector, Piece
from veilboost_common.datasets.names import quote
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.datasets.text import read_ahead
from veilboost_common.errors import InputError

# Numbers are read a group of columns at a time, so that the disk stores one while the next is
# decoded. A group of a wide file is larger, since each reading parses the whole schema again.
GROUP_CELLS = 1 << 23
GROUP_CELLS_A_COLUMN = 10_000
_MOST_GROUP_CELLS = 1 << 27  # two or three groups are in memory at once


def read_parquet(files: list[Path], options: DatasetOptions) -> Collector:
    """One file, or the parts that Spark and its like write."""
    parts = _Parts(files)
    with parts.scan() as scan:
        schema = scan.collect_schema()
        rows = scan.select(pl.len()).collect().item()
    table = Collector(schema.names(), options)
    limits.check_shape(rows, len(table.kept))
    dtypes = schema.dtypes()
    deferred = {
        at: name
        for at, name in table.kept.items()
        if (dtypes[at].is_float() or dtypes[at].is_integer())
        and at not in table.id_positions
        and table.types.get(name) != "date"
    }
    others = [at for at in table.kept if at not in deferred]
    texts = {
        at: _id_text(column) if at in table.id_positions else _cell_text(column)
        for at, column in zip(others, parts.read(others), strict=True)
    }
    if rows:
        table.add({}, texts, range(1, rows + 1))
        table.deferred = _numbers(parts, list(deferred), rows)
    table.read_as = {"format": "parquet"}
    return table


class _Parts:
    def __init__(self, files: list[Path]) -> None:
        self._files = files
        self._first_seen = self._versions()
        self._scan = pl.scan_parquet(files, glob=False, hive_partitioning=len(files) > 1)

    @contextmanager
    def scan(self) -> Iterator[pl.LazyFrame]:
        try:
            yield self._scan
            changed = self._versions() != self._first_seen
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise InputError(f"The Parquet file cannot be read: {error}") from None
        if changed:
            raise InputError("The Parquet file changed while it was read. Add it again.")

    def read(self, positions: list[int]) -> list[pl.Series]:
        with self.scan() as scan:
            return scan.select(pl.nth(positions)).collect().get_columns()

    def _versions(self) -> list[tuple[int, int, int]]:
        return [(s.st_ino, s.st_size, s.st_mtime_ns) for s in map(Path.stat, self._files)]


def _numbers(parts: _Parts, positions: list[int], rows: int) -> Generator[Piece, None, None]:
    cells = max(GROUP_CELLS, GROUP_CELLS_A_COLUMN * len(positions))
    size = min(cells, _MOST_GROUP_CELLS) // rows + 1
    groups = (parts.read(positions[at : at + size]) for at in range(0, len(positions), size))
    for group in read_ahead(groups):
        yield from map(_piece, group)


def _piece(column: pl.Series) -> Piece:
    if column.dtype.is_float():
        return (column.cast(pl.Float32) if column.dtype == pl.Float16 else column).to_numpy()
    if any(abs(end) >= 1e15 for end in (column.min(), column.max()) if isinstance(end, int)):
        return column.cast(pl.String)
    return column.cast(pl.Float64).to_numpy()


def _cell_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_decimal():
        return _text(column).str.replace(r"\.[0-9]{3}$", "${0}0")  # never a thousands mark
    if column.dtype.is_float():
        return _text(column).str.strip_suffix(".0")
    return _text(column)


def _id_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Float32:
        # Past 2^24 a float32 has lost digits. The exponent has it refused like any rounded id.
        return pl.Series(
            [None if v is None else f"{v:E}" if abs(v) >= 1 << 24 else str(v) for v in column],
            dtype=pl.String,
        )
    return _text(column)


def _text(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Duration):
        column = column.dt.total_seconds()
    elif isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    try:
        if not column.dtype.is_nested():
            return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        pass
    raise InputError(
        f"Column {quote(column.name)} holds {column.dtype.base_type()} values, which are neither "
        "numbers, dates nor text. Convert it, or leave it out with --exclude."
    )
