"""Random 1-of-2 oblivious transfer on Ed25519 (Chou and Orlandi, Latincrypt 2015)."""

import os
from collections.abc import Iterable

import numpy as np
from nacl import bindings as curve
from nacl.exceptions import CryptoError

from veilboost_common.crypto.randomness import derive_key
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols.channel import Bulk, Channel

_POINT_BYTES = 32
_OFFER = Bulk("base_ot.offer", np.uint8)  # a session number, then a point
_REPLIES = Bulk("base_ot.replies", np.uint8)


def send_base_ots(channel: Channel, count: int) -> list[tuple[bytes, bytes]]:
    """Both keys of each transfer."""
    session, secret = os.urandom(_POINT_BYTES), _scalar()
    offer = curve.crypto_scalarmult_ed25519_base_noclamp(secret)
    channel.send_array(_OFFER, np.frombuffer(session + offer, np.uint8))
    shift, keys = _multiply(secret, offer), []
    for index, reply in enumerate(map(bytes, channel.receive_array(_REPLIES, count, _POINT_BYTES))):
        zero = _multiply(secret, reply)
        one = curve.crypto_core_ed25519_sub(zero, shift)
        context = (session, index, offer, reply)
        keys.append((derive_key(*context, zero), derive_key(*context, one)))
    return keys


def receive_base_ots(channel: Channel, choices: Iterable[int]) -> list[bytes]:
    """The chosen key of each transfer."""
    session, offer = map(bytes, channel.receive_array(_OFFER, 2, _POINT_BYTES))
    if not curve.crypto_core_ed25519_is_valid_point(offer):
        raise ProtocolError("the partner sent an invalid curve point")
    secrets, replies = [], []
    for choice in choices:
        secrets.append(_scalar())
        zero = curve.crypto_scalarmult_ed25519_base_noclamp(secrets[-1])
        # Both are computed so that the time taken does not count the ones among the choices.
        replies.append((zero, curve.crypto_core_ed25519_add(zero, offer))[int(choice)])
    channel.send_array(_REPLIES, np.frombuffer(b"".join(replies), np.uint8))
    return [
        derive_key(session, index, offer, reply, _multiply(secret, offer))
        for index, (secret, reply) in enumerate(zip(secrets, replies, strict=True))
    ]


def _scalar() -> bytes:
    return curve.crypto_core_ed25519_scalar_reduce(os.urandom(64))


def _multiply(scalar: bytes, point: bytes) -> bytes:
    """libsodium refuses a point that is not canonical or lies outside the prime-order group."""
    try:
        return curve.crypto_scalarmult_ed25519_noclamp(scalar, point)
    except CryptoError:
        raise ProtocolError("the partner sent an invalid curve point") from None
