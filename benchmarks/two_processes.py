"""Times the two roles of one protocol, each in its own process, without the transport."""

import argparse
import json
import multiprocessing
import resource
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from veilboost_common.protocols.channel import FRAME_BYTES, IN_FLIGHT_BYTES, Channel
from veilboost_common.wire.peer_pb2 import Frame

_links = None


class QueueChannel(Channel):
    def __init__(self, inbox, outbox):
        self.inbox, self.outbox = inbox, outbox

    def write(self, frame):
        self.outbox.put((frame.kind, frame.payload), timeout=600)

    def read(self):
        kind, payload = self.inbox.get(timeout=600)
        return Frame(kind=kind, payload=payload)


def measure(initiator, participant):
    """Call each role(channel, warming_up) twice: first to load the kernels, then timed."""
    context = multiprocessing.get_context("spawn")
    queues = [context.Queue(IN_FLIGHT_BYTES // FRAME_BYTES) for _ in range(2)]
    with ProcessPoolExecutor(2, context, _connect, (queues, context.Barrier(2))) as pool:
        near, far = pool.map(_play, (0, 1), (initiator, participant))
    return {
        "wall": round(max(near["wall"], far["wall"]), 2),
        "cpu": [round(party["cpu"], 2) for party in (near, far)],
        "traffic_MB": round(near["traffic"] / 1e6, 1),
        "peak_MB": [near["peak_MB"], far["peak_MB"]],
        "results": [near["result"], far["result"]],
    }


def parser_with_peer(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--peer",
        nargs=2,
        type=Path,
        metavar=("PYTHON", "FOLDER"),
        help="also time SecretFlow: its Python, and the folder of its harnesses",
    )
    return parser


def run_peer(peer, harness, *arguments):
    python, folder = peer
    command = [python, folder / harness, *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def _connect(queues, barrier):
    global _links
    _links = queues, barrier


def _play(side, role):
    queues, barrier = _links
    for warming_up in (True, False):
        channel = QueueChannel(queues[side], queues[1 - side])
        barrier.wait(600)
        wall, cpu = time.perf_counter(), time.process_time()
        result = role(channel, warming_up)
    return {
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
        "traffic": channel.traffic,
        "peak_MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "result": result,
    }
