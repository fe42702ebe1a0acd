"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from veilboost_common.datasets import cells
from veilboost_common.datasets.collector import Collector
from veilboost_common.datasets.layout import ROWS_SEARCHED, RowSorter, find_header, rate_header
from veilboost_common.datasets.names import Names, listing, quote
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError


def read_workbook(path: Path, options: DatasetOptions) -> Collector:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose_sheet(book, options)
    except CalamineError as error:
        raise InputError(f"The workbook cannot be read: {error}") from None
    top = _top(sheet)
    at = find_header(top, options)
    table = Collector(top[at], options)
    sorter = RowSorter(table)
    rows = islice(enumerate(sheet.iter_rows(), 1), at + 1, None)
    sorter.add((line, cells.typed_row(row, table.id_positions)) for line, row in rows)
    sorter.finish()
    table.read_as = {"format": "workbook", "sheet": sheet.name}
    return table


def _choose_sheet(book: CalamineWorkbook, options: DatasetOptions) -> CalamineSheet:
    if options.sheet is None:
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    else:
        names = [Names(book.sheet_names, "sheet").resolve(options.sheet)]
    rated = list(_rated_sheets(book, names, options))
    if not rated:
        raise InputError(
            "The workbook is empty." if len(names) != 1 else f"Sheet {quote(names[0])} is empty."
        )
    best, chosen = max(rated, key=lambda pair: pair[0])
    rivals = [sheet.name for rating, sheet in rated if rating[0] == best[0]]
    if best[0] and len(rivals) > 1:
        raise InputError(f"Sheets {listing(rivals)} each have the id column. Choose with --sheet.")
    return chosen


def _rated_sheets(
    book: CalamineWorkbook, names: list[str], options: DatasetOptions
) -> Iterator[tuple[tuple[int, int], CalamineSheet]]:
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.height:
            top = _top(sheet)
            yield rate_header(top[find_header(top, options)], options), sheet


def _top(sheet: CalamineSheet) -> list[list[str]]:
    first_filled = sheet.start[0] if sheet.start else 0
    rows = islice(sheet.iter_rows(), first_filled + ROWS_SEARCHED)
    return [[cells.typed_text(cell) for cell in row] for row in rows]
