"""node.toml: what an operator may set. The flags of `init` are derived from this model."""

import json
import os
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from veilboost_common.errors import InputError
from veilboost_common.node.names import Name
from veilboost_common.node.validation import validated

Role = Literal["initiator", "participant"]
_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    bare = host.removeprefix("[").removesuffix("]")
    plain = bare.replace("_", "").replace("-", "").replace(".", "").replace(":", "")
    well_formed = address.isascii() and plain.isalnum() and (":" in bare) == (bare != host)
    if not (well_formed and port.isdigit() and int(port) < 65536):
        raise ValueError(f"{address[:100]!r} is not HOST:PORT, such as 127.0.0.1:7443 or [::]:7443")
    return bare, int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_wildcard(address: str) -> bool:
    return split_address(address)[0] in _LOOPBACK_OF_WILDCARD


def _fixed(address: str) -> str:
    if not split_address(address)[1]:
        raise ValueError("the port cannot be 0: others must know it in advance")
    return address


def _optional(address: str) -> str:
    if address:
        split_address(address)
    return address


def _scheduler(address: str) -> str:
    if address:
        if not address.startswith("tls://"):
            raise ValueError("write tls://HOST:PORT; bins and gradients may cross only with TLS")
        _fixed(address.removeprefix("tls://"))
    return address


def _absolute(path: str) -> str:
    if path and not Path(path := os.path.expanduser(path)).is_absolute():
        raise ValueError("give an absolute path: a node may be started from any directory")
    return path


Address = Annotated[str, AfterValidator(_fixed)]
Scheduler = Annotated[str, AfterValidator(_scheduler)]
OptionalFile = Annotated[str, AfterValidator(_absolute)]
OptionalAddress = Annotated[str, AfterValidator(_optional)]


class NodeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format: Literal[1] = Field(1, description="The version of this file.")
    role: Role = Field(description="An initiator holds labels; a participant, other columns.")
    name: Name = Field(description="What partners call this node.")
    listen: Address = Field("127.0.0.1:7443", description="The HOST:PORT to listen on.")
    advertise: OptionalAddress = Field(
        "", description="The HOST:PORT that partners dial, if it is not the one listened on."
    )
    metrics_listen: OptionalAddress = Field(
        "127.0.0.1:0",
        description="Where Prometheus metrics are served. Port 0 takes a free one; empty is off.",
    )
    max_jobs: int = Field(4, ge=1, le=64, description="Jobs that run at once. Others wait.")
    memory_limit_gb: float = Field(
        0, ge=0, description="Memory that running jobs may plan on. 0 is 80% of the machine's."
    )
    retry_seconds: float = Field(
        300, ge=0, description="How long a job retries after losing a partner."
    )
    stall_seconds: float = Field(
        30, ge=2, le=3600, description="A connection that is silent for this long is broken."
    )
    score_sessions: int = Field(
        4, ge=1, le=32, description="An initiator's sessions for online scores, for each model."
    )
    score_idle_seconds: float = Field(
        600, ge=1, description="How long an initiator keeps an unused online session open."
    )
    output_days: float = Field(
        7, gt=0, description="How long an initiator keeps the scores and ids that jobs produce."
    )
    cluster_scheduler: Scheduler = Field(
        "", description="tls://HOST:PORT of this organisation's Dask cluster. Empty is none."
    )
    cluster_ca: OptionalFile = Field("", description="The cluster's certificate authority, in PEM.")
    cluster_cert: OptionalFile = Field("", description="This node's certificate for the cluster.")
    cluster_key: OptionalFile = Field("", description="The private key of that certificate.")

    @model_validator(mode="after")
    def _whole_cluster(self) -> Self:
        given = self.cluster_scheduler, self.cluster_ca, self.cluster_cert, self.cluster_key
        if any(given) and not all(given):
            raise ValueError(
                "a cluster needs all of cluster_scheduler, cluster_ca, cluster_cert and cluster_key"
            )
        return self

    @property
    def local_address(self) -> str:
        """Where this machine reaches the node."""
        host, port = split_address(self.listen)
        return join_address(_LOOPBACK_OF_WILDCARD.get(host, host), port)

    def to_toml(self) -> str:
        # JSON's strings and numbers are TOML's too.
        return "\n".join(
            f"# {field.description}\n{name} = {json.dumps(value, ensure_ascii=False)}\n"
            for (name, field), (_, value) in zip(
                NodeSettings.model_fields.items(), self, strict=True
            )
        )


def read_settings(path: Path) -> NodeSettings:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    return validated(NodeSettings, values, file=path)
