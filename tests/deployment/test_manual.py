"""Runs the commands of docs/deployment.md, as two organisations would."""

import configparser
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, chdir
from pathlib import Path

import polars as pl
import pytest

from nodes import cli_text, tables, wait_until
from proxy import Proxy
from veilboost import Client, PartnerUnreachable
from veilboost.processes import free_addresses
from veilboost_common.node.home import Home

ROOT = Path(__file__).parents[2]
UNIT = ROOT / "examples" / "veilboost.service"
INSTALLED = "/opt/veilboost/bin"


class Machine:
    """An organisation's service account, with a stand-in for systemd."""

    def __init__(self, folder):
        self.folder, self.home, self._service = folder, folder / ".veilboost", None
        self.printed = ""
        folder.mkdir()

    def run(self, line):
        if line == "sudo systemctl start veilboost":
            self.start()
        elif line == "sudo systemctl stop veilboost":
            assert self.stop() == 0
        elif line.startswith("veilboost "):  # in this process, which saves a second each
            with chdir(self.folder), pytest.MonkeyPatch.context() as patch:
                patch.setenv("HOME", str(self.folder))
                self.printed += cli_text(*shlex.split(line)[1:])
        else:
            assert "sudo" not in line
            subprocess.run(line, shell=True, cwd=self.folder, check=True)

    def start(self):
        unit = configparser.ConfigParser()
        unit.read(UNIT)
        command = unit["Service"]["ExecStart"].replace(INSTALLED, str(Path(sys.executable).parent))
        environment = os.environ | {"HOME": str(self.folder)}
        self._service = subprocess.Popen(shlex.split(command), cwd="/", env=environment)
        wait_until(Home(self.home).is_serving)
        with Client(self.home) as node:
            assert node.status().serving

    def stop(self):
        if self._service:
            self._service.terminate()
            return self._service.wait(60)
        return None


def test_the_manual_leads_from_nothing_to_scores_and_through_its_upkeep(tmp_path, monkeypatch):
    monkeypatch.delenv("VEILBOOST_HOME", raising=False)
    machines = {name: Machine(tmp_path / name) for name in ("bank", "telco")}
    bank, telco = machines.values()
    phones = pl.nth(0).str.replace("customer-", "").cast(int) + 447_700_900_000
    own, theirs = (table.with_columns(phones) for table in tables())
    own = own.rename({"id": "phone", "bad": "defaulted"})
    own.write_csv(bank.folder / "loans.csv")
    own.drop("defaulted").head(50).write_csv(bank.folder / "applicants.csv")
    theirs.rename({"key": "msisdn"}).write_csv(telco.folder / "usage.csv")
    manual = (ROOT / "docs" / "deployment.md").read_text()

    with ExitStack() as stack:
        for machine in machines.values():
            stack.callback(machine.stop)
        near, far = free_addresses(2)
        gateway = stack.enter_context(Proxy(far)).address
        local = {"127.0.0.1:7443": near, "0.0.0.0:7443": far, "gw.telco.example:7443": gateway}
        for name, block in re.findall(r"```sh\n# At the (\w+)\n(.*?)```", manual, re.DOTALL):
            for line in filter(None, block.splitlines()):
                machines[name].run(re.sub(r"\S+:7443", lambda found: local[found[0]], line))
            for card in machines[name].folder.glob(f"{name}-card.json"):
                shutil.copy(card, (bank if name == "telco" else telco).folder)

        assert Home(bank.home).partner("telco").address == gateway
        assert Home(telco.home).card != Home(telco.folder / "damaged-home").card
        with Client(bank.home) as node, pytest.raises(PartnerUnreachable, match="not trust"):
            node.predict("risk", "applicants", {"telco": "usage"})

    assert re.search(r"^score +0\.\d+", bank.printed, re.MULTILINE), bank.printed
    scores = pl.read_csv(bank.folder / "scores.csv")
    assert scores["score"].is_between(0, 1).sum() > 40
    assert scores.equals(pl.read_csv(bank.folder / "scores-again.csv"))
    assert (telco.folder / "backup.tar.gz").stat().st_mode & 0o077 == 0
    for path in [*bank.home.rglob("*"), *telco.home.rglob("*")]:
        assert path.name == "card.json" or path.stat().st_mode & 0o077 == 0, path


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace(INSTALLED, str(Path(sys.executable).parent)))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, UNIT.name in done.stderr) == (0, False), done.stderr
