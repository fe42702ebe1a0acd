"""What the parties agree on when a tree grows on opened class counts."""

import numpy as np

from veilboost_common.arrays import spans
from veilboost_common.data.counted import Groups
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols.channel import Bulk, Channel
from veilboost_common.protocols.product import ProductShape
from veilboost_common.wire.session_pb2 import TrainingTerms
from veilboost_common.wire.training_pb2 import Level, TrainingPlan

_SIZES = Bulk("counting.sizes", np.uint16)  # at a group's first candidate, and 0 at the others
_KINDS = Bulk("counting.kinds", np.uint8)


def node_batches(nodes: int, counts_per_node: int, shape: ProductShape) -> list[slice]:
    """The nodes that share one secure product, so that memory is bounded for any level."""
    vectors = min(128, (1 << 24) // shape.rows, (1 << 20) // shape.candidates)
    return spans(nodes, max(1, vectors // counts_per_node))


def sums_opened(plan: TrainingPlan, level: Level) -> int:
    """For each bin. With gradients, one child of each split is summed and the other subtracted."""
    return plan.counts_per_node * level.nodes or 2 * max(1, len(level.split))


def most_sums_opened(plan: TrainingPlan | TrainingTerms) -> int:
    """For each bin, over all the levels of all the plan's new trees."""
    nodes = (1 << plan.depth) - 1
    if plan.multiway:
        nodes = plan.nodes if plan.depth > 1 else 1
    return (plan.trees - plan.first_tree) * (plan.counts_per_node * nodes or 1 << plan.depth)


def send_groups(channel: Channel, groups: Groups) -> None:
    sizes = np.zeros(groups.sizes.sum(), np.int64)
    sizes[groups.starts] = groups.sizes
    channel.send_array(_SIZES, sizes)
    channel.send_array(_KINDS, np.stack([groups.binary, groups.lacking]))


def receive_groups(channel: Channel, candidates: int) -> Groups:
    sizes = channel.receive_array(_SIZES, candidates).astype(np.int64)
    sizes = sizes[sizes > 0]
    binary, lacking = channel.receive_array(_KINDS, 2, len(sizes)) > 0
    if sizes.sum() != candidates or (sizes <= lacking).any():
        raise ProtocolError("the partner's features do not add up to its candidates")
    return Groups(sizes, binary, lacking)
