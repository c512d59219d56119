"""Tests of terms and selection by shortcuts, against plain refits in statsmodels."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from pytest import approx

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.fixture(scope="module")
def cells():
    rng, n = np.random.default_rng(0), 2_600
    data = pd.DataFrame({"a": np.arange(n) % 16, "b": np.arange(n) // 16 % 13}).astype(str)
    data = data.assign(x=rng.normal(100, 1, n), w=rng.integers(1, 4, n), o=rng.uniform(0, 1, n))
    data["y"] = 1 + rng.poisson(2 + data["a"].astype(int) / 9 + data["o"])
    return data.sample(2_400, random_state=0)


@pytest.mark.parametrize(
    "right, name, family, vcov",
    [
        ("{a} * {b}", "gaussian", sm.families.Gaussian(), None),
        ("{a} * {b} + {a} * x", "gaussian", sm.families.Gaussian(), "HC0"),
        ("{a} * {b} + {a} * x", "poisson", sm.families.Poisson(), None),
        ("{a} * {b}", "gamma", sm.families.Gamma(), None),
    ],
)
@pytest.mark.filterwarnings("ignore:The InversePower")
def test_type_3_of_many_cells(cells, right, name, family, vcov):
    formula = "y ~ 0 + " + right.format(a="a", b="C(b, Treatment('4'))")
    fit = cg.glm(formula, cells, name, weights="w", vcov=vcov)
    ours = fit.anova(type=3).to_frame().dropna(subset="statistic")
    x = patsy.dmatrix(right.format(a="C(a, Sum)", b="C(b, Sum)"), cells)

    def theirs(columns, **options):
        return sm.GLM(cells["y"], columns, family, var_weights=cells["w"]).fit(**options)

    whole, expected = theirs(x, cov_type=vcov or "nonrobust"), []
    for term, span in sorted(x.design_info.term_slices.items(), key=lambda t: len(t[0].factors)):
        if vcov:
            test = whole.wald_test(np.eye(x.shape[1])[span], use_f=True, scalar=True)
            expected += [test.statistic] * bool(term.factors)
        elif term.factors:
            expected.append(theirs(np.delete(x, span, axis=1)).deviance - whole.deviance)
    column = "statistic" if vcov else "sum_sq" if name == "gaussian" else "deviance"
    assert ours[column].tolist() == approx(expected, rel=1e-6)


@pytest.mark.parametrize("direction", ["backward", "both"])
@pytest.mark.parametrize("seed", range(3))
def test_step_passes_over_no_better_model(seed, direction):
    rng, names = np.random.default_rng(seed), [f"x{j}" for j in range(9)]
    data = pd.DataFrame(rng.normal(size=(150, 9)) + rng.normal(size=(150, 1)), columns=names)
    data["y"] = rng.logistic(data @ rng.normal(0, 0.3, 9)) > 0

    def aic(chosen):
        return sm.Logit(data["y"], data[sorted(chosen)].assign(one=1)).fit(disp=False).aic

    chosen, best = None, set(names)
    while best != chosen:
        chosen = best
        moves = names if direction == "both" else chosen
        best = min([chosen, *(chosen ^ {name} for name in moves)], key=aic)
    selected = cg.step(cg.glm("y ~ .", data, "binomial"), direction=direction)
    assert set(selected.coef.index) == {"Intercept", *chosen}
