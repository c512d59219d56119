"""The transformation of a response, such as 100 * log(y), which `back_transform=True` inverts."""

import ast
import itertools
from typing import NamedTuple

import numpy as np

from clusterglm.errors import ClusterGLMError
from clusterglm.families.links import LINKS, Link
from clusterglm.families.transformations import (
    Affine,
    ChainLink,
    Logarithm,
    Power,
    Quotient,
    Step,
)
from clusterglm.formula.expressions.decomposition import decompose
from clusterglm.formula.expressions.namespace import name_called
from clusterglm.formula.expressions.parser import parse_operand
from clusterglm.inference.basis import Basis


class Transformation(NamedTuple):
    text: str  # the response as the formula has it
    response: str  # what was transformed
    steps: tuple[Step, ...]

    def build_link(self) -> Link:
        """A plain log is the log link, on which a ratio is linear in the coefficients."""
        return LINKS["log"] if self.steps == (Logarithm(),) else ChainLink(self.text, self.steps)

    def _invert_unit_logarithm(self) -> np.ndarray:
        """Return the response at which the first `Logarithm` receives 1."""
        inner_steps = itertools.takewhile(lambda step: not isinstance(step, Logarithm), self.steps)
        return ChainLink(self.text, tuple(inner_steps)).inverse(np.array(1.0))

    @property
    def is_affine(self) -> bool:
        return all(isinstance(step, Affine) for step in self.steps)

    @property
    def is_logarithmic(self) -> bool:
        """Whether it is a log(y) + b, so that a difference on its scale is a ratio on y's."""
        match tuple(itertools.dropwhile(lambda step: step.is_homogeneous, self.steps)):
            case (Logarithm(),) | (Logarithm(), Affine()):
                return bool(self._invert_unit_logarithm() > 0)  # not so for log(-y)
        return False

    @property
    def is_reciprocal(self) -> bool:
        """Whether it is a / y + b."""
        steps = itertools.dropwhile(lambda x: isinstance(x, Affine) and not x.shift, self.steps)
        match tuple(steps):
            case (Quotient(d=0),) | (Quotient(d=0), Affine()):
                return True
        return False

    @property
    def quantity(self) -> str:
        """The name of a mean that has been back-transformed."""
        if self.is_logarithmic:
            return "geometric mean"
        if self.is_reciprocal:
            return "harmonic mean"
        return "mean" if self.is_affine else "back-transformed mean"

    @property
    def footnote(self) -> str:
        if self.is_affine:
            return f"Back-transformed from {self.text} to the units of {self.response}."
        meaning = f"each mean is the {self.response} at which {self.text} equals its own mean"
        if self.is_logarithmic or self.is_reciprocal:
            meaning = f"the means are {self.quantity}s"
        return f"Back-transformed: {meaning}. Errors are by the delta method."


def transformation_of(basis: Basis) -> Transformation | None:
    """None for a plain response. One that cannot be inverted is an error."""
    expression, text = basis.recipe.response.source, str(basis.recipe.formula.response)
    if basis.family.is_binomial or not is_computed(basis):
        return None
    if expression.text != text:
        raise _refuse(text, "its values cannot be recomputed from the model's data")
    argument, steps = decompose(expression)
    if _is_column(argument) and not steps:
        return None
    if basis.family.link.name != "identity":
        raise _refuse(text, f"that needs the identity link, not {basis.family.link.name}")
    response = expression.columns[0] if name_called(argument) == "Q" else ast.unparse(argument)
    if not _is_column(argument) and all(isinstance(step, Affine) for step in steps):
        raise _refuse(
            text,
            f"{response} is not a chain of invertible steps on one column, such as arithmetic "
            "with constants, powers, log, exp, qlogis and scale",
        )
    return Transformation(text, response, _select_sides(basis, text, response, steps))


def is_computed(basis: Basis) -> bool:
    """Whether the formula's response is more than a column's name."""
    return not _is_column(parse_operand(str(basis.recipe.formula.response)))


def _is_column(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or name_called(node) == "Q"


def _select_sides(
    basis: Basis, text: str, response: str, steps: tuple[Step, ...]
) -> tuple[Step, ...]:
    """Return `steps`, each on the side of its critical point where the fitted rows lie."""
    if (sides := basis.sample.response_sides) is None:
        if any(isinstance(step, Power) and step.critical_point is not None for step in steps):
            raise ClusterGLMError(
                f"{text} cannot be back-transformed, because this saved fit does not record the "
                "sign of what was raised to an even power. Fit the model again from the data."
            )
        return steps
    if 0 in sides:
        raise _refuse(text, f"it is not monotone over the range of {response} in the data")
    return tuple(step.select_side(side) for step, side in zip(steps, sides, strict=True))


def _refuse(text: str, reason: str) -> ClusterGLMError:
    return ClusterGLMError(
        f"{text} cannot be back-transformed: {reason}. Use means or mean_differences without "
        "back_transform=, on the scale that was modelled."
    )
