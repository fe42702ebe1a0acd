"""What whole conversations carry: nothing is used twice, and sizes say nothing of the secrets."""

from collections import defaultdict

import numpy as np
import pytest

from federation import blank_model, score_federated, train_federated
from loopback import run_pair
from protocols.test_product import run_product
from sharing import payloads
from tables import random_queries, table_of
from veilboost_common.crypto import ring
from veilboost_common.crypto.bits import packed_words, signed, unpack
from veilboost_common.crypto.ot_extension import Receiver, Sender
from veilboost_common.crypto.ring import DEGREE
from veilboost_common.data.binned import bin_table
from veilboost_common.data.cache import Cache
from veilboost_common.data.candidates import list_candidates
from veilboost_common.data.queries import Queries
from veilboost_common.protocols.lattice import Widths
from veilboost_common.protocols.product import ProductShape
from veilboost_initiator import scoring
from veilboost_initiator.rounds import Examples
from veilboost_initiator.training import train
from veilboost_participant import scoring as participant_scoring
from veilboost_participant.share import Share
from veilboost_participant.training import Grant, serve_training

U = np.uint64


def parties(seed, rows=600, features=3):
    """The partner's first features decide the label."""
    rng = np.random.default_rng(seed)
    own, *theirs = rng.normal(size=(1 + features, rows))
    labels = 5 * (theirs[0] > rng.normal() / 2) + theirs[1] + rng.normal(size=rows) / 9
    return [table_of({"own": own}), table_of({f"x{n}": x for n, x in enumerate(theirs)})], labels


def converse(tables, labels, **settings):
    """Train, then score. Returns the model, the share, and the frames that each side received."""
    model = blank_model(labels, 1, **settings)

    def initiator(channel):
        train(model, Examples(tables[0], labels), [channel], Cache())
        scoring.ScoringSession(model, [channel]).scores(tables[0])
        return channel.seen

    def participant(channel):
        blank = Share(run="run")
        share = serve_training(channel, tables[1], blank, Grant(), Cache(), lambda share: None)
        participant_scoring.ScoringSession(channel, share).serve(tables[1])
        return share, channel.seen

    initiator_saw, (share, participant_saw) = run_pair(initiator, participant, record=True)
    return model, share, initiator_saw, participant_saw


def test_no_tweak_key_or_request_word_repeats_even_in_a_retry(monkeypatch):
    tweaks, keys, requests = defaultdict(list), [], []
    choose, hash_keys = Receiver.choose, Sender.hash

    def choosing(receiver, *arguments):
        request, chosen, serial = choose(receiver, *arguments)
        keys.append(chosen[:, 0, 0].copy())
        words = request.view(np.uint32)[: len(chosen)].astype(U)
        # A reused word would come back as itself or its complement, beside its neighbours.
        words = (words ^ -(words & U(1))) & U(0xFFFFFFFF)
        requests.append(words[1:] << U(32) | words[:-1])
        return request, chosen, serial

    def hashing(sender, both, serial, blocks):
        tweaks[sender].append(((serial + np.arange(len(both))) << 16 | blocks).reshape(-1))
        return hash_keys(sender, both, serial, blocks)

    def interrupt(model):
        raise InterruptedError

    monkeypatch.setattr(Receiver, "choose", choosing)
    monkeypatch.setattr(Sender, "hash", hashing)
    tables, labels = parties(0)
    labels += 9 * (tables[0].numbers("own") > 0)  # scoring takes OTs only below such splits
    shares = [Share(run="run")]
    for _ in range(2):  # the same tree twice, as when a job breaks before its first checkpoint
        model = blank_model(labels, 1, trees=2, depth=3, bins=8, colsample_bytree=0.7)
        with pytest.raises(InterruptedError):
            train_federated(model, tables, labels, shares, on_round=interrupt)
    train_federated(model, tables, labels, shares)
    for _ in range(2):
        score_federated(model, shares, tables)
    assert len(tweaks) == 3 * 2 + 2
    for parts in keys, requests, *tweaks.values():
        words = np.sort(np.concatenate(parts))
        assert len(words) > 1000 and (words[1:] != words[:-1]).all()


def look_unrelated(data, bits, length):
    """Whether the packed vectors, and the differences of any two, are spread over all of Z_q.

    Two that shared a secret would differ by noise and their messages alone.
    """
    packed = np.frombuffer(data, U).reshape(-1, packed_words(length, bits))
    vectors = np.stack([unpack(words, bits, length) for words in packed])[:, :256]
    vectors = np.concatenate([vectors, 0 * vectors[:1]])
    first, second = np.triu_indices(len(vectors), 1)
    spread = np.abs(signed(vectors[first] - vectors[second], bits)).mean(1) / 2 ** (bits - 2)
    return len(vectors) > 100 and spread.min() > 0.7


def test_no_lattice_secret_is_reused_or_left_without_noise(tmp_path, monkeypatch):
    """Every query is zero and every row of the matrix is the same, so only the masks differ."""
    rng, rows, drawn = np.random.default_rng(0), 512, defaultdict(int)

    def count_samples(name, sampler):
        def counting(stream, *shape):
            samples.append((name, np.prod(shape)))
            return sampler(stream, *shape)

        monkeypatch.setattr(ring, name, counting)

    samples = []
    count_samples("binomial", ring.binomial)
    count_samples("gaussian", ring.gaussian)
    table = table_of(dict.fromkeys(map(str, range(300)), rng.random(rows)))
    candidates = list_candidates(bin_table(table, 2, "quantile", Cache()), 2)
    some, widths = random_queries(rng, rows, 19), Widths(ProductShape(rows, 300))
    zeros, initiator_saw, participant_saw = Queries(0 * some.pairs, some.source, some.rows), [], []
    for _ in range(2):  # the second job keeps the hint, and with it the public polynomials
        caches = Cache(tmp_path / "near"), Cache(tmp_path / "far")
        near, far = run_product("lattice", candidates, [zeros, zeros[:1], zeros], caches)
        initiator_saw += near
        participant_saw += far
    pads = payloads(participant_saw, "lattice.pads")
    assert look_unrelated(payloads(initiator_saw, "lattice.hint"), widths.hint, DEGREE)
    assert look_unrelated(payloads(participant_saw, "lattice.query"), widths.query, rows)
    assert look_unrelated(pads, widths.pad, DEGREE)
    # The errors lie below the bits that are sent, so they are counted where they are drawn.
    for name, count in samples:
        drawn[name] += count
    assert drawn["binomial"] == 2 * (8 * len(pads) // widths.pad) + 2 * 2 * 39 * rows
    assert drawn["gaussian"] == 3 * 300 * DEGREE  # Z in each job, and E once


@pytest.mark.parametrize(
    "settings",
    [{}, {"split_search": "open"}, {"features": 70, "colsample_bylevel": 0.99}],
    ids=["sealed", "open", "shortlisted"],
)
def test_different_secrets_with_equal_outputs_give_equal_message_sizes(settings):
    settings, runs = {"trees": 1, "depth": 2} | settings, []
    features = settings.pop("features", 3)
    for seed, subsample in (0, 1), (1, 0.5):
        model, share, *seen = converse(
            *parties(seed, features=features), subsample=subsample, **settings
        )
        owners = [(node.number, node.owner) for node in model.trees[0].nodes]
        sizes = [[(frame.kind, len(frame.payload)) for frame in frames] for frames in seen]
        messages = [f for frames in seen for f in frames if f.kind.startswith("veilboost.")]
        runs.append((share.trees[0][1].below, owners, sizes, messages))
    assert runs[0][0] != runs[1][0]
    assert runs[0][1:] == runs[1][1:]


def test_sides_are_swapped_at_random_whatever_the_seed():
    swaps = []
    for _ in range(2):
        model, share, *_ = converse(*parties(0), trees=6, depth=5, bins=8, split_search="open")
        swaps.append([rules[n].swapped for rules in share.trees for n in sorted(rules)])
        assert len(swaps[-1]) > 90 and 0.2 < np.mean(swaps[-1]) < 0.8
        partners = [node for tree in model.trees for node in tree.nodes if node.owner == 1]
        assert not any(node.feature or node.rule for node in partners)
    assert swaps[0] != swaps[1]
