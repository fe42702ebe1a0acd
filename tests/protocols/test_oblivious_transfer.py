import numpy as np
import pytest
from nacl import bindings as curve

from loopback import channel_pair, run_pair
from sharing import random_words
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols.base_ot import receive_base_ots, send_base_ots
from veilboost_common.protocols.ot_setup import start_receiver, start_sender

U = np.uint64
PRIME = 2**255 - 19
BASE = curve.crypto_scalarmult_ed25519_base_noclamp((1).to_bytes(32, "little"))
ORDER_TWO = (PRIME - 1).to_bytes(32, "little")
BAD_POINTS = {
    "the identity": (1).to_bytes(32, "little"),
    "order two": ORDER_TWO,
    "order four": bytes(32),
    "outside the prime-order group": curve.crypto_core_ed25519_add(BASE, ORDER_TWO),
    "off the curve": (2).to_bytes(32, "little"),
    "not canonical": (PRIME + 3).to_bytes(32, "little"),
}


def test_a_base_ot_gives_the_chosen_key_and_no_key_repeats():
    choices = np.random.default_rng(0).integers(0, 2, 40).tolist()
    pairs, chosen = run_pair(
        lambda channel: send_base_ots(channel, 40),
        lambda channel: receive_base_ots(channel, choices),
    )
    assert chosen == [pair[choice] for pair, choice in zip(pairs, choices, strict=True)]
    assert len({key for pair in pairs for key in pair}) == 80


def test_equal_replies_give_different_keys():
    channel, partner = channel_pair()
    partner.send_bytes("base_ot.replies", BASE * 2)
    first, second = send_base_ots(channel, 2)
    assert len({*first, *second}) == 4


@pytest.mark.parametrize("point", BAD_POINTS)
def test_both_roles_refuse_an_invalid_point(point):
    channel, partner = channel_pair()
    partner.send_bytes("base_ot.offer", bytes(32) + BAD_POINTS[point])
    partner.send_bytes("base_ot.replies", BASE + BAD_POINTS[point])
    with pytest.raises(ProtocolError, match="invalid curve point"):
        receive_base_ots(channel, [0, 1])
    with pytest.raises(ProtocolError, match="invalid curve point"):
        send_base_ots(channel, 2)


def test_the_extension_gives_the_chosen_keys_across_its_batches():
    receiver, sender = run_pair(start_receiver, start_sender)
    rng, differences, done = np.random.default_rng(0), set(), 0
    for count, depth in (1, 1), (3, 7), (8191, 1), (2, 3), (40_001, 5), (64, 1):
        choices = random_words(rng, count)
        request, keys, serial = receiver.choose(choices, depth)
        both, their_serial = sender.both_keys(request.view(np.uint32)[: count * depth])
        bits = (choices[:, None] >> np.arange(depth, dtype=U) & U(1)).reshape(-1)
        assert serial == their_serial == done
        assert np.array_equal(keys[:, 0], both[np.arange(len(bits)), bits])
        differences |= set(map(bytes, np.unique(both[:, 0] ^ both[:, 1], axis=0)))
        done += count * depth
    (delta,) = differences
    assert 24 < int.from_bytes(delta).bit_count() < 104
