"""Cuts a grown tree back."""

from veilboost_initiator.model import Node


def prune_by_cost(nodes: dict[int, Node], cost: float) -> None:
    """Keep the subtree with the most gain less `cost` a split, as weakest-link pruning does."""
    profits: dict[int, float] = {}
    for number in sorted(nodes, reverse=True):
        node = nodes[number]
        if node.owner is not None:
            profit = node.gain - cost + profits.get(2 * number, 0) + profits.get(2 * number + 1, 0)
            if profit > 0:
                profits[number] = profit
            else:
                nodes[number] = Node(
                    **node.model_dump(include={"number", "value", "rows", "cover"})
                )
    for number in sorted(nodes)[1:]:
        if number // 2 not in nodes or nodes[number // 2].owner is None:
            del nodes[number]
