import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
ROWS = pd.DataFrame({"g": list("zzzzbbbcdee"), "y": [1, 2, 3, 6, 4, 5, 6, 7, 8, 12, 13]})


def reloaded(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    return cg.load(tmp_path / "fit.json")


def test_rare_and_unseen_levels_are_other_in_memory_on_dask_and_when_loaded(tmp_path):
    formula, new = "y ~ 0 + lump(g, min_rows=3)", {"g": ["z", "c", "never", None]}
    fit = cg.lm(formula, ROWS)
    for each in (fit, cg.lm(formula, dd.from_pandas(ROWS, 4)), reloaded(fit, tmp_path)):
        assert [name[-3:] for name in each.coef.index] == ["[b]", "[z]", "er]"]
        assert each.predict(new).tolist() == approx([3, 10, 10, np.nan], nan_ok=True)


def test_kept_levels_keep_their_order_and_type(tmp_path):
    ordered = ROWS.assign(
        g=pd.Categorical(ROWS.g, list("zedcb")), k=[10] * 4 + [9] * 3 + [1, 2, 3, 3]
    )
    fit = cg.lm("y ~ lump(g, 3, other_level='rest')", ordered)
    assert cg.contrasts.means(fit).to_frame()["group"].tolist() == ["z", "b", "rest"]
    fit = reloaded(cg.lm("y ~ lump(k, 3)", ordered), tmp_path)
    assert cg.contrasts.means(fit).to_frame()["group"].tolist() == [9, 10, "Other"]
    assert fit.predict({"k": [10.0, 77.0]}).tolist() == approx([3, 10])


def test_a_level_called_other_takes_in_the_rare_ones():
    fit = cg.lm("y ~ 0 + lump(g, 3)", ROWS.replace("b", "Other"))
    assert fit.coef.tolist() == approx([3, 55 / 7])


def test_people_are_counted_however_they_are_written():
    table = pd.DataFrame({"g": list("abcd"), "yes": [9, 4, 1, 2], "no": [11, 16, 2, 2]})
    long = table.melt("g", var_name="y", value_name="w")
    people = long.loc[long.index.repeat(long.w)]
    for fit in (
        cg.glm("y ~ 0 + lump(g, 5)", people, "binomial"),
        cg.glm("y ~ 0 + lump(g, 5)", long, "binomial", weights="w"),
        cg.glm("y ~ 0 + lump(g, 5)", dd.from_pandas(long, 3), "binomial", weights="w"),
        cg.glm("cbind(yes, no) ~ 0 + lump(g, 5)", table, "binomial"),
    ):
        assert fit.coef.tolist() == approx(np.log([9 / 11, 4 / 16, 3 / 4]))


def test_precision_weights_are_not_people():
    assert len(cg.lm("y ~ lump(g, 3)", ROWS.assign(w=5), weights="w").coef) == 3


def test_with_no_rare_level_a_new_one_is_not_predicted():
    fit = cg.lm("y ~ lump(g, 3)", ROWS.head(7))
    assert not fit.checks
    with pytest.warns(cg.ClusterGLMWarning, match="if some level was rare"):
        assert fit.predict({"g": ["b", "new"]}).tolist() == approx([5, np.nan], nan_ok=True)


def test_the_size_is_required():
    with pytest.raises(cg.ClusterGLMError, match="min_rows="):
        cg.lm("y ~ lump(g)", ROWS)


def test_a_natural_spline_is_straight_beyond_its_bounds_and_needs_knots_on_dask(tmp_path):
    data = pd.DataFrame({"x": np.arange(30.0), "y": np.sin(np.arange(30) / 5)})
    fit = cg.lm("y ~ ns(x, df=3)", data)
    beyond = reloaded(fit, tmp_path).predict({"x": [29, 40, 51, 62]})
    assert beyond[0] == approx(fit.predict()[29]) and np.diff(beyond, 2) == approx(0, abs=1e-12)
    parts = dd.from_pandas(data, 3)
    given = cg.lm("y ~ ns(x, knots=c(29/3, 58/3))", parts)
    assert given.coef.to_numpy() == approx(fit.coef.to_numpy())
    with pytest.raises(cg.ClusterGLMError, match=r"knots of ns\(\) needs all rows"):
        cg.lm("y ~ ns(x, df=3)", parts)
