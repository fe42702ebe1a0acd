"""Choosing a reader. A file's first bytes decide, since its name often misleads."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import IO

from veilboost_common.datasets import limits, text
from veilboost_common.datasets.collector import Collector
from veilboost_common.datasets.delimited import read_delimited
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.datasets.parquet import read_parquet
from veilboost_common.datasets.sqlite import read_sqlite
from veilboost_common.errors import InputError

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_OPTIONS_OF = {
    "a text file": ("encoding", "separator"),
    "a workbook": ("sheet",),
    "a database": ("table", "query"),
}


def read_source(source: str, options: DatasetOptions) -> tuple[Collector, str]:
    """The source's rows, and a name for it that holds no credentials."""
    if re.match(r"\s*(jdbc:)?postgres(ql)?(\+\w+)?://", source, re.IGNORECASE):
        from veilboost_common.datasets.postgres import read_postgres

        _check_options(options, "a database")
        return read_postgres(source.strip(), options)
    path = Path(source.removeprefix("sqlite:///")).expanduser()
    if (
        re.search(r"://|password\s*=|pwd\s*=|:.*@", source.removeprefix("sqlite:///"), re.I)
        and not path.exists()
    ):
        # Not quoted, since it may hold a password.
        raise InputError("The source is neither a file nor a postgresql:// URL.")
    try:
        return _read_path(path, options), str(path.absolute()).encode(errors="replace").decode()
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}") from None


def _check_options(options: DatasetOptions, source: str) -> None:
    for owner, names in _OPTIONS_OF.items():
        for name in names:
            if owner != source and getattr(options, name) is not None:
                raise InputError(f"--{name} is for {owner}, but the source is {source}.")
    if options.table is not None and options.query is not None:
        raise InputError("Give --table or --query, not both.")


def _read_path(path: Path, options: DatasetOptions) -> Collector:
    if path.is_dir() and (parts := _parquet_parts(path)):
        _check_options(options, "a Parquet folder")
        return read_parquet(parts, options)
    with path.open("rb") as file:
        start = file.peek(16)
        if start.startswith(b"PAR1"):
            _check_options(options, "a Parquet file")
            return read_parquet([path], options)
        if start.startswith(b"SQLite format 3\0"):
            _check_options(options, "a database")
            return read_sqlite(path, options)
        if start.startswith(_OLD_EXCEL) or (start.startswith(_ZIP) and _is_workbook(path)):
            from veilboost_common.datasets.workbook import read_workbook

            _check_options(options, "a workbook")
            return read_workbook(path, options)
        _check_options(options, "a text file")
        return read_delimited(_blocks(file), options, partial(_count_lines, path))


def _parquet_parts(folder: Path) -> list[Path]:
    """Writers keep unfinished work under names that start with a dot or an underscore."""
    return sorted(
        part
        for part in folder.rglob("*.parquet")
        if not any(name.startswith(("_", ".")) for name in part.relative_to(folder).parts)
    )


def _is_workbook(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if not any(m.filename.startswith("xl/") or m.filename == "content.xml" for m in members):
        return False
    if sum(member.file_size for member in members) > limits.MAX_WORKBOOK_BYTES:
        raise InputError(
            f"The workbook unpacks to more than {limits.MAX_WORKBOOK_BYTES >> 30} GiB, which is "
            "the limit. Save the sheet as CSV."
        )
    return True


def _unpacked(file: BufferedReader) -> BufferedIOBase | IO[bytes]:
    start = file.peek(16)
    if start.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file)
    if re.match(rb"BZh\d1AY", start):
        return bz2.BZ2File(file)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.LZMAFile(file)
    if not start.startswith(_ZIP):
        return file
    archive = zipfile.ZipFile(file)
    members = [m for m in archive.infolist() if not (m.is_dir() or "__MACOSX" in m.filename)]
    if len(members) != 1:
        raise InputError(f"The archive holds {len(members)} files. Unpack it and name one.")
    try:
        return archive.open(members[0])
    except RuntimeError:
        raise InputError("The archive is encrypted or of a rare kind. Unpack it first.") from None


def _blocks(file: BufferedReader) -> Iterator[bytes]:
    stream = _unpacked(file)
    while True:
        size = text.BLOCK_BYTES
        if stream is file and file.seekable():  # a block that ends with a line needs no copy
            start = file.tell()
            file.seek(start + size)
            size += len(file.readline(size // 16))
            file.seek(start)
        if not (block := stream.read(size)):
            return
        yield block


def _count_lines(path: Path, most: int) -> int:
    """Stops once past `most`, or as soon as the file's size shows that it will not get there."""
    if not path.is_file():  # a pipe can be read only once
        return 0
    lines, size = 0, path.stat().st_size
    with path.open("rb") as file:
        for block in iter(partial(_unpacked(file).read, 1 << 20), b""):
            lines += block.count(b"\n")
            if lines > most + 1000 or lines * size < most * file.tell() // 2:
                break
    return lines
