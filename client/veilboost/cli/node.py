"""The commands that make a node, decide whom it trusts, and run it."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilboost.cli.flags import PATH, home_flag, model_flags, operates, prints
from veilboost.cli.output import Output, fields, note, table
from veilboost_common.errors import VeilboostError
from veilboost_common.node.home import Home
from veilboost_common.node.identity import Card, read_card
from veilboost_common.node.process import prepare_process
from veilboost_common.node.settings import NodeSettings, is_wildcard
from veilboost_common.node.validation import validated

if TYPE_CHECKING:
    from veilboost.client import Client

_HEALTH_SECONDS = 10


def _public(card: Card) -> dict[str, Any]:
    return card.model_dump(include={"name", "role", "address"}) | {"fingerprint": card.fingerprint}


def _own_card(home: Home, advice: str) -> Output:
    data = _public(home.card) | {"card": str(home.path / "card.json")}
    return Output(data, f"{fields(data)}\n\n{advice}")


@click.command()
@click.argument("role", type=click.Choice(["initiator", "participant"]))
@prints
@home_flag
@model_flags(NodeSettings, "settings", skip=("format", "role"))
def init(role: str, home: Path, settings: dict[str, Any]) -> Output:
    """Create a node: node.toml, its keys, and the card.json to give to partners."""
    node = Home.create(home, validated(NodeSettings, {"role": role, **settings}))
    if role == "participant" and is_wildcard(node.settings.advertise or node.settings.listen):
        note(f"Partners will dial {node.card.address}. To change that, set advertise in node.toml.")
    return _own_card(node, "Send partners the card, and confirm its fingerprint by another route.")


@click.command()
@click.argument("card", type=PATH)
@click.option("--address", metavar="HOST:PORT", help="Dial this, not the address on the card.")
@click.option("--replace", is_flag=True, help="Accept a new certificate for a known partner.")
@prints
@home_flag
def trust(card: Path, address: str | None, replace: bool, home: Path) -> Output:
    """Trust the partner whose card.json this is. A serving node follows at once."""
    partner = read_card(card / "card.json" if card.is_dir() else card)
    if address:
        partner = validated(Card, partner.model_dump() | {"address": address})
    data = _public(Home(home).trust(partner, replace=replace))
    return Output(data, f"Trusted:\n{fields(data)}")


@click.command()
@click.argument("partner")
@prints
@home_flag
def untrust(partner: str, home: Path) -> Output:
    """Stop trusting a partner. Its running jobs end at their next step."""
    Home(home).untrust(partner)
    return Output({"untrusted": partner}, f"{partner} is no longer trusted.")


@click.command()
@prints
@home_flag
def rekey(home: Path) -> Output:
    """Replace the keys of a stopped node. Its data sets, models and ledger stay."""
    node = Home(home)
    node.replace_keys()
    return _own_card(node, "Each partner must run `veilboost trust --replace` on the new card.")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stopping.")
@click.option("--until-input-ends", is_flag=True, hidden=True)
@home_flag
def serve(as_json: bool, until_input_ends: bool, home: Path) -> None:
    """Run the node until SIGTERM or Ctrl-C. Logs go to standard error."""
    node = Home(home)
    with node.serving():
        prepare_process()
        gc.disable()  # loading the libraries makes no garbage
        from veilboost_common.node.logs import start_logging
        from veilboost_common.node.server import stop_when_input_ends
        from veilboost_common.node.state import Node

        role = import_module(f"veilboost_{node.settings.role}.node.serve")
        gc.freeze()  # or each full collection would stop all calls to search those libraries
        gc.enable()
        start_logging()
        if until_input_ends:
            stop_when_input_ends()
        role.serve(Node(node))
        if as_json:
            Output({"stopped": node.settings.name}, "").show(as_json)
        sys.stdout.flush()
        # An ordinary exit would wait for any kernel that an interrupted job is still inside.
        os._exit(0)


@click.command()
@operates
def status(client: "Client") -> Output:
    """Show the node, its fingerprint and its partners."""
    own = client.status().model_dump(exclude={"partners"}) | _public(client.home.card)
    partners = [_public(card) for card in client.home.partners()]
    listing = table(
        ("partner", "role", "address", "fingerprint"),
        [list(partner.values()) for partner in partners],
        "No partner is trusted.",
    )
    return Output(own | {"partners": partners}, f"{fields(own)}\n\n{listing}")


@click.command()
@prints
@home_flag
def health(home: Path) -> Output:
    """Ask the node's gRPC health service. The exit status is 0 only if it is serving."""
    import grpc
    from grpc_health.v1.health_pb2 import HealthCheckRequest
    from grpc_health.v1.health_pb2_grpc import HealthStub

    from veilboost_common.node.transport import dial

    node = Home(home)
    name, address = node.settings.name, node.settings.local_address
    pinned, operator = node.card.certificate.encode(), node.credential("operator")
    with dial(address, pinned, operator, node.settings.stall_seconds) as channel:
        try:
            answer = HealthStub(channel).Check(HealthCheckRequest(), timeout=_HEALTH_SECONDS)
        except grpc.RpcError:
            raise VeilboostError(f"{name} does not answer at {address}") from None
    if answer.status != answer.SERVING:
        raise VeilboostError(f"{name} is stopping")
    return Output({"serving": True}, f"{name} is serving.")
