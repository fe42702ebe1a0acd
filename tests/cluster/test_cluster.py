"""Work on a real cluster equals the same work in one process. The last test ends the cluster."""

from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import psutil
import pytest

from dask_cluster import DaskCluster, write_credential
from federation import blank_model, train_federated, train_twin
from nodes import TestNode, introduce, wait_until
from screening_runs import label_of, secure
from tables import mixed_parties, random_queries
from veilboost import VeilboostError
from veilboost_common.arrays import spans
from veilboost_common.data import sharded
from veilboost_common.data.cache import Cache
from veilboost_common.data.histogram import lane_histogram, pair_histogram
from veilboost_common.data.runner import IN_PROCESS
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.datasets.snapshot import create_snapshot
from veilboost_common.node.aligned import aligned
from veilboost_common.node.runners import runners_for
from veilboost_common.node.settings import NodeSettings
from veilboost_common.protocols import screening
from veilboost_common.row_sets import TILE_ROWS
from veilboost_common.screening import scores
from veilboost_common.screening.engine import screen
from veilboost_common.screening.sources import LocalSource
from veilboost_common.screening_options import ScreenOptions

ROWS = 2500
# Sampling is keyed by the digest of the bins, so it would show any effect of sharding.
OPTIONS = {"trees": 3, "depth": 3, "bins": 8, "colsample_bytree": 0.6, "colsample_bylevel": 0.8}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The cluster, and a node of each role that uses it. They start side by side."""
    folder = tmp_path_factory.mktemp("cluster")
    cluster, nodes = DaskCluster(folder / "dask"), []
    try:
        cluster.add_worker("first")
        cluster.add_worker("second")
        for name, role in ("bank", "initiator"), ("telco", "participant"):
            nodes.append(TestNode(folder / name, role, **cluster.settings))
        bank, telco = nodes
        introduce(bank.home, telco.home)
        parties, signal = mixed_parties(0, ROWS, (4, 5))
        labels, tables, frames = 1.0 * (signal > 1), [], []
        for number, party in enumerate(parties):
            frames.append(pl.DataFrame({"id": np.arange(ROWS), **party.source.columns}))
            frames[-1].write_parquet(file := folder / f"{number}.parquet")
            snapshot = create_snapshot(str(file), DatasetOptions(id=["id"]), folder / str(number))
            tables.append(aligned(snapshot, np.arange(ROWS)))
        bank.await_serving()
        telco.await_serving()
        own, theirs = frames
        bank.add_dataset("loans", own.with_columns(bad=labels), id="id", label="bad")
        telco.add_dataset("usage", theirs, id="id", allow="bank")
        cluster.connect()
        yield SimpleNamespace(cluster=cluster, bank=bank, telco=telco, tables=tables, labels=labels)
    finally:
        for node in nodes:
            node.stop()
        cluster.stop()


@pytest.fixture
def new_runner(world):
    with ExitStack() as runners:

        def make(**changes):
            given = world.cluster.settings | changes
            settings = NodeSettings(role="initiator", name="bank", **given)
            return runners.enter_context(closing(runners_for(settings)()))

        yield make


@pytest.fixture
def remote(world, new_runner):
    """Each party's table, with a runner of its own."""
    return [replace(table, runner=new_runner()) for table in world.tables]


def unswapped(trees):
    """A participant swaps the sides of its splits at random, which renumbers their children."""
    return [sorted(r.model_dump_json(exclude={"swapped"}) for r in t.values()) for t in trees]


def test_everything_listens_on_loopback(world):
    for process in world.cluster.scheduler, *world.cluster.workers.values():
        sockets = psutil.Process(process.pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("names", "shard_cells"),
    [(None, 1 << 31), (None, 2 * ROWS), (("x_many", "x_flat"), 1), (("x_flat",), 1), ((), 1)],
)
def test_bins_and_sums_do_not_depend_on_the_shards(remote, monkeypatch, names, shard_cells):
    monkeypatch.setattr(sharded, "SHARD_CELLS", shard_cells)
    monkeypatch.setattr(sharded, "BUNDLE_BYTES", 1)
    rng = np.random.default_rng(0)
    table = replace(remote[1], selection=names, picked=rng.permutation(ROWS))
    there, here = (
        sharded.bins_of(one, 8, "quantile", Cache())
        for one in (table, replace(table, runner=IN_PROCESS))
    )
    assert (there.digest, there.columns) == (here.digest, here.columns)
    for column in range(len(here.columns)):
        assert np.array_equal(there.codes(column), here.codes(column))
    queries = random_queries(rng, ROWS, 3)[1:]
    assert np.array_equal(pair_histogram(there, queries), pair_histogram(here, queries))
    words = rng.integers(0, 1 << 64, (2, TILE_ROWS, 4), np.uint64)
    histograms = lane_histogram(there, 3), lane_histogram(here, 3)
    for histogram in histograms:
        histogram.add(words[0], 0)
        histogram.add(words[1], 1)
    assert np.array_equal(*(histogram.sums() for histogram in histograms))


@pytest.mark.parametrize(
    "options", [{"method": "ranks"}, {"method": "dcov", "sample_rows": 300, "group_size": 2}]
)
def test_secure_screening_on_the_cluster_equals_its_twin(world, remote, monkeypatch, options):
    for module in scores, screening:  # several batches, on both sides of the protocol
        monkeypatch.setattr(module, "batch_spans", lambda features, _: spans(features, 3))
    label, options = label_of(world.labels.astype(int)), ScreenOptions(**options)
    (found, *_), _ = secure(remote[0], remote[1:], label, options)
    expected = screen(list(map(LocalSource, world.tables)), label, options)
    for one, other in zip(found.findings, expected.findings, strict=True):
        assert np.array_equal(one.statistics, other.statistics, equal_nan=True)
    assert np.array_equal(np.concatenate(found.selected), np.concatenate(expected.selected))
    assert all(flags.any() for flags in found.selected)


def test_nodes_work_on_the_cluster_and_leave_nothing_there(world):
    bank, partners = world.bank, {"telco": "usage"}
    before = world.cluster.tasks_done("score_batch"), world.cluster.tasks_done("bin_shard")
    bank.screen("loans", partners, selection="useful", method="iv")
    bank.train("loans", partners, model="risk", trees=2, depth=3, bins=8)
    assert world.cluster.tasks_done("score_batch") - before[0] >= 2
    assert world.cluster.tasks_done("bin_shard") - before[1] >= 4
    wait_until(lambda: not any(world.cluster.holdings("").values()))

    label, options = label_of(world.labels.astype(int)), ScreenOptions(method="iv")
    expected = screen(list(map(LocalSource, world.tables)), label, options)
    values = np.concatenate([found.statistics for found in expected.findings])
    ranked = bank.ranking("useful")["statistic"].drop_nulls().sort().to_list()
    assert ranked == sorted(values[~np.isnan(values)])
    assert (bank.predict("risk", "loans", partners)["status"] == "ok").sum() == ROWS


def test_a_worker_that_lacks_the_data_set_says_so(remote):
    table = replace(remote[0], source_id="another")
    with pytest.raises(VeilboostError, match="cannot read the data set"):
        sharded.bins_of(table, 8, "quantile", Cache())


def test_a_certificate_from_elsewhere_is_refused(new_runner, tmp_path):
    with pytest.raises(VeilboostError, match=r"cannot connect .* with TLS"):
        new_runner(stall_seconds=2, **write_credential(tmp_path)).call(abs, -1)


def test_the_model_is_identical_though_a_worker_is_killed(world, remote):
    cluster, held = world.cluster, {}

    def on_round(model):
        if len(model.rounds) == 1:
            held.update(cluster.holdings("bin_shard"))
            cluster.kill_worker(max(held, key=held.get))

    expected, model = (blank_model(world.labels, 1, **OPTIONS) for _ in range(2))
    twin, (rules,) = train_twin(expected, world.tables, world.labels)
    fit, (share,) = train_federated(model, remote, world.labels, on_round=on_round)
    assert sum(held.values()) >= 4 and len(cluster.workers) == 1
    assert np.array_equal(fit.margins, twin.margins)
    assert unswapped(share.trees) == unswapped(rules) != [[]] * 3


def test_losing_every_worker_or_the_scheduler_fails_with_the_cause(world, new_runner):
    cluster = world.cluster
    runner = new_runner(retry_seconds=0, stall_seconds=5)
    assert runner.call(abs, -1) == 1
    for name in list(cluster.workers):
        cluster.kill_worker(name)
    with pytest.raises(VeilboostError, match="has no workers"):
        runner.call(abs, -1)
    cluster.client.close()
    cluster.scheduler.kill()
    cluster.scheduler.wait()
    with pytest.raises(VeilboostError, match="lost the cluster's scheduler"):
        runner.call(abs, -1)
