"""Arithmetic that remembers how it was written, so that it can be both shown and evaluated.

Start from `num` or `total` and use Python's operators: ``num(18) / 3``, ``log(num(0.6) / 0.4)``.
"""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

# Digits past these are the noise of floating point: a fitted 6.000000000000001 is 6.
TRUSTED_DIGITS = 14

_BINARY: dict[str, Callable] = {
    "+": operator.add,
    "-": operator.sub,
    "×": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
}
_UNARY: dict[str, Callable] = {
    "negate": operator.neg,
    "log": np.log,
    "exp": np.exp,
    "sqrt": np.sqrt,
}


@dataclass(frozen=True)
class Calculation:
    """An operation on other expressions or, with no operands, the number `constant`."""

    operation: str = ""
    operands: tuple[Calculation, ...] = ()
    constant: float = 0.0

    # Makes a NumPy scalar on the left hand over to the reflected operators below.
    __array_ufunc__ = None

    def evaluate(self, rounding: Callable[[float], float] = float) -> float:
        """The value, with `rounding` applied to every number in it. 1/0 is inf, log(0) is -inf."""
        if not self.operands:
            return rounding(self.constant)
        values = [np.float64(operand.evaluate(rounding)) for operand in self.operands]
        with np.errstate(all="ignore"):
            if self.operation in _UNARY:
                return float(_UNARY[self.operation](*values))
            return float(reduce(_BINARY[self.operation], values))

    def __add__(self, other: Operand) -> Calculation:
        earlier = self.operands if self.operation == "+" else (self,)
        return _apply("+", *earlier, other)

    def __radd__(self, other: float) -> Calculation:
        return _apply("+", other, self)

    def __sub__(self, other: Operand) -> Calculation:
        return _apply("-", self, other)

    def __rsub__(self, other: float) -> Calculation:
        return _apply("-", other, self)

    def __mul__(self, other: Operand) -> Calculation:
        return _apply("×", self, other)

    def __rmul__(self, other: float) -> Calculation:
        return _apply("×", other, self)

    def __truediv__(self, other: Operand) -> Calculation:
        return _apply("/", self, other)

    def __rtruediv__(self, other: float) -> Calculation:
        return _apply("/", other, self)

    def __pow__(self, other: Operand) -> Calculation:
        return _apply("^", self, other)

    def __neg__(self) -> Calculation:
        return _apply("negate", self)


Operand = Calculation | float


def num(x: Operand) -> Calculation:
    """A number to do arithmetic on.

    Examples
    --------
    >>> (num(18) / 3).evaluate()
    6.0
    """
    if isinstance(x, Calculation):
        return x
    return Calculation(constant=float(f"{x:z.{TRUSTED_DIGITS}g}"))


def total(terms: Iterable[Operand]) -> Calculation:
    """A sum, written out term by term.

    Examples
    --------
    >>> total([4, 6, 8]).evaluate()
    18.0
    """
    first, *others = [*terms] or [0]
    return _apply("+", first, *others) if others else num(first)


def log(x: Operand) -> Calculation:
    """The natural logarithm.

    Examples
    --------
    >>> log(0).evaluate()
    -inf
    """
    return _apply("log", x)


def exp(x: Operand) -> Calculation:
    """The exponential.

    Examples
    --------
    >>> (1 / (1 + exp(0))).evaluate()
    0.5
    """
    return _apply("exp", x)


def sqrt(x: Operand) -> Calculation:
    """The square root.

    Examples
    --------
    >>> sqrt(num(3) ** 2 + 16).evaluate()
    5.0
    """
    return _apply("sqrt", x)


def _apply(operation: str, *operands: Operand) -> Calculation:
    return Calculation(operation, tuple(map(num, operands)))
