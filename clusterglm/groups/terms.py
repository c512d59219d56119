"""Groups as a term of a model formula, such as `kmeans(income, travel, k=4)`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from clusterglm.arguments import SEED
from clusterglm.data import Data, Scope
from clusterglm.errors import ClusterGLMError, one_of, suggestion
from clusterglm.formula.lexer import quote, unquote
from clusterglm.groups import trees
from clusterglm.groups.centers import kmeans, kmedians
from clusterglm.groups.halving import ModelRows
from clusterglm.groups.hierarchy import hclust
from clusterglm.groups.inputs import keep_apart, learn_inputs, weighted_names
from clusterglm.groups.learning import LearningRows
from clusterglm.groups.mixtures import mixture
from clusterglm.groups.people import head_counts
from clusterglm.groups.result import Groups
from clusterglm.groups.spectral_clusters import spectral

_LEARNERS: dict[str, Callable[..., Groups]] = {
    learner.__name__: learner
    for learner in (kmeans, kmedians, hclust, mixture, spectral, trees.tree)
}
METHODS = tuple(_LEARNERS)


def learn_term(
    method: str,
    inputs: Sequence[str],
    options: dict[str, Any],
    data: Data,
    scope: Scope,
    rows: ModelRows,
) -> Groups:
    """Learn a term's groups from a model's rows, each counted as the people it stands for.

    Clusters never see the response, so all rows serve both them and the model. A tree does see it,
    so it is grown on a random half, and the model gets `rows.remainder()`.
    """
    options = _with_defaults(one_of("method", method, METHODS), options)
    given = options.get("row_weights")
    taken = (*rows.response.columns, *rows.reserved, given if isinstance(given, str) else None)
    others = [quote(name) for name in data.names if name not in taken]
    texts = [each for text in inputs for each in (others if text == "." else [text])]
    named = set(map(unquote, inputs)) | weighted_names(options.get("weights"))
    learned = learn_inputs(texts, named, data, scope, method != "tree")
    keep_apart(rows.response.name, rows.response.columns, learned.inputs)
    if method == "tree":
        whole = LearningRows.of(learned, data, rows.known, options.pop("missing"))
        whole.notes = list(learned.notes)  # The model reports the rows that are incomplete.
        return rows.grow(whole, **options)
    counted = learned._replace(counts=head_counts(rows.block, rows.family))
    return _LEARNERS[method](counted, data, **options)


def _with_defaults(method: str, options: dict[str, Any]) -> dict[str, Any]:
    _, _, *parameters = inspect.signature(_LEARNERS[method]).parameters.values()
    defaults = {parameter.name: parameter.default for parameter in parameters}
    if method == "tree":  # The model supplies its family and weights.
        own = ("max_depth", "min_leaf", "cp", "missing")
        defaults = {name: defaults[name] for name in own} | {"seed": SEED}
    for name in options:
        if name not in defaults:
            raise ClusterGLMError(
                f"{method}() has no option {name}=. {suggestion(name, [*defaults, 'name'])}"
            )
    options = defaults | options
    if options.get("k") is inspect.Parameter.empty:
        raise ClusterGLMError(
            f"{method}() needs the number of clusters, by name: {method}(a, b, k=3)."
        )
    return options
