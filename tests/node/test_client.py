"""The Python client from another machine and with pandas, and the examples."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from nodes import cli, make_home, tables
from veilboost import Client, InputError, VeilboostError
from veilboost.processes import free_addresses

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {"trees": 2, "depth": 2, "bins": 8}


def test_a_copy_of_the_operators_keys_drives_a_node_at_another_address(bank, data, tmp_path):
    (tmp_path / "keys").mkdir()
    for file in ("node.crt", "operator.crt", "operator.key"):
        shutil.copy(bank.home.path / "keys" / file, tmp_path / "keys")
    address, (unused,) = bank.home.settings.listen, free_addresses(1)
    settings = (bank.home.path / "node.toml").read_text()
    (tmp_path / "node.toml").write_text(settings.replace(address, unused))
    copied, own = sorted(tmp_path.rglob("*")), tables(data)[0]

    with Client(tmp_path, address=address) as remote:
        remote.add_dataset(data, own, id="id", label="bad", replace=True)
        remote.train(data, {"telco": data}, model=data, **SMALL)
        scores = remote.predict(data, own, {"telco": data})
    assert scores.equals(bank.predict(data, data, {"telco": data}))
    assert sorted(tmp_path.rglob("*")) == copied


def test_pandas_frames_give_the_model_of_polars_frames(bank, data):
    own = tables(data)[0].with_columns(
        income=pl.when(pl.col("income") < 1.5).then("income"),
        band=pl.when(pl.col("bad") == 1).then(pl.lit("late")).otherwise(pl.lit("early")).shift(1),
    )
    # As a filter leaves it: row numbers with gaps, which are no feature.
    frame = pd.DataFrame(own.to_dict(as_series=False), index=range(0, 3 * len(own), 3))
    frame = frame.astype({"band": "category", "bad": "Int64"})
    scores = []
    for source in (own, frame, frame.set_index("id")):
        added = bank.add_dataset(data, source, id="id", label="bad", replace=True)
        assert [column["name"] for column in added.info["columns"]] == ["income", "band"]
        bank.train(data, {"telco": data}, model=data, replace=True, **SMALL)
        scores.append(bank.predict(data, source, {"telco": data}))
    assert scores[0].equals(scores[1]) and scores[0].equals(scores[2])

    with pytest.raises(InputError, match="mixed"):
        bank.add_dataset("mixed", pd.DataFrame({"id": [1, 2], "mixed": [1.5, "x"]}), id="id")


def test_health_fails_unless_the_node_answers(bank, tmp_path):
    assert cli("health", "--home", bank.home.path) == {"serving": True}
    with pytest.raises(VeilboostError, match="does not answer"):
        cli("health", "--home", make_home(tmp_path / "stopped", "initiator").path)


def test_the_batch_script_resumes_and_never_scores_twice(bank, telco, data, tmp_path):
    bank.train(data, {"telco": data}, model=data, **SMALL)
    expected, output = bank.predict(data, data, {"telco": data}), tmp_path / "scores.parquet"
    tables(data)[0].drop("bad").write_csv(tmp_path / "applicants.csv")
    script = [sys.executable, EXAMPLES / "score_batch.py", bank.home.path, data, f"telco:{data}"]

    def run():
        words = [*script, tmp_path / "applicants.csv", output]
        return subprocess.run(words, capture_output=True, text=True, timeout=300)

    telco.set_policy(data, "bank", operations=["train"])
    refused = run()
    assert (refused.returncode, "operations" in refused.stderr) == (3, True)
    telco.set_policy(data, "bank", operations=["predict"])
    for _ in range(2):
        assert "1000 scored, 100 unmatched" in run().stdout
        assert pl.read_parquet(output).equals(expected)
    assert telco.policies(data)[0].spent["max_rows_scored_per_day"] == 2000


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_grpcurl_trains_a_model(bank, data):
    home = bank.home
    words = [
        "sh",
        EXAMPLES / "grpcurl.sh",
        home.path,
        home.settings.listen,
        data,
        "telco",
        data,
        data,
    ]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    health, status, *_, last, model = json.loads("[" + done.stdout.replace("\n}\n{", "},{") + "]")
    assert (health["status"], status["status"]["name"]) == ("SERVING", "bank")
    assert (last["job"]["state"], model["model"]["summary"]["trees"]) == ("done", 5)
