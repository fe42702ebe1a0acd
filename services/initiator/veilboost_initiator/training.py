"""The initiator's side of training, with partners, alone, or against plaintext twins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from veilboost_common.arrays import Flags, Floats
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.cache import Cache
from veilboost_common.data.counted import CountedFeatures
from veilboost_common.data.owned import OwnedFeatures
from veilboost_common.data.rules import TreeRules
from veilboost_common.errors import InputError
from veilboost_common.protocols.channel import Channel
from veilboost_common.protocols.searches import check_depth
from veilboost_common.training_options import MAX_ROWS, TrainOptions
from veilboost_common.wire.training_pb2 import FeatureSampling, TrainingPlan
from veilboost_initiator.grower import side_by_side
from veilboost_initiator.model import Model, Task
from veilboost_initiator.partner_source import PartnerSource
from veilboost_initiator.rounds import Examples, Rounds
from veilboost_initiator.sources import LocalSource, SealedTwinSource, Source
from veilboost_initiator.tally import counts_per_node


@dataclass(frozen=True)
class Twin:
    """Stands in for a participant, in plaintext. `trees` receives its share."""

    table: AlignedTable
    monotone: Mapping[str, int] = field(default_factory=dict)
    validation: AlignedTable | None = None
    trees: list[TreeRules] = field(default_factory=list)


@dataclass(frozen=True)
class Fit:
    """The finished model's margins, (outputs, rows), which training knows without scoring."""

    margins: Floats
    held_out: Flags  # by --validation-fraction
    validation_margins: Floats | None


def new_model(
    run: str,
    options: TrainOptions,
    task: Task,
    partners: Sequence[str],
    earlier: Model | None = None,
) -> Model:
    """A model with no rounds of its own yet. Refuses what cannot work before any job starts."""
    if options.scale_pos_weight != 1 and task.objective != "logistic":
        raise InputError("--scale-pos-weight needs a label with two classes")
    if task.outputs > 1 and (options.monotone_constraints or options.base_margin):
        raise InputError("--monotone-constraints and --base-margin cannot serve several classes")
    model = Model(run=run, options=options, task=task, partners=[*partners], depth=options.depth)
    if model.counts_classes and options.split_search != "open":
        raise InputError(
            f"--learner cart with {task.outputs} classes needs --split-search open: the Gini "
            "index of more than two classes needs opened counts"
        )
    if earlier:
        for what, then, now in (
            ("learner", earlier.options.learner, options.learner),
            ("objective and classes", earlier.task, task),
            ("partners", earlier.partners, model.partners),
            ("base margin column", earlier.options.base_margin, options.base_margin),
        ):
            if then != now:
                raise InputError(f"to continue a model, keep its {what}: {then}, not {now}")
        model.base, model.depth = earlier.base, max(earlier.depth, options.depth)
        model.features = earlier.features
        model.rounds, model.inherited_rounds = [*earlier.rounds], len(earlier.rounds)
    return model


def plan_for(model: Model) -> TrainingPlan:
    """What each participant is told, and what its policy is checked against."""
    options = model.options
    return TrainingPlan(
        run=model.run,
        first_tree=len(model.trees),
        trees=model.most_trees,
        depth=model.depth,
        bins=options.bins,
        binning=options.binning,
        split_search=options.split_search,
        cipher=options.cipher,
        counts_per_node=counts_per_node(len(model.task.classes or ())) * model.counts_classes,
        multiway=options.learner * model.is_multiway,
        nodes=options.max_nodes * model.is_multiway,
        sampling=_sampling(model),
    )


def _sampling(model: Model) -> FeatureSampling | None:
    options = model.options
    classifies = options.learner == "forest" and model.task.classes is not None
    sampling = FeatureSampling(
        seed=options.seed,
        by_tree=options.colsample_bytree,
        by_level=options.colsample_bylevel or 1.0,
        square_root=classifies and options.colsample_bylevel is None,
    )
    least = min(sampling.by_tree, sampling.by_level)
    return sampling if sampling.square_root or least < 1 else None


def train(
    model: Model,
    examples: Examples,
    partners: Sequence[Channel | Twin],
    cache: Cache,
    validation: Examples | None = None,
    on_prepared: Callable[[], None] = lambda: None,
    on_round: Callable[[Model], None] = lambda model: None,
) -> Fit:
    """Grow `model` in place until it stops. A checkpoint of it may be passed to resume.

    `on_round` is the checkpoint: every partner has stored the round's trees by then. After early
    stopping the model has fewer rounds than at the call before.
    """
    options = model.options
    if examples.table.rows > MAX_ROWS:
        raise InputError(f"training takes at most {MAX_ROWS:,} common rows")
    rounds = Rounds(model, examples, validation)
    sources = _prepare(model, examples.table, validation, partners, cache)
    on_prepared()
    rounds.catch_up(sources)
    while not model.stopped:
        rounds.add_round(sources)
        on_round(model)
    rescore = options.early_stopping_rounds is not None  # the margins hold the dropped rounds
    side_by_side(lambda source: source.finish(len(model.trees), rescore=rescore), sources)
    if rescore:
        rounds.catch_up(sources)
    return Fit(rounds.margins, rounds.held_out, rounds.validation_margins)


def _prepare(
    model: Model,
    table: AlignedTable,
    validation: Examples | None,
    partners: Sequence[Channel | Twin],
    cache: Cache,
) -> list[Source]:
    options, plan = model.options, plan_for(model)
    own = Twin(
        table.without([options.weight, options.base_margin]),
        options.monotone_constraints,
        validation.table if validation else None,
        [tree.own_rules() for tree in model.trees],
    )
    model.features = {**model.features, **own.table.features}
    for name in own.monotone.keys() - own.table.features.keys():
        raise InputError(f"--monotone-constraints names {name!r}, which is not among the features")

    def open_source(party: Channel | Twin) -> Source:
        if isinstance(party, Channel):
            return PartnerSource(party, plan, table.rows, cache)
        sealed = party is not own and options.split_search == "sealed"
        given = party.table, options.bins, options.binning, party.monotone, cache
        if model.counts_classes:
            owned: OwnedFeatures = CountedFeatures(*given, plan.multiway)
        else:
            owned = OwnedFeatures(*given, sealed=sealed)
        check_depth(owned.candidates.layout, plan)
        kind = SealedTwinSource if sealed else LocalSource
        return kind(owned, plan, party.table, party.validation, party.trees)

    sources = side_by_side(open_source, [own, *partners])
    if (model.task.outputs > 1 or model.is_multiway) and any(s.is_constrained for s in sources):
        cause = f"--learner {options.learner}" if model.is_multiway else "several classes"
        raise InputError(f"a partner has set monotone constraints, which cannot serve {cause}")
    return sources
