"""The variances and covariances that the design leaves undetermined, and the sums that it fixes."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from clusterglm.models.mixed.effects import PlacedTerm, RandomPart

_MAX_SUMS = 6


class Entry(NamedTuple):
    """One entry in the lower triangle of a term's covariance."""

    term: PlacedTerm
    row: int
    column: int

    @property
    def label(self) -> str:
        names, group = self.term.effects.names, self.term.group.title
        if self.row == self.column:
            return f"var({names[self.row]} | {group})"
        return f"cov({names[self.column]}, {names[self.row]} | {group})"

    def read(self, factor_covariances: list[np.ndarray]) -> float:
        """Its value, given a matrix in the solver's units for each factor."""
        picks = self.term.picks
        return picks[self.row] @ factor_covariances[self.term.grouping] @ picks[self.column]


@dataclass(frozen=True)
class ConfoundedVariances:
    entries: list[Entry]
    combinations: np.ndarray  # each row weights the entries in a sum that the data determine
    totals: np.ndarray  # the estimates of those sums

    @classmethod
    def from_random_part(cls, random: RandomPart) -> Self:
        if not random.null_directions:
            return cls([], np.zeros((0, 0)), np.zeros(0))
        entries = [
            Entry(term, row, column)
            for term in random.terms
            for row in range(term.effects.width)
            for column in range(row + 1)
        ]
        entries.sort(key=lambda entry: entry.row != entry.column)
        units = np.array([_compute_unit(random, entry) for entry in entries])
        changes = np.array([[x.read(each) for x in entries] for each in random.null_directions])
        changes = linalg.orth((changes / units).T, 1e-12).T
        is_confounded = np.abs(changes).max(axis=0) > 1e-6
        entries = [entries[index] for index in np.flatnonzero(is_confounded)]
        combinations = _find_complement(changes[:, is_confounded]) / units[is_confounded]
        leading = combinations[np.arange(len(combinations)), (combinations != 0).argmax(axis=1)]
        combinations /= leading[:, None]
        values = [random.covariance(x.term)[x.row, x.column] for x in entries]
        return cls(entries, combinations, combinations @ values)

    def get_mask(self, term: PlacedTerm) -> np.ndarray:
        """Which entries of the term's covariance are undetermined."""
        mask = np.zeros((term.effects.width, term.effects.width), bool)
        for entry in self.entries:
            if entry.term.index_in_formula == term.index_in_formula:
                mask[entry.row, entry.column] = mask[entry.column, entry.row] = True
        return mask

    def format_sums(self) -> str:
        """Such as "var(Intercept | school) + var(Intercept | class) = 2.5"."""
        sums = []
        for weights, total in zip(self.combinations, self.totals, strict=True):
            pairs = zip(weights, self.entries, strict=True)
            text = " ".join(_format_addend(weight, entry) for weight, entry in pairs if weight)
            sums.append(f"{text.removeprefix('+ ')} = {total:.4g}")
        if len(sums) > _MAX_SUMS:
            sums[_MAX_SUMS:] = [f"and {len(sums) - _MAX_SUMS} more"]
        return "; ".join(sums)


def _format_addend(weight: float, entry: Entry) -> str:
    sign, size = "+" if weight > 0 else "−", f"{abs(weight):.4g}"
    return f"{sign} {entry.label}" if size == "1" else f"{sign} {size} × {entry.label}"


def _compute_unit(random: RandomPart, entry: Entry) -> float:
    """The size of an entry when each θ is 1, so that entries compare in any units."""
    sd = np.linalg.norm(random.root(entry.term, random.variances.start), axis=1)
    return sd[entry.row] * sd[entry.column]


def _find_complement(rows: np.ndarray) -> np.ndarray:
    """A basis of the vectors that are orthogonal to `rows`, in reduced row echelon form."""
    basis, pivots = linalg.null_space(rows, 1e-6).T, list[int]()
    if not len(basis):
        return basis
    for column in range(basis.shape[1]):
        if np.linalg.matrix_rank(basis[:, [*pivots, column]], 1e-6) > len(pivots):
            pivots.append(column)
    reduced = np.linalg.solve(basis[:, pivots], basis)
    return np.where(np.abs(reduced) > 1e-6, reduced, 0)
