"""Values that would give a wrong fit in silence, and slips that deserve their own remedy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from pytest import approx

import clusterglm as cg


@pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
def test_a_stray_word_among_numbers():
    data = {"age": [*map(str, range(20, 50)), "unknown"], "y": np.arange(31.0)}
    with pytest.raises(cg.ClusterGLMError, match=r"'unknown' \(first in row 31"):
        cg.lm("y ~ age", data)
    assert list(cg.lm("y ~ as.numeric(age)", data).coef) == approx([-20, 1])
    assert len(cg.lm("y ~ C(age)", data).coef) == 31


def test_ids_that_were_rounded_to_floats():
    ids = pd.Series([2**60, 2**60 + 1, 2**60 + 1000, None])
    with pytest.raises(cg.ClusterGLMError, match="rounded to one"):
        cg.lm("y ~ C(id)", {"id": ids, "y": [1, 2, 3, 4]})


def test_a_missing_level_does_not_merge_with_namibia():
    with pytest.raises(cg.ClusterGLMError, match="also a label 'NA'"):
        cg.lm("y ~ addNA(country)", {"country": ["NA", "ZA", None], "y": [1, 2, 3]})


@pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
@pytest.mark.parametrize("term", ["bs(x, df=4)", "bs(x, df=6)", "bs(x, knots=c(0, 20, 40))"])
def test_a_spline_reaches_a_bound_that_most_values_lie_on(term):
    x = np.minimum(np.arange(100.0), 40)
    assert list(cg.lm(f"y ~ {term}", {"x": x, "y": x + 5}).predict()) == approx(list(x + 5))


@pytest.mark.parametrize(
    "formula, remedy",
    [
        ("y ~ C(g, contr.treatment(3))", "for 3 levels, but there are 4"),
        ("y ~ C(g, contr.treatment('b'))", r"write Treatment\(level\)"),
        ("y ~ C(g, contr.treatment(4, base=5))", "from 1 to 4"),
        ("C(event) ~ x", "For two outcomes"),
        ("g ~ x", r"I\(g == 'd'\)"),
        ("factor(w) ~ x", r"one against the rest.*as.numeric\(as.character"),
    ],
)
def test_remedies(mixed, formula, remedy):
    with pytest.raises(cg.ClusterGLMError, match=remedy):
        cg.lm(formula, mixed)


@pytest.mark.parametrize("family", ["binomial", sm.families.Binomial()])
def test_family_and_data_swapped(mixed, family):
    for data in (
        mixed,
        mixed.to_dict("list"),
        pl.from_pandas(mixed),
        pl.from_pandas(mixed).to_arrow(),
    ):
        with pytest.raises(cg.ClusterGLMError, match="data comes before the family"):
            cg.glm("event ~ x", family, data)


def test_a_table_given_a_dict():
    with pytest.raises(cg.ClusterGLMError, match=r"pd.DataFrame\(rows\)"):
        cg.Table("Title", {"a": [1]})
