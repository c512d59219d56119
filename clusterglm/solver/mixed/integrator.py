"""What a method of integrating over the random effects is given, and what it returns."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy import special

from clusterglm.solver.mixed.modes import Mode

NODE_COUNTS = (5, 9, 15, 25, 41, 65, 100)


class MarginalValue(NamedTuple):
    deviance: float
    theta_gradient: np.ndarray
    offset_gradient: np.ndarray  # for adding each column of [Z X] to the offset
    state: Any = None  # a warm start for nearby parameters


class Integrator(Protocol):
    @property
    def name(self) -> str:
        """Shown in summaries and stored in saved fits, so it must not change."""

    @property
    def node_counts(self) -> tuple[int, ...]: ...

    @property
    def gradient_error(self) -> float:
        """In standard errors, a bound on how far the gradient is from that of the deviance."""

    def integrate(self, mode: Mode, state: Any, is_precise: bool) -> MarginalValue:
        """`state` is None or from this integrator. `is_precise` asks for values to difference."""

    def generate_refinements(self) -> Iterator[Self]:
        """The same method with more nodes, in each dimension in turn."""


def generate_finer_counts(node_counts: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Raise each count in turn to the next of `NODE_COUNTS`, the smallest first."""
    for index in np.argsort(node_counts, kind="stable"):
        if larger := [count for count in NODE_COUNTS if count > node_counts[index]]:
            yield *node_counts[:index], larger[0], *node_counts[index + 1 :]


@functools.cache
def compute_normal_nodes(node_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Hermite nodes for a standard normal variable, and the logarithms of their weights."""
    nodes, weights = special.roots_hermitenorm(node_count)
    return nodes, np.log(weights / weights.sum())
