"""The two calls that users make: `lasso` and `pretrained_lasso`."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray

from clusterglm.data import as_data
from clusterglm.errors import ClusterGLMError, listing, one_of
from clusterglm.formula import Factor
from clusterglm.groups.averages import group_sizes
from clusterglm.penalized import arguments, pretraining
from clusterglm.penalized.crossval import Validation, can_rank, cross_validate
from clusterglm.penalized.features import GROUPS
from clusterglm.penalized.paths import Objective
from clusterglm.penalized.performance import performance
from clusterglm.penalized.preparation import Setup, prepare, require_folds
from clusterglm.penalized.pretrained import MODELS, PretrainedLasso
from clusterglm.penalized.procedure import LassoProcedure
from clusterglm.penalized.result import RULES, Lasso
from clusterglm.penalized.threads import Mapper, threaded_map

MOST_GROUPS = 1_000
EXTREME_LINK = 18  # a range of log odds or log rates that finite effects seldom span


def lasso(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: str | None = None,
    power: float | None = None,
    folds: Any = 10,
    measure: str | None = None,
    lambdas: Any = None,
    l1_ratio: float = 1,
    penalty_factor: Any = None,
    choose: str = "min",
    weights: Any = None,
    event: Any = None,
    seed: int = 0,
) -> Lasso:
    """Fit a lasso or elastic-net path, and choose lambda by cross-validation, as R's cv.glmnet.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ ."``. It may hold factors, interactions, ``offset()`` and clusters.
    data : table
        Rows with a missing value are dropped and counted.
    family : {"gaussian", "binomial", "poisson", "gamma", "tweedie"}
    link : str, optional
        For the gamma family, ``"log"`` or the default ``"inverse"``. Others have their usual link.
    power : float, optional
        Tweedie's, from 1 to 2.
    folds : int, str or array
        How many random folds, or each row's fold as a column name or an array.
    measure : {"deviance", "mse", "mae", "misclassification", "auc"}, optional
        What cross-validation judges by. The default is the deviance.
    lambdas : sequence of float, optional
        By default up to 100 values, down from the least that selects no feature.
    l1_ratio : float
        1 is the lasso and 0 is ridge regression. glmnet calls this ``alpha``.
    penalty_factor : dict or sequence, optional
        Multiplies the penalty of a term or column: 0 always keeps it and ``inf`` leaves it out.
    choose : {"min", "1se"}
        The best lambda, or the largest within one standard error of the best.
    weights : str or array, optional
        Prior weights. Where they or trials count people, the people are dealt into the folds.
    event : optional
        The label of a binomial response that counts as the event.
    seed : int
        Decides the random folds.

    Returns
    -------
    Lasso

    Examples
    --------
    >>> data = pd.DataFrame(np.random.default_rng(1).normal(size=(200, 5)), columns=list("abcde"))
    >>> data["y"] = 3 * data.a - 2 * data.b + data.pop("e")
    >>> cg.lasso("y ~ .", data, choose="1se").support
    ['a', 'b']
    """
    choose, l1_ratio = one_of("choose", choose, RULES), arguments.share("l1_ratio", l1_ratio)
    if lambdas is not None:
        lambdas = arguments.grid("lambdas", lambdas, 1e150, "finite numbers, 0 or more")[::-1]
    setup = prepare(
        formula,
        data,
        arguments.lasso_family(family, link, power),
        measure=measure,
        folds=folds,
        weights=weights,
        event=event,
        seed=seed,
        penalty_factor=penalty_factor,
        l1_ratio=l1_ratio,
    )
    with threaded_map() as mapper:
        validation = _validate(setup, setup.objective, setup.folds, lambdas, mapper)
    path, curve = validation.path, validation.curve
    position = curve.position(choose)
    _check_separation(setup, path.at(position)[None], free=path.lambdas[position] == 0)
    again = functools.partial(
        lasso,
        folds=_inner_folds(folds, setup),
        measure=measure,
        lambdas=lambdas,
        l1_ratio=l1_ratio,
        penalty_factor=penalty_factor,
        choose=choose,
        seed=seed,
    )
    return Lasso(
        setup.recipe,
        l1_ratio,
        path,
        curve,
        position,
        setup.description,
        setup.notes,
        setup.training,
        LassoProcedure(
            again, setup.formula, setup.objective.family, weights is not None, setup.extra_columns
        ),
    )


def pretrained_lasso(
    formula: str,
    data: Any,
    groups: Any,
    family: Any = "gaussian",
    *,
    link: str | None = None,
    power: float | None = None,
    alphas: Any = None,
    folds: Any = 10,
    measure: str | None = None,
    overall_lambda: str = "1se",
    penalty_factor: Any = None,
    weights: Any = None,
    event: Any = None,
    seed: int = 0,
) -> PretrainedLasso:
    """Fit one lasso to all groups, then let each group depart from it as far as pays.

    Parameters
    ----------
    formula, data, family, link, power, folds, measure, penalty_factor, weights, event, seed
        As in `lasso`. Every model uses the same folds.
    groups : str or Groups
        A column of labels, or learned groups, which then also place new rows.
    alphas : sequence of float, optional
        The values among which cross-validation chooses; by default 0, 0.1, …, 1. At 0 a group
        only adjusts the overall model's features, and at 1 it ignores the overall model.
    overall_lambda : {"1se", "min"}
        How the overall model's lambda is chosen. Each group takes its own best lambda.

    Returns
    -------
    PretrainedLasso

    Examples
    --------
    >>> data = pd.DataFrame(np.random.default_rng(1).normal(size=(200, 5)), columns=list("abcde"))
    >>> data["site"] = ["north", "south"] * 100
    >>> data["y"] = 3 * data.a + np.where(data.site == "north", 2, -2) * data.b + data.pop("e")
    >>> cg.pretrained_lasso("y ~ a + b + c + d", data, "site").coef.loc["b"].round().to_dict()
    {'north': 2.0, 'south': -2.0}
    """
    rule, data = one_of("overall_lambda", overall_lambda, RULES), as_data(data)
    alphas = np.arange(11) / 10 if alphas is None else alphas
    alphas = arguments.grid("alphas", alphas, 1, "numbers from 0 to 1").tolist()
    setup = prepare(
        formula,
        data,
        arguments.lasso_family(family, link, power),
        measure=measure,
        folds=folds,
        weights=weights,
        event=event,
        seed=seed,
        penalty_factor=penalty_factor,
        grouping=arguments.grouping(groups, data),
    )
    objective, codes, factor = setup.objective, setup.groups, setup.recipe.variables[GROUPS]
    assert isinstance(factor, Factor)
    with threaded_map() as mapper:
        overall = _fit_overall(setup, factor, rule, mapper)
        with_individual = sorted({*alphas, 1.0})
        result = pretraining.pretrain(
            objective, codes, setup.folds, overall, with_individual, setup.measure, mapper
        )
    _note_small_groups(setup, factor, result)
    if setup.measure.name == "auc":
        setup.notes.append("A cross-validated AUC compares rows only within a fold.")

    def scores(models: list[pretraining.GroupModels]) -> ndarray:
        links = np.array([model.out_of_fold for model in models])
        count = len(factor.levels)
        return performance(
            setup.measure, links, objective.y, objective.weights, codes, count, setup.folds
        )

    by_alpha = scores([result.by_alpha[alpha] for alpha in alphas])
    alpha = alphas[setup.measure.best(by_alpha[:, 0])]
    models = [overall, result.by_alpha[alpha], result.by_alpha[1.0]]
    _check_separation(setup, models[1].coefficients)
    by_model = scores(models)
    if setup.has_leakage:
        by_alpha, by_model = np.full_like(by_alpha, np.nan), np.full_like(by_model, np.nan)
    again = functools.partial(
        pretrained_lasso,
        alphas=alphas,
        folds=_inner_folds(folds, setup),
        measure=measure,
        overall_lambda=rule,
        penalty_factor=penalty_factor,
        seed=seed,
    )
    return PretrainedLasso(
        alpha,
        setup.recipe,
        replace(factor, has_leakage=setup.has_leakage),
        setup.measure,
        {name: model.coefficients for name, model in zip(MODELS, models, strict=True)},
        alphas,
        by_alpha,
        by_model,
        group_sizes(codes, len(factor.levels), objective.counts),
        setup.description,
        setup.notes,
        setup.training,
        LassoProcedure(
            again, setup.formula, objective.family, weights is not None, setup.extra_columns, groups
        ),
    )


def _inner_folds(folds: Any, setup: Setup) -> Any:
    """An array of folds belongs to the whole table, so a part of it gets as many at random."""
    return len(np.unique(setup.folds)) if np.ndim(folds) else folds


def _validate(
    setup: Setup, objective: Objective, folds: ndarray, lambdas: ndarray | None, mapper: Mapper
) -> Validation:
    if setup.measure.name == "auc" and not can_rank(objective, folds):
        raise ClusterGLMError(
            "An AUC compares rows within a fold, and fewer than two folds have both outcomes. "
            'Use fewer folds, or measure="deviance".'
        )
    validation = cross_validate(objective, folds, setup.measure, lambdas, mapper)
    if np.isinf(validation.curve.estimate).any():
        setup.caution(
            "At some lambdas, the inverse link gives held-out rows a negative mean, so those "
            'lambdas were not chosen. link="log" keeps every mean positive.'
        )
    if np.isinf(validation.path.lambdas[0]):
        raise ClusterGLMError(
            "No feature can enter the model: each is constant, or adds nothing to the intercept "
            "and the unpenalised columns. Add features that vary."
        )
    return validation


def _fit_overall(
    setup: Setup, factor: Factor, rule: str, mapper: Mapper
) -> pretraining.GroupModels:
    objective, groups, response = setup.objective, setup.groups, setup.recipe.response.name
    if len(factor.levels) < 2:
        raise ClusterGLMError(
            f"All usable rows are in one group, {listing(factor.levels)}. Pretraining needs two "
            "or more; cg.lasso fits one."
        )
    if len(factor.levels) > MOST_GROUPS:
        raise ClusterGLMError(
            f"{factor.title} makes {len(factor.levels):,} groups, and the limit is "
            f"{MOST_GROUPS:,}. Merge them, or learn a few with cg.kmeans or cg.tree."
        )
    bound = pretraining.bound_groups(objective, groups)
    if bound.all():
        raise ClusterGLMError(
            f"{response} is constant within every group, so the features have nothing to explain. "
            "Use other groups."
        )
    free, rows = objective, np.flatnonzero(~bound[groups])
    if bound.any():
        setup.caution(
            f"{response} has only one outcome in group {_names(factor, np.flatnonzero(bound))}, "
            "so every model predicts that outcome there with certainty. Merge such a group with "
            "another for a less extreme prediction."
        )
        free = objective.take(rows)
        require_folds(free, setup.folds[rows], response)
    free, others = pretraining.with_group_intercepts(free, groups[rows])
    validation = _validate(setup, free, setup.folds[rows], None, mapper)
    return pretraining.overall_models(objective, groups, bound, validation, others, rule)


def _note_small_groups(setup: Setup, factor: Factor, result: pretraining.Pretraining) -> None:
    if result.too_small:
        setup.caution(
            f"Group {_names(factor, result.too_small)} keeps the overall model, with its own "
            f"intercept. A model of its own needs {pretraining.FEWEST_ROWS} rows, and each outcome "
            "in two folds. Merge small groups to change this."
        )
    if result.by_deviance:
        setup.notes.append(
            f"In group {_names(factor, result.by_deviance)}, lambda was chosen by deviance: an AUC "
            f"needs folds of {pretraining.ROWS_FOR_AUC} or more rows with both outcomes."
        )


def _check_separation(setup: Setup, by_group: ndarray, free: bool = False) -> None:
    """A penalty keeps coefficients finite, so only those without one can run away."""
    objective = setup.objective
    if not objective.family.has_zeros or not (free or np.any(objective.penalty == 0)):
        return
    unpenalised = np.append(False, free | (objective.penalty == 0))
    for group, coefficients in enumerate(by_group):
        rows = objective.in_x(np.flatnonzero(setup.groups == group))
        link = coefficients[unpenalised] @ objective.x[unpenalised][:, rows]
        if np.ptp(link) > EXTREME_LINK:
            return setup.caution(
                "The features without a penalty predict some rows perfectly or nearly so, and "
                "their coefficients may have no finite best value. Give them a small penalty."
            )


def _names(factor: Factor, positions: Any) -> str:
    return listing(factor.levels[position] for position in positions)
