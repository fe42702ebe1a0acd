"""The largest inputs that are read. Each is checked while reading, so a refusal is quick."""

from veilboost_common.errors import InputError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 200_000
MAX_CELLS = 2_500_000_000  # room for 20,000 rows of 100,000 features
MAX_CELL_LENGTH = 100_000
MAX_LINE_BYTES = 32 << 20
MAX_TEXT_BYTES = 4 << 30
MAX_WORKBOOK_BYTES = 2 << 30
# A spreadsheet may save a million rows of bare separators below its data.
MAX_SPARE_ROWS = 1_100_000


def most_rows(columns: int) -> int:
    return min(MAX_ROWS, MAX_CELLS // columns)


def check_shape(rows: int, columns: int) -> None:
    for count, limit, what in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"The table has more than {limit:,} {what}, which is the limit.")


def long_cell(where: str) -> InputError:
    return InputError(
        f"{where}: a cell is longer than {MAX_CELL_LENGTH:,} characters, which is the limit."
    )
