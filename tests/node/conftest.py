import itertools

import pytest

from nodes import TestNode, introduce, tables

_numbers = itertools.count()


@pytest.fixture(scope="session")
def federation(tmp_path_factory):
    """Two serving nodes that all tests share, so a test leaves them as it found them."""
    folder = tmp_path_factory.mktemp("federation")
    bank = TestNode(folder / "bank", "initiator", stall_seconds=3, max_jobs=2)
    telco = TestNode(folder / "telco", "participant", stall_seconds=3, max_jobs=2)
    try:
        introduce(bank.home, telco.home)
        bank.await_serving()
        telco.await_serving()
        yield bank, telco
    finally:
        bank.stop()
        telco.stop()


@pytest.fixture
def bank(federation):
    return federation[0]


@pytest.fixture
def telco(federation):
    return federation[1]


@pytest.fixture
def data(bank, telco):
    """The name of a fresh data set at both nodes, with 1,000 common rows and ids of its own."""
    name = f"data{next(_numbers)}"
    own, theirs = tables(name)
    bank.add_dataset(name, own, id="id", label="bad")
    telco.add_dataset(name, theirs, id="key", allow="bank")
    return name
