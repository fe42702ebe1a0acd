"""A node that is left running does not grow."""

import statistics
from contextlib import closing

import numpy as np
import psutil
import pytest

from nodes import tables, wait_until
from proxy import Proxy
from veilboost import PolicyRefusal
from veilboost_common.node.state import Node

# The first rounds load the kernels.
_WARM_UP, _WINDOW = 3, 10
_MOST_GROWTH = {"memory MB": 20, "threads": 3, "open files": 3}
_ENDLESS = {"trees": 5000, "depth": 2, "bins": 8, "learning_rate": 0.01}


def _usage(node):
    wait_until(lambda: node.jobs(limit=1)[0].ended)
    process = psutil.Process(node.child.process.pid)
    return {
        "memory MB": process.memory_info().rss // 10**6,
        "threads": process.num_threads(),
        "open files": process.num_fds(),
    }


def _growth(nodes, rounds, run_round):
    """What is higher in the last rounds than in the first."""
    readings = {node.name: [] for node in nodes}
    for number in range(_WARM_UP + rounds):
        run_round(number)
        for node in nodes:
            readings[node.name].append(_usage(node))
    grown = []
    for name, series in readings.items():
        for what, most in _MOST_GROWTH.items():
            values = [reading[what] for reading in series[_WARM_UP:]]
            first, last = map(statistics.median, (values[:_WINDOW], values[-_WINDOW:]))
            print(f"\n{name} {what}: {first:g} to {last:g}, within {min(values)}-{max(values)}")
            grown += [(name, what, values)] * (last - first > most)
    return grown


def _start_training(bank, data):
    parameters = {"model": data, "options": _ENDLESS, "replace": True}
    job = bank.submit("train", data, {"telco": data}, parameters)
    wait_until(lambda: bank.job(job.id).done)
    return job


def _mapped_bins(node, data):
    state = Node(node.home)
    with closing(state.store):
        token = state.datasets.token(data)
    maps = psutil.Process(node.child.process.pid).memory_maps()
    return {one.path for one in maps if token in one.path}


def test_a_cancelled_job_leaves_nothing_in_memory(bank, telco, data):
    job = _start_training(bank, data)
    assert _mapped_bins(bank, data)
    assert _mapped_bins(telco, data)
    bank.cancel(job.id)
    wait_until(lambda: not (_mapped_bins(bank, data) or _mapped_bins(telco, data)))


@pytest.mark.soak
def test_memory_threads_and_open_files_stay_flat_over_400_jobs(bank, telco, data):
    partners = {"telco": data}
    telco.set_policy(data, "bank", screening_budget=100)

    def four_jobs(number):
        own, theirs = tables(data, rows=1000 + number * 37 % 400, seed=number)
        bank.add_dataset(data, own, id="id", label="bad", replace=True)
        telco.add_dataset(data, theirs, id="key", replace=True)
        bank.align(data, partners)
        bank.screen(data, partners, selection=data, replace=True)
        bank.train(data, partners, model=data, trees=2, depth=2, bins=8, replace=True)
        bank.predict(data, data, partners)

    assert _growth((bank, telco), 100, four_jobs) == []


@pytest.mark.soak
def test_they_stay_flat_over_cut_cancelled_and_refused_jobs(bank, telco, data):
    card = telco.home.card

    def three_failures(_):
        job = _start_training(bank, data)
        proxy.cut()
        wait_until(lambda: bank.job(job.id).attempts > 1)
        done = bank.job(job.id).done
        wait_until(lambda: bank.job(job.id).done > done)
        bank.cancel(job.id)
        with pytest.raises(PolicyRefusal):
            bank.align(data, {"telco": "absent"})
        wait_until(lambda: not (_mapped_bins(bank, data) or _mapped_bins(telco, data)))

    with Proxy(card.address) as proxy:
        bank.home.trust(card.model_copy(update={"address": proxy.address}))
        try:
            assert _growth((bank, telco), 70, three_failures) == []
        finally:
            bank.home.trust(card)


@pytest.mark.soak
def test_late_checkpoints_write_no_more_than_early_ones(bank, telco, data):
    options = {"trees": 2000, "depth": 1, "bins": 4, "learning_rate": 0.01}
    job = bank.submit("train", data, {"telco": data}, {"model": data, "options": options})
    processes = {node.name: psutil.Process(node.child.process.pid) for node in (bank, telco)}

    def readings_at(trees):
        done = wait_until(lambda: (done := bank.job(job.id).done) >= trees and done, 3600, 0.2)
        return {
            name: np.array([done, process.io_counters().write_chars, sum(process.cpu_times()[:2])])
            for name, process in processes.items()
        }

    marks = [readings_at(trees) for trees in (50, 350, 1650, 1950)]
    assert bank.wait(job.id).result["trees"] == 2000
    for name in processes:
        spans = [marks[1][name] - marks[0][name], marks[3][name] - marks[2][name]]
        early, late = (span[1:] / span[0] for span in spans)
        print(f"\n{name}, a tree: {early[0]:,.0f} then {late[0]:,.0f} bytes written, ", end="")
        print(f"{early[1]:.4f} then {late[1]:.4f} CPU seconds")
        assert late[0] < 1.5 * early[0]
