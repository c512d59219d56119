"""The reference grid against predictions averaged by hand."""

import itertools

import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg
from clusterglm import contrasts


@pytest.mark.parametrize(
    "right, at, points",
    [
        ("g + I(g == 'a'):x", {"x": 2}, {"x": [2]}),
        ("g + I(h == 'u')", {"h": "u"}, {"h": ["u"]}),
        ("g + I(h == 'u')", None, {"h": ["u", "v"]}),
        ("g * cut(z, c(0, 1.2, 2, 9))", None, {"z": [1, 1.5, 3]}),
        ("g + as.factor(w * 2)", None, {"w": [1, 2, 3]}),
        ("g * I(event > 0)", None, {"event": [0, 1]}),
        ("g + I(w == 2)", None, {"w": [1, 2]}),
        ("g + I(z > 1.5)", None, {"z": [2]}),
        ("g * h + log(z):h", {"z": [1, 2]}, {"h": ["u", "v"], "z": [1, 2]}),
    ],
)
def test_means_average_the_grid_points(mixed, right, at, points):
    fit, axes = cg.lm(f"y ~ {right}", mixed), {"g": list("abcd"), **points}
    grid = pd.DataFrame(itertools.product(*axes.values()), columns=list(axes))
    by_hand = fit.predict(grid).groupby(grid["g"]).mean()
    assert list(contrasts.means(fit, "g", at=at).to_frame()["estimate"]) == approx(list(by_hand))


def test_at_refuses_a_label_that_the_data_lacks(mixed):
    with pytest.raises(cg.ClusterGLMError, match="no level 'U'"):
        contrasts.means(cg.lm("y ~ g + I(h == 'u')", mixed), "g", at={"h": "U"})


def test_observed_averages_recompute_what_depends_on_the_factor(mixed):
    fit = cg.glm("event ~ g + h + I(g == 'a'):x", mixed, "binomial")
    table = contrasts.probabilities(fit, "g", by="h", average="observed").to_frame()
    by_hand = [fit.predict(mixed[mixed["h"] == h].assign(g=g)).mean() for h in "uv" for g in "abcd"]
    assert list(table["estimate"]) == approx(by_hand)
    assert list(table["n"]) == list(mixed.groupby(["h", "g"]).size())
