import select
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from nodes import TestNode, cli, cli_process, cli_text, introduce, tables, wait_until
from veilboost_common.errors import InputError, PartnerUnreachable, PolicyRefusal

QUOTA = "max_rows_scored_per_day"


class Scored:
    """A model with its data sets, whose own features are of every kind."""

    def __init__(self, bank, partners, name, classes=2, **options):
        own, self.theirs = tables(name, rows=800)
        number = own["id"].str.extract(r"(\d+)$").cast(int).to_numpy()
        bad = own["bad"].to_numpy()
        self.own = own.with_columns(
            bad=pl.Series(bad if classes == 2 else [f"c{n}" for n in number % 5 * 2 + bad]),
            grade=pl.Series(np.array(["AA", "Aa", "married", ""])[(number % 3 + bad) % 4]),
            since=pl.Series([date(2020, 1, 1) + timedelta(int(n)) for n in number % 9 + 4 * bad]),
            income=pl.when(pl.Series(number % 7 < bad)).then(-999).otherwise("income"),
        )
        self.bank, self.name = bank, name
        self.partners = dict.fromkeys([partner.name for partner in partners], name)
        bank.add_dataset(name, self.own, id="id", label="bad", missing=["-999"])
        for at, partner in enumerate(partners):
            theirs = self.theirs[50 * at :].with_columns(plan=pl.col("telco_marker") > at)
            partner.add_dataset(name, theirs, id="key", allow="bank")
            partner.set_policy(name, "bank", allow_open=True, allow_multiway=True, open_budget=1e6)
        options = options or {"trees": 4, "depth": 3}
        self.job = bank.train(name, self.partners, model=name, **options).id
        matched = pl.col("id").is_in(self.theirs["key"][100:].implode())
        self.hit = self.own.filter(matched).row(0, named=True)
        self.miss = self.hit | {"id": "nobody"}

    def score(self, row=None, **options):
        row = row or self.hit
        return self.bank.score(self.name, row["id"], row, self.partners, **options)

    def check_against_batch(self, rows=60, **options):
        batch = self.bank.predict(self.name, self.name, self.partners, **options).head(rows)
        with ThreadPoolExecutor(16) as pool:
            online = pool.map(
                lambda row: self.score(row, **options), self.own.head(rows).to_dicts()
            )
        for one, expected in zip(online, batch.drop("id").to_dicts(), strict=True):
            found = one.model_dump(exclude={"scores", "reasons", "model_job"}, exclude_none=True)
            found |= {f"score_{name}": score for name, score in one.scores.items()}
            for rank, reason in enumerate(one.reasons, 1):
                found[f"reason_{rank}"] = reason.feature
                found[f"contribution_{rank}"] = reason.contribution
            assert found == {name: value for name, value in expected.items() if value is not None}
        return set(batch["status"])


@pytest.fixture
def scored(bank, telco, data):
    return Scored(bank, [telco], f"online-{data}")


def sessions(node, scored):
    return [job for job in node.jobs() if (job.kind, job.dataset) == ("score", scored.name)]


def test_online_equals_batch_with_reasons_and_points(scored, telco):
    assert scored.check_against_batch() == {"ok", "unmatched"}
    assert scored.check_against_batch(reasons=3, scorecard=True) == {"ok", "unmatched"}
    assert 1 <= len(sessions(telco, scored)) <= 4


@pytest.mark.parametrize(
    "options",
    [{"trees": 1, "depth": 2}, {"learner": "c45", "split_search": "open", "depth": 3}],
    ids=["softmax", "c45"],
)
def test_online_equals_batch_with_many_classes(bank, telco, data, options):
    scored = Scored(bank, [telco], f"online-{data}", classes=10, **options)
    assert "ok" in scored.check_against_batch(30, reasons=2)


def test_the_command_and_bad_input(scored, bank, telco):
    values = [f"{name}={scored.hit[name]}" for name in ("income", "grade", "since")]
    command = ["score", scored.name, *values, "--with", f"telco:{scored.name}"]
    command += ["--home", bank.home.path, "--reasons", 2, "--id"]
    assert cli(*command, scored.hit["id"]) == scored.score(reasons=2).model_dump()
    assert "contribution" in cli_text(*command, scored.hit["id"])
    assert cli(*command, "nobody")["status"] == "unmatched"

    spent = telco.policies(scored.name)[0].spent[QUOTA]
    for change, message in [
        ({"since": 45000}, "held dates in training"),
        ({"since": "soon"}, "'soon'"),
        ({"id": ""}, "id is empty"),
        ({"id": ["a", "b"]}, "one --id for each"),
    ]:
        with pytest.raises(InputError, match=message):
            scored.score(scored.hit | change)
    with pytest.raises(InputError, match="no column"):
        scored.score({"id": "a"})
    with pytest.raises(InputError, match="takes --with telco"):
        bank.score(scored.name, "a", scored.hit)
    with pytest.raises(InputError, match="--reasons"):
        scored.score(reasons=-1)
    assert telco.policies(scored.name)[0].spent[QUOTA] == spent


def test_misses_count_against_the_quota_and_calls_share_ledger_entries(scored, bank, telco):
    def entries(node):
        found = node.audit(partner="telco")
        return [entry for entry in found if entry.operation == "score" and entry.amount]

    before = [sum(entry.amount for entry in entries(node)) for node in (bank, telco)]
    telco.set_policy(scored.name, "bank", **{QUOTA: 20})

    def call(number):
        try:
            return scored.score(scored.miss if number % 2 else None).status
        except PolicyRefusal as refusal:
            assert QUOTA in str(refusal)
            return "refused"

    with ThreadPoolExecutor(12) as pool:
        statuses = list(pool.map(call, range(26)))
    statuses += iter(lambda: call(0), "refused")  # a round that did not fit may have left room
    assert len(statuses) - statuses.count("refused") == 20
    after = [sum(entry.amount for entry in entries(node)) for node in (bank, telco)]
    assert np.subtract(after, before).tolist() == [20, 20]
    online = [entry for entry in telco.audit(dataset=scored.name) if entry.operation == "score"]
    assert len(online) <= 2 * 4  # the hour may have turned
    assert {entry.subject for entry in online} == {"set_size", "common_ids", "scored_rows"}
    for node in bank, telco:
        assert scored.hit["id"] not in node.child.log.read_text()


def test_an_open_session_follows_the_operators(scored, bank, telco):
    name, first = scored.name, scored.score()
    telco.set_policy(name, "bank", operations=["train"])
    with pytest.raises(PolicyRefusal, match="operations"):
        scored.score()
    telco.set_policy(name, "bank", operations=["train", "predict"])
    assert scored.score() == first
    telco.revoke_policy(name, "bank")
    with pytest.raises(PolicyRefusal, match="allow"):
        scored.score()
    telco.set_policy(name, "bank")

    for node, other, error in (telco, bank, PartnerUnreachable), (bank, telco, InputError):
        assert scored.score() == first
        node.home.untrust(other.name)
        try:
            with pytest.raises(error, match="trust"):
                scored.score()
        finally:
            introduce(bank.home, telco.home)

    assert scored.score() == first
    changed = scored.theirs.with_columns(-pl.col("telco_marker"), plan=False)
    changed = changed.with_columns(pl.col("key").replace(changed["key"][0], "nobody"))
    telco.add_dataset(name, changed, id="key", replace=True)
    assert scored.score() != first
    assert scored.score(scored.miss).status == "ok"
    scored.check_against_batch(5)

    newer = bank.train(name, scored.partners, model=name, trees=1, depth=1, replace=True).id
    assert scored.score().model_job == newer != first.model_job
    telco.delete_model(newer)
    with pytest.raises(InputError, match="deleted"):
        scored.score()
    bank.delete_model(name)
    with pytest.raises(InputError, match="no model"):
        scored.score()


def test_calls_that_wait_on_a_silent_partner_fail_together(scored, bank, telco):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        bank.home.trust(telco.home.card.model_copy(update={"address": address}))
        try:
            with ThreadPoolExecutor(12) as pool:
                calls = [pool.submit(scored.score) for _ in range(12)]
        finally:
            introduce(bank.home, telco.home)
        assert all(isinstance(call.exception(), PartnerUnreachable) for call in calls)
        attempts = 0
        while select.select([silent], [], [], 0)[0]:
            silent.accept()[0].close()
            attempts += 1
    assert 1 <= attempts < 12
    assert scored.score().status == "ok"


def test_a_batch_with_serials_for_dates_is_refused_at_no_cost(scored, bank, telco):
    serials = scored.own.with_columns(pl.col("since").cast(pl.Int32) + 25569)
    with pytest.raises(InputError, match="'since' held dates in training"):
        bank.predict(scored.name, serials, scored.partners)
    assert telco.policies(scored.name)[0].spent[QUOTA] == 0


def test_a_model_without_partners_or_splits_is_scored_too(bank, data):
    bank.train(data, model=data, trees=1, gamma=1e9)
    assert bank.score(data, "anyone", {}).score == bank.predict(data, data)["score"][0]


def test_scoring_goes_on_while_training_takes_every_slot(scored, bank, telco):
    options = {"trees": 5000, "depth": 2, "learning_rate": 0.001}
    jobs = [
        bank.submit(
            "train",
            scored.name,
            scored.partners,
            {"model": f"{scored.name}-{n}", "options": options},
        ).id
        for n in range(2)
    ]
    try:
        wait_until(lambda: all(bank.job(id).done for id in jobs))
        assert scored.score().status == "ok"
        assert [telco.job(id).state for id in jobs] == ["running"] * 2
    finally:
        for id in jobs:
            bank.cancel(id)


def test_two_partners_a_restart_and_idle_sessions(tmp_path):
    bank = TestNode(tmp_path / "bank", "initiator", score_idle_seconds=3, score_sessions=2)
    partners = [TestNode(tmp_path / name, "participant") for name in ("telco", "shop")]
    telco, shop = partners
    try:
        for partner in partners:
            introduce(bank.home, partner.home)
        for node in bank, *partners:
            node.await_serving()
        scored = Scored(bank, partners, "both", trees=2, depth=2)
        assert scored.check_against_batch(40) == {"ok", "unmatched"}
        first = scored.score()
        shop.kill()
        with pytest.raises(PartnerUnreachable, match="shop"):
            scored.score()
        values = [f"{name}={value}" for name, value in scored.hit.items()]
        arguments = ["--id", "a", "--with", "telco:both", "--with", "shop:both"]
        assert (
            cli_process("score", "both", *values, *arguments, "--home", bank.home.path).returncode
            == 4
        )
        shop.restart()
        assert scored.score() == first
        wait_until(lambda: all(job.ended for job in sessions(telco, scored)))
        assert scored.score() == first
        assert len(sessions(telco, scored)) <= 2
    finally:
        for node in bank, *partners:
            node.stop()
