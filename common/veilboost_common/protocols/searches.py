"""The split searches by name, and the widths that either can take."""

from typing import NamedTuple

from veilboost_common.data.candidates import MAX_CANDIDATES, Layout
from veilboost_common.errors import InputError
from veilboost_common.protocols.open_search import OpenAnswerer, OpenAsker
from veilboost_common.protocols.sealed_search import SealedAnswerer, SealedAsker
from veilboost_common.training_options import MAX_PARTNER_FEATURES
from veilboost_common.wire.training_pb2 import TrainingPlan


class Search(NamedTuple):
    asker: type[SealedAsker | OpenAsker]
    answerer: type[SealedAnswerer | OpenAnswerer]


SEARCHES = {"sealed": Search(SealedAsker, SealedAnswerer), "open": Search(OpenAsker, OpenAnswerer)}
_MAX_LEVEL_SUMS = 1 << 26  # nodes times candidates
_ADVICE = "Run `veilboost screen` first, and train with --selection."


def check_features(features: int) -> None:
    if features > MAX_PARTNER_FEATURES:
        raise InputError(
            f"a participant has {features:,} features, and training takes at most "
            f"{MAX_PARTNER_FEATURES:,}. {_ADVICE}"
        )


def check_depth(layout: Layout, plan: TrainingPlan) -> None:
    """A level's sums are held at once, except class counts, which are worked in batches."""
    deepest = (_MAX_LEVEL_SUMS // max(1, layout.count)).bit_length()
    if plan.depth > deepest and not plan.counts_per_node:
        raise InputError(
            f"a party has {layout.count:,} split candidates, which allow --depth {deepest} at "
            f"most. Or use fewer --bins or features. {_ADVICE}"
        )


def check_candidates(layout: Layout, plan: TrainingPlan) -> None:
    if not 0 < layout.count < MAX_CANDIDATES:
        raise InputError(
            f"a participant has {layout.count:,} split candidates, and training takes fewer than "
            f"{MAX_CANDIDATES:,}. Use fewer --bins. {_ADVICE}"
        )
    check_depth(layout, plan)
