"""Whatever breaks, and wherever, a job ends with exactly the model of an unbroken run."""

import random
import time

import pytest

from faults import PHASES, RECIPES, Point, Trial
from nodes import wait_until
from veilboost import InputError


def _random_cases(faults, count, seed):
    """Every fault meets every phase equally often. Half strike a moment after their point, with
    the traffic flowing, to land in what a node does between two messages."""
    draw = random.Random(seed)
    for at in range(count):
        fault, phase = faults[at % len(faults)], PHASES[at // len(faults) % len(PHASES)]
        point = Point(phase, draw.random(), draw.choice(list(RECIPES)))
        delay = draw.choice([0, draw.uniform(0, 0.02)])
        name = f"{fault}-{phase}-{point.recipe}-{at}"
        yield pytest.param(fault, point, delay, marks=pytest.mark.soak, id=name)


CASES = [
    pytest.param("kill_telco", Point("hint", 0.6), 0, id="kill_telco-hint"),
    pytest.param("kill_bank", Point("checkpoint", 0.5), 0, id="kill_bank-checkpoint"),
    pytest.param("cut", Point("finishing", 0.9), 0, id="cut-finishing"),
    pytest.param("stall", Point("align", 0.5), 0, id="stall-align"),
    pytest.param("stop_bank", Point("trees", 0.5), 0, id="stop_bank-trees"),
    pytest.param("cancel", Point("trees", 0.6), 0, id="cancel-trees"),
    *_random_cases(("kill_bank", "kill_telco"), 50, seed=1),
    *_random_cases(("cut", "stall"), 20, seed=2),
    *_random_cases(("stop_bank", "stop_telco"), 10, seed=3),
]


@pytest.mark.parametrize(("fault", "point", "delay"), CASES)
def test_a_broken_job_gives_the_unbroken_model(
    bank, telco, another_initiator, name, unbroken, fault, point, delay
):
    if fault == "stall":  # a shared node this impatient would take a busy machine for a stall
        bank = another_initiator(stall_seconds=6)
    expected, trial = unbroken(point.recipe), Trial(bank, telco, name, point.recipe)
    action, _, victim = fault.partition("_")
    with trial.held_at(point, expected) as (proxy, release):
        if delay:
            release()
            time.sleep(delay)
        if victim:
            node = {"bank": bank, "telco": telco}[victim]
            getattr(node, action)()
            status = node.child.process.returncode
            release()
            node.restart()
            assert status == (0 if action == "stop" else -9)
        elif action == "cut":
            proxy.cut()
        elif action == "stall":
            proxy.stall()
            wait_until(lambda: bank.job(trial.id).state != "running")
            proxy.resume()
        else:
            assert bank.cancel(trial.id).state == "cancelled"
            with pytest.raises(InputError, match="not finished"):
                bank.predict(name, name, trial.partners)
            bank.resume(trial.id)
        release()
        trial.finish()
    assert trial.outcome == expected.outcome
    # A participant's last words may already be on their way.
    may_miss = delay or (victim == "telco" and point.phase == "finishing")
    assert may_miss or trial.job.attempts > 1
