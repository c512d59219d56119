"""What both kinds of result share: reading the rows to score, and the head of a summary."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from clusterglm.data import Data, as_data
from clusterglm.errors import ClusterGLMError, one_of, warn
from clusterglm.families import Family
from clusterglm.formula import Factor, Recipe
from clusterglm.penalized.features import FeatureRows, read_sample


def rows_to_predict(
    recipe: Recipe, data: Any, training: FeatureRows | Data | None, grouping: Factor | None = None
) -> FeatureRows:
    if data is not None:
        return read_sample(recipe, as_data(data), grouping)
    if training is None:
        raise ClusterGLMError("A saved model keeps no training rows. Give predict() some data.")
    return (
        training if isinstance(training, FeatureRows) else read_sample(recipe, training, grouping)
    )


def rows_to_assess(
    recipe: Recipe, data: Any, family: Family, grouping: Factor | None = None
) -> FeatureRows:
    sample = read_sample(recipe, as_data(data), grouping, outcomes=True)
    if not sample.weights.any():
        raise ClusterGLMError(
            "No row can be assessed. Each needs an outcome, every feature and a positive weight."
        )
    family.check_response(
        recipe.response.name, sample.block.response.min(), sample.block.response.max()
    )
    return sample


def predictions(sample: FeatureRows, link: ndarray, family: Family, scale: str) -> pd.Series:
    """One entry for each row of the table, with NaN for the rows that are not usable."""
    on_link = one_of("scale", scale, ("response", "link")) == "link"
    values = np.full(len(sample.index), np.nan)
    with np.errstate(over="ignore"):
        values[sample.indices] = link if on_link else family.link.inverse(link)
    if not on_link and (impossible := family.is_impossible(values)).any():
        warn(
            f'{impossible.sum():,} row(s) would have a negative mean, and get NaN. Use link="log".'
        )
        values[impossible] = np.nan
    return pd.Series(values, index=sample.index, name="fitted")


def heading(method: str, recipe: Recipe, description: str) -> str:
    formula = textwrap.shorten(recipe.formula.text, 86 - len(method), placeholder=" ...")
    return f"{method}: {formula}\n{description}"
