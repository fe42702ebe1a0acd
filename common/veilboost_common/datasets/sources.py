"""Choosing a reader. A file's first bytes decide, since its name often misleads."""

import gzip
import zlib
from functools import partial
from pathlib import Path

from veilboost_common.datasets import text
from veilboost_common.datasets.collector import Collector
from veilboost_common.datasets.delimited import read_delimited
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.datasets.parquet import read_parquet
from veilboost_common.errors import InputError


def read_source(source: str, options: DatasetOptions) -> tuple[Collector, str]:
    """The source's rows, and a name for it that holds no credentials."""
    path = Path(source).expanduser()
    try:
        return _read_file(path, options), str(path.absolute())
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _read_file(path: Path, options: DatasetOptions) -> Collector:
    with path.open("rb") as file:
        start = file.peek(16)
        if start.startswith(b"PAR1"):
            return read_parquet(path, options)
        stream = gzip.GzipFile(fileobj=file) if start.startswith(b"\x1f\x8b") else file
        return read_delimited(iter(partial(stream.read, text.BLOCK_BYTES), b""), options)
