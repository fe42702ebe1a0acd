"""The gRPC channel, with both of its ends in this process."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from nodes import introduce, make_home, wait_until
from proxy import Proxy
from veilboost.processes import free_addresses
from veilboost_common.errors import PartnerUnreachable
from veilboost_common.node.failures import Cancelled
from veilboost_common.node.streams import AnsweredChannel, DialledChannel
from veilboost_common.node.transport import server_credentials, server_options
from veilboost_common.protocols.channel import FRAME_BYTES, IN_FLIGHT_BYTES, Bulk
from veilboost_common.wire.peer_pb2_grpc import add_PeerServicer_to_server

DATA = Bulk("data", np.uint8)
STALL_SECONDS = 4


class Handover:
    def __init__(self):
        self.channels = queue.SimpleQueue()

    def Session(self, frames, context):
        channel = AnsweredChannel(frames, context)
        self.channels.put(channel)
        yield from channel.outgoing()


@pytest.fixture
def ends(request, tmp_path, monkeypatch):
    stall_seconds = getattr(request, "param", 60)
    # Loopback must not go through a proxy that the environment names.
    (unused,) = free_addresses(1)
    monkeypatch.setenv("grpc_proxy", f"http://{unused}")
    near = make_home(tmp_path / "bank", "initiator", stall_seconds=stall_seconds)
    far = make_home(tmp_path / "telco", "participant")
    introduce(near, far)
    server = grpc.server(ThreadPoolExecutor(2), options=server_options(stall_seconds))
    add_PeerServicer_to_server(handover := Handover(), server)
    server.add_secure_port(far.settings.listen, server_credentials(far))
    server.start()
    with Proxy(far.settings.listen) as proxy:
        dialled = DialledChannel(near, far.card.model_copy(update={"address": proxy.address}))
        yield dialled, handover.channels.get(timeout=30), proxy
        dialled.close()
    server.stop(0)


def exchange(ends, arrays):
    for end in ends[:2]:
        for array in arrays:
            end.send_array(DATA, array)
    for end in ends[:2]:
        for array in arrays:
            assert np.array_equal(end.receive_array(DATA, len(array)), array)


def test_frames_of_all_sizes_arrive_in_order(ends):
    random = np.random.default_rng(0)
    sizes = random.choice(
        [1, 100, 70_000, 300_000, FRAME_BYTES + 1], 200, p=[0.4, 0.4, 0.1, 0.05, 0.05]
    )
    exchange(ends, [random.integers(0, 256, size, np.uint8) for size in sizes])


def test_both_ends_can_send_the_promised_amount_before_either_reads(ends):
    exchange(ends, [np.ones(IN_FLIGHT_BYTES, np.uint8)])


def test_a_writer_waits_for_a_slow_reader_and_an_interruption_frees_it(ends):
    dialled = ends[0]
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(dialled.send_array, DATA, np.zeros(4 * IN_FLIGHT_BYTES, np.uint8))
        wait_until(lambda: dialled.bytes_sent > IN_FLIGHT_BYTES)
        time.sleep(0.7)
        assert dialled.bytes_sent < 2 * IN_FLIGHT_BYTES
        dialled.interrupt(Cancelled())
        with pytest.raises(Cancelled):
            writing.result(30)


@pytest.mark.parametrize("ends", [STALL_SECONDS], indirect=True)
def test_a_slow_partner_is_waited_for_and_a_stalled_one_is_not(ends):
    dialled, answered, proxy = ends
    threading.Timer(1.5 * STALL_SECONDS, answered.send_array, [DATA, np.ones(1)]).start()
    assert dialled.receive_array(DATA, 1) == 1
    proxy.stall()
    with pytest.raises(PartnerUnreachable, match="lost the connection to telco"):
        dialled.read()
    with pytest.raises(PartnerUnreachable):
        answered.read()
