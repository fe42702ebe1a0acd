import polars as pl
import pytest

from nodes import make_home, tables
from veilboost import Client, InputError


@pytest.fixture(params=["stopped", "serving"])
def node(request, tmp_path):
    """A participant. The same calls must work whether or not it is serving."""
    if request.param == "serving":
        yield request.getfixturevalue("telco")
        return
    with Client(make_home(tmp_path / "telco", "participant").path) as client:
        yield client


def snapshots(node):
    return {path.name for path in (node.home.path / "datasets").iterdir()}


def test_a_data_set_is_replaced_only_on_request_and_keeps_its_policy(node, tmp_path):
    file = tmp_path / "people.csv"
    tables()[1].write_csv(file)
    first = node.add_dataset("people", file, id=" KEY", allow="bank")
    assert (first.info["rows"], first.info["id"], first.allowed) == (1100, ["key"], ["bank"])
    node.set_policy("people", "bank", max_trees=7)
    with pytest.raises(InputError, match="--replace"):
        node.add_dataset("people", file, id="key")
    with pytest.raises(InputError, match="telco_marker"):
        node.add_dataset("people", file, id="absent", replace=True)
    assert node.dataset("people") == first
    assert first in node.datasets()

    second = node.add_dataset("people", tables()[1][:10], id="key", allow="bank", replace=True)
    assert second.info["rows"] == 10
    assert node.policies("people")[0].policy["max_trees"] == 7
    assert snapshots(node) == {dataset.snapshot for dataset in node.datasets()}

    node.remove_dataset("people")
    assert second.snapshot not in snapshots(node)
    assert "people" not in [grant.dataset for grant in node.policies()]
    with pytest.raises(InputError, match="no data set 'people'"):
        node.dataset("people")


@pytest.mark.parametrize("name", ["../up", "a/b", "", ".", "a\\b", "a\0", "x" * 300, "a\n"])
def test_a_name_with_path_characters_is_refused(node, name):
    with pytest.raises(InputError, match="cannot name a data set"):
        node.add_dataset(name, pl.DataFrame({"id": [1], "x": [1.0]}), id="id")


def test_a_long_error_keeps_its_kind(node):
    wide = pl.DataFrame({f"列{at}" * 40: [1.0] for at in range(500)})
    with pytest.raises(InputError, match="absent"):
        node.add_dataset("wide", wide, id="absent")


def test_calls_for_the_other_role_are_explained(node):
    with pytest.raises(InputError, match="for an initiator"):
        node.submit("align", "people", {"bank": "people"})
    with pytest.raises(InputError, match="--label is for an initiator"):
        node.add_dataset("labelled", tables()[0], id="id", label="bad")


def test_monotone_constraints_are_merged_by_column(node):
    frame = tables()[1].with_columns(plan=pl.lit("prepaid"))
    node.add_dataset("shaped", frame, id="key")
    node.set_policy("shaped", "bank", monotone={"Telco_Marker": 1})
    assert node.set_policy("shaped", "bank", monotone={"noise": -1}).policy["monotone"] == {
        "telco_marker": 1,
        "noise": -1,
    }
    lifted = node.set_policy("shaped", "bank", monotone={"noise": 0})
    assert lifted.policy["monotone"] == {"telco_marker": 1}
    for monotone, cause in [({"plan": 1}, "numbers"), ({"no": 1}, "no"), ({"noise": 2}, "-1")]:
        with pytest.raises(InputError, match=cause):
            node.set_policy("shaped", "bank", monotone=monotone)
    node.remove_dataset("shaped")
