"""CSV and its kin.

Polars reads each block that is a plain grid. The csv module reads any other, since only it can
tell on which line a row starts and how many cells it had.
"""

import contextlib
import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import polars as pl

from veilboost_common.datasets import limits
from veilboost_common.datasets.collector import Collector, Piece, Row
from veilboost_common.datasets.header import ROWS_SEARCHED, find_header, rate_header
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.datasets.text import Decoder, whole_lines
from veilboost_common.errors import InputError

csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_LENGTH))


def read_delimited(raw: Iterable[bytes], options: DatasetOptions) -> Collector:
    decoder = Decoder(options.encoding)
    blocks = whole_lines(decoder.utf8(raw))
    head = next(blocks, b"").removeprefix("\ufeff".encode())
    if not head.strip():
        raise InputError("The file is empty.")
    separator, header, lines = _layout(head, options)
    table = Collector(header, options, unit="line")
    reader = _BlockReader(table, separator, lines + 1)
    for block in chain([head.split(b"\n", lines)[-1]], blocks):
        reader.read(block)
    reader.finish()
    table.read_as = {
        "format": "text",
        "encoding": decoder.encoding or "ascii",
        "separator": separator,
    }
    return table


def _layout(head: bytes, options: DatasetOptions) -> tuple[str, list[str], int]:
    """The separator, the header, and the line on which the header ends."""
    given = "\t" if options.separator in ("tab", "\\t") else options.separator
    top = [line.decode() for line in islice(io.BytesIO(head), ROWS_SEARCHED)]
    layouts = []
    for separator in given or ",;\t|":
        if top[0].count(separator) > limits.MAX_COLUMNS:
            limits.check_shape(0, top[0].count(separator))
        reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
        rows, ends = [], []
        with contextlib.suppress(csv.Error):  # a cell past the limit, under the wrong separator
            for row in reader:
                rows.append(row)
                ends.append(reader.line_num)
                if len(row) > 100 and rate_header(row, options)[0]:
                    break
        if rows:
            at = find_header(rows, options)
            layouts.append((separator, rows[at], ends[at]))
    if not layouts:
        raise limits.long_cell("Line 1")
    return max(layouts, key=lambda layout: rate_header(layout[1], options))


class _BlockReader:
    def __init__(self, table: Collector, separator: str, line: int) -> None:
        self._table = table
        self._separator = separator
        self._line = line
        self._unfinished = b""  # a row whose quoted cell runs into the next block

    def read(self, block: bytes) -> None:
        block, self._unfinished = self._unfinished + block, b""
        if block and not self._read_grid(block):
            self._table.add_rows(self._rows(block))

    def finish(self) -> None:
        if self._unfinished:
            raise InputError(f"Line {self._line} opens a quotation mark that is never closed.")

    def _read_grid(self, block: bytes) -> bool:
        table = self._table
        if b'"' in block and (self._separator + ' "').encode() in block:
            return False
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=self._separator,
                schema={str(at): pl.String for at in range(len(table.header))},
            )
        except pl.exceptions.PolarsError:
            return False
        columns = frame.get_columns()
        marks = block.count(self._separator.encode())
        if (
            block.count(b"\n") != frame.height
            or marks != frame.height * (frame.width - 1)
            or not table.looks_like_data(columns[table.id_positions[0]])
        ):
            return False
        pieces: dict[int, Piece] = table.compact({at: columns[at] for at in table.kept})
        table.add(pieces, range(self._line, self._line + frame.height))
        self._line += frame.height
        return True

    def _rows(self, block: bytes) -> Iterator[Row]:
        lines = io.BytesIO(block).readlines()
        # The extra line is swallowed only by a quoted cell that is still open.
        reader = csv.reader(
            chain(map(bytes.decode, lines), ["\n"]),
            delimiter=self._separator,
            skipinitialspace=self._separator != " ",
        )
        done = 0
        try:
            for row in reader:
                if reader.line_num > len(lines):
                    break
                yield self._line + done, row
                done = reader.line_num
        except csv.Error:
            where = f"Line {self._line + done} (is a quotation mark left open?)"
            raise limits.long_cell(where) from None
        self._line += done
        self._unfinished = b"".join(lines[done:])
