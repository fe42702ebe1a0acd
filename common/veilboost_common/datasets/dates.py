"""Dates in the spellings that exports use, as days since 1970."""

import re
from datetime import UTC, datetime, timedelta

from veilboost_common.datasets.options import DateOrder

_EPOCH = datetime(1970, 1, 1)
MICROSECONDS_A_DAY = 86_400_000_000
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: month
    for month, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, len(name))
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:(?:,? +|[t:]|-(?=\d\d\.))(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_SPELLINGS = [
    re.compile(_WEEKDAY + day + _TIME, re.ASCII).fullmatch
    for day in (
        rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<other>\d\d?)(?P=mark) ?{_YEAR}",
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?|[a-z]{3})[-/.月](?P<day>\d\d?)日?",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>[a-z]{{3,9}})[.,]?[-/ ]?{_YEAR}",
        rf"(?P<month>[a-z]{{3,9}})\.? +(?P<day>\d\d?)(?:st|nd|rd|th)?,? {_YEAR}",
        r"(?P<year>(?:19|20)\d\d)[-/年](?P<month>\d\d?)月?",
        r"(?P<month>\d\d?|[a-z]{3,9})[-/ ](?P<year>(?:19|20)\d\d)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    )
]
_iso = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d[-+:.0-9]*)?").fullmatch
# A year with a day or a time, in a spelling or language that may not be among those above.
resembles_date = re.compile(
    r"(?=.{8,40}$)(?:(?:19|20)\d\d[-/.]\d\d?[-/.]\d\d?\b|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d\b"
    r"|\d\d?\W{1,2}(?:de )?[^\W\d]{3,12}\W{1,2}(?:de )?\d\d(?:\d\d)?\b"
    r"|(?=.*\b(?:19|20)\d\d\b).*\d:\d\d)"
).match


def days(text: str, order: DateOrder) -> float | None:
    """A cleaned cell as a date, or None. A time with an offset is moved to UTC."""
    try:
        moment = _parse(text, order)
    except (ValueError, OverflowError):
        return None
    if moment is None:
        return None
    return float((moment - _EPOCH) // timedelta.resolution) / MICROSECONDS_A_DAY


def _parse(text: str, order: DateOrder) -> datetime | None:
    if _iso(text):
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    lower = text.lower()
    for spelling in _SPELLINGS:
        if found := spelling(lower):
            return _assemble(found.groupdict(), order)
    return None


def _assemble(parts: dict[str, str], order: DateOrder) -> datetime:
    if "first" not in parts:
        day, month = parts.get("day", "1"), parts["month"]
    elif order == "day-first":
        day, month = parts["first"], parts["other"]
    else:
        month, day = parts["first"], parts["other"]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 50 else 1900
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    moment = datetime(
        year, _MONTHS.get(month) or int(month), int(day), hour, int(parts["minute"] or 0)
    )
    moment += timedelta(seconds=float(f"{parts['second'] or 0}.{parts['fraction'] or 0}"))
    if zone := parts["zone"]:
        moment -= timedelta(hours=int(zone), minutes=int(zone[0] + (parts["zone_minutes"] or "0")))
    return moment


def date_text(value: float) -> str:
    """The ISO spelling of a result of `days`."""
    # Far from 1970 a float's last bit is worth more than a microsecond.
    whole = round(value * 86_400)
    exact = whole / 86_400 == value
    offset = timedelta(seconds=whole) if exact else timedelta(days=value)
    return (_EPOCH + offset).isoformat()
