"""Training and scoring through real nodes, under the policy."""

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from nodes import introduce, make_home, tables, wait_until
from veilboost import InputError, PolicyRefusal
from veilboost_common.node.streams import PROTOCOL_VERSION, DialledChannel
from veilboost_common.wire.session_pb2 import Acceptance, Opening, Pairing, ScoringTerms

SMALL = {"trees": 3, "depth": 2, "bins": 8, "learning_rate": 0.5}


def train(bank, data, model=None, **options):
    return bank.train(data, {"telco": data}, model=model or data, **SMALL | options)


def scores(bank, data, model=None):
    return bank.predict(model or data, data, {"telco": data})


def subjects(node, job):
    return {(entry.sender, entry.subject, entry.amount) for entry in node.audit(job=job.id)}


def everything_in(node):
    return b"".join(path.read_bytes() for path in node.home.path.rglob("*") if path.is_file())


def test_a_joint_model_scores_each_row_beside_its_id(bank, telco, data):
    job = train(bank, data)
    assert (job.result["rows"], job.result["trees"]) == (1000, 3)
    assert {"load", "align", "prepare", "trees", "total"} <= set(job.result["seconds"])
    assert min(job.result["bytes"][phase] for phase in ("align", "prepare", "trees")) > 0
    assert telco.job(job.id).result["cpu_seconds"]["trees"] > 0
    assert subjects(bank, job) == subjects(telco, job)

    own, theirs = tables(data)
    joint = scores(bank, data)
    matched = own["id"].is_in(theirs["key"].to_list())
    assert joint.columns == ["id", "score", "status"]
    assert joint["id"].equals(own["id"])
    assert (joint["status"] != "unmatched").equals(matched)
    assert joint["score"].is_not_null().equals(matched)

    bank.train(data, model=f"{data}-alone", **SMALL)
    alone = bank.predict(f"{data}-alone", data)
    auc = [
        roc_auc_score(own["bad"].filter(matched), s["score"].filter(matched))
        for s in (alone, joint)
    ]
    assert auc[1] > auc[0] + 0.1

    reordered = own.reverse().select("income", "id", extra=pl.lit("text"))
    assert bank.predict(data, reordered, {"telco": data}).equals(joint.reverse())
    with pytest.raises(InputError, match="income"):
        bank.predict(data, own.select("id", "bad"), {"telco": data})
    with pytest.raises(InputError, match="telco"):
        bank.predict(data, data)


def test_a_batch_that_the_partner_lacks_is_unmatched_and_costs_no_quota(bank, telco, data):
    train(bank, data)
    strangers = tables("stranger")[0][:1]
    scored = bank.predict(data, strangers, {"telco": data}, reasons=1, scorecard=True)
    assert scored.select("id", "status").rows() == [(strangers["id"][0], "unmatched")]
    assert scored.drop("id", "status").rows() == [(None,) * 6]
    assert telco.policies(data)[0].spent["max_rows_scored_per_day"] == 0


@pytest.mark.parametrize("gap", [-999, "unknown"])
def test_a_batch_is_refused_if_it_reads_a_missing_value_as_a_value(bank, telco, data, gap):
    own, theirs = tables(data)
    gaps = {}
    for table, column in (own, "income"), (theirs, "telco_marker"):
        values = pl.col(column) if gap == -999 else pl.format("band {}", pl.col(column).round())
        gaps[column] = table.with_columns(
            pl.when(pl.col(column) < 1).then(values).otherwise(pl.lit(gap)).alias(column)
        )
    bank.add_dataset(data, gaps["income"], id="id", label="bad", missing=[str(gap)], replace=True)
    telco.add_dataset(data, gaps["telco_marker"], id="key", missing=[str(gap)], replace=True)
    train(bank, data, depth=3)
    raw = f"{data}-raw"
    bank.add_dataset(raw, gaps["income"], id="id")
    with pytest.raises(InputError, match=f"'income'.*--missing={gap}"):
        bank.predict(data, raw, {"telco": data})
    telco.add_dataset(raw, gaps["telco_marker"], id="key", allow="bank")
    with pytest.raises(InputError, match="telco: its data set does not suit"):
        bank.predict(data, data, {"telco": raw})
    assert f"--missing={gap}" in telco.jobs(limit=1)[0].error
    with pytest.raises(InputError, match="telco: its data set does not suit"):
        bank.score(data, own["id"][0], {"income": 1}, {"telco": raw})
    with pytest.raises(InputError, match="telco: its data set does not suit"):
        bank.train(
            data, {"telco": data}, model=raw, validation=data, validation_with={"telco": raw}
        )
    bank.add_dataset(raw, gaps["income"], id="id", label="bad", replace=True)
    with pytest.raises(InputError, match=f"'income'.*--missing={gap}"):
        bank.train(data, {"telco": data}, model=raw, validation=raw)

    for node, column, id in (bank, "income", "id"), (telco, "telco_marker", "key"):
        cleaned = gaps[column].with_columns(pl.when(pl.col(column) != gap).then(column))
        node.add_dataset(raw, cleaned, id=id, replace=True)
    assert bank.predict(data, raw, {"telco": raw}).equals(scores(bank, data))


def test_the_client_takes_xgboosts_names(bank, data):
    theirs = {"n_estimators": 2, "max_depth": 1, "objective": "reg:squarederror"}
    bank.train(data, model=data, **theirs)
    options = bank.model(data).summary["options"]
    assert (options["trees"], options["depth"], options["objective"]) == (2, 1, "squared")
    for more, cause in ({"trees": 2}, "twice"), ({"reg_alpha": 1}, "L1"), ({"x": 1}, "no such"):
        with pytest.raises(InputError, match=cause):
            bank.train(data, model=data, **theirs, **more)


def test_huber_learns_labels_that_are_money(bank, data):
    own = tables(data)[0].with_columns(bad=50_000 + 9000 * pl.col("income"))
    bank.add_dataset(data, own, id="id", label="bad", replace=True)
    bank.train(data, model=data, objective="huber", trees=30)
    errors = bank.predict(data, data)["score"] - own["bad"]
    assert errors.abs().mean() < own["bad"].std() / 4


def test_feature_names_stay_at_home_unless_released(bank, telco, data):
    marker = f"{data}_secret_column"
    own, theirs = tables(data)
    bank.add_dataset(
        data, own.rename({"income": f"{data}_own_column"}), id="id", label="bad", replace=True
    )
    telco.add_dataset(data, theirs.rename({"telco_marker": marker}), id="key", replace=True)
    train(bank, data)
    telco.add_dataset(f"{data}-lacking", theirs, id="key", allow="bank")
    with pytest.raises(InputError, match="telco: its data set does not suit") as failure:
        bank.predict(data, data, {"telco": f"{data}-lacking"})
    assert marker not in str(failure.value)
    assert marker in telco.jobs(limit=1)[0].error

    telco.set_policy(data, "bank", feature_release="alias")
    job = train(bank, data, replace=True)
    alias = telco.model(job.id).summary["released_as"][marker]
    assert alias.encode() in everything_in(bank)
    assert marker.encode() not in everything_in(bank) + telco.child.log.read_bytes()
    assert f"{data}_own_column".encode() not in everything_in(telco)

    telco.set_policy(data, "bank", feature_release="name", monotone={marker: 1})
    job = train(bank, data, replace=True)
    assert marker.encode() in everything_in(bank)
    assert {("telco", "feature_names", 0), ("telco", "monotone_sides", 0)} <= subjects(telco, job)
    assert subjects(bank, job) == subjects(telco, job)


def test_open_needs_permission_and_its_budget_cannot_be_dodged(bank, telco, data):
    with pytest.raises(PolicyRefusal, match="allow_open"):
        train(bank, data, split_search="open")
    telco.set_policy(data, "bank", allow_open=True)
    with pytest.raises(PolicyRefusal, match="open_budget"):
        train(bank, data, split_search="open", trees=6)
    assert telco.audit(dataset=data) == []

    job = train(bank, data, split_search="open")
    assert ("telco", "opened_sums", 12) in subjects(telco, job) & subjects(bank, job)
    assert telco.policies(data)[0].spent["open_budget"] == pytest.approx(12 / 1000)

    telco.remove_dataset(data)
    for name, rows in ((data, tables(data)[1][5:]), (f"{data}-again", tables(data)[1])):
        telco.add_dataset(name, rows, id="key")
        telco.set_policy(name, "bank", allow_open=True)
        with pytest.raises(PolicyRefusal, match="open_budget"):
            bank.train(data, {"telco": name}, model=f"{data}-2", split_search="open", **SMALL)


def test_multiway_trees_need_their_own_permission_and_budget(bank, telco, data):
    def train_c45(**more):
        settings = {"learner": "c45", "split_search": "open", "depth": 2, "bins": 8}
        return bank.train(data, {"telco": data}, model=data, **settings, **more)

    telco.set_policy(data, "bank", allow_open=True)
    with pytest.raises(PolicyRefusal, match="allow_multiway"):
        train_c45()
    telco.set_policy(data, "bank", allow_multiway=True, monotone={"telco_marker": 1})
    with pytest.raises(PolicyRefusal, match="monotone"):
        train_c45()
    telco.set_policy(data, "bank", monotone={"telco_marker": 0})
    with pytest.raises(PolicyRefusal, match="open_budget"):
        train_c45()
    assert telco.audit(dataset=data) == []

    job = train_c45(max_nodes=9)
    assert subjects(bank, job) == subjects(telco, job)
    assert {("telco", "branches", 0), ("telco", "opened_sums", 6)} <= subjects(telco, job)
    assert scores(bank, data)["score"].drop_nulls().n_unique() > 1
    assert "telco [split 0." in bank.print_tree(data)
    assert "telco_marker" not in bank.print_tree(data)


def test_caps_on_trees_and_on_rows_scored(bank, telco, data):
    telco.set_policy(data, "bank", max_trees=3, max_rows_scored_per_day=2000)
    with pytest.raises(PolicyRefusal, match="max_trees"):
        train(bank, data, trees=4)
    train(bank, data)
    scores(bank, data)
    with pytest.raises(PolicyRefusal, match="max_rows_scored_per_day"):
        scores(bank, data)
    assert telco.policies(data)[0].spent["max_rows_scored_per_day"] == 1000


def test_a_model_name_is_one_job_until_replaced_or_deleted(bank, telco, data, tmp_path):
    first = train(bank, data)
    assert train(bank, data).id == first.id
    with pytest.raises(InputError, match="--replace"):
        train(bank, data, trees=2)
    second = train(bank, data, trees=2, replace=True)
    assert [model.job for model in bank.models() if model.name == data] == [second.id]

    rival = make_home(tmp_path / "rival2", "initiator")
    introduce(rival, telco.home)
    telco.set_policy(data, "rival2")
    channel = DialledChannel(rival, telco.home.card)
    pairings = [Pairing(dataset=data, ids=1000)]
    channel.send(
        Opening(
            protocol_version=PROTOCOL_VERSION, job="e" * 16, operation="predict", pairings=pairings
        )
    )
    channel.send(ScoringTerms(model=second.id))
    with pytest.raises(InputError, match="holds no part of this model"):
        channel.receive(Acceptance)
    channel.close()
    telco.home.untrust("rival2")

    telco.delete_model(second.id)
    with pytest.raises(InputError, match="holds no part of this model"):
        scores(bank, data)
    bank.delete_model(data)
    with pytest.raises(InputError, match="no model"):
        scores(bank, data)


def test_continuing_a_model_equals_training_it_in_one_go(bank, data):
    train(bank, data, "start-" + data, trees=2)
    train(bank, data, "more-" + data, trees=1, continue_from="start-" + data)
    train(bank, data)
    assert scores(bank, data, "more-" + data).equals(scores(bank, data))
    assert bank.model("start-" + data).summary["trees"] == 2


def test_a_validation_set_is_scored_as_predict_would(bank, telco, data):
    own, theirs = tables(f"{data}-held", seed=1)
    bank.add_dataset(f"{data}-held", own, id="id", label="bad")
    telco.add_dataset(f"{data}-held", theirs, id="key", allow="bank")
    held = {"telco": f"{data}-held"}
    job = train(bank, data, validation=f"{data}-held", validation_with=held)
    scored = bank.predict(data, f"{data}-held", held).with_columns(own["bad"]).drop_nulls()
    auc = roc_auc_score(scored["bad"], scored["score"])
    assert job.result["metrics"]["validation_auc"] == pytest.approx(auc)
    assert ("telco", "scored_rows", 1000) in subjects(telco, job) & subjects(bank, job)


def test_a_job_stops_when_consent_is_withdrawn_and_never_resumes_on_other_rows(bank, telco, data):
    parameters = {"model": data, "options": SMALL | {"trees": 5000}}
    job = bank.submit("train", data, {"telco": data}, parameters)
    wait_until(lambda: bank.job(job.id).done)
    telco.revoke_policy(data, "bank")
    with pytest.raises(PolicyRefusal, match="allow"):
        bank.wait(job.id)
    telco.add_dataset(data, tables(data, seed=2)[1], id="key", allow="bank", replace=True)
    with pytest.raises(InputError, match=r"telco: .*replaced"):
        bank.wait(bank.resume(job.id).id)
    bank.add_dataset(data, tables(data, seed=2)[0], id="id", label="bad", replace=True)
    with pytest.raises(InputError, match="cannot resume"):
        bank.resume(job.id)
