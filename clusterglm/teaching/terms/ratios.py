"""From a change in fit to F or χ², and the distribution that it is judged by."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from clusterglm.inference.basis import Basis
from clusterglm.models.anova_tables import TermTests
from clusterglm.report.numbers import number, p_value
from clusterglm.teaching.fits.precision import is_exact
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.terms.changes import Change
from clusterglm.teaching.worked import num


def of_changes(lines: Lines, table: TermTests, shown: list[Change], has_groups: bool) -> None:
    model, df = table._models[-1], table._models[-1].estimator.df
    lines.append("A term has a degree of freedom for each coefficient that it adds.")
    if has_groups:
        lines.show(f"Degrees of freedom of {shown[0].name}", num(model.coefficients.rank) - 1)
    if np.isinf(df):
        lines.append("If it adds nothing, the fall in deviance is about χ² on that many.")
        lines.extend(_judged(change.name, change.numbers, df) for change in shown)
        return
    if not df or is_exact(model):
        lines.append("The model fits every row exactly, so there is no spread to measure against.")
        return
    if df == model.df_residual:
        lines.show("Residual degrees of freedom", num(model.nobs) - model.coefficients.rank)
    is_linear = model.family.is_linear
    by_deviance = is_linear or table._kind == "drop1"
    left = model.deviances.residual if by_deviance else model.dispersion * df
    if not is_linear:
        source = "the residual deviance" if by_deviance else "Pearson's χ²"
        lines.append(f"The dispersion is {source} over the residual degrees of freedom.")
    spread = lines.show("Residual mean square" if is_linear else "Dispersion", num(left) / df)
    for change in shown:
        label = f"Mean {'square' if is_linear else 'deviance'} of {change.name}"
        mean = lines.show(label, num(change.size) / change.numbers["df"])
        lines.show(f"F for {change.name}", num(mean) / spread)
    lines.extend(_judged(change.name, change.numbers, df) for change in shown)


def by_wald(lines: Lines, basis: Basis, rows: Sequence[tuple[str, pd.Series]]) -> None:
    estimator = basis.estimator
    kind = f"{estimator.name} ".replace("welch", "Welch") if estimator.name else ""
    lines.append(
        "Wald's statistic measures the tested estimates against the "
        f"{kind}covariance matrix, V, by way of V's inverse. For one estimate it is the square of "
        "the estimate over its standard error. It is quoted here, and F divides it by the number "
        "of estimates."
    )
    if basis.recipe.formula.random and not estimator.has_one_df:
        lines.append("Each test has its own second degrees of freedom, by Satterthwaite's method.")
    elif not estimator.has_one_df:
        lines.append(
            "Because V is itself uncertain, the statistic is scaled down when there are several "
            "estimates, and each test has its own second degrees of freedom."
        )
    for name, row in rows:
        df = float(row.get("df_denominator", estimator.df))
        if np.isnan(row["statistic"]):
            lines.append(f"For {name} an estimate is infinite, or V is unknown or has no inverse.")
            continue
        if np.isinf(df):
            lines.show(f"Statistic for {name}", row["statistic"])
        else:
            lines.show(f"F for {name}", num(row["statistic"] * row["df"]) / row["df"])
        lines.append(_judged(name, row, df))


def _judged(name: str, row: pd.Series, df_residual: float) -> str:
    df = int(row["df"])
    if np.isinf(df_residual):
        among, critical = f"χ² on {df:,} degree{'s' * (df != 1)}", special.chdtri(df, 0.05)
    else:
        among = f"F on {df:,} and {number(df_residual)} degrees"
        critical = special.fdtri(df, df_residual, 0.95)
    return (
        f"For {name}, the 5% critical value of {among} of freedom is {number(critical)}. The "
        f"statistic, {number(row['statistic'])}, has the p-value {p_value(row['p_value'])}."
    )
