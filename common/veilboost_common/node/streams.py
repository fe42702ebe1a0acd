"""The two ends of a Peer.Session call as Channels.

gRPC pulls outgoing messages from an iterator on a thread of its own, so writing is a queue. The
job's thread reads straight from the call: gRPC buffers a flow-control window ahead of it.
"""

import queue
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator

import grpc
from google.protobuf.message import Message

from veilboost_common.errors import PartnerUnreachable, ProtocolError, VeilboostError
from veilboost_common.node.failures import NotTrusted, kind_of
from veilboost_common.node.home import Home
from veilboost_common.node.identity import Card
from veilboost_common.node.transport import dial
from veilboost_common.protocols.channel import IN_FLIGHT_BYTES, Channel
from veilboost_common.wire.peer_pb2 import Frame
from veilboost_common.wire.peer_pb2_grpc import PeerStub

PROTOCOL_VERSION = 1
# Small frames share a message. Larger ones go alone, or the lanes of a search would fall in step.
_BUNDLE_BYTES = 8 << 10


class StreamChannel(Channel):
    _incoming: Iterator[Frame]

    def __init__(self) -> None:
        # Each frame comes with the value of bytes_sent that includes it. None is the end.
        self._outbox: queue.SimpleQueue[tuple[Frame, int] | None] = queue.SimpleQueue()
        self._followers: Iterator[Frame] = iter(())
        self._taken = 0  # how much of bytes_sent has left the outbox
        self._room = threading.Event()
        self._closed = False
        self.interruption: VeilboostError | None = None
        # Sees each message before it is sent, for the ledger.
        self.observer: Callable[[Message], None] | None = None

    def send(self, message: Message) -> None:
        if self.observer:
            self.observer(message)
        super().send(message)

    def write(self, frame: Frame) -> None:
        while self._is_full():
            self._room.clear()
            if self._is_full():
                self._room.wait()
        if self._closed:
            raise self.interruption or self._failure()
        self._outbox.put((frame, self.bytes_sent))

    def read(self) -> Frame:
        if self.interruption:
            raise self.interruption
        frame = next(self._followers, None)
        if frame is None:
            try:
                frame = next(self._incoming)
            except (StopIteration, grpc.RpcError):
                raise self.interruption or self._failure() from None
            self._followers = iter(frame.followers)
        return frame

    def outgoing(self) -> Iterator[Frame]:
        try:
            item = self._outbox.get()
            while item:
                limit = self._taken + _BUNDLE_BYTES
                frame, self._taken = item
                left_over = False
                while not (left_over or self._outbox.empty()):
                    item = self._outbox.get()
                    if item and item[1] <= limit:
                        follower, self._taken = item
                        frame.followers.append(follower)
                    else:
                        left_over = True
                if not self._room.is_set():
                    self._room.set()
                yield frame
                if not left_over:
                    item = self._outbox.get()
        finally:
            self.close_outbox()

    def close_outbox(self) -> None:
        self._closed = True
        self._outbox.put(None)
        self._room.set()

    def interrupt(self, reason: VeilboostError) -> None:
        """From any thread: make reads and writes raise `reason`, now and from now on."""
        self.interruption = self.interruption or reason
        self.close_outbox()

    def _is_full(self) -> bool:
        return self.bytes_sent - self._taken > IN_FLIGHT_BYTES and not self._closed

    @abstractmethod
    def _failure(self) -> VeilboostError:
        """Why the call has ended."""


class AnsweredChannel(StreamChannel):
    """The participant's end. The call's handler yields outgoing(), then sets the status."""

    def __init__(self, incoming: Iterator[Frame], context: grpc.ServicerContext) -> None:
        super().__init__()
        self._incoming = incoming
        if not context.add_callback(self.close_outbox):
            self.close_outbox()

    def _failure(self) -> VeilboostError:
        return PartnerUnreachable("the initiator ended the session, or its connection broke")


class DialledChannel(StreamChannel):
    """The initiator's end. Its errors name the partner."""

    def __init__(self, home: Home, partner: Card) -> None:
        super().__init__()
        self._partner = partner
        self._connection = dial(
            partner.address,
            partner.certificate.encode(),
            home.credential("node"),
            home.settings.stall_seconds,
        )
        self._incoming = self._call = PeerStub(self._connection).Session(self.outgoing())
        if not self._call.add_callback(self.close_outbox):
            self.close_outbox()

    def interrupt(self, reason: VeilboostError) -> None:
        super().interrupt(reason)
        self._call.cancel()

    def close(self) -> None:
        self.observer = None
        self.close_outbox()
        self._connection.close()

    def _failure(self) -> VeilboostError:
        try:
            for _ in self._call:  # the status comes after any frames that are still unread
                pass
        except grpc.RpcError:
            pass
        name, code = self._partner.name, self._call.code()
        details = "".join(filter(str.isprintable, self._call.details() or ""))
        if code == grpc.StatusCode.OK:
            return ProtocolError(f"{name} ended the session early")
        if kind_of(code) is not PartnerUnreachable:
            return kind_of(code)(f"{name}: {details}")
        place = f"{name} at {self._partner.address}"
        if self.bytes_received:
            return PartnerUnreachable(f"lost the connection to {place} ({details})")
        return _explain_dialling(place, details)


def _explain_dialling(place: str, details: str) -> VeilboostError:
    """gRPC reports every failure to connect under one code, so its text has to tell them apart."""
    cause = details.rpartition(": ")[2]
    if "CERTIFICATE_VERIFY_FAILED" in details:
        return NotTrusted(
            f"{place} shows another certificate than the one trusted here. If it has new keys, "
            "run `veilboost trust --replace` on its new card"
        )
    if "Failed to connect" in details or "resolv" in details or "timed out" in details:
        return PartnerUnreachable(f"cannot reach {place}; is its node serving? ({cause})")
    # In TLS 1.3 a server that rejects the client's certificate just hangs up.
    return PartnerUnreachable(
        f"{place} hung up without an answer. Most likely it does not trust this node's "
        f"certificate: its operator must run `veilboost trust` on this node's card ({cause})"
    )
