"""Parquet files, whose columns come typed."""

from pathlib import Path

import polars as pl

from veilboost_common.datasets import limits
from veilboost_common.datasets.collector import Collector
from veilboost_common.datasets.names import quote
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError


def read_parquet(files: list[Path], options: DatasetOptions) -> Collector:
    """One file, or the parts that Spark and its like write."""
    try:
        scan = pl.scan_parquet(files, glob=False, hive_partitioning=len(files) > 1)
        names = scan.collect_schema().names()
        table = Collector(names, options)
        rows = scan.select(pl.len()).collect().item()
        limits.check_shape(rows, len(table.kept))
        if len(table.kept) < len(names):
            scan = scan.select(pl.nth(list(table.kept)))
        columns = scan.collect().get_columns()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"The Parquet file cannot be read: {error}") from None
    numbers, texts = {}, {}
    for at, column in zip(table.kept, columns, strict=True):
        if at in table.id_positions:
            texts[at] = _id_text(column)
        elif _fits_floats(column):
            numbers[at] = column
        elif column.dtype.is_decimal():
            texts[at] = _text(column).str.replace(r"\.[0-9]{3}$", "${0}0")  # never a thousands mark
        else:
            texts[at] = _text(column)
    if rows:
        table.add(numbers, texts, range(1, rows + 1))
    table.read_as = {"format": "parquet"}
    return table


def _fits_floats(column: pl.Series) -> bool:
    dtype = column.dtype
    if dtype in (pl.Int64, pl.UInt64, pl.Int128, pl.UInt128):
        return all(abs(end) < 1e15 for end in (column.min(), column.max()) if isinstance(end, int))
    return dtype.is_float() or dtype.is_integer()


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
