"""Where a node keeps what jobs produce, such as models, and their checkpoints."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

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
        growing: str = "",
    ) -> None:
        """A complete product takes its name from any other, whose checkpoints go too.

        `growing` names a list in `body` that has changed only at its end since the last put. Its
        items are stored apart, so that the thousandth checkpoint costs no more than the first.
        """
        store, key = self._store, (self.kind, job)
        head = body.model_dump_json(exclude={growing})
        items = getattr(body, growing) if growing else []
        with store.transaction():
            if complete:
                self.delete(name)
            store.execute(
                "INSERT INTO products VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
                "(complete, updated, summary, body) = "
                "(excluded.complete, excluded.updated, excluded.summary, excluded.body)",
                *key,
                *(name, owner, complete, now(), json.dumps(summary), head, growing),
            )
            where = "FROM pieces WHERE kind = ? AND job = ?"
            store.execute(f"DELETE {where} AND position >= ?", *key, len(items) - 1)
            ((stored,),) = store.execute(f"SELECT ifnull(max(position) + 1, 0) {where}", *key)
            for position in range(stored, len(items)):
                piece = to_json(items[position]).decode()
                store.execute("INSERT INTO pieces VALUES (?, ?, ?, ?)", *key, position, piece)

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
        store, key, where = self._store, (self.kind, job), "WHERE kind = ? AND job = ?"
        with store.transaction():
            rows = store.execute(f"SELECT body, growing FROM products {where}", *key)
            pieces = store.execute(f"SELECT piece FROM pieces {where} ORDER BY position", *key)
        if not rows:
            raise InputError(f"the {self.kind} of job {job} has been deleted")
        ((text, growing),) = rows
        if growing:
            text = f'{text[:-1]},"{growing}":[{",".join(piece for (piece,) in pieces)}]}}'
        try:
            return body.model_validate_json(text)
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
