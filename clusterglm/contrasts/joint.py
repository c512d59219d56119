"""Each term's test on the reference grid: that all of its contrasts are zero together."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from clusterglm.contrasts.arguments import Fitted, Names, Settings, basis_of
from clusterglm.contrasts.grid import Grid
from clusterglm.contrasts.linear_functions import functions_of
from clusterglm.contrasts.listing import Listing
from clusterglm.design.columns import Term
from clusterglm.errors import ClusterGLMError
from clusterglm.inference.basis import Basis
from clusterglm.inference.wald import f_tail, joint_test
from clusterglm.report import Table
lazy from clusterglm.teaching.worked import Worked

MAX_CELLS = 2_000


class JointTests(Table):
    """A `Table` of joint tests that remembers its model."""

    def __init__(self, title: str, frame: pd.DataFrame, notes: list[str], basis: Basis) -> None:
        super().__init__(title, frame, notes)
        self._basis = basis

    def explain(self) -> Worked:
        """A worked solution for the first few tests."""
        from clusterglm.teaching.terms.joint import explain

        return explain(self)


def joint_tests(fit: Fitted, by: Names = None, *, at: Settings = None) -> JointTests:
    """Test each term, with other factors weighted equally and covariates at their means.

    These are Wald tests of type 3, whatever the coding, and they allow for empty and nested cells.

    Parameters
    ----------
    by : str or list of str, optional
        Test within each level: the simple effects of a factorial.
    fit, at
        As for `means`.

    Returns
    -------
    Table
        `term, df, statistic, p_value`, and `df_denominator` if the statistic is F.

    Examples
    --------
    >>> cells = {"a": list("xxxxyyyy"), "b": list("uuvvuuvv"), "y": [1, 3, 2, 4, 1, 3, 7, 9]}
    >>> table = cg.contrasts.joint_tests(cg.lm("y ~ a * b", cells), by="b")
    >>> table.to_frame()["statistic"].round(4).tolist()
    [0.0, 12.5]
    """
    basis = basis_of(fit)
    whole = Grid(basis, [], by, at)
    within = {
        name for name, v in basis.design.variables.items() if set(whole.axes_of(v)) <= set(whole.by)
    }
    terms = dict.fromkeys(tuple(x for x in term if x not in within) for term in basis.design.order)
    rows = [
        (family, ":".join(term), *joint_test(basis, functions), is_partial)
        for term in filter(None, terms)
        for family, (functions, is_partial) in enumerate(_hypotheses(whole, term, list(terms)))
    ]
    if not (rows := sorted((row for row in rows if row[2] or row[5]), key=lambda row: row[0])):
        raise ClusterGLMError("The model has no term to test here. Add one, or leave out by=.")
    family, names, df, chi_squared, df_residual, is_partial = map(np.array, zip(*rows, strict=True))
    ratio, has_f = chi_squared / np.where(df, df, np.nan), np.isfinite(basis.estimator.df)
    columns = Listing(whole).by_columns(family) | {"term": names, "df": df}
    columns |= {"df_denominator": df_residual} if has_f else {}
    columns |= {
        "statistic": ratio if has_f else ratio * df,
        "p_value": f_tail(ratio, df, df_residual),
    }
    notes = [
        f"Wald {'F' if has_f else 'χ²'} tests, with other factors weighted equally and covariates "
        f"at their means{', except as at= sets them' * bool(whole.fixed)}. They are not adjusted "
        "for multiplicity.",
        *basis.footnotes,
    ]
    if is_partial.any():
        notes.append("Where cells are empty, only the contrasts that can be estimated are tested.")
    if not df.all():
        notes.append("NaN, with df 0: none of that term's contrasts can be estimated.")
    if np.isnan(chi_squared).any():
        reasons = basis.estimator.withholding_notes or [
            "NaN: an estimate is infinite, or its covariance is unknown. Try fit.anova()."
        ]
        notes += [reason for reason in reasons if reason not in notes]
    title = f"Joint tests: {basis.recipe.formula.response}"
    return JointTests(title, pd.DataFrame(columns), notes, basis)


def _hypotheses(
    whole: Grid, term: Term, terms: list[Term]
) -> Iterator[tuple[sparse.csr_array, bool]]:
    """For each by-group: the contrasts among the term's cells that no smaller term accounts for."""
    basis, design = whole.basis, whole.basis.design
    numerics = [name for name in term if name in design.numerics]
    parents = [x for name in term for x in basis.nesting.get(name, ())]
    titles = {x: design.factors[x].title for x in (*term, *parents) if x in design.factors}
    titles = {name: title for name, title in titles.items() if title not in whole.by}
    grid = Grid(basis, list(dict.fromkeys(titles.values())), whole.by, whole.fixed)
    margins = [
        [titles[name] for name in other if name in titles]
        for other in [*terms, (), *((x,) for x in parents if x in titles)]
        if set(other) < {*term, *parents}
        and not set(term) <= set(other)
        and set(numerics) <= set(other)
    ]
    columns = list(itertools.product(*(range(design.numerics[name].width) for name in numerics)))
    family = Listing(grid).family
    if np.bincount(family).max() * len(columns) > MAX_CELLS:
        raise ClusterGLMError(
            f"{':'.join(term)} has more than {MAX_CELLS:,} cells, the limit of a joint test. "
            "Use fit.anova(), or choose levels with at=."
        )
    each = [functions_of(grid, units=dict(zip(numerics, js, strict=True))) for js in columns]
    for groups in np.split(np.arange(grid.count), np.flatnonzero(np.diff(family)) + 1):
        indicators = [np.zeros((0, len(groups)))]
        for margin in margins:
            places = np.array([0 * groups, *(grid.groups.places[x][groups] for x in margin)])
            cell = np.unique(places, axis=1, return_inverse=True)[1].ravel()
            indicators.append(cell == np.arange(cell.max() + 1)[:, None])
        contrasts = sparse.csr_array(_null_rows(np.vstack(indicators)))
        yield _estimable(basis, sparse.vstack([contrasts @ x[groups] for x in each], format="csr"))


def _estimable(basis: Basis, functions: sparse.csr_array) -> tuple[sparse.csr_array, bool]:
    """Independent combinations that the data determine, and whether there were any others."""
    null = basis.coefficients.null_space
    is_partial = not basis.coefficients.estimable(functions).all()
    if is_partial and null is not None:
        moves = functions @ null
        kept = _null_rows(moves[:, np.unique(moves.indices)].toarray().T)
        functions = sparse.csr_array(kept @ functions)
        values, vectors = np.linalg.eigh((functions @ functions.T).toarray())
        functions = sparse.csr_array(
            vectors[:, values > 1e-14 * values.max(initial=1)].T @ functions
        )
    return functions, is_partial


def _null_rows(matrix: np.ndarray) -> np.ndarray:
    return linalg.null_space(matrix, 1e-7).T if len(matrix) else np.eye(matrix.shape[1])
