"""Lines of working. Each method writes a line and returns its value for the next line to use."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from clusterglm.families.links import Link
from clusterglm.families.transformations import (
    Affine,
    ChainLink,
    Elementary,
    Logarithm,
    Power,
    Quotient,
)
from clusterglm.report import Table
from clusterglm.report.numbers import number
from clusterglm.teaching.worked import Calculation, Equation, exp, log, num, sqrt, total

MOST_TERMS = 6
MOST_ADDED = 10

# The probit and cauchit links need more than a calculator, so they have no formula here.
_LINKS: dict[str, Callable[[Calculation], Calculation]] = {
    "logit": lambda p: log(p / (1 - p)),
    "cloglog": lambda p: log(-log(1 - p)),
    "log": log,
    "sqrt": sqrt,
    "inverse": lambda mu: 1 / mu,
    "1/mu^2": lambda mu: 1 / mu**2,
}
_INVERSES: dict[str, Callable[[Calculation], Calculation]] = {
    "logit": lambda eta: 1 / (1 + exp(-eta)),
    "cloglog": lambda eta: 1 - exp(-exp(eta)),
    "log": exp,
    "sqrt": lambda eta: eta**2,
    "inverse": lambda eta: 1 / eta,
    "1/mu^2": lambda eta: 1 / sqrt(eta),
}
_ELEMENTARY_INVERSES: dict[str, Callable[[Calculation], Calculation]] = {
    "exp": log,
    "expm1": lambda y: log(1 + y),
    "log1p": lambda y: exp(y) - 1,
    "logit": _INVERSES["logit"],
    "expit": _LINKS["logit"],
}


class Lines(list[str | Table | Equation]):
    """The parts of one step."""

    def show(self, label: str, *sides: Calculation | float) -> float:
        equation = Equation(label[:1].upper() + label[1:], *sides)
        self.append(equation)
        return equation.value

    def add(self, label: str, terms: Sequence[Calculation | float], times: float = 1) -> float:
        """A sum. The tail of a long one is given as one number."""
        if len(terms) > MOST_ADDED:
            label += f" (last {len(terms) - MOST_TERMS + 1:,} terms as one)"
            terms = [*terms[: MOST_TERMS - 1], total(terms[MOST_TERMS - 1 :]).evaluate()]
        return self.show(label, total(terms) if times == 1 else times * total(terms))

    def odds(self, label: str, probability: float) -> float:
        p = num(probability)
        return self.show(label, p / (1 - p), p / (1 - p).evaluate())

    def to_link(self, label: str, link: Link, mean: float) -> float:
        return self._apply(label, link.name, link.of, _LINKS.get(link.name), mean)

    def from_link(self, label: str, link: Link, eta: float) -> float:
        if isinstance(link, ChainLink):
            if (calculation := _write_inverse(link, eta)) is not None:
                return self.show(label, calculation)
            return self._apply(label, f"inverse of {link.name}", link.inverse, None, eta)
        name = link.name if link.name == "identity" else f"inverse {link.name}"
        return self._apply(label, name, link.inverse, _INVERSES.get(link.name), eta)

    def _apply(
        self, label: str, name: str, function: Callable, formula: Callable | None, x: float
    ) -> float:
        if name == "identity":
            return x
        if formula:
            return self.show(label, formula(num(x)))
        with np.errstate(all="ignore"):
            return self.show(f"{label}, the {name} of {number(x)}", float(function(np.array(x))))

    def weighted_sum(
        self,
        label: str,
        weights: np.ndarray,
        values: np.ndarray,
        each: Callable[[float], Calculation] = num,
    ) -> float:
        """Σ weight × each(value). The tail of a long sum is given as one number."""
        terms = [
            (weight, each(value) if abs(weight) == 1 else num(abs(weight)) * each(value))
            for weight, value in zip(weights[:MOST_TERMS], values, strict=False)
        ]
        if len(weights) > MOST_TERMS:
            label += f" (last {len(weights) - MOST_TERMS + 1:,} terms as one)"
            tail = [each(value).evaluate() for value in values[MOST_TERMS - 1 :]]
            terms[-1] = 1, num(weights[MOST_TERMS - 1 :] @ tail)
        terms.sort(key=lambda term: term[0] < 0)
        written = total(term for weight, term in terms if weight > 0)
        for weight, term in terms:
            written = written - term if weight < 0 else written
        return self.show(label, written)


def _write_inverse(link: ChainLink, eta: float) -> Calculation | None:
    """Return the inverse of `link` at `eta` as arithmetic, or None if it has no such formula."""
    if link.is_out_of_range(np.array(eta)):
        return None
    value = num(eta)
    for step in reversed(link.steps):
        match step:
            case Affine(scale, shift):
                value = _add_constant(value, -shift)
                value = value if scale == 1 else value / scale
            case Logarithm(base):
                value = exp(value) if base == math.e else num(base) ** value
            case Power(exponent, side) if value.evaluate() >= 0:
                value = sqrt(value) if exponent == 2 else value ** (1 / exponent)
                value = value if side > 0 else -value
            case Quotient(a, b, d):
                value = _add_constant((b - a * d) / _add_constant(value, -a), -d)
            case Elementary(name) if name in _ELEMENTARY_INVERSES:
                value = _ELEMENTARY_INVERSES[name](value)
            case _:
                return None
    return value


def _add_constant(value: Calculation, constant: float) -> Calculation:
    if constant == 0:
        return value
    return value + constant if constant > 0 else value - abs(constant)


def first_few[Item](items: Sequence[Item], notable: Sequence[Item], most: int) -> list[Item]:
    """The first `most` items, with the last giving way to a notable one if none is among them."""
    chosen = list(items[:most])
    if len(notable) and notable[0] not in chosen:
        chosen[-1] = notable[0]
    return chosen


def without_noise(values: np.ndarray | float, size: np.ndarray | float) -> np.ndarray:
    """Zero in place of what rounding left of it, judged beside `size`."""
    return np.where(np.abs(values) < 1e-12 * size, 0.0, values)
