"""Learn groups, fit linear and generalised linear models from R-style formulas, show the working.

Examples
--------
>>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
>>> fit = cg.lm("y ~ 0 + C(cluster)", outcomes)
>>> cg.contrasts.means(fit).to_frame()["estimate"].round(6).tolist()
[6.0, 12.0, 8.0]
"""

from clusterglm.errors import ClusterGLMError, ClusterGLMWarning
from clusterglm.groups import (
    Groups,
    choose_k,
    hclust,
    kmeans,
    kmedians,
    knn,
    mixture,
    spectral,
    tree,
)
from clusterglm.models import Fit, anova, cross_validate, describe, glm, lm, model_table, step
from clusterglm.report import Table

# A fit needs none of these, so each is imported on first use.
lazy import clusterglm.contrasts as contrasts
lazy from clusterglm.io import load, read
lazy from clusterglm.penalized import Lasso, PretrainedLasso, lasso, pretrained_lasso
lazy from clusterglm.teaching.exams import exam
lazy from clusterglm.teaching.practice import practice

__version__ = "0.3.0"

__all__ = [
    "ClusterGLMError",
    "ClusterGLMWarning",
    "Fit",
    "Groups",
    "Lasso",
    "PretrainedLasso",
    "Table",
    "anova",
    "choose_k",
    "contrasts",
    "cross_validate",
    "describe",
    "exam",
    "glm",
    "hclust",
    "kmeans",
    "kmedians",
    "knn",
    "lasso",
    "lm",
    "load",
    "mixture",
    "model_table",
    "practice",
    "pretrained_lasso",
    "read",
    "spectral",
    "step",
    "tree",
]
