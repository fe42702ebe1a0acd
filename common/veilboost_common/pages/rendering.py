"""Fills a page's template. Every value is escaped, and a page loads and runs nothing."""

from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from veilboost_common.node.names import in_words
from veilboost_common.node.records import now
from veilboost_common.pages.disclosures import grouped


def render(package: str, template: str, /, **values: Any) -> str:
    """`package` has a `templates` directory, whose files may extend those here."""
    page = _environment(package).get_template(template)
    return page.render(**values, written=now(), version=version("veilboost"))


@cache
def _environment(package: str) -> Environment:
    """Kept, since compiling the templates takes several times as long as filling them."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("veilboost_common.pages")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (figure, count, percent, size, duration, moment, tone, grouped, in_words)
    environment.filters.update({function.__name__: function for function in filters})
    return environment


def figure(value: float, sign: str = "", like: float | None = None) -> str:
    """To the decimals that suit `like`, so that figures which belong together line up."""
    scale = abs(value if like is None else like)
    if scale and not 1e-3 <= scale < 1e12:
        return f"{value:{sign}.2e}".replace("-", "−")
    decimals = 3 + (0 < scale < 0.1) - sum(scale >= limit for limit in (10, 100, 1000))
    return f"{value:{sign}z,.{decimals}f}".replace("-", "−")


def count(number: int, one: str = "", several: str = "") -> str:
    return f"{number:,} {one if number == 1 else several or (one and one + 's')}".strip()


def percent(share: float, decimals: int = 1) -> str:
    return f"{share:.{decimals}%}"


def size(total: float) -> str:
    for unit, name in (1e9, "GB"), (1e6, "MB"), (1e3, "kB"):
        if total >= unit:
            return f"{total / unit:,.1f} {name}"
    return f"{total:.0f} B" if total else "–"


def duration(seconds: float) -> str:
    return f"{seconds / 60:,.1f} min" if seconds >= 600 else f"{seconds:.2f} s"


def moment(time: str) -> str:
    return f"{time[:10]} {time[11:16]} UTC"


def tone(owner: int) -> str:
    """A party's colour, of which only the initiator has the first."""
    return f"tone{(owner - 1) % 5 + 1 if owner else 0}"
