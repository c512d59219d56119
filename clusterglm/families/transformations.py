"""A transformation of the response as a chain of monotone steps, and the link that it amounts to.

Each step maps x to y. Its inverse is defined on the step's range, so a value is clipped to that
range before it is inverted: an interval stops at a pole or at the end of the range.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from clusterglm.families.links import LINKS, Link, Map


@dataclass(frozen=True)
class Step:
    """A function of x that is monotone on each side of its `critical_point`, if it has one."""

    def apply(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def invert(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def differentiate_inverse(self, y: np.ndarray, x: np.ndarray) -> Any:
        """Return dx/dy."""
        raise NotImplementedError

    def select_side(self, side: int) -> Self:
        """Return the step for x above (`side` 1) or below (−1) the `critical_point`."""
        return self

    def infer_side(self, y: np.ndarray) -> Self:
        """Return the step for the side that each `y` implies, if none has been selected."""
        return self

    @property
    def critical_point(self) -> float | None:
        return None

    @property
    def range(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    @property
    def is_decreasing(self) -> bool:
        return False

    @property
    def is_homogeneous(self) -> bool:
        """Whether y is a constant times a power of x."""
        return False


@dataclass(frozen=True)
class Affine(Step):
    """y = scale × x + shift."""

    scale: float = 1.0
    shift: float = 0.0

    def apply(self, x: np.ndarray) -> np.ndarray:
        return self.scale * x + self.shift

    def invert(self, y: np.ndarray) -> np.ndarray:
        return (y - self.shift) / self.scale

    def differentiate_inverse(self, y: np.ndarray, x: np.ndarray) -> Any:
        return 1 / self.scale

    @property
    def is_decreasing(self) -> bool:
        return self.scale < 0

    @property
    def is_homogeneous(self) -> bool:
        return self.shift == 0


@dataclass(frozen=True)
class Power(Step):
    """y = x to a positive `exponent`. An even one has its critical point at zero."""

    exponent: float
    side: int = 1

    def apply(self, x: np.ndarray) -> np.ndarray:
        return np.power(x, self.exponent)

    def invert(self, y: np.ndarray) -> np.ndarray:
        return self.side * np.sign(y) * np.abs(y) ** (1 / self.exponent)

    def differentiate_inverse(self, y: np.ndarray, x: np.ndarray) -> Any:
        return self.side * np.abs(y) ** (1 / self.exponent - 1) / self.exponent

    def select_side(self, side: int) -> Self:
        return self if self.critical_point is None else replace(self, side=side)

    @property
    def critical_point(self) -> float | None:
        return 0.0 if self.exponent % 2 == 0 else None

    @property
    def range(self) -> tuple[Any, Any]:
        return -np.inf if self.exponent % 2 == 1 else 0.0, np.inf

    @property
    def is_decreasing(self) -> bool:
        return self.side < 0

    @property
    def is_homogeneous(self) -> bool:
        return True


@dataclass(frozen=True)
class Quotient(Step):
    """y = (a x + b) / (x + d), such as 1 / x or x / (1 − x). Its critical point is the pole."""

    a: float
    b: float
    d: float
    side: Any = None

    def apply(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isinf(x), self.a, (self.a * x + self.b) / (x + self.d))

    def invert(self, y: np.ndarray) -> np.ndarray:
        x = np.where(np.isinf(y), -self.d, (self.b - self.d * y) / (y - self.a))
        return np.where(y == self.a, self.side * np.inf, x)

    def differentiate_inverse(self, y: np.ndarray, x: np.ndarray) -> Any:
        return -self._residue / (y - self.a) ** 2

    def select_side(self, side: int) -> Self:
        return replace(self, side=side)

    def infer_side(self, y: np.ndarray) -> Self:
        if self.side is not None:
            return self
        return replace(self, side=np.sign((y - self.a) * self._residue))

    @property
    def _residue(self) -> float:
        """r in y = a + r / (x + d)."""
        return self.b - self.a * self.d

    @property
    def critical_point(self) -> float:
        return -self.d

    @property
    def range(self) -> tuple[Any, Any]:
        is_above = self.side * self._residue > 0
        return np.where(is_above, self.a, -np.inf), np.where(is_above, np.inf, self.a)

    @property
    def is_decreasing(self) -> bool:
        return self._residue > 0

    @property
    def is_homogeneous(self) -> bool:
        return self.a == self.d == 0


@dataclass(frozen=True)
class Logarithm(Step):
    base: float = math.e

    def apply(self, x: np.ndarray) -> np.ndarray:
        return np.log(x) / math.log(self.base)

    def invert(self, y: np.ndarray) -> np.ndarray:
        return np.exp(y * math.log(self.base))

    def differentiate_inverse(self, y: np.ndarray, x: np.ndarray) -> Any:
        return x * math.log(self.base)

    @property
    def is_decreasing(self) -> bool:
        return self.base < 1


class _Function(NamedTuple):
    apply: Map
    invert: Map
    differentiate_inverse: Callable[[np.ndarray, np.ndarray], np.ndarray]  # from y and x
    range: tuple[float, float] = (-np.inf, np.inf)


_RIGHT_ANGLES = (-np.pi / 2, np.pi / 2)
# By their names in NumPy and scipy.special.
ELEMENTARY_FUNCTIONS = {
    "exp": _Function(np.exp, np.log, lambda y, _: 1 / y, (0, np.inf)),
    "expm1": _Function(np.expm1, np.log1p, lambda y, _: 1 / (1 + y), (-1, np.inf)),
    "log1p": _Function(np.log1p, np.expm1, lambda _, x: 1 + x),
    "cbrt": _Function(np.cbrt, lambda y: y**3, lambda y, _: 3 * y**2),
    "logit": _Function(special.logit, special.expit, lambda y, x: x * special.expit(-y)),
    "expit": _Function(special.expit, special.logit, lambda y, _: 1 / (y * (1 - y)), (0, 1)),
    "ndtri": _Function(special.ndtri, special.ndtr, LINKS["probit"].slope),
    "arcsin": _Function(np.arcsin, np.sin, lambda y, _: np.cos(y), _RIGHT_ANGLES),
    "arccos": _Function(np.arccos, np.cos, lambda y, _: -np.sin(y), (0, np.pi)),
    "arctan": _Function(
        np.arctan,
        lambda y: np.where(np.abs(y) < np.pi / 2, np.tan(y), y * np.inf),
        lambda _, x: 1 + x**2,
        _RIGHT_ANGLES,
    ),
    "sinh": _Function(np.sinh, np.arcsinh, lambda _, x: 1 / np.cosh(x)),
    "arcsinh": _Function(np.arcsinh, np.sinh, lambda y, _: np.cosh(y)),
    "tanh": _Function(np.tanh, np.arctanh, lambda y, _: 1 / (1 - y**2), (-1, 1)),
    "arctanh": _Function(np.arctanh, np.tanh, lambda y, _: np.cosh(y) ** -2),
}


@dataclass(frozen=True)
class Elementary(Step):
    """One of `ELEMENTARY_FUNCTIONS`."""

    name: str

    def apply(self, x: np.ndarray) -> np.ndarray:
        return ELEMENTARY_FUNCTIONS[self.name].apply(x)

    def invert(self, y: np.ndarray) -> np.ndarray:
        return ELEMENTARY_FUNCTIONS[self.name].invert(y)

    def differentiate_inverse(self, y: np.ndarray, x: np.ndarray) -> Any:
        return ELEMENTARY_FUNCTIONS[self.name].differentiate_inverse(y, x)

    @property
    def range(self) -> tuple[Any, Any]:
        return ELEMENTARY_FUNCTIONS[self.name].range

    @property
    def is_decreasing(self) -> bool:
        return self.name == "arccos"


def find_sides(steps: Sequence[Step], low: float, high: float) -> list[int]:
    """Return the side of each step's critical point that inputs from `low` to `high` reach.

    It is 1 above, −1 below, and 0 for both sides, where the chain is not monotone.
    """
    ends, sides = np.array([low, high], float), []
    for step in steps:
        point = step.critical_point
        if point is None or ends.min() >= point:
            sides.append(1)
        else:
            sides.append(-1 if ends.max() <= point else 0)
        with np.errstate(all="ignore"):
            ends = step.apply(ends)
    return sides


class ChainLink(Link):
    """The link that applies `steps` in order."""

    def __init__(self, name: str, steps: Sequence[Step]) -> None:
        super().__init__(name, self._apply, self._invert, self._differentiate_inverse)
        self.steps = tuple(steps)

    def __reduce__(self) -> tuple[Any, ...]:
        return ChainLink, (self.name, self.steps)

    @property
    def is_decreasing(self) -> bool:
        return sum(step.is_decreasing for step in self.steps) % 2 == 1

    def limits(
        self, eta: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        values = np.array(np.broadcast_arrays(eta, low, high), float)
        with np.errstate(all="ignore"):
            for step in reversed(self.steps):
                step = step.infer_side(values[0])
                values = step.invert(np.clip(values, *step.range))
        return (values[2], values[1]) if self.is_decreasing else (values[1], values[2])

    def is_out_of_range(self, eta: np.ndarray) -> np.ndarray:
        """Return whether no response transforms to `eta`, so that `inverse` clips it."""
        return self._trace_inverse(eta)[2]

    def _apply(self, x: np.ndarray) -> np.ndarray:
        for step in self.steps:
            x = step.apply(x)
        return x

    def _invert(self, eta: np.ndarray) -> np.ndarray:
        return self._trace_inverse(eta)[0]

    def _differentiate_inverse(self, eta: np.ndarray, _: np.ndarray) -> np.ndarray:
        return self._trace_inverse(eta)[1]

    def _trace_inverse(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the inverse at `eta`, its derivative, and whether any step clipped its input."""
        value = np.asarray(eta, float)
        derivative, is_clipped = np.ones(value.shape), np.zeros(value.shape, bool)
        with np.errstate(all="ignore"):
            for step in reversed(self.steps):
                step = step.infer_side(value)
                low, high = step.range
                is_clipped |= (value < low) | (value > high)
                y = np.clip(value, low, high)
                value = step.invert(y)
                derivative = derivative * step.differentiate_inverse(y, value)
        return value, derivative, is_clipped
