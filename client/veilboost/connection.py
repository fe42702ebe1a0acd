"""Carries an operator's calls to its node: over gRPC if the node is serving, and otherwise
straight to the same methods in this process."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import grpc

from veilboost_common.errors import InputError, PartnerUnreachable
from veilboost_common.node.failures import PARTNER_TRAILER, NodeDown, kind_of
from veilboost_common.node.home import Home
from veilboost_common.node.transport import dial
from veilboost_common.wire import operator_pb2_grpc as stubs
from veilboost_common.wire.operator_pb2 import GetStatusRequest

if TYPE_CHECKING:
    from veilboost_common.node.operator import Operator

_START_SECONDS = 60


class Connection:
    def __init__(self, home: Home, address: str | None) -> None:
        self._home, self._remote = home, address is not None
        self._address = address or home.settings.local_address
        self._channel: grpc.Channel | None = None
        self._stubs: list[Any] = []
        self._local: Operator | None = None

    def call(self, method: str, request: Any) -> Any:
        with self._failures():
            return self._method(method)(request)

    def stream(self, method: str, request: Any) -> Iterator[Any]:
        with self._failures():
            yield from self._method(method)(request)

    def close(self) -> None:
        self._hang_up()
        if self._local:
            self._local.node.store.close()
            self._local = None

    def _method(self, name: str) -> Any:
        serving = self._reach_node()
        for target in self._stubs if serving else [self._local_operator()]:
            if method := getattr(target, name, None):
                return method if serving else lambda request: method(request, None)
        settings = self._home.settings
        other = "an initiator" if settings.role == "participant" else "a participant"
        raise InputError(f"this is for {other}'s node, and {settings.name} is not one")

    def _reach_node(self) -> bool:
        """A node holds its lock from well before it listens, so this may have to wait."""
        deadline = time.monotonic() + (5 if self._remote else _START_SECONDS)
        while self._remote or self._home.is_serving():
            if self._channel:
                return True
            home = self._home
            channel = dial(
                self._address,
                home.card.certificate.encode(),
                home.credential("operator"),
                home.settings.stall_seconds,
                max_message_bytes=-1,
            )
            general = stubs.OperatorStub(channel)
            try:
                general.GetStatus(GetStatusRequest(), wait_for_ready=True, timeout=2)
            except grpc.RpcError:
                channel.close()
                if time.monotonic() > deadline:
                    raise NodeDown(f"the node does not answer at {self._address}") from None
                continue
            own = stubs.QueueStub if home.settings.role == "initiator" else stubs.PoliciesStub
            self._channel, self._stubs = channel, [general, own(channel)]
        self._hang_up()
        return False

    def _local_operator(self) -> "Operator":
        if self._local is None:
            from veilboost_common.node.state import Node

            if self._home.settings.role == "initiator":
                from veilboost_initiator.node.operator import InitiatorOperator

                self._local = InitiatorOperator(Node(self._home))
            else:
                from veilboost_participant.node.operator import ParticipantOperator

                self._local = ParticipantOperator(Node(self._home))
        return self._local

    def _hang_up(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            kind = kind_of(error.code())
            if kind is not PartnerUnreachable or PARTNER_TRAILER in (
                error.trailing_metadata() or ()
            ):
                raise kind(error.details()) from None
            self._hang_up()
            raise NodeDown(f"lost the connection to the node at {self._address}") from None
