"""The names that a user of XGBoost types, and ours for them."""

_OURS = {
    "lambda": "reg_lambda",
    "eta": "learning_rate",
    "max_depth": "depth",
    "max_bin": "bins",
    "n_estimators": "trees",
    "num_round": "trees",
    "num_boost_round": "trees",
    "min_split_loss": "gamma",
    "random_state": "seed",
    "sample_weight": "weight",
    "binary:logistic": "logistic",
    "multi:softmax": "softmax",
    "multi:softprob": "softmax",
    "reg:squarederror": "squared",
    "reg:pseudohubererror": "huber",
    "count:poisson": "poisson",
    "reg:tweedie": "tweedie",
}

# XGBoost's parameters that have no counterpart. The nearest spelling would mislead.
ABSENT = {
    name: advice
    for names, advice in {
        "alpha reg_alpha": "There is no L1 penalty; --reg-lambda and --gamma regularise.",
        "eval_metric": "Validation records every metric that suits the label, and early stopping "
        "follows the objective's loss.",
        "base_score": "It is fitted to the labels; --base-margin names a column to start from.",
        "colsample_bynode": "Features are drawn for a whole level, by --colsample-bylevel.",
        "num_class": "The classes are read from the label.",
        "tree_method": "Trees always grow on histograms.",
        "max_leaves grow_policy": "Trees grow level by level, to --depth.",
        "n_jobs nthread": "A node uses every core that its process may run on.",
        "enable_categorical": "Text columns are always categories.",
    }.items()
    for name in names.split()
}


def respelt(word: str) -> str:
    """A setting's name with underscores, or an objective's."""
    return _OURS.get(word, word)
