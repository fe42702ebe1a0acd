"""Starts an OT extension: base OTs carry all but one leaf of each of 32 seed trees."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from veilboost_common.crypto.ot_extension import GROUP_BITS, GROUPS, LEAVES, Receiver, Sender
from veilboost_common.crypto.randomness import KEY_BYTES, Stream, derive_key, fresh_key
from veilboost_common.protocols.base_ot import receive_base_ots, send_base_ots
from veilboost_common.protocols.channel import Bulk, Channel

_HASH_KEY = Bulk("ot_setup.hash_key", np.uint8)
_LEVEL_SUMS = Bulk("ot_setup.level_sums", np.uint8)


@dataclass(frozen=True)
class Party:
    """One end of a session, with independent OT extensions in the two directions."""

    channel: Channel
    is_initiator: bool
    sender: Sender
    receiver: Receiver


def start_party(channel: Channel, *, is_initiator: bool) -> Party:
    if is_initiator:
        receiver, sender = start_receiver(channel), start_sender(channel)
    else:
        sender, receiver = start_sender(channel), start_receiver(channel)
    return Party(channel, is_initiator, sender, receiver)


def start_receiver(channel: Channel) -> Receiver:
    base_keys = send_base_ots(channel, GROUPS * GROUP_BITS)
    trees, sums = [], []
    for group in range(GROUPS):
        seeds = [fresh_key()]
        for bit in range(GROUP_BITS):
            sides = [[derive_key(seed, side) for seed in seeds] for side in (0, 1)]
            # Choosing c opens the sum of the side opposite to c.
            keys = base_keys[GROUPS * bit + group]
            sums += [_xor(keys[choice], *sides[1 - choice]) for choice in (0, 1)]
            seeds = sides[0] + sides[1]
        trees.append(seeds)
    hash_key = fresh_key()
    channel.send_array(_HASH_KEY, np.frombuffer(hash_key, np.uint8))
    channel.send_array(_LEVEL_SUMS, np.frombuffer(b"".join(sums), np.uint8))
    return Receiver(trees, hash_key)


def start_sender(channel: Channel) -> Sender:
    delta = Stream().words(2)
    choices = np.unpackbits(delta.view(np.uint8), bitorder="little").tolist()
    base_keys = receive_base_ots(channel, choices)
    hash_key = bytes(channel.receive_array(_HASH_KEY, KEY_BYTES))
    sums = channel.receive_array(_LEVEL_SUMS, GROUPS, GROUP_BITS, 2, KEY_BYTES)
    trees = []
    for group in range(GROUPS):
        known: dict[int, bytes] = {}
        missing = 0
        for bit in range(GROUP_BITS):
            choice = choices[GROUPS * bit + group]
            known = {
                leaf | side << bit: derive_key(seed, side)
                for leaf, seed in known.items()
                for side in (0, 1)
            }
            opposite = [seed for leaf, seed in known.items() if leaf >> bit != choice]
            known[missing | (1 - choice) << bit] = _xor(
                bytes(sums[group, bit, choice]), base_keys[GROUPS * bit + group], *opposite
            )
            missing |= choice << bit
        trees.append([known.get(leaf ^ missing) for leaf in range(LEAVES)])
    return Sender(trees, hash_key, delta)


def _xor(*keys: bytes) -> bytes:
    return reduce(int.__xor__, map(int.from_bytes, keys)).to_bytes(KEY_BYTES)
