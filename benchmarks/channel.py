"""The cost of the gRPC channel between two processes, with mutual TLS on loopback.

python benchmarks/channel.py
"""

import multiprocessing
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np

from veilboost_common.node.home import Home
from veilboost_common.node.process import prepare_process
from veilboost_common.node.settings import NodeSettings
from veilboost_common.node.streams import AnsweredChannel, DialledChannel
from veilboost_common.node.transport import server_credentials, server_options
from veilboost_common.protocols.channel import Bulk
from veilboost_common.wire.peer_pb2_grpc import PeerServicer, add_PeerServicer_to_server

DATA = Bulk("data", np.uint8)
CPU = Bulk("cpu", np.float64)
# Round trips, messages in a flight, bytes in a message.
CASES = [(200, 1, 100), (2000, 1, 100), (1000, 3, 100), (1000, 1, 50_000), (8, 1, 32 << 20)]


def answer(channel):
    for trips, messages, size in CASES:
        start = time.process_time()
        for _ in range(trips):
            for data in [channel.receive_array(DATA, size) for _ in range(messages)]:
                channel.send_array(DATA, data)
        channel.send_array(CPU, np.array([time.process_time() - start]))
    channel.close_outbox()


class Echo(PeerServicer):
    def Session(self, frames, context):
        channel = AnsweredChannel(frames, context)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(answer, channel)
            yield from channel.outgoing()


def serve(path, ready):
    prepare_process()
    home = Home(path)
    server = grpc.server(ThreadPoolExecutor(2), options=server_options(30))
    add_PeerServicer_to_server(Echo(), server)
    server.add_secure_port(home.settings.listen, server_credentials(home))
    server.start()
    ready.set()
    server.wait_for_termination()


def measure(channel):
    for case, (trips, messages, size) in enumerate(CASES):
        data = np.ones(size, np.uint8)
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(trips):
            for _ in range(messages):
                channel.send_array(DATA, data)
            for _ in range(messages):
                channel.receive_array(DATA, size)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        cpu += channel.receive_array(CPU, 1)[0]
        flights, megabytes = 2 * trips, 2 * trips * messages * size / 1e6
        if case:  # the first warms up
            print(
                f"{messages} x {size:>10,} bytes: a flight takes {wall / flights * 1e6:7.0f} us "
                f"and {cpu / flights * 1e6:7.0f} us of CPU at both ends; "
                f"{megabytes / wall:5.0f} MB/s, {megabytes / cpu:5.0f} MB a CPU second"
            )


def main(folder):
    prepare_process()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        listen = f"127.0.0.1:{probe.getsockname()[1]}"
    near, far = (
        Home.create(folder / role, NodeSettings(role=role, name=role, listen=listen))
        for role in ("initiator", "participant")
    )
    far.trust(near.card)
    processes = multiprocessing.get_context("spawn")
    ready = processes.Event()
    processes.Process(target=serve, args=(far.path, ready), daemon=True).start()
    ready.wait()
    channel = DialledChannel(near, far.card)
    measure(channel)
    channel.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
