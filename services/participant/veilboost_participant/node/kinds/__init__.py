"""The participant's side of each kind of job. What it returns is its own operator's result."""

from collections.abc import Callable
from typing import Any

from veilboost_participant.node.kinds import align, predict, score, screen, train
from veilboost_participant.node.session import Session

KINDS: dict[str, Callable[[Session], dict[str, Any]]] = {
    "align": align.run,
    "screen": screen.run,
    "train": train.run,
    "predict": predict.run,
    "score": score.run,
}
