import pytest

from veilboost_common.errors import InputError


@pytest.mark.parametrize(
    ("cells", "classes", "positive"),
    [
        (["yes", "yes", "no"], ["no", "yes"], "yes"),
        (["-1", "1"], ["-1", "1"], "1"),
        (["10", "2.0"], ["2", "10"], "10"),
        (["Good", "BAD", "BAD"], ["BAD", "Good"], "BAD"),
        (["TRUE", "False", "true"], ["false", "true"], "true"),
        (["yes", "Yes", "yes", "no"], ["no", "yes"], "yes"),
        (["repaid", "repaid", "charged off"], ["charged off", "repaid"], "charged off"),
        (["10", "9", "-1"], ["-1", "9", "10"], None),
    ],
)
def test_classes_and_the_positive_one(add, column, cells, classes, positive):
    snapshot = add(column(*cells), label="x")
    assert (snapshot.info.label.classes, snapshot.info.label.positive) == (classes, positive)
    codes, levels = snapshot.label_classes()
    assert levels == classes
    assert levels[codes[0]].lower() == cells[0].lower()
    assert not snapshot.features


def test_the_positive_class_can_be_set(add, refusal, column):
    assert add(column("Good", "BAD"), label="x", positive="good").info.label.positive == "Good"
    assert add(column("0", "1"), label="x", positive="0.0").info.label.positive == "0"
    assert "'0', '1'" in refusal(column("0", "1"), label="x", positive="yes")
    assert "two values" in refusal(column("0", "1", "2"), label="x", positive="1")
    assert "needs --label" in refusal(column("0", "1"), positive="1")


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1", "", "0"], "empty on line 3"),
        (["yes", "NA", "no"], "empty on line 3"),
        (["1", "inf"], "infinite on line 3"),
        (["1", "0", "l", "0"], "line 4: 'l'"),
        (["2025-01-01"], "holds dates"),
    ],
)
def test_faulty_labels_are_named(refusal, column, cells, cause):
    assert cause in refusal(column(*cells), label="x")


def test_large_numeric_labels_are_exact(add, column):
    values = [1e12 + at / 4 for at in range(200)]
    snapshot = add(column(*values), label="x")
    assert snapshot.label_numbers().tolist() == values
    assert snapshot.info.label.numeric and snapshot.info.label.classes is None


def test_asking_for_a_label_that_is_not_there(add, column):
    with pytest.raises(InputError, match="not numbers"):
        add(column("yes", "no"), label="x").label_numbers()
    with pytest.raises(InputError, match="no label"):
        add(column("1")).label_classes()
