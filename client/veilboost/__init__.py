"""Boosted trees on columns that two organisations cannot share."""

from typing import TYPE_CHECKING, Any

from veilboost_common.errors import InputError, PartnerUnreachable, PolicyRefusal, VeilboostError

if TYPE_CHECKING:
    from veilboost.client import Client

__all__ = ["Client", "InputError", "PartnerUnreachable", "PolicyRefusal", "VeilboostError"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `veilboost --help` does not wait for gRPC.
    if name == "Client":
        from veilboost.client import Client

        return Client
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
