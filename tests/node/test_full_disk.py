"""A full disk fails a job in plain words and corrupts nothing. With room again, the job resumes."""

import os
import random
import sqlite3
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager

import pytest

from faults import Point, Trial
from nodes import TestNode, cli, introduce, tables
from veilboost import VeilboostError
from veilboost_common.node.state import Node

FULL = "disk is full|No space left"


@contextmanager
def small_disk(folder):
    folder.mkdir(exist_ok=True)
    command = ["mount", "-t", "tmpfs", "-o", "size=256m,mode=700", "tmpfs", folder]
    if os.geteuid() or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs is not allowed here")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder, room=0):
    """Leaves `room` bytes on the small disk at `folder`."""
    assert folder.is_mount()
    if (folder / "node.db").exists():
        # Otherwise SQLite would write over the old pages of its log, and need no room.
        with closing(sqlite3.connect(folder / "node.db", timeout=60)) as store:
            assert store.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
    with tempfile.TemporaryDirectory(dir=folder) as ballast:
        space = os.statvfs(folder)
        with open(f"{ballast}/ballast", "wb") as file:
            os.posix_fallocate(file.fileno(), 0, space.f_bavail * space.f_frsize - room)
        yield


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """By name, each with its home on a small disk of its own."""
    folder, nodes = tmp_path_factory.mktemp("disks"), {}
    with ExitStack() as stack:
        for name, role in (("bank", "initiator"), ("telco", "participant")):
            nodes[name] = TestNode(stack.enter_context(small_disk(folder / name)), role)
            stack.callback(nodes[name].stop)
        introduce(*(node.home for node in nodes.values()))
        for node in nodes.values():
            node.await_serving()
        yield nodes


@pytest.fixture
def trial(nodes, name):
    trial = Trial(*nodes.values(), name, "plain")
    yield trial
    for node in nodes.values():
        node.remove_dataset(name)


def fails_for_room(trial, job, side):
    party = "telco: " if side == "telco" else ""
    with pytest.raises(VeilboostError, match=f"^{party}the node's disk is full.*jobs resume"):
        trial.bank.wait(job)


def resumes_to_the_same_model(trial, unbroken):
    trial.bank.resume(trial.id)
    assert trial.finish().outcome == unbroken("plain").outcome


@pytest.mark.parametrize("side", ["bank", "telco"])
def test_a_data_set_that_does_not_fit_leaves_the_old_one(nodes, trial, side, tmp_path):
    node, table = nodes[side], tables(rows=20_000)[1]
    table.write_csv(tmp_path / "usage.csv")
    before = node.datasets(), sorted(node.home.directory("datasets").iterdir())
    for source in (tmp_path / "usage.csv", table):
        with filled(node.home.path, room=100_000), pytest.raises(VeilboostError, match=FULL):
            node.add_dataset(trial.name, source, id="key", replace=True)
        assert (node.datasets(), sorted(node.home.directory("datasets").iterdir())) == before
    assert node.add_dataset(trial.name, table, id="key", replace=True).info["rows"] == len(table)


def test_a_job_that_cannot_be_recorded_is_not_started(nodes, trial, unbroken):
    before = trial.bank.jobs()
    with filled(trial.bank.home.path), pytest.raises(VeilboostError, match=FULL):
        trial.submit()
    assert trial.bank.jobs() == before
    with filled(trial.telco.home.path):
        fails_for_room(trial, trial.submit().id, "telco")
    assert trial.telco.audit(job=trial.id) == []
    resumes_to_the_same_model(trial, unbroken)


@pytest.mark.parametrize("side", ["bank", "telco"])
def test_no_room_for_a_checkpoint(nodes, trial, side, unbroken):
    held = trial.held_at(Point("trees", 0.6), unbroken("plain"))
    with held as (_, release), filled(nodes[side].home.path):
        release()
        fails_for_room(trial, trial.id, side)
        assert "disk is full" in nodes[side].wait_to_end(trial.id).error
        assert trial.bank.model(trial.name).summary["trees"] >= 2
    resumes_to_the_same_model(trial, unbroken)


@pytest.mark.parametrize("side", ["bank", "telco"])
def test_no_room_for_the_cache(nodes, trial, side, unbroken):
    state = Node(nodes[side].home)
    with closing(state.store):
        snapshot = state.datasets.open(trial.name)
    with small_disk(snapshot.directory / {"bank": "cache", "telco": "cache-bank"}[side]) as cache:
        with filled(cache, room=4096):
            fails_for_room(trial, trial.submit().id, side)
        resumes_to_the_same_model(trial, unbroken)


def test_no_room_for_the_reports_evidence_or_for_scores(trial, unbroken, tmp_path):
    bank = trial.bank
    with small_disk(bank.home.directory("evidence")) as evidence:
        with filled(evidence, room=4096):
            fails_for_room(trial, trial.submit().id, "bank")
        resumes_to_the_same_model(trial, unbroken)
    with small_disk(bank.home.directory("outputs")) as outputs:
        with filled(outputs, room=4096):
            job = bank.submit("predict", trial.name, trial.partners, {"model": trial.name}).id
            fails_for_room(trial, job, "bank")
        assert list(outputs.iterdir()) == []
        assert bank.output(bank.wait(bank.resume(job).id).id).rows() == trial.outcome["scores"]
        with small_disk(tmp_path / "out") as out:
            (out / "scores.csv").write_text("yesterday's")
            with filled(out, room=4096), pytest.raises(VeilboostError, match=FULL):
                cli("jobs", "output", job, "--output", out / "scores.csv", "--home", bank.home.path)
            assert [path.read_text() for path in out.iterdir()] == ["yesterday's"]


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(20))
def test_any_amount_of_room_ends_in_the_same_model(nodes, trial, seed, unbroken):
    side, room = ("bank", "telco")[seed % 2], random.Random(seed).randrange(60_000, 500_000)
    with filled(nodes[side].home.path, room):
        if trial.bank.wait_to_end(trial.submit().id).state != "done":
            fails_for_room(trial, trial.id, side)
    resumes_to_the_same_model(trial, unbroken)
