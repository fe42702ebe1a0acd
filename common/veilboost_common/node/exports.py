"""Hands a node's share of a model to its operator, who may pass it to anyone."""

import json

from pydantic import BaseModel

from veilboost_common.errors import InputError
from veilboost_common.node import ledger
from veilboost_common.node.state import Node

_RECIPIENT = "(exported file)"  # no party can have this name


def export_share(node: Node, name: str, body: BaseModel) -> str:
    """`body` is what the node stores for the model `name`. Returns the text of the file."""
    label, own, role = node.models.get(name), node.settings.name, node.settings.role
    if not label.complete:
        raise InputError(f"the model {name} is not finished; see `veilboost jobs show {label.job}`")
    parties = (own, _RECIPIENT) if role == "initiator" else (_RECIPIENT, own)
    account = ledger.Account(label.job, "export", label.summary["dataset"], "", *parties)
    subject = ledger.Subject("model_share", role, "Its whole share of the model")
    node.ledger.enter(account, subject, rows=label.summary["rows"], amount=1)
    part = {"model" if role == "initiator" else "share": body.model_dump(mode="json")}
    return json.dumps({"format": "veilboost-share", "version": 1, "party": own, **part})
