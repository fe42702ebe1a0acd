"""Gathers a source's rows, batch by batch, into columns that have lost nothing yet."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from veilboost_common.datasets import cells, limits
from veilboost_common.datasets.names import Names, fold, listing, quote, tidy
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError

# Part of a column: floats if every cell was a plain number or missing, and text otherwise.
Piece = NDArray[np.floating] | pl.Series
Row = tuple[int, Sequence[str]]  # its line in the source, and its cells

_CELLS_AT_ONCE = 2_000_000
_SPELLINGS_OF_MISSING = sorted(
    {spell(text) for text in cells.MISSING for spell in (str.lower, str.upper, str.title)} | {"NaN"}
)
_total = re.compile(r"(grand |sub)?totals?:?|sum|summe|gesamt|合计|总计", re.IGNORECASE).fullmatch
_rule = re.compile(r"[-=+ ]*[-=]{3}[-=+ ]*").fullmatch


class Collector:
    def __init__(self, header: Sequence[str], options: DatasetOptions, unit: str = "row") -> None:
        limits.check_shape(0, len(header))
        self.header = [tidy(name) for name in header]
        if max(map(len, self.header), default=0) > limits.MAX_CELL_LENGTH:
            raise limits.long_cell("The header")
        self.options = options
        self.unit = unit
        self.read_as: dict[str, str] = {}
        self.rows = self.skipped = 0
        self.names = Names(name for name in self.header if name)
        self.id = [self.names.resolve(name) for name in options.id]
        self.label = None if options.label is None else self.names.resolve(options.label)
        self.types = {self.names.resolve(name): kind for name, kind in options.types.items()}
        excluded = {self.names.resolve(name) for name in options.exclude}
        self._check_roles(excluded)
        # A column without a name is a data frame's row numbers or a trailing separator.
        self.kept = {
            at: name for at, name in enumerate(self.header) if name and name not in excluded
        }
        self._check_repeats()
        self.pieces: dict[str, list[Piece]] = {name: [] for name in self.kept.values()}
        self.id_positions = [self.header.index(name) for name in self.id]
        # Columns of plain numbers so far, and those of them whose dots are surely decimal points.
        self.plain = set(self.kept) - set(self.id_positions)
        self.pointed: set[int] = set()
        self.missing_seen: set[str] = set()
        self._lines: list[Sequence[int]] = []
        self._footer: list[Row] = []
        self._text_bytes = 0

    def _check_roles(self, excluded: set[str]) -> None:
        roles = [*self.id, *([self.label] if self.label else []), *excluded]
        for name, count in Counter(roles).items():
            if count > 1:
                raise InputError(f"{quote(name)} is given twice among --id, --label and --exclude.")
        for name in self.id:
            if self.types.get(name, "category") != "category":
                raise InputError(f"{quote(name)} is the id, which is always text: drop its --type.")

    def _check_repeats(self) -> None:
        if repeats := [name for name, count in Counter(self.kept.values()).items() if count > 1]:
            raise InputError(
                f"More than one column is named {listing(repeats)}. Rename or --exclude them."
            )

    def place(self, row: int) -> str:
        for lines in self._lines:
            if row < len(lines):
                break
            row -= len(lines)
        return f"{self.unit} {lines[row]}"

    def add(self, pieces: dict[int, Piece], lines: Sequence[int]) -> None:
        """Takes a piece of each kept column, by its position in the header."""
        if self._footer:
            raise self._ragged(*self._footer[0])
        first = self.rows
        self.rows += len(lines)
        self._lines.append(lines)
        limits.check_shape(self.rows, len(self.kept))
        for at, piece in pieces.items():
            if isinstance(piece, pl.Series):
                self.plain.discard(at)
                self._check_text(piece, self.kept[at], first)
            self.pieces[self.kept[at]].append(piece)

    def _check_text(self, piece: pl.Series, name: str, first: int) -> None:
        sizes = piece.str.len_bytes().fill_null(0).to_numpy()
        if sizes.max(initial=0) > limits.MAX_CELL_LENGTH:
            for row in (piece.str.len_chars() > limits.MAX_CELL_LENGTH).arg_true()[:1]:
                raise limits.long_cell(f"Column {quote(name)}, {self.place(first + row)}")
        self._text_bytes += int(sizes.sum())
        if self._text_bytes > limits.MAX_TEXT_BYTES:
            raise InputError(
                f"The table has more than {limits.MAX_TEXT_BYTES >> 30} GiB of text, which is the "
                "limit. Leave out free-text columns with --exclude."
            )

    def compact(self, texts: dict[int, pl.Series]) -> dict[int, Piece]:
        """Turns columns of plain numbers into floats."""
        pieces: dict[int, Piece] = dict(texts)
        tried = [at for at in texts if at in self.plain]
        if not tried:
            return pieces
        # One long column, since a query for each would take most of the time on a wide table.
        long = pl.concat([texts[at].alias("cell") for at in tried], rechunk=True).to_frame()
        cell = pl.col("cell").str.strip_chars(" ")
        found = (
            long.lazy()
            .select(
                value=cell.cast(pl.Float64, strict=False),
                plain=cell.str.contains(f"^{cells.PLAIN_NUMBER}$").fill_null(True),
                dotted=cell.str.contains(".", literal=True).fill_null(False),
                doubtful=cell.str.contains(f"^{cells.DOT_OR_THOUSANDS}$").fill_null(False),
                missing=cell.is_in(_SPELLINGS_OF_MISSING).fill_null(False),
            )
            .collect()
        )
        values, plain, dotted, doubtful, missing = (
            column.to_numpy().reshape(len(tried), -1) for column in found
        )
        self.missing_seen.update(long["cell"].filter(found["missing"]).unique())
        numeric = (plain | missing).all(axis=1)
        any_dot, sure_dot = dotted.any(axis=1), (dotted & ~doubtful).any(axis=1)
        for row, at in enumerate(tried):
            if not numeric[row] or (any_dot[row] and self.options.decimal == ","):
                continue
            if sure_dot[row] or self.options.decimal == ".":
                self.pointed.add(at)
            if at in self.pointed or not any_dot[row]:
                pieces[at] = values[row]
        return pieces

    def add_rows(self, rows: Iterable[Row]) -> None:
        """Takes rows as they stand in a file or sheet, with whatever is around the data."""
        batch: list[Row] = []
        width = len(self.header)
        least = max(self.kept) + 1
        for line, row in rows:
            if self._is_decoration(row):
                self.skipped += 1
            elif self._may_be_footer(row, least):
                self._footer.append((line, row))
                self.skipped += 1
                if len(self._footer) > 20:
                    raise self._ragged(*self._footer[0])
            elif self._footer:
                raise self._ragged(*self._footer[0])
            elif len(row) < least or "".join(row[width:]).strip():
                raise self._ragged(line, row)
            else:
                batch.append((line, row))
                if len(batch) * width >= _CELLS_AT_ONCE:
                    self._add_batch(batch)
                    batch = []
        footer, self._footer = self._footer, []
        self._add_batch(batch)
        self._footer = footer

    def _is_decoration(self, row: Sequence[str]) -> bool:
        at = self.id_positions[0]
        key = row[at].strip(cells.BLANKS) if at < len(row) else ""
        if not key.strip("-=+\x1a"):
            text = "".join(row).strip(cells.BLANKS + "\x1a")
            return not text or bool(_rule(text))
        return key == self.header[at] and [*map(fold, row)] == [*map(fold, self.header)]

    def _may_be_footer(self, row: Sequence[str], least: int) -> bool:
        """A note such as "(500 rows)" alone on its row. It is a fault if data follows."""
        return len(row) < least and " " in row[0].strip() and not "".join(row[1:]).strip()

    def looks_like_data(self, keys: pl.Series) -> bool:
        """Whether rows with these ids surely need none of the care that `add_rows` takes."""
        keys = keys.str.strip_chars(cells.BLANKS)
        odd = (keys.str.strip_chars("-=+\x1a") == "") | (keys == self.id[0])
        return not odd.fill_null(True).any()

    def _ragged(self, line: int, row: Sequence[str]) -> InputError:
        return InputError(
            f"{self.unit.capitalize()} {line} has {len(row)} cells, but the header has "
            f"{len(self.header)}. It begins {quote(row[0])}. Is it cut short, or does a cell "
            "hold the separator without quotes around it?"
        )

    def _add_batch(self, batch: list[Row]) -> None:
        if not batch:
            return
        lines, rows = zip(*batch, strict=True)
        columns = list(zip(*rows, strict=False))
        texts = {at: pl.Series(columns[at], dtype=pl.String) for at in self.kept}
        self.add(self.compact(texts), memoryview(np.array(lines)))
