"""From the spread of the residuals to one coefficient's test and interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clusterglm.inference.wald import critical_value, p_values
from clusterglm.models.glancing import glance
from clusterglm.models.model import Model
from clusterglm.report.numbers import number, p_value
from clusterglm.teaching.fits.coefficients import coefficients
from clusterglm.teaching.fits.tally import Tally
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.worked import Calculation, num, total


def dispersion(lines: Lines, model: Model, squares: float | None = None) -> None:
    """Estimate σ² or the dispersion, if the family has one. `squares` is already on the page."""
    if model.family.known_dispersion:
        return
    if np.isnan(model.dispersion):
        lines.append("There are as many coefficients as rows, so nothing measures the spread.")
        return
    is_linear, rows, rank = model.family.is_linear, model.nobs, model.coefficients.rank
    if model.coefficients.cone:
        if model.solution is None:
            lines.append(
                f"The rows that are not separated give the dispersion, {number(model.dispersion)}."
            )
            return
        rows = model.solution.varying_rows
        rank = rows - model.solution.df_spread
        lines.append("Separated rows cannot vary, so they and their coefficients do not count.")
    if model.estimator.is_robust:
        lines.append("The pooled spread describes the fit; the standard errors do not use it.")
    if squares is None:
        squares = model.dispersion * (rows - rank)
        kind = "weighted " * bool(model.recipe.weights) if is_linear else "Pearson "
        lines.append(f"The squares of the {kind}residuals add up to {number(squares)}.")
    df = lines.show("Degrees of freedom", num(rows) - rank)
    lines.show("Residual variance" if is_linear else "Dispersion", num(squares) / df)
    if not model.method.is_glm and np.isfinite(glance(model)["r_squared"]):
        whole = lines.show("Total sum of squares", model.deviances.null)
        lines.show("R-squared", 1 - num(squares) / whole)


class ErrorByHand(NamedTuple):
    """What can be done by hand of a standard error: its `formula`, and Welch's `shares` of its
    square, from groups of these `sizes`."""

    formula: Calculation | None = None
    shares: Sequence[Calculation] = ()
    sizes: Sequence[int] = ()

    @classmethod
    def of(cls, tally: Tally, weights: dict[int, float], scale: str) -> ErrorByHand:
        """For Σ weight × g(mean), where `scale` names g."""
        formula = tally.standard_error(weights, scale)
        shares = tally.own_variances(weights) if formula else []
        return cls(formula, shares, tally.counts[list(weights)].tolist())

    def source(self, model: Model) -> str:
        if self.shares:
            return "Its standard error comes from each group's own variance over its size, s²/n."
        if self.formula is None:
            kind = f"{model.estimator.name} ".replace("welch", "Welch") * bool(model.estimator.name)
            return f"Its standard error comes from the {kind}covariance matrix of the coefficients."
        if model.family.known_dispersion:
            has_theta = np.isfinite(model.family.shape.get("theta", np.inf))
            return f"Its standard error comes from the counts{' and θ' * bool(has_theta)}."
        name = "residual variance" if model.family.is_linear else "dispersion"
        return f"Its standard error comes from the {name}, {number(model.dispersion)}."

    def show(self, lines: Lines, model: Model, label: str, std_error: float, df: float) -> None:
        """The standard error, and the degrees of freedom if each estimate has its own."""
        lines.show(label, self.formula or std_error)
        if len(self.shares) == 1:
            lines.show("Its degrees of freedom", num(self.sizes[0]) - 1)
        elif self.shares:
            shares = [num(share.evaluate()) for share in self.shares]
            parts = (v**2 / (n - 1) for v, n in zip(shares, self.sizes, strict=True))
            lines.show("Its degrees of freedom", total(shares) ** 2 / total(parts))
        elif not model.estimator.has_one_df:
            lines.show("Its degrees of freedom", df)


def test(lines: Lines, model: Model, column: int, working: ErrorByHand | None = None) -> None:
    """Wald's test and interval for one coefficient."""
    estimate, std_error, _ = (values[column] for values in coefficients(model))
    if not std_error > 0 or is_exact(model):
        return
    df = float(np.ravel(model.estimator.df_of(model.coefficients.as_written()[[column]]))[0])
    critical, working = critical_value(df, 0.95), working or ErrorByHand()
    lines.append(
        f"Take {model.design.names[column]}. {working.source(model)} A 95% interval reaches "
        f"{number(critical)} standard errors each way, by {distribution(df)}.{own_df(model)}"
    )
    working.show(lines, model, "Standard error", std_error, df)
    statistic = lines.show(statistic_name(df), num(estimate) / std_error)
    lines.show("Lower limit", num(estimate) - num(critical) * std_error)
    lines.show("Upper limit", num(estimate) + num(critical) * std_error)
    p = p_value(float(p_values(np.array(statistic), df)))
    lines.append(f"Against a coefficient of zero, the two-sided p-value is {p}.")


def own_df(model: Model) -> str:
    return (" Each estimate has its own degrees of freedom, by Satterthwaite's approximation.") * (
        not model.estimator.has_one_df
    )


def is_exact(model: Model) -> bool:
    return any(finding.kind == "perfect_fit" for finding in model.checks)


def distribution(df: float) -> str:
    if np.isinf(df):
        return "the normal distribution"
    return f"the t distribution on {number(df)} degree{'s' * (df != 1)} of freedom"


def statistic_name(df: float) -> str:
    return "Statistic z" if np.isinf(df) else "Statistic t"
