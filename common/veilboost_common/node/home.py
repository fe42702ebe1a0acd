"""A node's directory: its settings, its keys and the cards of the partners that it trusts."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from veilboost_common.errors import InputError
from veilboost_common.node.files import locked, private_directory, write_private
from veilboost_common.node.identity import Card, checked_certificate, new_credential, read_card
from veilboost_common.node.names import check_name, is_name
from veilboost_common.node.settings import (
    NodeSettings,
    is_wildcard,
    join_address,
    read_settings,
    split_address,
)

Holder = Literal["node", "operator"]


class Credential(NamedTuple):
    key: bytes
    certificate: bytes


class Home:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser().absolute()
        if not (self.path / "node.toml").is_file():
            raise InputError(f"{self.path} holds no node: give --home, or run `veilboost init`")
        self.settings = read_settings(self.path / "node.toml")

    @classmethod
    def create(cls, path: Path, settings: NodeSettings) -> "Home":
        path = path.expanduser()
        if (path / "node.toml").exists():
            raise InputError(f"{path} already holds a node; its keys were left as they are")
        private_directory(path).chmod(0o700)
        _write_keys(path)
        # Last, so that an interrupted `init` can be run again.
        write_private(path / "node.toml", settings.to_toml())
        home = cls(path)
        home.write_card()
        return home

    def directory(self, name: str) -> Path:
        return private_directory(self.path / name)

    def credential(self, holder: Holder) -> Credential:
        keys = self.path / "keys"
        return Credential(*((keys / f"{holder}.{end}").read_bytes() for end in ("key", "crt")))

    @property
    def card(self) -> Card:
        settings = self.settings
        address = settings.advertise or settings.listen
        if is_wildcard(address):
            address = join_address(socket.gethostname(), split_address(address)[1])
        certificate = (self.path / "keys" / "node.crt").read_text()
        return Card(
            name=settings.name, role=settings.role, address=address, certificate=certificate
        )

    def write_card(self) -> None:
        write_private(self.path / "card.json", self.card.model_dump_json(indent=2) + "\n")
        (self.path / "card.json").chmod(0o644)

    def replace_keys(self) -> None:
        with self.serving():
            _write_keys(self.path)
            self.write_card()

    def trust(self, card: Card, *, replace: bool = False) -> Card:
        """Trusting a card again updates its address. A new certificate needs `replace`."""
        card = card.model_copy(update={"certificate": checked_certificate(card)})
        if card.name == self.settings.name:
            raise InputError(f"the card names {card.name}, which is this node's own name")
        if card.role == self.settings.role:
            raise InputError(
                f"{card.name} and this node are both {card.role}s; "
                "an initiator and a participant trust each other"
            )
        own = [self.credential(holder).certificate.decode() for holder in ("node", "operator")]
        if card.certificate in own:
            raise InputError(f"the card of {card.name} holds one of this node's own certificates")
        for known in self.partners():
            if known.name != card.name and known.certificate == card.certificate:
                raise InputError(f"this certificate is already trusted as {known.name}")
            if known.name == card.name and known.certificate != card.certificate and not replace:
                raise InputError(
                    f"{card.name} is already trusted with another certificate. If its operator "
                    f"confirms the fingerprint {card.fingerprint}, add --replace"
                )
        write_private(self._card_path(card.name), card.model_dump_json(indent=2))
        return card

    def untrust(self, name: str) -> None:
        self._card_path(self.partner(name).name).unlink()

    def partners(self) -> list[Card]:
        """Read anew each time, so that a serving node follows `trust` and `untrust`."""
        return [read_card(path) for path in sorted(self.directory("partners").glob("*.json"))]

    def partner(self, name: str) -> Card:
        if not (is_name(name) and self._card_path(name).is_file()):
            known = ", ".join(card.name for card in self.partners()) or "none"
            raise InputError(
                f"{name!r} is not a trusted partner (trusted: {known}); see `veilboost trust`"
            )
        return read_card(self._card_path(name))

    def is_serving(self) -> bool:
        with locked(self.path / "serving.lock", shared=True) as taken:
            return not taken

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Held by the one process that serves this home."""
        for _ in range(10):
            with locked(self.path / "serving.lock") as taken:
                if taken:
                    yield
                    return
            time.sleep(0.05)  # is_serving() holds the lock for an instant
        raise InputError(f"the node in {self.path} is already serving; stop it first")

    def _card_path(self, name: str) -> Path:
        return self.directory("partners") / f"{check_name(name, 'a partner')}.json"


def _write_keys(home: Path) -> None:
    keys = private_directory(home / "keys")
    for holder in ("node", "operator"):
        key, certificate = new_credential()
        write_private(keys / f"{holder}.key", key)
        write_private(keys / f"{holder}.crt", certificate)
