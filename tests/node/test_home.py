import sqlite3
import stat

import pytest

from nodes import make_home, tables
from veilboost import Client, InputError, VeilboostError
from veilboost_common.node.home import Home
from veilboost_common.node.identity import read_card
from veilboost_common.node.settings import NodeSettings
from veilboost_common.node.validation import validated


@pytest.fixture
def homes(tmp_path):
    return make_home(tmp_path / "bank", "initiator"), make_home(tmp_path / "telco", "participant")


def test_only_the_owner_can_read_a_home(homes):
    bank, telco = homes
    telco.trust(bank.card)
    with Client(telco.path) as client:
        client.add_dataset("people", tables()[1], id="key", allow="bank")
        paths = [telco.path, *telco.path.rglob("*")]
        open_to_others = [path.name for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o77]
    assert open_to_others == ["card.json"]
    assert "PRIVATE" not in (telco.path / "card.json").read_text()


def test_a_second_init_keeps_the_keys(homes):
    before = homes[0].credential("node")
    with pytest.raises(InputError, match="already holds a node"):
        Home.create(homes[0].path, homes[0].settings)
    assert homes[0].credential("node") == before


def test_settings_survive_the_file_and_a_typo_is_named(tmp_path):
    home = make_home(tmp_path / "银行", "participant", advertise="gateway.example:443")
    assert read_card(home.path / "card.json").address == "gateway.example:443"
    assert Home(home.path).settings.name == "银行"
    with (home.path / "node.toml").open("a") as file:
        file.write("max_job = 3\n")
    with pytest.raises(InputError, match="max_job"):
        Home(home.path)


@pytest.mark.parametrize("listen", ["7443", "host", "host:0", "host:70000", "::1:7443", "a b:1"])
def test_a_bad_address_is_refused(listen):
    with pytest.raises(InputError, match="--listen"):
        validated(NodeSettings, {"role": "initiator", "name": "bank", "listen": listen})


def test_a_new_certificate_for_a_known_name_needs_replace(homes):
    bank, telco = homes
    first = bank.trust(telco.card)
    telco.replace_keys()
    with pytest.raises(InputError, match="--replace"):
        bank.trust(telco.card)
    assert bank.partners() == [first]
    bank.trust(telco.card, replace=True)
    assert bank.partner("telco").fingerprint != first.fingerprint


def test_cards_that_make_no_sense_are_refused(homes, tmp_path):
    bank, telco = homes
    bank.trust(telco.card)
    for changes, cause in [
        ({"name": "bank"}, "own name"),
        ({"role": "initiator"}, "both initiators"),
        ({"name": "other"}, "already trusted as telco"),
        ({"certificate": "text"}, "damaged"),
        ({"certificate": bank.credential("operator").certificate.decode()}, "own certificates"),
    ]:
        with pytest.raises(InputError, match=cause):
            bank.trust(telco.card.model_copy(update=changes))
    for text in ("", "[]", telco.card.model_dump_json().replace("telco", "../telco")):
        (tmp_path / "card.json").write_text(text)
        with pytest.raises(InputError, match=r"card\.json"):
            read_card(tmp_path / "card.json")


def test_a_store_of_another_version_is_refused(homes):
    with sqlite3.connect(homes[0].path / "node.db") as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(VeilboostError, match="format 99"):
        Client(homes[0].path).jobs()
