"""Showing a number as a spreadsheet does, under a number format such as `0.0" cm"`."""

import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

# A format is made of quoted text, escapes, padding, codes in brackets, a number, and single characters.
_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|(?P<padding>[_*].)|\[\$(?P<currency>[^\]-]*)[^\]]*\]'
    r"|(?P<condition>\[[<>=][^\]]*\])|(?P<colour>\[[^\]]*\])|(?P<general>general|@)"
    r"|(?P<fraction>(?:[#0]\\? )?\?{1,3}/\?{1,3})|(?P<digits>\.?[0#?][0#?,.]*(?:E[+-]0+)?)|(?P<plain>.)",
    re.IGNORECASE | re.DOTALL,
)
_TEXT = ("quoted", "escaped", "currency", "plain")
_NUMBER = ("general", "fraction", "digits")
# Excel allows no longer format.
_MAX_FORMAT_CHARS = 255
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)

# Takes a number and its format, and returns the text shown, or None if it cannot apply the format.
NumberFormatter = Callable[[float, str], str | None]


def formatted(value: float, style: str) -> str | None:
    """Return the number as the format shows it, or None if the format has conditions or cannot be read."""
    sections: list[list[re.Match[str]]] = [[]]
    for token in _TOKEN.finditer(style[:_MAX_FORMAT_CHARS]):
        if token.lastgroup == "condition":
            return None
        if token[0] == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    # The sections are for positive numbers, negative numbers and zero. The second has its own sign.
    own = 1 if value < 0 else 2 if value == 0 else 0
    tokens = sections[own] if own < len(sections) else sections[0]
    number = Decimal(plain_number(abs(value))).scaleb(2 * sum(token[0] == "%" for token in tokens))
    slots = [token for token in tokens if token.lastgroup in _NUMBER]
    if not number.is_finite() or (shown := _fill(number, slots)) is None:
        return None
    parts = (
        shown.pop(0) if token in slots else token[token.lastgroup] if token.lastgroup in _TEXT else ""
        for token in tokens
    )
    # A format that hides a cell, such as `;;;`, must not empty it.
    text = "".join(parts).strip()
    return ("-" if value < 0 and len(sections) == 1 else "") + text if text else plain_number(value)


def plain_number(value: float) -> str:
    """Return the number as the format `General` shows it in a wide column."""
    return str(value) if isinstance(value, int) else f"{value:.15g}"


def _fill(number: Decimal, slots: list[re.Match[str]]) -> list[str] | None:
    """Return the text of each place for digits. An id's format, such as `000-00`, has several."""
    if len(slots) < 2:
        return [_in_slot(number, slot) for slot in slots]
    if not all(set(slot[0]) == {"0"} for slot in slots):
        return None
    digits, shown = _digits(number, "".join(slot[0] for slot in slots)), list[str]()
    for slot in reversed(slots[1:]):
        digits, shown = digits[: -len(slot[0])], [digits[-len(slot[0]) :], *shown]
    return [digits, *shown]


def _in_slot(number: Decimal, slot: re.Match[str]) -> str:
    if slot.lastgroup == "general":
        return plain_number(int(number) if number == int(number) else float(number))
    if slot.lastgroup == "fraction":
        nearest = Fraction(number).limit_denominator(10 ** len(slot[0].partition("/")[2]) - 1)
        whole, rest = divmod(nearest, 1) if " " in slot[0] else (0, nearest)
        return " ".join(str(part) for part in (whole, rest) if part) or "0"
    pattern, _, power = slot[0].upper().partition("E")
    if not power:
        return _digits(number, pattern)
    exponent = number.adjusted() if number else 0
    sign = "-" if exponent < 0 else power[0].strip("-")
    return f"{_digits(number.scaleb(-exponent), pattern)}E{sign}{abs(exponent):0{len(power) - 1}}"


def _digits(number: Decimal, pattern: str) -> str:
    """Return the number under a pattern such as `#,##0.0#`. Each comma at the end divides it by 1,000."""
    kept = pattern.rstrip(",")
    before, _, after = kept.partition(".")
    number = number.scaleb(-3 * (len(pattern) - len(kept)))
    rounded = number.quantize(Decimal(1).scaleb(-len(after)), context=_ROUNDING)
    whole, _, decimals = f"{rounded:{',' if ',' in before else ''}f}".partition(".")
    whole = whole.lstrip("0").zfill(before.count("0"))
    decimals = decimals.rstrip("0").ljust(after.count("0"), "0")
    return f"{whole}.{decimals}" if decimals else whole or "0"
