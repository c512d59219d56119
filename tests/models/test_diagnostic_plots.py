from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from scipy import stats

import clusterglm as cg

CARS = pd.read_csv(Path(__file__).parents[1] / "datasets/mtcars.csv")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def points(ax):
    return np.asarray(ax.collections[0].get_offsets()).T


def test_a_linear_model_shows_what_statsmodels_computes():
    trend, shape, spread, pull = cg.lm("mpg ~ wt + hp", CARS).plot().flat
    peer = smf.ols("mpg ~ wt + hp", CARS).fit()
    influence = peer.get_influence()
    scaled = influence.resid_studentized_internal
    assert points(trend) == approx(np.array([peer.fittedvalues, peer.resid]))
    assert points(shape) == approx(
        np.array([stats.norm.ppf(np.arange(0.5, 32) / 32), np.sort(scaled)])
    )
    assert points(spread)[1] == approx(np.sqrt(np.abs(scaled)))
    assert points(pull) == approx(np.array([influence.hat_matrix_diag, scaled]))
    assert pull.texts[0].get_text() == str(influence.cooks_distance[0].argmax())


def test_a_weighted_glm_shows_pearson_residuals_of_the_fitted_rows():
    cars = CARS.assign(wt=CARS.wt.mask(CARS.index == 3))
    given = plt.subplots(1, 4)[1]
    panels = cg.glm("carb ~ wt", cars, "poisson", weights="gear").plot(given)
    kept = cars.dropna()
    peer = smf.glm("carb ~ wt", kept, family=sm.families.Poisson(), var_weights=kept.gear).fit()
    assert list(panels) == list(given)
    assert points(panels[0]) == approx(np.array([np.log(peer.mu), peer.resid_pearson]), abs=1e-6)


def test_many_rows_are_thinned_but_the_outlier_stays():
    x, y = np.random.default_rng(0).normal(size=(2, 50_000))
    y[123] = 40
    for ax in cg.lm("y ~ x", {"x": x, "y": y}).plot().flat:
        assert points(ax).shape[1] < 6_000 and "123" in [text.get_text() for text in ax.texts]


def test_separated_rows_are_left_out():
    with pytest.warns(cg.ClusterGLMWarning):
        fit = cg.glm("y ~ g", {"g": list("aaabbbb"), "y": [0, 0, 0, 1, 0, 1, 1]}, "binomial")
    assert [points(ax).shape[1] for ax in fit.plot().flat] == [4] * 4


def test_refusals():
    fit = cg.lm("mpg ~ wt", CARS)
    with pytest.raises(cg.ClusterGLMError, match="4 panel"):
        fit.plot(plt.subplots()[1])
    with pytest.raises(cg.ClusterGLMError, match="training rows"):
        cg.Fit.from_dict(fit.to_dict()).plot()
    with pytest.raises(cg.ClusterGLMError, match="no residuals"):
        cg.glm("y ~ g", {"g": ["a", "b"], "y": [3, 5]}, "poisson").plot()


def test_the_line_is_r_lowess():
    # R: f <- lm(mpg ~ wt + hp, mtcars); lowess(fitted(f), resid(f))$y[c(1, 16, 32)]
    line = cg.lm("mpg ~ wt + hp", CARS).plot()[0, 0].lines[0].get_ydata()
    assert line[[0, 15, 31]] == approx([2.32277, -1.09628, 2.02979], abs=1e-4)


def test_the_line_finds_a_curve_in_many_rows_and_the_mean_of_a_large_group():
    x, noise = np.random.default_rng(0).uniform(-1, 1, size=(2, 40_000))
    line = cg.lm("y ~ x", {"x": x, "y": x + x**2 + noise}).plot()[0, 0].lines[0].get_ydata()
    assert min(line[0], line[-1]) > 0.4 and line[len(line) // 2] < -0.2
    uneven = {"g": ["a"] * 18 + ["b"] * 2, "y": [0, 4] * 9 + [5, 7]}
    line = cg.glm("y ~ g", uneven, "poisson").plot()[0, 0].lines[0].get_ydata()
    assert line == approx(0, abs=1e-6)
