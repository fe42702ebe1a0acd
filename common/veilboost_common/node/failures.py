"""The failures that only nodes have, and how every failure travels as a gRPC status."""

import errno
import logging
import traceback

import grpc

from veilboost_common.errors import (
    InputError,
    PartnerUnreachable,
    PolicyRefusal,
    ProtocolError,
    VeilboostError,
)


class Mismatch(InputError):
    """A job does not suit the participant's data set or share. Its text may go to the partner."""


class Busy(VeilboostError):
    """The node has no room for another job now."""


class NotTrusted(PartnerUnreachable):
    """One end does not accept the other's certificate."""


class Cancelled(VeilboostError):
    """An operator stopped the job."""


class DiskFull(VeilboostError):
    """Its text holds no path, so it may be logged and go to the partner."""

    def __init__(self) -> None:
        super().__init__("the node's disk is full; its operator must make room")


class NodeDown(VeilboostError):
    """The operator's own node does not answer."""


_CODES: dict[type[VeilboostError], grpc.StatusCode] = {
    PolicyRefusal: grpc.StatusCode.PERMISSION_DENIED,
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    ProtocolError: grpc.StatusCode.FAILED_PRECONDITION,
    Busy: grpc.StatusCode.ABORTED,
    NotTrusted: grpc.StatusCode.UNAUTHENTICATED,
    PartnerUnreachable: grpc.StatusCode.UNAVAILABLE,
    VeilboostError: grpc.StatusCode.INTERNAL,
}
# Tells an operator that UNAVAILABLE is about a partner, and not about its own node.
PARTNER_TRAILER = ("unreachable", "partner")
# A status travels in a header. Longer ones are dropped, and the code is lost with them.
_MAX_STATUS_BYTES = 2000


def to_status(error: VeilboostError) -> tuple[grpc.StatusCode, str]:
    code = next(code for kind, code in _CODES.items() if isinstance(error, kind))
    return code, str(error).encode(errors="replace")[:_MAX_STATUS_BYTES].decode(errors="ignore")


def kind_of(code: grpc.StatusCode) -> type[VeilboostError]:
    if code in (grpc.StatusCode.CANCELLED, grpc.StatusCode.DEADLINE_EXCEEDED):
        return PartnerUnreachable
    return next((kind for kind in _CODES if _CODES[kind] == code), VeilboostError)


def from_exit_status(status: int, message: str) -> VeilboostError:
    kinds = (InputError, PolicyRefusal, PartnerUnreachable)
    return next((kind for kind in kinds if kind.exit_status == status), VeilboostError)(message)


def explained(error: BaseException, job: str = "") -> VeilboostError:
    """Any failure as one that users can be shown. A fault of ours is logged, without its text,
    which could quote data."""
    if isinstance(error, VeilboostError):
        return error
    if isinstance(error, MemoryError):
        return VeilboostError("the node ran out of memory")
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return DiskFull()
        return VeilboostError(f"the node could not read or write a file: {error}")
    frames = traceback.extract_tb(error.__traceback__)
    logging.getLogger("veilboost").error(
        "unexpected %s",
        type(error).__name__,
        extra={"job": job, "stack": [f"{frame.filename}:{frame.lineno}" for frame in frames]},
    )
    return VeilboostError(f"unexpected {type(error).__name__}: {error}")
