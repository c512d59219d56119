"""Cross-validation that learns everything again inside each fold: scaling, groups and model."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from clusterglm.data import Data, Scope, as_data, as_source, caller_scope
from clusterglm.errors import ClusterGLMError, listing, warn
from clusterglm.families import Family, family_named
from clusterglm.families.measures import RULED_OUT, measures_of
from clusterglm.formula import Formula, learn, parse
from clusterglm.formula.lexer import strip_factor_call
from clusterglm.groups import Groups
from clusterglm.models.estimation import from_formula
from clusterglm.models.fold_groups import (
    attach_fold_labels,
    list_learner_columns,
    select_leaked_groups,
)
from clusterglm.models.folds import Units, held_out_units
from clusterglm.models.group_terms import find_term_columns, get_named_groups
from clusterglm.models.model import Method
from clusterglm.models.prediction import spread_over
from clusterglm.report import Table
from clusterglm.report.progress import progress


class Procedure(Protocol):
    """How a model other than a formula was made, so that each fold can make it again."""

    @property
    def family(self) -> Family: ...

    @property
    def is_weighted(self) -> bool: ...

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads besides those of its formula."""

    @property
    def groups(self) -> Any:
        """The column or `Groups` within which it fits, if any."""

    def with_groups(self, column: str) -> Procedure:
        """The same procedure within the groups of this column."""

    def formula_without(self, column: str | None) -> Formula:
        """Its formula, with this column kept out of any dot."""

    def held_out(
        self, formula: Formula, train: Data, test: Data, counts: np.ndarray | None, **options: Any
    ) -> np.ndarray:
        """The means that a fit to `train`, whose rows hold `counts` of people, gives `test`."""


class CrossValidation(Table):
    """A row for each model. ``.folds`` is the table of each fold's own measures.

    Examples
    --------
    >>> table = cg.cross_validate("y ~ 1", {"y": [1, 2, 3, 6], "half": [1, 1, 2, 2]}, folds="half")
    >>> table.folds.to_frame()["mse"].round(2).tolist()
    [9.25, 11.25]
    """

    def __init__(
        self, title: str, frame: pd.DataFrame, notes: list[str], folds: pd.DataFrame
    ) -> None:
        super().__init__(title, frame, notes)
        self.folds = Table(f"{title}, fold by fold", folds)


def cross_validate(
    formulas: Mapping[str, Any] | str,
    data: Any,
    family: Any = "gaussian",
    folds: Any = 5,
    *,
    link: str | None = None,
    power: float | None = None,
    event: Any = None,
    weights: Any = None,
    seed: int = 0,
) -> CrossValidation:
    """Compare models by how well each predicts rows that it was not fitted on.

    Parameters
    ----------
    formulas : dict
        Names and formulas, all with the same response. A lasso or a pretrained lasso may take a
        formula's place: each fold fits it again, with its own lambda and its own clusters.
    data, family, link, power, event, weights
        As for `glm`.
    folds : int or str
        How many folds, with events spread evenly; or the column that holds them. The people
        behind counts of events, or behind frequency weights, are dealt out one by one.
    seed : int

    Returns
    -------
    Table
        The measures of `Fit.assess`, averaged over the folds, and the standard errors of those
        averages. Every model is judged on the same rows. ``difference`` is a model's loss less the
        first's, and ``difference_se`` is paired by fold. ``.folds`` has each fold's measures.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.choice([-5.0, 0.0, 5.0], 90) + rng.normal(size=90) / 2
    >>> data = {"x": x, "y": np.abs(x).round(-1) + (np.abs(x) < 2) * 9 + rng.normal(size=90)}
    >>> table = cg.cross_validate({"line": "y ~ x", "groups": "y ~ kmeans(x, k=3)"}, data)
    >>> table.to_frame().set_index("model")["mse"].idxmin()
    'groups'
    """
    if not isinstance(as_source(data), Data):
        raise ClusterGLMError(
            "cross_validate needs all rows at once, which Dask data does not allow. Call "
            ".compute() on it or on a sample, or fit to some partitions and predict the others."
        )
    source, scope = as_data(data), caller_scope()
    method = Method(family_named(family, link, power))
    texts = {formulas: formulas} if isinstance(formulas, str) else formulas
    if not (isinstance(texts, Mapping) and texts):
        raise ClusterGLMError('Give the formulas by name: {"groups": "y ~ C(g)", "none": "y ~ 1"}.')
    for name, model in texts.items():
        if hasattr(model, "basis"):
            raise ClusterGLMError(
                f"Model {name!r} is a fit. Give its .formula, with its family and any weights=, "
                "since each fold fits it again."
            )
    fold_column = folds if isinstance(folds, str) else None
    columns = SimpleNamespace(names=[name for name in source.names if name != fold_column])
    procedures = {
        name: _procedure(name, model, method.family, weights)
        for name, model in texts.items()
        if hasattr(model, "procedure")
    }
    parsed = {
        name: procedures[name].formula_without(fold_column)
        if name in procedures
        else parse(text, columns)
        for name, text in texts.items()
    }
    first, *others = parsed.values()
    if any(formula.response != first.response for formula in others):
        raise ClusterGLMError(
            "The formulas have different responses, so their errors cannot be compared. Use one."
        )
    bare = parse(f"{first.response or ''} ~ 1", source)
    whole = learn(
        bare, source, scope, binomial=method.family.is_binomial, event=event, weights=weights
    )
    named = {
        strip_factor_call(text): groups
        for formula in parsed.values()
        for text in formula.every_variable
        if (groups := get_named_groups(text, source, scope)) is not None
    }
    # The groups of a pretrained lasso have no name, so the model's stands in.
    group_columns = {name: f"groups of {name}" for name in procedures}
    for name, procedure in procedures.items():
        if isinstance(procedure.groups, Groups):
            named[group_columns[name]] = procedure.groups
    leaked = select_leaked_groups(named, source, whole.recipe, method.family)
    for name, column in group_columns.items():
        if column in leaked:
            procedures[name] = procedures[name].with_groups(column)
    # The caller's vectors become columns here, so that they are split into folds too.
    term_columns = {
        column
        for formula in parsed.values()
        for column in find_term_columns(formula, whole.recipe, source, scope)
    }
    term_columns.update(list_learner_columns(leaked), *(x.columns for x in procedures.values()))
    term_columns = {column for column in term_columns if column in source}
    units = held_out_units(whole, method.family, folds, seed, term_columns)
    options = {"event": event, "weights": whole.recipe.weights and whole.recipe.weights.name}
    if units.weights_column:
        for name in parsed.keys() - procedures:  # faults in the response show only as written
            from_formula(parsed[name], source, scope, method, **options)
        options["weights"] = units.weights_column
    if units.response_column:
        parsed = {name: replace(f, response=units.response_column) for name, f in parsed.items()}
        options["event"] = None

    fold = units.fold
    etas = {name: np.full(len(fold), np.nan) for name in parsed}
    remarks: dict[str, Counter[str]] = {name: Counter() for name in parsed}
    labels = np.unique(fold[fold >= 0])
    for label in progress(labels, "Cross-validating"):
        kept, held = (fold != label) & (fold >= 0), fold == label
        train, test, counts = units.data(kept), units.data(held), units.counts(kept)
        attach_fold_labels(leaked, units, counts, train, test)
        for name, formula in parsed.items():
            try:
                if name in procedures:
                    means = procedures[name].held_out(formula, train, test, counts, **options)
                    with np.errstate(divide="ignore"):
                        etas[name][held] = method.family.link.of(means)
                else:
                    etas[name][held] = _held_out(
                        formula, train, test, scope, method, options, remarks[name]
                    )
            except ClusterGLMError as error:
                raise ClusterGLMError(
                    f"Model {name!r}, fold {units.fold_name(label)}: {error}"
                ) from error

    judged = ~np.isnan(np.array(list(etas.values()))).any(axis=0)
    if not judged.any():
        raise ClusterGLMError(
            "No held-out row could be predicted by every model. Drop factors whose levels do not "
            "repeat."
        )
    loss = "log_loss" if method.family.is_binomial else "deviance"
    table, by_fold = _tables(method.family, units, etas, judged, loss)
    notes = [
        f"{len(labels)} folds. Each measure is the mean of the folds' own, weighted by their size, "
        "and each _se is that mean's standard error."
    ]
    if others:
        notes.append(
            f"difference is the {loss} less that of {next(iter(parsed))!r}, so below 0 is better. "
            "Its error is paired by fold, and is the one to compare models by. It leaves out how "
            "the fits would vary with other training data."
        )
    if leaked:
        notes.append(f"Learned again in each fold, having seen the response: {listing(leaked)}.")
    if method.family.free_parameters:
        notes.append("Every deviance is at θ = 1, so that they compare.")
    if units.weights_column:
        notes.append("The people that each row stands for were split among the folds.")
    if not judged.all():
        lost = units.outcomes.weigh(~judged).sum() if units.are_people else np.sum(~judged)
        notes.append(f"{lost:,.0f} rows that some model could not predict are left out for all.")
    if "auc" in table and table["auc"].isna().any():
        notes.append("auc is NaN, because no fold has both outcomes. Use fewer folds.")
    if np.isinf(table["deviance"]).any():
        notes.append(f"Where a loss is infinite, {RULED_OUT}")
    for name, made in remarks.items():
        for remark, count in made.items():
            notes.append(f"{name}: {remark} in {count} fold(s).")
            warn(f"While cross-validating {notes[-1]}")
    return CrossValidation(f"Cross-validation: {first.response}", table, notes, by_fold)


def _procedure(name: str, model: Any, family: Family, weights: Any) -> Procedure:
    procedure: Procedure | None = model.procedure
    if procedure is None:
        raise ClusterGLMError(
            f"Model {name!r} was loaded from a file. Fit it again to validate it."
        )
    if replace(procedure.family, link=family.link) != family:
        raise ClusterGLMError(
            f"Model {name!r} has the {procedure.family.name} family, and cross_validate was given "
            f"{family.name}. Give both the same family, and the same power if it has one."
        )
    if procedure.is_weighted and weights is None:
        raise ClusterGLMError(f"Model {name!r} has weights. Give cross_validate the same weights=.")
    return procedure


def _held_out(
    formula: Formula,
    train: Data,
    test: Data,
    scope: Scope,
    method: Method,
    options: dict[str, Any],
    remarks: Counter[str],
) -> np.ndarray:
    model = from_formula(formula, train, scope, method, **options).predicting()
    rows, present = model.recipe.encode(test, strict=False)
    for factor in model.design.factors.values():
        if len(unseen := np.flatnonzero(factor.encode(test, strict=False) < -1)):
            labels = (
                listing(pd.unique(test[factor.column].iloc[unseen]).tolist())
                if factor.column
                else "a level"
            )
            remarks[
                f"{factor.title} had no training rows for {labels}, so those rows were left out"
            ] += 1
    # Findings about standard errors have no bearing on predictions.
    kinds = {"separation", "aliased", "numeric_labels", "suspect_levels", "bare_power"}
    remarks.update(
        {f"the fit had a finding of kind {f.kind!r}" for f in model.checks if f.kind in kinds}
    )
    return spread_over(present, model.integrate_predictor(rows, model.linear_predictor(rows)))


def _tables(
    family: Family, units: Units, etas: dict[str, np.ndarray], judged: np.ndarray, loss: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The measures by model, and by model and fold.

    Rows are ranked only within a fold: another fold's model has another intercept.
    """
    labels = np.unique(units.fold[judged])
    folds = [judged & (units.fold == label) for label in labels]
    sizes = np.array([units.outcomes.weigh(rows).sum() for rows in folds])
    scores, summaries = {}, []
    for name, eta in etas.items():
        each = [measures_of(family, units.outcomes[x], eta[x], units.are_people) for x in folds]
        scores[name] = own = pd.DataFrame(each, [units.fold_name(label) for label in labels])
        first = next(iter(scores.values()))
        means = {
            key: _mean_and_error(x.to_numpy(), sizes) for key, x in own.drop(columns="n").items()
        }
        own["difference"] = own[loss] - first[loss] if np.isfinite(first[loss]).all() else np.nan
        difference, error = _mean_and_error(own["difference"].to_numpy(), sizes)
        summaries.append(
            {"model": name, "n": round(own["n"].sum())}
            | {key: mean for key, (mean, _) in means.items()}
            | {f"{key}_se": error for key, (_, error) in means.items()}
            | {"difference": difference, "difference_se": error}
        )
    by_fold = pd.concat(scores, names=["model", "fold"]).reset_index()
    return pd.DataFrame(summaries), by_fold.assign(n=by_fold["n"].round().astype(int))


def _mean_and_error(values: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """Over the folds that have a value, weighted by their size."""
    known = ~np.isnan(values)
    values, shares, count = values[known], sizes[known] / sizes[known].sum(), known.sum()
    mean = values @ shares if count else np.nan
    if count < 2 or not np.isfinite(mean):
        return mean, np.nan
    return mean, np.sqrt(np.sum((shares * (values - mean)) ** 2) * count / (count - 1))
