"""Dask data gives the in-memory answer, on a real local cluster."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import clusterglm as cg
from clusterglm import contrasts

pytestmark = [
    pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning"),
    pytest.mark.usefixtures("client"),
]


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def data(mixed):
    """Sorted, so that no partition has every level; the first has no usable row at all."""
    data = mixed.sort_values("g", ignore_index=True).assign(t=lambda d: d["z"] + 1.7e9)
    data["said"] = np.where(data["event"], "Yes", "No")
    return data.assign(x=data["x"].mask((data.index < 40) | (data.index % 17 == 0)))


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ g * h", {"family": "gaussian", "weights": "w"}),
        ("y ~ g + poly(x, 2) + t + scale(count)", {"family": "gaussian", "vcov": "HC3"}),
        ("said ~ g + x + C(w) + w", {"family": "binomial", "vcov": {"CR1": "count"}}),
        ("count ~ g + center(x) + offset(log(z))", {"family": "poisson"}),
        ("I(event * (g != 'd')) ~ g", {"family": "binomial"}),
    ],
)
def test_equals_in_memory(data, formula, options):
    frame = dd.from_pandas(data, npartitions=6)
    here, there = (cg.glm(formula, rows, **options) for rows in (data, frame))
    assert there.checks == here.checks
    pd.testing.assert_frame_equal(there.tidy(), here.tidy(), rtol=1e-7)
    pd.testing.assert_series_equal(there.glance(), here.glance())
    pd.testing.assert_series_equal(there.predict(frame).compute(), here.predict(data))
    pd.testing.assert_series_equal(there.predict().compute(), here.predict())
    pd.testing.assert_frame_equal(*(contrasts.means(fit, "g").to_frame() for fit in (there, here)))


def test_separation_by_the_linear_program(data):
    data = data.assign(y=data["event"].mask(data["w"] > 1, 1))
    here, there = (
        cg.glm("y ~ w + z", rows, "binomial") for rows in (data, dd.from_pandas(data, 2))
    )
    assert there.checks == here.checks and there.checks[0].kind == "separation"
    pd.testing.assert_series_equal(there.coef, here.coef)


def test_parquet_with_categories_and_scored_groups(data, tmp_path):
    data = data.astype({"g": pd.CategoricalDtype(list("dcba"))})
    dd.from_pandas(data, npartitions=3).to_parquet(tmp_path)
    frame, groups = dd.read_parquet(tmp_path), cg.kmeans("~ z + count", data, k=3)
    there = cg.lm("y ~ g + cluster", frame.assign(cluster=groups.assign(frame)))
    pd.testing.assert_series_equal(
        there.coef, cg.lm("y ~ g + cluster", data.assign(cluster=groups.labels)).coef
    )


@pytest.mark.parametrize("term", ["bs(z, df=4)", "kmeans(z, k=2)", "I(z - z.mean())", "z.rank()"])
def test_what_needs_all_rows_is_refused_by_name(data, term):
    with pytest.raises(cg.ClusterGLMError, match="all rows at once"):
        cg.lm(f"y ~ {term}", dd.from_pandas(data, npartitions=4).query("g > 'b'"))
