"""Linear and generalised linear models: fitting, tests, prediction and validation."""

from clusterglm.models.description import describe
from clusterglm.models.fit import Fit
from clusterglm.models.lm_glm import glm, lm
from clusterglm.models.selection import anova, step
from clusterglm.models.side_by_side import model_table
from clusterglm.models.validation import cross_validate

__all__ = ["Fit", "anova", "cross_validate", "describe", "glm", "lm", "model_table", "step"]
