"""What two crossed factors add to a covariance beyond each level's own variance.

It is computed only for the functions that are asked about, and one that involves no level costs
nothing. In the terms of `crossing.py`, with O the own part of D⁻¹, it is D⁻¹ − O. In a sandwich
with meat M it is D⁻¹MD⁻¹ − OMO.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from clusterglm.data.rows import ENTRIES_AT_ONCE
from clusterglm.design.sums import MAX_DENSE_COLUMNS
from clusterglm.errors import warn
from clusterglm.solver.crossing import Crossing
from clusterglm.solver.sparse_storage import sparse_from_dict, sparse_to_dict


@dataclass(frozen=True)
class SharedPart:
    crossing: Crossing
    # These take the levels to the functions, in turn. Their product could be far less sparse.
    maps: tuple[sparse.csr_array, ...]
    meat_root: sparse.csr_array | None = None  # Q, with M = QQ'

    def of(self, functions: sparse.csr_array) -> SharedPart:
        return replace(self, maps=(*self.maps, functions))

    def around(self, meat_root: sparse.csr_array) -> SharedPart:
        """The sandwich's part. `meat_root` has a row for each function."""
        return replace(self, meat_root=sparse.csr_array(self._backward(meat_root)))

    def variances(self) -> np.ndarray:
        total = np.zeros(self.maps[-1].shape[0])
        for left, right in self._factors():
            total += np.einsum("ij,ij->i", left, right)
        return total

    def rough_variances(self) -> np.ndarray:
        """As if the levels were independent: enough to tell a variance from rounding."""
        result = self.crossing.reciprocals[:, 0]
        for each in self.maps:
            result = each.power(2) @ result
        return result

    def matrix(self) -> np.ndarray:
        total = np.zeros((self.maps[-1].shape[0],) * 2)
        for left, right in self._factors():
            total += left @ right.T
        return (total + total.T) / 2

    def times(self, columns: np.ndarray) -> np.ndarray:
        crossing, right = self.crossing, self._backward(columns)
        shared = crossing.shared(right)
        if self.meat_root is not None:
            own = crossing.own(self._meat_times(shared))
            shared = own + crossing.shared(self._meat_times(shared + crossing.own(right)))
        return self._forward(shared)

    def root(self) -> np.ndarray:
        """W, with WW' this part of the usual covariance."""
        return np.hstack([self._forward(some) for some in self.crossing.shared_root(self._step)])

    def _factors(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Pairs L, R whose LR' add up to this part, once the sum is made symmetric."""
        crossing, is_involved = self.crossing, self.rough_variances() != 0
        involved = np.flatnonzero(is_involved)
        if len(involved) <= crossing.few:
            for start in range(0, len(involved), self._step):
                units = np.arange(len(is_involved))[:, None] == involved[start : start + self._step]
                yield 1.0 * units, self.times(1.0 * units)
        elif crossing.can_be_inverted:
            for root in crossing.shared_root(self._step):
                left = right = self._forward(root)
                if self.meat_root is not None:
                    pushed = self._meat_times(root)
                    right = self._forward(2 * crossing.own(pushed) + crossing.shared(pushed))
                yield left, right
        else:
            warn(
                f"Two crossed factors have over {MAX_DENSE_COLUMNS:,} levels each, so standard "
                f"errors and leverages that involve them are NaN for more than {crossing.few} "
                "estimates at once. Choose other terms with tidy(terms=), or some levels with at=."
            )
            yield (np.where(is_involved, np.nan, 0)[:, None],) * 2

    @property
    def _step(self) -> int:
        return ENTRIES_AT_ONCE // max(max(each.shape) for each in self.maps) + 1

    def _forward(self, columns: np.ndarray) -> np.ndarray:
        for each in self.maps:
            columns = each @ columns
        return columns

    def _backward(self, columns: Any) -> Any:
        for each in reversed(self.maps):
            columns = each.T @ columns
        return columns

    def _meat_times(self, columns: np.ndarray) -> np.ndarray:
        assert self.meat_root is not None
        return self.meat_root @ (self.meat_root.T @ columns)

    def to_dict(self) -> dict[str, Any]:
        return {
            "crossing": self.crossing.to_dict(),
            "maps": list(map(sparse_to_dict, self.maps)),
            "meat_root": sparse_to_dict(self.meat_root),
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> SharedPart:
        maps = tuple(map(sparse_from_dict, content["maps"]))
        return cls(
            Crossing.from_dict(content["crossing"]), maps, sparse_from_dict(content["meat_root"])
        )
