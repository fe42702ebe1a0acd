"""What a node refuses before it uses a cluster."""

import subprocess
import sys

import pytest

from dask_cluster import write_credential
from veilboost import InputError, VeilboostError
from veilboost_common.cluster.connection import check_encrypted
from veilboost_common.node.runners import runners_for
from veilboost_common.node.settings import NodeSettings
from veilboost_common.node.validation import validated


@pytest.fixture
def settings(tmp_path):
    whole = {"role": "initiator", "name": "bank", "cluster_scheduler": "tls://127.0.0.1:8786"}
    whole |= write_credential(tmp_path)
    return lambda **changes: validated(NodeSettings, whole | changes, file="node.toml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cluster_scheduler": "tcp://127.0.0.1:8786"}, "only with TLS"),
        ({"cluster_scheduler": "127.0.0.1:8786"}, "only with TLS"),
        ({"cluster_scheduler": "tls://127.0.0.1"}, "HOST:PORT"),
        ({"cluster_scheduler": ""}, "needs all of"),
        ({"cluster_key": ""}, "needs all of"),
        ({"cluster_ca": "ca.pem"}, "cluster_ca: give an absolute path"),
        ({"cluster_ca": __file__}, "cannot load"),
        ({"cluster_key": f"{__file__}.absent"}, "cannot load.*No such file"),
    ],
)
def test_faulty_settings_are_refused_with_their_cause(settings, changes, message):
    with pytest.raises(InputError, match=message):
        runners_for(settings(**changes))


def test_a_worker_that_listens_without_tls_is_refused():
    with pytest.raises(VeilboostError, match="does not listen with TLS"):
        check_encrypted("tcp://127.0.0.1:4000")


def test_the_extra_is_named_if_it_is_absent(settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"veilboost\[cluster\]"):
        runners_for(settings())


def test_a_node_does_not_import_dask_unasked():
    code = (
        "import sys, veilboost_common.node.runners, veilboost_common.data.owned\n"
        "sys.exit('dask' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
