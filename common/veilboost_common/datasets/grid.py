"""Reading a block of CSV with Polars, when it is a plain grid of one row to a line.

Polars pads short rows, and reads 007 as 7 and, under a decimal comma, 1.234 as 1,234. So a census
of the block's bytes must agree with what came out, or the block is read more carefully.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl

from veilboost_common.datasets.collector import Collector

_STRIDE = 1 << 18  # keeps the census in the processor's cache


class Census(NamedTuple):
    lines: int
    separators: int
    dots: int
    leading_zeros: int


class Grid(NamedTuple):
    rows: int
    numbers: dict[int, pl.Series]
    texts: dict[int, pl.Series]


def take_census(block: bytes, separator: str) -> Census:
    """Counts as if a line feed came before the block."""
    data = np.frombuffer(block, np.uint8)
    lines = separators = dots = 0
    zeros = int(block[:1] == b"0" and block[1:2].isdigit())
    for start in range(0, len(data), _STRIDE):
        part = data[start : start + _STRIDE]
        lines += int(np.count_nonzero(part == ord("\n")))
        separators += int(np.count_nonzero(part == ord(separator)))
        dots += int(np.count_nonzero(part == ord(".")))
        part = data[start : start + _STRIDE + 2]
        # A zero before a digit, and after a line feed, a space, a quote or the separator.
        starts = (part[:-2] <= ord('"')) | (part[:-2] == ord(separator))
        zeros += int(
            np.count_nonzero(starts & (part[1:-1] == ord("0")) & (part[2:] - ord("0") < 10))
        )
    return Census(lines, separators, dots, zeros)


def read_grid(block: bytes, separator: str, table: Collector, typed: set[int]) -> Grid | None:
    """Columns in `typed` are read as floats, and the rest as text."""
    if b'"' in block and f'{separator} "'.encode() in block:
        return None
    decimal = table.floats.decimal
    width = len(table.header)
    missing = sorted(table.floats.missing_seen - {""}) if typed else []
    try:
        with ThreadPoolExecutor(1) as counter:
            census = counter.submit(take_census, block, separator)
            columns = pl.read_csv(
                block,
                has_header=False,
                separator=separator,
                schema={
                    str(at): table.floats.dtype(at) if at in typed else pl.String
                    for at in range(width)
                },
                null_values=missing or None,
                decimal_comma=decimal == "," and separator != ",",
            ).get_columns()
    except (pl.exceptions.PolarsError, OSError):
        return None
    rows = len(columns[0])
    if any(columns[at].has_nulls() for at in table.id_positions):
        return None
    whole = census.result()
    if whole.lines != rows:
        return None
    spare = whole.separators - rows * (width - 1)
    dots = 0 if table.floats.dot_is_decimal else whole.dots
    if spare or b'"' in block or (typed and (dots or whole.leading_zeros)):
        text = _text_census([c for at, c in enumerate(columns) if at not in typed], separator)
        if spare != text.separators:
            return None
        if typed and (dots > text.dots or whole.leading_zeros != text.leading_zeros):
            return None
    # A code of 16 to 30 digits would have lost some.
    maxima = (columns[at].max() for at in typed)
    if any(isinstance(most, float | int) and 1e15 <= most < 1e30 for most in maxima):
        return None
    numbers = {at: _floats(columns[at]) for at in typed}
    return Grid(rows, numbers, {at: columns[at] for at in table.kept if at not in typed})


def _floats(column: pl.Series) -> pl.Series:
    return column if column.dtype == pl.Float64 else column.cast(pl.Float64)


def _text_census(columns: list[pl.Series], separator: str) -> Census:
    joined = pl.concat([column.alias("") for column in columns]).str.join("\n")
    return take_census(joined.cast(pl.Binary).item(), separator)
