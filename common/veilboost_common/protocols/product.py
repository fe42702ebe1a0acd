"""What a cipher does: the secure product of a participant's candidates with the queries.

The participant's matrix has a row for each candidate, with a one for each row on its left side.
Each party ends with additive shares of every left sum, exact mod 2^(width + 1), and learns nothing
else. A split search takes it from there, so any cipher works with any search.
"""

from dataclasses import dataclass
from typing import Protocol

from veilboost_common.arrays import Words
from veilboost_common.data.queries import Queries, sum_width


@dataclass(frozen=True)
class ProductShape:
    rows: int
    candidates: int

    @property
    def share_bits(self) -> int:
        """Higher bits of a share are arbitrary, and must be cut before it is sent anywhere."""
        return sum_width(self.rows) + 1


class Asker(Protocol):
    """The initiator's role. It is built as Asker(party, shape, cache), which runs the set-up."""

    def shares(self, queries: Queries) -> Words:
        """(queries, 2, candidates)"""


class Answerer(Protocol):
    """The participant's role. It is built as Answerer(party, candidates, cache)."""

    def shares(self, queries: int) -> Words:
        """(queries, 2, candidates)"""
