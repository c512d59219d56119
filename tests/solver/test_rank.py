"""Of dependent columns the last in R's order is dropped, and the rest are fitted without it."""

import numpy as np
import patsy
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.fixture(scope="module")
def dependent(rows):
    number = rows["site"].str[1:].astype(int)
    return rows.assign(
        total=rows["x"] + rows["z"],
        zero=0.0,
        five=5.0,
        area=np.sqrt(number),  # constant within a site
        region=(number // 35).astype(str),
        patchy=rows["h"].mask((rows["g"] == "c") & (rows["h"] == "v"), "u"),
        unpaired=rows["h"].mask((rows["g"] == "a") & (rows["h"] == "v"), "u"),
        stuck=rows["x"].mask(number == 7, 0.5),
    )


def independent_columns(x, terms):
    """Go through the terms in order, and keep each column that the earlier ones do not span."""
    basis, kept, values = np.empty((len(x), 0)), [], x.to_numpy()
    for term in ["Intercept", *terms]:
        for j in range(x.shape[1])[x.design_info.term_name_slices[term]]:
            left = values[:, j] - basis @ (basis.T @ values[:, j])
            if np.linalg.norm(left) > 1e-7 * np.linalg.norm(values[:, j]):
                basis = np.column_stack([basis, left / np.linalg.norm(left)])
                kept.append(x.columns[j])
    return kept


@pytest.mark.parametrize(
    "right",  # each in R's order: main effects as written, then interactions
    [
        "x + z + total",
        "total + z + x",
        "zero + five + g + x",
        "site + area + x",
        "area + site + x",
        "site + region",
        "region + site + x",
        "g + patchy + g:patchy",
        "g + unpaired + x + g:unpaired",
        "site + stuck + site:stuck",
    ],
)
@pytest.mark.parametrize(
    "name, family", [("gaussian", sm.families.Gaussian()), ("poisson", sm.families.Poisson())]
)
def test_aliased_columns(dependent, dense, right, name, family):
    x = patsy.dmatrix(right, dependent, return_type="dataframe")
    kept = independent_columns(x, right.split(" + "))
    fit = cg.glm(f"count ~ {right}", dependent, name)
    assert len(kept) < x.shape[1] and set(fit.coef.dropna().index) == set(kept)

    reduced = {"count": dependent["count"], "x": x[kept].to_numpy()}
    oracle = dense("count ~ 0 + x", reduced, family).fit()
    dispersion = oracle.pearson if name == "gaussian" else 1
    assert fit.glance()["df_residual"] == oracle.df
    assert_allclose(fit.coef[kept], oracle.coef, rtol=1e-6, atol=1e-8)
    assert_allclose(fit.cov.loc[kept, kept], dispersion * oracle.bread, rtol=1e-6, atol=1e-8)
    assert_allclose(fit.augment()["leverage"], oracle.leverage, rtol=1e-6)


@pytest.mark.parametrize("distance, is_aliased", [(1e-5, False), (1e-10, True)])
def test_nearly_dependent_columns(rows, distance, is_aliased):
    """Normal equations would lose ten digits at 1e-5; the singular value decomposition five."""
    data = rows.assign(near=rows["x"] + distance * rows["z"])
    x = patsy.dmatrix("g + x" if is_aliased else "g + x + near", data)
    coefficients = cg.lm("y ~ g + x + near", data).coef
    assert np.isnan(coefficients["near"]) == is_aliased
    assert_allclose(coefficients.dropna(), np.linalg.lstsq(x, data["y"])[0], rtol=1e-8)
