"""Finds a participant's best split of each node without opening any sum.

The parties compute shares of `split_merit.sealed_best`. The initiator's best score so far enters
the last round, so it learns a score only where the participant beats it, and the participant
learns a position only where it won. Message sizes depend on the numbers of nodes, candidates and
rows alone.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from veilboost_common.arrays import Flags, Floats, Integers, Words
from veilboost_common.crypto.bits import low, signed
from veilboost_common.crypto.transfers import Table
from veilboost_common.data.candidates import Layout
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols import circuits
from veilboost_common.protocols.channel import Bulk
from veilboost_common.protocols.circuits import SCORE_BITS
from veilboost_common.protocols.gates import expect_selects, lookup, lookups, scale, select
from veilboost_common.protocols.lanes import Lane, Steps, lane_spans, run_lanes
from veilboost_common.protocols.levels import LevelSums, first_children
from veilboost_common.protocols.ot_setup import Party
from veilboost_common.split_merit import (
    COARSE,
    FINE,
    Precision,
    Totals,
    block_groups,
    exponent_scores,
    improved,
    to_score,
)

U = np.uint64
_LAST_ROUND = 7  # of the participant's entries, which the initiator's best then joins
_LANE_CANDIDATES = (1000, 4096)  # the fewest that are worth a second lane, and the most in one
_LANE_ENTRIES = (6000, 1 << 16)

_SCORES = Bulk("sealed.scores", np.uint16)
_POSITIONS = Bulk("sealed.positions", np.uint32)  # 0 for a lost node, else 1 + the share


@dataclass
class _Search:
    """What the two roles do alike. Entrants are shares of (nodes, count, values), where the
    values are the hessian and gradient sums, then the two permits if any are in force."""

    party: Party
    layout: Layout
    width: int
    restricted: bool  # by column sampling or monotone constraints

    def __post_init__(self) -> None:
        self._sums = LevelSums()
        self._position_bits = self.layout.count.bit_length()
        self._field_bits = max(SCORE_BITS, self._position_bits)

    def _narrow(self, split: Integers, shares: Words, totals: Totals, permits: Flags) -> None:
        """Leaves in `_field` the scores and positions of the entries for the last round."""
        sums = self._sums.complete(split, first_children(split), shares)
        if self.restricted:
            permitted = np.broadcast_to(permits.astype(U), (len(sums), *permits.shape))
            sums = np.concatenate([sums, permitted], 1)
        layout = self.layout.for_level(len(sums))
        entrants = sums[..., : layout.loose]
        positions = np.tile(self._public(np.arange(layout.loose)), (len(sums), 1))
        if layout.blocks:
            finalists, their_positions = self._shortlist(sums, totals)
            entrants = np.concatenate([entrants, finalists], 2)
            positions = np.concatenate([positions, their_positions], 1)
        scores = self._score_all(entrants, totals, FINE)
        self._field = self._play(np.stack([scores, positions], 2), self._field_bits, _LAST_ROUND)

    def _last_round(self, incumbent: Words) -> Words:
        """(nodes, 2): the best score and its position. The incumbent wins ties."""
        first = np.stack([incumbent, np.zeros_like(incumbent)], 1)[:, None]
        field = np.concatenate([first, self._field], 1)

        def play(lane: Lane, _: None) -> Steps[Words]:
            return circuits.play_groups(lane, field, field.shape[1], self._field_bits)

        return run_lanes(self.party, play, [None])[0][:, 0]

    def _shortlist(self, sums: Words, totals: Totals) -> tuple[Words, Words]:
        """The sums and positions of the block with the best probe in each group."""
        layout, nodes, starts = self.layout, len(sums), block_groups(self.layout)
        blocks = sums[..., layout.loose :].reshape(nodes, -1, layout.blocks, layout.block_size)
        probes = blocks[..., : layout.probes].reshape(*blocks.shape[:2], -1)
        scores = self._score_all(probes, totals, COARSE).reshape(-1, layout.probes, 1)
        strength = self._play(scores, SCORE_BITS).reshape(nodes, -1, 1)
        first = self._public(layout.loose + layout.block_size * np.arange(layout.blocks))
        cargo = [
            strength,
            np.broadcast_to(first[:, None], strength.shape),
            *np.moveaxis(blocks[:, :2], 1, 0),
            *np.moveaxis(blocks[:, 2:, :, :1], 1, 0),  # a block's candidates share their permits
        ]
        field = np.concatenate(cargo, 2)[:, (starts - layout.loose) // layout.block_size]
        bits = max(self.width + 1, self._field_bits)
        best = self._play(field.reshape(-1, *field.shape[2:]), bits)
        best = best.reshape(nodes, layout.finalists, -1)
        end = 2 + 2 * layout.block_size
        chosen = best[..., 2:end].reshape(nodes, layout.finalists, 2, -1)
        chosen = np.concatenate([chosen, best[..., end:, None].repeat(layout.block_size, 3)], 2)
        positions = best[..., 1:2] + self._public(np.arange(layout.block_size))
        return chosen.swapaxes(1, 2).reshape(nodes, chosen.shape[2], -1), positions.reshape(
            nodes, -1
        )

    def _play(self, field: Words, bits: int, survivors: int = 1) -> Words:
        least, most = (max(1, size // field[0].size) for size in _LANE_ENTRIES)

        def play(lane: Lane, rows: slice) -> Steps[Words]:
            return circuits.tournament(lane, field[rows], bits, survivors)

        return np.concatenate(run_lanes(self.party, play, lane_spans(len(field), least, most)))

    def _score_all(self, entrants: Words, totals: Totals, precision: Precision) -> Words:
        """(nodes, values, count) to scores, (nodes, count)."""
        nodes, values, count = entrants.shape
        flat, weights = entrants.swapaxes(0, 1).reshape(values, -1), totals.weights(self.width)

        def score(lane: Lane, part: slice) -> Steps[Words]:
            node = np.arange(part.start, part.stop) // count
            private = totals.both_sides.view(U)[node], weights.view(U).take(node, 1)
            return self._score(lane, flat[:, part], *private, totals, precision)

        parts = run_lanes(self.party, score, lane_spans(nodes * count, *_LANE_CANDIDATES))
        return np.concatenate(parts).reshape(nodes, count)

    def _score(
        self,
        lane: Lane,
        entrants: Words,
        both_sides: Words,
        weights: Words,
        totals: Totals,
        precision: Precision,
    ) -> Steps[Words]:
        """Additive shares of `split_merit.sealed_scores`."""
        width, a = self.width, entrants[0] + U(totals.lam)
        sides = yield from circuits.to_xor_with_rest(lane, a, both_sides, width)
        terms = yield from scale(lane, circuits.digits(sides[0], width), weights, width + 1)
        d = yield from circuits.to_xor(lane, entrants[1] - terms.sum(0), width + 1)
        sign = d >> U(width)
        size = low(d ^ -sign, width)
        if self.restricted:
            index = circuits.join([sign, *low(entrants[2:], 1)])
            expect_selects(lane, size.size)
            permitted = yield from lookup(lane, _permit_table(), index)
            size = yield from select(lane, permitted, size, width)

        numbers = np.concatenate([sides, size[None]])
        shifts, mantissa = yield from circuits.normalise(lane, numbers, width, precision.bits)
        by_table, as_they_are = _mantissa_tables(precision)
        jobs = [
            (_exponent_table(width, totals.min_exponent), shifts[:2]),
            (_exponent_table(width, 0), shifts[2]),
            (by_table, mantissa >> U(precision.added_bits)),
        ]
        if precision.added_bits:
            jobs.append((as_they_are, low(mantissa, precision.added_bits)))
        side_exponents, exponent, *rest = yield from lookups(lane, jobs, private=True)
        mantissas = np.sum(rest, 0)
        return U(2) * (exponent + mantissas[2]) - (side_exponents + mantissas[:2]).sum(0)

    def _public(self, values: Integers) -> Words:
        return (values * self.party.is_initiator).astype(U)


class SealedAsker(_Search):
    def search(self, split: Integers, shares: Words, totals: Totals) -> None:
        """Everything that does not depend on the other parties' results."""
        self._narrow(split, shares, totals, np.zeros((2, self.layout.count), np.bool_))

    def challenge(self, best: Floats) -> Floats:
        """The better of `best` and the participant's merit, for each node."""
        score, self._position = self._last_round(to_score(best, self.width).view(U)).T
        theirs = self.party.channel.receive_array(_SCORES, len(best))
        return improved(best, signed(score + theirs, SCORE_BITS), self.width)

    def announce(self, won: Flags) -> None:
        shares = low(self._position, self._position_bits)
        self.party.channel.send_array(_POSITIONS, (shares + U(1)) * won)


class SealedAnswerer(_Search):
    def search(self, split: Integers, shares: Words, permits: Flags) -> Integers:
        """The winning candidate of each node that this party won, and -1 elsewhere."""
        blank = np.zeros(len(first_children(split)), np.int64)
        self._narrow(split, shares, Totals(blank, blank, 0, 0), permits)
        score, position = self._last_round(blank.view(U)).T
        self.party.channel.send_array(_SCORES, low(score, SCORE_BITS))
        theirs = self.party.channel.receive_array(_POSITIONS, len(blank)).astype(U)
        winners = low(position + theirs - U(1), self._position_bits).astype(np.int64)
        if (winners[theirs > 0] >= self.layout.count).any():
            raise ProtocolError("the partner named a split that does not exist")
        return np.where(theirs > 0, winners, -1)


@cache
def _exponent_table(width: int, min_exponent: int) -> Table:
    """Indexed by the shifts that `normalise` took."""
    exponents = np.array([width - 1])
    for step in circuits.shift_steps(width):
        exponents = np.concatenate([exponents, exponents - step])
    scores = exponent_scores(exponents, min_exponent, width)
    return Table.for_xor_shares(scores, SCORE_BITS, additive=True)


@cache
def _mantissa_tables(precision: Precision) -> tuple[Table, Table]:
    added = np.arange(1 << max(1, precision.added_bits))
    return (
        Table.for_xor_shares(precision.table, SCORE_BITS, additive=True),
        Table.for_xor_shares(added, SCORE_BITS, additive=True),
    )


@cache
def _permit_table() -> Table:
    """Indexed by D's sign, then the permit for D >= 0, then the one for D < 0."""
    index = np.arange(8)
    return Table.for_xor_shares(index >> 1 + (index & 1) & 1, 1)
