"""A file's bytes as blocks of whole UTF-8 lines."""

import codecs
import io
import re
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from veilboost_common.datasets import limits
from veilboost_common.errors import InputError

BLOCK_BYTES = 16 << 20
_ORDINARY = ("utf-8", "utf-16", "utf-32", "gb18030", "cp1252")
# A few accents fit many code pages about as well, so an ordinary one need not be the very best.
_NEARLY_BEST = 0.4
_LINES_SAMPLED = 2000

Block = TypeVar("Block")


class Decoder:
    """Leaves the encoding open while the file is ASCII: the first accent may come late."""

    def __init__(self, encoding: str | None) -> None:
        self.encoding = encoding

    def utf8(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        decoder = None
        try:
            for block in blocks:
                if not self.encoding and block.isascii() and not _is_wide(block):
                    yield block
                    continue
                if not self.encoding:
                    block += next(blocks, b"")  # the first accent may be cut in two
                    self.encoding = _detect(block)
                decoder = decoder or _decoder(self.encoding)
                yield decoder.decode(block).encode()
            if decoder:
                yield decoder.decode(b"", final=True).encode()
        except UnicodeError:
            raise InputError(
                f"The file is not all {self.encoding} text. Name its encoding with --encoding."
            ) from None


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8, gbk or cp1252.") from None
    return codecs.getincrementaldecoder(encoding)()


def _is_wide(block: bytes) -> bool:
    """Whether this may be UTF-16 or UTF-32, in which every separator comes with a zero byte."""
    return block.startswith((codecs.BOM_LE, codecs.BOM_BE)) or 0 in block[:2]


def _detect(block: bytes) -> str:
    import chardet

    guesses = chardet.detect_all(
        block if _is_wide(block) else _accented_cells(block),
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        compat_names=False,
        no_match_encoding=None,
    )
    for guess in guesses:
        name = guess["encoding"] or ""
        nearly_best = guess["confidence"] >= _NEARLY_BEST * guesses[0]["confidence"]
        if nearly_best and name.startswith(_ORDINARY):
            return name
    if likeliest := guesses[0]["encoding"]:
        raise InputError(
            "The file is not clearly UTF-8, UTF-16, GBK or Windows-1252 text. "
            f"Name its encoding with --encoding. It may be {likeliest}."
        )
    raise InputError(
        "The file is not Parquet, a workbook, SQLite or text in a known encoding. "
        "Export the table as CSV or Parquet, or give --encoding."
    )


def _accented_cells(block: bytes) -> bytes:
    """Each once. Numbers, English words and repeats would only mislead the detector."""
    lines = islice((line for line in io.BytesIO(block) if not line.isascii()), _LINES_SAMPLED)
    cells = re.split(rb'[,;"\t\r\n]', b"".join(lines))
    return b" ".join(dict.fromkeys(cell for cell in cells if not cell.isascii()))


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Cuts blocks at line ends, each of which becomes a line feed."""
    rest = b""
    for block in blocks:
        # A final CR waits for the LF that may follow it.
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if not end:
            block, rest = b"", rest + block
        elif rest or end < len(block):
            block, rest = rest + memoryview(block)[:end], block[end:]
        if len(rest) > limits.MAX_LINE_BYTES:
            raise InputError(
                f"A line is longer than {limits.MAX_LINE_BYTES >> 20} MiB, which is the limit."
            )
        if block:
            yield _line_feeds(block)
    if rest:
        yield _line_feeds(rest + b"\n")


def _line_feeds(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def read_ahead(blocks: Iterator[Block]) -> Generator[Block, None, None]:
    """Fetches each block while the one before it is used."""
    with ThreadPoolExecutor(1) as fetcher:
        coming = fetcher.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = fetcher.submit(next, blocks, None)
            yield block
