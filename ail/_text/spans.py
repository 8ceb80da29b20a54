"""Finds the dates, times and numbers of an English or Chinese text, and reads them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from itertools import product

from ail._data.errors import UnreadableError
from ail._data.patterns import regex
from ail._text.conform import Source, conform
from ail._text.phrases import CURRENCY
from ail._text.text import half_width

# Each span as it stands in the text, with the values that it may have: two if it is ambiguous.
Spans = list[tuple[str, set[str]]]

_MONTHS = "january february march april may june july august september october november december"
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL = {word: n for n, word in enumerate(_UNITS.split())}
_SMALL |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_HAN = {digit: n for n, digit in enumerate("零一二三四五六七八九")} | {"〇": 0, "两": 2}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_HAN_SCALES = {"十": 10, "百": 100, "千": 10**3, "万": 10**4, "亿": 10**8}
_FACTORS = _SCALES | _HAN_SCALES | {"k": 10**3, "m": 10**6, "bn": 10**9}

_FLAGS = re.IGNORECASE | re.ASCII
_MONTH = rf"(?:{'|'.join(f'{m}|{m[:3]}' for m in _MONTHS.split())}|sept)\.?"
_DAY, _COUNT = r"\d\d?(?:st|nd|rd|th)?", r"[\d〇零一二两三四五六七八九十]"
_DATE = regex(
    rf"(?<!\d[:.])\b(?:{_DAY}(?: of |[ -])?{_MONTH}|{_MONTH} (?:the )?{_DAY})"
    r"(?:(?:, ?|[ -])\d{4})?\b(?-i:(?<!may))"
    rf"|(?:{_COUNT}{{4}} ?年 ?)?{_COUNT}{{1,2}} ?月 ?{_COUNT}{{1,3}} ?[日号]|\b{_MONTH} \d{{4}}\b"
    r"|(?<![\w.-])(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d)(?!\d)",
    _FLAGS,
)
_TIME = regex(
    r"(?:[凌早上中下傍晚][晨上午晚] ?)?(?<![\d:.])(?:"
    r"\d\d?(?:[:.]\d\d){0,2} ?[ap]\.?m\b|\d\d?:\d\d(?::\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)?)?"
    rf"|{_COUNT}{{1,3}} ?点(?:半|{_COUNT}{{1,3}}分?)?|\b(?:noon|midnight)\b"
    r"|\d\d? o'clock)",
    _FLAGS,
)
_SCALE = "|".join(_SCALES)
_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})[ -])?(?:{'|'.join(_SMALL)})\b"
_DECIMAL_COMMA = r"\d+,\d\d?|0,\d+"
_NUMBER = regex(
    rf"(?<!\w)(?<!\d\.)(?<![a-z]-)(?P<sign>[-−])?(?P<before>(?:{CURRENCY}) ?)?(?P<minus>-)?"
    r"(?P<digits>[1-9]\d{0,2}(?P<mark>[.,'\xa0\u202f]| (?=[\d ]{3,12}(?:,\d| ?€)))\d{3}"
    r"(?:(?P=mark)\d{3})*(?:[.,]\d+)?(?!\d)"
    rf"|(?P<lakhs>\d\d?(?:,\d\d){{1,4}},\d{{3}}(?:\.\d+)?)|(?<!\d,)(?:{_DECIMAL_COMMA})(?!,?\d)"
    r"|\d*\.\d+|\d+)"
    rf"(?!\d|st\b|nd\b|rd\b|th\b)"
    rf"(?P<scale>(?: (?:{_SCALE})\b|[百千万亿]|k\b|bn\b|(?(before)m\b|(?!))){{0,3}})"
    rf"(?: ?(?:{CURRENCY})(?![a-z]| ?\d))?"
    rf"|\b(?:a(?= (?:{_SCALE}))|{_BELOW_100})(?: (?:{_SCALE})\b(?: (?:and )?{_BELOW_100})?){{0,8}}"
    r"|[零一二两三四五六七八九十][零一二两三四五六七八九十百千万亿]{0,24}",
    _FLAGS,
)
_PIECE = regex(r"\d+|[a-z]+|\w", re.IGNORECASE)


def spans_of(text: str, guidance: str) -> dict[str, Spans]:
    """The spans for each JSON schema format. `guidance` may name an order, such as DD/MM."""
    rest = half_width(text)

    def take(pattern: re.Pattern[str], read: Callable[[re.Match[str]], set[str]]) -> Spans:
        nonlocal rest
        found = []
        for match in pattern.finditer(rest):
            with suppress(ValueError):
                found.append((match[0], read(match)))
        rest = pattern.sub("|", rest)  # the day of a date is no number, even if it has no year
        return found

    orders = _orders(rest, guidance)
    dates = take(_DATE, lambda match: _dates(match[0], orders))
    times, numbers = take(_TIME, _time), take(_NUMBER, _number)
    # Where each date has a time, as in a log, they go together.
    hours = times or [("", {"00:00:00"})]
    pairs = zip(dates, hours, strict=True) if len(dates) == len(hours) else product(dates, hours)
    moments = [
        (f"{day} {hour}".strip(), {f"{d}T{t}" for d in days for t in clock})
        for (day, days), (hour, clock) in pairs
    ]
    return {"date": dates, "time": times, "date-time": moments, "number": numbers}


def _orders(text: str, guidance: str) -> set[str]:
    """Whether day or month comes first, by the caller's word or else by the text's other dates."""
    told = re.findall(r"\b(?:(d)d?[-/.]mm?|(m)m?[-/.]dd?)[-/.]yy", guidance.lower())
    shown = re.findall(r"(?<![\d/-])(\d\d?)[-/](\d\d?)[-/]\d\d", text)
    orders = {"".join(each) for each in told}
    return orders or {"d" if int(a) > 12 else "m" for a, b in shown if max(int(a), int(b)) > 12}


def _dates(span: str, orders: set[str]) -> set[str]:
    numbers = [_count(each) for each in re.findall(rf"{_COUNT}+", span)]
    if named := re.search(_MONTH, span, _FLAGS):
        day, year = numbers
        month = [each[:3] for each in _MONTHS.split()].index(named[0][:3].lower()) + 1
        return {str(date(year, month, day))}
    a, b, c = numbers
    if a > 999:
        return {str(date(a, b, c))}
    if c < 100:
        c += 2000 if c < 69 else 1900  # as POSIX reads a year of two digits
    firsts = {"d"} if a > 12 or "." in span else {"m"} if b > 12 else orders or {"d", "m"}
    return {str(date(c, b, a) if first == "d" else date(c, a, b)) for first in firsts}


def _time(match: re.Match[str]) -> set[str]:
    span = match[0].lower().replace("noon", "12").replace("midnight", "0").replace("半", "30")
    if re.fullmatch(r"\d\d:\d\d:.*[\dz]", span):
        return {str(time.fromisoformat(span.upper()))}
    hour, minute, second, *_ = *map(_count, re.findall(rf"{_COUNT}+", span)), 0, 0
    if re.search(r"p\.?m|[中下]午|晚", span) and not re.match("中午 ?(?:11|十一)", span):
        hour = 0 if hour == 12 and "晚" in span else hour % 12 + 12
    elif re.search(r"a\.?m|凌晨", span):
        hour %= 12
    return {str(time(hour, minute, second))}


def _number(match: re.Match[str]) -> set[str]:
    if not (digits := match["digits"]):
        return {str(_count(match[0]))}
    is_euro = re.search("€|eur", match[0], re.IGNORECASE)
    if match["lakhs"] or re.fullmatch(_DECIMAL_COMMA, digits):
        digits = digits.replace(",", "" if match["lakhs"] else ".")
    price = ("€" if is_euro else "$" if "," in digits else "") + digits
    try:
        readings = [conform(price, {"type": "number", "format": "decimal"}, {}, Source(), "")]
    except UnreadableError:  # such as 1.299 €
        readings = re.findall(r"^\d+\.\d+$", digits.replace(",", "."))
        readings += [re.sub(r"\D", "", digits)] * len(readings)
    factor = -1 if match["sign"] or match["minus"] else 1
    for scale in _PIECE.findall(match["scale"].lower()):
        factor *= _FACTORS[scale]
    return {f"{Decimal(each) * factor:f}" for each in readings}


def _count(words: str) -> int:
    """A whole number in digits or in words, such as `two hundred and six` or 三万五."""
    if all(each.isdecimal() or each in _HAN for each in words):
        return int("".join(str(_HAN.get(each, each)) for each in words))
    parts: list[int] = []
    for word in _PIECE.findall(words.lower()):
        if scale := _FACTORS.get(word):
            small = sum(part for part in parts if part < scale)
            parts = [*(part for part in parts if part >= scale), (small or 1) * scale]
        else:
            parts.append(_SMALL.get(word) or _HAN.get(word, 0))
    if words[-2:-1] in _HAN_SCALES and words[-1] in _HAN:
        parts[-1] *= _HAN_SCALES[words[-2]] // 10
    return sum(parts)
