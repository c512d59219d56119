"""Formulas and learned groups as scikit-learn estimators, for pipelines and searches.

`X` is a data frame. The columns of a plain array are called x0, x1 and so on.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from clusterglm import groups
from clusterglm.data import as_data
from clusterglm.data.sources import hide_caller_scope
from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.groups.choosing import SEARCHES
from clusterglm.models import Fit, glm

__all__ = ["FormulaClassifier", "FormulaRegressor", "GroupTransformer"]

_TARGET = "y.given"


class _OnFrames(BaseEstimator):
    formula: str

    def _frame(self, X: Any, learning: bool) -> pd.DataFrame:
        """New rows are matched by name, so a frame may have other columns, in any order.

        If either the training rows or the new rows have no names, they are matched by position.
        """
        if not learning:
            check_is_fitted(self)
        if hasattr(X, "columns"):
            if learning:
                validate_data(self, X, skip_check_array=True)
            frame = as_data(X).to_frame()
            has_names = any(isinstance(name, str) for name in frame.columns)
            if has_names and (learning or self._was_named or "x0" in frame.columns):
                return frame
        values = validate_data(self, X, reset=learning, ensure_min_samples=1 + learning)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(values, index, self._names_in)

    @property
    def _was_named(self) -> bool:
        return hasattr(self, "feature_names_in_")

    @property
    def _names_in(self) -> list[str]:
        if self._was_named:
            return list(self.feature_names_in_)
        return [f"x{j}" for j in range(self.n_features_in_)]

    def _right_side(self) -> str:
        left, tilde, right = str(self.formula).partition("~")
        if tilde and left.strip():
            raise ClusterGLMError(
                f"The response is fit()'s y, so the formula has no left side. Write '~{right}'."
            )
        return f"~ {right if tilde else left}"


class _FormulaModel(_OnFrames):
    fit_: Fit

    def _fit(self, X: Any, y: np.ndarray, weights: Any, family: Any, **options: Any) -> Self:
        frame = self._frame(X, learning=True)
        weights = None if weights is None else column_or_1d(weights, dtype=float)
        check_consistent_length(frame, y, weights)
        if weights is not None and not weights.any():
            raise ClusterGLMError("Every sample_weight is zero. Give some rows a positive one.")
        data = frame.assign(**{_TARGET: y})
        formula = f"{_TARGET} {self._right_side()}"
        with hide_caller_scope():
            self.fit_ = glm(formula, data, family, weights=weights, **options)
        return self

    def _predict(self, X: Any, scale: str = "response") -> np.ndarray:
        frame = self._frame(X, learning=False)
        return self.fit_.predict(frame, scale).to_numpy(copy=True)


class FormulaRegressor(RegressorMixin, _FormulaModel):
    """`cg.glm` with a one-sided formula. ``fit_`` is the `Fit`, with its tables and contrasts.

    Parameters
    ----------
    formula : str
        Such as ``"~ log(income) + kmeans(a, b, k=3)"``. Groups are learned by each ``fit``.
    family, link, power
        As for `glm`.

    Examples
    --------
    >>> model = FormulaRegressor("~ x").fit(pd.DataFrame({"x": [1, 2, 3]}), [2, 4, 7])
    >>> model.predict(pd.DataFrame({"x": [4]})).round(2).tolist()
    [9.33]
    """

    def __init__(
        self,
        formula: str = "~ .",
        family: Any = "gaussian",
        *,
        link: str | None = None,
        power: float | None = None,
    ) -> None:
        self.formula, self.family, self.link, self.power = formula, family, link, power

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y")
        return self._fit(X, y, sample_weight, self.family, link=self.link, power=self.power)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's mean; NaN where a variable is missing."""
        return self._predict(X)


class FormulaClassifier(ClassifierMixin, _FormulaModel):
    """A binomial `cg.glm` for two classes, of which the second in ``classes_`` is the event.

    For more, wrap it in scikit-learn's ``OneVsRestClassifier``.

    Parameters
    ----------
    formula : str
        One-sided, as for `FormulaRegressor`.
    link, method
        As for `glm`. ``method="firth"`` keeps predictions finite when classes separate.

    Examples
    --------
    >>> rows = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6]})
    >>> model = FormulaClassifier("~ x").fit(rows, ["no", "no", "yes", "no", "yes", "yes"])
    >>> model.predict(pd.DataFrame({"x": [0, 9]})).tolist()
    ['no', 'yes']
    """

    def __init__(self, formula: str = "~ .", *, link: str = "logit", method: str = "ml") -> None:
        self.formula, self.link, self.method = formula, link, method

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = column_or_1d(y, warn=True)
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        self.classes_, events = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ClusterGLMError(
                f"Only binary classification is supported, and y has {len(self.classes_)} "
                "class(es). For more than two, wrap this in sklearn.multiclass.OneVsRestClassifier."
            )
        return self._fit(X, events, sample_weight, "binomial", link=self.link, method=self.method)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows × classes; NaN where a variable is missing."""
        chance = self._predict(X)
        return np.column_stack([1 - chance, chance])

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class."""
        chance = self._predict(X)
        if unknown := np.isnan(chance).sum():
            raise ClusterGLMError(
                f"{unknown:,} row(s) have no predicted class: a variable is missing, or the fit "
                "does not determine them. Fill the gaps, or use predict_proba, which gives them "
                "NaN."
            )
        return self.classes_[(chance > 0.5).astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class GroupTransformer(TransformerMixin, _OnFrames):
    """Learn clusters, and hand them to the next step of a pipeline. ``groups_`` holds them.

    Parameters
    ----------
    formula, k
        As for `kmeans`.
    method : {"kmeans", "kmedians", "hclust", "mixture", "spectral"}
    output : {"indicators", "column"}
        A 0/1 column for each cluster, all 0 for a row without one; or the frame with a
        categorical column ``cluster`` added, for a formula in the next step.
    options : dict, optional
        For the method, such as ``{"missing": "partial"}``.

    Examples
    --------
    >>> GroupTransformer("~ x", k=2).fit_transform(pd.DataFrame({"x": [1, 2, 9]})).tolist()
    [[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]]
    """

    def __init__(
        self,
        formula: str = "~ .",
        k: int = 3,
        method: str = "kmeans",
        *,
        output: str = "indicators",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.k, self.method = formula, k, method
        self.output, self.options = output, options

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        one_of("output", self.output, ("indicators", "column"))
        learn, frame = (
            getattr(groups, one_of("method", self.method, SEARCHES)),
            self._frame(X, True),
        )
        weights = {} if sample_weight is None else {"row_weights": column_or_1d(sample_weight)}
        options = {**(self.options or {}), **weights}
        with hide_caller_scope():
            self.groups_ = learn(self._right_side(), frame, self.k, **options)
        self._columns = [name for name in frame.columns if name != "cluster"]
        return self

    def transform(self, X: Any) -> Any:
        frame = self._frame(X, learning=False)
        labels = self.groups_.assign(frame)
        if self.output == "column":
            return frame[self._columns].assign(cluster=labels.array)
        return 1.0 * (labels.cat.codes.to_numpy()[:, None] == np.arange(len(self.groups_.levels)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        names = self._names_in if input_features is None else list(input_features)
        # scikit-learn's checks match the start of these messages.
        if self._was_named and names != self._names_in:
            raise ClusterGLMError("input_features is not equal to feature_names_in_. Leave it out.")
        if len(names) != self.n_features_in_:
            raise ClusterGLMError(
                "input_features should have length equal to number of features "
                f"({self.n_features_in_}); got {len(names)}."
            )
        if self.output == "column":
            passed_names = self._columns if self._was_named else names
            return np.array([*passed_names, "cluster"], dtype=object)
        return np.array([f"cluster_{level}" for level in self.groups_.levels], dtype=object)
