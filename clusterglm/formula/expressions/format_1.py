"""What some functions meant in models saved in format 1, which must go on predicting as they did.

Each differed from R. An expression that means R's version says `"revised": true` when it is saved.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import patsy

from clusterglm.data.matching import as_text
from clusterglm.formula.expressions.functions import FUNCTIONS
from clusterglm.formula.expressions.values import as_numbers


def _log(x: Any, base: Any = None) -> Any:
    return np.log(as_numbers(x)) / (1 if base is None else np.log(as_numbers(base)))


def _factor(x: Any, levels: Any = None, labels: Any = None, ordered: bool = False) -> Any:
    return FUNCTIONS["factor"](x, levels, labels, ordered=ordered)


def _text(label: Any) -> str:
    return f"{label:.15g}" if isinstance(label, float) else as_text(label)


FIRST_MEANINGS: dict[str, Callable[..., Any]] = {
    "round": lambda x, digits=0: np.round(as_numbers(x), digits),
    "log": _log,
    "as.character": functools.partial(FUNCTIONS["as.character"], _spell=_text),
    "interaction": functools.partial(FUNCTIONS["interaction"], _spell=_text),
    "factor": _factor,
    "as.factor": _factor,
    "contr.treatment": patsy.Treatment,
    "contr.sum": patsy.Sum,
}
