"""The Python client: one method for each call that a node offers its operator."""

import io
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

from google.protobuf.struct_pb2 import Struct

from veilboost.connection import Connection
from veilboost.spellings import ABSENT, respelt
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError, VeilboostError
from veilboost_common.node.failures import NodeDown, from_exit_status
from veilboost_common.node.home import Home
from veilboost_common.node.records import (
    Dataset,
    Disclosure,
    Grant,
    Job,
    Model,
    Report,
    Score,
    Status,
    from_message,
    to_fields,
)
from veilboost_common.node.transport import PIECE_BYTES
from veilboost_common.node.validation import validated
from veilboost_common.screening_options import ScreenOptions
from veilboost_common.training_options import TrainOptions
from veilboost_common.wire import operator_pb2 as pb
from veilboost_initiator.score_options import ScoreOptions

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    Frame: TypeAlias = pl.DataFrame | pd.DataFrame

Partners = Mapping[str, str]  # a partner's name, and the name of its data set
Observer = Callable[[Job], None]
T = TypeVar("T")

# A script may start a node and submit to it in the next line.
_LAUNCH_SECONDS = 5.0
_PAUSE_SECONDS = 0.1


class Client:
    """Operates the node in `home`, as its operator.

    Only running a job needs the node to be serving. From another machine, give `address` and a
    copy of node.toml, keys/node.crt and keys/operator.*.

    Failures are VeilboostErrors: InputError, PolicyRefusal and PartnerUnreachable for the command
    line's exit statuses 2, 3 and 4.
    """

    def __init__(self, home: str | os.PathLike[str], address: str | None = None) -> None:
        self.home = Home(Path(home))
        self._connection = Connection(self.home, address)
        self._call = self._connection.call

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def status(self) -> Status:
        return from_message(Status, self._call("GetStatus", pb.GetStatusRequest()).status)

    def add_dataset(
        self,
        name: str,
        source: "str | os.PathLike[str] | Frame",
        *,
        id: str | Sequence[str],
        allow: str | Sequence[str] = (),
        replace: bool = False,
        **options: Any,
    ) -> Dataset:
        """Register a fixed snapshot of a data frame, or of a file or database that the node can
        read. `options` are those of `dataset add`, such as label="defaulted"."""
        checked = validated(DatasetOptions, {"id": _listed(id), **options})
        request = pb.AddDatasetRequest(
            name=name, options=to_fields(checked), allow=_listed(allow), replace=replace
        )
        if isinstance(source, str | os.PathLike):
            is_url = "://" in str(source)
            request.source = str(source if is_url else Path(source).expanduser().absolute())
            return from_message(Dataset, self._call("AddDataset", request).dataset)
        return from_message(Dataset, self._call("UploadDataset", _upload(request, source)).dataset)

    def datasets(self) -> list[Dataset]:
        response = self._call("ListDatasets", pb.ListDatasetsRequest())
        return [from_message(Dataset, dataset) for dataset in response.datasets]

    def dataset(self, name: str) -> Dataset:
        response = self._call("GetDataset", pb.GetDatasetRequest(name=name))
        return from_message(Dataset, response.dataset)

    def remove_dataset(self, name: str) -> None:
        self._call("RemoveDataset", pb.RemoveDatasetRequest(name=name))

    def align(
        self, dataset: str, partners: Partners, *, on_change: Observer | None = None
    ) -> "pl.DataFrame":
        """The ids that all parties hold, in the data set's order."""
        job = self.submit("align", dataset, partners, {"export": True})
        return self.output(self.wait(job.id, on_change).id)

    def screen(
        self,
        dataset: str,
        partners: Partners | None = None,
        *,
        selection: str,
        replace: bool = False,
        on_change: Observer | None = None,
        **options: Any,
    ) -> Job:
        """Screen to the end, and return the job with its `result`. `options` are those of
        `veilboost screen`, such as method="iv". ranking() has the whole table."""
        checked = to_fields(validated(ScreenOptions, options))
        parameters = {"selection": selection, "options": checked, "replace": replace}
        return self.wait(self.submit("screen", dataset, partners, parameters).id, on_change)

    def train(
        self,
        dataset: str,
        partners: Partners | None = None,
        *,
        model: str,
        selection: str | None = None,
        validation: str | None = None,
        validation_with: Partners | None = None,
        baseline: bool | None = None,
        replace: bool = False,
        on_change: Observer | None = None,
        **options: Any,
    ) -> Job:
        """Train to the end, and return the job with its `result`. `options` are those of
        `veilboost train`, such as trees=50, under its names or XGBoost's."""
        parameters = {
            "model": model,
            "options": to_fields(_train_options(options)),
            "selection": selection,
            "validation": validation,
            "validation_with": dict(validation_with or {}),
            "baseline": baseline,
            "replace": replace,
        }
        return self.wait(self.submit("train", dataset, partners, parameters).id, on_change)

    def predict(
        self,
        model: str,
        rows: "str | Frame",
        partners: Partners | None = None,
        *,
        on_change: Observer | None = None,
        **options: Any,
    ) -> "pl.DataFrame":
        """Score a registered data set, or a data frame with the model's id and columns. A frame
        is read with `options`, which are those of add_dataset(). Those of `veilboost predict`,
        such as reasons=3, add columns."""
        added = {name: options.pop(name) for name in ScoreOptions.model_fields if name in options}
        parameters = {"model": model, "options": to_fields(validated(ScoreOptions, added))}
        if isinstance(rows, str):
            if options:
                raise InputError(f"{rows} is already read, so it takes no {', '.join(options)}")
            job = self.submit("predict", rows, partners, parameters)
            return self.output(self.wait(job.id, on_change).id)
        name = f"scoring-{secrets.token_hex(8)}"
        summary = self.model(model).summary
        defaults = {"id": summary["id"], "missing": summary.get("missing", []), "for_scoring": True}
        self.add_dataset(name, rows, **defaults | options)
        try:
            return self.predict(model, name, partners, on_change=on_change, **added)
        finally:
            with suppress(VeilboostError):  # an interrupted wait leaves its job running on it
                self.remove_dataset(name)

    def score(
        self,
        model: str,
        id: str | int | Sequence[str | int],
        values: Mapping[str, object],
        partners: Partners | None = None,
        **options: Any,
    ) -> Score:
        """Score one id at once, from this node's own `values` for it. `options` are those of
        `veilboost score`, such as reasons=3. Several threads may share the client."""
        parts = id if isinstance(id, Sequence) and not isinstance(id, str) else [id]
        # As text, a date, a long integer or a narrow float reads as it would from a file.
        cells = {n: v if v is None or isinstance(v, float) else str(v) for n, v in values.items()}
        request = pb.ScoreRequest(
            model=model,
            id=["" if part is None else str(part) for part in parts],
            partners=_partners(partners),
            values=_struct(cells),
            options=_struct(options),
        )
        return from_message(Score, self._call("Score", request))

    def report(
        self,
        model: str,
        *,
        test: str | None = None,
        partners: Partners | None = None,
        on_change: Observer | None = None,
    ) -> Report:
        """The model's page and its main figures. With `test`, a labelled data set, the model is
        first judged on that, and later reports keep to the latest test."""
        if test:
            job = self.submit("predict", test, partners, {"model": model, "test": True})
            self.wait(job.id, on_change)
        elif partners:
            raise InputError("--with needs --test: a report alone involves no partner")
        return from_message(Report, self._call("GetReport", pb.GetReportRequest(model=model)))

    def submit(
        self,
        kind: str,
        dataset: str,
        partners: Partners | None = None,
        parameters: Mapping[str, Any] | None = None,
        *,
        request_id: str | None = None,
    ) -> Job:
        """Queue a job and return at once. Repeating a `request_id` returns the same job."""
        request = pb.SubmitJobRequest(
            kind=kind,
            dataset=dataset,
            partners=_partners(partners),
            parameters=_struct(parameters or {}),
            # With an id, a request whose answer was lost can safely be sent again.
            request_id=request_id or secrets.token_hex(16),
        )
        response = _patiently(partial(self._call, "SubmitJob", request), _LAUNCH_SECONDS)
        return from_message(Job, response.job)

    def watch(self, id: str) -> Iterator[Job]:
        """The job now and as it changes, until it ends. Outlasts a restart of the node."""
        heard = time.monotonic()
        patience = _LAUNCH_SECONDS
        while True:
            connected = False
            try:
                for response in self._connection.stream("WatchJob", pb.WatchJobRequest(id=id)):
                    connected, job = True, from_message(Job, response.job)
                    yield job
                    if job.ended:
                        return
            except NodeDown:
                if not connected and time.monotonic() - heard > patience:
                    raise
            if connected:
                heard, patience = time.monotonic(), self.home.settings.retry_seconds
            time.sleep(_PAUSE_SECONDS)

    def wait(self, id: str, on_change: Observer | None = None) -> Job:
        """The job once it is done. Raises its error if it fails or is cancelled."""
        for job in self.watch(id):
            if on_change:
                on_change(job)
        if job.state != "done":
            raise from_exit_status(job.exit_status, job.error)
        return job

    def output(self, id: str) -> "pl.DataFrame":
        """The scores or ids that a finished job produced."""
        return self._table("ReadOutput", pb.ReadOutputRequest(id=id))

    def jobs(self, limit: int = 0) -> list[Job]:
        """Newest first. A limit of zero means all."""
        response = self._call("ListJobs", pb.ListJobsRequest(limit=limit))
        return [from_message(Job, job) for job in response.jobs]

    def job(self, id: str) -> Job:
        return from_message(Job, self._call("GetJob", pb.GetJobRequest(id=id)).job)

    def cancel(self, id: str) -> Job:
        return from_message(Job, self._call("CancelJob", pb.CancelJobRequest(id=id)).job)

    def resume(self, id: str) -> Job:
        """Queue a failed or cancelled job again, from its last checkpoint, and return at once."""
        call = partial(self._call, "ResumeJob", pb.ResumeJobRequest(id=id))
        return from_message(Job, _patiently(call, _LAUNCH_SECONDS).job)

    def models(self) -> list[Model]:
        response = self._call("ListModels", pb.ListModelsRequest())
        return [from_message(Model, model) for model in response.models]

    def model(self, name: str) -> Model:
        return from_message(Model, self._call("GetModel", pb.GetModelRequest(name=name)).model)

    def print_tree(self, model: str, tree: int = 0) -> str:
        return str(self._call("PrintTree", pb.PrintTreeRequest(model=model, tree=tree)).text)

    def export_share(self, model: str) -> str:
        """This node's whole share, as JSON for `veilboost export --merge`. The ledger shows it."""
        return str(self._call("ExportShare", pb.ExportShareRequest(model=model)).json)

    def delete_model(self, name: str) -> None:
        self._call("DeleteModel", pb.DeleteModelRequest(name=name))

    def selections(self) -> list[Model]:
        response = self._call("ListSelections", pb.ListSelectionsRequest())
        return [from_message(Model, selection) for selection in response.selections]

    def selection(self, name: str) -> Model:
        response = self._call("GetSelection", pb.GetSelectionRequest(name=name))
        return from_message(Model, response.selection)

    def ranking(self, selection: str) -> "pl.DataFrame":
        """The features that a selection was made from, best first."""
        return self._table("ReadRanking", pb.ReadRankingRequest(selection=selection))

    def delete_selection(self, name: str) -> None:
        self._call("DeleteSelection", pb.DeleteSelectionRequest(name=name))

    def audit(self, *, job: str = "", partner: str = "", dataset: str = "") -> list[Disclosure]:
        """The ledger, oldest first."""
        request = pb.ListDisclosuresRequest(job=job, partner=partner, dataset=dataset)
        response = self._call("ListDisclosures", request)
        return [from_message(Disclosure, entry) for entry in response.disclosures]

    def policies(self, dataset: str = "", partner: str = "") -> list[Grant]:
        request = pb.ListPoliciesRequest(dataset=dataset, partner=partner)
        return [from_message(Grant, grant) for grant in self._call("ListPolicies", request).grants]

    def set_policy(self, dataset: str, partner: str, **changes: Any) -> Grant:
        """Allow the partner the data set. `changes` are those of `policy set`."""
        request = pb.SetPolicyRequest(dataset=dataset, partner=partner, changes=_struct(changes))
        return from_message(Grant, self._call("SetPolicy", request).grant)

    def revoke_policy(self, dataset: str, partner: str) -> None:
        self._call("RevokePolicy", pb.RevokePolicyRequest(dataset=dataset, partner=partner))

    def _table(self, method: str, request: Any) -> "pl.DataFrame":
        import polars as pl

        pieces = self._connection.stream(method, request)
        return pl.read_parquet(b"".join(piece.parquet for piece in pieces))


def _train_options(given: Mapping[str, Any]) -> TrainOptions:
    options: dict[str, Any] = {}
    for name, value in given.items():
        if name in ABSENT:
            raise InputError(f"training has no option {name}. {ABSENT[name]}")
        if respelt(name) in options:
            raise InputError(f"{respelt(name)} is given twice, under two names")
        options[respelt(name)] = respelt(str(value)) if name == "objective" and value else value
    return validated(TrainOptions, options)


def _struct(values: Mapping[str, Any]) -> Struct:
    struct = Struct()
    struct.update(values)
    return struct


def _partners(partners: Partners | None) -> list[pb.Partner]:
    return [pb.Partner(name=name, dataset=dataset) for name, dataset in (partners or {}).items()]


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _upload(header: pb.AddDatasetRequest, frame: "Frame") -> Iterator[pb.UploadDatasetRequest]:
    import polars as pl

    # Converted here and not in a generator, whose errors gRPC would swallow.
    file = io.BytesIO()
    if isinstance(frame, pl.DataFrame):
        frame.write_parquet(file)
    else:
        # A named index holds data, often the id. An unnamed one only numbers the rows.
        named = [name for name in frame.index.names if name and name not in frame.columns]
        try:
            frame.reset_index(named).to_parquet(file, index=False)
        except (ValueError, TypeError) as error:
            raise InputError(f"the data frame cannot be stored: {error.args[-1]}") from None
    file.seek(0)

    def requests() -> Iterator[pb.UploadDatasetRequest]:
        yield pb.UploadDatasetRequest(header=header)
        for piece in iter(partial(file.read, PIECE_BYTES), b""):
            yield pb.UploadDatasetRequest(parquet=piece)
        yield pb.UploadDatasetRequest(last=True)

    return requests()


def _patiently(call: Callable[[], T], seconds: float) -> T:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except NodeDown:
            if time.monotonic() > deadline:
                raise
        time.sleep(_PAUSE_SECONDS)
