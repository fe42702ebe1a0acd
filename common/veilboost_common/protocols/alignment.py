"""Private id alignment: the set intersection of Kolesnikov, Kumaresan, Rosulek and Trieu.

The initiator gives each of its ids a bin, and obtains that id's tag under a key that is particular
to the bin and known only to the participant. The participant sends the tags of its own ids in
every bin where they could be. Equal tags mean equal ids. docs/alignment.md has the argument.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from veilboost_common.arrays import Array, Flags, Integers, Words, spans
from veilboost_common.crypto import cuckoo
from veilboost_common.crypto.batch_hash import BLOCK_BYTES, Digests, hash_blocks, hash_texts
from veilboost_common.crypto.bits import transpose
from veilboost_common.crypto.randomness import KEY_BYTES, Permutation, Stream, derive_key, fresh_key
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols.base_ot import receive_base_ots, send_base_ots
from veilboost_common.protocols.channel import Bulk, Channel

CODE_BITS = 512
DIGEST_BYTES = 16
TAG_BYTES = 12
BINS_AT_ONCE = 1 << 15

HASH_KEY = Bulk("alignment.hash_key", np.uint8)
CODE_KEY = Bulk("alignment.code_key", np.uint8)
MASKED_CODES = Bulk("alignment.masked_codes", np.uint64)
TAGS = Bulk("alignment.tags", np.uint32)
COMMON_COUNT = Bulk("alignment.common_count", np.uint64)
COMMON_DIGESTS = Bulk("alignment.common_digests", np.uint32)


def align_initiator(
    channels: Sequence[Channel], ids: pl.Series, partner_sizes: Sequence[int]
) -> Integers:
    """The rows of the ids that every party holds, in ascending order of id. `ids` are unique."""
    hash_key = fresh_key()
    for channel in channels:
        channel.send_array(HASH_KEY, np.frombuffer(hash_key, np.uint8))
    bins = cuckoo.bin_count(len(ids))
    digests, candidates = _hash_ids(ids, hash_key, bins)
    table = cuckoo.place(candidates, bins)
    del candidates

    common = np.ones(len(ids), np.bool_)
    with ThreadPoolExecutor(max(len(channels), 1), thread_name_prefix="alignment") as pool:
        for shared in [
            pool.submit(_find_shared, channel, digests, table, size)
            for channel, size in zip(channels, partner_sizes, strict=True)
        ]:
            common &= shared.result()

    rows = np.flatnonzero(common)
    rows = rows[ids.gather(rows).arg_sort().to_numpy()]
    # Digests, because a place in the lists of tags would show which hash function placed the id,
    # and that depends on the initiator's other ids.
    announced = digests.take(rows, axis=0).view(np.uint32)
    for channel in channels:
        channel.send_array(COMMON_COUNT, np.array([len(rows)]))
        channel.send_array(COMMON_DIGESTS, announced)
    return rows


def align_participant(channel: Channel, ids: pl.Series, partner_size: int) -> Integers:
    """The rows of the ids that every party holds, in ascending order of id. `ids` are unique."""
    hash_key = channel.receive_array(HASH_KEY, KEY_BYTES).tobytes()
    bins = cuckoo.bin_count(partner_size)
    digests, candidates = _hash_ids(ids, hash_key, bins)
    for tags in _compute_tags(channel, digests, candidates, bins):
        channel.send_array(TAGS, _sort(tags))

    count = int(channel.receive_array(COMMON_COUNT, 1)[0])
    if count > min(len(ids), partner_size):
        raise ProtocolError("the partner announced more common ids than there can be")
    announced = channel.receive_array(COMMON_DIGESTS, count, DIGEST_BYTES // 4)
    rows = _locate(announced, digests.view(np.uint32))
    if len(rows) != count:
        raise ProtocolError("the partner announced a common id that this party does not hold")
    common = ids.gather(rows)
    if not (common[:-1] < common[1:]).all():
        raise ProtocolError("the partner's list of common ids is not in ascending order")
    return rows


def _hash_ids(ids: pl.Series, hash_key: bytes, bins: int) -> tuple[Words, Array]:
    """Each id's digest and candidate bins."""
    digests = hash_texts(ids, derive_key(hash_key, "ids")[:8], DIGEST_BYTES).view(np.uint64)
    return digests, cuckoo.candidate_bins(digests, derive_key(hash_key, "bins"), bins)


def _find_shared(channel: Channel, digests: Words, table: Array, partner_size: int) -> Flags:
    """Initiator: which of its ids one participant holds."""
    own_tags = _obtain_tags(channel, digests, table)
    shared = np.zeros(len(digests), np.bool_)
    for function in range(cuckoo.HASHES):
        placed = np.flatnonzero((table != cuckoo.EMPTY) & (table % cuckoo.HASHES == function))
        tags = channel.receive_array(TAGS, partner_size, TAG_BYTES // 4)
        leading = _leading_words(tags)
        if (leading[:-1] > leading[1:]).any():
            raise ProtocolError("the partner's list of id tags is not in ascending order")
        matched = placed[_locate(tags, own_tags.take(placed, axis=0))]
        shared[table[matched] // cuckoo.HASHES] = True
    return shared


def _obtain_tags(channel: Channel, digests: Words, table: Array) -> Digests:
    """Initiator: the tag of what it has put in each bin."""
    key_pairs = send_base_ots(channel, CODE_BITS)
    zero_streams = [Stream(zero) for zero, _ in key_pairs]
    one_streams = [Stream(one) for _, one in key_pairs]
    code = Permutation(channel.receive_array(CODE_KEY, KEY_BYTES).tobytes())
    dummies = Stream()
    tags = np.empty((len(table), TAG_BYTES // 4), np.uint32)
    for span in spans(len(table), BINS_AT_ONCE):
        entries = table[span]
        rows, functions = np.divmod(entries, cuckoo.HASHES)
        inputs = dummies.words(len(entries), 2)
        if len(digests):
            np.copyto(inputs, digests.take(rows, axis=0), where=(entries != cuckoo.EMPTY)[:, None])
        pads = _expand(zero_streams, len(entries))
        masked = _expand(one_streams, len(entries))
        masked ^= pads
        masked ^= transpose(_encode(code, inputs, functions))
        channel.send_array(MASKED_CODES, masked)
        tags[span] = _tag(transpose(pads), np.arange(span.start, span.stop))
    return tags


def _compute_tags(channel: Channel, digests: Words, candidates: Array, bins: int) -> Digests:
    """Participant: per hash function, the tag of each of its ids in that function's bin."""
    choices = Stream().flags(CODE_BITS)
    streams = [Stream(key) for key in receive_base_ots(channel, choices)]
    secret = np.packbits(choices, bitorder="little").view(np.uint64)
    code_key = fresh_key()
    channel.send_array(CODE_KEY, np.frombuffer(code_key, np.uint8))
    code = Permutation(code_key)

    # With the ids grouped by batch of bins, a batch's keys are used on arrival and never stored.
    batches = spans(bins, BINS_AT_ONCE)
    groups = [_group_by_batch(column, len(batches)) for column in candidates.T]
    tags = np.empty((cuckoo.HASHES, len(digests), TAG_BYTES // 4), np.uint32)
    for batch, span in enumerate(batches):
        size = span.stop - span.start
        planes = channel.receive_array(MASKED_CODES, CODE_BITS, size // 64)
        planes[~choices] = 0
        planes ^= _expand(streams, size)
        bin_keys = transpose(planes)
        for function, (order, starts) in enumerate(groups):
            first, end = starts[batch : batch + 2]
            # A small initiator has few bins, so a batch can hold all of this party's ids.
            for piece in spans(end - first, BINS_AT_ONCE):
                rows = order[first:end][piece]
                places = candidates[rows, function].astype(np.int64)
                values = _encode(code, digests.take(rows, axis=0), function)
                values &= secret
                values ^= bin_keys.take(places - span.start, axis=0)
                tags[function, first:end][piece] = _tag(values, places)
    return tags


def _group_by_batch(bins: Array, batches: int) -> tuple[Array, Integers]:
    """The rows in order of their bins' batches, and where each batch starts in that order."""
    batch = (bins // BINS_AT_ONCE).astype(np.min_scalar_type(batches))  # narrow: a radix sort
    starts = np.concatenate([[0], np.bincount(batch, minlength=batches).cumsum()])
    return np.argsort(batch, kind="stable").astype(np.uint32), starts


def _expand(streams: Sequence[Stream], bins: int) -> Words:
    """The next `bins` bits of each stream, as a plane."""
    planes = np.empty((len(streams), bins // 8), np.uint8)
    for stream, plane in zip(streams, planes, strict=True):
        stream.fill(plane.data)
    return planes.view(np.uint64)


def _encode(code: Permutation, digests: Words, functions: Array | int) -> Words:
    """The pseudorandom codeword of each pair of a digest and a hash function's index."""
    parts = CODE_BITS // 128
    blocks = digests.repeat(parts, axis=0).reshape(-1, 2 * parts)
    for part in range(parts):
        blocks[:, 2 * part] ^= np.asarray(functions * parts + part, np.uint64)
    return code(blocks)


def _tag(values: Words, bins: Integers) -> Digests:
    return hash_blocks(values, np.full(len(values), BLOCK_BYTES), bins, TAG_BYTES)


def _leading_words(digests: Digests) -> Words:
    return digests[:, :2].view(np.uint64)[:, 0].copy()


def _sort(tags: Digests) -> Digests:
    """Order the tags by their values alone, so that a tag's place says nothing of its id."""
    leading = _leading_words(tags)
    order = np.argsort(leading)
    if not np.diff(leading[order]).all():
        order = np.lexsort((tags[:, 2], leading))
    return tags.take(order, axis=0)


def _locate(wanted: Digests, held: Digests) -> Integers:
    """For each wanted digest that is among `held`, in turn, its row there."""
    left, right = (
        pl.DataFrame({"leading": _leading_words(digests)}).with_row_index(name)
        for name, digests in (("wanted", wanted), ("held", held))
    )
    pairs = left.join(right, on="leading").sort("wanted")
    rows = pairs["held"].to_numpy().astype(np.int64)
    equal = held.take(rows, axis=0) == wanted.take(pairs["wanted"].to_numpy(), axis=0)
    return rows[equal.all(axis=1)]
