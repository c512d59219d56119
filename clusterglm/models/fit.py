"""The object that `lm` and `glm` return."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.checks import Findings
from clusterglm.errors import ClusterGLMError, warn
from clusterglm.formula import Factor
from clusterglm.groups import Groups
from clusterglm.inference.basis import Basis
from clusterglm.inference.estimators import WITHHELD_ERRORS
from clusterglm.models import bridge, glancing, prediction, saving, summary, term_tests, tidying
from clusterglm.models.anova_tables import TermTests
from clusterglm.models.mixed import tables as mixed
from clusterglm.models.model import Model
from clusterglm.models.paper_table import paper_table
from clusterglm.report import Report, Table
from clusterglm.storage import write_model
lazy from clusterglm.teaching.worked import Worked

MAX_COVARIANCE = 10_000


class Fit:
    """A fitted linear or generalised linear model. It never changes, and it pickles.

    Examples
    --------
    >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
    >>> fit = cg.lm("y ~ 0 + C(cluster)", outcomes)
    >>> fit.predict({"cluster": ["C", "A"]}).round(6).tolist()
    [8.0, 6.0]
    """

    def __init__(self, model: Model) -> None:
        self._model = model

    @property
    def basis(self) -> Basis:
        """What the contrast functions work on."""
        return self._model

    def __repr__(self) -> str:
        return repr(self._brief())

    def _repr_html_(self) -> str:
        return self._brief()._repr_html_()

    def _brief(self) -> Report:
        return Report(
            summary.heading(self._model), Table("", self.coef.rename_axis("term").reset_index())
        )

    @property
    def formula(self) -> str:
        """The formula's text."""
        return self._model.recipe.formula.text

    @property
    def family(self) -> str:
        """The family's name; "gaussian" for a linear model."""
        return self._model.family.name

    @property
    def checks(self) -> Findings:
        """What the checks found, each with a `kind` and a `message`. Empty for a clean model."""
        return self._model.checks

    @property
    def groups(self) -> Groups | dict[str, Groups] | None:
        """What a term such as ``kmeans(a, b, k=3)`` learned; a dict by name if several did."""
        variables = self._model.recipe.variables
        factors = {name: v for name, v in variables.items() if isinstance(v, Factor)}
        learned = {name: f.source for name, f in factors.items() if isinstance(f.source, Groups)}
        return learned if len(learned) > 1 else next(iter(learned.values()), None)

    @property
    def coef(self) -> pd.Series:
        """The coefficients, under patsy's names: NaN if aliased, ±inf under separation."""
        return pd.Series(
            self._model.coefficients.reported()[0],
            self._model.design.names,
            name="estimate",
        )

    @property
    def cov(self) -> pd.DataFrame:
        """The coefficients' covariance matrix, NaN for those that are not finite."""
        coefficients, names = self._model.coefficients, self._model.design.names
        if len(names) > MAX_COVARIANCE:
            raise ClusterGLMError(
                f"The covariance matrix is limited to {MAX_COVARIANCE:,} coefficients, and there "
                f"are {len(names):,}. tidy() has their standard errors, and contrasts those of "
                "differences."
            )
        matrix = self._model.estimator.covariance.of(coefficients.as_written()).matrix()
        lost = np.isnan(self._model.each_coefficient().std_error)
        matrix[lost] = matrix[:, lost] = np.nan
        return pd.DataFrame(matrix, names, names, copy=False)

    def tidy(
        self,
        *,
        interval: str = "wald",
        exponentiate: bool = False,
        level: float = 0.95,
        terms: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """One row per coefficient, with its standard error, test and interval.

        Parameters
        ----------
        interval : {"wald", "profile"}
            "profile" is R's ``confint``. An infinite coefficient never gets a Wald interval.
        exponentiate : bool
            Give odds or rate ratios. As in broom, `std_error` stays on the link scale.
        level : float
        terms : str or list of str, optional
            Only these terms' coefficients, such as ``["x", "g:x"]``. No work is spent on others.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> cg.lm("y ~ 0 + cluster", outcomes).tidy().columns.tolist()
        ['term', 'estimate', 'std_error', 'statistic', 'p_value', 'conf_low', 'conf_high']
        """
        frame = tidying.tidy(self._model, interval, exponentiate, level, terms)
        if self._model.estimator.covariance.withheld is not None and frame["std_error"].hasnans:
            warn(WITHHELD_ERRORS)
        return frame

    def glance(self) -> pd.Series:
        """Measures of the whole fit: rows, likelihood, AIC and BIC, and R² or the deviances.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> round(float(cg.lm("y ~ 0 + cluster", outcomes).glance()["r_squared"]), 4)
        0.6104
        """
        return glancing.glance(self._model)

    def summary(self) -> Report:
        """The coefficients, the measures of fit and the findings, laid out as R does.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> print(cg.lm("y ~ 0 + cluster", outcomes).summary())
        Linear model: y ~ 0 + cluster
        ...
        Residual standard error: 2.268 on 7 degrees of freedom
        ...
        """
        return summary.summary(self._model)

    def table(
        self, crude: bool = False, labels: Mapping[str, str] | None = None, *, level: float = 0.95
    ) -> Table:
        """The table for a paper: each variable's levels, counts, estimates and test.

        Estimates are ratios under a log or logit link. For counts it is a rating table.

        Parameters
        ----------
        crude : bool
            Add each variable's estimates from a model of it alone.
        labels : dict, optional
            Words to print for the data's columns, or for variables as the formula writes them.
        level : float

        Examples
        --------
        >>> event = [row < count for count in (18, 12, 6) for row in range(30)]
        >>> fit = cg.glm("event ~ g", {"g": sorted("ABC" * 30), "event": event}, "binomial")
        >>> fit.table().to_frame()["estimate"].round(4).tolist()
        [1.0, 0.4444, 0.1667]
        """
        return paper_table(self._model, crude, labels, level)

    def explain(self) -> Worked:
        """A worked solution: assumptions, method, arithmetic, a check and an interpretation.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> print(cg.lm("y ~ 0 + cluster", outcomes).explain())
        Worked solution: y ~ 0 + cluster
        ...
             Total of A:  4 + 6 + 8 = 18
             Mean of A:   18/3 = 6
        ...
        """
        from clusterglm.teaching.fits import explain

        return explain(self._model)

    def plot(
        self,
        kind: str = "residuals",
        data: Any = None,
        *,
        variables: str | Sequence[str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the fit. Returns the axes: an array of them for residuals and effects.

        Parameters
        ----------
        kind : {"residuals", "effects", "calibration", "lift"}
            R's four diagnostics; the data with the fitted lines; actual against predicted; or
            both of those in order of predicted risk.
        data : DataFrame or dict, optional
            The rows for calibration and lift, best held out. By default, the fitted rows.
        variables : str or list of str, optional
            The effects to draw; by default, all.
        ax : Axes or array of Axes, optional
            Where to draw, one for each panel; a new figure by default.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> cg.lm("y ~ cluster", outcomes).plot().size
        4
        """
        from clusterglm.models import plotting

        return plotting.plot(self._model, kind, data, variables, ax)

    def predict(
        self, data: Any = None, scale: str = "response", *, random: bool = True
    ) -> pd.Series:
        """One prediction for each row, on its index: NaN where an input is missing.

        Parameters
        ----------
        data : DataFrame or dict, optional
            The training rows by default. A level unseen in training is an error.
        scale : {"response", "link"}
        random : bool
            Whether to add each row's random effects. For a level that was not seen, the mean is
            averaged over the effects that it could have. False gives a typical group's.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> cg.lm("y ~ cluster", outcomes).predict({"cluster": ["B", None]}).round(6).tolist()
        [12.0, nan]
        """
        return prediction.predict(self._model.predicting(random), data, scale)

    def augment(
        self, data: Any = None, interval: str = "confidence", *, level: float = 0.95
    ) -> pd.DataFrame:
        """The rows, with `fitted`, `conf_low` and `conf_high` added.

        The training rows also get `residual` (observed minus fitted), `leverage`,
        `cooks_distance`, `pearson_residual`, `deviance_residual` and `standardized_residual`.
        A column of the data with one of these names gets the suffix `_data`.

        Parameters
        ----------
        data : DataFrame or dict, optional
        interval : {"confidence", "prediction"}
            For the mean, or for a new observation from a linear model.
        level : float

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> cg.lm("y ~ cluster", outcomes).augment()["residual"].round(6).tolist()[::2]
        [-2.0, 2.0, ..., -3.0, 1.0]
        """
        return prediction.augment(self._model.predicting(), data, interval, level)

    def assess(self, data: Any) -> pd.Series:
        """How well the fit predicts these rows: mean deviance, and MSE and MAE or log loss, AUC
        and Brier score. Weights apply if the rows have the weights' column, and counts score as
        the people they stand for. A model of counts also gets actual over expected, and Gini.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> held_out = {"cluster": ["A", "B"], "y": [7, 9]}
        >>> cg.lm("y ~ cluster", outcomes).assess(held_out).round(6).to_dict()
        {'n': 2.0, 'deviance': 5.0, 'mse': 5.0, 'mae': 2.0}
        """
        return prediction.assess(self._model.predicting(), data)

    def variance_components(self, *, interval: str | None = None, level: float = 0.95) -> Table:
        """The standard deviations and correlations of the random effects.

        Parameters
        ----------
        interval : {"profile"}, optional
            Add an interval for each standard deviation.
        level : float

        Examples
        --------
        >>> rows = {"g": list("AAABBBCCC"), "y": [4, 6, 8, 10, 12, 14, 7, 9, 11]}
        >>> cg.lm("y ~ (1 | g)", rows).variance_components().to_frame()["sd"].round(4).tolist()
        [2.7689, 2.0]
        """
        model = mixed.require_mixed(self._model, "variance_components()")
        return mixed.variance_components(model, interval, level)

    def random_effects(self, group: str | None = None) -> mixed.RandomEffects:
        """Each level's random effects with their conditional errors, as lme4's ``ranef``.

        Parameters
        ----------
        group : str, optional
            The grouping factor, if there are several.

        Examples
        --------
        >>> rows = {"g": list("AAABBBCCC"), "y": [4, 6, 8, 10, 12, 14, 7, 9, 11]}
        >>> cg.lm("y ~ (1 | g)", rows).random_effects().to_frame()["estimate"].round(4).tolist()[:2]
        [-2.5556, 2.5556]
        """
        return mixed.random_effects(mixed.require_mixed(self._model, "random_effects()"), group)

    def anova(self, type: int = 1, *, method: str = "auto") -> TermTests:
        """A test of each term: in order (1), after those that do not contain it (2), or last (3).

        For a linear mixed model, ``method="lmerTest"`` tests that package's types 1 and 2.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> cg.lm("y ~ cluster", outcomes).anova().to_frame()["sum_sq"].round(6).tolist()
        [56.4, 36.0]
        """
        return term_tests.anova(self._model, type, method)

    def drop1(self) -> TermTests:
        """A test of dropping each term that no interaction contains.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> cg.lm("y ~ cluster", outcomes).drop1().to_frame()["p_value"].round(4).tolist()
        [0.0369]
        """
        return term_tests.drop1(self._model)

    def to_statsmodels(self) -> Any:
        """The same model as a statsmodels results object, without any aliased columns.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> cg.lm("y ~ 0 + cluster", outcomes).to_statsmodels().params.round(6).tolist()
        [6.0, 12.0, 8.0]
        """
        return bridge.to_statsmodels(self._model)

    def save(self, path: str | os.PathLike[str], *, keep_small_levels: bool = False) -> None:
        """Write the fit, without its training rows, as JSON that `cg.load` reads.

        Parameters
        ----------
        path : str or path
        keep_small_levels : bool
            Keep the totals and standard errors of levels of under 3 rows. They can disclose those
            rows, so use it for aggregated or public data.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> path = getfixture("tmp_path") / "model.json"
        >>> cg.lm("y ~ cluster", outcomes).save(path)
        >>> cg.load(path).formula
        'y ~ cluster'
        """
        write_model(path, "fit", self.to_dict(keep_small_levels=keep_small_levels))

    def to_dict(self, *, keep_small_levels: bool = False) -> dict[str, Any]:
        """What `save` writes."""
        return saving.to_dict(self._model, keep_small_levels)

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Fit:
        """The inverse of `to_dict`."""
        return cls(saving.from_dict(content))


def model_of(fit: Any) -> Model:
    """The state behind a fit, for the rest of the package."""
    if not isinstance(fit, Fit):
        raise ClusterGLMError(f"This needs a fit from cg.lm or cg.glm, not a {type(fit).__name__}.")
    return fit._model
