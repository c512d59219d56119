"""Contrasts of statsmodels' own models use their estimates, covariance and degrees of freedom."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from pytest import approx

import clusterglm as cg
from clusterglm import contrasts

FITS = {
    "OLS": lambda d: smf.ols("y ~ g + x", d).fit(),
    "clustered": lambda d: smf.ols("y ~ g + x", d).fit(
        cov_type="cluster", cov_kwds={"groups": d["site"]}, use_t=True
    ),
    "WLS": lambda d: smf.wls("y ~ g + x", d, weights=d["z"]).fit(),
    "RLM": lambda d: smf.rlm("y ~ g + x", d).fit(),
    "QuantReg": lambda d: smf.quantreg("y ~ g + x", d).fit(0.25),
    "MixedLM": lambda d: smf.mixedlm("I(y + site % 3) ~ g + x", d, groups=d["site"]).fit(),
    "GLM": lambda d: smf.glm(
        "np.exp(y) ~ g + x", d, family=sm.families.Gamma(sm.families.links.Log())
    ).fit(),
    "Logit": lambda d: smf.logit("event ~ g + x", d).fit(disp=0),
    "Probit": lambda d: smf.probit("event ~ g + x", d).fit(disp=0),
    "Poisson": lambda d: smf.poisson("count ~ g + x", d, exposure=d["z"]).fit(disp=0),
    "NegativeBinomial": lambda d: smf.negativebinomial("I(count * w) ~ g + x", d).fit(disp=0),
    "GEE": lambda d: smf.gee("count ~ g + x", "site", d, family=sm.families.Poisson()).fit(),
}


@pytest.fixture
def rows(mixed):
    return mixed.assign(site=np.arange(240) // 20).set_axis(np.arange(240) % 50)


@pytest.mark.parametrize("kind", FITS)
def test_a_difference_is_their_coefficient(rows, kind):
    result = FITS[kind](rows.reset_index())
    row = contrasts.custom(result, {"b": {"b": 1, "a": -1}}).to_frame().iloc[0]
    theirs = [x["g[T.b]"] for x in (result.params, result.bse, result.pvalues)]
    assert list(row[["estimate", "std_error", "p_value"]]) == approx(theirs)
    assert contrasts.slopes(result, "x").to_frame()["estimate"][0] == approx(result.params["x"])


@pytest.mark.parametrize("average", ["grid", "observed"])
def test_missing_rows_splines_and_a_logged_response(rows, average):
    rows["x"] = rows["x"].where(np.arange(240) % 9 > 0)
    formula = "np.log(z) ~ C(g, Sum) * h + bs(w + y, df=4) + x"
    ours, theirs = (
        contrasts.means(fit, "g", by="h", average=average, back_transform=True).to_frame()
        for fit in (cg.lm(formula, rows), smf.ols(formula, rows).fit())
    )
    pd.testing.assert_frame_equal(ours, theirs)


def test_two_columns_of_counts(dataset):
    table = dataset("admissions")
    theirs = smf.glm("admitted + rejected ~ Dept", table, family=sm.families.Binomial()).fit()
    ours = cg.glm("cbind(admitted, rejected) ~ Dept", table, "binomial", vcov="HC0")
    each = [contrasts.probabilities(fit).to_frame()[["n", "estimate"]] for fit in (ours, theirs)]
    pd.testing.assert_frame_equal(*each)


@pytest.mark.filterwarnings("ignore")
def test_an_empty_cell_is_not_estimable(rows):
    result = smf.ols("y ~ g * h", rows.query("g != 'a' or h != 'u'")).fit()
    assert contrasts.means(result, "g").to_frame()["estimate"].isna().tolist() == [1, 0, 0, 0]


def test_what_cannot_be_rebuilt_is_refused(rows):
    result = smf.ols("y ~ g + x", rows).fit()
    result.model.data.frame = rows.assign(x=rows["x"] + 1)
    with pytest.raises(cg.ClusterGLMError, match="values of 'x' differ"):
        contrasts.means(result)
    with pytest.raises(cg.ClusterGLMError, match="given arrays"):
        contrasts.means(sm.OLS(rows["y"], rows["x"]).fit())
    with pytest.raises(cg.ClusterGLMError, match="MNLogit"):
        contrasts.means(smf.mnlogit("w ~ g", rows).fit(disp=0))


@pytest.fixture(params=["patsy", "formulaic"])
def formula_engine(request, monkeypatch):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", request.param)
    return request.param


def assert_tables_match(actual, expected):
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame(), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("terms", ["g", "g + x"])
@pytest.mark.parametrize("compare", [contrasts.rate_ratios, contrasts.mean_differences])
def test_constrained_fit_matches_merged_levels(mixed, terms, compare):
    poisson = sm.families.Poisson()
    result = smf.glm(f"count ~ {terms}", mixed, family=poisson).fit_constrained("g[T.b] = g[T.c]")
    merged = smf.glm(f"count ~ {terms}", mixed.replace({"g": {"c": "b"}}), family=poisson).fit()
    table = compare(result, pairs=[("b", "c"), ("b", "a")], adjust="none")
    fixed, free = table.to_frame().to_dict("records")
    assert np.isnan([fixed["std_error"], fixed["p_value"], fixed["conf_low"]]).all()
    assert "constraints of the fit fix" in " ".join(table.notes)
    expected = compare(merged, pairs=[("b", "a")]).to_frame().iloc[0]
    assert free["estimate"] == approx(expected["estimate"], rel=1e-6)
    assert free["std_error"] == approx(expected["std_error"], rel=1e-4)
    assert np.isnan(contrasts.joint_tests(result).to_frame()["p_value"][0])


def test_value_fixed_away_from_zero_is_not_tested(mixed):
    result = smf.poisson("count ~ g + x", mixed).fit_constrained("g[T.b] - g[T.c] = 0.3", disp=0)
    row = contrasts.rate_ratios(result, pairs=[("b", "c")]).to_frame().iloc[0]
    assert row["estimate"] == approx(np.exp(0.3)) and np.isnan(row["p_value"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "fit_penalized",
    [
        lambda d: smf.logit("event ~ g", d).fit_regularized(alpha=0.5, disp=0),
        lambda d: smf.poisson("count ~ g", d).fit_regularized(alpha=50, disp=0),
        lambda d: smf.ols("y ~ g", d).fit_regularized(alpha=0.01),
        lambda d: smf.glm("y ~ g", d).fit_regularized(alpha=0.01, refit=True),
        lambda d: smf.gee("y ~ g", np.arange(240) // 4, d).fit_regularized(0.01),
    ],
)
def test_penalized_fit_gives_estimates_without_tests(mixed, fit_penalized):
    result = fit_penalized(mixed)
    means = np.asarray(result.predict(pd.DataFrame({"g": list("abcd")})))
    assert contrasts.means(result).to_frame()["estimate"].tolist() == approx(means)
    table = contrasts.mean_differences(result)
    assert table.to_frame()[["std_error", "p_value", "conf_low"]].isna().all(axis=None)
    assert "fit_regularized" in " ".join(table.notes)


@pytest.mark.parametrize("average", ["grid", "proportional", "observed"])
@pytest.mark.parametrize(
    "response, family", [("y", sm.families.Gaussian()), ("count", sm.families.Poisson())]
)
@pytest.mark.parametrize("has_precision", [False, True])
def test_frequency_weights_match_repeated_rows(mixed, average, response, family, has_precision):
    mixed = mixed.assign(frequency=np.where(mixed["x"] > mixed["x"].median(), 5, mixed.index % 2))
    repeated = mixed.loc[mixed.index.repeat(mixed["frequency"])].reset_index(drop=True)

    def fit_glm(data, **options):
        precision = data["z"] if has_precision else None
        formula = f"{response} ~ g + h + x"
        return smf.glm(formula, data, family=family, var_weights=precision, **options).fit()

    results = fit_glm(mixed, freq_weights=mixed["frequency"]), fit_glm(repeated)
    for by in (None, "h"):
        assert_tables_match(*(contrasts.means(x, "g", by=by, average=average) for x in results))


@pytest.mark.parametrize("column", ["x", "y", "g"])
@pytest.mark.parametrize(  # formulaic itself cannot drop a row from a repeated index
    "formula_engine, has_unique_index",
    [("patsy", True), ("patsy", False), ("formulaic", True)],
    indirect=["formula_engine"],
)
def test_gee_with_missing_value(rows, formula_engine, column, has_unique_index):
    rows = rows.reset_index(drop=True) if has_unique_index else rows
    rows[column] = rows[column].where(np.arange(240) != 3)
    results = (smf.gee("y ~ g + x", "site", data).fit() for data in (rows, rows.dropna()))
    assert_tables_match(*(contrasts.means(result, "g") for result in results))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("categories", ["abcdz", "zabcd"])
@pytest.mark.parametrize("terms", ["g + x", "C(g, Sum) * x"])
def test_unused_category(mixed, formula_engine, categories, terms):
    declared = mixed.assign(g=pd.Categorical(mixed["g"], list(categories)))
    actual = contrasts.means(smf.ols(f"y ~ {terms}", declared).fit(), "g").to_frame().dropna()
    expected = contrasts.means(smf.ols(f"y ~ {terms}", mixed).fit(), "g").to_frame()
    assert actual[["estimate", "conf_low"]].to_numpy() == approx(expected[["estimate", "conf_low"]])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("term", ["scale(x)", "g:scale(x)", "bs(x, df=5)", "cr(x, df=4)"])
def test_transforms_match_statsmodels_predictions(mixed, formula_engine, term):
    mixed["y"] = mixed["y"].where(mixed.index % 7 > 0)
    result = smf.ols(f"y ~ g + {term}", mixed).fit()
    x = mixed["x"].quantile(0.3)
    expected = result.get_prediction(pd.DataFrame({"g": list("abcd"), "x": x}))
    actual = contrasts.means(result, "g", at={"x": x}).to_frame()
    assert actual["estimate"].tolist() == approx(expected.predicted_mean)
    assert actual["std_error"].tolist() == approx(expected.se_mean)


def test_relabeled_data_is_refused(mixed, formula_engine):
    result = smf.ols("y ~ g + scale(x)", mixed).fit()
    result.model.data.frame = mixed.replace({"g": {"a": "b", "b": "a"}})
    with pytest.raises(cg.ClusterGLMError, match="cannot be rebuilt"):
        contrasts.means(result, "g")


def test_loglog_link(mixed):
    family = sm.families.Binomial(sm.families.links.LogLog())
    result = smf.glm("event ~ g + x", mixed, family=family).fit(tol=1e-12)
    expected = result.predict(pd.DataFrame({"g": list("abcd"), "x": mixed["x"].mean()}))
    assert contrasts.probabilities(result).to_frame()["estimate"].tolist() == approx(list(expected))
    own_fit = cg.glm("event ~ g + x", mixed, "binomial", link="loglog")
    assert own_fit.coef.tolist() == approx(result.params.tolist(), rel=1e-5)


@pytest.mark.parametrize("kind", ["OLS", "GLM", "Logit"])
def test_removed_data_is_refused(rows, kind):
    result = FITS[kind](rows)
    result.remove_data()
    with pytest.raises(cg.ClusterGLMError, match="remove_data"):
        contrasts.means(result, "g")
