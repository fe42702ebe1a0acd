from functools import partial

import gmpy2
import numpy as np
import polars as pl
import pytest

from federation import blank_model, score_twin, train_twin
from loopback import channel_pair, run_star
from tables import mixed_parties
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols import lookup
from veilboost_initiator.scoring import ScoringSession
from veilboost_participant import scoring as participant_scoring
from veilboost_participant.share import Share


def directory_of(ids):
    return lookup.make_directory(pl.Series(ids))


def look_up(directories, *rounds):
    """For each participant, the rows that it found and the frames of the lookups."""

    def initiator(channels):
        listings = [lookup.receive_listing(channel, lookup.Tags()) for channel in channels]
        for ids in rounds:
            asked = lookup.Lookup(channels, ids)
            asked.conclude(asked.tickets(listings))

    def participant(directory, channel):
        lookup.send_listing(channel, directory, b"")
        rows = []
        for _ in rounds:
            rows += lookup.answer_lookup(channel, directory, lookup.await_lookup(channel))
        return rows, channel.seen

    return run_star(initiator, [partial(participant, d) for d in directories], record=True)[1:]


def test_a_participant_finds_exactly_the_ids_that_all_hold():
    held = [[f"é{n}" for n in range(0, 900, step)] for step in (2, 3)]
    asked = [f"é{n}" for n in (6, *range(lookup.MOST_IDS)[::-1])]
    found = look_up(list(map(directory_of, held)), asked[:1], asked[1:])
    for ids, (rows, _) in zip(held, found, strict=True):
        assert rows == [ids.index(id) for id in asked if int(id[1:]) % 6 == 0]


def test_tags_travel_only_if_the_initiator_lacks_them():
    directory, (near, far) = directory_of(["a", "b"]), channel_pair()
    lookup.send_listing(far, directory, b"another")
    held = lookup.receive_listing(near, lookup.Tags(b"another"))
    assert held.tags.tolist() == directory.tags.tolist()
    lookup.send_listing(far, directory, held.name)
    assert lookup.receive_listing(near, held) is held
    assert near.inbox.empty()


def test_every_tag_is_found_even_if_it_ends_in_zero_bytes():
    tickets = [n.to_bytes(16) for n in range(1, 2000)]
    tags = np.sort(np.array([lookup._tag(ticket) for ticket in tickets], "S12"))
    assert any(lookup._tag(ticket).endswith(b"\0") for ticket in tickets)
    assert sorted(lookup._place(tags, ticket) for ticket in tickets) == list(range(len(tickets)))


def test_an_unmatched_call_carries_only_a_fresh_point_on_the_curve():
    """Whether this participant lacks the id or another one does, and however often it is asked."""
    asked = ["only here", "nowhere"] * 30
    (_, (blinded, tickets)), _ = look_up([directory_of(["only here"]), directory_of(["b"])], asked)
    assert tickets.payload == bytes(16 * len(asked))
    points = {int.from_bytes(point, "little") for point in np.frombuffer(blinded.payload, "V32")}
    assert len(points) == len(asked)
    for u in [*points, *(int.from_bytes(lookup.point_of(str(n)), "little") for n in range(200))]:
        assert gmpy2.legendre(u**3 + 486662 * u**2 + u, 2**255 - 19) == 1


def test_tags_say_nothing_of_order_or_of_another_directory():
    first, second = directory_of(list("abcdef")), directory_of(list("abcdef"))
    assert first.tags.tolist() == sorted(first.tags)
    assert not set(first.tags) & set(second.tags)


def test_a_bad_point_or_a_tag_in_place_of_a_ticket_is_refused():
    directory, (near, far) = directory_of(["a"]), channel_pair()
    with pytest.raises(ProtocolError, match="invalid curve point"):
        lookup.answer_lookup(far, directory, [bytes(32)])
    near.send_bytes("lookup.tickets", directory.tags.tobytes().ljust(16, b"\0"))
    with pytest.raises(ProtocolError, match="does not hold"):
        lookup.answer_lookup(far, directory, [lookup.point_of("a")])


def test_too_many_ids_at_once_are_refused():
    with pytest.raises(ProtocolError, match="wrong size"):
        look_up([directory_of(["a"])], ["a"] * (lookup.MOST_IDS + 1))


def test_a_score_takes_a_round_trip_for_the_id_and_one_for_each_level():
    tables, signal = mixed_parties(0, 300, (2, 3, 2))
    labels = signal
    model = blank_model(labels, 2, trees=100, depth=4, min_child_weight=0)
    _, rules = train_twin(model, tables, labels)
    directory, row = directory_of([str(n) for n in range(300)]), 17

    def initiator(channels):
        session, events = ScoringSession(model, channels), [[] for _ in channels]
        for channel, seen in zip(channels, events, strict=True):
            channel.write = noting(seen, "w", channel.write)
            channel.read = noting(seen, "r", channel.read)
        asked = lookup.Lookup(channels, [str(row)])
        asked.conclude(asked.tickets([lookup.Tags(b"", directory.tags)] * 2))
        own = type(tables[0])(tables[0], "", np.array([row]))
        return session.scores(own), ["".join(seen).count("wr") for seen in events]

    def participant(trees, table):
        def play(channel):
            session = participant_scoring.ScoringSession(
                channel, Share(run="run", depth=4, trees=trees)
            )
            (found,) = lookup.answer_lookup(channel, directory, lookup.await_lookup(channel))
            session.serve(session.splits.rules.bind(table).values(slice(found, found + 1)))

        return play

    score, trips = run_star(initiator, list(map(participant, rules, tables[1:])))[0]
    assert len(model.trees) == 100
    assert score[0, 0] == score_twin(model, rules, tables)[0, row]
    assert trips == [4 + 1] * 2


def noting(events, mark, call):
    return lambda *frame: (events.append(mark), call(*frame))[1]
