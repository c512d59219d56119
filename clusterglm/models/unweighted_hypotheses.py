"""lmerTest's hypotheses of types 1 and 2, which follow SAS and depend on the design alone.

A term's contrasts are its rows of the unit upper triangular factor of X'X (Kuznetsova, Brockhoff
and Christensen 2017). The default tests take that factor from X'V⁻¹X instead.
"""

import numpy as np
from scipy import linalg, sparse

from clusterglm.data import Block
from clusterglm.design.columns import Term
from clusterglm.design.layout import Layout
from clusterglm.errors import ClusterGLMError
from clusterglm.formula import Design
from clusterglm.formula.expressions.namespace import name_called
from clusterglm.inference.wald import MAX_JOINT, Joint, joint_test
from clusterglm.models.model import Model
from clusterglm.models.wald_tests import list_estimated_columns

_MATRIX_FUNCTIONS = ("scale", "poly", "ns", "bs")


def compute_unweighted_tests(model: Model, kind: int) -> list[Joint]:
    """Return a test of each term, of type `kind` (1 or 2). `model` has an intercept if it can."""
    design, terms = model.design, model.recipe.formula.terms
    if design.width > MAX_JOINT:
        raise ClusterGLMError(
            f'method="lmerTest" takes at most {MAX_JOINT:,} coefficients; got {design.width:,}. '
            "Leave method= out."
        )
    gram, tests = _compute_gram_matrix(model), []
    for index, term in enumerate(terms):
        later = terms[index + 1 :]
        if kind == 2:
            later = tuple(other for other in terms if _contains(design, other, term))
        earlier = [other for other in design.order if other != term and other not in later]
        before, own, after = (list_estimated_columns(model, x) for x in (earlier, [term], later))
        columns = np.array(before + own + after, int)
        root = linalg.cholesky(gram[np.ix_(columns, columns)])
        rows = (root / root.diagonal()[:, None])[len(before) : len(before) + len(own)]
        functions = sparse.csr_array(rows) @ model.coefficients.as_written()[columns]
        tests.append(joint_test(model, functions))
    return tests


def _compute_gram_matrix(model: Model) -> np.ndarray:
    """Return X'X for the fixed columns as written, without the prior weights."""
    layout = Layout(model.design)

    def multiply(block: Block) -> np.ndarray:
        matrix = layout.matrix(block)
        return (matrix.T @ matrix).toarray()

    return model.training("anova()").rows.total(multiply)


def _contains(design: Design, outer: Term, inner: Term) -> bool:
    """Whether `outer` adds only factors to `inner`. lmerTest counts an R matrix as a factor."""

    def is_covariate(name: str) -> bool:
        if (variable := design.numerics.get(name)) is None:
            return False
        return variable.width == 1 and name_called(variable.source.tree) not in _MATRIX_FUNCTIONS

    return set(inner) < set(outer) and not any(map(is_covariate, set(outer) - set(inner)))
