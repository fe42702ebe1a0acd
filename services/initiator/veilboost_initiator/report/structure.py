"""What the model itself shows: how it learnt, what it leans on, and its first trees."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from veilboost_initiator.model import Model, Node, Tree
from veilboost_initiator.report.charts import Chart, Shape, axis
from veilboost_initiator.report.regression import LOSS_NAMES
from veilboost_initiator.report.rules import describe_children

_DRAWN_LEVELS = 4
_DRAWN_LINES = 24


@dataclass
class Importance:
    owner: int
    name: str
    splits: int = 0
    share: float = 0  # of the gain of all splits


def importances(model: Model, parties: Sequence[str]) -> tuple[list[Importance], list[Importance]]:
    """By party in their order, and by feature from the most gain down."""
    by_party = [Importance(owner, name) for owner, name in enumerate(parties)]
    by_feature: dict[tuple[int, str], Importance] = {}
    splits = [(n.owner, n) for tree in model.trees for n in tree.nodes if n.owner is not None]
    total = sum(max(0, node.gain) for _, node in splits) or 1
    for owner, node in splits:
        if (key := (owner, node.feature)) not in by_feature:
            by_feature[key] = Importance(owner, node.feature)
        for tally in by_party[owner], by_feature[key]:
            tally.splits += 1
            tally.share += max(0, node.gain) / total
    return by_party, sorted(by_feature.values(), key=lambda tally: -tally.share)


def learning_curve(model: Model, baseline: Model | None, baseline_label: str) -> Chart | None:
    if len(model.rounds) < 2:
        return None
    (loss,) = model.rounds[-1].train
    lines: list[tuple[Model, str, str, str, Shape]] = [
        (model, "train", "muted", "Training", "line"),
        (model, "validation", "model", "Validation", "line"),
    ]
    if baseline:
        lines.append((baseline, "validation", "tone0", f"Validation, {baseline_label}", "dashed"))
    curves = []
    for source, part, tone, label, shape in lines:
        values = np.array([getattr(one, part).get(loss, np.nan) for one in source.rounds])
        if len(known := np.flatnonzero(np.isfinite(values))):
            curves.append((known + 1, values[known], (tone, label, shape)))
    if not curves:
        return None
    chart = Chart(
        "Learning curve",
        "A validation loss that turns upward marks where overfitting begins."
        if len(curves) > 1
        else "The loss on the training rows. The model had no validation rows.",
        axis("Round", 0, *(rounds for rounds, *_ in curves), whole=True),
        axis(LOSS_NAMES[loss], *(values for _, values, _ in curves)),
    )
    for rounds, values, style in curves:
        chart.line(rounds, values, *style)
    return chart


@dataclass
class Drawn:
    node: Node
    side: str  # which rows come here from the parent
    children: list["Drawn"] = field(default_factory=list)


def draw(tree: Tree) -> Drawn:
    """As many whole levels as fit a page, or else the first branches of the root."""
    nodes, root = {node.number: node for node in tree.nodes}, Drawn(tree.nodes[0], "")
    level, lines = [root], 1
    for depth in range(_DRAWN_LEVELS):
        lines += sum(len(drawn.node.children) - 1 for drawn in level if drawn.node.children)
        if depth and lines > _DRAWN_LINES:
            break
        for drawn in level:
            sides = list(describe_children(drawn.node).items())[:_DRAWN_LINES]
            drawn.children = [Drawn(nodes[number], side) for number, side in sides]
        level = [child for drawn in level for child in drawn.children]
    return root
