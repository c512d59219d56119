"""Opening a saved model. Each layer rebuilds its own objects; no code in the file is run."""

import os
from collections.abc import Callable
from typing import Any

from clusterglm.errors import ClusterGLMError
from clusterglm.groups import Groups
from clusterglm.models import Fit
from clusterglm.penalized import Lasso, PretrainedLasso
from clusterglm.storage import read_model

_KINDS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "fit": Fit.from_dict,
    "groups": Groups.from_dict,
    "lasso": Lasso.from_dict,
    "pretrained_lasso": PretrainedLasso.from_dict,
}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a fit, groups or a lasso that was written by its `save` method.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Fit, Groups, Lasso or PretrainedLasso

    Examples
    --------
    >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
    >>> path = getfixture("tmp_path") / "model.json"
    >>> cg.lm("y ~ cluster", outcomes).save(path)
    >>> cg.load(path).predict({"cluster": ["B"]}).round(6).tolist()
    [12.0]
    """
    kind, content = read_model(path)
    try:
        return _KINDS[kind](content)
    except ClusterGLMError:
        raise
    except Exception as error:  # the content is anyone's, so it can be wrong in any way
        raise ClusterGLMError(
            f"'{path}' is damaged: it does not hold a whole {kind}. Save the model again."
        ) from error
