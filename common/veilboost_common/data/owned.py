"""What the owner of some features decides alone while a tree grows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from veilboost_common.arrays import Flags, Words
from veilboost_common.crypto.randomness import Stream, derive_key
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.cache import Cache
from veilboost_common.data.candidates import list_candidates
from veilboost_common.data.rules import Rule
from veilboost_common.data.sharded import bins_of
from veilboost_common.errors import InputError
from veilboost_common.training_options import Binning
from veilboost_common.wire.training_pb2 import TrainingPlan


class Split(NamedTuple):
    rule: Rule
    second_side: Words  # of all rows, with arbitrary padding
    direction: int  # 1 if the second child must not score lower, -1 if not higher, else 0


class OwnedFeatures:
    def __init__(
        self,
        table: AlignedTable,
        bins: int,
        binning: Binning,
        monotone: Mapping[str, int],
        cache: Cache,
        *,
        sealed: bool = False,
    ) -> None:
        for name in monotone:
            if table.features.get(name) == "category":
                raise InputError(f"{name!r} holds categories, so it cannot be monotone")
        binned = bins_of(table, bins, binning, cache)
        self._listed = list_candidates(binned, bins, shortlist=sealed)
        names, feature = np.unique([c.feature for c in binned.columns], return_inverse=True)
        column, _, high, _ = self._listed.listed.T
        self._features, self._feature = len(names), feature[column]
        directions = np.array([monotone.get(c.feature, 0) for c in binned.columns])[column]
        # Parting the missing values from all others says nothing about the order of values.
        is_ordered = high <= np.array([len(c.thresholds) for c in binned.columns])[column]
        self._direction = directions * is_ordered
        # A sealed score rounds its two sides differently, so it could show which was the lower.
        # Features face either way, by a draw that takes the whole table to predict.
        facing = Stream(derive_key("facing", binned.digest)).flags(len(binned.columns))
        mirrored = facing[column] & is_ordered & (high > 0) & sealed
        self.candidates = self._listed.mirrored(mirrored)
        self._left_direction = np.where(mirrored, -self._direction, self._direction)
        self.is_constrained = bool(self._direction.any())

    def permits(self, plan: TrainingPlan, tree: int, level: int) -> Flags:
        """(2, candidates): whether each may win with its left side scoring lower, or higher."""
        drawn, sampling = np.arange(self._features), plan.sampling
        by_level = self._features**-0.5 if sampling.square_root else sampling.by_level
        for share, *step in (sampling.by_tree, tree), (by_level, tree, level):
            if 0 < share < 1:  # zero is a plan without sampling
                key = derive_key("features", self.candidates.table.digest, sampling.seed, *step)
                order = Stream(key).words(len(drawn)).argsort()
                drawn = drawn[order[: max(1, round(share * len(drawn)))]]
        is_drawn = np.bincount(drawn, minlength=self._features)[self._feature] > 0
        return np.stack([self._left_direction >= 0, self._left_direction <= 0]) & is_drawn

    def split(self, candidate: int, *, swapped: bool = False) -> Split:
        rule, left = self._listed.rule(candidate), self._listed.left_rows(candidate)
        rule.swapped, direction = swapped, int(self._direction[candidate])
        return Split(rule, left, -direction) if swapped else Split(rule, ~left, direction)


def is_restricted(plan: TrainingPlan, constrained: bool) -> bool:
    """Whether an owner's search takes permits."""
    return constrained or plan.HasField("sampling")
