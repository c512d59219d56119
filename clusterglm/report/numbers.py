"""How many digits to show, so that a number reads the same way everywhere in the package."""

import math
import statistics
from collections.abc import Iterable, Sequence
from numbers import Integral

# Outside this range, positional notation is mostly zeros, or digits nobody can count.
SMALLEST_PLAIN, LARGEST_PLAIN = 1e-4, 1e12
MOST_DECIMALS = 7


def decimals_for(x: float, digits: int) -> int:
    """The decimal places that show `digits` significant digits of a finite `x`."""
    exponent = int(f"{x:.{digits - 1}e}".partition("e")[2])
    return max(0, digits - 1 - exponent)


def number(x: float, digits: int = 4) -> str:
    """Write `x` to `digits` significant digits, keeping its whole part and no trailing zeros.

    Examples
    --------
    >>> [number(x) for x in (6.0, 2 / 3, 123456.7, 1.23456e-9, -np.inf, np.nan)]
    ['6', '0.6667', '123457', '1.235e-09', '-inf', 'NaN']
    """
    if isinstance(x, Integral):
        return str(int(x))
    if math.isnan(x):
        return "NaN"
    if x == 0:
        return "0"
    if not SMALLEST_PLAIN <= abs(x) < LARGEST_PLAIN:
        if math.isinf(x):
            return str(float(x))
        mantissa, _, exponent = f"{x:.{digits - 1}e}".partition("e")
        return f"{_without_trailing_zeros(mantissa)}e{exponent}"
    return _without_trailing_zeros(f"{x:.{decimals_for(x, digits)}f}")


def p_value(p: float) -> str:
    """Write a p-value to four decimals.

    Examples
    --------
    >>> [p_value(p) for p in (0.03217, 1.0, 3e-12)]
    ['0.0322', '1.0000', '<0.0001']
    """
    if math.isnan(p):
        return "NaN"
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def column(values: Sequence[float]) -> list[str]:
    """Write numbers that stand in one column, with the same decimals wherever that is readable.

    The decimals give the largest value four significant digits, and up to two more are added
    for smaller values. One that would still be left with fewer than three is written on its own.

    Examples
    --------
    >>> column([12.3456, 0.5, -3.0]), column([6.0, 11.5]), column([5200.25, 0.000314159])
    (['12.346', '0.500', '-3.000'], ['6.0', '11.5'], ['5200', '0.000314'])
    """
    plain = [abs(x) for x in values if SMALLEST_PLAIN <= abs(x) < LARGEST_PLAIN]
    fewest = decimals_for(max(plain), 4) if plain else 0
    needed = {x: decimals_for(x, 3) for x in plain}
    decimals = max([fewest, *(places for places in needed.values() if places <= fewest + 2)])
    sharing = {x for x, places in needed.items() if places <= decimals}
    while decimals and all(math.isclose(x, round(x, decimals - 1)) for x in sharing):
        decimals -= 1
    return [f"{x:z.{decimals}f}" if x == 0 or abs(x) in sharing else number(x, 3) for x in values]


def decimals_beside(intervals: Iterable[Sequence[float]], is_ratio: bool) -> int:
    """The decimals for estimates with these intervals: enough to show a typical one's width.

    Ratios get two, or more if their intervals are narrow, or three if some are small.

    Examples
    --------
    >>> [decimals_beside([limits], True) for limits in [(2.6, 6.9), (1.01, 1.06), (0.007, 0.05)]]
    [2, 3, 3]
    >>> decimals_beside([(5.1, 19.5)], False)
    1
    """
    finite = [(low, high) for low, high in intervals if 0 < high - low < math.inf]
    if not finite:
        return 2
    if not is_ratio:
        return decimals_for(statistics.median(high - low for low, high in finite), 3)
    typical = statistics.median((high - low) / high for low, high in finite)
    is_small = any(0 < low < 0.01 or high < 0.1 for low, high in finite)
    return max(2 + is_small, decimals_for(typical, 2))


def fixed(x: float, decimals: int, is_ratio: bool = False) -> str:
    """Write `x` with these decimals, unless they are too many, or would make 0 of a ratio.

    Examples
    --------
    >>> [fixed(x, 2, is_ratio=True) for x in (4.2, 0.00031, 0.0, np.inf)]
    ['4.20', '0.00031', '0.00', 'inf']
    """
    if decimals > MOST_DECIMALS or not abs(x) < (1e6 if is_ratio else LARGEST_PLAIN):
        return number(x, 6 if is_ratio and abs(x - 1) < 0.01 else 3)
    return number(x, 2) if is_ratio and 0 < x < 0.5 * 10**-decimals else f"{x:z.{decimals}f}"


def interval(low: float, high: float, decimals: int, is_ratio: bool) -> str:
    """Limits in brackets. Differences can be negative, and a dash beside a minus sign misleads.

    Examples
    --------
    >>> interval(2.571, 6.849, 2, True), interval(-3.14, 0.5, 1, False)
    ('(2.57–6.85)', '(-3.1 to 0.5)')
    """
    if math.isnan(low) and math.isnan(high):
        return ""
    between = "–" if is_ratio else " to "
    return f"({fixed(low, decimals, is_ratio)}{between}{fixed(high, decimals, is_ratio)})"


def _without_trailing_zeros(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text
