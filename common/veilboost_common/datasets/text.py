"""A file's bytes as blocks of whole UTF-8 lines."""

import codecs
import io
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from veilboost_common.datasets import limits
from veilboost_common.errors import InputError

BLOCK_BYTES = 16 << 20
# Left to choose among a hundred code pages, the detector mistakes these for their neighbours.
_NARROW = ["utf_8", "gb18030", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_ANY_MESS = 100.0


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
    from charset_normalizer import from_bytes

    if wide := _is_wide(block):
        sample = block[: 1 << 16]
    else:
        sample = b"".join(islice((line for line in io.BytesIO(block) if not line.isascii()), 500))
        sample = sample[: sample.rfind(b"\n") + 1] or sample
    matches = from_bytes(sample, cp_isolation=_WIDE if wide else _NARROW, threshold=_ANY_MESS)
    # Valid UTF-8 is no accident, however odd the detector finds a table's text.
    match = next((m for m in matches if m.encoding == "utf_8"), matches.best())
    if match is None:
        raise InputError("The file is not text in a usual encoding. Name it with --encoding.")
    return match.encoding


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Cuts blocks at line ends, each of which becomes a line feed."""
    rest = b""
    for block in blocks:
        # A final CR waits for the LF that may follow it.
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        block, rest = (rest + memoryview(block)[:end], block[end:]) if end else (b"", rest + block)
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


def read_ahead(blocks: Iterator[bytes]) -> Generator[bytes, None, None]:
    """Fetches each block while the one before it is parsed."""
    with ThreadPoolExecutor(1) as fetcher:
        coming = fetcher.submit(next, blocks, b"")
        while block := coming.result():
            coming = fetcher.submit(next, blocks, b"")
            yield block
