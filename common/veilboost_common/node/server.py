"""Runs a node's gRPC server, with health, reflection and metrics, until it is told to stop."""

import os
import signal
import socket
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Protocol

import grpc
import prometheus_client
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from veilboost_common.errors import InputError
from veilboost_common.node.access import Gate
from veilboost_common.node.logs import log
from veilboost_common.node.runners import runners_for
from veilboost_common.node.settings import join_address, split_address
from veilboost_common.node.state import Node
from veilboost_common.node.transport import server_credentials, server_options

# Sessions and watchers each hold a thread. Calls beyond these are refused, not queued.
_MAX_CALLS = 256
_GRACE_SECONDS = 1.0


class Work(Protocol):
    """A role's jobs."""

    def start(self) -> None: ...

    def stop(self) -> None:
        """Interrupt every job so that it can go on after a restart."""


def run_server(node: Node, services: Mapping[str, object], work: Work) -> None:
    """`services` maps "file.Service", such as "peer.Peer", to what implements it."""
    settings = node.settings
    node.new_runner = runners_for(settings)
    server = grpc.server(
        ThreadPoolExecutor(_MAX_CALLS, thread_name_prefix="call"),
        interceptors=[Gate(node.home)],
        options=server_options(settings.stall_seconds),
        maximum_concurrent_rpcs=_MAX_CALLS,
    )
    names = []
    for path, servicer in services.items():
        file, service = path.split(".")
        stubs = import_module(f"veilboost_common.wire.{file}_pb2_grpc")
        getattr(stubs, f"add_{service}Servicer_to_server")(servicer, server)
        names.append(f"veilboost.v1.{service}")
    checks = health.HealthServicer(experimental_non_blocking=False)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    for name in names:
        checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        server.add_secure_port(settings.listen, server_credentials(node.home))
    except RuntimeError:
        raise InputError(
            f"cannot listen on {settings.listen}: it is in use, or not an address of this machine"
        ) from None
    node.metrics_address = _serve_metrics(settings.metrics_listen)
    node.datasets.sweep()
    node.home.write_card()

    # A signal may reach any thread; only this socket is sure to wake the main one.
    alarm, sleeper = socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.fileno())
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    work.start()
    server.start()
    where = {"node": settings.name, "listen": settings.listen, "metrics": node.metrics_address}
    log.info("serving", extra=where)
    sleeper.recv(1)

    log.info("stopping")
    checks.enter_graceful_shutdown()
    work.stop()
    server.stop(_GRACE_SECONDS).wait(2 * _GRACE_SECONDS)
    log.info("stopped")


def stop_when_input_ends() -> None:
    """For a node that must not outlive the process that started it, however that one dies."""

    def wait() -> None:
        while os.read(0, 4096):
            pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait, name="input", daemon=True).start()


def _serve_metrics(address: str) -> str:
    if not address:
        return ""
    host, port = split_address(address)
    try:
        endpoint, _ = prometheus_client.start_http_server(port, host)
    except OSError as error:
        raise InputError(f"cannot serve metrics on {address}: {error.strerror}") from None
    return join_address(host, endpoint.server_port)
