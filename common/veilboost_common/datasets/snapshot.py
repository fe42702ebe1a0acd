"""A data set, fixed on disk as it was understood.

A snapshot's directory holds `info.json`, the ids in Arrow files, every other column's arrays end
to end in `cells.bin`, and in `layout.npy` the start and end of each array. `given_ids.arrow` is
empty if the source spelled each id as it is matched.
"""

import json
import mmap
import os
import secrets
import shutil
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import ValidationError

from veilboost_common.data.table import Categories, Kind, Spellings
from veilboost_common.datasets.cell_file import CellFile, Span, cell_file
from veilboost_common.datasets.cells import are_dates
from veilboost_common.datasets.collector import Collector
from veilboost_common.datasets.columns import Column, late_categories, typed_columns
from veilboost_common.datasets.ids import normalise_ids
from veilboost_common.datasets.inference import date_categories, merge_slips, number_categories
from veilboost_common.datasets.labels import checked_label, number_classes
from veilboost_common.datasets.names import Names, quote
from veilboost_common.datasets.options import ColumnInfo, DatasetOptions, SnapshotInfo
from veilboost_common.datasets.sources import read_source
from veilboost_common.errors import InputError, VeilboostError
from veilboost_common.node.files import flush, make_durable, private_directory

_NUMBERS, _CODES, _LEVELS, _COMPLAINT = range(4)
_MOST_RESIDENT_BYTES = 512 << 20


class Snapshot:
    """A `Table` over mapped files. It stays whole if its directory is replaced or removed."""

    def __init__(self, directory: Path) -> None:
        self.directory, self._bytes_read = directory, 0
        try:
            self.info = SnapshotInfo.model_validate_json((directory / "info.json").read_bytes())
            self._layout = np.load(directory / "layout.npy")
            self._cells, self._ids, self._given_ids = (
                _map(directory / name) for name in ("cells.bin", "ids.arrow", "given_ids.arrow")
            )
            if self._layout.max(initial=0) > len(self._cells):
                raise ValueError("cells.bin is cut short")
        except ValidationError:
            raise InputError(
                f"The data set in {directory} is damaged or from another version. Add it again."
            ) from None
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"There is no whole data set in {directory}: {error}") from None
        names = [column.name for column in self.info.columns]
        names += [self.info.label.name] if self.info.label else []
        self._position = {name: at for at, name in enumerate(names)}
        self._names = Names([*self.info.id, *names])

    @property
    def rows(self) -> int:
        return self.info.rows

    @cached_property
    def features(self) -> Mapping[str, Kind]:
        return {column.name: column.kind for column in self.info.columns}

    def resolve(self, name: str) -> str:
        """The id, label or feature that a user means."""
        return self._names.resolve(name)

    def numbers(self, name: str) -> NDArray[np.floating]:
        if not (stored := self._part(name, _NUMBERS)):
            raise InputError(bytes(self._part(name, _COMPLAINT)).decode())
        return np.frombuffer(stored, np.float32 if len(stored) == 4 * self.rows else np.float64)

    def categories(self, name: str) -> Categories:
        codes, levels, _ = self.spellings(name)
        return merge_slips(Categories(codes, levels))

    def spellings(self, name: str) -> Spellings:
        if codes := self._part(name, _CODES):
            levels = json.loads(bytes(self._part(name, _LEVELS)))
            return Spellings(np.frombuffer(codes, np.int32), levels)
        if self.holds_dates(name):
            return Spellings(*date_categories(self.numbers(name)))
        return Spellings(*number_categories(self.numbers(name)), from_numbers=True)

    def holds_dates(self, name: str) -> bool:
        kind = self.features.get(self.resolve(name))
        if kind == "category" and self._part(name, _CODES):
            return are_dates(self.spellings(name).levels)
        return kind == "date"

    def ids(self) -> pl.Series:
        """The text on which rows are matched: `normalise_id` of each row's key."""
        return pl.read_ipc(bytes(self._ids)).to_series()

    def given_ids(self) -> pl.DataFrame:
        if not self._given_ids:
            return self.ids().to_frame(self.info.id[0])
        return pl.read_ipc(bytes(self._given_ids))

    def label_numbers(self) -> NDArray[np.float64]:
        return self.numbers(self._label).astype(np.float64, copy=False)

    def label_classes(self) -> Categories:
        if self._part(self._label, _CODES):
            return self.categories(self._label)
        return number_classes(self.numbers(self._label))

    @property
    def _label(self) -> str:
        if self.info.label is None:
            raise InputError("The data set has no label. Add it again with --label.")
        return self.info.label.name

    def _part(self, name: str, part: int) -> memoryview:
        at = self._position.get(self.resolve(name))
        if at is None:
            raise InputError(f"{quote(name)} is this data set's id, so it is not a feature.")
        start, end = self._layout[at, part]
        self._bytes_read += end - start
        if self._bytes_read > _MOST_RESIDENT_BYTES:
            # The pages stay cached, but a pass over a large table no longer looks like a leak.
            self._bytes_read = 0
            cast(mmap.mmap, self._cells.obj).madvise(mmap.MADV_DONTNEED)
        return self._cells[start:end]


def _map(path: Path) -> memoryview:
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return memoryview(b"")
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def create_snapshot(source: str, options: DatasetOptions, directory: Path) -> Snapshot:
    """Reads a file or database into `directory`, which must be absent or empty."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} already exists. A snapshot is never overwritten.")
    if options.positive is not None and options.label is None:
        raise InputError("--positive needs --label.")
    table, origin = read_source(source, options)
    if not table.rows:
        raise InputError(f"{origin} has a header but no rows.")
    if late := dict.fromkeys(late_categories(table), "category"):
        del table  # codes such as 1.10 and 1.1 may have merged, so read them again as text
        as_text = options.model_copy(update={"types": options.types | late})
        table, origin = read_source(source, as_text)
    try:
        draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=private_directory(directory.parent)))
        try:
            _write(table, origin, draft)
            make_durable(draft)
            draft.rename(directory)
            flush(directory.parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise VeilboostError(f"Cannot write {directory}: {error.strerror or error}") from None
    return Snapshot(directory)


def _create(path: Path) -> BinaryIO:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def _write_ids(table: Collector, given: pl.DataFrame, draft: Path) -> None:
    ids = normalise_ids(given, table.place)
    with _create(draft / "ids.arrow") as file:
        file.write(ids.to_frame().write_ipc(None).getbuffer())
    with _create(draft / "given_ids.arrow") as file:
        if given.width > 1 or not ids.equals(given.to_series()):
            file.write(given.write_ipc(None).getbuffer())


def _write(table: Collector, origin: str, draft: Path) -> None:
    features, layout, label_layout, label = [], [], [], None
    with (
        _create(draft / "cells.bin") as file,
        cell_file(file) as cells,
        closing(table.deferred),
        ThreadPoolExecutor(1) as checker,
    ):
        ids = checker.submit(_write_ids, table, table.given_ids(), draft)
        try:
            for column in typed_columns(table):
                if ids.done():
                    ids.result()
                if column.name == table.label:
                    column, label = checked_label(column, table.options.positive, table.place)
                    label_layout.append(_append(column, cells))
                elif (
                    described := _describe(column)
                ).missing < 1 or column.name not in table.unnamed:
                    features.append(described)
                    layout.append(_append(column, cells))
        finally:
            ids.result()  # a faulty id is the error shown, whichever was found first
    with _create(draft / "layout.npy") as file:
        np.save(file, np.array(layout + label_layout, dtype=np.int64))
    info = SnapshotInfo(
        uid=secrets.token_hex(16),
        source=origin,
        read_as=table.read_as
        | ({"left out as row numbers": ", ".join(table.row_numbers)} if table.row_numbers else {}),
        rows=table.rows,
        rows_read=table.rows + table.skipped,
        rows_skipped=table.skipped,
        id=table.id,
        missing=table.options.missing,
        label=label,
        columns=features,
    )
    with _create(draft / "info.json") as file:
        file.write(info.model_dump_json().encode())


def _describe(column: Column) -> ColumnInfo:
    if column.text and (column.kind == "category" or column.numbers is None):
        gaps = column.text.codes < 0
    else:
        gaps = np.isnan(np.asarray(column.numbers))
    return ColumnInfo(
        name=column.name, kind=column.kind, missing=np.count_nonzero(gaps) / len(gaps)
    )


def _append(column: Column, cells: CellFile) -> list[Span]:
    return [
        cells.append(b"" if column.numbers is None else column.numbers.data),
        cells.append(column.text.codes.data if column.text else b""),
        cells.append(json.dumps(column.text.levels).encode() if column.text else b""),
        cells.append(column.complaint.encode()),
    ]
