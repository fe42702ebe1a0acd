"""Who may call what. Every call passes here, and its failure becomes a gRPC status here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from veilboost_common.errors import PolicyRefusal
from veilboost_common.node import metrics
from veilboost_common.node.failures import NotTrusted, explained, to_status
from veilboost_common.node.home import Home
from veilboost_common.node.identity import Card, fingerprint
from veilboost_common.node.logs import log

_FOR_PARTNERS = "/veilboost.v1.Peer/"
_FOR_BOTH = ("/grpc.health.", "/grpc.reflection.")


def _caller(context: grpc.ServicerContext) -> str:
    certificates: Any = context.auth_context()["x509_pem_cert"]
    return fingerprint(certificates[0].decode())


def calling_partner(home: Home, context: grpc.ServicerContext) -> Card:
    """Checked at each call, since a connection can outlive the trust that let it in."""
    caller = _caller(context)
    for card in home.partners():
        if card.fingerprint == caller:
            return card
    raise NotTrusted("the node does not trust this certificate as a partner's")


class Gate(grpc.ServerInterceptor):
    """A method that is not named above is the operator's alone."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._operator = fingerprint(home.credential("operator").certificate.decode())

    def intercept_service(self, continuation: Callable[..., Any], details: Any) -> Any:
        handler, method = continuation(details), details.method
        if handler is None:
            return None
        slot = "_".join(
            "stream" if streams else "unary"
            for streams in (handler.request_streaming, handler.response_streaming)
        )
        behaviour = getattr(handler, slot)

        def answer(request: Any, context: grpc.ServicerContext) -> Any:
            with self._guard(method, context):
                return behaviour(request, context)

        def stream(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._guard(method, context):
                yield from behaviour(request, context)

        return getattr(grpc, f"{slot}_rpc_method_handler")(
            stream if handler.response_streaming else answer,
            handler.request_deserializer,
            handler.response_serializer,
        )

    @contextmanager
    def _guard(self, method: str, context: grpc.ServicerContext) -> Iterator[None]:
        try:
            self._authorise(method, context)
            yield
        except Exception as error:
            context.abort(*to_status(explained(error)))

    def _authorise(self, method: str, context: grpc.ServicerContext) -> None:
        if _caller(context) == self._operator and not method.startswith(_FOR_PARTNERS):
            return
        try:
            calling_partner(self._home, context)
            if not method.startswith((_FOR_PARTNERS, *_FOR_BOTH)):
                raise PolicyRefusal("only the node's own operator may make this call")
        except (NotTrusted, PolicyRefusal):
            metrics.CALLS_REFUSED.inc()
            log.warning("call refused", extra={"method": method, "fingerprint": _caller(context)})
            raise
