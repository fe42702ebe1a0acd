"""Merged shares are a model that XGBoost loads, and that scores as the federation does."""

import json

import numpy as np
import polars as pl
import pytest
import xgboost

from federation import blank_model, score_federated, train_federated
from nodes import cli
from nodes import tables as bank_tables
from tables import labels_for, mixed_parties, table_of
from veilboost.exports import ExportedShare, merge_shares
from veilboost_common.errors import InputError


def exported(model, shares):
    parts = [("bank", {"model": model})]
    parts += [(name, {"share": s}) for name, s in zip(model.partners, shares, strict=True)]
    return [ExportedShare(format="veilboost-share", version=1, party=n, **p) for n, p in parts]


def xgboost_scores(booster, frames, **more):
    """As docs/training.md prepares the columns, but with the categories in another order."""
    columns = {}
    for one in json.loads(booster.attr("veilboost"))["inputs"]:
        values = pl.Series(frames[one["party"]][one["column"]])
        if names := one.get("categories"):
            values = values.replace("", None)
            known = values.is_in(names) | values.is_null()
            values = values.zip_with(known, pl.Series([names[-1]])).cast(pl.Enum(names[::-1]))
        columns[one["name"]] = values
    matrix = xgboost.DMatrix(pl.DataFrame(columns), enable_categorical=True, **more)
    return booster.predict(matrix).reshape(matrix.num_row(), -1).T


def loaded(model, shares):
    return xgboost.Booster(
        model_file=bytearray(json.dumps(merge_shares(exported(model, shares))), "ascii")
    )


def frames_of(tables):
    return {name: t.source.columns for name, t in zip(("bank", "p0"), tables, strict=True)}


CASES = {
    "logistic": {},
    **{name: {"objective": name} for name in ("softmax", "squared", "huber", "poisson", "tweedie")},
    "base margin": {"base_margin": "x1"},
    "forest": {"learner": "forest"},
    "regression forest": {"learner": "forest", "objective": "squared"},
    "cart": {"learner": "cart", "trees": 1, "ccp_alpha": 0.002},
    "cart of three classes": {"learner": "cart", "trees": 1, "objective": "softmax"},
}


@pytest.mark.parametrize("case", CASES)
def test_xgboost_gives_the_same_scores(case):
    settings = {"trees": 2, "depth": 4, "bins": 8, "split_search": "open"} | CASES[case]
    (tables, signal), (fresh, _) = mixed_parties(0, 600), mixed_parties(1, 400)
    labels = labels_for(settings.get("objective"), signal)
    model = blank_model(labels, 1, **settings)
    _, shares = train_federated(model, tables, labels)
    more = {"base_margin": fresh[0].numbers("x1")} if "base_margin" in settings else {}
    booster = loaded(model, shares)
    assert {"bank:x0", "p0:x0", "x2"} <= set(booster.feature_names)
    theirs = xgboost_scores(booster, frames_of(fresh), **more)
    assert theirs == pytest.approx(score_federated(model, shares, fresh), rel=1e-5, abs=1e-6)


def test_every_kind_of_rule_survives_on_either_side():
    def draw(seed, stray):
        rng = np.random.default_rng(seed)
        rare = np.char.add(stray, np.arange(2000).astype(str))
        text = rng.choice(["(other)", "zé", "za", "北", ""], 2000)
        columns = {
            "t[0]<": np.where(rng.random(2000) < 0.2, rare, text),
            "gaps": np.where(rng.random(2000) < 0.3, np.nan, rng.normal(size=2000)),
            "whole": np.where((rng.random(2000) < 0.1) & (seed > 0), np.nan, rng.normal(size=2000)),
        }
        effects = {"zé": 1, "(other)": -1, "za": 0, "北": 2, "": -4}
        signal = np.array([effects.get(word, 6) for word in columns["t[0]<"]]) + columns["whole"]
        signal += np.nan_to_num(np.sign(columns["gaps"]), nan=9)
        return [table_of({}, 2000), table_of(columns)], signal

    (tables, signal), (fresh, _) = draw(0, "rare"), draw(1, "unseen")
    model = blank_model(
        signal, 1, trees=25, depth=3, bins=3, learning_rate=0.3, split_search="open"
    )
    _, shares = train_federated(model, tables, signal)
    rules = [rule for tree in shares[0].trees for rule in tree.values()]
    kinds = {(r.kind, r.others_left, bool(r.categories) or r.below is not None) for r in rules}
    assert len(kinds) == 5
    assert {rule.swapped for rule in rules} == {False, True}
    theirs = xgboost_scores(loaded(model, shares), frames_of(fresh))
    assert theirs == pytest.approx(score_federated(model, shares, fresh), abs=1e-5)


def test_shares_that_do_not_belong_together_are_refused():
    tables, signal = mixed_parties(0, 300)
    model = blank_model(signal, 1, trees=2, depth=2, bins=4, split_search="open")
    _, (share,) = train_federated(model, tables, signal)
    own, theirs = exported(model, [share])
    _, foreign = exported(model, [share.model_copy(update={"run": "other"})])
    _, short = exported(model, [share.model_copy(update={"trees": share.trees[:1]})])
    for shares, cause in (
        ([own, foreign], "different training runs"),
        ([own], "share of p0 is missing"),
        ([theirs], "one initiator"),
        ([own, theirs, theirs], "given twice"),
        ([own, short], "damaged"),
    ):
        with pytest.raises(InputError, match=cause):
            merge_shares(shares)


@pytest.mark.parametrize("learner", ["id3", "c45", "forest"])
def test_what_xgboost_cannot_express_is_refused(learner):
    model = blank_model(np.arange(3), 0, learner=learner, objective="softmax", split_search="open")
    with pytest.raises(InputError, match="XGBoost cannot express"):
        merge_shares(exported(model, []))


def test_from_the_command_line(tmp_path):
    own, theirs = bank_tables(rows=400)
    own.write_csv(tmp_path / "bank.csv")
    theirs.rename({"key": "id"}).write_csv(tmp_path / "telco.csv")
    files = ["--initiator", tmp_path / "bank.csv", "--participant", tmp_path / "telco.csv"]
    out, merged, share = tmp_path / "run", tmp_path / "model.json", tmp_path / "share.json"
    settings = ("--id", "id", "--label", "bad", "--trees", 3, "--depth", 2, "--out", out)
    job = cli("simulate", "train", *files, *settings)["job"]
    cli("simulate", "predict", "--from", out, *files, "--output", tmp_path / "scores.csv")

    assert cli("export", "--from", out, "--output", merged)["trees"] == 3
    pooled = (
        pl.read_csv(tmp_path / "scores.csv")
        .join(own, "id")
        .join(theirs, left_on="id", right_on="key")
    )
    scores = xgboost_scores(xgboost.Booster(model_file=merged), {"bank": pooled, "telco": pooled})
    assert scores[0] == pytest.approx(pooled["score"].to_numpy(), abs=1e-6)

    cli("export", job, "--output", share, "--home", out / "telco")
    again = tmp_path / "again.json"
    cli("export", "model", "--merge", share, "--output", again, "--home", out / "bank")
    assert again.read_text() == merged.read_text()
    assert share.stat().st_mode & 0o077 == 0
    for party in ("bank", "telco"):
        ledger = cli("audit", "--home", out / party)["disclosures"]
        assert [(e["sender"], e["amount"]) for e in ledger if e["subject"] == "model_share"] == [
            (party, 2)
        ]
    with pytest.raises(InputError, match="not a share"):
        cli("export", "--merge", merged, "--output", again)

    text = cli("models", "show", "model", "--tree", 0, "--home", out / "bank")["text"]
    assert "telco:telco_marker [split 0." in text
    with pytest.raises(InputError, match="trees are 0 to 2"):
        cli("models", "show", "model", "--tree", 3, "--home", out / "bank")
