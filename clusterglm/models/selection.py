"""Choosing between models: a test of nested fits, and stepwise selection."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd

from clusterglm.checks import Finding, Findings
from clusterglm.data import Block
from clusterglm.design.columns import Term
from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.families import family_named
from clusterglm.inference.wald import Joint
from clusterglm.models import anova_tables, term_tests
from clusterglm.models.anova_tables import TermTests
from clusterglm.models.estimation import refit
from clusterglm.models.fit import Fit, model_of
from clusterglm.models.mixed.comparison import likelihood_ratios
from clusterglm.models.mixed.model import MixedModel
from clusterglm.models.model import Model
from clusterglm.models.wald_tests import wald, with_intercept, with_last
from clusterglm.solver.solve import Solver


def anova(*fits: Fit) -> TermTests:
    """Test nested fits against each other, each against the next smaller.

    The test is F where the dispersion is estimated, the likelihood ratio where it is known, and
    Wald's if the largest fit has a robust covariance. One fit alone gives ``fit.anova()``.

    Parameters
    ----------
    *fits : Fit
        Fits to the same rows, in any order.

    Returns
    -------
    Table

    Examples
    --------
    >>> data = {"g": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
    >>> table = cg.anova(cg.lm("y ~ 1", data), cg.lm("y ~ g", data))
    >>> table.to_frame()[["df", "statistic", "p_value"]].round(4).values.tolist()[1]
    [2.0, 5.4833, 0.0369]
    """
    models = sorted(map(model_of, fits or [None]), key=lambda model: model.parameters)
    if len(models) == 1:
        return term_tests.anova(models[0], 1)
    models = [_align_tree_half(model, models[-1]) for model in models]
    for small, big in itertools.pairwise(models):
        _require_nested(small, big)
    if any(isinstance(model, MixedModel) for model in models):
        return likelihood_ratios(models)
    largest = models[-1]
    changes = [Joint(0, np.nan, np.nan)] + [
        _change(small, big, largest) for small, big in itertools.pairwise(models)
    ]
    # Leakage in any of the models invalidates the tests that involve it.
    judged = next((model for model in models[::-1] if model.leakage_note), largest)
    frame = term_tests.tests(judged, changes, largest.dispersion)
    frame["df"] = frame["df"].where(frame.index > 0)
    fitted = {
        "term": [model.recipe.formula.text for model in models],
        "df_residual": [model.df_residual for model in models],
        "rss" if largest.family.is_linear else "residual_deviance": [
            m.deviances.residual for m in models
        ],
    }
    method = term_tests.method_note(judged, frame["p_value"][1:].hasnans)
    note = f"Each model is tested against the one above it. {method}"
    frame = pd.concat([pd.DataFrame(fitted), frame], axis=1)
    return anova_tables.of_nested("Comparison of nested models", frame, [note], models)


def _align_tree_half(model: Model, largest: Model) -> Model:
    """Return `model` refitted on the rows of `largest`, if one tree() term split the data of both.

    Of rows that are equal for the tree, the model's other columns decide which are held back.
    """
    formula, outer = model.recipe.formula, largest.recipe.formula
    trees = [name for name, call in formula.calls if call.startswith("tree(")]
    is_submodel = (
        model.method == largest.method
        and (formula.response, formula.offsets) == (outer.response, outer.offsets)
        and set(formula.calls) <= set(outer.calls)
        and set(formula.every_variable) < set(outer.every_variable)
    )
    if not (trees and is_submodel and model.sample.training and largest.sample.training):
        return model
    return refit(largest, formula) if _have_same_totals(model, largest) else model


def _have_same_totals(first: Model, second: Model) -> bool:
    totals = first.sample.outcomes[:2], second.sample.outcomes[:2]
    return first.nobs == second.nobs and np.allclose(*totals, rtol=1e-9)


def _require_nested(small: Model, big: Model) -> None:
    if small.method.family != big.method.family or small.method.firth != big.method.firth:
        raise ClusterGLMError(
            "The fits differ in family, link or method, so no test of terms compares them. For "
            "Poisson against negative binomial, or one link against another, compare their AIC."
        )
    if not _same_rows(small, big):
        raise ClusterGLMError(
            f"The fits differ in their rows ({small.nobs:,} and {big.nobs:,}), response or "
            "weights. Drop the rows that either model lacks values for, and fit both again."
        )
    inner, outer = ({frozenset(t): t for t in m.recipe.formula.terms} for m in (small, big))
    if not _spans(big, small, inner.keys() <= outer.keys()):
        raise ClusterGLMError(
            f"{small.recipe.formula.text} is not a special case of {big.recipe.formula.text}, so "
            "no such test applies. Compare their AIC, or use cg.cross_validate."
        )


def _change(small: Model, big: Model, largest: Model) -> Joint:
    inner, outer = ({frozenset(t): t for t in m.recipe.formula.terms} for m in (small, big))
    df = big.coefficients.rank - small.coefficients.rank
    if largest.follows_likelihood:
        fall = small.deviances.residual - big.deviances.residual
        if big.family.free_parameters:  # each fit's deviance is at its own θ
            fall = 2 * (big.deviances.log_likelihood - small.deviances.log_likelihood)
        return Joint(df, fall, largest.estimator.df)
    if big.method != largest.method:
        raise ClusterGLMError("The larger fits differ in vcov=. Give them the same.")
    added = [outer[key] for key in outer if key not in inner]
    test = wald(with_last(with_intercept(big), added), added)
    same_offsets = set(small.recipe.formula.offsets) == set(big.recipe.formula.offsets)
    if not (inner.keys() <= outer.keys() and same_offsets and test[0] == df):
        raise ClusterGLMError(
            "A Wald test needs the larger formula to be the smaller one plus some terms. Rewrite "
            "it so."
        )
    return test


def _same_rows(first: Model, second: Model) -> bool:
    rows = first.training("anova()").rows, second.training("anova()").rows
    if not _have_same_totals(first, second):
        return False
    if isinstance(rows[0], Block) and isinstance(rows[1], Block):
        return np.array_equal(rows[0].response, rows[1].response)
    return True


def _spans(big: Model, small: Model, terms_are_nested: bool) -> bool:
    """Whether the larger design reproduces an arbitrary linear predictor of the smaller."""
    rows, small_rows = big.training("anova()").rows, small.training("anova()").rows
    if not (isinstance(rows, Block) and isinstance(small_rows, Block)):
        return terms_are_nested
    lengths = small.deviances.solution.estimate.inverse.lengths
    arbitrary = np.random.default_rng(0).uniform(1, 2, len(lengths)) * lengths.max(initial=1)
    target = small_rows.each(
        small.coefficients.layout.predictor(arbitrary / np.where(lengths, lengths, 1))
    )
    target += 0 if small_rows.offset is None else small_rows.offset
    solver = Solver(
        replace(rows, y=target, weights=None),
        rows.size,
        family_named("gaussian"),
        0,
        big.deviances.solver.far,
    )
    return solver.solve(big.design).estimate.deviance <= 1e-12 * (target @ target + rows.size)


def step(fit: Fit, criterion: str = "aic", direction: str = "backward") -> Fit:
    """Select terms one at a time, never leaving an interaction without the terms inside it.

    Every candidate is fitted on the rows of `fit`, whose terms are the most that can be chosen.

    Parameters
    ----------
    fit : Fit
    criterion : {"aic", "bic"}
    direction : {"backward", "forward", "both"}
        "forward" starts from no terms; the other two start from `fit`.

    Returns
    -------
    Fit
        Its p-values ignore the selection, as its summary says.

    Examples
    --------
    >>> data = {"y": [1, 2, 4, 5, 5, 7], "x": [1, 2, 3, 4, 5, 6], "noise": [1, 0, 0, 1, 0, 1]}
    >>> cg.step(cg.lm("y ~ x + noise", data)).formula
    'y ~ x'
    """
    model = model_of(fit)
    one_of("direction", direction, ("backward", "forward", "both"))
    penalty = np.log(model.nobs) if one_of("criterion", criterion, ("aic", "bic")) == "bic" else 2
    model.training("step()")
    if not np.isfinite(model.log_likelihood) or model.method.firth:
        raise ClusterGLMError(
            f"This fit has no {criterion.upper()} to select by: quasi and Tweedie families, "
            "Firth's fit and a perfect fit have no usable likelihood. Use fit.drop1() or "
            "cg.cross_validate."
        )
    chosen = _search(model, penalty, direction)
    formula, design = model.recipe.formula, model.design
    lost_its_constant = design.has_constant and not set(chosen) & set(design.cell_terms)
    formula = formula.with_terms(sorted(chosen, key=len), formula.intercept or lost_its_constant)
    selected, known = refit(model, formula), {finding.kind for finding in model.checks}
    Findings(finding for finding in selected.checks if finding.kind not in known).warn()
    note = Finding(
        "selection",
        f"These terms were chosen by {criterion.upper()} from {model.recipe.formula.text}. "
        "The p-values and intervals ignore that selection, so they overstate the evidence.",
        warns=False,
    )
    return Fit(replace(selected, checks=Findings([*selected.checks, note])))


def _search(model: Model, penalty: float, direction: str) -> list[Term]:
    deviances, scope = model.deviances, model.recipe.formula.terms
    fits: dict[frozenset[Term], tuple[float, int]] = {}
    # A model without a term fits no better than a larger one did without it.
    floors: dict[Term, float] = {}

    def fit(terms: list[Term]) -> tuple[float, int]:
        if (key := frozenset(terms)) not in fits:
            fits[key] = deviances.of_terms(terms)
        return fits[key]

    def criterion(deviance: float, rank: int) -> float:
        return penalty * rank - 2 * deviances.log_likelihood_at(deviance)

    def contenders(chosen: list[Term], fewer: dict[Term, list[Term]]) -> list[list[Term]]:
        """The smaller models, less those that need no refit to be ruled out."""
        # A linear model needs no refits, and under aliasing only a refit tells the rank.
        if model.family.is_linear or model.coefficients.aliased.any():
            return list(fewer.values())
        bounds, least = dict.fromkeys(fewer, -np.inf), criterion(*fit(chosen))
        for term in fewer.keys() & floors.keys():
            bounds[term] = criterion(floors[term], deviances.design_with(fewer[term]).width)
        for term in sorted(fewer, key=bounds.__getitem__):
            if bounds[term] < least + 1e-6:
                floors[term], least = fit(fewer[term])[0], min(least, criterion(*fit(fewer[term])))
        return [terms for terms in fewer.values() if frozenset(terms) in fits]

    chosen = [] if direction == "forward" else list(scope)
    while True:
        smaller, more = _neighbours(chosen, scope, direction)
        fewer = contenders(chosen, smaller)
        redundant = [terms for terms in fewer if fit(terms)[1] == fit(chosen)[1]]
        best = min([chosen, *fewer, *more], key=lambda terms: criterion(*fit(terms)))
        if not redundant and criterion(*fit(best)) > criterion(*fit(chosen)) - 1e-7:
            return chosen
        chosen = redundant[-1] if redundant else best
        if chosen in more:
            floors.clear()


def _neighbours(
    chosen: list[Term], scope: tuple[Term, ...], direction: str
) -> tuple[dict[Term, list[Term]], list[list[Term]]]:
    """The models with one term fewer, by that term, and those with one more."""
    dropped = [] if direction == "forward" else term_tests.droppable(chosen)
    absent = [] if direction == "backward" else [term for term in scope if term not in chosen]
    added = [t for t in absent if not any(term_tests.contains(t, other) for other in absent)]
    fewer = {term: [t for t in chosen if t != term] for term in dropped}
    return fewer, [[*chosen, t] for t in added]
