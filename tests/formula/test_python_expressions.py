"""Python inside a formula pairs rows by index, and means on new rows what it meant in training."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg


def renumbered(column):
    return pd.Series(column.to_numpy())


@pytest.mark.parametrize(
    "formula, same",
    [
        ("y ~ d['x']", "y ~ x"),
        ("d['y'] ~ d.loc[:, 'x']", "y ~ x"),
        ("y ~ d[['x', 'z']]", "y ~ x + z"),
        ("y ~ I(d['x'] * z) + log(d['z'])", "y ~ I(x * z) + log(z)"),
        ("y ~ scale(d['x']) + C(d['w'])", "y ~ scale(x) + C(w)"),
        ("y ~ I(d['x'] > z) + offset(d['z'])", "y ~ I(x > z) + offset(z)"),
        ("y ~ ifelse(d['g'] == 'a', x, d['z'])", "y ~ ifelse(g == 'a', x, z)"),
        ("y ~ d['x'].cumsum()", "y ~ running"),
        ("y ~ d.x.cumsum()", "y ~ running"),
        ("y ~ x.sort_values()", "y ~ x"),
        ("y ~ renumbered(x) + renumbered(d['z'])", "y ~ x + z"),
        ("y ~ as.character(w)", "y ~ C(w)"),
    ],
)
def test_rows_are_paired_by_index(mixed, formula, same):
    d = mixed.assign(running=mixed["x"].cumsum())
    shuffled = d.sample(frac=1, random_state=0)
    assert list(cg.lm(formula, shuffled).coef) == approx(list(cg.lm(same, d).coef))


def test_another_index_is_refused(mixed):
    d = mixed.set_axis(mixed.index + 1)  # noqa: F841
    with pytest.raises(cg.ClusterGLMError, match="index is not the data's"):
        cg.lm("y ~ d['x']", mixed)


@pytest.mark.parametrize("term", ["g.cat.codes", "scale(g.cat.codes)", "codes(g)"])
def test_codes_are_those_of_the_training_rows(mixed, term):
    def codes(column):
        return column.cat.codes

    data = mixed.astype({"g": pd.CategoricalDtype(list("dbca"))})
    fit = cg.lm(f"y ~ {term}", data)
    slope, intercept = np.polyfit(data["g"].cat.codes, data["y"], 1)
    for new in (["a", "c"], pd.Categorical(["a", "c"])):
        assert list(fit.predict({"g": new})) == approx(
            [intercept + 3 * slope, intercept + 2 * slope]
        )
    with pytest.raises(cg.ClusterGLMError, match="'e' is not among"):
        fit.predict({"g": pd.Categorical(["e"])})


def test_codes_are_the_same_in_every_partition(mixed):
    data = mixed.sort_values("g", ascending=False, ignore_index=True)
    here, there = (
        cg.lm("y ~ g.cat.codes", rows.astype({"g": "category"})).coef
        for rows in (data, dd.from_pandas(data, 3))
    )
    assert list(there) == approx(list(here))


def test_a_method_that_ignores_categories_takes_new_values(mixed):
    fit = cg.lm("y ~ g.isin(['a'])", mixed.astype({"g": "category"}))
    assert fit.predict({"g": ["e"]}).iloc[0] == approx(mixed.query("g != 'a'")["y"].mean())


@pytest.mark.parametrize("term", ["capped(x)", "h.astype('category').cat.codes"])
def test_dependence_on_other_rows_is_found_at_the_ends(mixed, term):
    def capped(column):
        return column.clip(upper=column.quantile(0.999)) if len(column) > 20 else column

    with pytest.raises(cg.ClusterGLMError, match="all the training rows"):
        cg.lm(f"y ~ {term}", mixed).predict(mixed)
