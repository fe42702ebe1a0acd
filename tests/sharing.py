"""Runs circuits and sealed searches on shares of known values."""

import numpy as np

from loopback import run_pair
from veilboost_common.protocols.lanes import run_lanes
from veilboost_common.protocols.ot_setup import start_party
from veilboost_common.protocols.sealed_search import SealedAnswerer, SealedAsker
from veilboost_common.split_merit import Totals

U = np.uint64
ROOT = np.empty(0, np.int64)


def random_words(rng, shape, bits=64):
    return rng.integers(0, 1 << bits, shape, U)


def additive_shares(rng, values, bits=64):
    """Bits above `bits` are arbitrary, as they are after a secure product."""
    values = np.asarray(values).astype(np.int64).view(U)
    mine = random_words(rng, values.shape)
    junk = random_words(rng, values.shape) << U(bits - 1) << U(1)
    return mine, values - mine + junk


def xor_shares(rng, values, bits):
    mine = random_words(rng, np.shape(values), bits)
    return mine, np.asarray(values).astype(U) ^ mine


def run_parties(role):
    """Call role(party, side) at both ends of a fresh session. The initiator is side 0."""
    return run_pair(
        lambda channel: role(start_party(channel, is_initiator=True), 0),
        lambda channel: role(start_party(channel, is_initiator=False), 1),
        record=True,
    )


def run_circuits(circuit, cases):
    """Run circuit(lane, side, case) in a lane for each case. Returns each one's two results."""

    def role(party, side):
        return run_lanes(party, lambda lane, case: circuit(lane, side, case), cases)

    return list(zip(*run_parties(role), strict=True))


def awkward_nodes(rng, count, width, lam, min_exponent):
    """Eight nodes at every magnitude, with ties, empty sides and sides at the weight limit."""

    def spread(bound, shape):
        shift = rng.integers(0, width, shape) * rng.integers(0, 2, shape)
        return rng.integers(0, bound + 1, shape) >> shift

    top, least, shape = (1 << width) - 1, (1 << min_exponent) - lam, (8, count)
    heaviest = top - 2 * lam
    hessian = np.array([heaviest, 0, least, 2 * least - 1, 2 * least, *spread(heaviest, 3)])
    up = rng.permutation([top - width, 0, *spread(top - width, 6)])[:, None]
    down, whole = spread(top - width - up, (8, 1)), hessian[:, None]
    at_limit = rng.choice([0, least - 1, least], shape)
    left = np.where(rng.random(shape) < 0.3, at_limit, spread(whole, shape))
    left = np.where(rng.random(shape) < 0.5, left, whole - left).clip(0, whole)
    sums = np.stack([left, spread(up, shape) - spread(down, shape)], 1)
    totals = Totals(hessian, (up - down)[:, 0], lam, min_exponent)
    return sums[..., rng.integers(0, count, count)], totals


def run_sealed_search(rng, layout, width, sums, totals, best, permits=None):
    """Search one level. Returns the merits, the winners, and the frames that each side received."""
    shares, restricted = additive_shares(rng, sums, width + 1), permits is not None
    # The root has one node, so a level of several is reached through parents whose sums are known.
    parents = np.arange(len(sums) // 2)

    def role(party, side):
        search = (SealedAsker, SealedAnswerer)[side](party, layout, width, restricted)
        own = shares[side]
        if len(parents):
            search._sums.complete(ROOT, None, own[::2] + own[1::2])
        if side:
            return search.search(parents, own[::2], permits), party.channel.seen
        search.search(parents, own[::2], totals)
        merits = search.challenge(best)
        search.announce(merits > best)
        return merits, party.channel.seen

    (merits, initiator_saw), (winners, participant_saw) = run_parties(role)
    return merits, winners, initiator_saw, participant_saw


def payloads(frames, kind):
    return b"".join(frame.payload for frame in frames if frame.kind == kind)
