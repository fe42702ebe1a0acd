"""Reports, reasons, points and stability through real nodes."""

import csv
import itertools
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from nodes import cli, cli_text, tables
from pages import text_of
from veilboost import InputError

SMALL = {"trees": 3, "depth": 2, "bins": 8, "learning_rate": 0.5}
_numbers = itertools.count()


@pytest.fixture
def add(bank, telco):
    def add(own, theirs, **policy):
        name = f"reported{next(_numbers)}"
        bank.add_dataset(name, own, id="id", label="bad")
        telco.add_dataset(name, theirs, id="key")
        telco.set_policy(name, "bank", **policy)
        return name

    return add


def train(bank, data, **options):
    return bank.train(data, {"telco": data}, model=data, **SMALL | options)


def judge(bank, model, test):
    return bank.report(model, test=test, partners={"telco": test})


def test_a_test_compares_the_model_with_one_trained_alone(bank, telco, add, tmp_path):
    (own, theirs), (later, their_later) = tables("old"), tables("new", seed=1)
    data, test = add(own, theirs), add(later, their_later)
    job = train(bank, data)
    assert "There are no held-out rows" in text_of(bank.report(data).html)

    page, home = tmp_path / "report.html", ("--home", bank.home.path)
    figures = cli(
        "report", data, "--test", test, "--with", f"telco:{test}", "--output", page, *home
    )
    common = add(own.filter(pl.col("id").is_in(theirs["key"].to_list())), theirs)
    bank.train(common, model=common, **SMALL)
    joint, alone = bank.predict(data, test, {"telco": test}), bank.predict(common, test)
    matched = joint["status"] != "unmatched"
    for which, scores in (("model", joint), ("baseline", alone)):
        expected = roc_auc_score(later["bad"].filter(matched), scores["score"].filter(matched))
        assert figures["metrics"]["auc"][which]["value"] == pytest.approx(expected, rel=1e-12)
    text = text_of(page.read_text())
    for part in ("telco improves AUC", "Growing trees", "From telco to bank", "all features telco"):
        assert part in text
    assert "telco_marker" not in text
    assert bank.report(data).figures["metrics"] == figures["metrics"]

    share = telco.report(job.id)
    assert share.figures["splits"] == telco.model(job.id).summary["splits"]
    for part in ("telco_marker", "not released", "2,000 rows in 2 batches", "From telco to bank"):
        assert part in text_of(share.html)

    fitted = bank.predict(data, data, {"telco": data}).with_columns(own["bad"]).drop_nulls()
    assert f"better {roc_auc_score(fitted['bad'], fitted['score']):.3f} KS" in text

    assert (kept := bank.home.path / "evidence" / job.id).is_dir()
    bank.delete_model(data)
    assert not kept.exists()


def test_validation_rows_bring_the_baseline_with_training(bank, add):
    data, held = add(*tables("a")), add(*tables("b", seed=2))
    fraction = {"validation_fraction": 0.3}
    for options in (fraction, {"validation": held, "validation_with": {"telco": held}}):
        job = train(bank, data, replace=True, **options)
        auc = bank.report(data).figures["metrics"]["auc"]
        assert auc["model"]["value"] == pytest.approx(job.result["metrics"]["validation_auc"])
        assert auc["change"]["low"] > 0.1
    first, job = job, train(bank, data, replace=True, baseline=False, **fraction)
    assert "There is no baseline" in text_of(bank.report(data).html)
    assert not (bank.home.path / "evidence" / first.id).exists()

    bank.remove_dataset(data)
    assert "has been removed or replaced" in text_of(judge(bank, data, held).html)


def test_training_rows_are_left_out_of_a_test(bank, add):
    (own, theirs), (new, their_new) = tables("c"), tables("d", seed=3)
    own, new = (
        t.with_columns(town=pl.when(pl.col("income") > 1).then(pl.lit("x"))) for t in (own, new)
    )
    data = add(own, theirs)
    train(bank, data)
    with pytest.raises(InputError, match="trained on every row"):
        judge(bank, data, data)
    mixed = judge(bank, data, add(pl.concat([own, new]), pl.concat([theirs, their_new])))
    assert "Another 1,000 rows in the data set repeated training rows" in text_of(mixed.html)
    assert mixed.figures == judge(bank, data, add(new, their_new)).figures

    renumbered = judge(
        bank, data, add(new.with_columns(own["id"]), their_new.with_columns(theirs["key"]))
    )
    assert renumbered.figures["rows"] == 1000
    assert "1,000 have the id of a training row" in text_of(renumbered.html)

    bank.add_dataset("unlabelled", own, id="id")
    with pytest.raises(InputError, match="has no label"):
        bank.report(data, test="unlabelled", partners={"telco": data})
    with pytest.raises(InputError, match="--with needs --test"):
        bank.report(data, partners={"telco": data})


def test_a_job_cancelled_during_the_baseline_resumes(bank, add):
    data = add(*tables("h"))
    options = SMALL | {"trees": 40, "depth": 1, "validation_fraction": 0.3}
    job = bank.submit("train", data, {"telco": data}, {"model": data, "options": options})
    for seen in bank.watch(job.id):
        if seen.step.startswith("baseline"):
            bank.cancel(job.id)
            break
    assert bank.wait(bank.resume(job.id).id).result["trees"] == 40
    assert "baseline" in bank.report(data).figures["metrics"]["auc"]


@pytest.mark.parametrize("learner", ["boost", "c45"])
def test_an_initiator_with_no_features_has_chance_as_its_baseline(bank, add, learner):
    own, theirs = tables(learner)
    data = add(own.drop("income"), theirs, allow_open=True, open_budget=1, allow_multiway=True)
    options = {"learner": learner, "depth": 1, "split_search": "open", "validation_fraction": 0.3}
    options |= {"trees": 2} if learner == "boost" else {}
    bank.train(data, {"telco": data}, model=data, **options)
    assert bank.report(data).figures["metrics"]["auc"]["baseline"]["value"] == pytest.approx(0.5)


def test_the_screening_behind_a_model_is_shown(bank, telco, add):
    data = add(*tables("f"), feature_release="name", screening_budget=1)
    bank.wait(bank.submit("screen", data, {"telco": data}, {"selection": data}).id)
    job = train(bank, data, selection=data)
    text = text_of(bank.report(data).html)
    assert "1 of 1 at bank, 1 of 2 at telco." in text
    assert "A few sums for each of its features" in text
    assert "A few sums for each of its features" in text_of(telco.report(job.id).html)


@pytest.mark.parametrize("release", ["none", "alias", "name"])
def test_reasons_name_a_partner_as_its_policy_says(bank, telco, add, release, tmp_path):
    own, theirs = tables(f"={release}")
    data = add(own.rename({"income": "=1+1"}), theirs, feature_release=release)
    job = train(bank, data, trees=6)
    known_as = telco.model(job.id).summary["released_as"].get("telco_marker")
    file, partner = tmp_path / "scores.csv", {"telco": data}
    flags = ("--with", f"telco:{data}", "--output", file, "--home", bank.home.path)
    assert "PSI 0.000, stable" in cli_text(
        "predict", data, data, "--reasons", 2, "--pdo", 40, *flags
    )

    rows = list(csv.DictReader(file.read_text().splitlines()))
    scored = [row for row in rows if row["status"] != "unmatched"]
    assert {row["reason_1"] for row in scored} == {
        "'=1+1",
        f"telco:{known_as}" if known_as else "telco",
    }
    assert not any(row["reason_1"] or row["margin"] for row in rows if row["status"] == "unmatched")
    for row in scored:
        terms = [float(row[name] or 0) for name in ("contribution_1", "contribution_2", "rest")]
        assert sum(terms) == (margin := float(row["margin"]))
        assert float(row["score"]) == pytest.approx(1 / (1 + np.exp(-margin)), rel=1e-12)
        assert float(row["points"]) == pytest.approx(600 - 40 * (margin + np.log(50)) / np.log(2))

    plain, explained = (
        bank.predict(data, data, partner),
        bank.predict(data, data, partner, reasons=1),
    )
    assert explained.select(plain.columns).equals(plain)
    subjects = [{entry.subject for entry in telco.audit(job=one.id)} for one in bank.jobs(limit=2)]
    assert subjects[0] == subjects[1]


def test_online_calls_are_among_both_parties_disclosures(bank, telco, add):
    own, theirs = tables("online")
    data = add(own, theirs)
    job = train(bank, data)
    bank.score(data, theirs["key"][0], {"income": 1.0}, {"telco": data})
    for page in bank.report(data), telco.report(job.id):
        assert "online scoring" in text_of(page.html)


def test_a_shifted_batch_is_flagged_and_points_need_two_classes(bank, add):
    own, theirs = tables("g")
    data = add(own, theirs)
    bank.train(data, model=data, **SMALL)
    bank.predict(data, own.with_columns(pl.col("income") + 2))
    assert "large shift" in text_of(bank.report(data).html)

    bank.train(data, model=data, objective="squared", replace=True, **SMALL)
    assert "scored no batch yet" in text_of(bank.report(data).html)
    with pytest.raises(InputError, match="two classes"):
        bank.predict(data, data, scorecard=True)


def test_simulate_reports_for_either_party(tmp_path):
    files = {}
    for seed, part in enumerate(("train", "test")):
        (folder := tmp_path / part).mkdir()
        own, theirs = tables(part, rows=600, seed=seed)
        own.write_csv(folder / "bank.csv")
        theirs.rename({"key": "id"}).write_csv(folder / "telco.csv")
        files[part] = ("--initiator", folder / "bank.csv", "--participant", folder / "telco.csv")
    out, page = tmp_path / "out", tmp_path / "page.html"
    settings = ("--id", "id", "--label", "bad", "--trees", 2, "--depth", 2, "--out", out)
    cli("simulate", "train", *files["train"], *settings)
    report = ("simulate", "report", "--from", out, "--output", page)
    assert not cli(*report)["held_out"]
    assert cli(*report, *files["test"])["metrics"]["auc"]["change"]["low"] > 0
    assert "telco_marker" in cli(*report, "--party", "telco")["splits"]
    assert "telco's part in a model of bank" in text_of(page.read_text())


def test_a_node_starts_without_the_template_library():
    modules = "veilboost_participant.node.serve, veilboost_initiator.node.serve"
    code = f"import sys, {modules}; print('jinja2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
