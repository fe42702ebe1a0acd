"""Screening through real nodes: selections, training on them, the policy and the ledger."""

from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

from nodes import cli, cli_text, tables
from veilboost import InputError, PolicyRefusal, VeilboostError
from veilboost_common.wire.screening_pb2 import ScreeningTerms
from veilboost_participant.node.kinds.screen import _Consent

SMALL = {"trees": 2, "depth": 3, "bins": 8}


def screen(bank, data, selection=None, **options):
    return bank.screen(data, {"telco": data}, selection=selection or data, **options)


def subjects(node, job):
    return {
        (entry.sender, entry.subject, entry.rows, entry.amount) for entry in node.audit(job=job.id)
    }


def test_training_on_a_selection_equals_training_on_only_its_columns(bank, telco, data):
    own, theirs = tables(data)
    own = own.with_columns(shoe_size=np.random.default_rng(5).normal(size=len(own)))
    bank.add_dataset(data, own, id="id", label="bad", replace=True)
    job = screen(bank, data)
    assert job.result["selected"] == {"bank": ["income"], "telco": ["#1"]}
    assert (job.result["tests"], job.result["secure_tests"]) == (4, 2)
    assert telco.selection(f"bank:{data}").summary["released_as"] == {"telco_marker": "#1"}
    assert subjects(bank, job) == subjects(telco, job)
    assert ("telco", "screening_sums", 1000, 8) in subjects(telco, job)
    assert screen(bank, data).id == job.id

    narrow = f"{data}-narrow"
    bank.add_dataset(narrow, own.drop("shoe_size"), id="id", label="bad")
    telco.add_dataset(narrow, theirs.drop("noise"), id="key", allow="bank")
    signs = {"shoe_size": 1}
    bank.train(
        data, {"telco": data}, model=data, selection=data, monotone_constraints=signs, **SMALL
    )
    bank.train(narrow, {"telco": narrow}, model=narrow, **SMALL)
    first, second = (bank.predict(model, narrow, {"telco": narrow}) for model in (data, narrow))
    assert first.equals(second)

    telco.delete_selection(f"bank:{data}")
    with pytest.raises(VeilboostError, match="holds no part of this selection"):
        bank.train(data, {"telco": data}, model=f"{data}-late", selection=data, **SMALL)


def test_the_partners_features_are_named_only_as_its_policy_allows(bank, telco, data):
    def names(release):
        telco.set_policy(data, "bank", feature_release=release, screening_budget=1)
        job = screen(bank, data, replace=True)
        entered = {subject for _, subject, _, _ in subjects(telco, job)}
        ranked = bank.ranking(data).filter(party="telco")["feature"].to_list()
        return ranked, entered & {"feature_names", "feature_aliases"}

    assert names("none") == (["#1", "#2"], set())
    aliases, entered = names("alias")
    assert entered == {"feature_aliases"}
    assert telco.selection(f"bank:{data}").summary["released_as"] == {"telco_marker": aliases[0]}
    jobs = [job for job in bank.jobs() if job.dataset == data]  # other tests release the name
    kept = bank.ranking(data).write_json() + str(bank.selection(data)) + str(jobs)
    assert "telco_marker" not in kept
    assert names("name") == (["telco_marker", "noise"], {"feature_names"})


@pytest.mark.parametrize(
    "options", [{}, {"method": "iv"}, {"method": "dcov", "sampling": "case-control"}], ids=str
)
def test_one_run_on_500_rows_fits_the_default_budget_and_repeats_do_not(bank, telco, data, options):
    own, theirs = tables(f"{data}-few", rows=700)
    own = own.with_columns(bad=(pl.int_range(len(own)) % 25 == 0).cast(int))
    bank.add_dataset(data, own, id="id", label="bad", replace=True)
    telco.add_dataset(data, theirs, id="key", allow="bank", replace=True)
    job = screen(bank, data, **options)
    assert job.result["rows"] == 500
    entered = {subject for _, subject, _, _ in subjects(bank, job)}
    assert ("case_control_sample" in entered) == ("sampling" in options)
    with pytest.raises(PolicyRefusal, match=r"screening_budget.*sums a feature"):
        screen(bank, data, replace=True, **options)
    assert bank.selection(data).job == job.id


def test_spending_outlasts_a_restart_and_follows_the_data_to_other_rows_and_names(
    bank, telco, data
):
    own, theirs = tables(data)
    screen(bank, data)
    telco.kill()
    telco.restart()
    telco.add_dataset(f"{data}-new", theirs, id="key", allow="bank")
    telco.add_dataset(data, theirs[1:], id="key", replace=True)
    bank.add_dataset(data, own[:600], id="id", label="bad", replace=True)
    for name in data, f"{data}-new":
        with pytest.raises(PolicyRefusal, match="screening_budget"):
            bank.screen(data, {"telco": name}, selection=data, replace=True)
        assert telco.policies(name)[0].spent["screening_budget"] == pytest.approx(8 / 1000)


def test_a_job_that_breaks_off_before_its_sums_pays_for_the_numbers_of_scores():
    session = Mock(spec=["policy", "partner", "node", "enter", "check_budget", "spend"])
    session.policy().feature_release = "none"
    consent = _Consent(session, ScreeningTerms(method="ranks"))
    consent.admit(600)
    session.spend.assert_called_once_with("screening_budget", 1, 600)


def test_the_policy_can_forbid_screening(bank, telco, data):
    telco.set_policy(data, "bank", operations=["train"])
    with pytest.raises(PolicyRefusal, match="operations"):
        screen(bank, data)


def test_a_selection_that_cannot_serve_is_refused_before_training(bank, data):
    with pytest.raises(InputError, match="there is no selection"):
        bank.train(data, model=data, selection=data)
    bank.screen(data, selection=data)
    with pytest.raises(InputError, match="made without telco"):
        bank.train(data, {"telco": data}, model=data, selection=data)
    bank.screen(data, selection=data, replace=True, method="iv", min_iv=50)
    with pytest.raises(InputError, match="is empty"):
        bank.train(data, model=data, selection=data)


def test_too_few_events_are_refused_before_the_partner_is_called(bank, telco, data):
    own = tables(data)[0].with_columns(bad=(pl.int_range(pl.len()) < 4).cast(int))
    bank.add_dataset(data, own, id="id", label="bad", replace=True)
    with pytest.raises(InputError, match=r"Too few events.*only 4 of 1,100"):
        screen(bank, data)
    assert not telco.audit(dataset=data)


def test_a_blind_sample_says_what_it_left_out(bank, telco, data):
    telco.set_policy(data, "bank", screening_budget=1)
    words = ("screen", data, "--with", f"telco:{data}", "--selection", data, "--method", "dcov")
    printed = cli_text(*words, "--sample-rows", 100, "--home", bank.home.path)
    assert "only 100 of the 1,000 rows" in printed
    assert "--method ranks tests every row" in printed


def test_the_commands_show_and_write_the_ranked_table(bank, telco, data, tmp_path):
    home, file = ("--home", bank.home.path), tmp_path / "iv.csv"
    words = ("screen", data, "--with", f"telco:{data}", "--selection", data, "--method", "iv")
    printed = cli(*words, "--output", file, *home)
    assert [row["feature"] for row in printed["ranking"]] == ["#1", "income", "#2"]
    bins = pl.read_csv(file)
    assert bins.group_by("feature").agg(pl.sum("rows"))["rows"].to_list() == [1000] * 3
    assert bins.filter(party="bank")["values"].str.contains(" to ").all()
    assert set(bins.filter(party="telco")["values"].fill_null("")) == {""}
    assert cli("selections", "show", data, *home)["ranking"] == printed["ranking"]
    assert "information value" in cli_text("selections", "show", data, *home)
    assert "telco_marker" in cli_text(
        "selections", "show", f"bank:{data}", "--home", telco.home.path
    )
    assert data in cli_text("selections", *home)
    cli("selections", "delete", data, *home)
    assert data not in [selection.name for selection in bank.selections()]
