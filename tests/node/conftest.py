import itertools
from contextlib import ExitStack
from functools import cache

import pytest

from faults import Trial
from nodes import TestNode, introduce, tables

_numbers = itertools.count()


@pytest.fixture(scope="session")
def federation(tmp_path_factory):
    """Two serving nodes that all tests share, so a test leaves them as it found them."""
    folder = tmp_path_factory.mktemp("federation")
    bank = TestNode(folder / "bank", "initiator", max_jobs=2)
    telco = TestNode(folder / "telco", "participant", max_jobs=2)
    try:
        introduce(bank.home, telco.home)
        bank.await_serving()
        telco.await_serving()
        yield bank, telco
    finally:
        bank.stop()
        telco.stop()


@pytest.fixture
def idle(federation):
    """A session that an earlier test hung up on may not have ended yet, and takes up room."""
    for node in federation:
        for job in node.jobs(limit=20):
            if not job.ended and job.kind != "score":
                node.cancel(job.id)
    return federation


@pytest.fixture
def bank(idle):
    return idle[0]


@pytest.fixture
def telco(idle):
    return idle[1]


@pytest.fixture
def another_initiator(telco, tmp_path):
    """Starts one, with these settings, that the shared participant trusts for this test."""
    with ExitStack() as stack:

        def start(**settings):
            node = TestNode(tmp_path / "insurer", "initiator", **settings)
            stack.callback(node.stop)
            introduce(node.home, telco.home)
            stack.callback(telco.home.untrust, node.name)
            node.await_serving()
            return node

        yield start


@pytest.fixture(scope="session")
def unbroken(federation):
    """A recipe's run without faults."""
    return cache(lambda recipe: Trial(*federation, f"unbroken-{recipe}", recipe).submit().finish())


@pytest.fixture
def name():
    return f"data{next(_numbers)}"


@pytest.fixture
def data(bank, telco, name):
    """The name of a fresh data set at both nodes, with 1,000 common rows and ids of its own."""
    own, theirs = tables(name)
    bank.add_dataset(name, own, id="id", label="bad")
    telco.add_dataset(name, theirs, id="key", allow="bank")
    return name
