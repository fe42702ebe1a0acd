"""The calls that every node offers its operator.

The client calls these same methods directly, with no context, while the node is not serving.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError
from veilboost_common.node.failures import NodeDown
from veilboost_common.node.memory import releasing_memory
from veilboost_common.node.records import Status, plain, to_fields
from veilboost_common.node.shelf import Shelf
from veilboost_common.node.state import Node
from veilboost_common.node.validation import validated
from veilboost_common.wire import operator_pb2 as pb


class Operator(ABC):
    def __init__(self, node: Node) -> None:
        self.node = node

    @abstractmethod
    def check_addition(self, options: DatasetOptions, allow: list[str]) -> None:
        """Refuse a data set that does not suit the role, before it is read."""

    @abstractmethod
    def allow(self, dataset: str, partners: list[str]) -> None: ...

    @abstractmethod
    def allowed(self, dataset: str) -> list[str]: ...

    @abstractmethod
    def interrupt(self, job: str) -> bool:
        """Ask a job to stop as cancelled. False if nothing is working on it."""

    def GetStatus(self, request: pb.GetStatusRequest, context: Any) -> pb.GetStatusResponse:
        settings = self.node.settings
        status = Status(
            name=settings.name,
            role=settings.role,
            version=version("veilboost"),
            serving=self.node.metrics_address is not None,
            listen=settings.listen,
            metrics=self.node.metrics_address or "",
            partners=[card.name for card in self.node.home.partners()],
        )
        return pb.GetStatusResponse(status=to_fields(status))

    def AddDataset(self, request: pb.AddDatasetRequest, context: Any) -> pb.AddDatasetResponse:
        return pb.AddDatasetResponse(dataset=self._add(request, request.source))

    def UploadDataset(
        self, requests: Iterator[pb.UploadDatasetRequest], context: Any
    ) -> pb.UploadDatasetResponse:
        header = pb.AddDatasetRequest()
        with self.node.datasets.upload() as path:
            with path.open("wb") as file:
                for request in requests:
                    header.MergeFrom(request.header)
                    file.write(request.parquet)
                    if request.last:
                        break
                else:
                    raise InputError("the upload ended before a message marked as the last")
            return pb.UploadDatasetResponse(dataset=self._add(header, str(path)))

    def ListDatasets(
        self, request: pb.ListDatasetsRequest, context: Any
    ) -> pb.ListDatasetsResponse:
        return pb.ListDatasetsResponse(datasets=map(self._dataset, self.node.datasets.names()))

    def GetDataset(self, request: pb.GetDatasetRequest, context: Any) -> pb.GetDatasetResponse:
        return pb.GetDatasetResponse(dataset=self._dataset(request.name))

    def RemoveDataset(
        self, request: pb.RemoveDatasetRequest, context: Any
    ) -> pb.RemoveDatasetResponse:
        self.node.datasets.remove(request.name)
        return pb.RemoveDatasetResponse()

    def ListJobs(self, request: pb.ListJobsRequest, context: Any) -> pb.ListJobsResponse:
        return pb.ListJobsResponse(jobs=map(to_fields, self.node.jobs.newest(request.limit)))

    def GetJob(self, request: pb.GetJobRequest, context: Any) -> pb.GetJobResponse:
        return pb.GetJobResponse(job=to_fields(self.node.jobs.get(request.id)))

    def WatchJob(self, request: pb.WatchJobRequest, context: Any) -> Iterator[pb.WatchJobResponse]:
        for job in self.node.jobs.watch(request.id, context.is_active if context else lambda: True):
            if not (context or job.ended):
                raise NodeDown(f"job {job.id} goes on when the node is serving again")
            yield pb.WatchJobResponse(job=to_fields(job))

    def CancelJob(self, request: pb.CancelJobRequest, context: Any) -> pb.CancelJobResponse:
        jobs = self.node.jobs
        if self.interrupt(request.id):
            *_, job = jobs.watch(request.id, context.is_active)
        elif not (job := jobs.get(request.id)).ended:
            job = jobs.update(job.id, state="cancelled", error="cancelled", exit_status=1)
        return pb.CancelJobResponse(job=to_fields(job))

    def ListModels(self, request: pb.ListModelsRequest, context: Any) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(models=map(to_fields, self.node.models.labels()))

    def GetModel(self, request: pb.GetModelRequest, context: Any) -> pb.GetModelResponse:
        return pb.GetModelResponse(model=to_fields(self.node.models.get(request.name)))

    def DeleteModel(self, request: pb.DeleteModelRequest, context: Any) -> pb.DeleteModelResponse:
        self._delete(self.node.models, request.name)
        return pb.DeleteModelResponse()

    def ListSelections(
        self, request: pb.ListSelectionsRequest, context: Any
    ) -> pb.ListSelectionsResponse:
        return pb.ListSelectionsResponse(selections=map(to_fields, self.node.selections.labels()))

    def GetSelection(
        self, request: pb.GetSelectionRequest, context: Any
    ) -> pb.GetSelectionResponse:
        return pb.GetSelectionResponse(selection=to_fields(self.node.selections.get(request.name)))

    def DeleteSelection(
        self, request: pb.DeleteSelectionRequest, context: Any
    ) -> pb.DeleteSelectionResponse:
        self._delete(self.node.selections, request.name)
        return pb.DeleteSelectionResponse()

    def ListDisclosures(
        self, request: pb.ListDisclosuresRequest, context: Any
    ) -> pb.ListDisclosuresResponse:
        entries = self.node.ledger.entries(request.job, request.partner, request.dataset)
        return pb.ListDisclosuresResponse(disclosures=map(to_fields, entries))

    def _delete(self, shelf: Shelf, name: str) -> None:
        with self.node.store.transaction():
            shelf.get(name)
            self.node.check_unused(shelf.kind, name)
            shelf.delete(name)

    @releasing_memory()
    def _add(self, request: pb.AddDatasetRequest, source: str) -> Any:
        if not source:
            raise InputError("a data set needs a source")
        options, allow = validated(DatasetOptions, plain(request.options)), list(request.allow)
        self.check_addition(options, allow)
        self.node.datasets.add(
            request.name,
            source,
            options,
            replace=request.replace,
            with_it=lambda: self.allow(request.name, allow),
        )
        return self._dataset(request.name)

    def _dataset(self, name: str) -> Any:
        return to_fields(self.node.datasets.get(name)) | {"allowed": self.allowed(name)}
