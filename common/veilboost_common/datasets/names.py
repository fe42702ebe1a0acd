"""Column names as people type them."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

from veilboost_common.errors import InputError


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def fold(name: str) -> str:
    """What is left of a name when case, spaces and underscores do not count."""
    return tidy(name).casefold().replace(" ", "").replace("_", "")


def quote(text: str) -> str:
    """Users' text in a message: short, and with control characters spelled out."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(texts: Sequence[str], most: int = 30) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quote, texts[:most])) + more


class Names:
    def __init__(self, names: Iterable[str], what: str = "column") -> None:
        self._names = dict.fromkeys(names)
        self._what = what

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        folded: dict[str, list[str]] = {}
        for name in self._names:
            folded.setdefault(fold(name), []).append(name)
        return folded

    def resolve(self, typed: str) -> str:
        for spelling in (typed, tidy(typed)):
            if spelling in self._names:
                return spelling
        matches = self._folded.get(fold(typed), [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{quote(typed)} could be any of {listing(matches)}: type it exactly.")
        names = list(self._names)
        close = difflib.get_close_matches(typed, names[:5000], n=1)
        raise InputError(
            f"There is no {self._what} {quote(typed)}. "
            + (f"Did you mean {quote(close[0])}? " if close else "")
            + f"The {self._what}s are: {listing(names) or 'none'}."
        )
