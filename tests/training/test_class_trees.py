"""ID3, C4.5 and CART with several classes: the trees that grow on opened class counts."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import chisquare, entropy

from federation import blank_model, score_federated, score_twin, train_federated, train_twin
from loopback import run_pair, run_star
from tables import mixed_parties, table_of
from veilboost_common.data.cache import Cache
from veilboost_common.data.counted import CountedFeatures
from veilboost_common.errors import InputError, ProtocolError
from veilboost_common.protocols.branching import answer_branches, ask_branches
from veilboost_common.protocols.counting import most_sums_opened
from veilboost_common.protocols.ot_setup import start_receiver, start_sender
from veilboost_common.row_sets import to_bitmap
from veilboost_initiator import partner_source, training
from veilboost_initiator.printing import print_tree
from veilboost_initiator.pruning import most_errors
from veilboost_initiator.rounds import Examples
from veilboost_participant.share import Share
from veilboost_participant.training import Grant, serve_training

# Quinlan, "Induction of Decision Trees" (1986), and with numbers, "C4.5" (1993).
OUTLOOK = np.array(["sunny", "overcast", "rain"])[[0, 0, 1, 2, 2, 2, 1, 0, 0, 2, 0, 1, 1, 2]]
WINDY = np.array(["false", "true"])[[0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 1]]
HEAT = np.array(["hot", "mild", "cool"])[[0, 0, 0, 1, 2, 2, 2, 1, 2, 1, 1, 1, 0, 1]]
DAMP = np.array(["high", "normal"])[[0, 0, 0, 0, 1, 1, 1, 0, 1, 1, 1, 0, 1, 0]]
DEGREES = np.array([85, 80, 83, 70, 68, 65, 64, 72, 69, 75, 75, 72, 81, 71])
PERCENT = np.array([85, 90, 78, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 80])
PLAY = np.array([0, 0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1, 0], float)


def counting_model(labels, partners=1, **settings):
    objective = "softmax" if labels.max() > 1 else "logistic"
    return blank_model(labels, partners, split_search="open", objective=objective, **settings)


def weather(numeric, outlook=OUTLOOK):
    own = {"temperature": DEGREES if numeric else HEAT, "windy": WINDY}
    return [table_of(own), table_of({"outlook": outlook, "humidity": PERCENT if numeric else DAMP})]


def paths(model, share):
    """Each leaf's conditions and outcome, once the partner's rules are put in."""
    joint = model.model_copy(deep=True)
    for node in joint.trees[0].nodes:
        if rule := share.trees[0].get(node.number):
            node.owner, node.feature, node.rule = 0, rule.feature, rule
    found, above = set(), []
    for line in print_tree(joint, 0).splitlines()[1:]:
        above[line.count("|") :] = [line.lstrip("| ")]
        if ":" in line:
            found.add(" & ".join(above))
    return found


@pytest.mark.parametrize(
    ("learner", "numeric", "dry", "damp"),
    [
        ("id3", False, "= normal", "= high"),
        ("c45", False, "= normal", "= high"),
        ("c45", True, "< 72.5", "≥ 72.5"),
    ],
)
def test_the_textbook_weather_tree(learner, numeric, dry, damp):
    model, tables = counting_model(PLAY, learner=learner), weather(numeric)
    _, (share,) = train_federated(model, tables, PLAY)
    assert paths(model, share) == {
        "outlook = overcast: 1 (100%, 4 rows)",
        f"outlook = sunny & humidity {dry}: 1 (100%, 2 rows)",
        f"outlook = sunny & humidity {damp}: 0 (100%, 3 rows)",
        "outlook = rain & windy = false: 1 (100%, 3 rows)",
        "outlook = rain & windy = true: 0 (100%, 2 rows)",
    }
    assert model.trees[0].nodes[0].gain / 14 == pytest.approx(0.2467, abs=1e-4)
    assert np.allclose(score_federated(model, [share], tables), PLAY)
    for secret in ("outlook", "sunny", "humidity", "72.5"):
        assert secret not in model.model_dump_json() + print_tree(model, 0)
    assert "p0 [split 0.1] branch" in print_tree(model, 0)


def test_c45_shares_a_missing_value_as_the_book_does():
    """Chapter 3: the twelfth day's outlook is unknown, and so is a new sunny day's humidity."""
    outlook = np.where(np.arange(14) == 11, "", OUTLOOK)
    tables = [table_of({"windy": WINDY}), table_of({"outlook": outlook})]
    model = counting_model(PLAY, learner="c45", depth=1, confidence=1)
    _, shares = train_federated(model, tables, PLAY)
    root, *leaves = model.trees[0].nodes
    assert root.gain / 14 == pytest.approx(0.199, abs=1e-3)
    assert sorted(n.cover for n in leaves) == pytest.approx([3 + 3 / 13, 5 + 5 / 13, 5 + 5 / 13])
    days = [table_of({"windy": ["true"] * 3}), table_of({"outlook": ["sunny", "", "fog"]})]
    expected = [(2 + 5 / 13) / (5 + 5 / 13), 9 / 14, 9 / 14]
    assert score_federated(model, shares, days)[0] == pytest.approx(expected)


def test_pessimistic_pruning_matches_the_books_example():
    """Chapter 4: leaves of 6, 9 and 1 rows are expected to err 3.273 times, and so are joined."""
    assert sum(most_errors(n, n, 0.25) for n in (6, 9, 1)) == pytest.approx(3.273, abs=2e-3)
    labels, votes = np.arange(16.0) // 15, table_of({"v": np.repeat(["n", "y", "u"], [6, 9, 1])})
    for confidence, nodes in (0.25, 1), (1, 4):
        model = counting_model(labels, learner="c45", confidence=confidence)
        _, (share,) = train_federated(model, [table_of({}, 16), votes], labels)
        assert (len(model.trees[0].nodes), len(share.trees[0])) == (nodes, nodes // 4)


def test_gain_ratio_resists_the_many_valued_column_that_gain_prefers():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600).astype(float)
    columns = {
        "serial": (np.arange(600) // 2).astype(str),
        "sign": np.where(rng.random(600) < 0.85, labels, 1 - labels).astype(str),
        "noise": rng.integers(3, size=600).astype(str),
    }
    for learner, chosen in ("id3", "serial"), ("c45", "sign"):
        model = counting_model(labels, 0, learner=learner, depth=1)
        train_twin(model, [table_of(columns)], labels)
        root, groups = model.trees[0].nodes[0], columns[chosen]
        parts = [labels[groups == value] for value in np.unique(groups)]
        bits = [len(part) * entropy(np.bincount(part.astype(int)), base=2) for part in parts]
        whole = 600 * entropy(np.bincount(labels.astype(int)), base=2)
        assert (root.feature, root.gain) == (chosen, pytest.approx(whole - sum(bits)))


CASES = {
    "id3": {"learner": "id3", "bins": 4, "depth": 3, "min_child_weight": 5},
    "id3 at its limit": {"learner": "id3", "bins": 6, "max_nodes": 100, "cuts": [1]},
    "c45": {"learner": "c45", "bins": 8, "depth": 5, "min_child_weight": 8},
    "c45 weighted": {"learner": "c45", "bins": 8, "cuts": [1], "scale_pos_weight": 1.7},
    "c45, three partners": {
        "learner": "c45",
        "bins": 5,
        "min_child_weight": 20,
        "widths": (None, 2, 3, 2),
        "confidence": 1,
    },
    "cart": {"learner": "cart", "cuts": [-1, 0, 1, 3], "ccp_alpha": 0.002, "bins": 8},
}


@pytest.mark.parametrize("case", CASES)
def test_federated_equals_twin(case):
    settings = dict(CASES[case])
    widths, cuts = settings.pop("widths", (2, 3)), settings.pop("cuts", [0, 2])
    (tables, signal), (fresh, others) = mixed_parties(0, 900, widths), mixed_parties(1, 333, widths)
    labels, held = np.digitize(signal, cuts) * 1.0, (fresh, np.digitize(others, cuts) * 1.0)
    model, twin = (counting_model(labels, len(widths) - 1, **settings) for _ in range(2))
    fit, shares = train_federated(model, tables, labels, validation=held)
    twin_fit, rules = train_twin(twin, tables, labels, validation=held)

    assert len(model.trees) == 1
    assert len({node.owner for node in model.trees[0].nodes}) > 2
    assert np.array_equal(fit.margins, twin_fit.margins)
    assert np.array_equal(fit.validation_margins, twin_fit.validation_margins)
    assert np.array_equal(score_federated(model, shares, fresh), score_twin(twin, rules, fresh))
    assert np.allclose(score_twin(twin, rules, tables), fit.margins, atol=1e-14, rtol=0)
    assert len(cuts) == 1 or np.allclose(fit.validation_margins.sum(0), 1)
    assert model.stopped == ("node limit" if "max_nodes" in settings else "trees")


@pytest.mark.parametrize("learner", ["id3", "c45", "cart"])
def test_each_way_of_pre_pruning_holds(learner):
    tables, signal = mixed_parties(0, 1500)
    labels = np.digitize(signal, [0, 2]) * 1.0

    def nodes(**settings):
        settings |= {"confidence": 1} if learner == "c45" else {}
        model = counting_model(labels, learner=learner, bins=6, **settings)
        train_twin(model, tables, labels)
        return model.trees[0].nodes

    free = nodes(depth=6)
    assert min(node.cover for node in free) < 30 <= min(n.cover for n in nodes(min_child_weight=30))
    assert (
        min(n.gain for n in free if n.children)
        < 9
        < min(n.gain for n in nodes(gamma=9) if n.children)
    )
    assert sum(bool(node.children) for node in nodes(depth=1)) == 1
    if learner != "cart":
        assert 1 < len(nodes(depth=6, max_nodes=20)) <= 20 < len(free)


def test_values_that_id3_never_saw_get_their_nodes_own_shares():
    model = counting_model(PLAY, learner="id3")
    _, shares = train_federated(model, weather(False), PLAY)
    days = [
        table_of({"windy": ["", "true", "gale"]}),
        table_of({"outlook": ["rain", "fog", "sunny"], "humidity": ["high", "high", ""]}),
    ]
    assert score_federated(model, shares, days)[0] == pytest.approx([3 / 5, 9 / 14, 2 / 5])


@pytest.mark.parametrize("learner", ["id3", "c45", "cart"])
def test_every_opened_sum_is_charged_and_within_the_plans_bound(learner, monkeypatch):
    (own, theirs), signal = mixed_parties(0, 400)
    labels, charged, opened = np.digitize(signal, [0, 2]) * 1.0, [], []
    model = counting_model(labels, learner=learner, bins=3, depth=3)

    def watching(channel, shares, width):
        opened.append(shares.size // shares.shape[-1])
        return real(channel, shares, width)

    real = partner_source.open_sums
    monkeypatch.setattr(partner_source, "open_sums", watching)
    grant, plan = Grant(before_opening=charged.append), training.plan_for(model)
    run_star(
        lambda channels: training.train(model, Examples(own, labels), channels, Cache()),
        [lambda end: serve_training(end, theirs, Share(run="run"), grant, Cache(), lambda _: None)],
    )
    assert 4 < sum(opened) == sum(charged) <= most_sums_opened(plan)


def test_a_participant_holds_the_initiator_to_the_planned_nodes(monkeypatch):
    planned = training.plan_for

    def understated(model):
        plan = planned(model)
        plan.nodes = 3
        return plan

    monkeypatch.setattr(training, "plan_for", understated)
    with pytest.raises(ProtocolError, match="impossible shape"):
        train_federated(counting_model(PLAY, learner="id3"), weather(False), PLAY)


def test_a_branch_is_readable_only_for_a_nodes_own_rows():
    rows, seen = 40_000, []
    members = np.random.default_rng(0).random((5, rows)) < 0.5

    def ask(channel):
        receiver = start_receiver(channel)
        hashed = receiver.hash
        receiver.hash = lambda *given: seen.append(hashed(*given)) or seen[-1]
        return ask_branches(channel, receiver, to_bitmap(members), rows), channel

    def answer(channel):
        branches_at = partial(np.full, rows, dtype=np.uint16)
        answer_branches(channel, start_sender(channel), 5, rows, branches_at)

    (branches, channel), _ = run_pair(ask, answer, record=True)
    assert [some.tolist() for some in branches] == [[n] * members[n].sum() for n in range(5)]
    sent = b"".join(frame.payload for frame in channel.seen if frame.kind == "branching.branches")
    pads = np.concatenate([inner[:, 0, 0] ^ outer[0, :, 0, 0] for inner, outer in seen])
    others = (np.frombuffer(sent, np.uint16) ^ pads.astype(np.uint16))[~members.reshape(-1)]
    assert chisquare(np.bincount(others.view(np.uint8))).pvalue > 1e-9


def test_the_owner_orders_its_branches_afresh_for_each_job():
    table = table_of({"x": np.arange(200.0)})
    jobs = [CountedFeatures(table, 20, "quantile", {}, Cache(), "id3") for _ in range(2)]
    first, second = (job.branching(0)[0].branches[:-1] for job in jobs)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(1, 21)) != list(first)


def test_what_these_learners_cannot_do_is_refused():
    with pytest.raises(InputError, match="3 classes needs --split-search open"):
        blank_model(np.arange(3), 1, learner="cart", objective="softmax")
    with pytest.raises(ValueError, match="needs --split-search open"):
        blank_model(PLAY, 1, learner="c45")
    with pytest.raises(InputError, match="monotone constraints, which cannot serve --learner c45"):
        train_twin(counting_model(PLAY, learner="c45"), weather(True), PLAY, {"humidity": 1})


def test_a_printed_tree_shows_own_rules_and_handles_for_the_partners():
    own, theirs = np.array([0, 0, 0, 0, 2, 2, 2, 2]), np.array([0, 0, 7, 7, 0, 0, 0, 0])
    labels = 10.0 * own + theirs
    model = blank_model(labels, 1, learner="cart")
    train_twin(model, [table_of({"age": own}), table_of({"calls": theirs})], labels)
    assert print_tree(model, 0).splitlines() == [
        "Tree 0 of the cart model, from 8 rows",
        "age < 1",
        "|   p0:calls [split 0.2] side A: 0 (2 rows)",
        "|   p0:calls [split 0.2] side B: 7 (2 rows)",
        "age ≥ 1 †: 20 (4 rows)",
        "† and missing values",
    ]
