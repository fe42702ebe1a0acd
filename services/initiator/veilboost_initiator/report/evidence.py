"""What is kept beside a model for its report: margins that training and tests knew anyway."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from veilboost_common.arrays import Flags, Floats, Integers
from veilboost_common.errors import VeilboostError
from veilboost_common.node.files import private_directory, replacing, write_private
from veilboost_common.node.state import Node
from veilboost_initiator.model import Model

Use = Literal["training", "validation", "test"]
_BASELINE = "baseline.json"


class Origin(BaseModel):
    version: Literal[1] = 1
    use: Use
    dataset: str
    snapshot: str  # its token, which changes when the data set is replaced
    label: str
    features: list[str] = []  # this node's, for training the baseline later
    repeats: int = 0  # training rows that were in it too, and are left out
    known_ids: int | None = 0  # other rows with a training row's id. None could not be checked.


@dataclass(frozen=True)
class Sample:
    """Labelled rows, with the margins of the model and of the initiator-only baseline."""

    origin: Origin
    rows: Integers  # in the snapshot
    labels: Floats
    weights: Floats
    held_out: Flags
    margins: Floats
    baseline: Floats | None = None

    def where(self, chosen: Flags) -> "Sample":
        arrays = {name: array[..., chosen] for name, array in self.arrays().items()}
        return replace(self, **arrays)

    def arrays(self) -> dict:
        return {name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)}


class Evidence:
    """One model's, in a directory of its own."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def save(self, sample: Sample) -> None:
        path = private_directory(self._directory) / f"{sample.origin.use}.npz"
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, origin=sample.origin.model_dump_json().encode(), **sample.arrays())

    def load(self, use: Use) -> Sample | None:
        try:
            with np.load(self._directory / f"{use}.npz") as stored:
                origin = Origin.model_validate_json(stored["origin"].item())
                return Sample(origin, **{name: stored[name] for name in stored if name != "origin"})
        except FileNotFoundError:
            return None
        except ValidationError:
            raise VeilboostError(
                f"{self._directory} is in a format that this Veilboost cannot read"
            ) from None

    def best_sample(self) -> Sample | None:
        """The latest test, or else validation rows, or else the training rows."""
        sample = self.load("test") or self.load("validation") or self.load("training")
        return sample.where(sample.held_out) if sample and sample.held_out.any() else sample

    def save_baseline(self, baseline: Model) -> None:
        write_private(private_directory(self._directory) / _BASELINE, baseline.model_dump_json())

    def baseline(self) -> Model | None:
        path = self._directory / _BASELINE
        return Model.model_validate_json(path.read_bytes()) if path.exists() else None


def evidence_of(node: Node, job: str) -> Evidence:
    return Evidence(node.home.directory("evidence") / job)


def sweep_evidence(node: Node) -> None:
    """Delete that of deleted and replaced models."""
    for path in node.home.directory("evidence").iterdir():
        if node.models.of_job(path.name) is None:
            shutil.rmtree(path, ignore_errors=True)
