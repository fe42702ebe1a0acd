"""Answers a round of calls on one line. Messages cost far more than rows, so calls share them."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import numpy as np

from veilboost_common.arrays import Array, Floats
from veilboost_common.datasets.rows import RowsTable
from veilboost_common.node.failures import Cancelled
from veilboost_common.protocols.lookup import MOST_IDS
from veilboost_common.wire.operator_pb2 import Reason
from veilboost_initiator.model import Model
from veilboost_initiator.node.online.line import Line, Sessions
from veilboost_initiator.reasons import Reasons
from veilboost_initiator.score_options import ScoreOptions
from veilboost_initiator.scorecard import points

Fields = dict[str, Any]  # of a ScoreResponse


@dataclass(frozen=True)
class Call:
    """Its row is read on its own, so that no other call's cells can change how."""

    id: str
    table: RowsTable
    values: Array  # what the initiator's rules read from the table
    margins: Floats  # before the first tree
    options: ScoreOptions
    arrived: float
    wanted: Callable[[], bool]
    # A line and the round that this call leads on it, or None once another has led its round.
    turn: "SimpleQueue[tuple[Line, list[Call]] | None]" = field(default_factory=SimpleQueue)
    outcome: "Future[Fields]" = field(default_factory=Future)


def next_round(waiting: deque[Call]) -> list[Call]:
    """Takes the first calls. One that asks for reasons goes alone."""
    calls = [waiting.popleft()]
    while waiting and len(calls) < MOST_IDS:
        if calls[0].options.reasons or waiting[0].options.reasons:
            break
        calls.append(waiting.popleft())
    return calls


def answer_round(line: Line, calls: list[Call]) -> None:
    """Gives every call its outcome, or raises."""
    for call in calls:
        if not call.wanted():
            call.outcome.set_exception(Cancelled("the caller left before its turn"))
    if not (calls := [call for call in calls if not call.outcome.done()]):
        return
    sessions, held = line.find([call.id for call in calls], calls[0].arrived)
    matched = [call for call, is_held in zip(calls, held, strict=True) if is_held]
    answers = iter(_scored(sessions, matched) if matched else [])
    for call, is_held in zip(calls, held, strict=True):
        call.outcome.set_result(next(answers) if is_held else {"status": "unmatched"})


def _scored(sessions: Sessions, calls: list[Call]) -> list[Fields]:
    scoring, first, explained = sessions.scoring, calls[0], {}
    if first.options.reasons:
        reasons = sessions.explainer.explain(
            first.table, first.options.reasons, first.options.reason_order
        )
        margins, explained = reasons.margins, _explained(reasons)
    else:
        margins = np.hstack([call.margins for call in calls])
        scoring.forest.add_to(margins, scoring.owners(np.hstack([call.values for call in calls])))
    answers = []
    for call, scores in zip(calls, scoring.objective.scores(margins).T, strict=True):
        answers.append({"status": "ok", **_named(scoring.model, scores), **explained})
        if call.options.scale is not None:
            answers[-1]["points"] = points(scores[:1], **call.options.scale)[0]
    return answers


def _named(model: Model, scores: Floats) -> Fields:
    if len(scores) == 1:
        return {"score": scores[0]}
    return {"scores": dict(zip(model.task.classes or (), scores, strict=True))}


def _explained(reasons: Reasons) -> Fields:
    listed = zip(reasons.features[:, 0], reasons.contributions[:, 0], strict=True)
    return {
        "reasons": [
            Reason(feature=reasons.labels[feature], contribution=amount)
            for feature, amount in listed
            if feature >= 0
        ],
        "rest": reasons.rest[0],
        "margin": reasons.margin[0],
        "margin_of": reasons.classes[reasons.margins.argmax()] if reasons.classes else None,
    }
