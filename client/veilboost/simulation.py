"""A whole federation on one machine: real nodes, in one directory, driven by one user."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from veilboost.client import Client, Observer
from veilboost.processes import NodeProcess, free_addresses
from veilboost_common.errors import InputError, VeilboostError
from veilboost_common.node.files import write_private
from veilboost_common.node.home import Home
from veilboost_common.node.names import MAX_NAME_LENGTH, Name
from veilboost_common.node.records import Dataset, Job
from veilboost_common.node.settings import NodeSettings

MODEL = "model"
_MANIFEST = "simulation.json"
# In each party's home, to tell it from a real node's, whose settings must not be touched.
_READING = "simulated.json"
_NO_LIMIT = 10**15
# One user holds every file, so there is nobody to protect a participant from.
_PERMISSIVE = {
    "min_common_rows": 1,
    "max_partner_ids": _NO_LIMIT,
    "max_trees": _NO_LIMIT,
    "max_rows_scored_per_day": _NO_LIMIT,
    "feature_release": "name",
    "allow_open": True,
    "allow_multiway": True,
    "open_budget": _NO_LIMIT,
    "screening_budget": _NO_LIMIT,
}


class _Manifest(BaseModel):
    format: Literal[1] = 1
    parties: list[Name]  # the initiator first


class _Reading(BaseModel):
    """The options of a party's training file that hold for its later files too."""

    format: Literal[1] = 1
    id: str | list[str] = []
    missing: list[str] = []
    decimal: str | None = None
    date_order: str | None = None


@dataclass(frozen=True)
class Source:
    file: str
    options: Mapping[str, Any]


def party_names(files: Sequence[str]) -> list[str]:
    """Each file's stem, made a valid name and distinct from the others."""
    names: list[str] = []
    for file in files:
        # Any part of a database URL may be a password.
        stem = Path(file.removesuffix(".gz")).stem if os.path.exists(file) else "party"
        name = first = re.sub(r"[^\w.-]", "_", stem).lstrip(".-")[: MAX_NAME_LENGTH - 4] or "party"
        while name.casefold() in [_MANIFEST, *map(str.casefold, names)]:
            name = f"{first}-{len(names) + 1}" if name == first else f"{name}_"
        names.append(name)
    return names


def trained_parties(directory: Path) -> list[str]:
    try:
        return _Manifest.model_validate_json((directory / _MANIFEST).read_bytes()).parties
    except (OSError, ValidationError):
        raise InputError(f"{directory} holds no model that `simulate train` finished") from None


class Simulation:
    """`clients` are the parties' operators, the initiator's first."""

    def __init__(self, directory: Path, clients: Sequence[Client]) -> None:
        self.directory, self.clients = directory, clients
        self.initiator, *self.participants = clients
        self.names = [client.home.settings.name for client in clients]
        self.load_seconds = 0.0

    def add(self, dataset: str, sources: Sequence[Source]) -> list[Dataset]:
        """Register one file at each party, all at once."""

        def add_one(client: Client, source: Source) -> Dataset:
            try:
                added = client.add_dataset(dataset, source.file, replace=True, **source.options)
            except InputError as error:
                raise InputError(f"{client.home.settings.name}: {error}") from None
            if client is not self.initiator:
                for grant in client.policies(dataset):  # a former run's constraints
                    client.revoke_policy(dataset, grant.partner)
                client.set_policy(dataset, self.names[0], **_PERMISSIVE)
            return added

        started = time.perf_counter()
        pool = ThreadPoolExecutor(len(self.clients))
        try:
            return list(pool.map(add_one, self.clients, sources))
        finally:
            pool.shutdown(wait=False)  # after one failure, stopping the nodes ends the rest
            self.load_seconds += time.perf_counter() - started

    def partners(self, dataset: str) -> dict[str, str]:
        return dict.fromkeys(self.names[1:], dataset)

    def run(
        self, kind: str, dataset: str, parameters: Mapping[str, Any], on_change: Observer | None
    ) -> Job:
        """Run a job between all parties, each on its data set of this name."""
        job = self.initiator.submit(kind, dataset, self.partners(dataset), parameters)
        try:
            return self.initiator.wait(job.id, on_change)
        except VeilboostError as error:
            # A participant keeps its own errors from the initiator, but they are this user's.
            for name, client in zip(self.names[1:], self.participants, strict=True):
                for theirs in client.jobs(limit=1):
                    kept_back = theirs.error and theirs.error not in str(error)
                    if theirs.id == job.id and kept_back and str(error).startswith(f"{name}: "):
                        raise type(error)(f"{name}: {theirs.error}") from None
            raise

    def result(self, job: Job) -> dict[str, Any]:
        """The job's result, with reading the files counted, and each participant's own."""
        seconds = job.result["seconds"]
        loaded = {
            phase: round(seconds[phase] + self.load_seconds, 4) for phase in ("load", "total")
        }
        theirs = {
            name: client.job(job.id).result
            for name, client in zip(self.names[1:], self.participants, strict=True)
        }
        return job.result | {"seconds": seconds | loaded, "participants": theirs}

    def keep(self, sources: Sequence[Source]) -> None:
        """Record that the model is trained, and how its files were read."""
        for client, source in zip(self.clients, sources, strict=True):
            reading = _Reading.model_validate(source.options)
            write_private(client.home.path / _READING, reading.model_dump_json())
        write_private(self.directory / _MANIFEST, _Manifest(parties=self.names).model_dump_json())

    def like_training(self, sources: Sequence[Source]) -> list[Source]:
        """Scoring files, read as the training files were unless they say otherwise."""
        readings = (
            _Reading.model_validate_json((client.home.path / _READING).read_bytes())
            for client in self.clients
        )
        return [
            Source(
                source.file,
                {**reading.model_dump(exclude={"format"}), **source.options, "for_scoring": True},
            )
            for reading, source in zip(readings, sources, strict=True)
        ]


@contextmanager
def simulated(directory: Path, names: Sequence[str]) -> Iterator[Simulation]:
    """Starts a node for each name, the initiator's first, in new homes or those of a former run."""
    homes = [
        _prepare_home(directory / name, name, address, at == 0)
        for at, (name, address) in enumerate(zip(names, free_addresses(len(names)), strict=True))
    ]
    for home in homes[1:]:
        home.trust(homes[0].card, replace=True)
        homes[0].trust(home.card, replace=True)
    with ExitStack() as stack:
        nodes = []
        for home in homes:
            nodes.append(NodeProcess(home))
            stack.callback(nodes[-1].stop)
        for node in nodes:  # so that all stop at once, before any is waited for
            stack.callback(node.process.terminate)
        clients = [stack.enter_context(Client(home.path)) for home in homes]
        for node, client in zip(nodes, clients, strict=True):
            node.await_start()
            if not client.status().serving:
                node.process.wait()
                node.check_alive()
        try:
            yield Simulation(directory, clients)
        except VeilboostError:
            for node in nodes:
                node.check_alive()
            raise


def _prepare_home(path: Path, name: str, address: str, initiator: bool) -> Home:
    role = "initiator" if initiator else "participant"
    # A node that dies is not restarted, so there is nothing to retry for.
    values = {"listen": address, "metrics_listen": "", "retry_seconds": 0}
    settings = NodeSettings.model_validate({"role": role, "name": name, **values})
    if not path.exists():
        home = Home.create(path, settings)
        write_private(path / _READING, _Reading().model_dump_json())
        return home
    if not (path / _READING).is_file() or Home(path).settings.role != role:
        raise InputError(f"{path} exists and is not a simulated {role}; choose another directory")
    if Home(path).is_serving():
        raise InputError(f"another simulation is running in {path.parent}; wait for it")
    write_private(path / "node.toml", settings.to_toml())
    with Client(path) as client:  # what an interrupted run left must not start again
        for job in client.jobs():
            if not job.ended:
                client.cancel(job.id)
    return Home(path)
