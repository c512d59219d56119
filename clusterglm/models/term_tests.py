"""Tests of whole terms. Smaller models come from the sums or the encoded rows, not the frame."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import patsy

from clusterglm.design.columns import Term
from clusterglm.design.margins import averaged_effect, is_hierarchical
from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.formula import Design
from clusterglm.inference.wald import Joint, f_tail, joint_test
from clusterglm.models import anova_tables
from clusterglm.models.anova_tables import TermTests
from clusterglm.models.estimation import refit
from clusterglm.models.model import Model
from clusterglm.models.unweighted_hypotheses import compute_unweighted_tests
from clusterglm.models.wald_tests import wald, with_intercept, with_last
from clusterglm.solver.irls import iterate

_MANY_COLUMNS = 200
_MEANINGS = {
    1: "Each term is tested after those above it.",
    2: "Each term is tested after all the terms that do not contain it.",
    3: "Each term is tested after all the others, with sum-to-zero coding.",
}
_LMERTEST_MEANINGS = {
    1: "As in lmerTest, each term is tested after those above it, with rows weighted equally.",
    2: "As in lmerTest, each term is tested after all the others, except those that add only "
    "factors to it, with rows weighted equally.",
}


def contains(outer: Term, inner: Term) -> bool:
    return len(inner) < len(outer) and set(inner) < set(outer)


def droppable(terms: Sequence[Term]) -> list[Term]:
    """The terms that no other term contains."""
    interactions = [term for term in terms if len(term) > 1]
    return [term for term in terms if not any(contains(other, term) for other in interactions)]


def anova(model: Model, kind: int, method: str = "auto") -> TermTests:
    one_of("type", kind, (1, 2, 3))
    is_lmertest = one_of("method", method, ("auto", "lmerTest")) == "lmerTest"
    if is_lmertest and not (model.recipe.formula.random and model.family.is_linear):
        raise ClusterGLMError(
            'method="lmerTest" is for a linear model with random terms. Leave method= out.'
        )
    model.training("anova()")
    terms, meaning = list(model.recipe.formula.terms), _MEANINGS[kind]
    if kind == 3:
        changes = _type_3(model)
    elif is_lmertest:
        changes = compute_unweighted_tests(with_intercept(model), kind)
        meaning = _LMERTEST_MEANINGS[kind]
    elif kind == 2:
        changes = _changes(model, [(t, [o for o in terms if not contains(o, t)]) for t in terms])
    else:
        changes = _changes(model, [(term, terms[: i + 1]) for i, term in enumerate(terms)])
    frame = tests(model, changes, model.dispersion)
    frame.insert(0, "term", [":".join(term) for term in terms])
    name = f"Analysis of {'variance' if model.family.is_linear else 'deviance'}"
    if not model.follows_likelihood:
        name = "Wald tests"
    title = f"{name}, type {kind}: {model.recipe.response.name}"
    notes = [f"{meaning} {method_note(model, frame['p_value'].hasnans)}"]
    return anova_tables.of_terms(title, frame, notes, model, kind, method)


def p_value_of(model: Model, term: Term) -> float:
    """Of one term's type 2 test."""
    terms = [other for other in model.recipe.formula.terms if not contains(other, term)]
    return float(tests(model, _changes(model, [(term, terms)]), model.dispersion)["p_value"][0])


def drop1(model: Model) -> TermTests:
    deviances, terms = model.refits("drop1()"), list(model.recipe.formula.terms)
    dropped = droppable(terms)
    changes = _changes(model, [(term, terms) for term in dropped])
    # R's drop1 takes the dispersion from the deviance, where its anova uses Pearson's statistic.
    dispersion = model.deviances.residual / (deviances.solution.df_spread or np.nan)
    frame = tests(model, changes, dispersion)
    frame.insert(0, "term", [":".join(term) for term in dropped])
    method = method_note(model, frame["p_value"].hasnans)
    notes = [f"Each term is dropped in turn, unless an interaction contains it. {method}"]
    has_aic = not (np.isnan(model.deviances.log_likelihood) or model.leakage_note)
    if model.follows_likelihood and has_aic:
        aic = [
            2 * (model.parameters - df)
            - 2 * deviances.log_likelihood_at(model.deviances.residual + rise)
            for df, rise, _ in [(0, 0, 0), *changes]
        ]
        frame["aic"] = aic[1:]
        notes.append(
            f"aic is that of the model without the term. With every term it is {aic[0]:,.2f}."
        )
    title = f"Single term deletions: {model.recipe.response.name}"
    return anova_tables.of_deletions(title, frame, notes, model, dispersion)


def tests(model: Model, changes: Sequence[Joint], dispersion: float) -> pd.DataFrame:
    """From each change's degrees of freedom and its fall in deviance, or Wald χ², to a test."""
    df, change, df_residual = np.array(changes, dtype=float).reshape(-1, 3).T
    change, tested = change.clip(0), np.where(df > 0, df, np.nan)
    columns = {"df": df.astype(int)}
    if model.follows_likelihood:
        columns["sum_sq" if model.family.is_linear else "deviance"] = change * (df > 0)
    if not model.estimator.has_one_df:
        columns["df_denominator"] = df_residual
    has_f = np.isfinite(model.estimator.df)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = change / tested / (dispersion if has_f and model.follows_likelihood else 1)
    if model.leakage_note:
        ratio = np.full(len(df), np.nan)
    statistic = ratio if has_f else ratio * tested
    return pd.DataFrame(
        columns | {"statistic": statistic, "p_value": f_tail(ratio, tested, df_residual)}
    )


def method_note(model: Model, has_gaps: bool) -> str:
    if model.leakage_note:
        return model.leakage_note
    has_f = np.isfinite(model.estimator.df)
    if model.follows_likelihood and has_f and not model.dispersion > 0:
        return "F tests, which are NaN where no residual variation is left to test against."
    if model.follows_likelihood:
        return "F tests." if has_f else "Likelihood-ratio χ² tests."
    gaps = "; NaN where that is singular or unknown, or an estimate is infinite" * has_gaps
    name = model.estimator.name or "Firth"
    return f"Wald {'F' if has_f else 'χ²'} tests with the {name} covariance{gaps}."


def _changes(model: Model, cases: list[tuple[Term, list[Term]]]) -> list[Joint]:
    """For each (term, terms): what the term adds to a model of the rest of those terms."""
    everything = model.recipe.formula.terms
    if not model.follows_likelihood:
        model, changes = with_intercept(model), []
        for term, terms in cases:
            absent = [other for other in everything if other not in terms]
            ordered = with_last(model, [term, *absent])
            changes.append(wald(ordered, [term], absent))
        return changes
    deviances = model.refits("A test of terms")

    @functools.cache
    def fit(terms: tuple[Term, ...]) -> tuple[float, int]:
        if terms == everything:
            return model.deviances.residual, model.coefficients.rank
        return deviances.of_terms(list(terms))

    fits = [(fit(tuple(terms)), fit(tuple(filter(term.__ne__, terms)))) for term, terms in cases]
    return [Joint(big[1] - small[1], small[0] - big[0], model.estimator.df) for big, small in fits]


def _type_3(model: Model) -> list[Joint]:
    formula, deviances = model.recipe.formula, model.refits("anova()")
    if model.coefficients.aliased.any():
        raise ClusterGLMError(
            "Type 3 tests are not defined when columns are aliased, as with an empty cell. Use "
            "type=2."
        )
    if (quick := _type_3_as_coded(model)) is not None:
        return quick
    crossed = {name for term in formula.terms if len(term) > 1 for name in term}
    recoded = {
        name: factor.coded(patsy.Sum)
        for name, factor in model.design.factors.items()
        if name in crossed
    }
    formula = formula.with_terms(formula.terms, model.design.has_constant)
    if not model.follows_likelihood:
        model = refit(model, formula, **recoded)
        return [wald(model, [term]) for term in formula.terms]
    design = Design.of(formula, {**model.recipe.variables, **recoded})
    fits = [
        deviances.from_sums([other for other in formula.terms if other != term])
        or deviances.of(design.without_columns_of(term))
        for term in formula.terms
    ]
    return [
        Joint(
            model.coefficients.rank - rank, deviance - model.deviances.residual, model.estimator.df
        )
        for deviance, rank in fits
    ]


def _type_3_as_coded(model: Model) -> list[Joint] | None:
    """Sum-to-zero coding makes a large interaction dense, so its averages are held at zero instead.

    None where a refit is cheap or needed: under separation, or with a θ to estimate again. With
    random terms these are lmerTest's contrasts, on whose coding Satterthwaite's df depends.
    """
    is_cheap = model.design.width < _MANY_COLUMNS and not model.recipe.formula.random
    if is_cheap or model.coefficients.cone or model.family.free_parameters:
        return None
    model, terms = with_intercept(model), list(model.recipe.formula.terms)
    if not is_hierarchical(model.design):
        return None
    solution, outermost, changes = model.deviances.solution, droppable(terms), []
    for term in terms:
        if term in outermost:
            changes += _changes(model, [(term, terms)])
            continue
        held = averaged_effect(model.design, term) @ model.coefficients.as_written()
        if not model.follows_likelihood:
            changes.append(joint_test(model, held))
        else:
            constrained = iterate(solution.regression, solution.estimate, held=held)
            if not constrained.converged:
                return None
            increase = constrained.deviance - solution.estimate.deviance
            changes.append(Joint(held.shape[0], increase, model.estimator.df))
    return changes
