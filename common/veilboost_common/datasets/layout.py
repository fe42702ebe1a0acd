"""Telling a table's rows from the titles, blank rows and footers that people put around them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from veilboost_common.datasets import cells
from veilboost_common.datasets.collector import Collector
from veilboost_common.datasets.names import fold, quote
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError

Row = tuple[int, Sequence[str]]  # its line in the source, and its cells

ROWS_SEARCHED = 50
_CELLS_AT_ONCE = 500_000
_MOST_FOOTERS = 20
_FILLER = cells.BLANKS + "-=+`\x1a"
_total = re.compile(
    r"((grand |sub)?totals?|average|summe|gesamt|合计|总计|小计|平均)[:：]?", re.IGNORECASE
).fullmatch


def rate_header(row: Sequence[str], options: DatasetOptions) -> tuple[int, int]:
    """How many of the id and label columns a row names, and how many cells it fills."""
    wanted = [*options.id, *([options.label] if options.label else [])]
    names = set(fold("\0".join(row)).split("\0"))  # at once, for a row may be very wide
    return sum(fold(name) in names for name in wanted), sum(map(bool, map(str.strip, row)))


def find_header(rows: Sequence[Sequence[str]], options: DatasetOptions) -> int:
    """The row that names the id. Failing that, the first full one, for the error to list."""
    ratings = [rate_header(row, options) for row in rows]
    most_named = max(named for named, _ in ratings)
    fullest = max(filled for named, filled in ratings if named == most_named)
    return next(
        at
        for at, (named, filled) in enumerate(ratings)
        if named == most_named and filled >= fullest * 0.66
    )


class RowSorter:
    """Passes data rows to a collector, skips the rest, and refuses rows of the wrong width."""

    def __init__(self, table: Collector) -> None:
        self._table = table
        self._width = len(table.header)
        self._least = max(at for at, name in enumerate(table.given_header) if name or not at) + 1
        self._least = max(self._least, max(table.id_positions) + 1)
        self._key = table.id_positions[0]
        filler = f"[{pl.escape_regex(_FILLER)}]*"
        self._not_an_id = f"^{filler}(?:{pl.escape_regex(table.id[0])}{filler})?$"
        self._batch: list[Row] = []
        self._footers: list[Row] = []  # data after all, if more data follows
        self._after_gap = False

    def all_data(self, keys: pl.Series) -> bool:
        """Whether full rows with these ids surely need no sorting."""
        if self._footers or self._after_gap or keys.has_nulls():
            return False
        if keys.str.contains(self._not_an_id).any():
            return False
        return not any(_total(key.strip(_FILLER)) for key in keys.tail(_MOST_FOOTERS))

    def add(self, rows: Iterable[Row]) -> None:
        for line, row in rows:
            key = row[self._key].strip(_FILLER) if self._key < len(row) else ""
            if self._is_decoration(key, row):
                self._table.skip()
                self._after_gap = True
            elif self._may_be_footer(key, row) and len(self._footers) < _MOST_FOOTERS:
                self._footers.append((line, row))
            else:
                for held in (*self._footers, (line, row)):
                    self._take(*held)
                self._footers, self._after_gap = [], False
        self._flush()

    def finish(self) -> None:
        self._table.skipped += len(self._footers)

    def _is_decoration(self, key: str, row: Sequence[str]) -> bool:
        if not key:
            return not "".join(row).strip(_FILLER)
        header = self._table.given_header
        return key == header[self._key] and [*map(fold, row)] == [*map(fold, header)]

    def _may_be_footer(self, key: str, row: Sequence[str]) -> bool:
        """A totals row, or a note such as "(500 rows)" that is alone on its row."""
        first = row[0].strip()
        if _total(key or first):
            return True
        apart = len(row) < self._least or (self._after_gap and self._width > 2)
        return apart and " " in first and not "".join(row[1:]).strip()

    def _take(self, line: int, row: Sequence[str]) -> None:
        if len(row) != self._width:
            if len(row) < self._least or "".join(row[self._width :]).strip():
                raise InputError(
                    f"{self._table.unit.capitalize()} {line} has {len(row)} cells, but the header "
                    f"has {self._width}. It begins {quote(row[0])}. Is it cut short, or does a "
                    "cell hold the separator without quotes around it?"
                )
            row = [*row[: self._width], *[""] * (self._width - len(row))]
        self._batch.append((line, row))
        if len(self._batch) >= max(200, _CELLS_AT_ONCE // self._width):
            self._flush()

    def _flush(self) -> None:
        if not self._batch:
            return
        lines, rows = zip(*self._batch, strict=True)
        self._batch = []
        columns = list(zip(*rows, strict=True))
        texts = {at: pl.Series(columns[at], dtype=pl.String) for at in self._table.kept}
        self._table.add({}, texts, np.array(lines).data)
