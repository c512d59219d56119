"""The state of a fit that every estimate, prediction and contrast is a linear function of."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from clusterglm.design.centring import movable
from clusterglm.design.columns import Columns
from clusterglm.design.layout import Layout
from clusterglm.solver.cone import Cone, product
from clusterglm.solver.sparse_storage import sparse_from_dict, sparse_to_dict


@dataclass(frozen=True)
class Coefficients:
    """The finite fit, and which functions of it mean something.

    `values` belong to the layout's shifted columns. Under separation they fit the remaining rows.
    """

    layout: Layout
    values: np.ndarray
    aliased: np.ndarray
    unshift: sparse.csr_array | None = None  # takes `values` to the coefficients as written
    null_space: sparse.csr_array | None = None  # what aliasing leaves undetermined
    cone: Cone | None = None  # where separation sends the coefficients

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(~self.aliased))

    def estimable(self, functions: sparse.csr_array) -> np.ndarray:
        """Which functions have the same value whichever aliased columns are dropped."""
        if self.null_space is None:
            return np.ones(functions.shape[0], dtype=bool)
        return (abs(product(functions, self.null_space)) > 1e-6).sum(axis=1) == 0

    def limits(self, functions: sparse.csr_array) -> np.ndarray:
        """0 for each function that separation leaves finite, otherwise ±inf or NaN."""
        return self.cone.limits(functions) if self.cone else np.zeros(functions.shape[0])

    @functools.cached_property
    def own_limits(self) -> np.ndarray:
        """The same for the coefficients of the formula's own columns."""
        return self.limits(self.as_written()) if self.cone else np.zeros(len(self.values))

    def reported(self) -> tuple[np.ndarray, np.ndarray]:
        """Those coefficients, at their limits or NaN if aliased, and which are at a limit."""
        values = self.values if self.unshift is None else self.unshift @ self.values
        separated = self.own_limits != 0
        values = np.where(separated, self.own_limits, values)
        return np.where(self.aliased, np.nan, values), separated

    def as_written(self) -> sparse.csr_array:
        """The functions that give the coefficients of the formula's own columns."""
        return (
            sparse.eye_array(len(self.values), format="csr")
            if self.unshift is None
            else self.unshift
        )

    def to_dict(self) -> dict[str, Any]:
        cone = self.cone and [
            sparse_to_dict(self.cone.basis),
            sparse_to_dict(self.cone.constraints),
        ]
        return {
            "shifts": list(self.layout.shifts.items()),
            "values": self.values,
            "aliased": np.flatnonzero(self.aliased),
            "null_space": sparse_to_dict(self.null_space),
            "cone": cone,
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any], design: Columns) -> Coefficients:
        shifts, unshift = movable(design, dict(content["shifts"]))
        return cls(
            Layout(design, shifts),
            np.reshape(content["values"], design.width),
            np.isin(np.arange(design.width), content["aliased"]),
            unshift,
            sparse_from_dict(content["null_space"]),
            content["cone"] and Cone(*map(sparse_from_dict, content["cone"])),
        )
