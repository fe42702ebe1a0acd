"""What a node refuses at its port. After each refusal it must still serve."""

import secrets
import urllib.request

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from calls import connect, frame, opening, session_status
from nodes import introduce, make_home
from veilboost import PartnerUnreachable, PolicyRefusal
from veilboost_common.node.failures import NotTrusted
from veilboost_common.node.streams import DialledChannel
from veilboost_common.node.transport import MAX_MESSAGE_BYTES
from veilboost_common.wire import operator_pb2, operator_pb2_grpc
from veilboost_common.wire.peer_pb2 import Frame
from veilboost_common.wire.session_pb2 import Acceptance, TrainingTerms

Code = grpc.StatusCode


def first_answer(home, card, dataset, **changes):
    channel = DialledChannel(home, card)
    try:
        channel.send(opening(dataset, **changes))
        return channel.receive(Acceptance)
    finally:
        channel.close()


def test_a_partner_may_make_no_operator_call(bank, telco):
    services = operator_pb2.DESCRIPTOR.services_by_name
    methods = [*services["Operator"].methods, *services["Policies"].methods]
    with connect(bank.home, telco) as channel:
        for method in methods:
            call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
            with pytest.raises(grpc.RpcError) as failure:
                list(call(iter([b""]), timeout=30))
            assert failure.value.code() == Code.PERMISSION_DENIED, method.name
    with connect(telco.home, bank) as channel, pytest.raises(grpc.RpcError) as failure:
        operator_pb2_grpc.OperatorStub(channel).ListJobs(operator_pb2.ListJobsRequest(), timeout=30)
    assert failure.value.code() == Code.UNAVAILABLE


def test_there_is_no_way_in_without_a_certificate(telco):
    card = telco.home.card
    anonymous = grpc.ssl_channel_credentials(card.certificate.encode())
    options = [("grpc.ssl_target_name_override", "veilboost"), ("grpc.enable_http_proxy", 0)]
    for channel in (
        grpc.insecure_channel(card.address, options),
        grpc.secure_channel(card.address, anonymous, options),
    ):
        with channel:
            assert session_status(channel, frame(opening("any")))[0] == Code.UNAVAILABLE


def test_trust_and_untrust_take_effect_while_serving(telco, data, tmp_path):
    other = make_home(tmp_path / "other", "initiator")
    with pytest.raises(PartnerUnreachable, match="does not trust this node"):
        first_answer(other, telco.home.card, data)

    introduce(other, telco.home)
    refusals = []
    for dataset, job in ((data, "a" * 16), ("absent", "b" * 16)):
        with pytest.raises(PolicyRefusal, match="setting allow") as refusal:
            first_answer(other, telco.home.card, dataset, job=job)
        refusals.append(str(refusal.value).replace(dataset, ""))
    assert refusals[0] == refusals[1]

    with connect(other, telco) as channel:
        assert session_status(channel, b"")[0] == Code.FAILED_PRECONDITION
        telco.home.untrust("other")
        assert session_status(channel, b"")[0] == Code.UNAUTHENTICATED


def test_another_partners_job_is_out_of_reach(bank, telco, data, tmp_path):
    job = bank.wait(bank.submit("align", data, {"telco": data}).id)
    other = make_home(tmp_path / "rival", "initiator")
    introduce(other, telco.home)
    telco.set_policy(data, "rival")
    with connect(other, telco) as channel:
        code, details = session_status(channel, frame(opening(data, job=job.id)))
    telco.home.untrust("rival")
    assert (code, "another job" in details) == (Code.FAILED_PRECONDITION, True)
    assert telco.job(job.id).state == "done"


def test_another_certificate_at_the_partners_address_is_refused(bank, telco, data, tmp_path):
    expected = make_home(tmp_path / "telco", "participant").card
    with pytest.raises(NotTrusted, match="another certificate"):
        first_answer(
            bank.home, expected.model_copy(update={"address": telco.home.card.address}), data
        )


def test_bad_messages_are_refused_and_the_node_keeps_serving(bank, telco, data):
    good = frame(opening(data, job="c" * 16))
    cut_short = Frame(kind="veilboost.v1.Opening", payload=opening(data).SerializeToString()[:-3])
    wrong_size = Frame(kind="alignment.hash_key", payload=b"short")
    with connect(bank.home, telco) as channel:
        for messages, cause in [
            ([frame(opening(data, protocol_version=99))], "protocol version"),
            ([frame(opening("../" + data))], "properly"),
            ([frame(opening(data, job="../../job"))], "properly"),
            ([frame(opening(data, pairings=[]))], "properly"),
            ([frame(opening(data, operation="dump"))], "operation"),
            ([frame(Acceptance())], "was due"),
            ([good, good], "was due"),
            ([cut_short.SerializeToString()], "malformed"),
            ([good, wrong_size.SerializeToString()], "wrong size"),
        ]:
            code, details = session_status(channel, *messages)
            assert (code, cause in details) == (Code.FAILED_PRECONDITION, True), details
        assert session_status(channel, good[:-3])[0] == Code.INTERNAL
        oversized = Frame(payload=bytes(MAX_MESSAGE_BYTES + 1)).SerializeToString()
        assert session_status(channel, oversized)[0] == Code.RESOURCE_EXHAUSTED
    assert len(bank.align(data, {"telco": data})) == 1000


def test_another_partners_model_and_selection_look_absent(bank, telco, data, tmp_path):
    trained = bank.train(data, {"telco": data}, model=data, trees=1, depth=2, bins=8)
    screened = bank.screen(data, {"telco": data}, selection=data)
    other = make_home(tmp_path / "borrower", "initiator")
    introduce(other, telco.home)
    telco.set_policy(data, "borrower")
    terms = {"trees": 2, "depth": 2, "split_search": "sealed"}

    def answers(model, selection):
        for borrowed in ({"first_tree": 1, "continues": model}, {"selection": selection}):
            first = opening(data, operation="train", job=secrets.token_hex(8))
            yield session_status(channel, frame(first), frame(TrainingTerms(**terms, **borrowed)))

    with connect(other, telco) as channel:
        theirs, absent = list(answers(trained.id, screened.id)), list(answers("f" * 16, "f" * 16))
    telco.home.untrust("borrower")
    assert theirs == absent
    assert all("holds no part" in details for _, details in theirs)


def test_health_reflection_and_metrics(bank, telco, data):
    bank.align(data, {"telco": data})
    with connect(telco.home, telco, "operator") as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert answer.status == answer.SERVING
        reflection = ProtoReflectionDescriptorDatabase(channel)
        assert {"veilboost.v1.Operator", "veilboost.v1.Peer"} <= set(reflection.get_services())
        assert reflection.FindFileContainingSymbol("veilboost.v1.Policies").service
    address = bank.status().metrics
    assert address.startswith("127.0.0.1:")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/metrics") as page:
        assert b'veilboost_jobs_ended_total{kind="align",state="done"}' in page.read()
