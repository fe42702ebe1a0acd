"""Writing scores and lists of ids."""

from pathlib import Path
from typing import BinaryIO

import polars as pl

from veilboost_common.errors import InputError, VeilboostError
from veilboost_common.node.files import replacing

# A spreadsheet runs a cell that starts so, unless all of it is a number.
_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_NUMBER = r"^[-+]([0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?)?$"


def check_format(path: Path) -> None:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".gz", ".zip"):
        raise InputError(f"Cannot write {path}: name a .csv, .tsv or .parquet file.")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """Writes CSV, or Parquet or TSV by extension. The file is whole or untouched."""
    check_format(path := Path(path))
    try:
        if path.exists() and not path.is_file():  # a pipe or device, which a rename would replace
            with path.open("wb") as stream:
                _write(frame, path.suffix.lower(), stream)
            return
        with replacing(path.resolve()) as draft, draft.open("wb") as file:
            _write(frame, path.suffix.lower(), file)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write {path}: {error.strerror}") from None
    except (OSError, pl.exceptions.ComputeError) as error:
        raise VeilboostError(f"Cannot write {path}: {error}") from None


def _write(frame: pl.DataFrame, suffix: str, file: BinaryIO) -> None:
    if suffix in (".parquet", ".pq"):
        frame.write_parquet(file)
        return
    separator = "\t" if suffix == ".tsv" else ","
    header = pl.DataFrame([_inert(pl.Series(str(at), [n])) for at, n in enumerate(frame.columns)])
    for part in (header, pl.DataFrame([_inert(column) for column in frame])):
        part.write_csv(file, include_header=False, separator=separator)


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    runs = (text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).fill_null(False)
    return ("'" + text).zip_with(runs, text).alias(column.name) if runs.any() else text
