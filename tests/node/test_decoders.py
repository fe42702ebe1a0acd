"""Whatever bytes or field values arrive, a node answers or gives a reason, and goes on serving."""

import io
import math
import secrets

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import ParseDict
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from calls import connect, frame, opening, session_status
from nodes import tables
from veilboost import InputError
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.node.transport import MAX_MESSAGE_BYTES
from veilboost_common.wire import operator_pb2 as pb
from veilboost_common.wire.peer_pb2 import Frame
from veilboost_common.wire.screening_pb2 import ScreeningTerms
from veilboost_common.wire.session_pb2 import Opening, ScoringTerms, TrainingTerms
from veilboost_initiator.node.kinds import KINDS
from veilboost_participant.node.policy import Policy

Code = grpc.StatusCode
NAME = "decoded"  # of the only data sets and model that these tests can touch
WORDS = [NAME, "telco", "bank", "id", "bad", "open", "sealed", "ranks", "id3", *KINDS]
TEXTS = st.one_of(
    st.sampled_from(WORDS),
    st.sampled_from(["", "..", f"../{NAME}", "a\0b", "x" * 5000]),
    st.text(max_size=4),
)
NUMBERS = st.sampled_from([0, 1, 2, 3, 1000, 2**31 - 1, -1, 0.5, 1e300, math.inf, math.nan])
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=3,
)
METHODS = [
    method for service in pb.DESCRIPTOR.services_by_name.values() for method in service.methods
]


def examples(count):
    quiet = {"deadline": None, "suppress_health_check": HealthCheck, "database": None}
    return settings(max_examples=count, derandomize=True, **quiet)


def settings_of(model, /, **fixed):
    some = st.dictionaries(st.sampled_from(list(model.model_fields)), VALUES, max_size=2)
    return st.builds(lambda known, more: known | more, st.fixed_dictionaries(fixed), some)


def fields_of(descriptor):
    """Any JSON form of a message."""
    if descriptor.full_name == "google.protobuf.Struct":
        return settings_of(DatasetOptions, id=st.just(["id"])) | settings_of(Policy)

    def values(field):
        if field.message_type:
            one = fields_of(field.message_type)
        else:
            one = {
                FieldDescriptor.TYPE_STRING: TEXTS,
                FieldDescriptor.TYPE_BYTES: st.just("UEFSMQ=="),
                FieldDescriptor.TYPE_BOOL: st.booleans(),
                FieldDescriptor.TYPE_UINT64: st.sampled_from([0, 1, 1000, 2**64 - 1]),
            }.get(field.type, st.sampled_from([0, 1, 2, 4, 1000, 2**31 - 1]))
        return st.lists(one, max_size=2) if field.is_repeated else one

    return st.fixed_dictionaries({field.name: values(field) for field in descriptor.fields})


def messages(descriptor):
    return fields_of(descriptor).map(lambda f: ParseDict(f, GetMessageClass(descriptor)()))


@st.composite
def damaged(draw, whole):
    at, dropped = draw(st.integers(0, len(whole))), draw(st.integers(0, 4))
    return whole[:at] + draw(st.binary(max_size=4)) + whole[at + dropped :]


@pytest.fixture(scope="module")
def operators(federation, tmp_path_factory):
    """A channel to each node as its operator, and a file to name as a source."""
    bank, telco = federation
    own, theirs = tables(NAME)
    own.write_csv(source := tmp_path_factory.mktemp(NAME) / "loans.csv")
    bank.add_dataset(NAME, own, id="id", label="bad")
    telco.add_dataset(NAME, theirs, id="key", allow="bank")
    bank.train(NAME, {"telco": NAME}, model=NAME, trees=1, depth=2, bins=8)
    with connect(bank.home, bank, "operator") as one, connect(telco.home, telco, "operator") as two:
        yield one, two, str(source)


def status_of(channel, method, *requests):
    """The status, and the last answer."""
    path = f"/{method.containing_service.full_name}/{method.name}"
    try:
        answers = list(channel.stream_stream(path)(iter(requests), timeout=120))
    except grpc.RpcError as error:
        return error.code(), error.details()
    return Code.OK, answers[-1] if answers else b""


def method_named(name):
    return next(method for method in METHODS if method.name == name)


@pytest.mark.parametrize(
    ("operation", "terms"),
    [("train", TrainingTerms), ("predict", ScoringTerms), ("screen", ScreeningTerms)],
)
@examples(40)
@given(st.data())
def test_any_terms_are_accepted_or_refused_for_a_reason(
    federation, operators, operation, terms, data
):
    bank, telco = federation
    payload = data.draw(messages(terms.DESCRIPTOR)).SerializeToString()
    payload = data.draw(st.just(payload) | damaged(payload))
    first = frame(opening(NAME, operation=operation, job=secrets.token_hex(8)))
    second = Frame(kind=terms.DESCRIPTOR.full_name, payload=payload).SerializeToString()
    with connect(bank.home, telco) as channel:
        code, details = session_status(channel, first, second)
    if code == Code.UNAVAILABLE:  # accepted, and then left by us
        assert "ended the session" in details
    else:
        assert code in (Code.FAILED_PRECONDITION, Code.PERMISSION_DENIED, Code.INVALID_ARGUMENT)


@examples(80)
@given(messages(Opening.DESCRIPTOR), st.booleans(), st.data())
def test_any_opening_ends_for_a_reason(federation, operators, message, well_named, data):
    bank, telco = federation
    if well_named:
        message.protocol_version, message.job = opening("").protocol_version, secrets.token_hex(8)
        message.operation = "align"
    payload = data.draw(st.just(whole := message.SerializeToString()) | damaged(whole))
    sent = Frame(kind=Opening.DESCRIPTOR.full_name, payload=payload).SerializeToString()
    with connect(bank.home, telco) as channel:
        code, details = session_status(channel, sent)
    assert code not in (Code.INTERNAL, Code.UNKNOWN), details
    assert code != Code.UNAVAILABLE or "ended the session" in details


@pytest.mark.parametrize("kind", KINDS)
@examples(40)
@given(st.data())
def test_a_job_with_any_parameters_is_queued_or_refused(federation, operators, kind, data):
    model = KINDS[kind].parameters
    fixed = {"model": st.just(NAME)} if kind == "predict" else {}
    if product := {"train": "model", "screen": "selection"}.get(kind):
        fixed[product] = st.just(f"{NAME}-new")
    if "options" in model.model_fields:
        fixed["options"] = settings_of(model.model_fields["options"].annotation)
    request = pb.SubmitJobRequest(kind=kind, dataset=NAME)
    request.partners.add(name="telco", dataset=NAME)
    request.parameters.update(data.draw(settings_of(model, **fixed)))
    code, answer = status_of(operators[0], method_named("SubmitJob"), request.SerializeToString())
    assert code in (Code.OK, Code.INVALID_ARGUMENT), answer
    if code == Code.OK:
        assert (
            "unexpected"
            not in federation[0].cancel(pb.SubmitJobResponse.FromString(answer).job.id).error
        )


def test_an_operators_broken_calls_are_refused(federation, operators):
    bank, upload = federation[0], method_named("UploadDataset")
    header = pb.UploadDatasetRequest(header={"name": "cut", "options": {"id": ["id"]}})
    tables()[0].write_parquet(parquet := io.BytesIO())
    half = pb.UploadDatasetRequest(parquet=parquet.getvalue()[:5000])
    whole = pb.UploadDatasetRequest(parquet=parquet.getvalue())
    oversized = pb.UploadDatasetRequest(parquet=bytes(MAX_MESSAGE_BYTES + 1))
    last = pb.UploadDatasetRequest(last=True)
    before = bank.datasets()
    for requests in (
        [],
        [whole, last],
        [header, last],
        [header, half, last],
        [header, whole],
        [header, whole, oversized, last],
    ):
        code, details = status_of(operators[0], upload, *(r.SerializeToString() for r in requests))
        assert code in (Code.INVALID_ARGUMENT, Code.RESOURCE_EXHAUSTED), details
    truncated = [header.SerializeToString(), whole.SerializeToString(), b"\x12\x7f"]
    assert status_of(operators[0], upload, *truncated)[0] == Code.INTERNAL
    assert bank.datasets() == before


@pytest.mark.parametrize("name", ["../model", "a/b", "a\\b", ".", "-x", "a\0"])
def test_a_product_cannot_be_named_with_path_characters(federation, operators, name):
    with pytest.raises(InputError, match="not a name"):
        federation[0].train(NAME, model=name)
    with pytest.raises(InputError, match="not a name"):
        federation[0].screen(NAME, selection=name)


@pytest.mark.parametrize("number", [math.nan, math.inf])
def test_a_setting_that_is_not_finite_is_bad_input(federation, operators, number):
    with pytest.raises(InputError, match="finite"):
        federation[0].submit("train", NAME, {}, {"model": "never", "options": {"gamma": number}})
    with pytest.raises(InputError, match="finite"):
        federation[1].set_policy(NAME, "bank", open_budget=number)


# Last, since it may remove the data sets and the model.
@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
@examples(12)
@given(st.data())
def test_any_operator_request_is_answered_or_refused(federation, operators, method, data):
    *channels, source = operators
    whole = data.draw(messages(method.input_type)).SerializeToString()
    sent, allowed = data.draw(st.just(whole) | damaged(whole)), {Code.OK, Code.INVALID_ARGUMENT}
    try:
        request = GetMessageClass(method.input_type).FromString(sent)
        if method.name == "AddDataset":  # the node must read no file but the test's own
            request.source = source
            sent = request.SerializeToString()
    except DecodeError:
        allowed = {Code.INTERNAL}  # gRPC's own refusal
    outcomes = [status_of(channel, method, sent) for channel in channels]
    offered = [outcome for outcome in outcomes if outcome[0] != Code.UNIMPLEMENTED]
    assert offered and {code for code, _ in offered} <= allowed, outcomes
    assert all(node.status().serving for node in federation)
