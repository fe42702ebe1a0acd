"""What a kind of job is given to work with: its data, its partners, and ways to report."""

import io
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import polars as pl
from google.protobuf.message import Message

from veilboost_common.arrays import Integers
from veilboost_common.data.runner import IN_PROCESS, Runner
from veilboost_common.datasets.limits import MAX_COLUMNS, MAX_ROWS
from veilboost_common.datasets.snapshot import Snapshot
from veilboost_common.errors import InputError, PolicyRefusal, ProtocolError, VeilboostError
from veilboost_common.node import ledger
from veilboost_common.node.files import replacing
from veilboost_common.node.meter import Meter
from veilboost_common.node.names import in_words
from veilboost_common.node.records import Job
from veilboost_common.node.state import Node
from veilboost_common.node.streams import PROTOCOL_VERSION, DialledChannel
from veilboost_common.protocols.alignment import align_initiator
from veilboost_common.wire.session_pb2 import Acceptance, Clearance, Closing, Opening, Pairing
from veilboost_initiator.node.operator import output_path
from veilboost_initiator.node.parameters import Parameters

P = TypeVar("P", bound=Parameters)


@dataclass(frozen=True)
class Plan:
    """What a job needs and makes, known when it is submitted."""

    # This node's data sets beyond the job's own.
    datasets: Sequence[str] = ()
    # Other resources that must stay while the job is unfinished; see state.resource.
    uses: Sequence[str] = ()
    # The kind and name of what it will put on a shelf. Only one job at a time may make it.
    product: tuple[str, str] | None = None
    replace: bool = False
    # The most features that it holds in memory at once.
    features: int = MAX_COLUMNS


@dataclass(frozen=True)
class Kind(Generic[P]):
    parameters: type[P]
    # Raises InputError for whatever is sure to fail, so that such a job is never queued.
    plan: Callable[[Node, Job, P], Plan]
    # One attempt, whose return value is the job's result. It is called again after a lost
    # connection, a restart or `jobs resume`.
    run: Callable[["Run", P], dict[str, Any]]


@dataclass
class Link:
    """The session with one partner."""

    name: str
    channel: DialledChannel
    # The partner's number of ids in each pairing.
    sizes: list[int] = field(default_factory=list)
    # The ledger's subjects that it has chosen to disclose beyond what the job needs.
    releases: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Pair:
    """One of this node's data sets, and each partner's data set for the same people."""

    own: str
    theirs: Sequence[str]


class Run:
    """Lives from when a job leaves the queue until it ends or the node stops."""

    def __init__(self, node: Node, job: Job) -> None:
        self.node, self.job = node, job
        self.meter = Meter()
        self.runner: Runner = IN_PROCESS  # each attempt sets its own
        self.links: list[Link] = []
        self.interruption: VeilboostError | None = None
        self.interrupted = threading.Event()
        # The furthest that any attempt has counted, by which the queue tells progress.
        self.furthest = 0
        self._pairs: Sequence[Pair] = ()

    def dataset(self, name: str | None = None) -> Snapshot:
        """By default the job's own."""
        return self.node.datasets.open(name or self.job.dataset)

    def step(self, text: str, done: int = 0, total: int = 0) -> None:
        """Report progress. This is also where a job without partners notices a cancellation."""
        if self.interruption:
            raise self.interruption
        self.furthest = max(self.furthest, done)
        self.node.jobs.progress(self.job.id, text, done, total)

    def connect(
        self,
        terms: Callable[[str], Message] | None = None,
        *,
        also: Sequence[Pair] = (),
        resuming: bool = False,
    ) -> None:
        """Open a session with every partner, sending it terms(its name), and wait until all
        accept. A job that is `resuming` from a checkpoint needs their data sets unchanged."""
        job, jobs = self.job, self.node.jobs
        self._pairs = [Pair(job.dataset, [partner.dataset for partner in job.partners]), *also]
        sizes = [self.dataset(pair.own).rows for pair in self._pairs]
        snapshots = jobs.memo(job.id).get("partner_snapshots", {}) if resuming else {}
        for at, partner in enumerate(job.partners):
            channel = DialledChannel(self.node.home, self.node.home.partner(partner.name))
            self.links.append(Link(partner.name, channel))
            self.meter.channels.append(channel)
            self.step("connecting")
            opening = Opening(
                protocol_version=PROTOCOL_VERSION,
                job=job.id,
                operation=job.kind,
                snapshots=snapshots.get(partner.name),
                pairings=[
                    Pairing(dataset=pair.theirs[at], ids=size)
                    for pair, size in zip(self._pairs, sizes, strict=True)
                ],
            )
            channel.send(opening)
            if terms:
                channel.send(terms(partner.name))
        snapshots = {link.name: self._await_acceptance(link) for link in self.links}
        jobs.remember(job.id, reached=True, partner_snapshots=snapshots)
        jobs.update(job.id, state="running", error="")

    def align(self, pairing: int = 0, *, may_be_none: bool = False) -> Integers:
        """The rows of this node's data set that all parties hold, in their shared order."""
        self.meter.begin("align")
        self.step("matching ids")
        own = self._pairs[pairing].own
        sizes = [link.sizes[pairing] for link in self.links]
        ids = self.dataset(own).ids()
        if not self.links:
            return ids.arg_sort().cast(pl.Int64).to_numpy(writable=True)
        rows = align_initiator(self.channels, ids, sizes)
        with self.node.store.transaction():
            for link in self.links:
                self.enter(link, ledger.SHARED_IDS, own=own)
                self.enter(link, ledger.COMMON_IDS, rows=len(rows), own=own)
        if not (len(rows) or may_be_none):
            names = in_words(link.name for link in self.links)
            raise InputError(
                f"the data set {own} has no ids in common with {names}; compare how the "
                "parties write their ids, such as prefixes, leading zeros and case"
            )
        for link in self.links:
            link.channel.receive(Clearance)
        return rows

    @property
    def channels(self) -> list[DialledChannel]:
        return [link.channel for link in self.links]

    def enter(
        self, link: Link, *subjects: ledger.Subject, rows: int = 0, amount: int = 0, own: str = ""
    ) -> None:
        """Write to the ledger, under the job's data set unless `own` names another."""
        job, dataset = self.job, own or self.job.dataset
        population = self.node.datasets.population(dataset)
        account = ledger.Account(
            job.id, job.kind, dataset, population, self.node.settings.name, link.name
        )
        self.node.ledger.enter(account, *subjects, rows=rows, amount=amount)

    def finish(self) -> None:
        """Wait until every partner has stored its part. Call it before storing a final product."""
        for link in self.links:
            link.channel.receive(Closing)
        self.disconnect()

    def keep_output(self, table: pl.DataFrame) -> None:
        # By way of memory, since Polars reports a full disk as a fault in the Parquet format.
        table.write_parquet(parquet := io.BytesIO())
        with replacing(output_path(self.node, self.job.id)) as path:
            path.write_bytes(parquet.getbuffer())

    def interrupt(self, reason: VeilboostError) -> None:
        """From any thread."""
        self.interruption = self.interruption or reason
        self.interrupted.set()
        for channel in self.channels:
            channel.interrupt(reason)

    def disconnect(self) -> None:
        links, self.links = self.links, []
        for link in links:
            link.channel.close()
        self.meter.drop_channels()

    def _await_acceptance(self, link: Link) -> list[str]:
        try:
            acceptance = link.channel.receive(Acceptance)
        except PolicyRefusal:
            self.enter(link, ledger.INITIATOR_SIZE)
            raise
        sizes = link.sizes = list(acceptance.ids)
        if len(sizes) != len(self._pairs) or not all(0 < size <= MAX_ROWS for size in sizes):
            raise ProtocolError(f"{link.name} announced a number of ids that cannot be")
        link.releases = list(acceptance.releases)
        with self.node.store.transaction():
            for pair in self._pairs:
                self.enter(link, ledger.INITIATOR_SIZE, ledger.PARTICIPANT_SIZE, own=pair.own)
        return list(acceptance.snapshots)
