"""Equations that a reader can check on a calculator: the operands shown give the result shown."""

import math

from clusterglm.report.numbers import number
from clusterglm.teaching.arithmetic import TRUSTED_DIGITS, Calculation, Operand, num

RESULT_DIGITS = 4
# A number that is exact in this many digits, as data usually are, is never rounded.
EXACT_DIGITS = 7

# How tightly each kind of expression holds together; a looser operand needs brackets.
_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_BINDING = {"+": _SUM, "-": _SUM, "×": _PRODUCT, "/": _PRODUCT, "^": _POWER}


class Equation:
    """A labelled calculation and its result, which is computed here and so cannot be misquoted.

    The result has four significant digits unless it is exact. Operands get the fewest digits
    that reproduce it.

    Parameters
    ----------
    label : str
        What is calculated; it may be empty.
    *sides : Calculation
        One expression, or several stages of the same calculation.

    Attributes
    ----------
    value : float
        The unrounded result, for use in later equations.

    Examples
    --------
    >>> Equation("Odds", num(0.6) / (1 - num(0.6)), num(0.6) / 0.4)
    Odds: 0.6/(1 - 0.6) = 0.6/0.4 = 1.5
    >>> Equation("", num(10 / 3) - np.pi)
    3.3333 - 3.1416 = 0.1917
    """

    def __init__(self, label: str, *sides: Operand) -> None:
        self.label = label
        self._sides = [num(side) for side in sides]
        self.value, self._digits = _settle(self._sides)

    def __repr__(self) -> str:
        return f"{self.label}: {self.text()}" if self.label else self.text()

    def text(self) -> str:
        """The equation without its label, using + - × / ^ log exp sqrt."""
        return self._written(latex=False)

    def latex(self) -> str:
        """The equation without its label, for LaTeX's maths mode."""
        return self._written(latex=True)

    def _written(self, latex: bool) -> str:
        sides = [_write(side, self._digits, latex)[0] for side in self._sides if side.operands]
        return " = ".join(
            [*sides, _write(Calculation(constant=self.value), RESULT_DIGITS, latex)[0]]
        )


def _settle(sides: list[Calculation]) -> tuple[float, int]:
    """The result, and the fewest digits in the operands with which every side gives it."""
    values = [side.evaluate() for side in sides]
    for value in [0.0, *values] if any(map(_cancels, sides)) else values:
        for digits in range(RESULT_DIGITS, TRUSTED_DIGITS + 1):
            if all(_gives(side, digits, value) for side in sides):
                return value, digits
    raise ValueError(f"The sides of an equation differ: {values}.")


def _cancels(side: Calculation) -> bool:
    """Whether a sum is zero but for rounding error, as residuals are."""
    if _BINDING.get(side.operation) != _SUM:
        return False
    largest = max(abs(term.evaluate()) for term in side.operands)
    return abs(side.evaluate()) < 1e-9 * largest and _gives(side, TRUSTED_DIGITS, 0.0)


def _gives(side: Calculation, digits: int, value: float) -> bool:
    """Whether the side as shown is within half a unit of the last digit of the result as shown."""
    found = side.evaluate(lambda x: float(_shown(x, digits)))
    result = _shown(value, RESULT_DIGITS)
    if not math.isfinite(value):
        return number(found) == result
    mantissa, _, exponent = result.partition("e")
    last_place = int(exponent or 0) - len(mantissa.partition(".")[2])
    # Trailing zeros are not printed, but they count: 6 stands for 6.000, and 0 for 0.000.
    fourth_place = math.floor(math.log10(abs(value) or 1)) - (RESULT_DIGITS - 1)
    unit = 10.0 ** min(last_place, fourth_place)
    return abs(found - float(result)) <= 0.5 * unit + 4 * math.ulp(value)


def _shown(x: float, digits: int) -> str:
    exact = math.isclose(float(f"{x:.{EXACT_DIGITS}g}"), x, rel_tol=1e-12)
    return number(x, max(digits, EXACT_DIGITS) if exact else digits)


def _write(expression: Calculation, digits: int, latex: bool) -> tuple[str, int]:
    """An expression in writing, and how tightly that writing binds."""
    operation = expression.operation
    if not expression.operands:
        return _write_number(_shown(expression.constant, digits), latex)
    parts = [_write(operand, digits, latex) for operand in expression.operands]

    def bracketed(part: tuple[str, int], least: int, leading: bool = False) -> str:
        text, binding = part
        if binding >= least and (leading or not text.startswith("-")):
            return text
        return rf"\left({text}\right)" if latex else f"({text})"

    first, last = parts[0], parts[-1]
    match operation:
        case "sqrt" if latex:
            return rf"\sqrt{{{first[0]}}}", _POWER
        case "log" | "exp" | "sqrt":
            name = "\\" + operation if latex else operation
            return name + bracketed(first, _ATOM + 1), _POWER
        case "negate":
            return "-" + bracketed(first, _PRODUCT), _PRODUCT
        case "/" if latex:
            return rf"\frac{{{first[0]}}}{{{last[0]}}}", _POWER
        case "/":
            return f"{bracketed(first, _POWER, leading=True)}/{bracketed(last, _POWER)}", _PRODUCT
        case "^":
            power = f"{{{last[0]}}}" if latex else bracketed(last, _ATOM)
            return f"{bracketed(first, _ATOM)}^{power}", _POWER
    binding = _BINDING[operation]
    terms = [
        bracketed(first, binding, leading=True),
        *(bracketed(p, binding + 1) for p in parts[1:]),
    ]
    sign = r"\times" if latex and operation == "×" else operation
    return f" {sign} ".join(terms), binding


def _write_number(shown: str, latex: bool) -> tuple[str, int]:
    mantissa, _, exponent = shown.partition("e")
    if exponent:
        return (
            (rf"{mantissa} \times 10^{{{int(exponent)}}}", _PRODUCT) if latex else (shown, _POWER)
        )
    if latex:
        shown = shown.replace("inf", r"\infty").replace("NaN", r"\mathrm{NaN}")
    return shown, _ATOM
