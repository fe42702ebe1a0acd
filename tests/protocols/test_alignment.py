import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopback import run_star
from veilboost_common.crypto import cuckoo
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols import alignment
from veilboost_common.protocols.alignment import align_initiator, align_participant


def numbered(start, stop):
    numbers = np.random.default_rng(stop).permutation(np.arange(start, stop))
    return [f"customer-{number}" for number in numbers]


def align(own, *partners, tamper=None):
    """Each party's rows, and each party's channels with the frames that it received."""

    def initiator(channels):
        ids = pl.Series(own, dtype=pl.String)
        sizes = [len(partner) for partner in partners]
        return align_initiator([watch(channel) for channel in channels], ids, sizes), channels

    def participant(texts):
        ids = pl.Series(texts, dtype=pl.String)
        return lambda channel: (align_participant(watch(channel), ids, len(own)), [channel])

    def watch(channel):
        if tamper:
            send = channel.send_array
            channel.send_array = lambda kind, array: send(kind, tamper(kind, array))
        return channel

    results = run_star(initiator, [participant(texts) for texts in partners], record=True)
    return tuple(zip(*results, strict=True))


def check(*parties):
    rows, channels = align(*parties)
    expected = sorted(set.intersection(*map(set, parties)))
    for texts, own_rows in zip(parties, rows, strict=True):
        assert own_rows.dtype == np.int64
        assert [texts[row] for row in own_rows] == expected
    return channels


def received(channel, kind):
    data = b"".join(frame.payload for frame in channel.seen if frame.kind == kind.name)
    return np.frombuffer(data, kind.dtype)


def outline(channel):
    return [(frame.kind, len(frame.payload)) for frame in channel.seen]


@pytest.mark.parametrize(
    ("own", "partner"),
    [
        (["a", "b"], ["c", "d"]),
        (["a"], ["a"]),
        ([], ["a"]),
        (["a"], []),
        (["10", "2", "1"], ["1", "10", "2"]),
        (["007", "7", "a", "a\0", "张三"], ["7", "a\0", "张三", "张"]),
        (["x" * 64, "x" * 65, "x" * 500 + "a"], ["x" * 500 + "b", "x" * 65, "x" * 64]),
    ],
)
def test_small_sets(own, partner):
    check(own, partner)


ONE_BATCH = max(n for n in range(30_000) if cuckoo.bin_count(n) <= alignment.BINS_AT_ONCE)
ONE_FRAME_OF_TAGS = (1 << 20) // alignment.TAG_BYTES


@pytest.mark.parametrize(
    ("own", "partner"),
    [
        (512, 513),
        (513, 511),
        (ONE_BATCH, 1 << 14),
        (ONE_BATCH + 1, (1 << 14) + 1),
        (3, alignment.BINS_AT_ONCE),
        (3, alignment.BINS_AT_ONCE + 1),
        (60_000, 2),
        (70_000, ONE_FRAME_OF_TAGS + 1),
    ],
)
def test_sizes_around_each_batch_limit(own, partner):
    check(numbered(1, own + 1), numbered(0, partner))


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.dictionaries(st.text(min_size=1, max_size=40), st.integers(1, 3), min_size=3))
def test_equals_the_plain_intersection(holders):
    check(*([text for text, held in holders.items() if held & party] for party in (1, 2)))


def test_each_of_three_partners_is_told_only_the_ids_common_to_all():
    channels = check(numbered(0, 900), numbered(100, 2000), numbered(0, 700), numbered(300, 800))
    announcements = {received(far, alignment.COMMON_DIGESTS).tobytes() for (far,) in channels[1:]}
    assert [len(digests) for digests in announcements] == [400 * alignment.DIGEST_BYTES]
    assert outline(channels[1][0]) == outline(channels[2][0]) == outline(channels[3][0])


def test_the_announcement_does_not_depend_on_row_order_or_on_other_ids(monkeypatch):
    monkeypatch.setattr(alignment, "fresh_key", lambda: bytes(16))
    common, partner = numbered(0, 300), numbered(0, 400)
    first = check(common + numbered(500, 700), partner)
    second = check([text * 9 for text in numbered(700, 900)] + common[::-1], partner[::-1])
    assert np.array_equal(
        *(received(run[1][0], alignment.COMMON_DIGESTS) for run in (first, second))
    )
    for party in (0, 1):
        assert outline(first[party][0]) == outline(second[party][0])


def test_masked_codes_look_uniform_and_never_repeat(monkeypatch):
    monkeypatch.setattr(alignment, "fresh_key", lambda: bytes(16))
    monkeypatch.setattr(alignment, "BINS_AT_ONCE", 128)
    monkeypatch.setattr(alignment, "_encode", lambda _, ids, __: np.zeros((len(ids), 8), np.uint64))
    runs = [align(["a"], [])[1] for _ in range(2)]
    words = np.concatenate([received(run[1][0], alignment.MASKED_CODES) for run in runs])
    assert len(np.unique(words)) == len(words) == 2 * 8 * cuckoo.bin_count(1)
    assert np.bitwise_count(words).mean() == pytest.approx(32, abs=0.3)


def test_tags_are_sorted_and_distinct_even_where_hash_functions_agree(monkeypatch):
    def one_bin_each(digests, key, bins):
        return (digests[:, :1] % np.uint64(bins)).astype(np.uint32).repeat(3, axis=1)

    monkeypatch.setattr(cuckoo, "candidate_bins", one_bin_each)
    monkeypatch.setattr(alignment, "fresh_key", lambda: bytes(16))
    runs = [check(["customer-5"], numbered(0, 1000)) for _ in range(2)]
    lists = np.concatenate([received(run[0][0], alignment.TAGS) for run in runs])
    lists = [[(b, a, c) for a, b, c in tags] for tags in lists.reshape(6, 1000, 3).tolist()]
    assert all(tags == sorted(tags) for tags in lists)
    assert len({tag for tags in lists for tag in tags}) == 6000


def test_no_message_holds_an_id_or_the_digest_of_an_unshared_one():
    own, partner = numbered(0, 60), numbered(40, 100)
    (near,), (far,) = check(own, partner)
    transcript = b"".join(frame.payload for frame in near.seen + far.seen)
    assert b"customer" not in transcript
    everyone = numbered(0, 100)
    hash_key = received(far, alignment.HASH_KEY).tobytes()
    digests, _ = alignment._hash_ids(pl.Series(everyone), hash_key, 64)
    visible = {
        text
        for text, digest in zip(everyone, digests, strict=True)
        if digest.tobytes()[:8] in transcript
    }
    assert visible == set(own) & set(partner)


def test_tags_that_share_their_first_64_bits_are_still_sorted_and_told_apart():
    tags = np.array([[1, 1, 9], [0, 2, 0], [1, 1, 3], [1, 1, 5]], np.uint32)
    assert alignment._sort(tags).tolist() == [[1, 1, 3], [1, 1, 5], [1, 1, 9], [0, 2, 0]]
    assert alignment._locate(np.array([[1, 1, 5], [1, 1, 4]], np.uint32), tags).tolist() == [3]


@pytest.mark.parametrize(
    ("kind", "change", "complaint"),
    [
        (alignment.MASKED_CODES, lambda array: array[1:], "wrong size"),
        (alignment.TAGS, lambda array: array[1:], "wrong size"),
        (alignment.TAGS, lambda array: array[::-1], "ascending"),
        (alignment.COMMON_COUNT, lambda array: array << 50, "more common ids"),
        (alignment.COMMON_DIGESTS, lambda array: array ^ 1, "does not hold"),
        (alignment.COMMON_DIGESTS, lambda array: array[::-1], "ascending"),
        (alignment.COMMON_DIGESTS, lambda array: array[[0, 0, 1]], "ascending"),
    ],
)
def test_malformed_messages_are_refused(kind, change, complaint):
    with pytest.raises(ProtocolError, match=complaint):
        align(
            list("abcd"),
            list("bcdefgh"),
            tamper=lambda sent, array: change(array) if sent == kind else array,
        )
