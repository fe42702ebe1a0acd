import pytest

from nodes import TestNode, introduce


@pytest.fixture(scope="package")
def nodes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    bank, telco = TestNode(folder / "bank", "initiator"), TestNode(folder / "telco", "participant")
    try:
        introduce(bank.home, telco.home)
        bank.await_serving()
        telco.await_serving()
        yield bank, telco
    finally:
        bank.stop()
        telco.stop()
