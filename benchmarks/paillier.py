"""Times the Paillier cipher's set-up and the five secure products of one depth-5 tree."""

import time
from functools import partial

import numpy as np

from two_processes import measure, parser_with_peer, run_peer
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.binned import bin_table
from veilboost_common.data.cache import Cache
from veilboost_common.data.candidates import list_candidates
from veilboost_common.data.queries import Queries
from veilboost_common.protocols.ot_setup import start_party
from veilboost_common.protocols.paillier import PaillierAnswerer, PaillierAsker
from veilboost_common.protocols.product import ProductShape
from veilboost_common.row_sets import to_bitmap

BINS = 32
QUERIES_BY_LEVEL = (1, 1, 2, 4, 8)  # the root, then one child of each split


class NormalColumns:
    def __init__(self, rows, features):
        self.rows, self.features = rows, dict.fromkeys(map(str, range(features)), "number")

    def numbers(self, name):
        return np.random.default_rng(int(name)).normal(size=self.rows)


def ask(rows, features, channel, warming_up):
    rows, features = (100, 1) if warming_up else (rows, features)
    shape = ProductShape(rows, features * (BINS - 1))
    asker = PaillierAsker(start_party(channel, is_initiator=True), shape, Cache())
    rng, start = np.random.default_rng(0), time.perf_counter()
    for count in QUERIES_BY_LEVEL:
        members = to_bitmap(rng.integers(2 * count, size=rows) == np.arange(count)[:, None])
        pairs = rng.integers([0, -6], 6, (1, 64 * members.shape[1], 2), np.int32)
        asker.shares(Queries(pairs, np.zeros(count, np.int64), members))
    return {"tree_wall": round(time.perf_counter() - start, 2)}


def answer(rows, features, channel, warming_up):
    rows, features = (100, 1) if warming_up else (rows, features)
    table = AlignedTable(NormalColumns(rows, features), "normal", np.arange(rows))
    candidates = list_candidates(bin_table(table, BINS, "quantile", Cache()), BINS)
    answerer = PaillierAnswerer(start_party(channel, is_initiator=False), candidates, Cache())
    for count in QUERIES_BY_LEVEL:
        answerer.shares(count)
    return {"candidates": len(candidates)}


def main():
    parser = parser_with_peer(__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=10_000)
    parser.add_argument("features", type=int, nargs="?", default=20, help="half at each party")
    arguments = parser.parse_args()
    rows, features = arguments.rows, arguments.features
    roles = (partial(role, rows, features - features // 2) for role in (ask, answer))
    print("veilboost", measure(*roles))
    if arguments.peer:
        workload = rows, features, 2, len(QUERIES_BY_LEVEL), BINS, "--scheme", "zpaillier"
        print("secretflow", run_peer(arguments.peer, "peer_secretflow.py", *workload))


if __name__ == "__main__":
    main()
