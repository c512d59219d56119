"""Answers that skip a refit or a pass, against those that do not."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 150
    labels = {"g": rng.choice(list("abcd"), n), "h": rng.choice(list("pq"), n)}
    numbers = {"x": rng.normal(2000, 5, n), "z": rng.normal(size=n), "w": rng.uniform(1, 3, n)}
    rows = pd.DataFrame(labels | numbers | {"y": rng.normal(50, 1, n)})
    return rows.assign(event=(rng.random(n) < 0.5) * (rows["g"] != "d") * 1)


@pytest.mark.parametrize(
    "terms",
    ["g + x + z", "z + g + h + g:h", "g + x + g:x", "g + g:z + h", "x + z + x:z", "g:h + z"],
)
@pytest.mark.parametrize("start", ["1", "0 + h"])
def test_sums_of_squares_are_those_of_refits(data, start, terms):
    table = cg.lm(f"y ~ {start} + {terms}", data, weights="w").anova().to_frame()[:-1]
    steps = [" + ".join(["y ~ 1", *table["term"][:i]]) for i in range(len(table) + 1)]
    left = [smf.wls(formula, data, weights=data["w"]).fit().ssr for formula in steps]
    assert table["sum_sq"].tolist() == approx(-np.diff(left), abs=1e-6)


@pytest.mark.parametrize("terms", ["g + h * z", "0 + g + x", "g * z", "g + z + offset(w)"])
def test_observed_means_are_average_predictions(data, terms):
    fit = cg.lm(f"y ~ {terms}", data, weights="w")
    offset = data["w"] * ("offset" in terms)
    matrix = patsy.dmatrix(terms.replace(" + offset(w)", ""), data)
    theirs, columns = sm.WLS(data["y"] - offset, matrix, data["w"]).fit(), matrix.design_info
    table = cg.contrasts.means(fit, "g", average="observed").to_frame()
    for level, estimate, error in table[["group", "estimate", "std_error"]].to_numpy():
        mean_row = np.average(patsy.dmatrix(columns, data.assign(g=level)), 0, data["w"])
        assert estimate == approx(mean_row @ theirs.params + np.average(offset, weights=data["w"]))
        assert error == approx(theirs.t_test(mean_row).sd.item())


@pytest.mark.parametrize("options", [{"interval": "profile"}, {"level": 0.9}])
def test_some_terms_are_rows_of_the_whole_table(data, options):
    fit = cg.glm("event ~ g + h * z", data, "binomial")
    whole, some = fit.tidy(**options), fit.tidy(terms=["z : h", "g"], **options)
    assert some["term"].tolist() == ["g[T.b]", "g[T.c]", "g[T.d]", "h[T.q]:z"]
    expected = whole[whole["term"].isin(some["term"])].reset_index(drop=True)
    pd.testing.assert_frame_equal(some, expected)


def test_some_terms_of_a_loaded_or_mixed_fit(data, tmp_path):
    cg.glm("event ~ g + z", data, "binomial").save(tmp_path / "fit.json")
    for fit in (cg.load(tmp_path / "fit.json"), cg.lm("y ~ g + z + (1 | h)", data)):
        pd.testing.assert_frame_equal(fit.tidy(terms="g"), fit.tidy()[1:4].reset_index(drop=True))
        assert fit.tidy(terms=["Intercept"])["term"].tolist() == ["Intercept"]
        with pytest.raises(cg.ClusterGLMError, match="'z'"):
            fit.tidy(terms=["zz"])
