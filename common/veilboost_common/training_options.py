"""The settings of a training job. The command line and the RPCs are derived from this model."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

# Every node of a level costs a secure search, so time doubles with each level.
MAX_DEPTH = 12
MAX_NODES = 2 << MAX_DEPTH  # for multiway trees, which depth alone does not keep small
MAX_TREES = 100_000
MAX_BINS = 255
MAX_CLASSES = 64
MAX_ROWS = 1 << 25
MAX_PARTNER_FEATURES = 5_000

Learner = Literal["boost", "forest", "cart", "id3", "c45"]
MULTIWAY_LEARNERS = ("id3", "c45")
ObjectiveName = Literal["logistic", "softmax", "squared", "huber", "poisson", "tweedie"]
Binning = Literal["quantile", "uniform"]

_BOOSTING_ONLY = (
    "learning_rate",
    "reg_lambda",
    "base_margin",
    "tolerance",
    "huber_slope",
    "tweedie_variance_power",
    "max_delta_step",
    "early_stopping_rounds",
    "continue_from",
)


def _option(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


class TrainOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    learner: Learner = _option("boost", "The kind of model.")
    objective: ObjectiveName | None = _option(None, "The loss. By default, chosen from the label.")
    trees: int = _option(100, "Boosting rounds, or trees in a forest.", ge=1, le=MAX_TREES)
    depth: int = _option(4, "Levels of splits in a tree.", ge=1, le=MAX_DEPTH)
    bins: int = _option(32, "Bins for each numeric feature.", ge=2, le=MAX_BINS)
    learning_rate: float = _option(0.1, "Shrinks each tree's leaves.", gt=0, le=1)
    seed: int = _option(0, "Fixes sampling and rounding. No secret depends on it.", ge=0, lt=2**53)
    binning: Binning = _option("quantile", "Bins of equal counts or of equal width.")
    split_search: Literal["sealed", "open"] = _option(
        "sealed", "`open` shows this node the partner's per-bin sums, if its policy allows."
    )
    cipher: Literal["lattice", "paillier"] = _option(
        "lattice", "`paillier` is standardised and far slower. The model is the same."
    )
    reg_lambda: float = _option(1.0, "L2 penalty on leaf values.", ge=0)
    gamma: float = _option(0.0, "The gain that a split must exceed.", ge=0)
    min_child_weight: float = _option(
        1.0, "Least hessian sum on each side; for other learners than boost, rows.", ge=0
    )
    subsample: float = _option(1.0, "Share of the rows drawn for each tree.", gt=0, le=1)
    colsample_bytree: float = _option(
        1.0, "Share of each party's features drawn for each tree.", gt=0, le=1
    )
    colsample_bylevel: float | None = _option(
        None,
        "Share of the tree's features drawn for each level. By default 1, except that a forest "
        "that classifies draws the square root of each party's number.",
        gt=0,
        le=1,
    )
    monotone_constraints: dict[str, Literal[-1, 1]] = _option(
        {}, "This node's columns whose rise may only raise (1) or only lower (-1) the score."
    )
    tolerance: float = _option(
        0.0, "Stop when a round changes the training loss by less than this.", ge=0
    )
    weight: str | None = _option(None, "A column of sample weights.")
    scale_pos_weight: float = _option(1.0, "Multiplies the positive rows' weights.", gt=0)
    base_margin: str | None = _option(None, "A column of starting margins, also read at scoring.")
    huber_slope: float = _option(1.0, "Where the `huber` loss turns linear.", gt=0)
    tweedie_variance_power: float = _option(1.5, "The power of the `tweedie` loss.", gt=1, lt=2)
    max_delta_step: float | None = _option(
        None, "Bound on a leaf before shrinking. By default none, or 0.7 for `poisson`.", ge=0
    )
    validation_fraction: float = _option(
        0.0, "Share of the common rows held out for validation.", ge=0, lt=1
    )
    early_stopping_rounds: int | None = _option(
        None, "Stop when the validation loss has not improved for this many rounds.", ge=1
    )
    continue_from: str | None = _option(None, "A stored model to add trees to.")
    ccp_alpha: float = _option(0.0, "Cost-complexity pruning for `cart`.", ge=0)
    confidence: float = _option(
        0.25, "Pessimistic pruning for `c45`; smaller prunes more, 1 not at all.", gt=0, le=1
    )
    max_nodes: int = _option(
        2048, "Most nodes in an `id3` or `c45` tree; the best splits go first.", ge=3, le=MAX_NODES
    )

    @model_validator(mode="after")
    def _refuse_what_cannot_work(self) -> Self:
        unused = [] if self.learner == "boost" else list(_BOOSTING_ONLY)
        if self.learner not in ("boost", "forest"):
            unused += ["subsample", "colsample_bytree", "colsample_bylevel"]
            unused += ["trees"] * (self.trees != 1)
        is_multiway = self.learner in MULTIWAY_LEARNERS
        unused += ["monotone_constraints" if is_multiway else "max_nodes"]
        unused += ["ccp_alpha"] * (self.learner != "cart")
        unused += ["confidence"] * (self.learner != "c45")
        for name in filter(self.is_changed, unused):
            raise ValueError(f"{_flag(name)} does not apply to --learner {self.learner}")
        for name, objective in (("huber_slope", "huber"), ("tweedie_variance_power", "tweedie")):
            if self.is_changed(name) and self.objective != objective:
                raise ValueError(f"{_flag(name)} needs --objective {objective}")
        if is_multiway and self.split_search != "open":
            raise ValueError(
                f"--learner {self.learner} needs --split-search open: entropy needs opened counts"
            )
        if self.learner != "boost" and self.objective in ("huber", "poisson", "tweedie"):
            raise ValueError(f"--objective {self.objective} needs --learner boost")
        if is_multiway and self.objective == "squared":
            raise ValueError(f"--learner {self.learner} predicts classes: use cart for a quantity")
        return self

    def is_changed(self, name: str) -> bool:
        return bool(getattr(self, name) != TrainOptions.model_fields[name].default)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
