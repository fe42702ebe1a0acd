"""A participant's share of a model: its own splits, and nothing of the leaves."""

from typing import Literal

from pydantic import BaseModel

from veilboost_common.data.rules import TreeRules
from veilboost_common.data.table import Kind
from veilboost_common.errors import ProtocolError


class Share(BaseModel):
    version: Literal[1] = 1
    run: str
    depth: int = 0  # the most levels that any tree was allowed
    features: dict[str, Kind] = {}  # all that it trained on
    trees: list[TreeRules] = []

    def check_matches(self, run: str, trees: int) -> None:
        if run != self.run or trees > len(self.trees):
            raise ProtocolError("the two shares of the model come from different training runs")
