"""A fit on one screen, laid out as R does."""

import numpy as np

from clusterglm.errors import listing
from clusterglm.models.glancing import glance, overall_test
from clusterglm.models.mixed.model import MixedModel
from clusterglm.models.mixed.tables import variance_components
from clusterglm.models.model import Model
from clusterglm.models.tidying import tidy
from clusterglm.report import Report, Table
from clusterglm.report.numbers import number, p_value

_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}


def heading(model: Model) -> str:
    family, outcomes = model.family, model.recipe.response.outcomes
    if not model.method.is_glm:
        lines = [f"Linear model: {model.recipe.formula.text}"]
    else:
        shape = "".join(f" ({name} {x:.4g})" for name, x in family.shape.items())
        firth = ", Firth's bias reduction" if model.method.firth else ""
        lines = [
            f"Generalised linear model: {model.recipe.formula.text}",
            f"Family: {family.name}{shape}, {family.link.name} link{firth}",
        ]
    if isinstance(model, MixedModel):
        lines[0] = lines[0].replace(" model:", " mixed model:", 1)
    if outcomes:
        other, event = (listing([outcome]) for outcome in outcomes)
        lines.append(f"Event: {model.recipe.response.name} is {event}, against {other}")
    if model.recipe.weights:
        lines.append(f"Weights: {model.recipe.weights.name}")
    return "\n".join(lines)


def summary(model: Model) -> Report:
    checks = "\n".join(f"- {finding.message}" for finding in model.checks)
    return Report(heading(model), *estimates(model), checks and f"Checks:\n{checks}")


def estimates(model: Model) -> list[str | Table]:
    """The coefficients, and the measures of fit."""
    table = tidy(model, with_limits=False).drop(columns=["conf_low", "conf_high"])
    table = table.rename(columns={"statistic": "z" if np.isinf(model.estimator.df) else "t"})
    table[""] = np.select([table["p_value"] < cut for cut in _STARS], list(_STARS.values()), "")
    notes = ["Signif. codes: *** 0.001, ** 0.01, * 0.05, . 0.1", *model.footnotes]
    if isinstance(model, MixedModel):
        return [
            variance_components(model),
            Table("Fixed effects", table, notes),
            _mixed_footer(model),
        ]
    return [Table("Coefficients", table, notes), _footer(model)]


def _mixed_footer(model: MixedModel) -> str:
    values = glance(model)
    groups = {term.group.title: len(term.group.levels) for term in model.random.terms}
    likelihood = (
        f"{'REML l' if model.is_reml else 'L'}og likelihood: {number(values['log_likelihood'], 5)}"
    )
    sizes = "".join(f", levels of {title}: {count:,}" for title, count in groups.items())
    return f"{likelihood}, AIC: {number(values['aic'], 5)}\nRows: {model.nobs:,}{sizes}"


def _footer(model: Model) -> str:
    values, left = glance(model), f"on {model.df_residual:,} degrees of freedom"
    if model.method.is_glm:
        dispersion = "taken to be 1" if model.family.known_dispersion else number(model.dispersion)
        if model.coefficients.cone and not model.family.known_dispersion:
            dispersion += ", among the rows that are not separated"
        null = number(values["null_deviance"], 5)
        lines = [
            f"Null deviance: {null} on {model.df_null:,} degrees of freedom",
            f"Residual deviance: {number(values['deviance'], 5)} {left}",
            f"Dispersion: {dispersion}",
        ]
        if (fit := model.deviances.goodness) and not model.leakage_note:
            lines.append(
                f"Goodness of fit, on {fit.df:,} degrees of freedom: deviance "
                f"{number(fit.deviance)}, p-value: {p_value(fit.p_values[0])}; Pearson "
                f"{number(fit.pearson)}, p-value: {p_value(fit.p_values[1])}"
            )
    else:
        lines = [
            f"Residual standard error: {number(values['sigma'])} {left}",
            f"R-squared: {number(values['r_squared'])}, adjusted: "
            f"{number(values['adj_r_squared'])}",
        ]
        if not np.isnan(values["statistic"]):
            test = overall_test(model)
            lines.append(
                f"F-statistic: {number(values['statistic'])} on "
                f"{test.df:,} and {round(test.df_residual, 2):,.10g} degrees of "
                f"freedom, p-value: {p_value(values['p_value'])}"
            )
    criterion = "" if np.isnan(values["aic"]) else f", AIC: {number(values['aic'], 5)}"
    return "\n".join([*lines, f"Rows: {model.nobs:,}{criterion}"])
