"""Mutual TLS between pinned certificates, and the tuning of gRPC. There is no plaintext mode."""

import ipaddress
from typing import Any

import grpc

from veilboost_common.node.home import Credential, Home
from veilboost_common.node.identity import SERVER_NAME
from veilboost_common.node.settings import split_address

# Room for a bulk frame or a message that lists thousands of features, and no more.
MAX_MESSAGE_BYTES = 8 << 20
PIECE_BYTES = 1 << 20
# What a partner may send ahead of our reading: enough to fill 1 Gbit/s at a 250 ms round trip.
_WINDOW_BYTES = 32 << 20

Options = list[tuple[str, Any]]


def _options(stall_seconds: float) -> Options:
    """gRPC's own threads answer pings, so a partner that computes for minutes is not stalled."""
    stall_ms = int(stall_seconds * 1000)
    return [
        ("grpc.keepalive_time_ms", stall_ms // 3),
        ("grpc.keepalive_timeout_ms", stall_ms * 2 // 3),
        ("grpc.http2.ping_timeout_ms", stall_ms * 2 // 3),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.optimization_target", "latency"),
        ("grpc.http2.lookahead_bytes", _WINDOW_BYTES),
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.max_frame_size", 4 << 20),
    ]


def server_options(stall_seconds: float) -> Options:
    return [
        *_options(stall_seconds),
        ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        # The partner pings at its own pace.
        ("grpc.http2.min_ping_interval_without_data_ms", 100),
        ("grpc.http2.max_ping_strikes", 0),
        # Otherwise a second node could listen on the same port and take half of the calls.
        ("grpc.so_reuseport", 0),
    ]


def server_credentials(home: Home) -> grpc.ServerCredentials:
    """Accepts the operator and, at a participant, whoever is trusted at each handshake."""
    own = home.credential("node")
    operator = home.credential("operator").certificate

    def configuration() -> grpc.ServerCertificateConfiguration:
        callers = [card for card in home.partners() if card.role == "initiator"]
        roots = b"".join([operator, *(card.certificate.encode() for card in callers)])
        return grpc.ssl_server_certificate_configuration([own], roots)

    return grpc.dynamic_ssl_server_credentials(
        configuration(), configuration, require_client_authentication=True
    )


def dial(
    address: str,
    certificate: bytes,
    own: Credential,
    stall_seconds: float,
    max_message_bytes: int = MAX_MESSAGE_BYTES,
) -> grpc.Channel:
    """A channel that accepts only `certificate` at the other end."""
    options = [
        *_options(stall_seconds),
        ("grpc.max_receive_message_length", max_message_bytes),
        ("grpc.ssl_target_name_override", SERVER_NAME),
        ("grpc.enable_http_proxy", int(not _is_loopback(address))),
        # A connection of its own, which shares neither flow control nor back-off with others.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 250),
        # Despite its name, this is the time allowed for connecting.
        ("grpc.min_reconnect_backoff_ms", int(min(stall_seconds, 10) * 1000)),
        # Retries would keep a copy of what is sent, and secrets are never sent twice.
        ("grpc.enable_retries", 0),
    ]
    credentials = grpc.ssl_channel_credentials(certificate, own.key, own.certificate)
    # The scheme keeps a host named like another scheme, such as "unix", a host.
    return grpc.secure_channel(f"dns:///{address}", credentials, options)


def _is_loopback(address: str) -> bool:
    host = split_address(address)[0]
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
