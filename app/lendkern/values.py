"""Parse and normalise single values, alike for files, JSON and data frames."""

import math
import re
import unicodedata
from functools import lru_cache

# "none" is a real category, so it counts as empty only where a number is expected.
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

_MONTHS_IN = {
    word: months
    for months, words in (
        (1, "m mo mos mth mths month months monat monate mois mes meses"),
        (12, "y yr yrs year years jahr jahre an ans año años"),
        (12 / 52, "w wk wks week weeks"),
        (1 / 30.44, "d day days"),
    )
    for word in words.split()
}
_CURRENCY = (
    r"(?:(?:US|[ACR]|NZ|HK)?\$|[€£¥₹₩₽₺]|kr\.?|zł|Kč"
    r"|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN)"
)
_FORMATTED_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<lead>[+-])? ?(?P<unit>{_CURRENCY})? ?(?P<inner>[-+(])?"
    r"(?P<digits>[\d.,][\d.,' ]*?)(?P<power>[eE][+-]?\d{1,3})?"
    rf"(?P<trail>-)? ?(?:%|{_CURRENCY})?(?P<close>\))?",
    re.ASCII,
)
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)\.0+")
_LOOKALIKES = str.maketrans("−–’０１２３４５６７８９．，％－", "--'0123456789.,%-")


def _number_pattern(mark: str, groups: str) -> re.Pattern[str]:
    """Build the pattern for digits with this decimal `mark` and these thousands separators.

    Digits are grouped in threes or, as in India, in twos and a final three.
    """
    whole = (
        rf"\d*|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+|[1-9]\d?(?:[{groups}]\d\d)+[{groups}]\d{{3}}"
    )
    return re.compile(rf"({whole})(?:[{mark}](\d*))?", re.ASCII)


_CONVENTIONS = (_number_pattern(".", ",' "), _number_pattern(",", ".' "))


def normalize_text(text: str) -> str:
    """Put text in Unicode's composed form, with single spaces and no invisible marks."""
    return " ".join(
        unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "").split()
    )


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Return the key by which column names match, whatever their letter case and spacing."""
    return normalize_text(name.replace("_", " ")).casefold() or name


def number_text(number: float) -> str:
    """Format a number as the shortest text that reads back as it; a whole one has no point."""
    return str(int(number)) if number == math.floor(number) and abs(number) < 1e16 else repr(number)


def value_text(value: str | float | bool) -> str:
    """Format a JSON value as it would appear in a file."""
    if isinstance(value, str):
        return normalize_text(value)
    if isinstance(value, float):
        return (
            number_text(value) if math.isfinite(value) else "" if math.isnan(value) else str(value)
        )
    return str(value).lower()


def customer_key(value: str | float) -> str:
    """Normalise a customer id, so that 12, 12.0 and "12" are one id and "012" is another."""
    text = value_text(value)
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def category_key(value: str | float | bool) -> str:
    """Return the key that all spellings of one category share.

    It ignores letter case and a closing full stop.
    """
    key = unicodedata.normalize("NFKC", customer_key(value)).casefold()
    return key[:-1] if key[-2:-1].isalpha() and key.endswith(".") else key


def outcome_key(value: str | float | bool) -> str:
    """Normalise an outcome, so that 1, 1.0, "1" and true are the same."""
    key = category_key(value)
    parsed = (FLAG_WORDS[key],) if key in FLAG_WORDS else parse_number(key)
    return next((number_text(number) for number in parsed if not math.isnan(number)), key)


def parse_plain_number(text: str) -> float | None:
    """Parse a finite number without thousands separators or units; return None for other text."""
    return (
        number if _PLAIN_NUMBER.fullmatch(text) and math.isfinite(number := float(text)) else None
    )


def parse_number(text: str) -> tuple[float, float]:
    """Parse a formatted number twice: with a decimal point, and with a decimal comma.

    A reading that is impossible is NaN. Currency and percent signs are dropped: "10.5%" is 10.5.
    Brackets make a number negative.
    """
    match = _FORMATTED_NUMBER.fullmatch(normalize_text(text).translate(_LOOKALIKES))
    if match is None:
        return math.nan, math.nan
    signs = "".join(match[part] or "" for part in ("open", "lead", "inner", "trail"))
    if len(signs) > 1 or (signs == "(") != bool(match["close"]):
        return math.nan, math.nan
    parsed = []
    for convention in _CONVENTIONS:
        parts = convention.fullmatch(match["digits"].rstrip())
        value = math.nan
        if parts and (parts[1] or parts[2]):
            whole = "".join(filter(str.isdigit, parts[1]))
            value = float(f"{whole or 0}.{parts[2] or 0}{match['power'] or ''}")
        value = value if math.isfinite(value) else math.nan
        parsed.append(-value if signs in ("(", "-") else value)
    point, comma = parsed
    if match["unit"] in ("$", "US$", "£") and not math.isnan(point):
        return point, point if point == comma else math.nan
    return point, comma


def term_text(text: str) -> str:
    """Rewrite a length of time, such as "3 years", as its months. Other text is left as it is."""
    match = re.fullmatch(
        r"(\d{1,4}(?:[.,]\d{1,2})?)[ -]?([^\W\d]+)\.?", normalize_text(text).casefold()
    )
    if match is None or match[2] not in _MONTHS_IN:
        return text
    months = float(match[1].replace(",", ".")) * _MONTHS_IN[match[2]]
    return str(math.ceil(months - 0.1 * (months > 1)))  # 92 days are three months
