from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
DATASETS = Path(__file__).parents[1] / "datasets"
CARS = pd.read_csv(DATASETS / "mtcars.csv")
# The rates are 0.1 and 0.5.
POLICIES = pd.DataFrame({"area": list("aabb"), "years": [10, 20, 4, 6], "claims": [1, 2, 1, 4]})
RATES = cg.glm("claims ~ area + offset(log(years))", POLICIES, "poisson")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_gini_and_actual_over_expected_by_hand():
    # Area a has 3/4 of the exposure and 3/8 of the claims: twice the triangle is 3/4 − 3/8.
    assert RATES.assess(POLICIES)[["actual_over_expected", "gini"]].tolist() == approx([1, 3 / 8])
    split = {"area": list("abab"), "years": [29, 9, 1, 1], "claims": [6, 10, 0, 0]}
    assert RATES.assess(split)[["actual_over_expected", "gini"]].tolist() == approx([2, 3 / 8])
    assert np.isnan(RATES.assess(POLICIES.assign(claims=0))["gini"])
    assert "gini" not in cg.lm("mpg ~ wt", CARS).assess(CARS)


def test_lift_and_calibration_show_each_bands_rates():
    held_out = POLICIES.assign(claims=[3, 3, 2, 2])
    bars = RATES.plot("lift", held_out).patches
    assert [(bar.get_width(), bar.get_height()) for bar in bars] == [
        approx((75, 0.2)),
        approx((25, 0.4)),
    ]
    dots = RATES.plot("calibration", held_out).lines[-1].get_xydata()
    assert dots == approx(np.array([[0.1, 0.2], [0.5, 0.4]]))


def test_a_table_is_calibrated_as_its_people_are():
    births = pd.read_csv(DATASETS / "birthwt.csv")
    cells = births.groupby("age").low.agg(yes="sum", n="size").reset_index()
    one = cg.glm("low ~ age", births, "binomial").plot("calibration").lines[-1].get_xydata()
    other = cg.glm("cbind(yes, n - yes) ~ age", cells, "binomial").plot("calibration")
    assert len(one) == 10 and other.lines[-1].get_xydata() == approx(one)


def test_effects_draw_the_data_and_a_line_for_each_group():
    ax = cg.lm("mpg ~ log(wt) * C(am)", CARS).plot("effects")[0]
    peer = smf.ols("mpg ~ np.log(wt) * C(am)", CARS).fit()
    for am, line in enumerate(ax.lines):
        x, y = line.get_data()
        assert y == approx(peer.predict(pd.DataFrame({"wt": x, "am": am})).to_numpy())
        points = np.asarray(ax.collections[2 * am].get_offsets())
        assert points == approx(CARS.loc[CARS.am == am, ["wt", "mpg"]].to_numpy())
    assert len(ax.lines) == 2


def test_with_other_variables_the_points_are_partial_residuals():
    (ax,) = cg.lm("mpg ~ wt + hp", CARS).plot("effects", variables="wt")
    slope = smf.ols("mpg ~ wt + hp", CARS).fit().params["hp"]
    adjusted = CARS.mpg - slope * (CARS.hp - CARS.hp.mean())
    assert np.asarray(ax.collections[0].get_offsets())[:, 1] == approx(adjusted.to_numpy())
    assert "hp = 147" in ax.get_title("left")


def test_counts_are_drawn_as_rates():
    (ax,) = RATES.plot("effects")
    assert ax.lines[0].get_ydata() == approx([0.1, 0.5])
    assert np.asarray(ax.collections[0].get_offsets())[:, 1] == approx([0.1, 0.5])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: RATES.plot("lifts"), "Did you mean 'lift'"),
        (lambda: RATES.plot("effects", POLICIES), "Leave the data out"),
        (lambda: RATES.plot("effects", variables="aera"), "Did you mean 'area'"),
        (lambda: cg.lm("mpg ~ 1", CARS).plot("effects"), "needs a covariate"),
        (lambda: cg.Fit.from_dict(RATES.to_dict()).plot("lift"), "training rows"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(cg.ClusterGLMError, match=words):
        call()


def test_a_line_stops_where_the_model_says_nothing():
    data = {"x": [1, 2, 3, 8, 9, 10], "y": [1, 2, 3, 7, 8, 9]}
    x, y = cg.lm("y ~ x + cut(x, 3)", data).plot("effects")[0].lines[0].get_data()
    assert y == approx(np.select([x <= 4, x <= 7], [x, np.nan], x - 1), nan_ok=True)
    x, _ = cg.lm("mpg ~ cyl + C(cyl):wt", CARS).plot("effects")[0].lines[0].get_data()
    assert list(x) == [4, 6, 8]


def test_counts_of_a_mixed_model_are_moved_to_a_typical_group():
    fit = cg.glm("y ~ trt + (1 | subject)", pd.read_csv(DATASETS / "epil.csv"), "poisson")
    (ax,) = fit.plot("effects")
    # The raw means are 8.6 and 8.0, and a typical subject's 5.9 and 4.4.
    assert np.asarray(ax.collections[0].get_offsets())[:, 1] == approx(
        ax.lines[0].get_ydata(), 0.05
    )
