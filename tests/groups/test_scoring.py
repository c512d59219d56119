import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.spatial.distance import cdist

from clusterglm.errors import ClusterGLMError, ClusterGLMWarning
from clusterglm.groups import hclust, kmeans, kmedians, mixture, spectral, tree
from clusterglm.groups.neighbors import RowSearch

every_method = pytest.mark.parametrize("method", [kmeans, kmedians, hclust, mixture, spectral])


@every_method
@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    rows=st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), min_size=2, max_size=30),
    k=st.integers(1, 5),
    standardize=st.booleans(),
)
def test_tied_rows_get_their_own_labels_back(method, rows, k, standardize):
    frame = pd.DataFrame(rows, columns=["a", "b"])
    if len(set(rows)) < max(k, 2):
        with pytest.raises(ClusterGLMError, match="distinct row"):
            method("~ .", frame, k, standardize=standardize)
        return
    try:
        groups = method("~ .", frame, k, standardize=standardize)
    except ClusterGLMError as error:
        assert method is mixture and ("collapsed" in str(error) or "Lower k" in str(error))
        return
    assert groups.levels == tuple(range(1, k + 1))
    assert groups.sizes.is_monotonic_decreasing and groups.sizes.min() > 0
    pd.testing.assert_series_equal(groups.assign(frame.iloc[::-1, ::-1])[::-1], groups.labels)
    assert groups.assign(frame.tail(1)).iloc[0] == groups.labels.iloc[-1]


@every_method
def test_units_constants_and_unweighted_columns_change_nothing(method, swiss):
    want = list(method("~ .", swiss, 3).labels)
    other = (swiss * [1e-9, 1e9, 1, 1, 1, 1]).assign(same=0.1, ignored=range(47))
    groups = method("~ .", other, 3, weights={"ignored": 0})
    assert list(groups.labels) == want
    assert list(groups.assign(other.assign(same=99, ignored=-5))) == want


@every_method
def test_data_far_from_the_origin_lose_no_digits(method, swiss):
    near, far = (method("~ .", swiss + shift, 3, standardize=False) for shift in (0, 1e10))
    assert list(far.labels) == list(near.labels) == list(far.assign(swiss + 1e10))
    assert far.wss == approx(near.wss, rel=1e-6)


@every_method
def test_incomplete_rows_are_counted_and_left_out(method, swiss):
    holed = swiss.astype("Float64").set_axis(["same"] * 47)
    holed.iloc[[0, 5], 1] = pd.NA
    before = holed.copy()
    groups = method("~ .", holed, 3)
    assert list(groups.labels.dropna()) == list(method("~ .", holed.dropna(), 3).labels)
    assert groups.labels.index.equals(holed.index) and "2 of 47 rows" in str(groups)
    pd.testing.assert_series_equal(groups.assign(holed), groups.labels)
    assert groups.assign(holed, missing="partial").notna().all()
    assert groups.assign(holed * np.nan, missing="partial").isna().all()
    assert groups.assign(holed[:0], missing="partial").empty
    pd.testing.assert_frame_equal(holed, before)


@pytest.mark.parametrize("method", [kmeans, hclust])
def test_partial_distances_use_the_inputs_that_a_row_has(method, swiss):
    groups = method("~ .", swiss, 4)
    rng = np.random.default_rng(1)
    new = (
        (swiss + rng.normal(size=swiss.shape)).mask(rng.random(swiss.shape) < 0.4).dropna(how="all")
    )
    reference = groups.centers if method is kmeans else swiss.set_axis(groups.labels)
    for label, (_, row) in zip(groups.assign(new, missing="partial"), new.iterrows(), strict=True):
        squares = (((reference - row) / swiss.std()) ** 2).sum(axis=1)
        assert label in squares.index[squares == squares.min()]


def test_a_flat_row_has_no_correlation_and_so_no_label(swiss):
    groups = hclust("~ .", swiss, 3, linkage="average", metric="correlation", standardize=False)
    with pytest.warns(ClusterGLMWarning, match="far outside"):
        assert groups.assign(swiss.head(2) * 0 + 0.1).isna().all()


def test_blocks_of_rows_join_up(swiss):
    groups = kmeans("~ .", swiss, 3, standardize=False)
    new = swiss.sample(20_000, replace=True, random_state=0, ignore_index=True).astype(float)
    want = cdist(new, groups.centers).argmin(axis=1)
    new.iloc[9_000, 0], want[9_000] = np.nan, -1
    np.testing.assert_array_equal(groups.codes(new), want)


def test_hundreds_of_clusters():
    x = np.arange(300.0)
    groups = kmeans("~ x", {"x": x}, 300, starts=1)
    assert list(groups.assign({"x": x + 0.1})) == list(range(1, 301))


def test_expressions_are_learned_once_and_replayed(swiss):
    swiss, floor = swiss.rename(columns={"Catholic": "% Catholic"}), 60
    formula = "~ log(Education) + scale(`% Catholic`) + `% Catholic` + I(Fertility > floor)"
    groups = kmeans(formula, swiss, 3, weights={"% Catholic": 2})
    assert groups.columns == ("Education", "% Catholic", "Fertility")
    by_group = swiss.groupby(groups.labels, observed=True)
    assert list(groups.centers.iloc[:, 3]) == approx(
        list(by_group.Fertility.agg(lambda x: (x > floor).mean()))
    )
    assert list(groups.assign(swiss.tail(3))) == list(groups.labels.tail(3))


@pytest.mark.parametrize("library, make", [("polars", "DataFrame"), ("pyarrow", "table")])
def test_other_tables(swiss, library, make):
    table = getattr(pytest.importorskip(library), make)(swiss.to_dict("list"))
    groups = kmeans("~ .", table, 3)
    assert list(groups.assign(table)) == list(kmeans("~ .", swiss, 3).labels)


@pytest.mark.parametrize("missing", ["skip", "partial"])
def test_dask_frames_are_assigned_lazily(people, missing):
    dd = pytest.importorskip("dask.dataframe")
    new = people(1).mask(np.random.default_rng(0).random((300, 3)) < 0.1)
    for groups in (hclust("~ age + y", people(0), 3), tree("y ~ age + sex", people(0))):
        seen = []
        frame = dd.from_pandas(new, npartitions=4)
        frame = frame.map_partitions(lambda part, seen=seen: seen.append(1) or part, meta=frame)
        labels = groups.assign(frame, missing)
        assert not seen and labels.npartitions == 4
        pd.testing.assert_series_equal(labels.compute(), groups.assign(new, missing))
        with pytest.raises(ClusterGLMError, match="no column 'age'"):
            groups.assign(frame.drop(columns="age"))
    with pytest.raises(ClusterGLMError, match="all rows at once"):
        kmeans("~ age", frame, 2)


def test_importing_loads_no_heavy_library():
    code = "import sys, clusterglm.groups.terms; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {"sklearn", "matplotlib", "dask", "numba", "scipy.stats", "scipy.spatial"}
    assert not heavy & set(loaded.stdout.split())


@pytest.mark.parametrize("metric, name", [("euclidean", "euclidean"), ("manhattan", "cityblock")])
@pytest.mark.parametrize("width, count", [(3, 1), (3, 6), (20, 6), (20, 30)])
def test_the_search_finds_the_nearest_rows(metric, name, width, count):
    reference, points = np.split(np.random.default_rng(0).normal(size=(2000, width)), [500])
    table = cdist(points, reference, name)
    distances, places = RowSearch(reference, metric).nearest(points, count)
    assert np.array_equal(places, table.argsort(axis=1)[:, :count])
    np.testing.assert_allclose(distances, np.sort(table)[:, :count])
