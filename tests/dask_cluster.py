"""A real Dask scheduler and workers, started as an operator would, on loopback and with TLS."""

import subprocess
import sys

from distributed import Client, Security

from veilboost.processes import free_addresses
from veilboost_common.node.identity import new_credential


def write_credential(folder):
    """One self-signed certificate is every member's, and its own authority."""
    folder.mkdir(exist_ok=True)
    key, certificate = folder / "cluster.key", folder / "cluster.crt"
    for path, text in zip((key, certificate), new_credential(), strict=True):
        path.write_text(text)
    certificate, key = str(certificate), str(key)
    return {"cluster_ca": certificate, "cluster_cert": certificate, "cluster_key": key}


class DaskCluster:
    def __init__(self, folder):
        (address,) = free_addresses(1)
        self.folder, self.address, self.workers = folder, f"tls://{address}", {}
        self._files = write_credential(folder)
        self.settings = {"cluster_scheduler": self.address, **self._files}
        self.scheduler = self._start("scheduler", "--port", address.rpartition(":")[2])
        self.client = None

    def add_worker(self, name):
        where = ["--local-directory", str(self.folder / name), "--name", name]
        how = ["--no-nanny", "--nthreads", "1", "--death-timeout", "120"]
        self.workers[name] = self._start("worker", self.address, *where, *how)

    def connect(self):
        ca, cert, key = self._files.values()
        security = Security(tls_ca_file=ca, tls_client_cert=cert, tls_client_key=key)
        self.client = Client(self.address, security=security, timeout=120, set_as_default=False)
        self.client.wait_for_workers(len(self.workers), timeout=120)

    def holdings(self, task):
        """How many results of this kind of task each worker has, by the worker's name."""
        held, workers = self.client.has_what(), self.client.scheduler_info(-1)["workers"]
        return {
            workers[address]["name"]: sum(key.startswith(task) for key in keys)
            for address, keys in held.items()
            if address in workers
        }

    def tasks_done(self, task):
        """Counted from the first call."""
        return sum(record["key"].startswith(task) for record in self.client.get_task_stream())

    def kill_worker(self, name):
        process = self.workers.pop(name)
        process.kill()
        process.wait()

    def stop(self):
        if self.client:
            self.client.close()
        for name in list(self.workers):
            self.kill_worker(name)
        self.scheduler.kill()
        self.scheduler.wait()

    def _start(self, *words):
        ca, cert, key = self._files.values()
        tls = ["--protocol", "tls", "--tls-ca-file", ca, "--tls-cert", cert, "--tls-key", key]
        # Dask serves HTTP even with no dashboard, and by default on every interface.
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (self.folder / "dask.log").open("ab") as log:
            command = [sys.executable, "-m", "dask", *words, *tls, *local]
            return subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder)
