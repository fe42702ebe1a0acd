"""Measures the CPU time of each step per cell, row and candidate, and projects a large job.

Each cost is the slope between two sizes, so fixed costs drop out. The job is the default one
(lattice, sealed) at depth 5 and 32 bins, on numbers with no missing values.
"""

import argparse
import math
import time
from functools import partial

import numpy as np
import polars as pl

from paillier import BINS, QUERIES_BY_LEVEL, NormalColumns
from two_processes import measure
from veilboost_common.crypto import ring
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.binned import bin_table
from veilboost_common.data.cache import Cache
from veilboost_common.data.candidates import MAX_CANDIDATES, list_candidates
from veilboost_common.data.hint_rows import listed_times_public
from veilboost_common.data.histogram import lane_histogram, pair_histogram
from veilboost_common.data.queries import Queries, sum_width
from veilboost_common.datasets import limits
from veilboost_common.node.process import prepare_process
from veilboost_common.protocols.alignment import align_initiator, align_participant
from veilboost_common.protocols.lattice import Widths
from veilboost_common.protocols.product import ProductShape
from veilboost_common.protocols.screening import product_shape
from veilboost_common.protocols.stacked_product import DEGREE, MODULUS_BITS, Multiplier
from veilboost_common.row_sets import to_bitmap
from veilboost_common.screening.scores import score_batches
from veilboost_common.training_options import MAX_PARTNER_FEATURES, MAX_ROWS, TrainOptions
from veilboost_common.wire.screening_pb2 import ScreeningTerms
from veilboost_initiator.model import Task
from veilboost_initiator.rounds import Examples
from veilboost_initiator.training import new_model, train
from veilboost_participant.share import Share
from veilboost_participant.training import Grant, serve_training

ROWS, FEATURES, TREES = 1 << 19, 32, 3
RANKS = ScreeningTerms(method="ranks")


class StoredColumns(NormalColumns):
    """Made beforehand, as a snapshot's are."""

    def __init__(self, rows, features):
        super().__init__(rows, features)
        self._values = {n: NormalColumns.numbers(self, n).astype(np.float32) for n in self.features}

    def numbers(self, name):
        return self._values[name]


def table_of(rows, features):
    order = np.random.default_rng(0).permutation(rows)
    return AlignedTable(StoredColumns(rows, features), "normal", order)


def cpu_of(work):
    """The second run's, since the first loads the kernels."""
    work()
    start = time.process_time()
    work()
    return time.process_time() - start


def worker_costs(features):
    """CPU seconds of the steps that a cluster takes over."""
    table, rng = table_of(ROWS, features), np.random.default_rng(0)
    binning = partial(bin_table, table, BINS, "quantile", Cache())
    bins = binning()
    listed = list_candidates(bins, BINS).listed
    spectra = ring.uniform_spectra(bytes(16), ROWS // ring.DEGREE)
    pairs = rng.integers([0, -6], 6, (1, ROWS, 2), np.int32)
    words = {n: rng.integers(0, 1 << 62, (ROWS, 2 * n), np.uint64) for n in QUERIES_BY_LEVEL}
    levels = []
    for depth, count in enumerate(QUERIES_BY_LEVEL):
        members = rng.integers(1 << depth, size=ROWS) == np.arange(count)[:, None]
        levels.append(Queries(pairs, np.zeros(count, np.int64), to_bitmap(members)))
    shape = product_shape(RANKS, ROWS, 1)  # one row to a stack, as in any tall table
    factors = np.ones((1 + shape.blocks, 2 * shape.limbs.count, DEGREE // 2), np.complex128)

    def masked():
        for count in QUERIES_BY_LEVEL:
            lane_histogram(bins, 2 * count).add(words[count], 0)

    def multiply(batch, multiplier):
        return list(multiplier.multiply(len(batch.notes), batch.rows))

    def screening():
        list(score_batches(table, RANKS, lambda *_: None, multiply, Multiplier(shape, factors)))

    return {
        "binning": cpu_of(binning),
        "hint": cpu_of(partial(listed_times_public, bins, listed, spectra)),
        "own histograms": cpu_of(lambda: [pair_histogram(bins, level) for level in levels]),
        "masked histograms": cpu_of(masked),
        "screening": cpu_of(screening),
    }


def initiate(rows, channel, warming_up):
    """CPU seconds and bytes a tree, with one feature of its own."""
    rows, marks = 4096 if warming_up else rows, []
    options = TrainOptions(trees=TREES, depth=len(QUERIES_BY_LEVEL), bins=BINS)
    model = new_model("run", options, Task(objective="logistic", classes=["0", "1"]), ["partner"])
    examples = Examples(table_of(rows, 1), 1.0 * (np.random.default_rng(1).random(rows) < 0.3))

    def mark(*_):
        marks.append((time.process_time(), channel.traffic))

    train(model, examples, [channel], Cache(), on_round=mark)
    return np.diff(marks, axis=0).mean(0)


def participate(rows, features, channel, warming_up):
    table, marks = table_of(4096 if warming_up else rows, features), []

    def mark(_):
        marks.append(time.process_time())

    serve_training(channel, table, Share(run="run"), Grant(), Cache(), mark)
    return np.diff(marks[:TREES]).mean()


def tree_costs(rows, features):
    """The initiator's CPU seconds, the participant's, and bytes; then each one's peak memory."""
    found = measure(partial(initiate, rows), partial(participate, rows, features))
    (own, traffic), theirs = found["results"]
    return np.array([own, theirs, traffic, *np.multiply(found["peak_MB"], 1 << 20)])


def align(count, initiates, channel, warming_up):
    ids = pl.Series(np.arange(100 if warming_up else count) + 10**17).cast(pl.String)
    if initiates:
        align_initiator([channel], ids, [len(ids)])
    else:
        align_participant(channel, ids, len(ids))


def alignment_costs(count):
    found = measure(partial(align, count, True), partial(align, count, False))
    memory = np.multiply(found["peak_MB"], 1 << 20)
    return np.array([*found["cpu"], found["traffic_MB"] * 1e6, *memory])


def print_limits(rows, features):
    shape = ProductShape(rows, features * (BINS - 1))
    screened = product_shape(RANKS, rows, features)
    print(f"\nLimits, with {features:,} features at a party")
    for name, needed, limit in (
        ("cells in a data set", rows * features, limits.MAX_CELLS),
        ("common rows", rows, MAX_ROWS),
        ("rows in a data set", rows, limits.MAX_ROWS),
        ("bits of the lattice modulus", Widths(shape).modulus, ring.MODULUS_BITS),
        ("bits of a signed plaintext sum", sum_width(rows) + 1, 32),
        ("bits of the screening modulus", screened.modulus, MODULUS_BITS),
        ("features of a participant", features, MAX_PARTNER_FEATURES),
        ("candidates", shape.candidates, MAX_CANDIDATES),
    ):
        print(f"  {name:32}{needed:>18,} of {limit:>14,}  {'EXCEEDED' * (needed > limit)}")
    most = min(limits.most_rows(features), MAX_ROWS)
    print(f"  Today's largest job at this width has about {most:,} rows.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=100_000_000)
    parser.add_argument("features", type=int, nargs="?", default=3000, help="half at each party")
    arguments = parser.parse_args()
    rows, features = arguments.rows, arguments.features // 2
    prepare_process()

    # First, since a child's peak memory starts from this process's.
    narrow = tree_costs(1 << 14, 4)
    per_row = (tree_costs(4 * ROWS, 4) - narrow) / (4 * ROWS - (1 << 14))
    per_candidate = (tree_costs(1 << 14, 404) - narrow) / (400 * (BINS - 1))
    per_id = (alignment_costs(2 * ROWS) - alignment_costs(ROWS // 2)) / (1.5 * ROWS)
    few, many = worker_costs(FEATURES), worker_costs(2 * FEATURES)
    per_cell = {step: (many[step] - few[step]) / (ROWS * FEATURES) for step in many}
    # Leave out the histograms that those runs did.
    own, masked = per_cell["own histograms"], per_cell["masked histograms"]
    per_row[:2] -= own, 4 * masked
    per_candidate[1] -= masked * (1 << 14) / (BINS - 1)

    print(f"Workers, for {rows:,} rows x {features:,} features a party (histograms are a tree's)")
    for step, cost in per_cell.items():
        print(f"  {step:20}{cost * 1e9:8.2f} ns a cell {cost * rows * features:10,.0f} CPU s")
    print(f"  bins {rows * features * math.log2(BINS) / 8e9:,.0f} GB,", end=" ")
    print(f"snapshot {rows * features * 4e-9:,.0f} GB in single precision")
    print("\nNodes: initiator's and participant's CPU, traffic, and their peak memory")
    for name, costs, count in (
        ("alignment, per id", per_id, rows),
        ("a tree, per row", per_row, rows),
        ("a tree, per candidate", per_candidate, features * (BINS - 1)),
    ):
        unit = [f"{c * 1e9:,.0f} ns" for c in costs[:2]] + [f"{c:,.0f} B" for c in costs[2:]]
        total = [f"{c * count:,.1f} s" for c in costs[:2]]
        total += [f"{c * count / 1e9:,.2f} GB" for c in costs[2:]]
        for label, cells in (name, unit), ("  projected", total):
            print(f"  {label:24}" + "".join(f"{cell:>12}" for cell in cells))
    print_limits(rows, features)


if __name__ == "__main__":
    main()
