"""Random terms, against closed forms and where they meet the other features."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import linalg, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import clusterglm as cg
from clusterglm import contrasts
from clusterglm.solver.mixed import structure

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(3), 360
    g, h, x = rng.integers(24, size=n), rng.integers(9, size=n), rng.normal(size=n)
    eta = (
        rng.normal(size=24)[g] * 0.8
        + rng.normal(size=9)[h] / 2
        + x * (0.4 + rng.normal(size=24)[g] / 2)
    )
    data = pd.DataFrame({"g": g, "h": h, "x": x, "arm": np.where(g % 2, "new", "old")})
    data["w"], data["y"] = rng.integers(1, 4, n), eta + rng.normal(size=n)
    return data.assign(
        event=eta > rng.logistic(size=n), count=rng.negative_binomial(2, 2 / (2 + np.exp(eta)))
    )


def test_balanced_groups_have_the_textbook_answers(dataset):
    sprays = dataset("insectsprays")
    means = sprays.groupby("spray")["count"].mean()
    between, within = 12 * means.var(), sprays.groupby("spray")["count"].var().mean()
    fit, weight = cg.lm("count ~ (1 | spray)", sprays), 1 - within / between
    assert list(fit.variance_components().to_frame()["sd"] ** 2) == approx(
        [(between - within) / 12, within]
    )
    assert list(fit.tidy().loc[0, ["std_error", "df"]]) == approx([np.sqrt(between / 72), 5])
    table = contrasts.means(fit).to_frame()
    assert list(table["estimate"]) == approx(list(weight * means + (1 - weight) * means.mean()))
    assert list(table["credibility"]) == approx([weight] * 6) and list(table["raw"]) == approx(
        list(means)
    )


@pytest.mark.parametrize("is_sparse", [False, True])
def test_pooled_errors_solve_hendersons_equations(rows, is_sparse, monkeypatch):
    if is_sparse:
        monkeypatch.setattr(structure, "_SPARSE_FROM", 0)
        monkeypatch.setattr(structure, "_SPARSE_SHARE", 2)
    fit = cg.lm("y ~ x + (1 | g) + (0 + x | g) + (1 | h)", rows)
    in_g, in_h, x = np.eye(24)[rows["g"]], np.eye(9)[rows["h"]], rows[["x"]].to_numpy()
    fixed, z = np.column_stack([np.ones(360), x]), np.hstack([in_g, in_g * x, in_h])
    design, function = np.hstack([fixed, z]), np.zeros(59)
    function[[0, 1, 2, 26]] = 1, 2, 1, 2

    def variance(sd):
        penalty = np.diag(np.repeat([0, *sd[:3] ** -2], [2, 24, 24, 9]))
        return function @ np.linalg.solve(design.T @ design / sd[3] ** 2 + penalty, function)

    def deviance(sd):
        v = z * np.repeat(sd[:3] ** 2, [24, 24, 9]) @ z.T + sd[3] ** 2 * np.eye(360)
        free = linalg.null_space(fixed.T)
        return -2 * stats.multivariate_normal.logpdf(free.T @ rows["y"], cov=free.T @ v @ free)

    sd = fit.variance_components().to_frame()["sd"].to_numpy()
    slope = approx_fprime(sd, variance, centered=True)
    df = variance(sd) ** 2 / (slope @ np.linalg.solve(approx_hess(sd, deviance, 1e-3), slope))
    row = contrasts.means(fit, "g", at={"x": 2, "g": 0}).to_frame().iloc[0]
    assert [row["std_error"] ** 2, row["df"]] == approx([variance(sd), df], rel=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_slope_on_the_calendar_year(rows, family):
    response = "y" if family == "gaussian" else "event"
    near, far = (
        cg.glm(f"{response} ~ t + (t | g)", rows.assign(t=t), family, method="ml")
        for t in (rows["x"], 2015 + 3 * rows["x"])
    )
    assert far.glance()["log_likelihood"] == approx(near.glance()["log_likelihood"], abs=1e-5)
    assert list(far.predict()) == approx(list(near.predict()), abs=1e-3)
    assert 3 * far.tidy()["std_error"][1] == approx(near.tidy()["std_error"][1], rel=2e-3)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ arm + x + (x | g)", "gaussian"), ("count ~ arm + x + (1 | g)", "poisson")],
)
def test_dask_saved_and_pickled_fits_agree(rows, formula, family):
    fit = cg.glm(formula, rows, family)
    parts = pytest.importorskip("dask.dataframe").from_pandas(
        rows.sample(frac=1, random_state=0), 2
    )
    for other in (
        cg.glm(formula, parts, family),
        cg.Fit.from_dict(fit.to_dict()),
        pickle.loads(pickle.dumps(fit)),
    ):
        for call in (lambda f: f.tidy(), lambda f: contrasts.means(f, "g").to_frame()):
            pd.testing.assert_frame_equal(call(other), call(fit), rtol=1e-4)
        assert list(other.predict(parts).compute().sort_index()) == approx(
            list(fit.predict()), 1e-4
        )


@pytest.mark.parametrize(
    ("response", "family"), [("event", "binomial"), ("count", "negative_binomial")]
)
def test_frequencies_equal_their_rows(rows, response, family):
    formula = f"{response} ~ x + (1 | g)"
    people = cg.glm(formula, rows.loc[rows.index.repeat(rows["w"])], family)
    table = cg.glm(formula, rows, family, weights="w")
    pd.testing.assert_frame_equal(
        *(contrasts.means(f, "g").to_frame() for f in (table, people)), rtol=1e-3
    )


def test_a_group_is_reported_in_its_own_arm(rows):
    fit = cg.lm("y ~ arm + (1 | g)", rows)
    assert list(contrasts.means(fit, "g").to_frame()["estimate"]) == approx(
        list(fit.predict().groupby(rows["g"]).mean())
    )


def test_observed_averages_keep_the_fitted_groups(rows):
    fit = cg.glm("event ~ arm + x + (1 | g)", rows, "binomial")
    table = contrasts.probabilities(fit, average="observed").to_frame()
    assert list(table["estimate"]) == approx(
        [fit.predict(rows.assign(arm=x)).mean() for x in ("new", "old")]
    )
    assert "typical group" in " ".join(contrasts.probabilities(fit).notes)


def test_an_unseen_group_has_no_effect_and_all_the_variance(rows):
    fit = cg.lm("y ~ (1 | g)", rows)
    new = fit.augment({"g": [99, 3, None]}, "prediction")
    assert new["fitted"][0] == approx(fit.coef.iloc[0]) == fit.predict({"g": [3]}, random=False)[0]
    variance = (fit.variance_components().to_frame()["sd"] ** 2).sum() + fit.cov.iloc[0, 0]
    reach = (new["conf_high"] - new["fitted"]) / np.sqrt(variance)
    assert reach[1] < 1.96 < reach[0] < 2.2 and np.isnan(reach[2])


def test_quadrature_is_taken_where_laplace_is_off():
    rng, g = np.random.default_rng(0), np.arange(900) // 3
    pairs = {"g": g, "y": rng.normal(0, 3, 300)[g] - 2 > rng.logistic(size=900)}
    fit, exact = (cg.glm("y ~ (1 | g)", pairs, "binomial", nodes=nodes) for nodes in (None, 25))
    assert "quadrature" in str(fit.summary()) and list(fit.coef) == approx(
        list(exact.coef), rel=1e-3
    )
    x, weights = np.polynomial.hermite_e.hermegauss(150)
    p = stats.logistic.cdf(fit.coef.iloc[0] + fit.variance_components().to_frame()["sd"][0] * x)
    events = np.bincount(g, pairs["y"])[:, None]
    direct = np.log(p**events * (1 - p) ** (3 - events) @ weights / weights.sum()).sum()
    assert fit.glance()["log_likelihood"] == approx(direct, abs=0.01)


@pytest.mark.parametrize("size, sd, nodes", [(25, 0.5, 5), (3, 3, 25)])
def test_many_groups_take_few_nodes_only_if_those_are_enough(size, sd, nodes):
    rng, g = np.random.default_rng(0), np.arange(2_500 * size) // size
    data = {"g": g, "y": rng.normal(0, sd, 2_500)[g] > rng.logistic(size=len(g))}
    fit = cg.glm("y ~ (1 | g)", data, "binomial")
    assert f"{nodes} nodes" in " ".join(str(fit.summary()).split())
    x, weights = np.polynomial.hermite_e.hermegauss(150)
    p = stats.logistic.cdf(fit.coef.iloc[0] + fit.variance_components().to_frame()["sd"][0] * x)
    events = np.bincount(g, data["y"])[:, None]
    direct = np.log(p**events * (1 - p) ** (size - events) @ weights / weights.sum()).sum()
    assert fit.glance()["log_likelihood"] == approx(direct, abs=0.05)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_variance_of_zero_gives_the_plain_fit(family):
    data = {"g": np.arange(36) % 6, "x": np.arange(36) // 6, "y": (np.arange(36) * 7 // 6) % 6}
    fit, plain = (cg.glm(f"y ~ x{term}", data, family) for term in (" + (1 | g)", ""))
    assert "singular" in {finding.kind for finding in fit.checks}
    assert list(fit.coef) == approx(list(plain.coef), abs=1e-4)
    table = fit.variance_components(interval="profile").to_frame()
    assert table["sd"][0] == table["conf_low"][0] == 0 < table["conf_high"][0] < 2
    assert cg.anova(plain, fit).to_frame()["p_value"][1] == approx(1, abs=1e-3)


def test_the_test_of_a_variance_allows_for_the_boundary(rows):
    fits = [cg.lm(f"y ~ x + (1 | g){term}", rows, method="ml") for term in ("", " + (1 | h)")]
    gain = 2 * np.diff([fit.glance()["log_likelihood"] for fit in fits])[0]
    assert cg.anova(*fits).to_frame()["p_value"][1] == approx(stats.chi2.sf(gain, 1) / 2)


def test_selection_validation_and_plots(rows):
    fit = cg.lm("y ~ x + w + (1 | g)", rows)
    assert cg.step(fit, "bic").formula == "y ~ x + (1 | g)"
    scores = cg.cross_validate({"pooled": "y ~ x + (1 | g)", "none": "y ~ x"}, rows).to_frame()
    assert scores["mse"][0] < 0.8 * scores["mse"][1]
    held_out_whole = cg.cross_validate("y ~ x + (1 | g)", rows, folds="arm").to_frame()
    assert held_out_whole["n"][0] == 360
    assert len(fit.random_effects().plot().get_yticklabels()) == 24 and fit.plot().size == 4
    legend = contrasts.means(fit, "g").plot().get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["raw", "pooled"]
    plt.close("all")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: cg.lm("y ~ (1 | row)", d.assign(row=d.index)), "told from the residual"),
        (lambda d: cg.lm("y ~ C(g) + (1 | g)", d), "either fixed or random"),
        (lambda d: cg.lm("y ~ x + (1 | one)", d.assign(one=1)), "single level"),
        (lambda d: cg.lm("g ~ (1 | same)", d.assign(same=d["g"])), "fits every row exactly"),
        (lambda d: cg.lm("y ~ x + 1 | g", d), r"\+ \(1 \| group\)"),
        (lambda d: cg.lm("y ~ (1 | g)", d, vcov="HC3"), "vcov="),
        (lambda d: cg.glm("count ~ (1 | g)", d, "quasipoisson"), "negative_binomial"),
        (lambda d: cg.glm("event ~ (1 | g) + (1 | h)", d, "binomial", nodes=5), "nested factors"),
        (lambda d: cg.glm("I(g > 9) ~ (1 | g)", d, "binomial"), "never changes"),
        (lambda d: cg.glm("I(event & h > 0) ~ C(h) + (1 | g)", d, "binomial"), "no events in 0"),
        (lambda d: cg.lm("y ~ (1 | g) + (1 | h)", d).random_effects(), "Say which"),
        (lambda d: cg.lm("y ~ x", d).variance_components(), "random term"),
        (lambda d: cg.lasso("y ~ x + w + (1 | g)", d), "no random term"),
        (lambda d: cg.anova(cg.lm("y ~ (1 | g)", d), cg.lm("y ~ x + (1 | h)", d)), "not among"),
    ],
)
def test_refusals(rows, call, words):
    with pytest.raises(cg.ClusterGLMError, match=words):
        call(rows)


def test_a_gaussian_glm_is_fitted_by_reml_too():
    rows = {"g": list("AAABBBCCC"), "y": [4, 6, 8, 10, 12, 14, 7, 9, 11]}
    sd = cg.glm("y ~ (1 | g)", rows, "gaussian").variance_components().to_frame()["sd"]
    assert (sd**2).tolist() == pytest.approx([(27 - 4) / 3, 4])  # from the mean squares


def test_a_misspelt_random_factor_is_offered_its_name(rows):
    fit = cg.lm("y ~ x + (1 | site)", rows.rename(columns={"g": "site"}))
    with pytest.raises(cg.ClusterGLMError, match="Did you mean 'site'"):
        contrasts.means(fit, "sites")


def test_aovs_error_term_is_told_its_form(rows):
    with pytest.raises(cg.ClusterGLMError, match="as a random term"):
        cg.lm("y ~ arm + Error(g)", rows)


@pytest.mark.parametrize("spread", [0, 0.8])
def test_a_treatment_of_even_groups_has_their_degrees_of_freedom(spread, tmp_path):
    g = np.repeat(np.arange(10), 40)
    counts = np.rint(np.exp(4 + spread * np.sin(g // 2)) * np.resize([0.9, 1.1], 400))
    rows = {"g": g, "arm": g % 2, "x": np.resize([0, 1, 1, 0], 400), "y": counts}
    fit = cg.glm("y ~ C(arm) + x + (1 | g)", rows, "poisson")
    fit.save(tmp_path / "fit.json")
    for each in (fit, cg.load(tmp_path / "fit.json")):
        assert each.tidy()["df"][1] == approx(10 - 2, rel=0.01)
        assert each.tidy()["df"][2] > 1000
    assert fit.anova(2).to_frame()["p_value"][0] == approx(fit.tidy()["p_value"][1])
    assert "df" not in cg.glm(fit.formula, rows, "poisson", asymptotic=True).tidy()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_pooled_levels_have_usable_intervals_at_a_variance_of_zero(family):
    data = {"g": np.arange(120) % 20, "y": np.arange(120) // 20}
    fit = cg.glm("y ~ (1 | g)", data, family)
    assert fit.variance_components().to_frame()["sd"][0] == 0
    row = contrasts.means(fit, "g").to_frame().iloc[0]
    widths = (row["conf_high"] - row["conf_low"]) / 2 / row["std_error"]
    assert widths == approx(stats.t.ppf(0.975, 2), rel=0.02)
