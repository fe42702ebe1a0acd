"""The sealed search against its twin, and the twin against exact arithmetic."""

import numpy as np
import pytest

from sharing import awkward_nodes, run_sealed_search
from veilboost_common.crypto.bits import signed
from veilboost_common.data.candidates import Layout
from veilboost_common.protocols import circuits
from veilboost_common.split_merit import (
    COARSE,
    FINE,
    OCTAVE,
    Totals,
    exact_best,
    improved,
    sealed_best,
    sealed_scores,
    to_score,
)

WIDTHS = range(18, 29)
LIMITS = [(0, 1), (31, 5), (64, 7)]  # lambda, and the exponent of the least weight


def check_search(rng, layout, width, sums, totals, permits=None, best=None):
    scores, positions = sealed_best(sums, totals, permits, layout, width)
    if best is None:  # the incumbent is just behind, level, just ahead, unbeatable or the least
        rivals = [2 ** ((scores + n) / OCTAVE) for n in (-1, 0, 1)] + [np.inf, 0]
        best = np.choose(rng.choice(5, 8, p=[0.3, 0.1, 0.1, 0.1, 0.4]), rivals)
        best = np.maximum(best, totals.least_merit)
    merits, winners, *_ = run_sealed_search(rng, layout, width, sums, totals, best, permits)
    assert np.array_equal(merits, improved(best, scores, width))
    assert np.array_equal(winners, np.where(merits > best, positions, -1))
    return winners


@pytest.mark.parametrize("width", WIDTHS)
def test_every_candidates_score_and_the_winner_equal_the_twins(width, monkeypatch):
    rng, entered, tournament = np.random.default_rng(width), ([], []), circuits.tournament

    def recording(lane, field, *rest):
        entered[lane.party.is_initiator].append(field[..., 0])
        return tournament(lane, field, *rest)

    monkeypatch.setattr(circuits, "tournament", recording)
    sums, totals = awkward_nodes(rng, 401, width, *LIMITS[width % 3])
    permits = rng.random((2, 401)) < 0.7 if width % 2 else None
    check_search(rng, Layout(401, 0, 31), width, sums, totals, permits)
    scores = signed(np.concatenate(entered[0]) + np.concatenate(entered[1]), circuits.SCORE_BITS)
    assert np.array_equal(scores, sealed_scores(sums, totals, permits, width, FINE))


@pytest.mark.parametrize(
    ("layout", "width"),
    [
        (Layout(1, 0, 31), 18),
        (Layout(7, 0, 31), 28),
        (Layout(8, 0, 1), 23),
        (Layout(0, 1, 31), 19),
        (Layout(4, 2, 1), 18),
        (Layout(5, 17, 31), 28),
        (Layout(0, 101, 7), 18),
        (Layout(2, 5, 254), 25),
    ],
    ids=str,
)
def test_few_candidates_and_shortlisted_blocks(layout, width, monkeypatch):
    monkeypatch.setattr(Layout, "for_level", lambda layout, nodes: layout)  # however few it spares
    rng = np.random.default_rng(layout.count)
    sums, totals = awkward_nodes(rng, layout.count, width, *LIMITS[layout.count % 3])
    runs = rng.random((2, layout.loose + layout.blocks)) < 0.7
    permits = runs.repeat([1] * layout.loose + [layout.block_size] * layout.blocks, 1)
    check_search(rng, layout, width, sums, totals, permits if layout.loose > 1 else None)


def test_a_winner_beyond_sixteen_bits_of_position():
    rng, layout = np.random.default_rng(0), Layout(3, 270, 254)
    sums = np.stack([np.full(layout.count, 500), rng.integers(-99, 99, layout.count)])[None]
    block = layout.count - layout.block_size
    sums[0, 1, [block, block + 200]] = 3000, 4000
    totals = Totals(np.array([1000]), np.array([0]), 1, 1)
    winners = check_search(rng, layout, 18, sums, totals, best=totals.least_merit)
    assert winners[0] == block + 200 > 1 << 16


@pytest.mark.parametrize("width", WIDTHS)
def test_the_twins_scores_follow_the_exact_merit_and_no_forbidden_split_wins(width):
    rng = np.random.default_rng(width)
    for lam, min_exponent in LIMITS * 5:
        sums, totals = awkward_nodes(rng, 300, width, lam, min_exponent)
        permits, total = rng.random((2, 300)) < 0.8, totals.both_sides[:, None]
        a = sums[:, 0] + lam
        d = sums[:, 1] - totals.gradient[:, None] * (a / np.maximum(total, 1))
        heavy, clear = np.minimum(a, total - a) >= 1 << min_exponent, np.abs(d) > 100 * width
        permitted, floor = np.where(d < 0, *permits[::-1]), to_score(totals.least_merit, width)
        logs = OCTAVE * np.log2(np.maximum(d * d, 1) / np.maximum(a * (total - a), 1))
        for precision, tolerance in (FINE, 8), (COARSE, 26):
            scores = sealed_scores(sums, totals, permits, width, precision)
            assert (scores <= floor[:, None])[~heavy | ~permits.any(0) | clear & ~permitted].all()
            assert (np.abs(scores - logs) <= tolerance)[heavy & clear & permitted].all()
            # Any two scores, or a score and an unbeatable incumbent, can be compared in 16 bits.
            assert max(scores.max(), to_score(np.inf, width)) - scores.min() < 1 << 15
        exact = np.where(heavy & permitted, 2 ** (logs / OCTAVE), 0).max(1)
        sure = (heavy & permitted & clear).any(1) & (np.abs(d) > 1).all(1)
        assert np.allclose(exact_best(sums, totals, permits)[0][sure], exact[sure])
