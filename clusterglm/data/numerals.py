"""The grammar of numbers in text: either decimal mark, grouped thousands, money and per cent."""

import math
import re
from decimal import Decimal
from typing import NamedTuple

DECIMAL_MARKS = ".,"
# East Asian keyboards type their own digits and signs.
_TO_ASCII = str.maketrans("０１２３４５６７８９．，＋－−\u00a0\u202f’", "0123456789.,+--  '")


def _compile_grammar(mark: str, other_mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<group>[{other_mark} '])\d{{3}}(?:(?P=group)\d{{3}})*"
    digits = rf"(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity|nan|-"
    return re.compile(
        rf"(?P<sign>[-+(]?)(?:(?P<prefix>[$€£¥]) *(?P<inner_sign>[-(]?))?(?P<digits>{digits})"
        r" *(?P<suffix>[$€£¥%]?)(?P<close>\)?)",
        re.IGNORECASE | re.ASCII,
    )


_GRAMMARS = {".": _compile_grammar(".", ","), ",": _compile_grammar(",", ".")}


class Number(NamedTuple):
    value: float
    unit: str = ""


def parse_number(text: str, mark: str) -> Number | None:
    """Return the number in `text`, whose decimal mark is `mark`, or None if it holds no number.

    Examples
    --------
    >>> parse_number("1,234", ".").value, parse_number("1,234", ",").value
    (1234.0, 1.234)
    >>> parse_number("($1,200.50)", "."), parse_number("1,23", ".")
    (Number(value=-1200.5, unit='$'), None)
    """
    match = _GRAMMARS[mark].fullmatch(text if text.isascii() else text.translate(_TO_ASCII))
    if not match:
        return None
    sign, prefix, inner_sign, digits, group, suffix, close = match.groups("")
    sign, unit = sign + inner_sign, prefix + suffix
    if len(sign) > 1 or (sign == "(") != bool(close) or (close and not unit):
        return None
    if digits == "-":  # zero, in accounting formats
        return Number(0.0, unit) if prefix else None
    digits = digits.replace(group, "").replace(mark, ".")
    value = float(digits)
    if math.isinf(value) and digits[-1].isdigit():  # a code such as 12E345
        return None
    if unit == "%":  # decimal division gives 0.007 for 0.7%, and binary division does not
        value = float(Decimal(repr(value)) / 100)
    return Number(-value if sign in ("-", "(") else value, unit)


def resembles_number(text: str) -> bool:
    """Return whether `text` has digits and is a number under either decimal mark."""
    text = text.strip()
    return any(parse_number(text, mark) for mark in DECIMAL_MARKS) and not text[-1].isalpha()
