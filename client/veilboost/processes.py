"""Nodes as child processes on this machine, which never outlive the process that started them."""

import socket
import subprocess
import sys
import time

from veilboost_common.errors import VeilboostError
from veilboost_common.node.home import Home

_STOP_SECONDS = 10


def free_addresses(count: int) -> list[str]:
    """A node takes seconds to listen, in which the system could give its port to another.

    So each port is left in TIME_WAIT, where for a minute only a server that names it can take it.
    """
    addresses = []
    for _ in range(count):
        with (
            socket.create_server(("127.0.0.1", 0)) as probe,
            socket.create_connection(address := probe.getsockname()),
        ):
            probe.accept()[0].close()
        addresses.append("{}:{}".format(*address))
    return addresses


class NodeProcess:
    """Starts at once. The node's log is node.log in its home."""

    def __init__(self, home: Home) -> None:
        self.home, self.log = home, home.path / "node.log"
        self.log.touch(mode=0o600)
        # -P keeps a user's numpy.py, or the like, in the working directory from being imported.
        command = [sys.executable, "-P", "-m", "veilboost", "serve", "--until-input-ends"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "--home", str(home.path)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                # Ctrl-C is for the parent, which then stops its nodes in order.
                start_new_session=True,
            )

    def await_start(self) -> None:
        """After this a Client waits for the node to listen."""
        while not self.home.is_serving():
            self.check_alive()
            time.sleep(0.01)

    def check_alive(self) -> None:
        if (status := self.process.poll()) is not None:
            last = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise VeilboostError(
                f"the node {self.home.settings.name} ended with status {status}; "
                f"{self.log} ends: {last}"
            )

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.communicate()
