"""Exported shares of a model, and their merging into one that XGBoost loads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from veilboost_common.errors import InputError
from veilboost_initiator.model import Model
from veilboost_initiator.xgboost_format import Owner, to_xgboost
from veilboost_participant.share import Share


class ExportedShare(BaseModel):
    """What `Client.export_share` returns. An initiator's has `model`, a participant's `share`."""

    format: Literal["veilboost-share"]
    version: Literal[1]
    party: str
    model: Model | None = None
    share: Share | None = None


def read_share(path: Path) -> ExportedShare:
    try:
        return ExportedShare.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError:
        raise InputError(f"{path} is not a share that `veilboost export` wrote") from None


def merge_shares(exported: Sequence[ExportedShare]) -> dict[str, Any]:
    """XGBoost's JSON model, from every owner's share in any order."""
    leaders = [(one.party, one.model) for one in exported if one.model]
    if len(leaders) != 1:
        raise InputError(f"merging needs the share of one initiator, and has {len(leaders)}")
    ((initiator, model),) = leaders
    shares: dict[str, Share] = {}
    for party, share in ((one.party, one.share) for one in exported if one.share):
        if share.run != model.run:
            raise InputError(
                f"the shares come from different training runs: {initiator}'s from job "
                f"{model.run}, and {party}'s from job {share.run}"
            )
        if party in shares or party not in model.partners:
            raise InputError(f"{party}'s share is given twice, or is not one of this model's")
        shares[party] = share
    if absent := [party for party in model.partners if party not in shares]:
        raise InputError(
            f"the share of {', '.join(absent)} is missing. Its operator can export it with "
            f"`veilboost export {model.run} --output FILE`; then add --merge FILE."
        )
    owners = [Owner(initiator, model.features, [tree.own_rules() for tree in model.trees])]
    owners += [Owner(name, shares[name].features, shares[name].trees) for name in model.partners]
    for place, owner in enumerate(owners):
        owned = [{n.number for n in tree.nodes if n.owner == place} for tree in model.trees]
        used = {rule.feature for rules in owner.trees for rule in rules.values()}
        if owned != [set(rules) for rules in owner.trees] or not used <= set(owner.features):
            raise InputError(f"{owner.name}'s share does not fit the model's trees: it is damaged")
    return to_xgboost(model, owners)
