"""Gathers a source's rows, batch by batch, into columns that have lost nothing yet."""

from collections import Counter
from collections.abc import Generator, Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from veilboost_common.datasets import limits
from veilboost_common.datasets.floats import FloatReader
from veilboost_common.datasets.ids import normalise_ids
from veilboost_common.datasets.names import Names, listing, quote, tidy
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError

# Part of a column: text, or numbers where the text would add nothing.
Piece = NDArray[np.number] | pl.Series

# What pandas calls its row numbers when they are saved, or saved, read and saved again.
_ROW_NUMBERS = ("__index_level_0__", "Unnamed: 0")
# These mean row numbers only in the first place, where to_sql and reset_index put them.
_FIRST_ROW_NUMBERS = ("", "index")
_IDS_CHECKED_EARLY = 1_000_000


class Collector:
    def __init__(self, header: Sequence[str], options: DatasetOptions, unit: str = "row") -> None:
        limits.check_shape(0, len(header))
        if max(map(len, header), default=0) > limits.MAX_CELL_LENGTH:
            raise limits.long_cell("The header")
        self.given_header = [tidy(name) for name in header]
        self.header = [name or f"column {at + 1}" for at, name in enumerate(self.given_header)]
        self.options = options
        self.unit = unit
        self.read_as: dict[str, str] = {}
        self.rows = self.skipped = 0
        names = Names(self.header)
        self.id = [names.resolve(name) for name in options.id]
        self.label = None if options.label is None else names.resolve(options.label)
        self.types = {names.resolve(name): kind for name, kind in options.types.items()}
        excluded = {names.resolve(name) for name in options.exclude}
        self._check_roles(excluded)
        unnamed = {
            name for name, given in zip(self.header, self.given_header, strict=True) if not given
        }
        self.unnamed = unnamed - {*self.id, self.label, *self.types}
        self.row_numbers = [
            name
            for at, name in enumerate(self.header)
            if (name in _ROW_NUMBERS or (at == 0 and self.given_header[0] in _FIRST_ROW_NUMBERS))
            and name not in (*self.id, self.label, *self.types, *excluded)
        ]
        excluded.update(self.row_numbers)
        self.kept = {at: name for at, name in enumerate(self.header) if name not in excluded}
        if repeats := [name for name, count in Counter(self.kept.values()).items() if count > 1]:
            raise InputError(
                f"More than one column is named {listing(repeats)}. Rename or --exclude them."
            )
        self.pieces: dict[str, list[Piece]] = {name: [] for name in self.kept.values()}
        # Typed columns that have no pieces, to be fetched whole and in order as they are stored.
        self.deferred: Generator[Piece, None, None] = (piece for piece in list[Piece]())
        self.id_positions = [self.header.index(name) for name in self.id]
        maybe_numbers = {
            at
            for at, name in self.kept.items()
            if name not in self.id and self.types.get(name, "number") == "number"
        }
        self.floats = FloatReader(maybe_numbers, options)
        self._lines: list[Sequence[int]] = []
        self._text_bytes = 0

    def _check_roles(self, excluded: set[str]) -> None:
        roles = [*self.id, *([self.label] if self.label else []), *excluded]
        for name, count in Counter(roles).items():
            if count > 1:
                raise InputError(f"{quote(name)} is given twice among --id, --label and --exclude.")
        for name in self.id:
            if self.types.get(name, "category") != "category":
                raise InputError(
                    f"{quote(name)} is the id, which is always text: drop its --types."
                )

    def place(self, row: int) -> str:
        """Where a row is in the source."""
        for lines in self._lines:
            if row < len(lines):
                break
            row -= len(lines)
        return f"{self.unit} {lines[row]}"

    def given_ids(self) -> pl.DataFrame:
        return pl.DataFrame(
            {name: pl.concat(pl.Series("", p) for p in self.pieces[name]) for name in self.id}
        )

    def skip(self) -> None:
        self.skipped += 1
        if self.skipped > self.rows + limits.MAX_SPARE_ROWS:
            raise InputError(
                f"The table has more than {limits.MAX_SPARE_ROWS:,} empty rows, which is the limit."
            )

    def add(
        self, numbers: Mapping[int, Piece], texts: dict[int, pl.Series], lines: Sequence[int]
    ) -> None:
        """Takes a piece of each kept column, by its position in the header."""
        first = self.rows
        self.rows += len(lines)
        self._lines.append(lines)
        limits.check_shape(self.rows, len(self.kept))
        pieces: dict[int, Piece] = {**numbers, **self.floats.read(texts)}
        for at, text in texts.items():
            if at not in pieces:
                self._check_text(text, self.kept[at], first)
                pieces[at] = text
        for at, piece in pieces.items():
            self.pieces[self.kept[at]].append(piece)
        if 0 < first < _IDS_CHECKED_EARLY <= self.rows:
            normalise_ids(self.given_ids(), self.place)  # a wrong --id need not read to the end

    def _check_text(self, piece: pl.Series, name: str, first: int) -> None:
        size = int(piece.estimated_size())
        if size > limits.MAX_CELL_LENGTH:
            for row in (piece.str.len_chars() > limits.MAX_CELL_LENGTH).arg_true()[:1]:
                raise limits.long_cell(f"Column {quote(name)}, {self.place(first + row)}")
        self._text_bytes += size
        if self._text_bytes > limits.MAX_TEXT_BYTES:
            raise InputError(
                f"The table has more than {limits.MAX_TEXT_BYTES >> 30} GiB of text, which is the "
                "limit. Leave out free-text columns with --exclude."
            )
