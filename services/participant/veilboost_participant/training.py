"""A participant's side of training."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import cast, get_args

import numpy as np

from veilboost_common.arrays import Array, Integers
from veilboost_common.crypto.randomness import Stream
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.cache import Cache
from veilboost_common.data.counted import CountedFeatures
from veilboost_common.data.owned import OwnedFeatures, is_restricted
from veilboost_common.data.queries import sum_width
from veilboost_common.data.rules import TreeRules
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols.branching import answer_branches
from veilboost_common.protocols.channel import Channel
from veilboost_common.protocols.ciphers import CIPHERS
from veilboost_common.protocols.counting import node_batches, send_groups, sums_opened
from veilboost_common.protocols.levels import child_numbers, multiway_numbers
from veilboost_common.protocols.open_search import receive_winners, send_shares
from veilboost_common.protocols.ot_setup import start_party
from veilboost_common.protocols.product import ProductShape
from veilboost_common.protocols.routing import RouteAnswerer
from veilboost_common.protocols.scoring import OwnSplits, answer_sides
from veilboost_common.protocols.searches import SEARCHES, check_candidates, check_features
from veilboost_common.training_options import (
    MAX_BINS,
    MAX_CLASSES,
    MAX_DEPTH,
    MAX_NODES,
    MAX_TREES,
    MULTIWAY_LEARNERS,
    Binning,
)
from veilboost_common.wire import training_pb2 as wire
from veilboost_participant.share import Share


@dataclass(frozen=True)
class Grant:
    """The owner's choices for one job. A callback refuses by raising."""

    # Sees the plan that the job then cannot exceed.
    check_plan: Callable[[wire.TrainingPlan], None] = lambda plan: None
    # Told how many sums of each bin are about to be opened.
    before_opening: Callable[[int], None] = lambda sums: None
    # What the initiator may call a feature; empty for nothing.
    release: Callable[[str], str] = lambda feature: ""
    monotone: Mapping[str, int] = field(default_factory=dict)


def serve_training(
    channel: Channel,
    table: AlignedTable,
    share: Share,
    grant: Grant,
    cache: Cache,
    save: Callable[[Share], None],
    validation: AlignedTable | None = None,
    on_prepared: Callable[[], None] = lambda: None,
) -> Share:
    """Grow `share`, which holds the trees of an earlier attempt or model, if any.

    `save` must have stored the share durably when it returns: the initiator counts on that tree.
    Its trees may be fewer than at the last call, after a resumption or early stopping.
    """
    plan = channel.receive(wire.TrainingPlan)
    _check_plan(plan)
    grant.check_plan(plan)
    share.check_matches(plan.run, plan.first_tree)
    if plan.depth < share.depth:
        raise ProtocolError("the partner's plan has fewer levels than the trees that it continues")
    trees, features = share.trees[: plan.first_tree], {**share.features, **table.features}
    share = Share(run=share.run, depth=plan.depth, features=features, trees=trees)
    if any(bool(r.branches) != bool(plan.multiway) for tree in share.trees for r in tree.values()):
        raise ProtocolError("the partner's plan would mix binary and multiway trees")
    channel.send(wire.FeatureCount(features=len(table.features)))
    check_features(len(table.features))
    grower = _Grower(channel, table, plan, grant, cache)
    on_prepared()

    def catch_up() -> None:
        for scored in filter(None, (table, validation)):
            grower.score(share.trees, scored)

    if share.trees:
        catch_up()
    while (step := channel.receive(wire.TrainingStep)).HasField("level"):
        if step.level.split or step.level.nodes > 1 or len(share.trees) == plan.trees:
            raise ProtocolError("the partner started a tree out of turn")
        share.trees.append(grower.grow(len(share.trees)))
        save(share)
        channel.send(wire.ShareSaved())
        if validation:
            grower.score(share.trees[-1:], validation)
    if not step.HasField("training_end") or step.training_end.trees > len(share.trees):
        raise ProtocolError("the partner ended training out of turn")
    del share.trees[step.training_end.trees :]
    save(share)
    channel.send(wire.ShareSaved())
    if step.training_end.rescore:
        catch_up()
    return share


def _check_plan(plan: wire.TrainingPlan) -> None:
    shares = plan.sampling.by_tree, plan.sampling.by_level
    if not (
        plan.first_tree <= plan.trees <= MAX_TREES * MAX_CLASSES
        and 1 <= plan.depth <= MAX_DEPTH
        and 2 <= plan.bins <= MAX_BINS
        and plan.binning in get_args(Binning)
        and plan.split_search in SEARCHES
        and plan.cipher in CIPHERS
        and plan.counts_per_node in range(0, MAX_CLASSES + 1, 2)
        and (plan.split_search == "open" or not plan.counts_per_node)
        and plan.multiway in ("", *MULTIWAY_LEARNERS * bool(plan.counts_per_node))
        and plan.nodes <= MAX_NODES
        and (not plan.HasField("sampling") or all(0 < share <= 1 for share in shares))
    ):
        raise ProtocolError("the partner's training plan is outside the limits")


class _Grower:
    def __init__(
        self,
        channel: Channel,
        table: AlignedTable,
        plan: wire.TrainingPlan,
        grant: Grant,
        cache: Cache,
    ) -> None:
        self._channel, self._rows, self._plan, self._grant = channel, table.rows, plan, grant
        self._party = start_party(channel, is_initiator=False)
        owned = table, plan.bins, cast(Binning, plan.binning), grant.monotone, cache
        if plan.counts_per_node:
            self._features: OwnedFeatures = CountedFeatures(*owned, plan.multiway)
        else:
            self._features = OwnedFeatures(*owned, sealed=plan.split_search == "sealed")
        features = self._features
        layout, constrained = features.candidates.layout, features.is_constrained
        channel.send(
            wire.CandidateCount(loose=layout.loose, blocks=layout.blocks, constrained=constrained)
        )
        check_candidates(layout, plan)
        if plan.multiway:
            send_groups(channel, cast(CountedFeatures, features).groups)
        self._product = CIPHERS[plan.cipher].answerer(self._party, features.candidates, cache)
        self._search = SEARCHES[plan.split_search].answerer(
            self._party, layout, sum_width(table.rows), is_restricted(plan, constrained)
        )

    def score(self, trees: list[TreeRules], table: AlignedTable) -> None:
        answer_sides(self._channel, self._party.sender, OwnSplits(trees), table, self._plan.depth)

    def grow(self, tree: int) -> TreeRules:
        plan = self._plan
        router = RouteAnswerer(self._channel, 1, self._rows, plan.depth)
        numbers, asked, grown = np.array([1]), wire.Level(nodes=1), 1
        rules: TreeRules = {}
        for level in range(plan.depth):
            winners = self._find_splits(tree, level, asked)
            if (won := winners >= 0).any() and plan.multiway:
                rules |= self._branch(numbers[won], winners[won])
            elif won.any():
                rules |= self._route(router, level, numbers[won], winners[won])
            step = self._channel.receive(wire.TrainingStep)
            if step.HasField("tree_end") and set(step.tree_end.kept) <= set(rules):
                return {number: rules[number] for number in step.tree_end.kept}
            asked, split = step.level, np.array(step.level.split, np.int64)
            if plan.multiway:
                if not asked.nodes or (grown := grown + asked.nodes) > plan.nodes:
                    break
                numbers = multiway_numbers(level + 1, asked.nodes)
            elif not len(split) or split[-1] >= len(numbers) or (np.diff(split) <= 0).any():
                break
            else:
                numbers = child_numbers(numbers, split)
            if plan.counts_per_node and asked.nodes != len(numbers):
                break
        raise ProtocolError("the partner's tree has an impossible shape")

    def _find_splits(self, tree: int, level: int, asked: wire.Level) -> Integers:
        if self._plan.split_search == "open":
            self._grant.before_opening(sums_opened(self._plan, asked))
        if self._plan.counts_per_node:
            return self._open_counts(asked.nodes)
        split = np.array(asked.split, np.int64)
        permits = self._features.permits(self._plan, tree, level)
        return self._search.search(split, self._product.shares(max(1, len(split))), permits)

    def _open_counts(self, nodes: int) -> Integers:
        counts = self._plan.counts_per_node
        shape = ProductShape(self._rows, len(self._features.candidates))
        for batch in node_batches(nodes, counts, shape):
            shares = self._product.shares((batch.stop - batch.start) * counts // 2)
            send_shares(self._channel, shares, sum_width(self._rows))
        return receive_winners(self._channel, nodes, shape.candidates)

    def _branch(self, numbers: Integers, winners: Integers) -> TreeRules:
        rules: TreeRules = {}
        branching = cast(CountedFeatures, self._features).branching

        def branches_at(node: int) -> Array:
            rules[int(numbers[node])], branches = branching(winners[node])
            return branches

        answer_branches(self._channel, self._party.sender, len(winners), self._rows, branches_at)
        features = [self._grant.release(rule.feature) for rule in rules.values()]
        self._channel.send(wire.WonSplits(features=features, directions=[0] * len(rules)))
        return rules

    def _route(
        self, router: RouteAnswerer, level: int, numbers: Integers, winners: Integers
    ) -> TreeRules:
        # Swapping at random keeps a side from meaning "lower".
        swaps = Stream().flags(len(winners)).tolist()
        splits = [self._features.split(w, swapped=s) for w, s in zip(winners, swaps, strict=True)]
        self._channel.send(
            wire.WonSplits(
                features=[self._grant.release(split.rule.feature) for split in splits],
                directions=[split.direction for split in splits],
            )
        )
        nodes = np.column_stack([np.zeros_like(numbers), numbers])
        router.answer(self._party.sender, level, nodes, np.stack([s.second_side for s in splits]))
        return {number: split.rule for number, split in zip(numbers.tolist(), splits, strict=True)}
