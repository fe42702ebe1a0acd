"""What a user may say about a data set, and what was understood of it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

ColumnKind = Literal["number", "date", "category"]
DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal[".", ","]


class DatasetOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    id: list[str] = Field(
        min_length=1,
        max_length=16,
        description="The column that identifies a row. Repeat it for a key of several columns.",
    )
    label: str | None = Field(None, description="The column to predict.")
    positive: str | None = Field(None, description="The positive class of a two-valued label.")
    exclude: list[str] = Field([], description="A column to leave out.")
    types: dict[str, ColumnKind] = Field(
        {}, description="A column's type, in place of the one detected."
    )
    missing: list[str] = Field(
        [], description="A further cell text that means missing, such as 'unknown' or '-999'."
    )
    encoding: str | None = Field(
        None, description="A text file's encoding, such as gbk or cp1252. Detected by default."
    )
    separator: str | None = Field(
        None,
        pattern=r"^([\t !#-~]|tab|\\t)$",
        description="The character between a text file's cells, or 'tab'. Detected by default.",
    )
    decimal: DecimalMark | None = Field(
        None, description="The decimal mark, where the numbers do not show it."
    )
    date_order: DateOrder | None = Field(
        None, description="How to read 03/04/2025, where the dates do not show it."
    )
    sheet: str | None = Field(
        None, description="A workbook's sheet. By default, the one that has the id column."
    )
    table: str | None = Field(None, description="A database's table or view.")
    query: str | None = Field(None, description="A SELECT statement, in place of a table.")
    for_scoring: bool = Field(
        False,
        description="The rows are only to be scored: a column of unclear type is accepted, "
        "and read as the model needs it.",
    )


class ColumnInfo(BaseModel):
    name: str
    kind: ColumnKind
    missing: float = Field(description="The share of rows without a value, from 0 to 1.")


class LabelInfo(BaseModel):
    name: str
    numeric: bool
    classes: list[str] | None = Field(description="In natural order; None for many numbers.")
    positive: str | None = Field(description="One of the classes, if there are two.")


class SnapshotInfo(BaseModel):
    version: Literal[1] = 1
    uid: str = Field(description="Random, and never shared by two snapshots.")
    source: str = Field(description="Where the rows came from, without credentials.")
    read_as: dict[str, str] = Field(description="The format, and its encoding, sheet or the like.")
    rows: int
    rows_read: int = Field(description="Rows below the header: `rows` plus `rows_skipped`.")
    rows_skipped: int = Field(description="Blank rows, repeated headers and footers.")
    id: list[str]
    missing: list[str] = Field([], description="The texts that `--missing` named.")
    label: LabelInfo | None
    columns: list[ColumnInfo] = Field(description="The features, in the source's order.")
