"""Oblivious routing at multiway splits: the initiator learns a row's branch only at its own nodes.

A row that lacks a value may be at several nodes of one level, so no single choice names its node.
Instead there is an OT for every row and every split of the participant's. The branch is padded
with the key for "the row is at this node", and the initiator chooses by whether it is.
"""

from collections.abc import Callable

import numpy as np

from veilboost_common.arrays import Array, Words, spans
from veilboost_common.crypto.ot_extension import Receiver, Sender, request_words
from veilboost_common.protocols.channel import Bulk, Channel
from veilboost_common.row_sets import to_flags

_MESSAGE_OTS = 1 << 17

_MEMBERS = Bulk("branching.members", np.uint64)
_BRANCHES = Bulk("branching.branches", np.uint16)


def ask_branches(channel: Channel, receiver: Receiver, sets: Words, rows: int) -> list[Array]:
    """For each node's bitmap, the branches of its members in order."""
    branches: list[Array] = []
    for nodes in _node_spans(len(sets), rows):
        members = to_flags(sets[nodes], rows)
        choices, seen = members.reshape(-1).astype(np.uint64), []
        for piece in spans(len(choices), _MESSAGE_OTS):
            request, keys, serial = receiver.choose(choices[piece], 1)
            channel.send_array(_MEMBERS, request)
            seen.append(_pads(receiver, keys, serial) ^ channel.receive_array(_BRANCHES, len(keys)))
        branches += map(np.extract, members, np.concatenate(seen).reshape(members.shape))
    return branches


def answer_branches(
    channel: Channel, sender: Sender, count: int, rows: int, branches_at: Callable[[int], Array]
) -> None:
    """`branches_at` gives every row's branch at each of the `count` nodes."""
    for nodes in _node_spans(count, rows):
        branches = np.concatenate([branches_at(node) for node in range(nodes.start, nodes.stop)])
        for piece in spans(len(branches), _MESSAGE_OTS):
            ots = piece.stop - piece.start
            request = channel.receive_array(_MEMBERS, request_words(ots))
            keys, serial = sender.both_keys(request.view(np.uint32)[:ots])
            pads = _pads(sender, np.ascontiguousarray(keys[:, 1:]), serial)
            channel.send_array(_BRANCHES, branches[piece] ^ pads)


def _node_spans(nodes: int, rows: int) -> list[slice]:
    return spans(nodes, max(1, _MESSAGE_OTS // rows))


def _pads(extension: Sender | Receiver, keys: Words, serial: int) -> Array:
    inner, outer = extension.hash(keys, serial, np.arange(1)[:, None])
    return (inner[:, 0, 0] ^ outer[0, :, 0, 0]).astype(np.uint16)
