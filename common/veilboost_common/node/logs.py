"""One JSON object a line on standard error. No message may hold an id, a cell or a label."""

import json
import logging
from datetime import UTC, datetime

from veilboost_common.errors import InputError, VeilboostError
from veilboost_common.node.failures import Mismatch

log = logging.getLogger("veilboost")
_BUILT_IN = frozenset(vars(logging.makeLogRecord({})))


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        extra = {key: value for key, value in vars(record).items() if key not in _BUILT_IN}
        line = {"time": time, "level": record.levelname.lower(), "event": record.getMessage()}
        return json.dumps(line | extra, default=str)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], force=True)
    log.setLevel(logging.INFO)


def loggable(error: VeilboostError) -> str:
    """The text of a failure, unless it could quote data."""
    may_quote = isinstance(error, InputError) or type(error) is VeilboostError
    if may_quote and not isinstance(error, Mismatch):
        return "`veilboost jobs show` has the cause"
    return str(error)
