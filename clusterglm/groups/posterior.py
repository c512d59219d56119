"""The boundaries of a mixture: each row goes to its most probable component.

Within a component the numbers are Gaussian, and each categorical input is independent of all
else. A missing input drops out of the likelihood, so incomplete rows are scored exactly.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from clusterglm.groups.boundaries import first_smallest, pieces

# An answer that a component never gave must not rule out every component.
LEAST_CHANCE = 1e-10


class Evidence(NamedTuple):
    """Points as a mixture reads them, with a column for each row.

    `gaps` gathers the rows that lack equally many numbers: those rows, and rows × their places.
    """

    numbers: np.ndarray
    answers: np.ndarray  # 1 where a level was given
    gaps: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, points: np.ndarray, is_answer: np.ndarray | None) -> Self:
        is_answer = np.zeros(points.shape[1], bool) if is_answer is None else is_answer
        numbers = np.ascontiguousarray(points.T[~is_answer])
        lacking, gaps = np.isnan(numbers).sum(axis=0), []
        for count in np.flatnonzero(np.bincount(lacking)[1:]) + 1:
            rows = np.flatnonzero(lacking == count)
            gaps.append((rows, np.nonzero(np.isnan(numbers.T[rows]))[1].reshape(-1, count)))
        return cls(numbers, 1.0 * (points.T[is_answer] > 0), gaps)


class Completion(NamedTuple):
    """Each component's view of some rows. Every array has the components first."""

    log_joint: np.ndarray  # log(share × density) of what is known, without the 2π
    deviations: np.ndarray  # from the means, with each gap at its conditional mean
    spreads: list[np.ndarray]  # the gaps' conditional covariances, as `Evidence.gaps` gathers them


@dataclass(frozen=True, eq=False)
class Posterior:
    """`chances` are components × levels, for the coordinates that `is_answer` marks."""

    shares: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    chances: np.ndarray | None = None
    is_answer: np.ndarray | None = None

    def complete(self, blocks: Iterable[Evidence]) -> Iterator[Completion]:
        """With K = Σ⁻¹, the missing deviations have covariance C = K_mm⁻¹ and mean −C K_mo d_o.

        Once they are filled in, d'K d is the known part's quadratic form, and |Σ_oo| = |Σ| / |C|.
        """
        roots = np.linalg.cholesky(self.covariances)
        whiteners = np.linalg.inv(roots)
        precisions = whiteners.swapaxes(1, 2) @ whiteners
        peaks = np.log(self.shares) - np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        for rows in blocks:
            deviations, spreads = rows.numbers - self.means[:, :, None], []
            table = np.repeat(peaks[:, None], deviations.shape[2], axis=1)
            if rows.gaps:
                deviations = np.nan_to_num(deviations)
                pulls = precisions @ deviations
            for some, places in rows.gaps:
                spreads.append(np.linalg.inv(precisions[:, places[:, :, None], places[:, None, :]]))
                cells = np.s_[:, places, some[:, None]]
                deviations[cells] = -np.einsum("krij,krj->kri", spreads[-1], pulls[cells])
                table[:, some] += np.linalg.slogdet(spreads[-1])[1] / 2
            whitened = whiteners @ deviations
            table -= np.einsum("kjr,kjr->kr", whitened, whitened) / 2
            if self.chances is not None:
                table += np.log(np.maximum(self.chances, LEAST_CHANCE)) @ rows.answers
            yield Completion(table, deviations, spreads)

    def scores(self, points: np.ndarray) -> np.ndarray:
        """Components × rows: log(share × density)."""
        blocks = (Evidence.of(x, self.is_answer) for x in in_blocks(points, *self.means.shape))
        return np.hstack([each.log_joint for each in self.complete(blocks)])

    def codes(self, points: np.ndarray) -> np.ndarray:
        return first_smallest(-self.scores(points))


def in_blocks(rows: np.ndarray, k: int, numbers: int) -> list[np.ndarray]:
    """Few enough rows at a time for all components' deviations to stay in the cache."""
    return pieces(rows, min(8 * k * max(numbers, 1), 2_000))
