"""Learn groups from some rows, and score any other rows into them."""

from clusterglm.groups.centers import kmeans, kmedians
from clusterglm.groups.choosing import choose_k
from clusterglm.groups.hierarchy import hclust
from clusterglm.groups.mixtures import mixture
from clusterglm.groups.nearest_labels import knn
from clusterglm.groups.result import Groups
from clusterglm.groups.spectral_clusters import spectral
from clusterglm.groups.trees import tree
from clusterglm.groups.typing_tools import TypingTool

__all__ = [
    "Groups",
    "TypingTool",
    "choose_k",
    "hclust",
    "kmeans",
    "kmedians",
    "knn",
    "mixture",
    "spectral",
    "tree",
]
