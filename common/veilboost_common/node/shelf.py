"""Where a node keeps what jobs produce, such as models, and their checkpoints."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from veilboost_common.errors import InputError, VeilboostError
from veilboost_common.node.records import Model, now
from veilboost_common.node.store import Store

Body = TypeVar("Body", bound=BaseModel)
_LABEL = "name, job, owner, complete, updated, summary"


class Shelf:
    """The products of one kind. Each belongs to the job that made it."""

    def __init__(self, store: Store, kind: str) -> None:
        self._store, self.kind = store, kind

    def put(
        self,
        job: str,
        name: str,
        body: BaseModel,
        summary: dict[str, Any],
        *,
        complete: bool,
        owner: str = "",
    ) -> None:
        """A complete product takes its name from any other, whose checkpoints go too."""
        fields = [name, owner, complete, now(), json.dumps(summary), body.model_dump_json()]
        with self._store.transaction():
            if complete:
                self.delete(name)
            self._store.execute(
                "REPLACE INTO products VALUES (?, ?, ?, ?, ?, ?, ?, ?)", self.kind, job, *fields
            )

    def labels(self) -> list[Model]:
        return self._select("1 ORDER BY name, updated")

    def of_job(self, job: str) -> Model | None:
        return next(iter(self._select("job = ?", job)), None)

    def find(self, name: str) -> Model | None:
        """The complete product of this name, or else its latest checkpoint."""
        return next(iter(self._select("name = ? ORDER BY complete DESC, rowid DESC", name)), None)

    def get(self, name: str) -> Model:
        found = self.find(name)
        if found is None:
            known = ", ".join(sorted({label.name for label in self.labels()})[:20]) or "none"
            raise InputError(f"there is no {self.kind} {name[:100]!r} (stored: {known})")
        return found

    def load(self, job: str, body: type[Body]) -> Body:
        rows = self._store.execute(
            "SELECT body FROM products WHERE kind = ? AND job = ?", self.kind, job
        )
        if not rows:
            raise InputError(f"the {self.kind} of job {job} has been deleted")
        try:
            return body.model_validate_json(rows[0]["body"])
        except ValidationError:
            raise VeilboostError(
                f"the {self.kind} of job {job} is in a format that this Veilboost cannot read"
            ) from None

    def delete(self, name: str) -> None:
        self._store.execute("DELETE FROM products WHERE kind = ? AND name = ?", self.kind, name)

    def _select(self, condition: str, *values: str) -> list[Model]:
        rows = self._store.execute(
            f"SELECT {_LABEL} FROM products WHERE kind = ? AND {condition}", self.kind, *values
        )
        return [Model(**{**row, "summary": json.loads(row["summary"])}) for row in rows]
