"""A mixed model's solution without the sums of its small levels, for saving.

A level's row of [Z X]'W[Z X] holds its covariates. If the small levels all belong to the absorbed
factor, they are eliminated into the Schur complement, which leaves the covariance of every other
coefficient as it was. Otherwise all the sums go, and only the fixed effects keep a covariance.
Either way, the totals over levels that Satterthwaite's degrees of freedom need are saved instead.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clusterglm.solver.mixed.fitting import MixedSolution
from clusterglm.solver.mixed.identifiability import Direction
from clusterglm.solver.mixed.penalised import Penalised
from clusterglm.solver.mixed.satterthwaite import Satterthwaite
from clusterglm.solver.mixed.structure import BlockSums, by_level
from clusterglm.solver.redaction import rotate_root

# Effects of the factors that are not absorbed. The saved totals are dense in these.
MAX_UNABSORBED_EFFECTS = 300


class Withheld(NamedTuple):
    mask: np.ndarray  # of the solver's coefficients that have no covariance
    # `SavedSatterthwaite.summarize` for a linear model and for a working one, if df are needed.
    linear_totals: dict[str, Any] | None
    working_totals: dict[str, Any] | None
    # What the data do not determine, which was found from the complete sums.
    null_directions: Sequence[Direction] = ()
    null_space: Any = None  # from `sparse_to_dict`


def withhold_sums(
    solution: MixedSolution, mask: np.ndarray, is_linear: bool, needs_df: bool
) -> tuple[MixedSolution, Withheld]:
    """`mask` marks the coefficients of small levels. The result may have to mark more."""
    factor, effect_count = solution.factor, solution.factor.variances.count
    mask = mask.copy()
    if mask[factor.first :].any() or factor.second > MAX_UNABSORBED_EFFECTS:
        mask[:effect_count] = True
    summarize = functools.partial(SavedSatterthwaite.summarize, solution, mask)
    withheld = Withheld(
        mask,
        summarize(is_linear=True) if needs_df and is_linear else None,
        summarize(is_linear=False) if needs_df else None,
    )
    fixed_root = solution.fixed_root
    if mask[effect_count:].any():
        fixed_root = rotate_root(fixed_root * ~mask[effect_count:, None])
    reduced = Penalised(_remove_sums(factor, mask), factor.variances, factor.theta)
    return replace(solution, factor=reduced, fixed_root=fixed_root), withheld


def _remove_sums(factor: Penalised, mask: np.ndarray) -> BlockSums:
    local, cross, rest = factor.sums
    if mask[: factor.variances.count].all():
        return BlockSums(0 * local, sparse.csr_array(cross.shape), np.eye(len(rest)))
    is_small = mask[: factor.first].reshape(len(local), -1).any(axis=1)[:, None, None]
    half = by_level(factor.local_root.swapaxes(1, 2) * is_small, cross)
    kept_cross = by_level(np.eye(local.shape[1]) * ~is_small, cross)
    if sparse.issparse(kept_cross):
        kept_cross.eliminate_zeros()
    return BlockSums(local * ~is_small, kept_cross, np.asarray(rest - half.T @ half))


class SavedSatterthwaite(Satterthwaite):
    """The same degrees of freedom, for the functions that involve no withheld coefficient."""

    def __init__(
        self, solution: MixedSolution, with_effects: bool, is_linear: bool, withheld: Withheld
    ) -> None:
        super().__init__(solution, with_effects, is_linear)
        self._withheld = withheld

    @staticmethod
    def summarize(solution: MixedSolution, mask: np.ndarray, is_linear: bool) -> dict[str, Any]:
        """Return the parts of the calculation that are totals over all levels."""
        effect_count = solution.factor.variances.count
        has_effects = not mask[:effect_count].all()
        live = Satterthwaite(solution, has_effects, is_linear)
        cores = live._cores
        if not has_effects:  # the saved factor's root is the identity
            root = live._root[effect_count:] * ~mask[effect_count:, None]
            cores = [root @ core @ root.T for core in cores]
        return {
            "theta": live._factor.theta,
            "rest": _remove_sums(live._factor, mask).rest if has_effects else None,
            "hessian": live._solution.hessian,
            "cores": cores,
        }

    def with_effects(self) -> Satterthwaite:
        return SavedSatterthwaite(self._given, True, self._is_linear, self._withheld)

    @property
    def _totals(self) -> dict[str, Any]:
        totals = self._withheld.linear_totals if self._is_linear else self._withheld.working_totals
        assert totals is not None
        return totals

    @functools.cached_property
    def _solution(self) -> MixedSolution:
        given, totals = self._given.factor, self._totals
        sums = given.sums if totals["rest"] is None else given.sums._replace(rest=totals["rest"])
        factor = Penalised(sums, given.variances, totals["theta"])
        return replace(self._given, factor=factor, hessian=totals["hessian"])

    @functools.cached_property
    def _off_zero(self) -> Callable[[sparse.csr_array, np.ndarray], np.ndarray]:
        return SavedSatterthwaite(self._given, True, False, self._withheld)._matching_moments

    @functools.cached_property
    def _cores(self) -> list[np.ndarray]:
        """The fixed effects come last, so the saved cores are cut or padded at the start."""
        width = self._root.shape[1]
        padded = (np.pad(x, (max(width - len(x), 0), 0)) for x in self._totals["cores"])
        return [core[len(core) - width :, len(core) - width :] for core in padded]
