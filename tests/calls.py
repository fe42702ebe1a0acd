"""Raw gRPC calls to a test's own nodes."""

import grpc
import pytest

from veilboost_common.node.streams import PROTOCOL_VERSION
from veilboost_common.node.transport import dial
from veilboost_common.wire.peer_pb2 import Frame
from veilboost_common.wire.session_pb2 import Opening, Pairing

JOB = "0123456789abcdef"


def connect(caller, node, holder="node"):
    card = node.home.card
    return dial(card.address, card.certificate.encode(), caller.credential(holder), 10)


def opening(dataset, **changes):
    fields = {"protocol_version": PROTOCOL_VERSION, "job": JOB, "operation": "align"}
    return Opening(**{**fields, "pairings": [Pairing(dataset=dataset, ids=1000)], **changes})


def frame(message):
    kind = message.DESCRIPTOR.full_name
    return Frame(kind=kind, payload=message.SerializeToString()).SerializeToString()


def session_status(channel, *messages):
    call = channel.stream_stream("/veilboost.v1.Peer/Session")(iter(messages), timeout=60)
    with pytest.raises(grpc.RpcError) as failure:
        list(call)
    return failure.value.code(), failure.value.details()
