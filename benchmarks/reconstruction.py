"""Measures what training discloses: an honest initiator estimates its partner's bins.

One job on generated data runs under each split search, and the same estimator gets the initiator's
view of it: its query vectors, the number that it holds for each of the partner's sums, and the
sides that rows took. Under `sealed` those numbers are only shares. The estimator is also told each
split's feature, threshold and lower side, which an initiator under `sealed` is not.
"""

import argparse
import json
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import scipy.linalg
from scipy.special import softmax

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from federation import blank_model, train_federated
from tables import table_of
from veilboost_common.crypto.bits import signed, unpack
from veilboost_common.data.binned import bin_table
from veilboost_common.data.cache import Cache
from veilboost_common.data.queries import sum_width
from veilboost_common.protocols.lattice import LatticeAsker
from veilboost_common.row_sets import to_flags
from veilboost_initiator.partner_source import PartnerSource

BINS = 32
ITERATIONS = 20


def generate(rows, events, seed):
    """Independent normal columns. Of the partner's eight, the label depends on the first two."""
    rng = np.random.default_rng(seed)
    own, theirs = rng.normal(size=(2, 8, rows))
    risk = 1.5 * (own.sum(0) + theirs[:2].sum(0)) + rng.logistic(size=rows)
    tables = [table_of(dict(zip("abcdefgh", party, strict=True))) for party in (own, theirs)]
    return tables, (risk > np.quantile(risk, 1 - events)).astype(float)


class View:
    """Trains, and keeps what the initiator holds along the way."""

    def __init__(self, tables, labels, **settings):
        self.rows, self.width = len(labels), sum_width(len(labels))
        self.vectors, self.sums, self.splits = [], [], []
        view, shares_of = self, LatticeAsker.shares

        def shares(asker, queries):
            view.vectors.append(queries.dense(view.rows).reshape(-1, view.rows).astype(np.float32))
            view.sums.append(held := shares_of(asker, queries))
            return held.copy()

        class Watched(PartnerSource):
            def search(self, level, gradients, totals):
                self._channel.record, self._channel.seen = True, []
                super().search(level, gradients, totals)
                opened = [f.payload for f in self._channel.seen if f.kind == "open.shares"]
                if opened:
                    words, held = np.frombuffer(b"".join(opened), np.uint64), view.sums[-1]
                    held += unpack(words, view.width + 1, held.size).reshape(held.shape)

            def split(self, level, won):
                splits = super().split(level, won)
                for place, split in zip(np.flatnonzero(won), splits, strict=True):
                    view.note_split(level, place, split.second_side)
                return splits

        self.model = blank_model(labels, 1, bins=BINS, **settings)
        with (
            patch.object(LatticeAsker, "shares", shares),
            patch("veilboost_initiator.training.PartnerSource", Watched),
        ):
            _, (self.share,) = train_federated(self.model, tables, labels)

    def note_split(self, level, place, second_side):
        sides = level.rows[place] & np.stack([~second_side, second_side])
        self.splits.append((level.tree, int(level.numbers[place]), to_flags(sides, self.rows)))

    def possible_bins(self, column):
        """(rows, bins): what the sides on each row's paths leave open."""
        possible, count = np.ones((self.rows, BINS), np.bool_), 0
        for tree, number, sides in self.splits:
            rule = self.share.trees[tree][number]
            if rule.feature == column.feature:
                is_lower = np.arange(BINS) <= column.thresholds.index(rule.below)
                possible[sides[int(rule.swapped)]] &= is_lower
                possible[sides[1 - rule.swapped]] &= ~is_lower
                count += 1
        return possible, count

    def equations(self, feature):
        """Q and S with Q X = S, for the (rows, bins) indicator X, if the sums are the true ones."""
        vectors = np.concatenate(self.vectors)
        sums = signed(np.concatenate(self.sums), self.width + 1).reshape(len(vectors), -1, BINS - 1)
        running = np.column_stack([sums[:, feature], vectors.sum(1, dtype=np.float64)])
        return vectors, np.diff(running, prepend=0)


def solve(vectors, sums, possible):
    """Each row's distribution over the bins, by expectation propagation.

    It alternates between the equations, with a Gaussian for each row, and the fact that a row has
    one of its possible bins. Each step passes on only what it adds to the other.
    """
    scale = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
    vectors, sums = vectors / scale, sums / scale
    mean = belief = possible / possible.sum(1, keepdims=True)
    variance = _spread(belief)
    for _ in range(ITERATIONS):
        weighted = vectors * np.sqrt(variance.T, dtype=np.float32)
        gram = weighted @ weighted.T
        gram[np.diag_indices_from(gram)] *= 1 + 1e-5  # some equations repeat others
        lower = scipy.linalg.cholesky(gram + np.float32(1e-9) * np.eye(len(gram), dtype=np.float32))
        white = scipy.linalg.solve_triangular(lower, vectors, trans="T", check_finite=False)
        missed = scipy.linalg.solve_triangular(lower, sums - vectors @ mean, trans="T")
        reach = np.einsum("ij,ij->j", white, white)[:, None] + 1e-9
        seen, noise = mean + white.T @ missed / reach, np.maximum(1 / reach - variance, 1e-3)
        before, belief = belief, softmax(np.where(possible, seen / noise, -np.inf), 1)
        if (before.argmax(1) == belief.argmax(1)).mean() > 0.995:
            break
        spread = np.minimum(_spread(belief), 0.8 * noise)
        fresh = 1 / (1 / spread - 1 / noise)
        mean = 0.2 * mean + 0.8 * fresh * (belief / spread - seen / noise)
        variance = 0.2 * variance + 0.8 * fresh
    return belief


def _spread(belief):
    return np.maximum((1 - (belief**2).sum(1, keepdims=True)) / (BINS - 1), 1e-4)


def measure(search, rows, trees, depth, events, gamma, seed):
    """A record for a feature that the model used, and for one that it never did."""
    tables, labels = generate(rows, events, seed)
    view = View(tables, labels, split_search=search, trees=trees, depth=depth, gamma=gamma)
    binned = bin_table(tables[1], BINS, "quantile", Cache())
    known = [view.possible_bins(column) for column in binned.columns]
    counts = [count for _, count in known]
    if min(counts):
        sys.exit("the model used every feature: raise --gamma")
    for name, feature in ("used", np.argmax(counts)), ("unused", np.argmin(counts)):
        truth, (possible, splits) = binned.codes(feature)[:rows], known[feature]
        vectors, sums = view.equations(feature)
        guesses = np.random.default_rng(seed).random(possible.shape) * 1e-9 + possible
        beliefs = guesses / guesses.sum(1, keepdims=True), solve(vectors, sums, possible)
        # Shares mislead the equations, so the better estimate counts, with or without them.
        belief = max(beliefs, key=lambda belief: (belief.argmax(1) == truth).mean())
        right = belief.argmax(1) == truth
        record = {
            "search": search,
            "feature": name,
            "splits": splits,
            "sums_per_bin": len(vectors),
            "exact_bin": right.mean(),
            "exact_bin_of_events": right[labels == 1].mean(),
            "chance": np.bincount(truth).max() / rows,
            "correlation": np.corrcoef(belief @ np.arange(BINS), truth)[0, 1],
        }
        yield {key: round(v, 3) if isinstance(v, float) else v for key, v in record.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=12_000)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--depth", type=int, default=4)
    parser.add_argument("--events", type=float, default=0.3, help="share of positive labels")
    parser.add_argument("--gamma", type=float, default=8, help="keeps splits off pure noise")
    parser.add_argument("--seed", type=int, default=0)
    settings = vars(parser.parse_args())
    for search in ("open", "sealed"):
        for record in measure(search, **settings):
            print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
