"""How a lasso was made, so that `cross_validate` can make it again without each fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterglm.data import Data
from clusterglm.families import Family
from clusterglm.formula import Factor, Formula
from clusterglm.groups import Groups
from clusterglm.models.prediction import spread_over
from clusterglm.penalized.preparation import FOLDS, without_columns


@dataclass(frozen=True)
class LassoProcedure:
    """`fit` is `lasso` or `pretrained_lasso`, with all options but the event and the weights."""

    fit: Callable[..., Any]
    formula: Formula
    family: Family
    is_weighted: bool
    columns: tuple[str, ...]  # of the groups and folds
    groups: Any = None

    def with_groups(self, column: str) -> LassoProcedure:
        return replace(self, groups=column)

    def formula_without(self, column: str | None) -> Formula:
        return without_columns(self.formula, {column})

    def held_out(
        self, formula: Formula, train: Data, test: Data, counts: np.ndarray | None, **options: Any
    ) -> np.ndarray:
        if isinstance(self.groups, Groups):
            options["groups"] = self.groups.relearned(train, counts)
        elif self.groups is not None:
            options["groups"] = self.groups
        fit = self.fit(formula, train, family=self.family, **options)
        # A row with a level that training lacked is left out, rather than refused.
        factors = [
            v for key, v in fit.recipe.variables.items() if isinstance(v, Factor) and key != FOLDS
        ]
        seen = np.ones(len(test), dtype=bool)
        for factor in factors:
            seen &= factor.encode(test, strict=False) >= 0
        return spread_over(seen, fit.predict(test.take(seen)).to_numpy())
