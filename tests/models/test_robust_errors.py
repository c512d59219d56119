"""A robust error that cannot be known is NaN, and separated rows add no degrees of freedom."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.fixture
def sites():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(20), 8)
    data = pd.DataFrame({"site": site, "x": rng.normal(size=160), "arm": site % 2})
    return data.assign(y=rng.normal(size=160), count=rng.negative_binomial(2, 0.3, 160))


def test_the_clusters_own_effects_have_no_error(sites):
    fit = cg.lm("y ~ C(site) + x", sites, vcov={"CR1": "site"})
    oracle = sm.formula.ols("y ~ C(site) + x", sites)
    errors = oracle.fit(cov_type="cluster", cov_kwds={"groups": sites["site"]}).bse
    assert fit.tidy().set_index("term")["std_error"].dropna().to_dict() == {
        "x": approx(errors["x"])
    }
    assert [finding.kind for finding in fit.checks] == ["single_cluster"]
    for each in (fit, cg.Fit.from_dict(fit.to_dict())):
        assert contrasts.mean_differences(each).to_frame()["p_value"].isna().all()


@pytest.mark.parametrize("term", ["I(site == 3)", "I(x * (site == 3))", "I(2 + (site == 3))"])
def test_a_treatment_given_to_one_cluster(sites, term):
    tidy = cg.lm(f"y ~ x + {term}", sites, vcov={"CR1": "site"}).tidy().set_index("term")
    assert np.isnan(tidy.filter(like="site", axis=0)["std_error"]).all()
    assert tidy["std_error"]["x"] > 0


def test_a_treatment_given_to_many_clusters(sites):
    assert cg.lm("y ~ C(arm) + x", sites, vcov={"CR1": "site"}).tidy()["std_error"].gt(0).all()


@pytest.mark.parametrize("vcov", ["HC0", "HC3"])
def test_a_level_of_one_row(sites, vcov):
    sites.loc[0, "arm"] = 2
    fit = cg.lm("y ~ C(arm) + x", sites, vcov=vcov)
    errors = sm.formula.ols("y ~ C(arm) + x", sites[1:]).fit(cov_type=vcov).bse
    assert fit.tidy().set_index("term")["std_error"].dropna().to_dict() == approx(errors.to_dict())


def test_separated_groups_are_not_tested_against_vcov(sites):
    sites["event"] = (sites["y"] > 0) * sites["arm"]
    table = contrasts.odds_ratios(cg.glm("event ~ C(arm)", sites, "binomial", vcov={"CR1": "site"}))
    assert table.to_frame()[["p_value", "conf_high"]].isna().all(axis=None)
    assert "vcov=" in " ".join(table.notes)


def test_separated_rows_do_not_dilute_a_dispersion(sites):
    sites.loc[sites["site"] < 15, "count"] = 0
    rest = sm.formula.glm(
        "count ~ C(site)", sites.query("site >= 15"), family=sm.families.Poisson()
    )
    fit = cg.glm("count ~ C(site)", sites, "quasipoisson")
    assert fit.glance()["dispersion"] == approx(rest.fit(scale="X2").scale)
    assert "overdispersion" in {f.kind for f in cg.glm("count ~ C(site)", sites, "poisson").checks}


@pytest.mark.parametrize(
    "vcov, shift, method", [("HC1", 5e9, None), ("HC3", 5e9, None), ("HC3", 0, "firth")]
)
def test_a_level_of_one_row_is_found_whatever_its_residual(vcov, shift, method):
    rng = np.random.default_rng(0)
    data = {"g": ["solo", *"ab" * 100], "y": np.append(0, shift + rng.integers(2, size=200))}
    family = "binomial" if method else "gaussian"
    with pytest.warns(cg.ClusterGLMWarning):
        table = cg.glm("y ~ g", data, family, vcov=vcov, method=method).tidy()
    assert table["std_error"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize("vcov", ["welch", {"CR2": "site"}])
def test_statsmodels_is_not_given_errors_that_it_lacks(vcov):
    data = {"g": list("ab" * 20), "site": np.arange(40) // 2, "y": np.arange(40) % 7}
    with pytest.raises(cg.ClusterGLMError, match="statsmodels has no"):
        cg.lm("y ~ g", data, vcov=vcov).to_statsmodels()
