"""The commands of a node for each organisation, as the manual gives them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from nodes import cli, cli_process, cli_text, tables, wait_until
from veilboost import Client, InputError
from veilboost.processes import NodeProcess, free_addresses
from veilboost_common.node.home import Home
from veilboost_common.node.settings import NodeSettings
from veilboost_participant.node.policy import Policy

TRAIN = ("train", "loans", "--with", "telco:usage", "--depth", 2, "--bins", 8)


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    """Each node's `--home` words, and their processes by name. Data is added before serving."""
    folder = tmp_path_factory.mktemp("commands")
    bank, telco = (("--home", folder / name) for name in ("bank", "telco"))
    first, second = free_addresses(2)
    cli("init", "initiator", "--name", "bank", "--listen", first, *bank)
    cli("init", "participant", "--name", "telco", "--listen", second, *telco)
    cli("trust", folder / "telco" / "card.json", *bank)
    cli("trust", folder / "bank" / "card.json", *telco)
    for table, name in zip(tables(), ("loans.csv", "usage.csv"), strict=True):
        table.write_csv(folder / name)
    cli("dataset", "add", "loans", folder / "loans.csv", "--id", "id", "--label", "bad", *bank)
    cli("dataset", "add", "usage", folder / "usage.csv", "--id", "key", "--allow", "bank", *telco)
    nodes = {name: NodeProcess(Home(folder / name)) for name in ("bank", "telco")}
    try:
        for name, node in nodes.items():
            node.await_start()
            assert cli("status", "--home", folder / name)["serving"]
        yield bank, telco, nodes
    finally:
        for node in nodes.values():
            node.stop()


def test_from_training_to_scores_and_the_ledger(homes, tmp_path):
    bank, telco, _ = homes
    spellings = ("--n_estimators", 2, "--lambda", 3, "--min_child_weight", 2, "--eta", 0.4)
    done = cli_process(*TRAIN, "--model", "risk", *spellings, *bank, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["rows"], result["trees"]) == (0, 1000, 2)
    options = cli("models", "show", "risk", *bank)["options"]
    assert (options["reg_lambda"], options["min_child_weight"]) == (3, 2)

    cli("predict", "risk", "loans", "--with", "telco:usage", "--output", tmp_path / "a.csv", *bank)
    assert pl.read_csv(tmp_path / "a.csv")["score"].null_count() == 100
    job = cli("predict", "risk", "loans", "--with", "telco:usage", "--detach", *bank)["job"]
    assert cli("jobs", "follow", job, *bank)["state"] == "done"
    cli("jobs", "output", job, "--output", tmp_path / "b.csv", *bank)
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()
    assert cli("align", "loans", "--with", "telco:usage", *bank)["rows"] == 1000

    for home in (bank, telco):
        for words in (["jobs"], ["jobs", "show", result["job"]], ["models"], ["audit"]):
            assert result["job"] in cli_text(*words, *home)
            assert result["job"] in json.dumps(cli(*words, *home))
    assert "positive class" in cli_text("dataset", "show", "loans", *bank)
    assert "1,100" in cli_text("dataset", "list", *telco)
    assert "CPU seconds" in cli_text(*TRAIN, "--model", "risk", *spellings, *bank)


def test_policy_flags(homes):
    _, telco, _ = homes
    words = ("policy", "set", "usage", "someone", *telco)
    cli(*words, "--operations", "train,align", "--allow-open", "--monotone", "noise=+1")
    policy = cli(*words, "--no-allow-open", "--max-trees", 9)["policy"]
    assert policy["operations"] == ["train", "align"]
    assert (policy["allow_open"], policy["max_trees"], policy["monotone"]) == (
        False,
        9,
        {"noise": 1},
    )
    assert "noise=1" in cli_text("policy", "show", "usage", "someone", *telco)
    with pytest.raises(InputError, match="--operations"):
        cli(*words, "--operations", "dump")
    cli("policy", "revoke", "usage", "someone", *telco)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (("--depth", 99), 2, "--depth"),
        (("--reg_alpha", 1), 2, "no L1 penalty"),
        (("--with", "nonsense"), 2, "PARTNER:DATASET"),
        (("--split-search", "open"), 3, "allow_open"),
    ],
)
def test_a_failure_has_its_exit_status_and_no_traceback(homes, words, status, cause):
    failed = cli_process(*TRAIN, "--model", "never", *words, *homes[0], "--json")
    assert (failed.returncode, failed.stdout) == (status, "")
    assert cause in failed.stderr
    assert "Traceback" not in failed.stderr


def test_an_output_that_cannot_be_written_is_refused_before_the_job(homes, tmp_path):
    before = len(cli("jobs", *homes[0])["jobs"])
    with pytest.raises(InputError, match=r"name a \.csv"):
        cli("align", "loans", "--with", "telco:usage", "--output", tmp_path / "a.xlsx", *homes[0])
    assert len(cli("jobs", *homes[0])["jobs"]) == before


def test_a_file_given_as_a_directory_is_bad_input():
    with pytest.raises(InputError, match=r"cannot use .*test_commands"):
        cli("init", "initiator", "--name", "bank", "--home", __file__)


def test_a_home_is_served_once(homes):
    with pytest.raises(InputError, match="already serving"):
        cli("serve", *homes[0])


def test_train_follows_its_job_across_restarts_until_the_retries_run_out(homes):
    bank, telco, nodes = homes
    settings = nodes["bank"].home.path / "node.toml"
    words = [*TRAIN, "--model", "long", "--trees", 5000, *bank]
    command = [sys.executable, "-m", "veilboost", *map(str, words)]
    with Client(bank[1]) as client, subprocess.Popen(command, stderr=subprocess.PIPE) as following:
        try:
            assert any(b"tree" in line for line in following.stderr)
            wait_until(lambda: client.jobs(limit=1)[0].done)
            client.close()
            nodes["bank"].process.kill()
            nodes["bank"].stop()
            settings.write_text(
                re.sub("retry_seconds = .*", "retry_seconds = 1", settings.read_text())
            )
            nodes["bank"] = NodeProcess(Home(bank[1]))
            nodes["bank"].await_start()
            wait_until(lambda: (job := client.jobs(limit=1)[0]).attempts > 1 and job.done)
            nodes["telco"].stop()
            assert following.wait(60) == 4
        finally:
            following.kill()
            nodes["telco"].stop()
            nodes["telco"] = NodeProcess(nodes["telco"].home)
            nodes["telco"].await_start()
            assert cli("status", *telco)["serving"]
        last = following.stderr.read().decode().splitlines()[-1]
    assert re.search(r'telco.*"tree \d+ of 5000".*jobs resume', last)


def test_help_loads_no_heavy_library():
    code = (
        "import sys; from veilboost.cli import veilboost\n"
        "veilboost(['--help'], standalone_mode=False)\n"
        "sys.exit(bool({'grpc', 'numpy', 'polars', 'pydantic'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_the_manual_names_every_setting():
    docs = Path(__file__).parents[2] / "docs"
    for page, model in (("policy.md", Policy), ("commands.md", NodeSettings)):
        text = (docs / page).read_text()
        names = set(model.model_fields) - {"format", "role", "name"}
        assert [name for name in names if f"`{name}`" not in text] == []
