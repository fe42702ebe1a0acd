"""Connects to a node's scheduler, with TLS or not at all."""

import time

import dask
from distributed import Client, Security

from veilboost_common.errors import InputError, VeilboostError
from veilboost_common.node.settings import NodeSettings

POLL_SECONDS = 0.5


class Cluster:
    """Its errors are plain VeilboostErrors, whose text is never sent to a partner."""

    def __init__(self, settings: NodeSettings) -> None:
        self.address, self._settings = settings.cluster_scheduler, settings
        self._security = Security(
            require_encryption=True,
            tls_ca_file=settings.cluster_ca,
            tls_client_cert=settings.cluster_cert,
            tls_client_key=settings.cluster_key,
        )
        try:
            self._security.get_connection_args("client")
        except OSError as error:
            raise InputError(
                f"cannot load cluster_ca, cluster_cert and cluster_key: {error}"
            ) from None
        # Vectors travel inside tasks on purpose: the scheduler can then replace a lost copy.
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})

    def connect(self) -> Client:
        try:
            return Client(
                self.address,
                security=self._security,
                timeout=self._settings.stall_seconds,
                set_as_default=False,
            )
        except (OSError, RuntimeError) as error:
            raise VeilboostError(
                f"cannot connect to the cluster's scheduler at {self.address} with TLS: "
                f"{error.__cause__ or error}"
            ) from None

    def workers(self, client: Client) -> list[str]:
        """Their addresses. Waits `retry_seconds` if there is none."""
        deadline = time.monotonic() + self._settings.retry_seconds
        while not (addresses := sorted(client.nthreads())):
            if time.monotonic() > deadline:
                raise VeilboostError(f"the cluster at {self.address} has no workers")
            time.sleep(POLL_SECONDS)
        for address in addresses:
            check_encrypted(address)
        return addresses


def check_encrypted(worker: str) -> None:
    """A worker may dial its scheduler with TLS, and yet serve the other workers without."""
    if not worker.startswith("tls://"):
        raise VeilboostError(f"the cluster's worker {worker} does not listen with TLS")
