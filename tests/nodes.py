"""Real nodes for tests, and the command line as a user runs it."""

import json
import subprocess
import sys
import time

import numpy as np
import polars as pl
from click.testing import CliRunner

from veilboost import Client
from veilboost.cli import veilboost
from veilboost.processes import NodeProcess, free_addresses
from veilboost_common.node.home import Home
from veilboost_common.node.settings import NodeSettings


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

    def wait_to_end(self, id):
        """The job once it has ended, in whatever state."""
        *_, job = self.watch(id)
        return job

    def logs(self, job):
        return [json.loads(line) for line in self.child.log.read_text().splitlines() if job in line]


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


def wait_until(condition, seconds=60, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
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
