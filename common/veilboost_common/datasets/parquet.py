"""Parquet files, whose columns come typed."""

from pathlib import Path

import polars as pl

from veilboost_common.datasets import limits
from veilboost_common.datasets.collector import Collector, Piece
from veilboost_common.datasets.names import quote
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError


def read_parquet(path: Path, options: DatasetOptions) -> Collector:
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        names = scan.collect_schema().names()
        # pandas saves its row numbers under this name.
        table = Collector(["" if n == "__index_level_0__" else n for n in names], options)
        limits.check_shape(scan.select(pl.len()).collect().item(), len(table.kept))
        if len(table.kept) < len(names):
            scan = scan.select(pl.nth(list(table.kept)))
        frame = scan.collect()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The Parquet file cannot be read: {error}") from None
    pieces: dict[int, Piece] = {}
    texts = {}
    for at, column in zip(table.kept, frame.get_columns(), strict=True):
        if at in table.id_positions:
            pieces[at] = _id_text(column)
        elif _fits_floats(column):
            wide = column.dtype not in (pl.Float32, pl.Float16)
            pieces[at] = column.cast(pl.Float64 if wide else pl.Float32).to_numpy()
        else:
            texts[at] = _text(column)
    if frame.height:
        table.add(pieces | table.compact(texts), range(1, frame.height + 1))
    table.read_as = {"format": "parquet"}
    return table


def _fits_floats(column: pl.Series) -> bool:
    if column.dtype.is_integer():
        return bool(column.cast(pl.Float64).abs().lt(1e15).all())
    return column.dtype.is_float()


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
        column = column.dt.total_seconds(fractional=True)
    try:
        if not column.dtype.is_nested():
            return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        pass
    raise InputError(
        f"Column {quote(column.name)} holds {column.dtype.base_type()} values, which are neither "
        "numbers, dates nor text. Convert it, or leave it out with --exclude."
    )
