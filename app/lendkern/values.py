"""What a value means, whether it came in a file, in JSON or in a data frame."""

import math
import re
import unicodedata
from functools import lru_cache

# In a column of categories "none" is an answer, so it is empty only where a number is due.
EMPTY_WORDS = frozenset(
    ["", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "nat", "null", "(null)", "\\n"]
) | {"-", "--", "–", "—", "?", ".", "(blank)", "k.a.", "k.a"}
EMPTY_NUMBER_WORDS = EMPTY_WORDS | {"none", "missing"}
# Each family's words for true, and for false.
FLAG_FAMILIES = (
    (("1",), ("0",)),
    (("true", "t"), ("false", "f")),
    (("yes", "y"), ("no", "n")),
    (("ja",), ("nein", "n")),
    (("wahr",), ("falsch",)),
    (("oui",), ("non", "n")),
    (("vrai",), ("faux",)),
)
FLAG_WORDS = {word: 1.0 for true, _ in FLAG_FAMILIES for word in true} | {
    word: 0.0 for _, false in FLAG_FAMILIES for word in false
}

_CURRENCY = (
    r"(?:(?:US|[ACR]|NZ|HK)?\$|[€£¥₹₩₽₺]|kr\.?|zł|Kč"
    r"|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN)"
)
_DECORATED = re.compile(
    rf"(?P<open>\()?(?P<lead>[+-])? ?(?P<unit>{_CURRENCY})? ?(?P<inner>[-+(])?"
    r"(?P<digits>[\d.,][\d.,' ]*?)(?P<power>[eE][+-]?\d{1,3})?"
    rf"(?P<trail>-)? ?(?:%|{_CURRENCY})?(?P<close>\))?",
    re.ASCII,
)
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_WHOLE = re.compile(r"([+-]?\d+)\.0+")
_LOOKALIKES = str.maketrans("−–’０１２３４５６７８９．，％－", "--'0123456789.,%-")


def _grouped(mark: str, groups: str) -> re.Pattern[str]:
    """Digits with a decimal `mark`; thousands go in threes, or in India in twos and a three."""
    whole = (
        rf"\d*|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+|[1-9]\d?(?:[{groups}]\d\d)+[{groups}]\d{{3}}"
    )
    return re.compile(rf"({whole})(?:[{mark}](\d*))?", re.ASCII)


_CONVENTIONS = (_grouped(".", ",' "), _grouped(",", ".' "))


def normalize_text(text: str) -> str:
    """In Unicode's composed form, with single spaces and no invisible marks."""
    return " ".join(
        unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "").split()
    )


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Column names match whatever their letter case and spacing."""
    return normalize_text(name.replace("_", " ")).casefold() or name


def number_text(number: float) -> str:
    """The shortest text that reads back as this number; a whole one has no point."""
    return str(int(number)) if number == math.floor(number) and abs(number) < 1e16 else repr(number)


def value_text(value: str | float | bool) -> str:
    """A JSON value as it would stand in a file."""
    if isinstance(value, str):
        return normalize_text(value)
    if isinstance(value, float):
        return (
            number_text(value) if math.isfinite(value) else "" if math.isnan(value) else str(value)
        )
    return str(value).lower()


def customer_key(value: str | float) -> str:
    """12, 12.0 and "12" are one id; "012" is another."""
    text = value_text(value)
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def category_key(value: str | float | bool) -> str:
    """Equal for all spellings of one category: letter case and a closing full stop aside."""
    key = unicodedata.normalize("NFKC", customer_key(value)).casefold()
    return key[:-1] if key[-2:-1].isalpha() and key.endswith(".") else key


def outcome_key(value: str | float | bool) -> str:
    """1, 1.0, "1" and true are one outcome."""
    key = category_key(value)
    parsed = (FLAG_WORDS[key],) if key in FLAG_WORDS else parse_number(key)
    return next((number_text(number) for number in parsed if not math.isnan(number)), key)


def parse_plain_number(text: str) -> float | None:
    """The finite number that `text` spells without grouping or units, if it does."""
    return number if _PLAIN.fullmatch(text) and math.isfinite(number := float(text)) else None


def parse_number(text: str) -> tuple[float, float]:
    """The text's value with a decimal point, and with a decimal comma; NaN where it has none.

    Signs of currency and percent are dropped: "10.5%" is 10.5. Brackets make a number negative.
    """
    found = _DECORATED.fullmatch(normalize_text(text).translate(_LOOKALIKES))
    if found is None:
        return math.nan, math.nan
    signs = "".join(found[part] or "" for part in ("open", "lead", "inner", "trail"))
    if len(signs) > 1 or (signs == "(") != bool(found["close"]):
        return math.nan, math.nan
    parsed = []
    for convention in _CONVENTIONS:
        parts = convention.fullmatch(found["digits"].rstrip())
        value = math.nan
        if parts and (parts[1] or parts[2]):
            whole = "".join(filter(str.isdigit, parts[1]))
            value = float(f"{whole or 0}.{parts[2] or 0}{found['power'] or ''}")
        value = value if math.isfinite(value) else math.nan
        parsed.append(-value if signs in ("(", "-") else value)
    point, comma = parsed
    if found["unit"] in ("$", "US$", "£") and not math.isnan(point):
        return point, point if point == comma else math.nan
    return point, comma
