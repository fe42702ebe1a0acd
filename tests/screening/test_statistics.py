"""Each method against an outside oracle, and against labels that depend on nothing."""

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import stats

from screening_runs import label_of, plain
from tables import mixed_columns, table_of
from veilboost_common.errors import InputError
from veilboost_common.screening.cells import MIN_BIN_ROWS, describe_evidence_cells, evidence_cells
from veilboost_common.screening.distances import UNIT, arrange, distance_norm
from veilboost_common.screening.engine import screen, terms_of
from veilboost_common.screening.labels import Label, rows_to_test, sampling_note
from veilboost_common.screening.scores import SCORE_UNIT, score_batches, score_norm
from veilboost_common.screening.significance import discoveries
from veilboost_common.screening.sources import LocalSource
from veilboost_common.screening_options import ScreenOptions


def awkward_columns(rng, rows, copies=1):
    columns = {}
    for copy in range(copies):
        columns |= mixed_columns(rng, rows, 1, f"c{copy}_")
        columns[f"heavy{copy}"] = np.sinh(30 * rng.normal(size=rows).clip(-9, 9))
        columns[f"rare{copy}"] = 1.0 * (rng.permutation(rows) < 2 + copy % 5)
    return columns | {
        "empty": np.full(rows, np.nan),
        "ends": rng.choice([-np.inf, 0, np.inf], rows),
    }


@pytest.mark.parametrize("rows", [50, 3000])
def test_rank_scores_are_orthonormal_sum_to_zero_and_keep_their_bound(rows):
    table, terms = (
        table_of(awkward_columns(np.random.default_rng(0), rows)),
        terms_of(ScreenOptions()),
    )
    (batch,) = score_batches(table, terms, lambda *_: None, lambda batch, _: batch, None)
    matrix = batch.rows(slice(0, len(batch.notes))).astype(float)
    assert not matrix.sum(1).any()
    assert np.linalg.norm(matrix, axis=1).max() <= score_norm(terms, rows)
    for scores in np.split(matrix / SCORE_UNIT, batch.sizes.cumsum()[:-1]):
        assert np.allclose(scores @ scores.T / rows, np.eye(len(scores)), atol=0.02)
    sizes = dict(zip(table.features, batch.sizes, strict=True))
    assert [sizes[name] for name in ("c0_0", "c0__text", "rare0", "c0__flat", "empty")] == [
        8,
        3,
        1,
        0,
        0,
    ]


def test_ranks_of_a_text_column_is_pearsons_test_but_for_the_tail_correction():
    rng = np.random.default_rng(1)
    text = rng.choice(["a", "b", "c", "d", ""], 20_000)
    label = 1 * (rng.random(len(text)) < 0.48 + 0.03 * (text == "c"))
    found, _ = plain(table_of({"text": text}), label)
    pearson = stats.chi2_contingency(stats.contingency.crosstab(text, label).count).statistic
    assert found.statistics[0] == pytest.approx(pearson, rel=0.04)


@pytest.mark.parametrize("kind", ["binary", "number"])
def test_ranks_finds_dependence_that_is_not_monotone(kind):
    rng = np.random.default_rng(2)
    columns = {f"x{at}": rng.normal(size=4000) for at in range(60)}
    columns["x3"][rng.random(4000) < 0.2] = np.nan
    signal = abs(columns["x0"]) + np.sin(3 * columns["x1"]) + (columns["x2"] > 1.5)
    signal += np.isnan(columns["x3"]) + rng.normal(size=4000)
    _, selected = plain(table_of(columns), signal > 3 if kind == "binary" else np.exp(9 * signal))
    assert selected[:4].all()
    assert selected.sum() <= 5


@pytest.mark.parametrize("kind", ["binary", "number"])
def test_distance_correlations_agree_with_dcor(kind):
    import dcor

    rng = np.random.default_rng(3)
    columns = {name: v for name, v in awkward_columns(rng, 300).items() if v.dtype.kind == "f"}
    signal = abs(columns["c0_0"]) + rng.normal(size=300) / 4
    label = 1.0 * (signal > 1) if kind == "binary" else signal
    source = LocalSource(table_of(columns | {"label": label}))
    outcome = screen([source], label_of(label), ScreenOptions(method="dcov", group_size=1))
    for name, statistic in zip(source.names, outcome.findings[0].statistics, strict=True):
        values = (columns | {"label": label})[name]
        ranks = stats.rankdata(np.where(np.isnan(values), -np.inf, values.clip(-1e300)))
        if len(set(ranks)) == 1:
            assert np.isnan(statistic)
        else:
            expected = dcor.u_distance_correlation_sqr(ranks, stats.rankdata(label), method="naive")
            assert statistic == pytest.approx(expected, abs=1e-5)


def test_a_groups_vector_is_its_u_centred_l1_distances():
    import dcor

    rng = np.random.default_rng(4)
    columns = {
        "a": rng.normal(size=80),
        "b": rng.poisson(1, 80),
        "c": rng.choice(["u", "v", "w"], 80),
    }
    distances = (2 * 80 // 3) * (columns["c"][:, None] != columns["c"]).astype(float)
    for ranks in (stats.rankdata(columns[name]) for name in "ab"):
        distances += 2 * abs(ranks[:, None] - ranks)
    expected = dcor.u_centered(distances)[np.triu_indices(80, 1)]
    (vector,) = arrange(table_of(columns))[1].vectors([slice(0, 3)], np.empty(1))
    assert abs(vector - UNIT * expected / np.linalg.norm(expected)).max() < 1.001
    assert np.linalg.norm(vector) <= distance_norm(80)


def test_correlated_features_are_put_together_and_useless_groups_are_not_split():
    rng = np.random.default_rng(5)
    columns = {f"x{at}": rng.normal(size=300) for at in range(320)}
    columns["x200"] = rng.normal(size=300) / 3 - columns["x7"]
    source = LocalSource(table_of(columns))
    outcome = screen([source], label_of(columns["x7"] > 0), ScreenOptions(method="dcov"))
    assert source.names[6:10] == ["x6", "x7", "x200", "x8"]
    assert np.flatnonzero(outcome.selected[0]).tolist() == [7, 8]
    assert outcome.findings[0].tests <= len(columns) / 4


def test_information_values_equal_a_direct_computation_on_the_same_bins():
    rng = np.random.default_rng(6)
    columns = awkward_columns(rng, 2000)
    columns["few_gaps"] = np.where(np.arange(2000) < 5, np.nan, rng.normal(size=2000))
    table, label = table_of(columns), 1 * (columns["c0_0"] + rng.normal(size=2000) > 0.5)
    found, selected = plain(table, label, method="iv")
    assert selected.tolist() == [name == "c0_0" for name in columns]
    for at, name in enumerate(columns):
        codes = evidence_cells(table, name, 10).codes
        events, controls = (np.bincount(codes, label == value) for value in (1, 0))
        if len(events) == 1:
            assert np.isnan(found.statistics[at])
            continue
        woe = np.log(events / events.sum() / (controls / controls.sum()))
        value = ((events / events.sum() - controls / controls.sum()) * woe).sum()
        assert found.statistics[at] == pytest.approx(value, abs=1e-12)
        assert [one.woe for one in found.bins[at]] == pytest.approx(woe.tolist())
        assert min(one.rows for one in found.bins[at]) >= MIN_BIN_ROWS
        assert found.bins[at][-1].missing == (name in ("c0__gaps", "c0__text"))


@pytest.mark.parametrize("seed", range(20))
def test_merged_bins_are_large_enough_and_hold_the_rows_that_they_count(seed):
    rng = np.random.default_rng(seed)
    values = np.repeat([*range(8), np.nan], rng.integers(1, rng.choice([25, 60]), 9))
    codes, counts, has_missing = evidence_cells(table_of({"x": values}), "x", 10)
    assert np.bincount(codes).tolist() == counts.tolist()
    assert len(counts) == 1 or counts.min() >= MIN_BIN_ROWS
    assert (np.diff(codes[~np.isnan(values)].astype(int)) >= 0).all()
    assert has_missing == np.isnan(values[codes == len(counts) - 1]).all()


def test_a_bin_that_lacks_a_class_has_finite_evidence_and_bins_are_described():
    table = table_of(
        {"x": np.repeat([1, 2.5, np.nan], 40), "y": np.repeat(["b", "a", ""], [60, 30, 30])}
    )
    found, _ = plain(table, np.arange(120) < 40, method="iv")
    assert found.bins[0][0].woe == pytest.approx(np.log(40.5 / 40 / (0.5 / 80)))
    assert describe_evidence_cells(table, "x", 10) == ["1", "2.5", "(missing)"]
    assert describe_evidence_cells(table, "y", 10) == ["b", "a", "(missing)"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "iv", "min_iv": 0},
        {"method": "dcov", "group_size": 1},
        {"method": "dcov", "sampling": "case-control"},
    ],
    ids=str,
)
def test_rare_shuffled_events_seldom_select_anything(options):
    rng = np.random.default_rng(7)
    table = table_of(awkward_columns(rng, 300, copies=8))
    runs = [plain(table, rng.permutation(300) < 15, **options)[1].any() for _ in range(100)]
    assert sum(runs) <= 9


def test_the_selection_rule_is_benjamini_hochberg():
    rng = np.random.default_rng(8)
    for size in (1, 10, 300):
        p_values = rng.random(size) ** 3
        assert np.array_equal(
            discoveries(p_values, 0.05), stats.false_discovery_control(p_values) <= 0.05
        )


def test_a_blind_sample_ignores_the_labels_and_a_case_control_one_keeps_the_events():
    first, second = (label_of(np.random.default_rng(seed).random(9000) < 0.05) for seed in (0, 1))

    def sample(label, **options):
        return rows_to_test(label, ScreenOptions(method="dcov", **options))

    assert np.array_equal(sample(first), sample(second))
    assert not np.array_equal(sample(first), sample(first, seed=1))
    events = first.events
    for options, controls in (
        ({}, events),
        ({"control_rate": 0.1}, round(0.1 * (9000 - events))),
        ({"control_rate": 1}, 4000 - events),
    ):
        rows = sample(first, sampling="case-control", **options)
        assert (first.take(rows).events, len(rows)) == (events, events + controls)
        assert (np.diff(rows) > 0).all()
    assert first.take(sample(first, sampling="case-control", sample_rows=200)).events == 100


def test_a_blind_sample_that_leaves_rows_out_comes_with_advice():
    def note(values, **given):
        label, options = label_of(values), ScreenOptions(**given)
        return sampling_note(label, options, rows_to_test(label, options))

    rare = np.arange(9000) < 450
    assert "of the 450 events" in note(rare, method="dcov")
    assert "case-control" not in note(np.arange(9000), method="dcov")
    assert note(rare) is note(rare[:2000], method="dcov") is None
    assert note(rare, method="dcov", sampling="case-control") is None


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        (label_of(np.arange(40) % 2), {}, "Too few rows"),
        (label_of(np.arange(900) < 9), {}, "Too few events"),
        (label_of(np.full(900, 2.5)), {}, "Too few events"),
        (label_of(np.arange(90_000) < 60), {"method": "dcov"}, "sampled rows.*case-control"),
        (label_of(np.arange(900)), {"method": "iv"}, "two values"),
        (label_of(np.arange(900)), {"method": "dcov", "sampling": "case-control"}, "two values"),
        (Label("classes", np.arange(900) % 3), {}, "--method dcov"),
    ],
)
def test_a_label_that_allows_no_valid_test_is_refused(label, options, message):
    with pytest.raises(InputError, match=message):
        rows_to_test(label, ScreenOptions(**options))


@pytest.mark.parametrize(
    "options", [{"bins": 5}, {"sampling": "case-control"}, {"method": "dcov", "control_rate": 0.5}]
)
def test_an_option_that_would_be_ignored_is_refused(options):
    with pytest.raises(ValidationError, match="needs --"):
        ScreenOptions(**options)
