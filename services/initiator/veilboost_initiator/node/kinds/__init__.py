"""The kinds of job. Each has a module here and one of the same name at the participant."""

from typing import Any

from veilboost_initiator.node.kinds import align, predict, screen, train
from veilboost_initiator.node.run import Kind

KINDS: dict[str, Kind[Any]] = {
    "align": align.KIND,
    "screen": screen.KIND,
    "train": train.KIND,
    "predict": predict.KIND,
}
