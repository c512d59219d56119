"""The two ways in: `lm` and `glm`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from clusterglm.data import as_source, caller_scope
from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.families import family_named
from clusterglm.formula.lexer import quote
from clusterglm.inference.vcov import requested
from clusterglm.models.estimation import from_formula
from clusterglm.models.fit import Fit
from clusterglm.models.model import Method

Vcov = str | Mapping[str, Any] | None


def lm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    offset: str | None = None,
    vcov: Vcov = None,
    method: str = "reml",
) -> Fit:
    """Fit a linear model by least squares.

    Parameters
    ----------
    formula : str
        An R or patsy formula, such as ``"y ~ 0 + C(cluster)"``.
    data : DataFrame or dict
        A pandas, polars or Dask frame, an Arrow table or a dict of columns. It is not modified.
    weights : str or array, optional
        Prior weights, as in R: a row's variance is σ² over its weight.
    offset : str, optional
        A column or a calculation, such as ``"log(years)"``, whose coefficient is fixed at 1.
    vcov : str or dict, optional
        ``"HC0"`` to ``"HC3"``; ``"welch"`` for each cell's own variance; or ``{"CR1": column}`` or
        ``{"CR2": column}`` for standard errors clustered by a column.
    method : {"reml", "ml"}
        How the variances of random terms, such as ``(1 | group)``, are estimated.

    Returns
    -------
    Fit

    Examples
    --------
    >>> data = {"cluster": list("AAABBB"), "y": [4, 6, 8, 10, 12, 14]}
    >>> cg.lm("y ~ 0 + C(cluster)", data).coef.round(6).to_dict()
    {'C(cluster)[A]': 6.0, 'C(cluster)[B]': 12.0}
    """
    reml = one_of("method", method, ("reml", "ml")) == "reml"
    how = Method(family_named("gaussian"), is_glm=False, reml=reml)
    return _fit(formula, data, how, vcov, offset, weights=weights)


def glm(
    formula: str,
    data: Any,
    family: Any = None,
    *,
    link: str | None = None,
    power: float | None = None,
    event: Any = None,
    weights: Any = None,
    offset: str | None = None,
    vcov: Vcov = None,
    method: str | None = None,
    nodes: int | None = None,
    asymptotic: bool = False,
) -> Fit:
    """Fit a generalised linear model.

    Parameters
    ----------
    formula, data, weights, offset, vcov
        As for `lm`. A binomial response is 0/1, two labels, ``cbind(events, non_events)``, or a
        proportion with its trials as weights.
    family : str or statsmodels family
        Required: "binomial", "poisson", "gamma", "gaussian", "inverse_gaussian", "quasibinomial",
        "quasipoisson", "negative_binomial", whose θ is estimated, "tweedie", or statsmodels' own.
    link : str, optional
        "logit", "probit", "cloglog", "loglog", "cauchit", "log", "identity", "inverse", "sqrt" or
        "1/mu^2".
        The default is R's for the family.
    power : float, optional
        Tweedie's: the variance is the mean to this power.
    event : optional
        The label to model. By default True, Yes in any letter case, or else the last level.
    method : {"ml", "reml", "firth"}, optional
        Maximum likelihood by default, but REML for a linear model's random terms, as in `lm`.
        Firth's bias-reduced fit has finite coefficients even under separation.
    nodes : int, optional
        Of the quadrature over the random effects; 1 is Laplace's method. With several effects,
        which must be nested, it is the minimum for each. The default is Laplace's method unless
        that is off by a tenth of a standard error.
    asymptotic : bool
        With random terms, give `glmer`'s z tests. They reject too often when groups are few.

    Returns
    -------
    Fit

    Examples
    --------
    >>> data = {"cluster": ["A", "C"], "events": [18, 6], "others": [12, 24]}
    >>> fit = cg.glm("cbind(events, others) ~ 0 + C(cluster)", data, family="binomial")
    >>> fit.coef.round(4).tolist()
    [0.4055, -1.3863]
    """
    if isinstance(family, Mapping) or hasattr(type(family), "columns"):
        raise ClusterGLMError(
            'The data comes before the family, unlike in R: glm("y ~ x", data, "binomial").'
        )
    if family is None:
        raise ClusterGLMError(
            'glm needs a family: family="binomial" for events, say, or family="poisson" for counts.'
        )
    family = family_named(family, link, power)
    usual = "reml" if family.is_linear else "ml"
    method = usual if method is None else one_of("method", method, ("ml", "reml", "firth"))
    if method == "reml" != usual:
        raise ClusterGLMError("REML is for linear models. Leave method= out.")
    firth = method == "firth"
    if firth and not (family.quasi_name and family.can_separate):
        raise ClusterGLMError(
            'method="firth" is for the binomial and poisson families, with a log link or one for '
            "probabilities. Leave it out."
        )
    how = Method(family, firth=firth, reml=method == "reml", nodes=nodes, asymptotic=asymptotic)
    return _fit(formula, data, how, vcov, offset, event=event, weights=weights)


def _fit(formula: str, data: Any, method: Method, vcov: Vcov, offset: Any, **options: Any) -> Fit:
    name, options["clusters"] = requested(vcov)
    if not isinstance(formula, str):
        raise ClusterGLMError(
            'The formula comes first, as text, and then the data: lm("y ~ x", data).'
        )
    source = as_source(data)
    if offset is not None:
        if not isinstance(offset, str):
            raise ClusterGLMError(
                'offset= is a column or a calculation, as text: offset="log(years)". Predictions '
                "need it too, so make these values a column."
            )
        formula += f" + offset({quote(offset) if offset in source.names else offset})"
    method = replace(method, vcov=name)
    model = from_formula(formula, source, caller_scope(), method, **options)
    model.checks.warn()
    return Fit(model)
