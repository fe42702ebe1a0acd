"""What a party can work out from all that it holds after a transfer, a search or a routing."""

from itertools import product

import numpy as np
import pytest

from protocols.test_routing import route
from sharing import (
    awkward_nodes,
    payloads,
    random_words,
    run_circuits,
    run_parties,
    run_sealed_search,
)
from veilboost_common.crypto.ot_extension import Receiver
from veilboost_common.crypto.transfers import Table
from veilboost_common.data.candidates import Layout
from veilboost_common.protocols import gates, sealed_search
from veilboost_common.protocols.branching import answer_branches, ask_branches
from veilboost_common.protocols.lanes import run_lanes
from veilboost_common.row_sets import to_bitmap, to_flags
from veilboost_common.split_merit import improved, sealed_best, to_score

U = np.uint64
SAMPLES = 4096  # well above the bits in a view, so that no relation holds by chance
SHAPES = [(1, 1), (2, 1), (3, 1), (7, 1), (4, 2), (2, 3), (4, 8), (2, 16), (4, 16)]


def bits_of(data, samples=SAMPLES):
    """A row of bits for each sample."""
    data = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else np.ascontiguousarray(data)
    return np.unpackbits(data.view(np.uint8), bitorder="little").reshape(samples, -1)


def exposed(view, secrets):
    """How many independent XORs of secret columns equal an XOR of the view's, or its complement."""
    basis = {}

    def is_new(column):
        vector = int.from_bytes(column.tobytes())
        while vector and (top := vector.bit_length()) in basis:
            vector ^= basis[top]
        if vector:
            basis[top] = vector
        return bool(vector)

    for column in np.packbits(np.column_stack([np.ones(len(secrets), np.uint8), *view]).T, axis=1):
        is_new(column)
    assert len(basis) + secrets.shape[1] + 64 < len(secrets)
    return sum(not is_new(column) for column in np.packbits(secrets.T, axis=1))


@pytest.fixture
def hashed_keys(monkeypatch):
    """Gives, for each OT so far, every hash block that its receiver can compute."""
    made, choose = [], Receiver.choose

    def recording(receiver, *arguments):
        request, keys, serial = choose(receiver, *arguments)
        made.append((receiver, keys.copy(), serial))
        return request, keys, serial

    def hashed(blocks):
        terms = [end.hash(keys, at, np.arange(blocks)[:, None]) for end, keys, at in made]
        return np.concatenate([inner ^ outer for inner, outer in terms], 1).swapaxes(0, 1)

    monkeypatch.setattr(Receiver, "choose", recording)
    return hashed


def run_transfer(gate):
    """The participant is the receiver. Returns both shares, and the reply that it was sent."""

    def role(party, side):
        party.channel.seen.clear()
        (share,) = run_lanes(party, lambda lane, _: gate(lane, side), [None])
        return share, b"".join(frame.payload[8:] for frame in party.channel.seen)

    (sender_share, _), (share, reply) = run_parties(role)
    return sender_share, share, reply


@pytest.mark.parametrize(
    ("depth", "bits", "additive"), [(*shape, False) for shape in SHAPES] + [(5, 16, True)]
)
@pytest.mark.parametrize("choice", [0, 0b1010101])
def test_no_table_bit_lies_in_the_span_of_the_receivers_view(
    depth, bits, additive, choice, hashed_keys
):
    entries = random_words(np.random.default_rng(0), (SAMPLES, 1 << depth), bits)
    table = Table(entries, bits, additive=additive)
    index = np.arange(SAMPLES, dtype=U), np.full(SAMPLES, choice % (1 << depth), U)
    theirs, share, reply = run_transfer(
        lambda lane, side: gates.lookup(lane, table, index[side], private=True)
    )
    view = [bits_of(reply), bits_of(share), bits_of(hashed_keys(-(-(bits << depth) // 128)))]
    secrets = bits_of(entries).reshape(SAMPLES, -1, 64)[..., :bits].reshape(SAMPLES, -1)
    assert exposed(view, secrets) == 0
    # With the sender's share the chosen entry shows, and still no other.
    assert exposed([*view, bits_of(theirs)], secrets) == (1 if additive else bits)


@pytest.mark.parametrize(("width", "choice"), [*product((1, 5), (0, 1))])
def test_a_product_hides_the_senders_flag_and_values(width, choice, hashed_keys):
    rng = np.random.default_rng(0)
    flags = random_words(rng, SAMPLES, 1), np.full(SAMPLES, choice, U)
    values = random_words(rng, (SAMPLES, width))
    _, share, reply = run_transfer(
        lambda lane, side: gates.scale(lane, flags[side], values * U(1 - side), 19)
    )
    view = [bits_of(reply), bits_of(share), bits_of(hashed_keys((width + 1) // 2))]
    # The reply holds the value or its negation, which the flag decides.
    negated = np.where(flags[0][:, None], -values, values)
    for secrets in values, negated:
        assert exposed(view, np.column_stack([bits_of(secrets), flags[0].astype(np.uint8)])) == 0


def test_shares_of_a_constant_table_are_uniform():
    cases = [*product(SHAPES, (False, True), (0, 1))]

    def circuit(lane, side, case):
        (depth, bits), additive, choice = case
        table = Table(np.zeros((1, 1 << depth), U), bits, additive=additive)
        return gates.lookup(lane, table, np.full(SAMPLES, side * choice, U), private=True)

    for ((_, bits), *_), shares in zip(cases, run_circuits(circuit, cases), strict=True):
        for share in shares:
            planes = bits_of(share)[:, :bits]
            for flags in planes, planes[1:] ^ planes[:-1]:
                assert np.abs(flags.mean(0) - 0.5).max() < 0.06  # 7.7 standard deviations


@pytest.mark.parametrize(("depth", "path"), [(4, 0), (4, 0b101), (7, 0b110010)])
def test_routing_shows_only_the_sides_on_a_rows_own_path(depth, path, hashed_keys):
    rng, words = np.random.default_rng(0), SAMPLES // 64
    turns = -(path >> np.arange(depth) & 1).astype(U)[None, :, None].repeat(words, 2)
    # No split of the partner's lies above another, so that pads alone must hide the sides.
    levels, last = {}, depth - 1
    for level in range(1, depth):
        numbers = np.arange(1 << level, 2 << level)
        numbers = numbers[: 3 << last - 2] if level == last else numbers[-1:][: level == 2]
        if len(nodes := np.column_stack([0 * numbers, numbers])):
            levels[level] = nodes, random_words(rng, (len(nodes), words))
    _, frames = route(SAMPLES, turns, levels)
    sent = np.frombuffer(payloads(frames, "routing.sides"), U).reshape(-1, words)
    keys = bits_of(hashed_keys(1), SAMPLES * (depth - 1)).reshape(depth - 1, SAMPLES, -1)
    sides = np.concatenate([sides for _, sides in levels.values()])
    view = [to_flags(sent, SAMPLES).T, *keys]
    assert exposed(view, to_flags(sides, SAMPLES).T) == 1


def test_routing_blanks_the_rows_that_turn_away_at_the_partners_own_splits():
    sides = random_words(np.random.default_rng(0), (16, 1))
    reach, levels = np.full((32, 1), ~U(0)), {}
    for level in range(4):
        numbers = np.arange(1 << level, 2 << level)
        levels[level] = np.column_stack([0 * numbers, numbers]), sides[numbers]
        reach[2 * numbers + 1] = reach[numbers] & sides[numbers]
        reach[2 * numbers] = reach[numbers] & ~sides[numbers]
    _, frames = route(64, np.zeros((1, 4, 1), U), levels)
    assert payloads(frames, "routing.sides") == reach[3::2].tobytes()


@pytest.mark.parametrize("is_member", [False, True])
def test_a_multiway_split_shows_a_branch_only_at_the_rows_own_node(is_member, hashed_keys):
    branches = np.random.default_rng(0).integers(0, 1 << 16, SAMPLES, np.uint16)

    def role(party, side):
        if side:
            return answer_branches(party.channel, party.sender, 1, SAMPLES, lambda _: branches)
        members = to_bitmap(np.full((1, SAMPLES), is_member))
        ask_branches(party.channel, party.receiver, members, SAMPLES)
        return payloads(party.channel.seen, "branching.branches")

    view = [bits_of(run_parties(role)[0]), bits_of(hashed_keys(1))]
    assert exposed(view, bits_of(branches)) == 16 * is_member


def test_routing_sends_nothing_past_the_last_row():
    root = np.array([[0, 1]]), np.full((1, 1), ~U(0))
    _, frames = route(5, np.zeros((1, 1, 1), U), {0: root})
    assert int.from_bytes(payloads(frames, "routing.sides"), "little") == 0b11111


def test_the_final_messages_hold_nothing_for_lost_nodes(monkeypatch):
    rng, layout, opened, positions = np.random.default_rng(0), Layout(100, 0, 31), [], []

    def recording(best, scores, width):
        opened.append(scores)
        return improved(best, scores, width)

    monkeypatch.setattr(sealed_search, "improved", recording)
    sums, totals = awkward_nodes(rng, layout.count, 20, 31, 5)
    scores, _ = sealed_best(sums, totals, None, layout, 20)
    best = np.where(np.arange(8) % 2, 2 ** (scores / 128 + rng.random(8)), totals.least_merit)
    best = np.maximum(best, totals.least_merit)
    won = scores > to_score(best, 20)
    assert won.any() and not won.all()
    for _ in range(2):
        _, _, initiator_saw, participant_saw = run_sealed_search(
            np.random.default_rng(1), layout, 20, sums, totals, best
        )
        assert np.array_equal(opened[-1], np.where(won, scores, to_score(best, 20)))
        assert len(payloads(initiator_saw, "sealed.scores")) == 2 * len(best)
        positions.append(np.frombuffer(payloads(participant_saw, "sealed.positions"), np.uint32))
        assert not positions[-1][~won].any()
        # Higher bits of the initiator's share would hold a carry, or part of another value.
        assert positions[-1].max() <= 1 << layout.count.bit_length()
        kinds = {frame.kind for frame in initiator_saw + participant_saw}
        kinds = {kind for kind in kinds if not kind.startswith(("base_ot", "ot_setup"))}
        assert kinds == {"gates.flight", "sealed.scores", "sealed.positions"}
