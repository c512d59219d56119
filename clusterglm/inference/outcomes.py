"""One look at the response before fitting: whether the family allows it, and its mean."""

from typing import NamedTuple

import numpy as np

from clusterglm.data import Block, Rows
from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family


class Outcomes(NamedTuple):
    weight: float  # Σw
    total: float  # Σwy
    ends: list[float]  # each block's least and greatest y
    fractional: int  # blocks in which some y is not whole
    uncountable: int  # blocks in which some wy is not whole either
    uneven: int  # blocks in which some weight is not whole

    @property
    def mean(self) -> float:
        return self.total / self.weight

    def counts_people(self, family: Family) -> bool:
        """Whether a weight says how many people a row stands for: trials, or a frequency.

        On a rate it is an exposure, and on a measurement a precision.
        """
        is_count = not self.uncountable if family.is_binomial else not self.fractional
        return family.is_for_counts and is_count and not self.uneven


def outcomes_of(rows: Rows, family: Family) -> Outcomes:
    def look(block: Block) -> Outcomes:
        y = block.y
        assert y is not None
        fractional = family.has_zeros and y.dtype.kind == "f" and bool(np.any(y != np.rint(y)))
        counts = block.weigh(y)
        return Outcomes(
            block.size if block.weights is None else float(block.weights.sum()),
            float(counts.sum(dtype=float)),
            [float(y.min()), float(y.max())] if block.size else [],
            fractional,
            fractional and bool(np.any(np.abs(counts - np.rint(counts)) > 1e-3)),
            block.weights is not None and bool(np.any(block.weights != np.rint(block.weights))),
        )

    return rows.total(look, 2**18)


def survey(rows: Rows, family: Family, name: str) -> Outcomes:
    """The outcomes, once the family is known to allow them."""
    outcomes = outcomes_of(rows, family)
    if outcomes.weight < 1e-100:
        raise ClusterGLMError("The weights are too small to compute with. Scale them up.")
    family.check_response(name, min(outcomes.ends, default=1), max(outcomes.ends, default=1))
    if family.is_signed and family.link.name in ("log", "sqrt", "1/mu^2") and outcomes.mean <= 0:
        raise ClusterGLMError(
            f"The {family.link.name} link needs positive means, and the mean of {name} is "
            f'{outcomes.mean:g}. Use link="identity".'
        )
    return outcomes
