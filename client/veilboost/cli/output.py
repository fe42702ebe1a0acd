"""What commands print. Text from files and partners cannot steer the terminal."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import click


class Output(NamedTuple):
    """What a command returns: one object for --json, and the same for people."""

    data: Mapping[str, Any]
    text: str

    def show(self, as_json: bool) -> None:
        click.echo(json.dumps(self.data) if as_json else printable(self.text))


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], empty: str = "None.") -> str:
    cells = [[printable(_cell(value)).replace("\n", "\\n") for value in row] for row in rows]
    if not cells:
        return empty
    lines = [list(header), *cells] if header else cells
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def fields(values: Mapping[str, Any]) -> str:
    """A line for each value that is not empty."""
    return table((), [item for item in values.items() if item[1] not in (None, "", [], {})])


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    if isinstance(value, Mapping):
        return ", ".join(f"{k}={_cell(v)}" for k, v in value.items() if v is not None)
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return "" if value is None else str(value)
