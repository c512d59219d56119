"""The answer is the same however the rows are split."""

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
every_model = pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ site * x + g", {"family": "gaussian", "weights": "w", "vcov": "HC3"}),
        ("y ~ g + x + z + I(x + z)", {"family": "gaussian"}),
        ("count ~ g * h", {"family": "quasipoisson"}),
        ("count ~ site + x + offset(o)", {"family": "poisson", "vcov": {"CR1": "firm"}}),
        ("event ~ site + x", {"family": "binomial"}),  # separated
        ("event ~ g + x", {"family": "binomial", "method": "firth"}),
    ],
)


def numbers(fit, rows):
    return np.concatenate([fit.coef, np.ravel(fit.cov), fit.glance(), fit.predict(rows)])


@every_model
@pytest.mark.parametrize("size", [37, 500])
def test_blocks_in_memory(rows, split_rows, formula, options, size):
    whole = numbers(cg.glm(formula, rows, **options), rows)
    split_rows(size)
    by_site = rows.sort_values("site")  # so that most blocks lack most levels
    assert_allclose(numbers(cg.glm(formula, by_site, **options), rows), whole, 1e-8, 1e-10)


@every_model
def test_uneven_partitions(rows, formula, options):
    by_site = rows.sort_values("site", ignore_index=True)
    parts = dd.from_pandas(by_site, 1).repartition(divisions=[0, 1, 300, len(rows) - 1])
    split, whole = (numbers(cg.glm(formula, data, **options), rows) for data in (parts, rows))
    assert_allclose(split, whole, 1e-8, 1e-10)
