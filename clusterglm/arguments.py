"""Checks on the numbers that users pass, so that no library sees a value it would choke on."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from clusterglm.errors import ClusterGLMError

SEED = 0


def whole(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """`value` as an int, if it is a whole number in the range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        allowed = f"{least} or more" if most == math.inf else f"from {least} to {most:,}"
        raise ClusterGLMError(f"{name}={value!r} must be a whole number, {allowed}.")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    """`value` as a float, if it is a finite number that is not below zero."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ClusterGLMError(f"{name}={value!r} must be a finite number, 0 or more.")
    return float(value)


def generator(seed: Any) -> np.random.Generator:
    """The random numbers that `seed` stands for."""
    return np.random.default_rng(whole("seed", seed, least=0))
