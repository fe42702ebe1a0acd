"""Everything that a node keeps, whichever its role and whether or not it is serving."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from veilboost_common.errors import InputError
from veilboost_common.node.home import Home
from veilboost_common.node.jobs import Jobs
from veilboost_common.node.ledger import Ledger
from veilboost_common.node.registry import Registry
from veilboost_common.node.shelf import Shelf
from veilboost_common.node.store import Store

if TYPE_CHECKING:
    from veilboost_common.data.runner import Runner


def resource(kind: str, name: str) -> str:
    """How a job's memo lists, under "uses", what must stay while the job is unfinished."""
    return f"{kind} {name}"


class Node:
    # Gives a job the runner for the work on its features. Only a serving node has it.
    new_runner: Callable[[], "Runner"]

    def __init__(self, home: Home) -> None:
        self.home, self.settings = home, home.settings
        self.store = Store(home.path / "node.db")
        self.jobs = Jobs(self.store)
        self.ledger = Ledger(self.store)
        self.datasets = Registry(home, self.store, partial(self.check_unused, "data set"))
        self.models = Shelf(self.store, "model")
        self.selections = Shelf(self.store, "selection")
        # Where metrics are served. None while the node is not serving.
        self.metrics_address: str | None = None

    def check_unused(self, kind: str, name: str) -> None:
        for job in self.jobs.unfinished():
            if resource(kind, name) in self.jobs.memo(job.id).get("uses", ()):
                raise InputError(
                    f"job {job.id} uses the {kind} {name}; wait for it, or run "
                    f"`veilboost jobs cancel {job.id}`"
                )
