"""`to_statsmodels()` returns the model that was fitted, or refuses."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import clusterglm as cg


@pytest.mark.parametrize("seconds_per_row, unit", [(30, 1), (3_600, 1e3), (3_600, 1e9)])
@pytest.mark.parametrize(
    "response, options, fit_reference",
    [
        ("y", {}, lambda f, d: smf.ols(f, d).fit()),
        ("y", {"vcov": "HC3"}, lambda f, d: smf.ols(f, d).fit(cov_type="HC3")),
        ("y", {"weights": "z"}, lambda f, d: smf.wls(f, d, weights=d["z"]).fit()),
        ("count", {"family": "poisson"}, lambda f, d: smf.poisson(f, d).fit(disp=0)),
    ],
)
@pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
def test_timestamp_covariate(mixed, seconds_per_row, unit, response, options, fit_reference):
    data = mixed.assign(step=np.arange(240) / 240)
    data["time"] = (1.7e9 + seconds_per_row * np.arange(240)) * unit
    fit_model = cg.glm if "family" in options else cg.lm
    result = fit_model(f"{response} ~ g + time", data, **options).to_statsmodels()
    expected = fit_reference(f"{response} ~ g + step", data)
    assert result.df_resid == expected.df_resid
    assert result.tvalues["time"] == approx(expected.tvalues["step"], rel=1e-3)
    assert np.asarray(result.predict()) == approx(expected.predict(), abs=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_fit_that_statsmodels_cannot_reproduce_is_refused(mixed):
    data = mixed.assign(time=1.7e9 + np.arange(240) / 100)
    fit = cg.glm("count ~ g + time", data, "poisson", vcov="HC0")
    with pytest.raises(cg.ClusterGLMError, match="cannot reproduce"):
        fit.to_statsmodels()


@pytest.mark.parametrize("weights", [None, "w"])
def test_linear_model_keeps_response_and_offset(mixed, weights):
    result = cg.lm("y ~ g + x + offset(z)", mixed, weights=weights).to_statsmodels()
    expected = smf.wls("I(y - z) ~ g + x", mixed, weights=mixed["w"] if weights else 1).fit()
    assert result.model.endog == approx(mixed["y"].to_numpy())
    assert result.fittedvalues.tolist() == approx((expected.fittedvalues + mixed["z"]).tolist())
    assert result.pvalues.tolist() == approx(expected.pvalues.tolist())
