"""The Compose demo, with a directory for each volume and a process for each container."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path

import polars as pl
import pytest
import yaml

from nodes import wait_until
from veilboost.processes import free_addresses
from veilboost_common.node.home import Home

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
BANKS = ("north-bank", "south-bank")


class Container:
    def __init__(self, service, host, addresses):
        self._places = {"/opt/demo": ROOT / "examples" / "compose", **addresses}
        for mount in service["volumes"]:
            source, target, *_ = mount.split(":")
            self._places[target] = host / source
            if not (host / source).exists():
                (host / source).mkdir()
        self._command = self._local([*service["entrypoint"], *service["command"]])
        self._environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "VEILBOOST_HOME": self._local(re.findall(r"VEILBOOST_HOME=(\S+)", DOCKERFILE))[0],
        }

    def start(self):
        self.process = subprocess.Popen(self._command, env=self._environment)

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def is_healthy(self):
        assert self.process.poll() is None
        check = json.loads(re.search(r"^HEALTHCHECK .* CMD (.*)", DOCKERFILE, re.MULTILINE)[1])
        return not subprocess.run(check, env=self._environment, capture_output=True).returncode

    def has_succeeded(self):
        assert self.process.wait(600) == 0
        return True

    def _local(self, words):
        pattern = "|".join(map(re.escape, self._places))
        return [re.sub(pattern, lambda found: str(self._places[found[0]]), word) for word in words]


def test_the_entry_commands_leave_scores_and_a_report_for_the_hosts_user(tmp_path):
    checkout = Path(shutil.copy(ROOT / "docker-compose.yml", tmp_path))
    if os.geteuid() == 0:
        os.chown(checkout, 1234, 1234)
    near, far = free_addresses(2)
    addresses = {"127.0.0.1:7443": near, "0.0.0.0:7443": far, "south-bank:7443": far}
    needs = {name: service.get("depends_on", {}) for name, service in SERVICES.items()}
    containers = {name: Container(SERVICES[name], tmp_path, addresses) for name in SERVICES}
    conditions = {
        "service_healthy": Container.is_healthy,
        "service_completed_successfully": Container.has_succeeded,
    }
    with ExitStack() as stack:
        for name in TopologicalSorter(needs).static_order():
            for other, need in needs[name].items():
                wait_until(partial(conditions[need["condition"]], containers[other]), 300, 0.5)
            containers[name].start()
            stack.callback(containers[name].stop)
        assert containers["results"].has_succeeded()
    assert [containers[bank].process.returncode for bank in BANKS] == [0, 0]

    results = tmp_path / "compose-demo"
    assert {path.stat().st_uid for path in [results, *results.iterdir()]} == {
        checkout.stat().st_uid
    }
    assert pl.read_csv(results / "scores.csv")["score"].count() > 4000
    assert "south-bank" in (results / "report.html").read_text()
    north, south = (Home(tmp_path / bank / "node") for bank in BANKS)
    assert (north.partners(), south.partners()) == ([south.card], [north.card])


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_compose_accepts_the_file_and_keeps_the_banks_apart():
    command = ["docker-compose", "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    north, south = ({volume["source"] for volume in services[bank]["volumes"]} for bank in BANKS)
    assert north & south == {"cards"}
    assert [name for name in services if "user" in services[name]] == ["results"]
    assert not any("ports" in service for service in services.values())


def test_the_image_copies_only_what_the_build_context_has():
    kept = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    copied = " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.MULTILINE)).split()
    assert sorted(copied) == sorted(kept)
    assert all((ROOT / path).exists() for path in copied)
