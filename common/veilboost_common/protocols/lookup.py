"""Finds ids in a participant's table without showing them: an oblivious PRF on Curve25519.

An id's ticket is a hash of the id and of k times the id's point, where only the participant knows
k (the 2HashDH function of Jarecki, Kiayias and Krawczyk). A tag is a hash of a ticket. The
initiator holds the tags of all the participant's ids, and obtains an id's ticket by blinding
its point. It hands the ticket back only if every party holds the id.
"""

import hashlib
import os
from collections.abc import Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import gmpy2
import numpy as np
import polars as pl
from nacl.bindings import crypto_scalarmult
from nacl.exceptions import CryptoError

from veilboost_common.arrays import THREADS, Array, spans
from veilboost_common.crypto.randomness import KEY_BYTES, derive_key
from veilboost_common.datasets.limits import MAX_ROWS
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols.channel import Bulk, Channel
from veilboost_common.wire.online_pb2 import Listing

MOST_IDS = 64  # in one lookup; routing that many rows costs little more than routing one

_PRIME = gmpy2.mpz(2**255 - 19)
_CURVE_A = 486662
_ORDER = 2**252 + 27742317777372353535851937790883648493
_POINT_BYTES = 32
_TAG = np.dtype("S12")
_NO_TICKET = bytes(KEY_BYTES)
_IDS_AT_ONCE = 4096

_TAGS = Bulk("lookup.tags", _TAG)
_BLINDED, _KEYED, _TICKETS = "lookup.blinded", "lookup.keyed", "lookup.tickets"

# Each partner's ticket for one id, or None if any of them lacks it.
Tickets = list[bytes] | None


class Tags(NamedTuple):
    """What the initiator holds of a directory."""

    name: bytes = b""
    tags: Array = np.empty(0, _TAG)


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


def send_listing(channel: Channel, directory: Directory, held: bytes) -> None:
    """`held` names the tags that the initiator has already."""
    channel.send(Listing(name=directory.name, ids=len(directory.tags)))
    if held != directory.name:
        channel.send_array(_TAGS, directory.tags)


def receive_listing(channel: Channel, held: Tags) -> Tags:
    listing = channel.receive(Listing)
    if not (listing.name and 0 < listing.ids <= MAX_ROWS):
        raise ProtocolError("the partner announced a list of ids that cannot be")
    if listing.name == held.name:
        return held
    return Tags(listing.name, channel.receive_array(_TAGS, listing.ids))


class Lookup:
    """The initiator's side, for some ids. It asks at once, so that all partners work together."""

    def __init__(self, channels: Sequence[Channel], ids: Sequence[str]) -> None:
        self._channels, self._ids, self._inverses = channels, ids, []
        points = list(map(point_of, ids))
        for channel in channels:
            blinds, inverses = zip(*(_inverse_scalars() for _ in ids), strict=True)
            self._inverses.append(inverses)
            channel.send_bytes(_BLINDED, b"".join(map(_multiply, blinds, points)))

    def tickets(self, listings: Sequence[Tags]) -> list[Tickets]:
        tickets = []
        for channel, inverses in zip(self._channels, self._inverses, strict=True):
            keyed = _receive(channel, _KEYED, _POINT_BYTES, [len(inverses)])
            tickets.append(list(map(_ticket, self._ids, map(_multiply, inverses, keyed))))
        by_id = [[some[at] for some in tickets] for at in range(len(self._ids))]
        tags = [listing.tags for listing in listings]
        return [None if None in map(_place, tags, some) else some for some in by_id]

    def conclude(self, tickets: list[Tickets]) -> None:
        for at, channel in enumerate(self._channels):
            channel.send_bytes(_TICKETS, b"".join(t[at] if t else _NO_TICKET for t in tickets))


def await_lookup(channel: Channel) -> list[bytes]:
    """A blinded point for each id. Check the policy before answering them."""
    return _receive(channel, _BLINDED, _POINT_BYTES, range(1, MOST_IDS + 1))


def answer_lookup(channel: Channel, directory: Directory, blinded: list[bytes]) -> list[int]:
    """The rows of the ids that every party holds, in the order asked."""
    key = directory.key.tobytes()
    channel.send_bytes(_KEYED, b"".join(_multiply(key, point) for point in blinded))
    tickets = _receive(channel, _TICKETS, KEY_BYTES, [len(blinded)])
    places = [_place(directory.tags, ticket) for ticket in tickets if ticket != _NO_TICKET]
    if None in places:
        raise ProtocolError("the partner announced a common id that this party does not hold")
    return [int(directory.rows[place]) for place in places]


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
    t = 2**251 + int.from_bytes(os.urandom(_POINT_BYTES)) % 2**251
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


def _receive(channel: Channel, kind: str, size: int, counts: Container[int]) -> list[bytes]:
    payload = channel.receive_bytes(kind)
    if len(payload) % size or len(payload) // size not in counts:
        raise ProtocolError(f"the partner's {kind} message has the wrong size")
    return [payload[span] for span in spans(len(payload), size)]
