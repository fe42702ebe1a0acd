"""Moments at which a job could be lost between two of its attempts."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from nodes import TestNode, introduce, make_home, tables
from veilboost import Client, PartnerUnreachable
from veilboost_common.node.failures import NotTrusted
from veilboost_common.node.state import Node
from veilboost_common.node.streams import DialledChannel
from veilboost_common.wire.session_pb2 import Acceptance
from veilboost_initiator.node import queue


def test_a_cancellation_reaches_the_resumed_run_and_not_the_one_that_ended(tmp_path, monkeypatch):
    home = make_home(tmp_path / "bank", "initiator")
    with Client(home.path) as bank:
        bank.add_dataset("loans", tables()[0], id="id", label="bad")
    runs, failed, may_leave = [], threading.Event(), threading.Event()

    def fail_and_linger(run):
        runs.append(run)
        if len(runs) == 1:
            run.node.jobs.update(run.job.id, state="failed")
            failed.set()
            may_leave.wait()
        else:
            run.interrupted.wait()
            run.node.jobs.update(run.job.id, state="cancelled")

    monkeypatch.setattr(queue, "run_to_end", fail_and_linger)
    node = Node(home)
    with closing(node.store), ThreadPoolExecutor(1) as operator:
        jobs = queue.Queue(node)
        job = jobs.submit("train", "loans", [], {"model": "risk"}, "")
        assert failed.wait(60)
        cancelled = operator.submit(lambda: jobs.cancel(jobs.resume(job.id).id))
        wait([cancelled], 0.3)
        may_leave.set()
        assert cancelled.result()
        jobs.stop()
    assert [str(run.interruption) for run in runs] == ["None", "cancelled by the operator"]


def test_a_session_whose_opening_is_late_ends_in_a_way_that_is_retried(tmp_path):
    bank = make_home(tmp_path / "bank", "initiator")
    telco = TestNode(tmp_path / "telco", "participant", stall_seconds=4)
    try:
        introduce(bank, telco.home)
        telco.await_serving()
        with (
            closing(DialledChannel(bank, telco.home.card)) as channel,
            pytest.raises(PartnerUnreachable, match="no opening in time") as failure,
        ):
            channel.receive(Acceptance)
        assert not isinstance(failure.value, NotTrusted)
    finally:
        telco.stop()
