"""The worked solution of learned groups: the step that each method repeats, on these rows."""

from collections.abc import Sequence

from clusterglm.groups.hierarchy import Hierarchy
from clusterglm.groups.result import Groups
from clusterglm.groups.trees import Tree
from clusterglm.teaching.groups import centres, merges, splits
from clusterglm.teaching.groups.rows import Placed, sizes
from clusterglm.teaching.worked import Step, Worked

# These methods have no step that a calculator could repeat.
_ACCOUNTS = {
    "mixture": (
        "Each group is a probability distribution with a share of the rows. The EM algorithm "
        "alternates two steps until the likelihood stops rising. By Bayes' rule, a row's chance of "
        "being in a group is the group's share times its density at the row, over the sum of those "
        "products. Then each group's share and distribution are estimated again, counting each row "
        "by that chance. A row's label is its likeliest group."
    ),
    "spectral": (
        "Similar rows are joined in a graph. The leading eigenvectors of that graph give each row "
        "new coordinates, in which well-connected rows lie together, and k-means clusters those."
    ),
    "knn": "A row takes the label that is commonest among the nearest labelled rows.",
}
_BY_SCORES = "Each group has a score that is a weighted sum of the inputs, and the highest wins."
_ALWAYS_GROUPS = (
    "The method returns groups even if the rows have none, and their numbers are only labels. Do "
    "not test whether they differ in the inputs that formed them: they were made to."
)


def explain(groups: Groups) -> Worked:
    titled: dict[str, Sequence]
    if isinstance(groups, Tree):
        titled = splits.steps(groups)
    else:
        if isinstance(groups, Hierarchy):
            titled = merges.steps(groups, Placed.of(groups))
        elif groups.method in ("kmeans", "kmedians"):
            titled = centres.steps(groups, Placed.of(groups))
        else:
            titled = {"Method": [_ACCOUNTS.get(groups.method, _BY_SCORES)]}
        titled["Interpretation"] = [sizes(groups)]
        if groups.method in ("kmeans", "kmedians", "hclust", "mixture", "spectral"):
            titled["Common mistake"] = [_ALWAYS_GROUPS]
    steps = (Step(title, *parts) for title, parts in titled.items() if parts)
    return Worked(f"Worked solution: {groups._summary.title}", *steps)
