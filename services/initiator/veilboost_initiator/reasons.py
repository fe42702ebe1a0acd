"""Reason codes: what each feature added to a row's margin along the row's own paths.

A split is credited with the change in the expected leaf value between its node and the child that
the row takes (Saabas's method). That needs only the sides that scoring discloses anyway. Shapley
values would need each row's side at splits off its path, which a partner keeps.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from veilboost_common.arrays import Floats, Integers, Words, spans
from veilboost_common.data.table import Table
from veilboost_common.row_sets import add_to_rows
from veilboost_initiator.model import INITIATOR, Model, Node
from veilboost_initiator.score_options import ReasonOrder
from veilboost_initiator.scoring import ScoringSession, starting_margins

_BLOCK_CELLS = 1 << 19  # rows times features, so that a block stays in the cache
_STRENGTH = {"strongest": np.abs, "raising": np.positive, "lowering": np.negative}


def feature_label(model: Model, split: Node) -> str:
    """A partner's feature is PARTY:NAME or PARTY:ALIAS, or PARTY if it releases neither."""
    if split.owner is None or split.owner == INITIATOR:
        return split.feature
    party = model.partners[split.owner - 1]
    return f"{party}:{split.feature}" if split.feature else party


@dataclass(frozen=True)
class Reasons:
    """For each row, the contributions and the rest sum to `margin` exactly, in any order."""

    margins: Floats  # (outputs, rows), as scoring without reasons gives them
    labels: list[str]
    features: Integers  # (reasons, rows): places in `labels`, or -1 where a row has no more
    contributions: Floats  # (reasons, rows)
    rest: Floats  # the starting margin, and every feature that is not listed
    margin: Floats  # of the likeliest class, if there are several
    classes: list[str] | None  # only if there are several margins

    def columns(self) -> pl.DataFrame:
        labels = pl.Series([*self.labels, None], dtype=pl.String)
        columns = {}
        for rank, (features, amounts) in enumerate(
            zip(self.features, self.contributions, strict=True), 1
        ):
            columns[f"reason_{rank}"] = labels.gather(features % len(labels))
            listed = np.where(features < 0, np.nan, amounts)
            columns[f"contribution_{rank}"] = pl.Series(listed, nan_to_null=True)
        columns |= {"rest": pl.Series(self.rest), "margin": pl.Series(self.margin)}
        if self.classes:
            columns["margin_of"] = pl.Series(self.classes).gather(self.margins.argmax(0))
        return pl.DataFrame(columns)


class Explainer:
    """Set up once for a session, after which a single row costs little more than its score."""

    def __init__(self, session: ScoringSession) -> None:
        self._session = session
        model, forest = session.model, session.forest
        nodes = [node for tree in model.trees for node in tree.nodes]
        splits = np.flatnonzero(forest.owners >= 0)
        named = [(nodes[at].owner, feature_label(model, nodes[at])) for at in splits]
        places = {feature: place for place, feature in enumerate(sorted(set(named)))}
        self._labels = [label for _, label in places]
        self._width = max(1, len(places))
        self._features = features = np.zeros(len(nodes), np.int64)
        features[splits] = [places[feature] for feature in named]

        self._children = np.flatnonzero(forest.parents >= 0)
        above = forest.parents[self._children]
        expected = _expected_values(nodes, forest.parents)
        self._steps = expected[self._children] - expected[above]
        self._targets = forest.outputs[above] * self._width + features[above]

    def explain(self, table: Table, count: int, order: ReasonOrder = "strongest") -> Reasons:
        """Score the table, in place of `ScoringSession.margins` and with the same messages."""
        session = self._session
        margins = starting_margins(session.model, table)
        features = np.full((count, table.rows), -1)
        amounts = np.zeros((count, table.rows))
        # A tree of class shares is walked node by node in Python, so its blocks must be few.
        cells = _BLOCK_CELLS // len(margins) if session.forest.shares is None else 16 * _BLOCK_CELLS
        block_words = max(1, cells // (64 * self._width))
        for batch, reach in session.forest.walk(session.owners(table), table.rows):
            session.forest.add_leaves(margins, batch, reach)
            for words in spans(reach.shape[1], block_words):
                first, last = (batch.start + 64 * word for word in (words.start, words.stop))
                rows = slice(first, min(last, batch.stop))
                block = self._contributions(np.ascontiguousarray(reach[:, words]), margins[:, rows])
                _take_strongest(block, order, features[:, rows], amounts[:, rows])
        amounts, margin = _on_a_common_grid(amounts, margins.max(0))
        classes = session.model.task.classes if len(margins) > 1 else None
        rest = margin - amounts.sum(0)
        return Reasons(margins, self._labels, features, amounts, rest, margin, classes)

    def _contributions(self, reach: Words, margins: Floats) -> Floats:
        """(rows, features), for each row's largest margin."""
        (outputs, rows), forest = margins.shape, self._session.forest
        if forest.shares is not None:
            shares, classes = forest.shares[:, -outputs:], margins.argmax(0)
            totals = np.zeros((rows, self._width))
            for at, members, portions in forest.portions(reach, ending=False):
                if (parent := forest.parents[at]) >= 0:
                    steps = (shares[at] - shares[parent])[classes[members]]
                    totals[members, self._features[parent]] += steps * portions
            return totals
        totals = np.zeros((outputs * self._width, rows))
        add_to_rows(totals, self._targets, self._steps, reach, self._children)
        return totals.reshape(outputs, self._width, rows)[margins.argmax(0), :, np.arange(rows)]


def _expected_values(nodes: list[Node], parents: Integers) -> Floats:
    """The mean of the leaves under each node, weighted by cover. Children follow their parents."""
    covers, sums = [0.0] * len(nodes), [0.0] * len(nodes)
    means = np.array([node.value for node in nodes])
    for at, parent in reversed(list(enumerate(parents.tolist()))):
        if covers[at]:
            means[at] = sums[at] / covers[at]
        if parent >= 0:
            covers[parent] += nodes[at].cover
            sums[parent] += nodes[at].cover * means[at]
    return means


def _take_strongest(block: Floats, order: ReasonOrder, features: Integers, amounts: Floats) -> None:
    strengths, rows = _STRENGTH[order](block), np.arange(len(block))
    for rank in range(min(len(features), block.shape[1])):
        best = strengths.argmax(1)
        found = strengths[rows, best] > 0
        features[rank] = np.where(found, best, -1)
        amounts[rank] = np.where(found, block[rows, best], 0)
        strengths[rows, best] = 0


def _on_a_common_grid(amounts: Floats, margin: Floats) -> tuple[Floats, Floats]:
    """Drop the last bits that adding would round away, so that no sum of a row's terms rounds."""
    step = 2 * np.spacing(np.abs(margin) + 2 * np.abs(amounts).sum(0))
    return np.round(amounts / step) * step, np.round(margin / step) * step
