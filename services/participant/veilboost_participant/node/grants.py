"""The stored policies. A partner with none for a data set may not use it."""

from collections.abc import Mapping
from typing import Any

from veilboost_common.errors import InputError
from veilboost_common.node import ledger
from veilboost_common.node.names import check_name
from veilboost_common.node.records import Grant
from veilboost_common.node.state import Node
from veilboost_common.node.validation import validated
from veilboost_participant.node.policy import Policy


class Grants:
    def __init__(self, node: Node) -> None:
        self._node, self._store = node, node.store

    def policy(self, dataset: str, partner: str) -> Policy | None:
        rows = self._store.execute(
            "SELECT policy FROM policies WHERE dataset = ? AND partner = ?", dataset, partner
        )
        return Policy.model_validate_json(rows[0]["policy"]) if rows else None

    def matching(self, dataset: str = "", partner: str = "") -> list[Grant]:
        rows = self._store.execute(
            "SELECT * FROM policies WHERE ? IN ('', dataset) AND ? IN ('', partner) ORDER BY 1, 2",
            dataset,
            partner,
        )
        return [
            Grant(
                dataset=row["dataset"],
                partner=row["partner"],
                policy=Policy.model_validate_json(row["policy"]).model_dump(),
                spent=self.spent(row["dataset"], row["partner"]),
            )
            for row in rows
        ]

    def spent(self, dataset: str, partner: str) -> dict[str, float]:
        """By the name of the setting that limits it."""
        book, scope = self._node.ledger, (partner, dataset, self._node.datasets.population(dataset))
        return {
            "open_budget": book.sums_per_row(ledger.OPENED_SUMS, *scope),
            "screening_budget": book.sums_per_row(ledger.SCREENING_SUMS, *scope),
            "max_rows_scored_per_day": book.amount_in_a_day(ledger.SCORED_ROWS, *scope),
        }

    def set(self, dataset: str, partner: str, changes: Mapping[str, Any]) -> None:
        check_name(partner, "a partner")
        with self._store.transaction():
            self._node.datasets.token(dataset)
            before = self.policy(dataset, partner) or validated(Policy, {})
            policy = validated(Policy, before.model_dump() | dict(changes))
            if "monotone" in changes:
                signs = before.monotone | self._resolve(dataset, policy.monotone, before.monotone)
                kept = {column: sign for column, sign in signs.items() if sign}
                policy = policy.model_copy(update={"monotone": kept})
            self._store.execute(
                "REPLACE INTO policies VALUES (?, ?, ?)", dataset, partner, policy.model_dump_json()
            )

    def revoke(self, dataset: str, partner: str) -> None:
        if not self._store.execute(
            "DELETE FROM policies WHERE dataset = ? AND partner = ? RETURNING 1", dataset, partner
        ):
            raise InputError(f"{partner[:100]!r} is not allowed a data set {dataset[:100]!r}")

    def _resolve(
        self, dataset: str, signs: Mapping[str, Any], before: Mapping[str, Any]
    ) -> dict[str, Any]:
        snapshot = self._node.datasets.open(dataset)
        resolved = {}
        for given, sign in signs.items():
            # A constraint can be lifted even if a replacement has dropped its column.
            column = given if given in before and not sign else snapshot.resolve(given)
            if sign and snapshot.features.get(column) not in ("number", "date"):
                raise InputError(f"--monotone needs a feature of numbers or dates, not {column!r}")
            resolved[column] = sign
        return resolved
