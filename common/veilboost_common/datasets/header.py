"""Finding the header below a title: it is the row that names the id."""

from collections.abc import Sequence

from veilboost_common.datasets.names import fold
from veilboost_common.datasets.options import DatasetOptions

ROWS_SEARCHED = 50


def rate_header(row: Sequence[str], options: DatasetOptions) -> tuple[int, int]:
    """Higher is likelier. With no id in any row, the fullest is chosen for the error to list."""
    names = {fold(cell).replace(" ", "") for cell in row} - {""}
    wanted = [*options.id, *([options.label] if options.label else [])]
    named = sum(fold(name).replace(" ", "") in names for name in wanted)
    return named, sum(bool(cell.strip()) for cell in row)


def find_header(rows: Sequence[Sequence[str]], options: DatasetOptions) -> int:
    ratings = [rate_header(row, options) for row in rows]
    return ratings.index(max(ratings))
