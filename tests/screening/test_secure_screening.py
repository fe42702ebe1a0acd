"""The secure job equals its twin, and its messages carry no more than they should."""

import numpy as np
import pytest
from scipy import stats

from loopback import run_pair
from screening_runs import label_of, secure
from tables import mixed_columns, table_of
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols.screening import RemoteSource, check_terms, sums_per_feature
from veilboost_common.screening.engine import screen, terms_of
from veilboost_common.screening.labels import Label
from veilboost_common.screening.sources import LocalSource
from veilboost_common.screening_options import ScreenOptions
from veilboost_common.wire.screening_pb2 import ScreeningOffer, ScreeningTerms

ROWS = 400


def parties(kind, seed=0):
    rng = np.random.default_rng(seed)
    own, first, second = (mixed_columns(rng, ROWS, 15, prefix) for prefix in "xyz")
    signal = own["x1"] + 2 * np.abs(first["y2"]) + 2 * (second["z_text"] == "b")
    signal += rng.normal(size=ROWS) / 2
    values = {
        "binary": 1 * (signal > 2.5),
        "number": signal,
        "classes": np.digitize(signal, [1, 3]),
    }
    return [table_of(columns) for columns in (own, first, second)], Label(kind, values[kind])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("binary", {}),
        ("number", {}),
        ("binary", {"method": "iv"}),
        ("binary", {"method": "dcov", "sampling": "case-control", "min_group_size": 4}),
        ("number", {"method": "dcov", "sample_rows": 300}),
        ("classes", {"method": "dcov", "group_size": 5}),
    ],
    ids=str,
)
def test_the_secure_job_equals_its_twin(kind, options):
    (own, *tables), label = parties(kind)
    tables += [table_of({}, ROWS), table_of({"flat": np.ones(ROWS)})]
    options = ScreenOptions(**options)
    (outcome, released, _), *answers = secure(own, tables, label, options)
    sources = [LocalSource(table) for table in (own, *tables)]
    twin = screen(sources, label, options)
    for found, expected in zip(outcome.findings, twin.findings, strict=True):
        assert np.array_equal(found.statistics, expected.statistics, equal_nan=True)
        assert np.array_equal(found.p_values, expected.p_values)
        assert (found.tests, found.bins) == (expected.tests, expected.bins)
    chosen = {
        name
        for source, flags in zip(sources, outcome.selected, strict=True)
        for name in np.array(source.names, str)[flags]
    }
    assert chosen >= {"x1", "y2", "z_text"}
    for at, (answered, consent, _) in enumerate(answers, 1):
        assert answered.names == sources[at].names
        assert np.array_equal(answered.selected, twin.selected[at])
        assert consent.rows == outcome.rows
        assert outcome.findings[at].tests <= sums_per_feature(terms_of(options)) * len(
            answered.names
        )
        tested = np.flatnonzero(np.isfinite(outcome.findings[at].statistics))
        assert all(released[at - 1][place] == answered.names[place] for place in tested)


def payloads(frames, kind):
    return b"".join(frame.payload for frame in frames if frame.kind == kind)


def looks_uniform(payload):
    """For many kilobytes, of which uniform ones fail with a chance of 1e-12."""
    counts = np.bincount(np.frombuffer(payload, np.uint8), minlength=256)
    return stats.chisquare(counts).pvalue > 1e-12


def test_a_participant_sees_the_same_whatever_the_labels_but_for_the_selection():
    (own, table, _), _ = parties("binary")
    rng, views = np.random.default_rng(1), []
    for values in (np.arange(ROWS) < 10, rng.random(ROWS) < 0.5, rng.normal(size=ROWS)):
        _, (_, _, seen) = secure(own, [table], label_of(1 * values), ScreenOptions())
        views.append([(frame.kind, len(frame.payload)) for frame in seen])
        assert looks_uniform(payloads(seen, "stacked.query"))
        own_kinds = [frame.kind for frame in seen if frame.kind.startswith("screening.")]
        assert own_kinds == ["screening.flags"]
    assert views[0] == views[1] == views[2]


@pytest.mark.parametrize("method", ["ranks", "iv", "dcov"])
def test_hints_and_shares_are_fresh_and_nothing_is_opened_before_consent(method):
    column = 1.0 * (np.arange(ROWS) % 2)
    table = table_of({f"copy{at}": column for at in range(64)})
    label = label_of(1 * (np.arange(ROWS) // 2 % 4 == 0))
    # Each method then opens 64 sums at once, which fill whole words and leave no padding.
    alone = {"sample_rows": 100, "group_size": 1}
    options = ScreenOptions(method=method, **alone if method == "dcov" else {})
    runs = [secure(table_of({}, ROWS), [table], label, options) for _ in range(2)]
    for kind in ("stacked.hint", "stacked.shares"):
        first, second = (payloads(run[0][2][0], kind) for run in runs)
        words = np.frombuffer(first + second, np.uint64)
        assert len(np.unique(words)) == len(words) > 0
    (_, _, (seen,)), (_, consent, _) = runs[0]
    assert looks_uniform(payloads(seen, "stacked.hint"))
    sent = np.cumsum([len(frame.kind) + len(frame.payload) for frame in seen])
    early = {
        f.kind for f, total in zip(seen, sent, strict=True) if total <= consent.sent_before_opening
    }
    assert not early & {"stacked.shares", "screening.notes", "screening.names"}


@pytest.mark.parametrize(
    "terms",
    [{"method": "pearson"}, {"method": "iv", "bins": 1000}, {"method": "dcov", "group_size": 16}],
    ids=str,
)
def test_terms_out_of_range_are_refused(terms):
    with pytest.raises(ProtocolError, match="out of range"):
        check_terms(ScreeningTerms(**terms))


def test_an_offer_of_too_many_features_is_refused():
    label = label_of(np.arange(ROWS) % 2)
    with pytest.raises(ProtocolError, match="more than 200,000 features"):
        run_pair(
            lambda channel: screen([RemoteSource(channel)], label, ScreenOptions()),
            lambda channel: channel.send(ScreeningOffer(features=2**31)),
        )
