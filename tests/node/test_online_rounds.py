"""Calls that share a round, in one process so that the round's members are certain."""

from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

from federation import blank_model, train_twin
from tables import table_of
from veilboost_common.datasets.rows import RowsTable
from veilboost_common.node.failures import Cancelled
from veilboost_common.protocols.lookup import MOST_IDS
from veilboost_initiator.node.online.calls import Call, answer_round, next_round
from veilboost_initiator.node.online.line import Sessions, Target
from veilboost_initiator.score_options import ScoreOptions
from veilboost_initiator.scoring import ScoringSession, starting_margins


def test_each_call_of_a_round_gets_its_own_answer():
    x = np.random.default_rng(0).normal(size=200)
    table, labels = table_of({"x": x}), 1.0 * (np.sin(3 * x) > 0)
    model = blank_model(labels, 0, trees=5, depth=3)
    train_twin(model, [table], labels)
    scoring, rules = ScoringSession(model, []), Target(model, {}).own_rules

    def call(at):
        row, options = RowsTable.of_row({"x": float(x[at])}), ScoreOptions(scorecard=at == 5)
        margins = starting_margins(model, row)
        return Call(str(at), row, rules.read(row), margins, options, 0, lambda: at != 0)

    def find(ids, arrived):
        assert "0" not in ids
        return Sessions(scoring, []), [int(id) % 3 > 0 for id in ids]

    left, *calls = map(call, range(MOST_IDS))
    answer_round(SimpleNamespace(find=find), [left, *calls])
    with pytest.raises(Cancelled):
        left.outcome.result(0)
    for at, (one, score) in enumerate(zip(calls, scoring.scores(table)[0, 1:], strict=False), 1):
        answer = one.outcome.result(0)
        assert (answer.pop("points", None) is not None) == (at == 5)
        assert answer == ({"status": "ok", "score": score} if at % 3 else {"status": "unmatched"})


def test_rounds_keep_the_order_of_calls_and_reasons_go_alone():
    wanted = [0, 0, 3, 3, *[0] * (MOST_IDS + 1)]
    calls = [SimpleNamespace(at=at, options=ScoreOptions(reasons=n)) for at, n in enumerate(wanted)]
    waiting = deque(calls)
    rounds = [next_round(waiting) for _ in range(5)]
    assert [len(some) for some in rounds] == [2, 1, 1, MOST_IDS, 1]
    assert [call for some in rounds for call in some] == calls
