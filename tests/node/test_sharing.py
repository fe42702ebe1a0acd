"""Several initiators at one participant."""

from faults import Point, Trial


def test_two_initiators_train_at_once_on_one_data_set(
    bank, telco, name, unbroken, another_initiator
):
    first = Trial(bank, telco, name, "plain")
    second = Trial(another_initiator(), telco, name, "plain")
    with first.held_at(Point("trees", 0.5), unbroken("plain")) as (_, release):
        second.submit().finish()
        release()
        first.finish()
    assert first.outcome == second.outcome == unbroken("plain").outcome
    assert [telco.model(trial.id).owner for trial in (first, second)] == ["bank", "insurer"]
