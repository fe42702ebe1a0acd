from nodes import cli

USEFUL = "28 48 64 105 128 153 241 281 318 336 338 378 433 442 451 453 455 472 475 493"


def test_madelon_is_screened_and_then_trained_on_what_was_selected(shared_data, tmp_path):
    folder = shared_data / "madelon"
    files = (
        "--initiator",
        folder / "initiator.csv",
        "--participant",
        folder / "participant.csv.gz",
    )
    given = (*files, "--id", "id", "--label", "y", "--out", tmp_path, "--selection", "few")
    screened = cli("simulate", "screen", *given)
    selected, useful = set(screened["selected"]["participant"]), {f"x{at}" for at in USEFUL.split()}
    assert len(selected & useful) >= 13
    assert len(selected - useful) <= 1
    assert (screened["tests"], screened["selected"]["initiator"]) == (500, [])

    trained = cli("simulate", "train", *given, "--trees", 2)
    share = cli("models", "show", trained["job"], "--home", tmp_path / "participant")
    assert set() < set(share["splits"]) <= selected
