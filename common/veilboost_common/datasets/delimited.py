"""CSV and its kin.

Polars reads each block that is a plain grid. The csv module reads any other, since only it can
tell on which line a row starts and how many cells it had.
"""

import contextlib
import csv
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from veilboost_common.datasets import limits
from veilboost_common.datasets.collector import Collector
from veilboost_common.datasets.grid import read_grid
from veilboost_common.datasets.layout import ROWS_SEARCHED, Row, RowSorter, find_header, rate_header
from veilboost_common.datasets.names import quote
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.datasets.text import Decoder, read_ahead, whole_lines
from veilboost_common.errors import InputError

csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_LENGTH))

# The first of these is read as text, to learn which columns can be parsed straight to floats.
PART_BYTES = 1 << 20
_LEAST_ROWS = 100
# A wide table needs larger blocks, since each costs some time for every column.
_BLOCK_BYTES_A_COLUMN = 4096


def read_delimited(
    raw: Iterator[bytes], options: DatasetOptions, count_lines: Callable[[int], int]
) -> Collector:
    """`count_lines(most)` tells early whether the file is past the limit."""
    decoder = Decoder(options.encoding)
    blocks = whole_lines(decoder.utf8(raw))
    head = next(blocks, b"").removeprefix("\ufeff".encode())
    if not head.strip():
        raise InputError("The file is empty.")
    separator, header, lines = _layout(head, options)
    if len(header) == 1 and not rate_header(header, options)[0]:
        raise InputError(
            f"There is no column {quote(options.id[0])}: the header reads as the one cell "
            f"{quote(header[0])}. If another character lies between cells, give --separator; "
            "otherwise export the table as CSV."
        )
    table = Collector(header, options, unit="line")
    limits.check_shape(count_lines(limits.most_rows(len(table.kept))) - lines, len(table.kept))
    with contextlib.closing(read_ahead(blocks)) as rest:
        read_blocks(chain([head.split(b"\n", lines)[-1]], rest), table, separator, lines + 1)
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
        limits.check_shape(0, max(line.count(separator) for line in top))
        reader = csv.reader(top, delimiter=separator, skipinitialspace=separator != " ")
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


def read_blocks(blocks: Iterable[bytes], table: Collector, separator: str, line: int) -> None:
    """Reads the rows below a header. Each block holds whole lines, and `line` is the first's."""
    table.floats.comma_may_be_decimal = separator != ","
    reader = _BlockReader(table, separator, line)
    waiting: list[bytes] = []
    for block in blocks:
        waiting.append(block)
        if sum(map(len, waiting)) >= min(_BLOCK_BYTES_A_COLUMN * len(table.header), 256 << 20):
            reader.read(b"".join(waiting))
            waiting = []
    reader.read(b"".join(waiting))
    reader.finish()


class _BlockReader:
    def __init__(self, table: Collector, separator: str, line: int) -> None:
        self._table = table
        self._sorter = RowSorter(table)
        self._separator = separator
        self._line = line
        self._unfinished = b""  # a row whose quoted cell runs into the next block

    def read(self, block: bytes) -> None:
        if not block or self._read_grid(block, typed=True):
            return
        # In parts, so that one odd line does not slow all of its block.
        size = max(PART_BYTES, _LEAST_ROWS * block.find(b"\n"))
        start = 0
        while start < len(block):
            end = block.find(b"\n", start + size) + 1 or len(block)
            part, start = block[start:end], end
            if not (self._read_grid(part, typed=True) or self._read_grid(part, typed=False)):
                self._sorter.add(self._rows(self._unfinished + part))

    def finish(self) -> None:
        if self._unfinished:
            raise InputError(f"Line {self._line} opens a quotation mark that is never closed.")
        self._sorter.finish()

    def _read_grid(self, block: bytes, typed: bool) -> bool:
        table = self._table
        if self._unfinished or (typed and not table.rows):
            return False
        grid = read_grid(block, self._separator, table, table.floats.simple if typed else set())
        if grid is None or not self._sorter.all_data(grid.texts[table.id_positions[0]]):
            return False
        table.add(grid.numbers, grid.texts, range(self._line, self._line + grid.rows))
        self._line += grid.rows
        return True

    def _rows(self, block: bytes) -> Iterator[Row]:
        lines = io.BytesIO(block).readlines()
        # The extra line is swallowed only by a quoted cell that is still open.
        reader = csv.reader(
            chain(map(bytes.decode, lines), ["\n"]),
            delimiter=self._separator,
            skipinitialspace=self._separator != " ",
        )
        width = len(self._table.header)
        done = 0
        try:
            for row in reader:
                if reader.line_num > len(lines):
                    break
                if reader.line_num > done + 1:
                    self._check_spanning(row, width, self._line + done)
                yield self._line + done, row
                done = reader.line_num
        except csv.Error:
            where = f"Line {self._line + done} (is a quotation mark left open?)"
            raise limits.long_cell(where) from None
        self._line += done
        self._unfinished = b"".join(lines[done:])

    def _check_spanning(self, row: list[str], width: int, line: int) -> None:
        """Two stray quotation marks in one column would swallow the rows between them."""
        for cell in row:
            inner = cell.split("\n")[1:-1]
            if inner and width > 1 and all(t.count(self._separator) == width - 1 for t in inner):
                raise InputError(
                    f"Line {line} opens a quotation mark that takes in the rows below it."
                )
