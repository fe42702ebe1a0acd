"""What one cell's text means. Files and online requests share these rules."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import timedelta

from veilboost_common.datasets.options import DecimalMark

# Missing in any column, in any case.
MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n"}
)
# Missing among numbers or dates, but a fair name for a category.
PLACEHOLDERS = frozenset(
    {"none", "nil", "missing", "n.a.", "(blank)", "-", "--", "---", "–", "—", ".", "?"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# Up to this many distinct numbers may be grades or codes, beside a token such as ">4".
FEW_NUMBERS = 32
BLANKS = "\0 \t\r\n\xa0\u2007\u202f\u3000\u200b\ufeff"

# A number that is nothing more than its value. `007` and an 18-digit code are not: as floats they
# would lose something. The pattern suits both Python and Polars.
PLAIN_NUMBER = (
    r"[-+]?(?:(?:(?:0|[1-9][0-9]{0,14})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
    r"|(?i:inf|infinity))"
)
# As a code, `1.10` is not `1.1`.
PADDED_FRACTION = r"\.[0-9]*[1-9]0+$"
ISO_TIME = (
    r"(?P<day>[0-9]{4}-[0-9]{2}-[0-9]{2})"
    r"(?:[ T](?P<time>[0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,6})?)0{0,3}(?:Z|\+00(?::?00)?)?)?"
)

_plain_number = re.compile(PLAIN_NUMBER).fullmatch
_padded_fraction = re.compile(PADDED_FRACTION).search
_iso_time = re.compile(ISO_TIME).fullmatch
# How exports keep a spreadsheet from changing a cell: ="007", '007 or `007.
_shielded = re.compile(r'="([^"]*)"|[`\']([-+]?[0-9][^`\']*)').fullmatch
_CURRENCY = (
    r"(?:(?:US|HK|NT|[ACRS])?\$|[€£¥₹₩₽₺₪฿元]|zł|kr\.?"
    r"|USD|EUR|GBP|CHF|CNY|RMB|JPY|INR|CAD|AUD|HKD|SGD|BRL|SEK|NOK|DKK|PLN)"
)


def _written_number(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:(?:[{group}]\d\d)*(?:[{group}]\d{{3}})|(?:[{group}]\d{{3}})+)|\d*"
    return re.compile(
        rf"(?P<open>\()?(?P<sign>[-+])? ?(?:{_CURRENCY} ?)?(?P<inner>[-+(])?"
        rf"(?P<whole>{whole})(?:[{decimal}](?P<fraction>\d*))?(?P<power>[eE][-+]?\d+)?"
        rf"(?P<trailing>-)? ?(?:(?P<percent>%)|{_CURRENCY})?(?P<close>\))?",
        re.ASCII,
    )


_WRITTEN = {".": _written_number(".", ", '’"), ",": _written_number(",", ". '’")}


def clean(text: str) -> str:
    text = text.strip(BLANKS)
    if shielded := _shielded(text):
        text = (shielded[1] or shielded[2] or "").strip(BLANKS)
    return unicodedata.normalize("NFC", text.replace("\xa0", " "))


def number_text(value: float) -> str:
    return str(int(value)) if abs(value) < 1e15 and value == int(value) else repr(value)


def level(text: str) -> str | None:
    """A cell as a category, or None if it is missing.

    A plain number, a truth value and a date have one spelling each, so that a category is the same
    whether it arrives as text or from a typed column. Only a fraction's final zeros are kept.
    """
    text = clean(text)
    lower = text.lower()
    if lower in MISSING:
        return None
    if _plain_number(text):
        return text if _padded_fraction(text) else number_text(float(text))
    if lower in ("true", "false"):
        return lower
    if moment := _iso_time(text):
        time = moment["time"] or "00:00:00"
        time = time.rstrip("0").rstrip(".") if "." in time else time
        return moment["day"] if time == "00:00:00" else f"{moment['day']} {time}"
    return text


def gist(level: str) -> str:
    """What a word shares with its slips (another case, full-width letters or a final stop), and a
    number with its other spellings."""
    return _by_value(unicodedata.normalize("NFKC", level).casefold().removesuffix("."))


def sentinel(text: str) -> str:
    """What a cell and a `--missing` text have in common if the one stands for the other."""
    return _by_value((level(text) or "").lower())


def is_plain_number(text: str) -> bool:
    return _plain_number(text) is not None


def _by_value(text: str) -> str:
    return number_text(float(text)) if _plain_number(text) else text


def are_dates(texts: Iterable[str]) -> bool:
    """Of cleaned cells that were all read as numbers, or all as dates."""
    return any(
        number(text, ".") is None and number(text, ",") is None and not is_absent(text)
        for text in texts
    )


def is_absent(text: str) -> bool:
    """Whether a cleaned cell is missing, in a column of numbers or dates."""
    lower = text.lower()
    return lower in MISSING or lower in PLACEHOLDERS


def number(text: str, decimal: DecimalMark) -> float | None:
    """The value of a cleaned cell such as `(1,234.50)`, `12 %` or `€ 5`, or None."""
    if (decimal == "." or "." not in text) and _plain_number(text):
        return float(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    parts = _WRITTEN[decimal].fullmatch(text)
    if not parts or not (parts["whole"] or parts["fraction"]):
        return {"∞": math.inf, "-∞": -math.inf}.get(text)
    signs = [sign for sign in parts.group("open", "sign", "inner", "trailing") if sign]
    if len(signs) > 1 or ("(" in signs) != bool(parts["close"]):
        return None
    digits = "".join(filter(str.isdigit, parts["whole"]))
    fraction = parts["fraction"] or ""
    if parts["percent"]:
        # Moving the point gives exactly the float of 0.123, which 12.3 / 100 does not.
        digits, fraction = digits[:-2], digits[-2:].zfill(2) + fraction
    value = float(f"0{digits}.{fraction}{parts['power'] or ''}")
    return -value if signs and signs != ["+"] else value


def plain_value(cell: str | float | None) -> float | None:
    """The value of a cell that reads the same whatever its column holds; otherwise None."""
    if cell is None:
        return math.nan
    if isinstance(cell, float):
        return cell
    return float(cell) if _plain_number(str(cell)) else None


def typed_text(cell: object) -> str:
    """A workbook's or database's value as text."""
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return number_text(cell)
    if isinstance(cell, bytes):
        return cell.hex()
    return "" if cell is None else str(cell)


def typed_row(row: Iterable[object], ids: Sequence[int]) -> list[str]:
    texts = []
    for at, cell in enumerate(row):
        text = typed_text(cell)
        # A fourth decimal keeps a true 1.234 from being taken for a thousand.
        texts.append(
            text + "0"
            if text[-4:-3] == "." and isinstance(cell, float) and "e" not in text and at not in ids
            else text
        )
    return texts
