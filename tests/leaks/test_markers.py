"""Searches each real node's files, log and received messages for what only the other holds."""

import os
import re

import numpy as np
import polars as pl
import pytest

from nodes import TestNode, introduce
from veilboost import InputError

# Loaded by each node's interpreter as it starts, to keep what arrives through TLS.
RECORDER = """
import os
from veilboost_common.protocols.channel import Channel

receive = Channel.receive_bytes

def recording(channel, kind):
    payload = receive(channel, kind)
    with open(os.environ["RECEIVED"], "ab") as file:
        file.write(payload)
    return payload

Channel.receive_bytes = recording
"""
ROWS, SHARED = 1000, slice(100, 900)


def table_for(owner, rng):
    """Every name and value says whose it is. The first and last hundred ids are the owner's."""
    ids = [f"{owner}-only-{n}" for n in range(ROWS)]
    ids[SHARED] = [f"shared-{n:04}" for n in range(ROWS)[SHARED]]
    groups = rng.choice([f"{owner}-category-{n}" for n in range(3)], ROWS)
    amounts = rng.choice(rng.uniform(1e5, 9e5, 6).round(4), ROWS)
    return pl.DataFrame({f"{owner}_id": ids, f"{owner}_group": groups, f"{owner}_amount": amounts})


def markers_of(owner, table):
    """Byte strings that are each long enough not to turn up by chance."""
    amounts = table[f"{owner}_amount"].to_numpy()
    values = np.unique(amounts)
    single = values.astype(np.float32).astype(float)
    thresholds = ((single[1:] + single[:-1]) / 2).astype(np.float32).astype(float)
    words = "_id", "_group", "_amount", "-only-", "-category-"
    markers = [(owner + word).encode() for word in words]
    for value in np.concatenate([values, single, thresholds]):
        markers += [value.tobytes(), str(value)[:8].encode()]
    for column in amounts.astype(np.float32), np.searchsorted(values, amounts).astype(np.uint8):
        markers.append(column[SHARED][:32].tobytes())
    return markers


def label_markers(labels):
    markers = [b"lender_outcome", b"lender-defaulted", b"lender-repaid"]
    for flags in labels[SHARED][:128], ~labels[SHARED][:128]:
        markers += [flags.astype(kind).tobytes() for kind in ("u1", "i4", "i8", "f4", "f8")]
        markers += [np.packbits(flags, bitorder=order).tobytes() for order in ("big", "little")]
    return markers


@pytest.fixture
def recorded_nodes(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(RECORDER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    nodes = []
    try:
        for name, role in ("bank", "initiator"), ("telco", "participant"):
            monkeypatch.setenv("RECEIVED", str(tmp_path / name / "received"))
            nodes.append(TestNode(tmp_path / name, role))
        introduce(*(node.home for node in nodes))
        for node in nodes:
            node.await_serving()
        yield nodes
    finally:
        for node in nodes:
            node.stop()


def test_neither_node_ever_holds_the_others_markers(recorded_nodes):
    (bank, telco), rng, partner = recorded_nodes, np.random.default_rng(0), {"telco": "data"}
    own, theirs = table_for("lender", rng), table_for("carrier", rng)
    signal = sum(table[:, column].rank("dense") % 2 for table in (own, theirs) for column in (1, 2))
    labels = signal.to_numpy() + rng.normal(size=ROWS) / 2 > 2
    own = own.with_columns(lender_outcome=np.where(labels, "lender-defaulted", "lender-repaid"))
    bank.add_dataset(
        "data", own, id="lender_id", label="lender_outcome", positive="lender-defaulted"
    )
    telco.add_dataset("data", theirs, id="carrier_id", allow="bank")
    telco.add_dataset("lacking", theirs.drop("carrier_amount"), id="carrier_id", allow="bank")
    telco.set_policy("data", "bank", allow_open=True, open_budget=1)

    bank.align("data", partner)
    bank.screen("data", partner, selection="chosen")
    for search in "sealed", "open":
        job = bank.train("data", partner, model=search, trees=3, depth=3, split_search=search)
        assert set(telco.model(job.id).summary["splits"]) == {"carrier_group", "carrier_amount"}
        assert bank.predict(search, "data", partner)["score"].count() == 800
    with pytest.raises(InputError):  # the cause is the name of a column
        bank.predict("sealed", "data", {"telco": "lacking"})

    markers = {
        bank: markers_of("lender", own) + label_markers(labels),
        telco: markers_of("carrier", theirs),
    }
    for node, other in (bank, telco), (telco, bank):
        assert (node.home.path / "received").stat().st_size > 100_000
        files = [path.read_bytes() for path in node.home.path.rglob("*") if path.is_file()]
        held = b"".join(files)
        assert [marker for marker in markers[other] if marker in held] == []
        # The search can find names, ids, categories and numbers where they belong.
        assert all(marker in held for marker in markers[node][:5])
        assert any(marker in held for marker in markers[node][5:39])
        log = node.child.log.read_text()
        assert "job done" in log
        assert not re.search(r"shared-\d|-only-|-category-|-defaulted|-repaid", log)
