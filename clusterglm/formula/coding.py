"""The codings that a formula can ask for, in patsy's words or R's."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy

from clusterglm.data.matching import place_of, places_of
from clusterglm.design.coding import Coding, treatment
from clusterglm.errors import ClusterGLMError

MAX_LEVELS_WITH_MATRIX = 5_000


@dataclass(frozen=True)
class CountedContrast:
    """R's contr.* functions, whose first argument is the number of levels, or the levels."""

    n: Any = None

    def check(self, name: str, levels: Sequence[Any], declared: Sequence[Any]) -> Sequence[Any]:
        """The levels that were counted: those with rows, or else all that were declared."""
        count = len(self.n) if np.ndim(self.n) else self.n
        if count not in (None, len(levels), len(declared)):
            raise ClusterGLMError(
                f"The contrast in {name} is for {count!r} levels, but there are {len(levels)}. Its "
                "first argument counts them; for a reference level, write Treatment(level)."
            )
        return levels if count == len(levels) else declared

    def in_patsy(self, name: str, counted: Sequence[Any]) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class ContrTreatment(CountedContrast):
    base: int = 1

    def in_patsy(self, name: str, counted: Sequence[Any]) -> Any:
        if self.base not in range(1, len(counted) + 1):
            raise ClusterGLMError(
                f"base= in {name} is a position, from 1 to {len(counted)}. To name the reference "
                "level, write Treatment(level)."
            )
        return patsy.Treatment(counted[int(self.base) - 1])


@dataclass(frozen=True)
class ContrPoly(CountedContrast):
    scores: Any = None

    def in_patsy(self, name: str, counted: Sequence[Any]) -> Any:
        return patsy.Poly(self.scores)


class ContrSum(CountedContrast):
    def in_patsy(self, name: str, counted: Sequence[Any]) -> Any:
        return patsy.Sum()


class ContrHelmert(CountedContrast):
    def in_patsy(self, name: str, counted: Sequence[Any]) -> Any:
        return patsy.Helmert()


def codings(
    name: str, levels: Sequence[Any], contrast: Any, declared: Sequence[Any]
) -> tuple[Coding, Coding]:
    """As `treatment`, for anything that patsy's C() accepts as a contrast."""
    if isinstance(contrast, type):
        contrast = contrast()
    if contrast is None or len(levels) < 2:
        return treatment(levels, 0)
    if isinstance(contrast, CountedContrast):
        contrast = contrast.in_patsy(name, contrast.check(name, levels, declared))
    if isinstance(contrast, patsy.Sum) and isinstance(contrast.omit, str):
        contrast = patsy.Sum(levels[place_of(name, levels, contrast.omit)])
    if isinstance(contrast, patsy.Treatment):
        return treatment(levels, _reference(name, list(levels), contrast.reference, declared))
    if len(levels) > MAX_LEVELS_WITH_MATRIX:
        raise ClusterGLMError(
            f"{name} has {len(levels):,} levels, and codings other than Treatment are limited to "
            f"{MAX_LEVELS_WITH_MATRIX:,}. Use the default; contrasts do not depend on the coding."
        )
    try:
        if hasattr(contrast, "code_with_intercept"):
            both = [
                contrast.code_without_intercept(list(levels)),
                contrast.code_with_intercept(list(levels)),
            ]
        elif isinstance(contrast, patsy.ContrastMatrix):
            both = [contrast] * 2
        else:
            matrix = np.asarray(contrast, dtype=float).reshape(len(contrast), -1)
            both = [
                patsy.ContrastMatrix(matrix, [f"[custom{j}]" for j in range(matrix.shape[1])])
            ] * 2
    except (patsy.PatsyError, TypeError, ValueError) as error:
        raise ClusterGLMError(
            f"The contrast in {name} cannot be used ({error}). Give Treatment, Sum, Poly, Helmert, "
            "Diff or a matrix, and write levels as levels=[...]."
        ) from error
    if len(both[0].matrix) != len(levels):
        raise ClusterGLMError(
            f"The contrast in {name} needs one row for each of the {len(levels)} levels with data."
        )
    reduced, full = (
        Coding(levels, None, np.asarray(c.matrix, float), c.column_suffixes) for c in both
    )
    return reduced, full


def _reference(name: str, levels: list[Any], reference: Any, declared: Sequence[Any]) -> int:
    if reference is None:
        return 0
    is_level = isinstance(reference, Hashable) and places_of([reference], declared) != [-1]
    if is_level and places_of([reference], levels) == [-1]:
        raise ClusterGLMError(
            f"The reference level of {name}, {reference!r}, has no rows. Choose another."
        )
    if not is_level and isinstance(reference, int) and -len(levels) <= reference < len(levels):
        return reference % len(levels)  # patsy also takes a position
    return place_of(name, levels, reference)
