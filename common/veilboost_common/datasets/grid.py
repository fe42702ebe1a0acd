"""Reading a block of CSV with Polars, when it is a plain grid of one row to a line.

Polars pads short rows, and reads 007 as 7 and, under a decimal comma, 1.234 as 1,234. So a census
of the block's bytes must agree with what came out, or the block is read more carefully.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl

from veilboost_common.datasets.collector import Collector, Piece

_STRIDE = 1 << 19  # keeps the census in the processor's cache


class Census(NamedTuple):
    lines: int
    separators: int
    dots: int
    leading_zeros: int


class Grid(NamedTuple):
    rows: int
    numbers: dict[int, Piece]
    texts: dict[int, pl.Series]


def take_census(block: bytes, separator: str, count_dots: bool) -> Census:
    """Counts as if a line feed came before the block."""
    data = np.frombuffer(block, np.uint8)
    lines = separators = dots = 0
    zeros = int(block[:1] == b"0" and block[1:2].isdigit())
    for start in range(0, len(data), _STRIDE):
        part, ahead = data[start : start + _STRIDE], data[start + 1 : start + _STRIDE + 2]
        lines += int(np.count_nonzero(part == ord("\n")))
        dots += int(np.count_nonzero(part == ord("."))) if count_dots else 0
        starts = part == ord(separator)
        separators += int(np.count_nonzero(starts))
        # A zero before a digit, and after a line feed, a space, a quote or the separator.
        starts |= part <= ord('"')
        padded = ahead[1:] - ord("0") < 10
        padded &= ahead[:-1] == ord("0")
        padded &= starts[: len(padded)]
        zeros += int(np.count_nonzero(padded))
    return Census(lines, separators, dots, zeros)


def read_grid(block: bytes, separator: str, table: Collector, typed: set[int]) -> Grid | None:
    """Columns in `typed` are read as numbers, and the rest as text."""
    quoted = b'"' in block
    if quoted and f'{separator} "'.encode() in block:
        return None
    decimal = table.floats.decimal
    width = len(table.header)
    missing = sorted(table.floats.missing_seen - {""}) if typed else []
    try:
        with ThreadPoolExecutor(1) as counter:
            census = counter.submit(take_census, block, separator, not table.floats.dot_is_decimal)
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=separator,
                schema={
                    str(at): table.floats.dtype(at) if at in typed else pl.String
                    for at in range(width)
                },
                null_values=missing or None,
                decimal_comma=decimal == "," and separator != ",",
            )
    except (pl.exceptions.PolarsError, OSError):
        return None
    texts = {at: frame.to_series(at) for at in range(width) if at not in typed}
    rows, whole = len(frame), census.result()
    if whole.lines != rows or any(texts[at].has_nulls() for at in table.id_positions):
        return None
    spare = whole.separators - rows * (width - 1)
    if spare or quoted or (typed and (whole.dots or whole.leading_zeros)):
        text = _text_census(texts.values(), separator)
        if spare != text.separators:
            return None
        if typed and (whole.dots > text.dots or whole.leading_zeros != text.leading_zeros):
            return None
    numbers: dict[int, Piece] = {}
    if typed:
        values = frame.drop(map(str, texts)).to_numpy(order="fortran").T
        maxima = np.fmax.reduce(values, axis=1)
        if ((maxima >= 1e15) & (maxima < 1e30)).any():  # a code of 16 to 30 digits has lost some
            return None
        numbers = dict(zip(sorted(typed), values, strict=True))
    return Grid(rows, numbers, {at: texts[at] for at in texts if at in table.kept})


def _text_census(columns: Iterable[pl.Series], separator: str) -> Census:
    joined = pl.concat([column.alias("") for column in columns]).str.join("\n")
    return take_census(joined.cast(pl.Binary).item(), separator, count_dots=True)
