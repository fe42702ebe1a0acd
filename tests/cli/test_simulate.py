import json

import polars as pl
import psutil
import pytest

from nodes import cli, cli_process, make_home, tables
from veilboost import InputError
from veilboost.processes import free_addresses
from veilboost.simulation import party_names


def nodes_under(folder):
    commands = (process.info["cmdline"] or () for process in psutil.process_iter(["cmdline"]))
    return [words for words in commands if "serve" in words and str(folder) in " ".join(words)]


@pytest.fixture
def files(tmp_path):
    own, theirs = tables(rows=400)
    own.write_csv(tmp_path / "our bank.csv")
    theirs.drop("noise").write_parquet(tmp_path / "telco.parquet")
    theirs.select(id="key", noise="noise")[20:].write_csv(tmp_path / "shop.csv")
    words = ["--initiator", tmp_path / "our bank.csv"]
    for name in ("telco.parquet", "shop.csv"):
        words += ["--participant", tmp_path / name]
    return words


def test_three_parties_train_and_score(files, tmp_path):
    out, scores = tmp_path / "run", tmp_path / "scores.csv"
    reading = ("--id", "id", "--participant-id", "telco:key", "--label", "bad")
    options = ("--trees", 3, "--depth", 2, "--monotone", "telco_marker=1", "--monotone", "income=1")
    validation = ("--validation", tmp_path / "our bank.csv")
    result = cli("simulate", "train", *files, *reading, *options, *validation, "--out", out)
    assert (result["rows"], result["parties"]) == (180, ["our_bank", "telco", "shop"])
    assert result["participants"]["shop"]["peak_memory"]["trees"] > 0
    assert result["metrics"]["validation_auc"] > 0.75
    (policy,) = cli("policy", "show", "train", "--home", out / "telco")["policies"]
    assert policy["policy"]["monotone"] == {"telco_marker": 1}

    cli("simulate", "predict", "--from", out, *files, "--output", scores)
    table = pl.read_csv(scores)
    assert table["id"].equals(pl.read_csv(tmp_path / "our bank.csv")["id"])
    assert table["score"].count() == 180
    assert nodes_under(tmp_path) == []
    with pytest.raises(InputError, match="telco, shop"):
        cli("simulate", "predict", "--from", out, *files[:4], "--output", scores)


def test_a_failure_names_its_party_and_leaves_no_process(files, tmp_path):
    words = ("simulate", "train", "--id", "id", "--label", "bad", "--out", tmp_path / "run")
    with pytest.raises(InputError, match=r"no file absent\.csv"):
        cli(*words, "--initiator", "absent.csv")
    with pytest.raises(InputError, match=r"telco: .*telco_marker"):
        cli(*words, *files[:4])
    assert nodes_under(tmp_path) == []


def test_a_real_nodes_home_is_never_taken_over(files, tmp_path):
    home = make_home(tmp_path / "telco", "participant")
    with pytest.raises(InputError, match="not a simulated participant"):
        cli("simulate", "train", *files, "--id", "id", "--label", "bad", "--out", tmp_path)
    assert home.partners() == []


def test_parties_get_distinct_names_that_hold_no_password(tmp_path):
    files = [tmp_path / "data.csv", tmp_path / "Data.csv.gz"]
    for file in files:
        file.touch()
    names = party_names([*map(str, files), "postgresql://me:hunter2@host"])
    assert names == ["data", "Data-2", "party"]


def test_a_port_kept_for_a_node_is_given_to_nobody_else():
    assert len(set(free_addresses(500))) == 500


def test_the_demo_shows_what_the_partner_is_worth(tmp_path):
    done = cli_process("demo", "--json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["auc_joint"] > result["auc_alone"] + 0.05 > 0.65
    assert "[#####     ] tree" in done.stderr
    assert (tmp_path / "veilboost-demo" / "scores.csv").is_file()
