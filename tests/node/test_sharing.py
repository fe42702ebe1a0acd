"""Several initiators at one participant."""

from faults import Point, Trial
from nodes import TestNode, introduce


def test_two_initiators_train_at_once_on_one_data_set(bank, telco, name, unbroken, tmp_path):
    insurer = TestNode(tmp_path / "insurer", "initiator")
    try:
        introduce(insurer.home, telco.home)
        insurer.await_serving()
        first = Trial(bank, telco, name, "plain")
        second = Trial(insurer, telco, name, "plain")
        with first.held_at(Point("trees", 0.5), unbroken("plain")) as (_, release):
            second.submit().finish()
            release()
            first.finish()
    finally:
        insurer.stop()
        telco.home.untrust("insurer")
    assert first.outcome == second.outcome == unbroken("plain").outcome
    assert [telco.model(trial.id).owner for trial in (first, second)] == ["bank", "insurer"]
