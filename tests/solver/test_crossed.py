"""Two large factors, against dense algebra on patsy's matrix and a linear program."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import optimize

import clusterglm as cg
from clusterglm import contrasts
from clusterglm.design import layout
from clusterglm.solver import crossing

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.fixture(params=["inverted", "iterated", "sparse"], autouse=True)
def route(request, monkeypatch):
    """Small factors take each of the ways that large ones do."""
    monkeypatch.setattr(layout, "_LEVELS_WORTH_CROSSING", 10)
    if request.param != "inverted":
        monkeypatch.setattr(crossing.Crossing, "few", 1_000)
        monkeypatch.setattr(crossing, "_USUAL_STEPS", 1_000)
    if request.param == "sparse":
        monkeypatch.setattr("clusterglm.design.sums._MOST_DENSE_PAIRS", 0)
        monkeypatch.setattr(crossing, "_MANY_PAIRS", 0)


def jobs(seed=0, moving=0.5, workers=60, firms=14, years=5):
    rng = np.random.default_rng(seed)
    worker = np.repeat(np.arange(workers), years)
    firm = np.where(rng.random(len(worker)) < moving, rng.integers(0, firms, len(worker)), worker)
    data = pd.DataFrame({"worker": [f"w{i:02}" for i in worker]})
    data["firm"] = [f"f{i:02}" for i in firm % firms]
    data["year"] = np.tile(list("abcde")[:years], workers)
    data["x"], data["w"] = rng.normal(size=len(data)), rng.integers(1, 4, len(data))
    eta = rng.normal(0, 0.4, workers)[worker] + 0.3 * data["x"]
    return data.assign(
        y=rng.normal(eta), n=rng.poisson(np.exp(2 + eta)), event=rng.logistic(eta) > 0
    )


def independent_columns(x):
    kept = []
    for j in range(x.shape[1]):
        if np.linalg.matrix_rank(x.iloc[:, [*kept, j]]) > len(kept):
            kept.append(j)
    return x.iloc[:, kept]


@pytest.mark.parametrize("right", ["worker + firm", "0 + firm + worker + year + x"])
@pytest.mark.parametrize("vcov", [None, "HC1", "HC3", {"CR1": "site"}])
def test_least_squares(right, vcov):
    data = jobs().assign(site=np.random.default_rng(1).integers(0, 20, 300))
    fit, x = cg.lm(f"y ~ {right}", data, weights="w", vcov=vcov), patsy.dmatrix(right, data)
    assert fit._model.coefficients.layout.crossed
    root = np.sqrt(data["w"].to_numpy())
    options = {"cov_type": vcov or "nonrobust"}
    if isinstance(vcov, dict):
        options = {"cov_type": "cluster", "cov_kwds": {"groups": data["site"]}}
    theirs = sm.OLS(data["y"].to_numpy() * root, x * root[:, None]).fit(**options)
    assert fit.coef.to_numpy() == approx(theirs.params, abs=1e-9)
    assert fit.tidy()["std_error"].to_numpy() == approx(theirs.bse, rel=1e-8)
    assert fit.cov.to_numpy() == approx(theirs.cov_params(), abs=1e-10)


def test_counts_with_leverage_and_contrasts(tmp_path):
    data = jobs().assign(o=0.1 * np.arange(300) % 1)
    fit = cg.glm("n ~ worker + firm + x + offset(o)", data, "poisson")
    x = patsy.dmatrix("worker + firm + x", data, return_type="dataframe")
    theirs = sm.GLM(data["n"], x, sm.families.Poisson(), offset=data["o"]).fit(tol=1e-13)
    assert fit.tidy(terms="x")["std_error"].item() == approx(theirs.bse["x"])
    assert fit.augment()["leverage"].to_numpy() == approx(theirs.get_hat_matrix_diag(False))
    fit.save(tmp_path / "fit.json")
    gap = theirs.t_test(1.0 * (x.columns == "firm[T.f01]") - (x.columns == "firm[T.f02]"))
    for each in fit, cg.load(tmp_path / "fit.json"):
        assert each.tidy()["std_error"].to_numpy() == approx(theirs.bse.to_numpy())
        row = contrasts.rate_ratios(each, "firm", pairs=[("f01", "f02")]).to_frame().iloc[0]
        assert row["statistic"] == approx(gap.tvalue.item())


def test_dask_gives_the_same():
    data = jobs()
    fit = cg.glm("n ~ worker + firm + x", dd.from_pandas(data, npartitions=3), "poisson")
    theirs = sm.GLM.from_formula("n ~ worker + firm + x", data, family=sm.families.Poisson()).fit()
    assert fit.coef.to_numpy() == approx(theirs.params.to_numpy(), abs=1e-7)


@pytest.mark.parametrize("right", ["worker + firm + x", "0 + firm + worker + x"])
@pytest.mark.parametrize("seed", range(3))
def test_unconnected_levels_are_aliased_as_in_r(right, seed):
    data = jobs(seed, moving=0.03)
    x = patsy.dmatrix(right, data, return_type="dataframe")
    theirs = sm.OLS(data["y"], independent_columns(x)).fit()
    ours = cg.lm(f"y ~ {right}", data).tidy().set_index("term").dropna()
    assert list(ours.index) == list(theirs.params.index) != list(x.columns)
    assert ours["estimate"].to_numpy() == approx(theirs.params.to_numpy(), abs=1e-8)
    assert ours["std_error"].to_numpy() == approx(theirs.bse.to_numpy())


@pytest.mark.parametrize("cluster", ["worker", "firm", "team", None])
def test_levels_that_hang_on_one_cluster_have_no_robust_error(cluster):
    data = jobs(4, moving=0.25, years=3).assign(team=np.arange(180) // 6)
    data.loc[[5, 6, 7, 8, 9], "firm"] = "remote"  # with one worker, and two who pass through
    data.loc[[30, 33, 34, 35], "firm"] = "remoter"  # with one worker, and one row of another
    x = independent_columns(patsy.dmatrix("0 + firm + worker + x", data, return_type="dataframe"))
    needed = np.zeros(x.shape[1], bool)
    for rows in data.groupby(cluster or data.index).indices.values():
        others = x.drop(index=rows).to_numpy()
        needed |= np.diag(np.linalg.pinv(others, 1e-10) @ others) < 1 - 1e-8
    vcov = {"CR1": cluster} if cluster else "HC1"
    errors = cg.lm("y ~ 0 + firm + worker + x", data, vcov=vcov).tidy().set_index("term")
    assert needed.any() and not needed.all()
    assert errors["std_error"][x.columns].isna().tolist() == needed.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_separation(seed):
    data = jobs(seed, moving=0.2, years=4)
    x, count = np.asarray(patsy.dmatrix("worker + firm + x", data)), len(data)
    signed = x * (2 * data["event"].to_numpy()[:, None] - 1)
    moved = optimize.linprog(
        np.append(np.zeros(x.shape[1]), -np.ones(count)),
        np.hstack([-signed, np.eye(count)]),
        np.zeros(count),
        bounds=[(None, None)] * x.shape[1] + [(0, 1)] * count,
    ).x[-count:]
    fit, left = cg.glm("event ~ worker + firm + x", data, "binomial"), moved < 0.5
    assert (fit.predict(data) != data["event"]).tolist() == left.tolist()
    columns = independent_columns(pd.DataFrame(x[left]))
    theirs = sm.Logit(data["event"].to_numpy()[left], columns).fit(disp=False)
    row = fit.tidy(terms="x").iloc[0]
    assert [row["estimate"], row["std_error"]] == approx(
        [theirs.params.iloc[-1], theirs.bse.iloc[-1]]
    )


def test_past_the_limit_only_the_levels_lose_their_errors(monkeypatch):
    monkeypatch.setattr(crossing.Crossing, "can_be_inverted", False)
    monkeypatch.setattr(crossing.Crossing, "few", 5)
    data = jobs()
    fit, theirs = (
        cg.lm("y ~ worker + firm + x", data),
        sm.OLS.from_formula("y ~ worker + firm + x", data).fit(),
    )
    with warnings.catch_warnings(action="error"):
        assert fit.tidy(terms="x")["std_error"].item() == approx(theirs.bse["x"])
    with pytest.warns(cg.ClusterGLMWarning, match="tidy\\(terms=\\)"):
        table = fit.tidy()
    assert table["estimate"].to_numpy() == approx(theirs.params.to_numpy())
    assert table.dropna()["term"].tolist() == ["Intercept", "x"]
    with pytest.raises(cg.ClusterGLMError, match="This plot needs"):
        fit.plot()
    with pytest.raises(cg.ClusterGLMError, match="HC3 needs every row's leverage"):
        cg.lm("y ~ worker + firm + x", data, vcov="HC3")
    with pytest.raises(cg.ClusterGLMError, match="Firth's method needs"):
        cg.glm("event ~ worker + firm + x", data, "binomial", method="firth")


def test_cr2_where_one_factor_lies_within_the_other():
    data = jobs(moving=0).assign(site=np.arange(300) % 7)
    both, alone = (
        cg.lm(f"y ~ {right} + x", data, vcov={"CR2": "site"}).tidy(terms="x").iloc[0, 1:].tolist()
        for right in ("worker + firm", "worker")
    )
    assert both == approx(alone)


def test_firms_that_a_light_row_connects():
    data = jobs().assign(w=1e6)
    data.loc[10:14, "firm"] = "remote"
    data.loc[15, ["firm", "w"]] = "remote", 1e-5
    x, root = patsy.dmatrix("worker + firm", data), np.sqrt(data["w"].to_numpy())
    theirs = sm.OLS(data["y"].to_numpy() * root, x * root[:, None]).fit(method="qr")
    ours = cg.lm("y ~ 0 + worker + firm", data, weights="w")
    assert ours.predict(data).to_numpy() == approx(theirs.predict(x), abs=0.01)
