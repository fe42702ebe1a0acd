"""Accuracy beside XGBoost and scikit-learn on pooled columns, and sealed against exact search."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

import problems
from problems import FATE, USUAL, XGBOOST_OBJECTIVES, generated, public, rare_events, suited_to


def against_xgboost(data, seeds):
    print("AUC: Veilboost, XGBoost")
    cases = {name: public(data, name) for name in problems.LABELS if data}
    for name, problem in (
        cases | {"1,000 levels": generated(problems.many_levels, 30_000, 20_000)}
    ).items():
        settings = FATE if name == "breast" else USUAL
        both = problem.veilboost(**settings), problem.xgboost(**settings)
        print(f"  {name:14}", *(f"{problem.auc(scores):.4f}" for scores in both))


def objectives(data, seeds):
    print("Test loss: Veilboost, XGBoost, ratio")
    for objective in XGBOOST_OBJECTIVES:
        problem, settings = (
            generated(suited_to(objective), 20_000, 20_000),
            USUAL | {"objective": objective},
        )
        ours, theirs = (
            problem.loss(objective, fit(**settings)) for fit in (problem.veilboost, problem.xgboost)
        )
        print(f"  {objective:14} {ours:.4f} {theirs:.4f} {ours / theirs:.4f}")


def classic(data, seeds):
    print("Accuracy (R squared for a quantity) and AUC at depth 6: Veilboost, scikit-learn")
    cases = {(name, "logistic"): public(data, name) for name in ("credit", "marketing") if data}
    cases |= {
        ("generated", o): generated(suited_to(o), 20_000, 20_000) for o in ("softmax", "squared")
    }
    for (name, objective), problem in cases.items():
        for learner in ("cart", "forest", "id3", "c45")[: 2 if objective == "squared" else 4]:
            ours, theirs = {"min_child_weight": 20}, {"min_samples_leaf": 20, "max_depth": 6}
            if learner == "forest":
                ours["trees"] = theirs["n_estimators"] = 50
            elif learner != "cart":  # the nearest that scikit-learn has
                theirs["criterion"] = "entropy"
            if learner in ("id3", "c45") or (learner, objective) == ("cart", "softmax"):
                ours["split_search"] = "open"
            both = (
                problem.veilboost(learner=learner, objective=objective, depth=6, **ours),
                problem.scikit_learn(learner, objective, 32, **theirs)[1],
            )
            figures = [problem.accuracy(objective, scores) for scores in both]
            figures += map(problem.auc, both) if objective == "logistic" else []
            print(f"  {name:10} {objective:9} {learner:7}", *(f"{one:.4f}" for one in figures))


def searches(data, seeds):
    print(f"AUC over {seeds} seeds: sealed, exact, and their difference with its standard error")
    fixed = {name: public(data, name) for name in ("credit", "marketing") if data}
    cases = {name: lambda seed, one=problem: one for name, problem in fixed.items()}
    for name, draw in {
        "1% events": rare_events(8),
        "1% events, shortlisted": rare_events(100),
        "1% events, shortlisted, in a tail": rare_events(100, tail=True),
    }.items():
        cases[name] = partial(generated, draw, 40_000, 100_000)
    for name, problem_for in cases.items():
        aucs = np.empty((seeds, 2))
        for seed in range(seeds):
            problem = problem_for(seed)
            fit = partial(problem.veilboost, seed=seed, **USUAL)
            aucs[seed] = [problem.auc(fit(split_search=search)) for search in ("sealed", "open")]
        gaps = aucs[:, 0] - aucs[:, 1]
        spread = f"{gaps.mean():+.4f} ± {gaps.std(ddof=1) / seeds**0.5:.4f}"
        print(f"  {name:34}", *(f"{mean:.4f}" for mean in aucs.mean(0)), spread)


PARTS = {"auc": against_xgboost, "objectives": objectives, "classic": classic, "search": searches}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="by default, every part")
    parser.add_argument("--data", type=Path, help="the folder of credit, marketing and the others")
    parser.add_argument("--seeds", type=int, default=8)
    arguments = parser.parse_args()
    for part in arguments.only or PARTS:
        PARTS[part](arguments.data, arguments.seeds)


if __name__ == "__main__":
    main()
