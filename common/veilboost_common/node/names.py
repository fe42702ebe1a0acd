"""Names of nodes, data sets and models. They become file names, so they are checked."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator

from veilboost_common.errors import InputError

MAX_NAME_LENGTH = 60
_NAME = re.compile(rf"\w[\w.-]{{0,{MAX_NAME_LENGTH - 1}}}")
_RULE = (
    f"up to {MAX_NAME_LENGTH} letters, digits, '_', '-' and '.', starting with none of the last two"
)


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def check_name(text: str, of: str) -> str:
    if not is_name(text):
        raise InputError(f"{text[:100]!r} cannot name {of}: use {_RULE}")
    return text


def _validate(text: str) -> str:
    if not is_name(text):
        raise ValueError(f"{text[:100]!r} is not a name: use {_RULE}")
    return text


Name = Annotated[str, AfterValidator(_validate)]


def in_words(names: Iterable[str]) -> str:
    """As in a sentence: "a, b and c"."""
    *others, last = [*names] or [""]
    return f"{', '.join(others)} and {last}" if others else last
