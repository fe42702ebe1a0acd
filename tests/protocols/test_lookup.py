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


def look_up(directories, ids):
    """For each participant, the row that it found for each id and the frames that it received."""

    def initiator(channels):
        for id in ids:
            asked = lookup.Lookup(channels, id)
            asked.conclude(asked.tickets([directory.tags for directory in directories]))

    def participant(directory):
        return lambda channel: (
            [lookup.answer_lookup(channel, directory, lookup.await_lookup(channel)) for _ in ids],
            channel.seen,
        )

    return run_star(initiator, list(map(participant, directories)), record=True)[1:]


def test_a_participant_finds_exactly_the_ids_that_all_hold():
    held = [[f"é{n}" for n in range(0, 900, step)] for step in (2, 3)]
    asked = [f"é{n}" for n in range(60)]
    for ids, (rows, _) in zip(held, look_up(list(map(directory_of, held)), asked), strict=True):
        assert rows == [None if n % 6 else ids.index(id) for n, id in enumerate(asked)]


def test_every_tag_is_found_even_if_it_ends_in_zero_bytes():
    tickets = [n.to_bytes(16) for n in range(1, 2000)]
    tags = np.sort(np.array([lookup._tag(ticket) for ticket in tickets], "S12"))
    assert any(lookup._tag(ticket).endswith(b"\0") for ticket in tickets)
    assert sorted(lookup._place(tags, ticket) for ticket in tickets) == list(range(len(tickets)))


def test_an_unmatched_call_carries_only_a_fresh_point_on_the_curve():
    """Whether this participant lacks the id or another one does, and however often it is asked."""
    asked = ["only here", "nowhere"] * 30
    (_, frames), _ = look_up([directory_of(["only here"]), directory_of(["other"])], asked)
    assert {frame.payload for frame in frames[1::2]} == {bytes(16)}
    points = {int.from_bytes(frame.payload, "little") for frame in frames[::2]}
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
        lookup.answer_lookup(far, directory, bytes(32))
    near.send_bytes(lookup.TICKET.name, directory.tags.tobytes().ljust(16, b"\0"))
    with pytest.raises(ProtocolError, match="does not hold"):
        lookup.answer_lookup(far, directory, lookup.point_of("a"))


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
        asked = lookup.Lookup(channels, str(row))
        asked.conclude(asked.tickets([directory.tags] * 2))
        own = type(tables[0])(tables[0], "", np.array([row]))
        return session.scores(own), ["".join(seen).count("wr") for seen in events]

    def participant(trees, table):
        def play(channel):
            session = participant_scoring.ScoringSession(
                channel, Share(run="run", depth=4, trees=trees)
            )
            found = lookup.answer_lookup(channel, directory, lookup.await_lookup(channel))
            session.serve(session.splits.rules.bind(table).values(slice(found, found + 1)))

        return play

    score, trips = run_star(initiator, list(map(participant, rules, tables[1:])))[0]
    assert len(model.trees) == 100
    assert score[0, 0] == score_twin(model, rules, tables)[0, row]
    assert trips == [4 + 1] * 2


def noting(events, mark, call):
    return lambda *frame: (events.append(mark), call(*frame))[1]
