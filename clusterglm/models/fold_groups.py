"""Named groups that saw the response of the rows to validate: each fold learns them again."""

from collections.abc import Mapping

import numpy as np

from clusterglm.data import Data
from clusterglm.errors import ClusterGLMError, listing
from clusterglm.families import Family
from clusterglm.formula import Recipe
from clusterglm.groups import Groups
from clusterglm.models.folds import Units
from clusterglm.models.response_leakage import detect_response_leakage


def select_leaked_groups(
    named: Mapping[str, Groups], data: Data, outcome: Recipe, family: Family
) -> dict[str, Groups]:
    """Return those of the `named` groups that each fold must learn again."""
    leaked = {
        name: groups
        for name, groups in named.items()
        if detect_response_leakage(groups, data, outcome, family)
    }
    for name, groups in leaked.items():
        if groups._learner is None:
            raise ClusterGLMError(
                f"{name} was learned from the response of these rows, so it has seen every "
                "held-out fold, and it does not record how to learn it again. Write tree(...) in "
                "the formula, or name the result of a new call of cg.tree or cg.knn."
            )
        if absent := [column for column in groups._learner.columns if column not in data]:
            raise ClusterGLMError(
                f"{name} was learned from the response of these rows, so each fold must learn it "
                f"again, and that needs {listing(absent)}, which the data lack. Add them as "
                "columns, or learn the groups from this table."
            )
    return leaked


def list_learner_columns(leaked: Mapping[str, Groups]) -> list[str]:
    """Return the columns of their responses, offsets and weights."""
    return [name for each in leaked.values() if each._learner for name in each._learner.columns]


def attach_fold_labels(
    leaked: Mapping[str, Groups], units: Units, counts: np.ndarray | None, train: Data, test: Data
) -> None:
    """Learn the groups from `train`, and attach their labels to both tables under their names.

    A formula reads a column in preference to the caller's variable of the same name.
    """
    split_counts = counts if units.weights_column else None
    for name, groups in leaked.items():
        assert groups._learner is not None
        inputs = groups._rule.inputs
        relearned = groups._learner.relearn(inputs, train, split_counts, units.response_column)
        for data in (train, test):
            data.attach(name, relearned._series(relearned.codes(data), data.index).array)
