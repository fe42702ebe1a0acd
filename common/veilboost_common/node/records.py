"""What a node tells its operator. operator.proto has the same fields, and explains them."""

from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from pydantic import BaseModel, ConfigDict, Field

from veilboost_common.errors import InputError
from veilboost_common.node.names import Name

JobState = Literal["queued", "running", "retrying", "done", "failed", "cancelled"]
ENDED: tuple[JobState, ...] = ("done", "failed", "cancelled")


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Status(Record):
    name: str
    role: str
    version: str
    serving: bool
    listen: str
    metrics: str
    partners: list[str]


class Dataset(Record):
    name: str
    snapshot: str
    added: str
    info: dict[str, Any] = {}
    allowed: list[str] = []


class Partner(Record):
    name: Name
    dataset: Name


class Job(Record):
    id: str
    kind: str
    state: JobState = "queued"
    dataset: str
    partners: list[Partner]
    parameters: dict[str, Any] = {}
    step: str = ""
    done: int = 0
    total: int = 0
    error: str = ""
    exit_status: int = 0
    attempts: int = 0
    submitted: str = Field(default_factory=now)
    updated: str = Field(default_factory=now)
    result: dict[str, Any] = {}

    @property
    def ended(self) -> bool:
        return self.state in ENDED


class Model(Record):
    name: str
    job: str
    owner: str
    complete: bool
    updated: str
    summary: dict[str, Any] = {}


class Report(Record):
    html: str
    figures: dict[str, Any]  # its main ones, for programs


class Reason(Record):
    feature: str
    contribution: float


class Score(Record):
    status: Literal["ok", "unmatched"]
    score: float | None = None
    scores: dict[str, float] = {}
    points: float | None = None
    reasons: list[Reason] = []
    rest: float | None = None
    margin: float | None = None
    margin_of: str | None = None
    model_job: str


class Disclosure(Record):
    time: str
    job: str
    operation: str
    dataset: str
    sender: str
    recipient: str
    subject: str
    detail: str
    rows: int
    amount: int


class Grant(Record):
    dataset: str
    partner: str
    policy: dict[str, Any]
    spent: dict[str, Any]


R = TypeVar("R", bound=Record)


def plain(message: Message) -> dict[str, Any]:
    """A message as JSON values."""
    try:
        fields = MessageToDict(
            message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
    except ValueError:
        raise InputError("a setting is NaN or infinite; give a finite number") from None
    return _with_integers(fields)


def from_message(record: type[R], message: Message) -> R:
    return record.model_validate(plain(message))


def to_fields(record: BaseModel) -> Any:
    """What a protobuf constructor takes for the message with the record's fields."""
    return record.model_dump(mode="json")


def _with_integers(value: Any) -> Any:
    """A Struct keeps no order, and every number as a float. A count should read as one."""
    if isinstance(value, dict):
        return {key: _with_integers(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    is_count = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_count else value
