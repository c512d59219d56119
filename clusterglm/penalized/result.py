"""`Lasso`: a path, its cross-validation, and the model at the chosen lambda."""

import functools
import os
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
lazy from matplotlib.axes import Axes

from clusterglm import storage
from clusterglm.checks.data import redact_empty_levels
from clusterglm.data import Data
from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.families import family_named
from clusterglm.families.measures import measures_of
from clusterglm.formula import Recipe
from clusterglm.groups import Groups
from clusterglm.inference.outcomes import outcomes_of
from clusterglm.penalized import plots
from clusterglm.penalized.crossval import LEAKAGE_NOTE, Curve
from clusterglm.penalized.features import FeatureRows, column_names
from clusterglm.penalized.losses import Measure
from clusterglm.penalized.paths import Path
from clusterglm.penalized.procedure import LassoProcedure
from clusterglm.penalized.scoring import (
    heading,
    predictions,
    rows_to_assess,
    rows_to_predict,
)
from clusterglm.report import Report, Table
from clusterglm.report.numbers import number

RULES = ("min", "1se")


@dataclass(frozen=True, eq=False, repr=False)
class Lasso:
    """A cross-validated lasso or elastic net, as `lasso` returns it. Printing it gives a summary.

    Attributes
    ----------
    recipe : Recipe
        The formula as it was learned. ``recipe.columns`` are those that `predict` needs.
    procedure
        How `cross_validate` fits it again; None once it is loaded from a file.

    Examples
    --------
    >>> fit = cg.lasso("y ~ a + b", {"y": [1, 3, 2, 5, 4, 7], "a": range(6), "b": [0, 1] * 3},
    ...                folds=3, lambdas=[1, 0.1])
    >>> fit.lambda_min, fit.support
    (0.1, ['a', 'b'])
    """

    recipe: Recipe
    _l1_ratio: float
    _path: Path
    _curve: Curve
    _position: int
    _description: str
    _notes: list[str]
    _training: FeatureRows | Data | None
    procedure: LassoProcedure | None = None

    @property
    def lambdas(self) -> ndarray:
        """The lambdas of the path, from the largest down."""
        return self._path.lambdas.copy()

    @property
    def lambda_min(self) -> float:
        """The lambda with the best cross-validated measure."""
        return float(self._path.lambdas[self._curve.position("min")])

    @property
    def lambda_1se(self) -> float:
        """The largest lambda whose measure is within one standard error of the best."""
        return float(self._path.lambdas[self._curve.position("1se")])

    @property
    def coef(self) -> pd.Series:
        """The coefficients at the chosen lambda, zeros included, in the data's own units."""
        return pd.Series(self._path.at(self._position), column_names(self.recipe), name="estimate")

    @property
    def support(self) -> list[str]:
        """The features whose coefficients at the chosen lambda are not zero."""
        features = self.coef.iloc[1:]
        return features.index[features != 0].tolist()

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients with a row for each lambda."""
        rows = [self._path.at(position) for position in range(len(self._path.lambdas))]
        index = pd.Index(self.lambdas, name="lambda")
        return pd.DataFrame(np.array(rows), index, column_names(self.recipe))

    @property
    def cv(self) -> Table:
        """The cross-validated measure at each lambda: ``lambda, estimate, std_error, nonzero``."""
        curve = self._curve
        frame = pd.DataFrame(
            {
                "lambda": self.lambdas,
                "estimate": curve.estimate,
                "std_error": curve.std_error,
                "nonzero": np.count_nonzero(self._path.coefficients[:, 1:], axis=1),
            }
        )
        notes = []
        if self.recipe.leaked_factors:
            frame[["estimate", "std_error"]] = np.nan
            notes.append(LEAKAGE_NOTE)
        return Table(f"Cross-validated {curve.measure.title}", frame, notes)

    def at(self, choice: str | float) -> Lasso:
        """The same fit at another lambda: ``"min"``, ``"1se"`` or one of `lambdas`.

        Examples
        --------
        >>> fit = cg.lasso("y ~ x", {"y": [1, 3, 2, 5], "x": range(4)}, folds=2, lambdas=[9, 0])
        >>> fit.at(9).coef.round(2).tolist(), fit.at(0).coef.round(2).tolist()
        ([2.75, 0.0], [1.1, 1.1])
        """
        if not isinstance(choice, Real):
            rule = one_of("choice", str(choice), RULES)
            return self._at(self._curve.position(rule), choose=rule)
        lambdas = self._path.lambdas
        position = int(np.abs(lambdas - float(choice)).argmin())
        # Wide enough for a lambda copied from a printed table.
        if not np.isclose(lambdas[position], float(choice), rtol=5e-3, atol=0):
            raise ClusterGLMError(
                f"{choice} is not on the path; the nearest lambda is {number(lambdas[position])}. "
                "Use that, or fit again with lambdas=[...]."
            )
        return self._at(position, lambdas=[lambdas[position]])

    def _at(self, position: int, **options: Any) -> Lasso:
        procedure = self.procedure and replace(
            self.procedure, fit=functools.partial(self.procedure.fit, **options)
        )
        return replace(self, _position=position, procedure=procedure)

    def predict(self, data: Any = None, scale: str = "response") -> pd.Series:
        """One prediction for each row, on its index; NaN where a feature is missing.

        Parameters
        ----------
        data : table, optional
            By default the training rows.
        scale : {"response", "link"}

        Examples
        --------
        >>> fit = cg.lasso("y ~ x", {"y": [1, 3, 2, 5], "x": range(4)}, folds=2, lambdas=[0])
        >>> fit.predict({"x": [9, np.nan]}).round(2).tolist()
        [11.0, nan]
        """
        sample = rows_to_predict(self.recipe, data, self._training)
        return predictions(sample, self._link(sample), self._curve.measure.family, scale)

    def assess(self, data: Any) -> pd.Series:
        """How well the chosen model predicts rows whose outcomes are known.

        Returns
        -------
        Series
            ``n`` and the mean ``deviance``, then ``mse, mae`` or ``log_loss, auc, brier``.

        Examples
        --------
        >>> fit = cg.lasso("y ~ x", {"y": [1, 3, 2, 5], "x": range(4)}, folds=2, lambdas=[0])
        >>> fit.assess({"x": [9, 19], "y": [10, 25]}).round(2).to_dict()
        {'n': 2.0, 'deviance': 5.0, 'mse': 5.0, 'mae': 2.0}
        """
        family = self._curve.measure.family
        sample = rows_to_assess(self.recipe, data, family)
        weighed = sample.weights > 0
        rows, link = sample.block[weighed], self._link(sample)[weighed]
        are_people = outcomes_of(rows, family).counts_people(family)
        return pd.Series(measures_of(family, rows, link, are_people))

    def summary(self) -> Report:
        """The two usual choices of lambda, and the coefficients that are not zero.

        Examples
        --------
        >>> fit = cg.lasso("y ~ x", {"y": [1, 3, 2, 5], "x": range(4)}, folds=2)
        >>> print(fit.summary())
        Lasso: y ~ x
        4 rows, 1 feature, 2 folds; gaussian family
        ...
        """
        ratio, cv, coef = self._l1_ratio, self.cv, self.coef
        method = {1.0: "Lasso", 0.0: "Ridge regression"}.get(
            ratio, f"Elastic net (l1_ratio {ratio:g})"
        )
        choices = cv.to_frame().iloc[[self._curve.position(rule) for rule in RULES]]
        choices.insert(0, "choice", RULES)
        kept = coef[(coef != 0) | (np.arange(len(coef)) == 0)]
        rules = [rule for rule in RULES if self._curve.position(rule) == self._position]
        at = number(self._path.lambdas[self._position]) + "".join(f" ({r})" for r in rules[:1])
        note = (
            f"Features selected: {len(kept) - 1:,} of {len(coef) - 1:,}. The estimates are "
            "shrunk towards zero, and have no standard errors."
        )
        return Report(
            heading(method, self.recipe, self._description),
            Table(cv.title, choices),
            Table(f"Coefficients at lambda {at}", kept.rename_axis("term").reset_index(), [note]),
            "\n".join(self._notes),
        )

    def plot(self, kind: str = "cv", *, ax: Axes | None = None) -> Axes:
        """Draw the cross-validation curve (``"cv"``) or the coefficients' paths (``"path"``).

        Examples
        --------
        >>> fit = cg.lasso("y ~ x", {"y": [1, 3, 2, 5], "x": range(4)}, folds=2)
        >>> fit.plot("path").get_ylabel()
        'Coefficient'
        """
        marks = {"min": self.lambda_min, "1se": self.lambda_1se}
        if one_of("kind", kind, ("cv", "path")) == "cv":
            if self.recipe.leaked_factors:
                raise ClusterGLMError(LEAKAGE_NOTE)
            return plots.curve(self.cv, marks, ax)
        return plots.paths(self.path.iloc[:, self._path.columns[1:]], marks, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON, which ``cg.load`` opens. The file holds no training rows.

        Examples
        --------
        >>> path = getfixture("tmp_path") / "lasso.json"
        >>> cg.lasso("y ~ x", {"y": [1, 3, 2, 5], "x": range(4)}, folds=2).save(path)
        >>> path.exists()
        True
        """
        storage.write_model(path, "lasso", self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """What `save` writes, as plain values and arrays.

        Examples
        --------
        >>> cg.lasso("y ~ x", {"y": [1, 3, 2, 5], "x": range(4)}, folds=2).to_dict()["family"]
        'gaussian'
        """
        path, curve = self._path, self._curve
        return {
            "recipe": self.recipe.to_dict(),
            "family": curve.measure.family.name,
            "link": curve.measure.family.link.name,
            **curve.measure.family.parameters,
            "measure": curve.measure.name,
            "l1_ratio": self._l1_ratio,
            "lambdas": path.lambdas,
            "columns": path.columns,
            "coefficients": path.coefficients,
            "estimate": curve.estimate,
            "std_error": curve.std_error,
            "position": self._position,
            "description": self._description,
            "notes": [redact_empty_levels(note, self.recipe) for note in self._notes],
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Lasso:
        """The fit that `to_dict` described.

        Examples
        --------
        >>> fit = cg.lasso("y ~ x", {"y": [1, 3, 2, 5], "x": range(4)}, folds=2)
        >>> cg.Lasso.from_dict(fit.to_dict()).coef.equals(fit.coef)
        True
        """
        recipe = Recipe.from_dict(content["recipe"], Groups.from_dict)
        width = len(column_names(recipe))
        path = Path(content["lambdas"], content["columns"], content["coefficients"], width)
        measure = Measure.of(
            content["measure"],
            family_named(content["family"], content.get("link"), content.get("power")),
        )
        curve = Curve(measure, content["estimate"], content["std_error"])
        described = content["description"], content["notes"]
        fit = cls(recipe, content["l1_ratio"], path, curve, content["position"], *described, None)
        fit.summary()  # parts that do not fit together fail now, rather than at a later prediction
        return fit

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _link(self, sample: FeatureRows) -> ndarray:
        return self._path.at(self._position) @ sample.x + sample.offset
