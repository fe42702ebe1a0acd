"""The queue, the policy and the ledger, through the simplest kind of job."""

import pytest

from nodes import make_home, tables, wait_until
from veilboost import InputError, PartnerUnreachable, PolicyRefusal
from veilboost_common.node.capacity import Capacity
from veilboost_common.node.streams import PROTOCOL_VERSION, DialledChannel
from veilboost_common.wire.session_pb2 import Acceptance, Opening, Pairing


def test_common_ids_come_in_the_initiators_order_and_both_ledgers_agree(bank, telco, data):
    own, theirs = tables(data)
    common = bank.align(data, {"telco": data})
    assert common["id"].to_list() == [id for id in own["id"] if id in set(theirs["key"])]

    job = bank.jobs(limit=1)[0]
    assert (job.result["rows"], job.result["unmatched"]) == (1000, 100)
    assert telco.job(job.id).result["bytes"]["align"] > 0
    here, there = (
        {
            (entry.sender, entry.recipient, entry.subject, entry.rows)
            for entry in node.audit(job=job.id)
        }
        for node in (bank, telco)
    )
    assert here == there
    assert ("bank", "telco", "common_ids", 1000) in here
    for node in (bank, telco):
        assert {line["job"] for line in node.logs(job.id)} == {job.id}
        assert "customer-" not in node.child.log.read_text()


@pytest.mark.parametrize(
    ("setting", "value", "aligned"),
    [
        ("operations", ["train"], False),
        ("max_partner_ids", 1099, False),
        ("min_common_rows", 1101, False),
        ("min_common_rows", 1001, True),
    ],
)
def test_a_refusal_names_its_setting_and_comes_first(bank, telco, data, setting, value, aligned):
    telco.set_policy(data, "bank", **{setting: value})
    with pytest.raises(PolicyRefusal, match=f"telco: .*{setting}"):
        bank.align(data, {"telco": data})
    assert bool(telco.audit(dataset=data)) == aligned
    with pytest.raises(InputError, match="no output"):
        bank.output(bank.jobs(limit=1)[0].id)


def test_a_refused_job_resumes_once_the_policy_allows_it(bank, telco, data):
    telco.revoke_policy(data, "bank")
    job = bank.submit("align", data, {"telco": data})
    with pytest.raises(PolicyRefusal, match="allow"):
        bank.wait(job.id)
    telco.set_policy(data, "bank")
    assert bank.wait(bank.resume(job.id).id).result["rows"] == 1000


def test_no_common_ids_is_said_in_one_sentence(bank, telco, data):
    telco.add_dataset(data, tables("other")[1], id="key", replace=True)
    with pytest.raises(InputError, match="no ids in common with telco; compare how"):
        bank.align(data, {"telco": data})


def test_submitting_is_idempotent(bank, data):
    first = bank.submit("align", data, {"telco": data}, request_id=data)
    assert bank.submit("align", data, {"telco": data}, request_id=data).id == first.id
    with pytest.raises(InputError, match="another job"):
        bank.submit("align", data, {"telco": "other"}, request_id=data)
    bank.wait(first.id)


def test_what_is_sure_to_fail_is_never_queued(bank, data):
    before = bank.jobs()
    for arguments, cause in [
        (("align", "absent", {"telco": data}), "no data set"),
        (("align", data, {"stranger": data}), "not a trusted partner"),
        (("align", data, {"telco": "../" + data}), "not a name"),
        (("align", data), "needs a partner"),
        (("align", data, {"telco": data}, {"exports": True}), "exports"),
        (("dump", data), "no kind of job"),
    ]:
        with pytest.raises(InputError, match=cause):
            bank.submit(*arguments)
    assert bank.jobs() == before


def test_jobs_wait_their_turn_at_both_nodes(bank, telco, data):
    idle = [DialledChannel(bank.home, telco.home.card) for _ in range(2)]
    for at, channel in enumerate(idle):
        pairings = [Pairing(dataset=data, ids=1000)]
        job = f"{at:016x}"
        channel.send(
            Opening(
                protocol_version=PROTOCOL_VERSION, job=job, operation="align", pairings=pairings
            )
        )
        channel.receive(Acceptance)
    jobs = [bank.submit("align", data, {"telco": data}).id for _ in range(4)]
    wait_until(lambda: [bank.job(id).state for id in jobs] == ["retrying"] * 2 + ["queued"] * 2)
    assert "max_jobs" in bank.job(jobs[0]).error
    for node in (bank, telco):
        with pytest.raises(InputError, match="uses the data set"):
            node.remove_dataset(data)

    assert bank.cancel(jobs[3]).state == bank.cancel(jobs[0]).state == "cancelled"
    assert telco.cancel(f"{0:016x}").state == "cancelled"
    for channel in idle:
        channel.close()
    assert [bank.wait(id).result["rows"] for id in jobs[1:3]] == [1000, 1000]


def test_memory_is_shared_out_within_the_limit(tmp_path):
    capacity = Capacity(make_home(tmp_path / "telco", "participant", memory_limit_gb=1).settings)
    assert capacity.take("first", 600_000_000)
    assert not capacity.take("second", 600_000_000)
    capacity.release("first")
    assert capacity.take("second", 600_000_000)
    with pytest.raises(PolicyRefusal, match="memory_limit_gb"):
        capacity.check(1_000_000_001)


def test_a_partner_that_never_answers_fails_the_job_without_the_long_retry(bank, data, tmp_path):
    bank.home.trust(make_home(tmp_path / "asleep", "participant").card)
    with pytest.raises(PartnerUnreachable, match=r"cannot reach asleep.*connecting"):
        bank.align(data, {"telco": data, "asleep": data})
    bank.home.untrust("asleep")
