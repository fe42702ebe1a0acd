"""Real nodes for tests, and the command line as a user runs it."""

import json
import select
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import polars as pl
from click.testing import CliRunner

from veilboost import Client
from veilboost.cli import veilboost
from veilboost.processes import NodeProcess, free_addresses
from veilboost_common.node.home import Home
from veilboost_common.node.settings import NodeSettings, split_address


def make_home(path, role, **settings):
    (listen,) = free_addresses(1)
    return Home.create(path, NodeSettings(role=role, name=path.name, listen=listen, **settings))


class TestNode(Client):
    """A node's process and its operator in one."""

    __test__ = False

    def __init__(self, path, role, **settings):
        make_home(path, role, **settings)
        super().__init__(path)
        self.name = path.name
        self.launch()

    def launch(self):
        self.child = NodeProcess(self.home)

    def await_serving(self):
        self.child.await_start()
        assert self.status().serving

    def kill(self):
        self.child.process.kill()
        self.child.stop()
        self.close()

    def restart(self):
        self.launch()
        self.await_serving()

    def stop(self):
        self.close()
        self.child.stop()

    def logs(self):
        return [json.loads(line) for line in self.child.log.read_text().splitlines()]


def introduce(initiator, participant):
    initiator.trust(participant.card, replace=True)
    participant.trust(initiator.card, replace=True)


def tables(prefix="", rows=1200, seed=0):
    """A labelled table and a partner's, which holds the stronger signal and other extra ids."""
    random = np.random.default_rng(seed)
    own, usage, noise = random.normal(size=(3, rows))
    label = (0.7 * own + 2 * usage + random.logistic(size=rows) > 0).astype(int)
    ids = [f"{prefix}customer-{number}" for number in range(rows)]
    bank = pl.DataFrame({"id": ids, "income": own, "bad": label})
    telco = pl.DataFrame({"key": ids, "telco_marker": usage, "noise": noise})
    return bank[:-100].sample(fraction=1, shuffle=True, seed=1), telco[100:]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def cli(*words):
    """Runs a command in this process. Returns its JSON, or raises its VeilboostError."""
    result = CliRunner().invoke(veilboost, [*map(str, words), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def cli_text(*words):
    result = CliRunner().invoke(veilboost, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def cli_process(*words, **arguments):
    command = [sys.executable, "-m", "veilboost", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **arguments)


class Proxy:
    """Forwards loopback connections to a test's own node, and can stall or cut them."""

    def __init__(self, target):
        self._target = split_address(target)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets, self._stalled = [], set()
        self.delay = 0  # seconds, for each piece forwarded
        threading.Thread(target=self._accept, daemon=True).start()

    def stall(self):
        """Present connections go silent. New ones work."""
        self._stalled.update(self._sockets)

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for end in sockets:
            try:
                end.shutdown(socket.SHUT_RDWR)
            except OSError:
                continue

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        while True:
            try:
                near, _ = self._listener.accept()
            except OSError:
                return
            threading.Thread(target=self._forward, args=(near,), daemon=True).start()

    def _forward(self, near):
        try:
            with near, socket.create_connection(self._target) as far:
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets += [near, far]
                while True:
                    for end in select.select([near, far], [], [])[0]:
                        data = end.recv(1 << 16)
                        wait_until(lambda: near not in self._stalled or near not in self._sockets)
                        if not data:
                            return
                        time.sleep(self.delay)
                        (far if end is near else near).sendall(data)
        except OSError:
            return
