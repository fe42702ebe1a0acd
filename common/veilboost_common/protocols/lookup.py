"""Finds one id in a participant's table without showing it: an oblivious PRF on Curve25519.

An id's ticket is a hash of the id and of k times the id's point, where only the participant knows
k (the 2HashDH function of Jarecki, Kiayias and Krawczyk). A tag is a hash of a ticket. The
initiator holds the tags of all the participant's ids, and obtains one ticket a call by blinding
the point. It hands the ticket back only if every party holds the id.
"""

import hashlib
import os
import secrets
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import gmpy2
import numpy as np
import polars as pl
from nacl.bindings import crypto_scalarmult
from nacl.exceptions import CryptoError

from veilboost_common.arrays import THREADS, Array, spans
from veilboost_common.crypto.randomness import KEY_BYTES, derive_key
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols.channel import Bulk, Channel

_PRIME = gmpy2.mpz(2**255 - 19)
_CURVE_A = 486662
_ORDER = 2**252 + 27742317777372353535851937790883648493
_POINT_BYTES = 32
_TAG = np.dtype("S12")
_NO_TICKET = bytes(KEY_BYTES)
_IDS_AT_ONCE = 4096

TAGS = Bulk("lookup.tags", _TAG)
BLINDED = Bulk("lookup.blinded", np.uint8)
KEYED = Bulk("lookup.keyed", np.uint8)
TICKET = Bulk("lookup.ticket", np.uint8)


@dataclass(frozen=True)
class Directory:
    """The participant's index of one table. Only `tags` and `name` ever leave it."""

    key: Array
    tags: Array  # sorted, so that a tag's place says nothing of its id
    rows: Array  # the row of each tag

    @property
    def name(self) -> bytes:
        return derive_key("directory", self.key.tobytes())


def make_directory(ids: pl.Series) -> Directory:
    """One curve multiplication an id, which is why a directory is worth storing."""
    key, tags = os.urandom(_POINT_BYTES), np.empty(len(ids), _TAG)

    def fill(span: slice) -> None:
        tags[span] = [_tag(_ticket(id, _multiply(key, point_of(id)))) for id in ids[span]]

    # Threads of its own: on the kernels' pool, a training job would wait for all of it.
    with ThreadPoolExecutor(THREADS, thread_name_prefix="directory") as pool:
        list(pool.map(fill, spans(len(ids), _IDS_AT_ONCE)))
    rows = np.argsort(tags)
    return Directory(np.frombuffer(key, np.uint8), tags[rows], rows.astype(np.uint32))


class Lookup:
    """The initiator's side of one call. It asks at once, so that all partners work together."""

    def __init__(self, channels: Sequence[Channel], id: str) -> None:
        self._channels, self._id, self._inverses = channels, id, []
        point = point_of(id)
        for channel in channels:
            blind, inverse = _inverse_scalars()
            self._inverses.append(inverse)
            _send(channel, BLINDED, _multiply(blind, point))

    def tickets(self, tags: Sequence[Array]) -> list[bytes] | None:
        """Each partner's ticket for the id, or None if any of them lacks it."""
        tickets = [
            _ticket(self._id, _multiply(inverse, _receive(channel, KEYED, _POINT_BYTES)))
            for channel, inverse in zip(self._channels, self._inverses, strict=True)
        ]
        places = [_place(held, ticket) for held, ticket in zip(tags, tickets, strict=True)]
        return None if None in places else tickets

    def conclude(self, tickets: list[bytes] | None) -> None:
        for at, channel in enumerate(self._channels):
            _send(channel, TICKET, tickets[at] if tickets else _NO_TICKET)


def await_lookup(channel: Channel) -> bytes:
    """The blinded point. Check the policy before answering it."""
    return _receive(channel, BLINDED, _POINT_BYTES)


def answer_lookup(channel: Channel, directory: Directory, blinded: bytes) -> int | None:
    """The id's row, or None if any party lacks the id."""
    _send(channel, KEYED, _multiply(directory.key.tobytes(), blinded))
    ticket = _receive(channel, TICKET, KEY_BYTES)
    if ticket == _NO_TICKET:
        return None
    place = _place(directory.tags, ticket)
    if place is None:
        raise ProtocolError("the partner announced a common id that this party does not hold")
    return int(directory.rows[place])


def point_of(id: str) -> bytes:
    """Elligator 2. A bare hash would land on the curve's twist for half of all ids, and blinding
    does not hide which."""
    r = gmpy2.mpz(int.from_bytes(hashlib.sha512(b"veilboost lookup " + id.encode()).digest()))
    u = -_CURVE_A * gmpy2.invert(1 + 2 * r * r, _PRIME) % _PRIME
    on_twist = gmpy2.jacobi(u * (u * (u + _CURVE_A) + 1) % _PRIME, _PRIME) < 0
    return int((u, (-u - _CURVE_A) % _PRIME)[on_twist]).to_bytes(_POINT_BYTES, "little")


def _inverse_scalars() -> tuple[bytes, bytes]:
    """X25519 takes only scalars 8t with t in [2^251, 2^252). It also ignores a point's sign, and
    for all but 2^-126 of the residues either t or -t is in that range."""
    t = 2**251 + secrets.randbits(251)
    inverse = pow(64 * t, -1, _ORDER)
    inverse = max(inverse, _ORDER - inverse)
    return (8 * t).to_bytes(_POINT_BYTES, "little"), (8 * inverse).to_bytes(_POINT_BYTES, "little")


def _multiply(scalar: bytes, point: bytes) -> bytes:
    try:
        return crypto_scalarmult(scalar, point)
    except CryptoError:
        raise ProtocolError("the partner sent an invalid curve point") from None


def _ticket(id: str, keyed: bytes) -> bytes:
    return derive_key("ticket", id, keyed)


def _tag(ticket: bytes) -> bytes:
    return hashlib.sha256(ticket).digest()[: _TAG.itemsize]


def _place(tags: Array, ticket: bytes) -> int | None:
    tag = _tag(ticket)
    place = int(tags.searchsorted(np.array(tag, _TAG)))
    return place if tags[place : place + 1].tobytes() == tag else None


def _send(channel: Channel, kind: Bulk, data: bytes) -> None:
    channel.send_array(kind, np.frombuffer(data, np.uint8))


def _receive(channel: Channel, kind: Bulk, size: int) -> bytes:
    return channel.receive_array(kind, size).tobytes()
