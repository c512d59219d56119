"""Newton's method for a few parameters, which copes with flat directions and saddles.

The parameters are those of a square root, so a variance of zero is an ordinary stationary point: a
minimum if the data want no variance there, and otherwise a saddle to be pushed off.
"""

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np

from clusterglm.errors import ClusterGLMError

MAX_STEPS = 300
MAX_INEXACT_STEPS = 20  # where the gradient has an error, which more steps do not cure
_SHORTENINGS = 12


class Position(Protocol):
    """A deviance at the parameters `x`."""

    x: np.ndarray
    value: float
    gradient_error: float  # in standard errors, where `gradient` is only close to that of `value`

    @property
    def gradient(self) -> np.ndarray: ...

    def hessian(self, wants_exact: bool) -> tuple[np.ndarray | None, bool]:
        """And whether it is exact. None asks for the last one to be updated instead."""

    def moved_to(self, x: np.ndarray) -> Self | None:
        """None if the deviance cannot be found there."""


class KnownMinimum(Exception):
    """The search is heading for a minimum that was found before."""


class NotConverged(ClusterGLMError):
    def __init__(self, position: Any = None, hessian: Any = None) -> None:
        super().__init__(
            "The variances of the random effects did not converge. Use fewer random terms, or "
            "(x || g) for (x | g), and look for extreme values."
        )
        self.position, self.hessian = position, hessian  # from which a caller may go on


def minimise[Here: Position](
    here: Here,
    tolerance: float,
    initial_hessian: np.ndarray | None = None,
    is_known: Callable[[Here], bool] | None = None,
    max_steps: int = MAX_STEPS,
) -> tuple[Here, np.ndarray]:
    """The minimum, to within `tolerance` in the deviance, and the Hessian there."""
    hessian, is_exact = here.hessian(False) if initial_hessian is None else (initial_hessian, False)
    if hessian is None:
        hessian, is_exact = here.hessian(True)
    gain = np.inf
    for _ in range(max_steps):
        if is_known and is_known(here):
            raise KnownMinimum
        assert hessian is not None
        scale = 1 / np.sqrt(np.maximum(np.abs(hessian.diagonal()), 1e-9))
        values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
        slopes = (scale * here.gradient) @ vectors
        step = -scale * (vectors @ (slopes / np.maximum(np.abs(values), 1e-10)))
        previous, gain = gain, -step @ here.gradient
        # Near the end, a gain that no longer falls is rounding.
        is_done = gain < tolerance or previous / 2 < gain < 1e-8
        if is_done and values[0] < -1e-6 and is_exact:
            there = _downhill(here, scale * vectors[:, 0] / np.sqrt(-values[0]), -1e-7)
        else:
            slack = 1e-13 * abs(here.value) + tolerance
            slack += 2 * here.gradient_error * (1 + np.sqrt(min(abs(gain), 1)))
            there = None if is_done else _downhill(here, step, slack)
        if there is None:
            if not is_exact:
                (hessian, is_exact), gain = here.hessian(True), np.inf
                continue
            if gain < 1e-3:
                return here, hessian
            break
        fresh, is_exact = there.hessian(False)
        here, hessian = there, _updated(hessian, here, there) if fresh is None else fresh
    raise NotConverged(here, hessian)


def positive_inverse(hessian: np.ndarray) -> np.ndarray:
    """A direction in which the deviance does not rise, as at a variance of zero, is held fixed."""
    scale = 1 / np.sqrt(np.maximum(np.abs(hessian.diagonal()), 1e-9))
    values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
    vectors = scale[:, None] * vectors[:, values > 1e-7]
    return vectors / values[values > 1e-7] @ vectors.T


def _downhill[Here: Position](here: Here, step: np.ndarray, slack: float) -> Here | None:
    step = step / max(1, np.max(np.abs(step) / (3 + 3 * np.abs(here.x))))
    for _ in range(_SHORTENINGS):
        there = here.moved_to(here.x + step)
        # Some of the promised fall is required, or θ may only ever swing to −θ and back.
        if there is not None and there.value <= here.value + slack + step @ here.gradient / 20:
            return there
        step = step / 3
    return None


def _updated(hessian: np.ndarray, here: Position, there: Position) -> np.ndarray:
    """By the BFGS formula, if the step found the deviance curving upwards."""
    step, change = there.x - here.x, there.gradient - here.gradient
    values, vectors = np.linalg.eigh(hessian)
    hessian = (vectors * np.abs(values)) @ vectors.T
    if not step @ change > 0:
        return hessian
    pushed = hessian @ step
    return (
        hessian
        + np.outer(change, change) / (step @ change)
        - np.outer(pushed, pushed) / (step @ pushed)
    )
