"""What binning, screening and scoring need from a party's rows, wherever those are kept."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

# A date is ordered like a number: days since 1970, with the time of day as the fraction.
Kind = Literal["number", "date", "category"]


class Categories(NamedTuple):
    codes: NDArray[np.int32]  # positions in `levels`; -1 is missing
    levels: Sequence[str]  # sorted, so that codes do not depend on the order of the rows


class Spellings(NamedTuple):
    """Like `Categories`, but each row's level depends on its own cell alone."""

    codes: NDArray[np.int32]
    levels: Sequence[str]
    from_numbers: bool = False  # the cells were not kept as text, so `1.10` has become `1.1`


class Table(Protocol):
    """Safe to read from several threads. Asking for an absent column raises InputError."""

    @property
    def rows(self) -> int: ...

    @property
    def features(self) -> Mapping[str, Kind]:
        """Every column but the id and the label, in the file's order."""

    def numbers(self, name: str) -> NDArray[np.floating]:
        """A number or date column, NaN where missing. InputError if it holds text."""

    def categories(self, name: str) -> Categories:
        """Any column as text, for training: a rare slip of a common word has joined it."""

    def spellings(self, name: str) -> Spellings:
        """Any column as text, for scoring: a file may hold only numeric-looking categories."""

    def holds_dates(self, name: str) -> bool:
        """Whether what `numbers` gives for the column are dates."""
