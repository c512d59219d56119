"""The lasso and elastic net from a formula, and the pretrained lasso over groups.

Importing this package is cheap: Numba is imported when the first path is solved.
"""

from clusterglm.penalized.fitting import lasso, pretrained_lasso
from clusterglm.penalized.pretrained import PretrainedLasso
from clusterglm.penalized.result import Lasso

__all__ = ["Lasso", "PretrainedLasso", "lasso", "pretrained_lasso"]
