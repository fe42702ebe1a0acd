"""An ordered, typed conversation with one partner. Transports supply the frames."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message
from numpy.typing import DTypeLike

from veilboost_common.arrays import Array
from veilboost_common.errors import ProtocolError
from veilboost_common.wire.peer_pb2 import Frame

FRAME_BYTES = 1 << 20
# Both parties may send this much before either reads, so a transport must buffer it.
IN_FLIGHT_BYTES = 64 << 20

M = TypeVar("M", bound=Message)


@dataclass(frozen=True)
class Bulk:
    """A kind of array message. Its shape never travels: the receiver already knows it."""

    name: str
    dtype: DTypeLike


class Channel(ABC):
    """Used by one thread at a time."""

    bytes_sent = 0
    bytes_received = 0

    @abstractmethod
    def write(self, frame: Frame) -> None:
        """Queue a frame, waiting only if the partner is far behind."""

    @abstractmethod
    def read(self) -> Frame:
        """The next frame. Raises a VeilboostError if the partner fails, leaves or stalls."""

    @property
    def traffic(self) -> int:
        return self.bytes_sent + self.bytes_received

    def send(self, message: Message) -> None:
        self.send_bytes(message.DESCRIPTOR.full_name, message.SerializeToString())

    def receive(self, expected: type[M]) -> M:
        name = expected.DESCRIPTOR.full_name
        try:
            return expected.FromString(self.receive_bytes(name))
        except DecodeError:
            raise ProtocolError(f"the partner's {name} message is malformed") from None

    def send_array(self, kind: Bulk, array: Array) -> None:
        data = np.ascontiguousarray(array, kind.dtype).reshape(-1).view(np.uint8)
        for start in range(0, len(data), FRAME_BYTES):
            self.send_bytes(kind.name, data[start : start + FRAME_BYTES].tobytes())

    def receive_array(self, kind: Bulk, *shape: int) -> Array:
        """The caller bounds any part of `shape` that a partner has announced."""
        data = np.empty(math.prod(shape) * np.dtype(kind.dtype).itemsize, np.uint8)
        for start in range(0, len(data), FRAME_BYTES):
            piece, payload = data[start : start + FRAME_BYTES], self.receive_bytes(kind.name)
            if len(payload) != len(piece):
                raise ProtocolError(f"the partner's {kind.name} message has the wrong size")
            piece[:] = np.frombuffer(payload, np.uint8)
        return data.view(kind.dtype).reshape(shape)

    def send_bytes(self, kind: str, payload: bytes) -> None:
        self.bytes_sent += len(kind) + len(payload)
        self.write(Frame(kind=kind, payload=payload))

    def receive_bytes(self, kind: str) -> bytes:
        frame = self.read()
        if frame.kind != kind:
            raise ProtocolError(f"the partner sent something else where {kind} was due")
        payload = frame.payload
        self.bytes_received += len(kind) + len(payload)
        return payload
