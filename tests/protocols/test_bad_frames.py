"""Each role of each job, against a mock partner that replays a damaged recording.

With the operating system's randomness held constant, a role repeats its recorded run up to the
damage. Every run must finish or raise a VeilboostError. A seeded sample of the damages is tried;
DAMAGES=100000 tries them all. To check the kernels' indices as well, set NUMBA_BOUNDSCHECK=1 and
point NUMBA_CACHE_DIR at an empty directory.
"""

import os
import random
from functools import cache

import numpy as np
import polars as pl
import pytest
from google.protobuf import symbol_database
from nacl import bindings

from federation import blank_model
from loopback import run_pair
from screening_runs import Agreeable, label_of
from tables import table_of
from veilboost_common.crypto.paillier import PrivateKey
from veilboost_common.data.cache import Cache
from veilboost_common.errors import PartnerUnreachable, ProtocolError, VeilboostError
from veilboost_common.protocols import lookup, paillier, screening
from veilboost_common.protocols.channel import Channel
from veilboost_common.screening.engine import screen, terms_of
from veilboost_common.screening_options import ScreenOptions
from veilboost_common.wire import training_pb2 as wire
from veilboost_common.wire.peer_pb2 import Frame
from veilboost_common.wire.screening_pb2 import ScreeningTerms
from veilboost_initiator import scoring
from veilboost_initiator.rounds import Examples
from veilboost_initiator.training import plan_for, train
from veilboost_participant import scoring as participant_scoring
from veilboost_participant.share import Share
from veilboost_participant.training import Grant, serve_training

RNG = np.random.default_rng(0)
OWN, FIRST, SECOND = RNG.normal(size=(3, 150))
LABELS = (OWN + 3 * FIRST + 3 * SECOND > 0).astype(float)
MINE, THEIRS = table_of({"own": OWN}), table_of({"first": FIRST, "second": SECOND})
JOBS = {
    "sealed": {"trees": 1, "early_stopping_rounds": 1},
    "open": {"trees": 1, "split_search": "open"},
    "multiway": {"learner": "c45", "split_search": "open"},
    "paillier": {"trees": 1, "split_search": "open", "cipher": "paillier"},
}
SCREENINGS = {"ranks": {}, "iv": {}, "dcov": {"sample_rows": 60}}
CONVERSATIONS = [(job, n) for job in (*JOBS, *SCREENINGS, "scoring", "lookup") for n in (0, 1)]


class Replay(Channel):
    def __init__(self, frames):
        self.frames = iter(frames)

    def write(self, frame):
        pass

    def read(self):
        for frame in self.frames:
            return frame
        raise PartnerUnreachable("the partner left")


@pytest.fixture(scope="module", autouse=True)
def constant_randomness():
    with pytest.MonkeyPatch.context() as patch:
        key = PrivateKey()  # its two primes must differ
        patch.setattr(paillier, "PrivateKey", lambda: key)
        patch.setattr(os, "urandom", lambda count: bytes(range(1, count + 1)))
        for name in dir(bindings):
            if "ed25519" in name and callable(function := getattr(bindings, name)):
                patch.setattr(bindings, name, cache(function))
        yield


def roles(job):
    if job in SCREENINGS:
        return screening_roles(ScreenOptions(method=job, **SCREENINGS[job]))
    if job == "lookup":
        return lookup_roles()
    if job == "scoring":
        model, share = recording("sealed")[0]
        return (
            lambda channel: scoring.ScoringSession(model, [channel]).scores(MINE),
            lambda channel: participant_scoring.ScoringSession(channel, share).serve(THEIRS),
        )

    def initiator(channel):
        model = blank_model(LABELS, 1, depth=2, bins=4, **JOBS[job])
        train(model, Examples(MINE, LABELS), [channel], Cache(), Examples(MINE, LABELS))
        return model

    monotone = {} if job == "multiway" else {"first": 1}
    return initiator, lambda channel: participant(channel, Share(run="run"), monotone)


def participant(channel, share, monotone):
    grant = Grant(monotone=monotone)
    return serve_training(channel, THEIRS, share, grant, Cache(), lambda share: None, THEIRS)


def screening_roles(options):
    def initiator(channel):
        channel.send(terms_of(options))
        source = screening.RemoteSource(channel)
        screen([source], label_of(LABELS), options)
        source.released_names()

    def answerer(channel):
        screening.check_terms(terms := channel.receive(ScreeningTerms))
        screening.answer_screening(channel, THEIRS, terms, Agreeable(channel))

    return initiator, answerer


def lookup_roles():
    def initiator(channel):
        listing = lookup.receive_listing(channel, lookup.Tags())
        asked = lookup.Lookup([channel], ["b", "z"])
        asked.conclude(asked.tickets([listing]))

    def answerer(channel):
        directory = lookup.make_directory(pl.Series(["a", "b", "c"]))
        lookup.send_listing(channel, directory, b"")
        lookup.answer_lookup(channel, directory, lookup.await_lookup(channel))

    return initiator, answerer


@cache
def recording(job):
    """Both roles' results, and the frames that each received."""
    watched = [lambda end, role=role: (role(end), end.seen) for role in roles(job)]
    return tuple(zip(*run_pair(*watched, record=True), strict=True))


def replay(job, side, at, *replacements, removed=1):
    frames = recording(job)[1][side]
    roles(job)[side](Replay([*frames[:at], *replacements, *frames[at + removed :]]))


def places(job, side):
    """Every structured message, and the first and last array of each kind."""
    kinds = [frame.kind for frame in recording(job)[1][side]]
    return [
        (at, frame)
        for at, frame in enumerate(recording(job)[1][side])
        if is_message(frame) or frame.kind not in kinds[:at] or frame.kind not in kinds[at + 1 :]
        if job in ("sealed", "scoring") or not frame.kind.startswith(("base", "ot_", "lattice"))
        if job != "paillier" or frame.kind.startswith("paillier")
    ]


def is_message(frame):
    return frame.kind.startswith("veilboost.")


def framed(message):
    return Frame(kind=message.DESCRIPTOR.full_name, payload=message.SerializeToString())


def extreme_variants(message):
    """The message with each field in turn, nested ones too, set to each extreme value."""
    for field in message.DESCRIPTOR.fields:
        if field.message_type:
            values = [*extreme_variants(getattr(message, field.name))]
        elif field.type == field.TYPE_STRING:
            values = ["", "open", "id3", "iv", "dcov", "ranks", "\x00" * 999]
        elif field.type == field.TYPE_BYTES:
            values = [b"", bytes(999)]
        elif field.type == field.TYPE_DOUBLE:
            values = [np.nan, -1, 5e-324, np.inf]
        elif field.type == field.TYPE_BOOL:
            values = [not getattr(message, field.name)]
        else:
            values = [0, 2, 12, -(2**31) if field.type == field.TYPE_SINT32 else 2**32 - 1]
        if field.is_repeated:
            values = [[values[-1]], values, values[:1] * 2]
        for value in values:
            variant = type(message)()
            variant.CopyFrom(message)
            variant.ClearField(field.name)
            variant.MergeFrom(type(message)(**{field.name: value}))
            yield variant


def some_of(cases):
    return random.Random(0).sample(cases, min(len(cases), int(os.environ.get("DAMAGES", 12))))


@pytest.mark.parametrize(("job", "side"), CONVERSATIONS)
def test_a_frame_of_the_wrong_size_or_kind_is_refused(job, side):
    replay(job, side, 0, removed=0)
    cases = []
    for at, frame in places(job, side):
        payloads = [frame.payload + b"\xff"]
        if not is_message(frame):
            payloads += [b"", frame.payload[:-8], frame.payload + bytes(1 << 20)]
        cases += [(at, Frame(kind=frame.kind, payload=payload)) for payload in payloads]
        cases.append((at, Frame(kind="other", payload=frame.payload)))
    for at, frame in some_of(cases):
        with pytest.raises(ProtocolError):
            replay(job, side, at, frame)


@pytest.mark.parametrize(("job", "side"), CONVERSATIONS)
def test_dropped_reordered_and_mutated_frames_never_crash(job, side):
    rng, frames, cases, refusals = np.random.default_rng(0), recording(job)[1][side], [], 0
    for at, frame in places(job, side):
        if is_message(frame):
            message = symbol_database.Default().GetSymbol(frame.kind).FromString(frame.payload)
            mutants = list(map(framed, extreme_variants(message)))
        else:
            lane = frame.payload[: 8 * (frame.kind == "gates.flight")]
            size = len(frame.payload) - len(lane)
            fills = bytes(size), b"\xff" * size, rng.bytes(size)
            mutants = [Frame(kind=frame.kind, payload=lane + fill) for fill in fills]
        cases += [(at, [mutant], 1) for mutant in mutants]
        cases += [(at, [], 1), (at, [frame], 0), (at, frames[at : at + 2][::-1], 2)]
    for at, replacements, removed in some_of(cases):
        try:
            replay(job, side, at, *replacements, removed=removed)
        except VeilboostError:
            refusals += 1
    assert refusals


def test_a_plan_shallower_than_the_stored_trees_is_refused():
    """Routing sizes its pads by the plan's depth, so a deeper node would read past them."""
    (model, share), (_, frames) = recording("sealed")
    plan = plan_for(model)
    plan.depth -= 1
    with pytest.raises(ProtocolError, match="fewer levels"):
        participant(Replay([framed(plan), *frames[1:]]), share, {})


@pytest.mark.parametrize(("stored", "added"), [("sealed", "multiway"), ("multiway", "sealed")])
def test_binary_and_multiway_trees_cannot_share_a_model(stored, added):
    """Their nodes are numbered in different ways."""
    share, frames = recording(stored)[0][1], recording(added)[1][1]
    plan = wire.TrainingPlan.FromString(frames[0].payload)
    plan.first_tree, plan.trees = 1, 2
    with pytest.raises(ProtocolError, match="multiway"):
        participant(Replay([framed(plan), *frames[1:]]), share, {})


def test_blocks_of_one_candidate_do_not_crash_the_search():
    def initiator(channel):
        model = blank_model(LABELS, 1, bins=2)
        train(model, Examples(MINE, LABELS), [channel], Cache())

    lie = framed(wire.CandidateCount(loose=4, blocks=2))
    frames = [lie if frame.kind == lie.kind else frame for frame in recording("sealed")[1][0]]
    with pytest.raises(ProtocolError):
        initiator(Replay(frames))
