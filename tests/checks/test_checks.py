"""Each finding, and each refusal, names its cause."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("error")


def found(words, call, *arguments, **options):
    with pytest.warns(cg.ClusterGLMWarning, match=words) as caught:
        fit = call(*arguments, **options)
    assert len(caught) == 1 and caught[0].filename == __file__
    return fit, [finding.kind for finding in fit.checks]


def test_a_level_emptied_by_missing_values(textbook):
    data = pd.concat([pd.DataFrame({"g": ["0"], "y": [np.nan]}), textbook])
    fit, kinds = found("no usable rows for '0'", cg.lm, "y ~ g", data)
    assert kinds == ["dropped_rows", "empty_level"] and list(fit.coef) == approx([6, 6, 2])
    means, gaps = contrasts.means(fit).to_frame(), contrasts.mean_differences(fit).to_frame()
    assert list(means["n"]) == [0, 3, 3, 4] and np.isnan(means["estimate"][0])
    without = contrasts.mean_differences(cg.lm("y ~ g", textbook)).to_frame()
    assert list(gaps["p_value"]) == approx([np.nan] * 3 + list(without["p_value"]), nan_ok=True)
    with pytest.raises(cg.ClusterGLMError, match="'0', which had no rows"):
        fit.predict({"g": ["0"]})


@pytest.mark.parametrize(
    "name", ["cluster", "Segment", "group_id", "storeID", "cluster_3", "groupid"]
)
def test_labels_used_as_numbers(name):
    data = {name: [1, 1, 2, 2, 3, 3], "y": [9, 11, 19, 21, 9, 11]}
    fit, kinds = found(rf"C\({name}\)", cg.lm, f"y ~ {name}", data)
    assert kinds == ["numeric_labels"] and list(fit.predict()) == approx([40 / 3] * 6)


@pytest.mark.parametrize(
    "name, values",
    [
        ("cluster_size", [1, 2, 3]),
        ("n_group", [1, 2, 3]),
        ("paid", [1, 2, 3]),
        ("group", [0, 1, 1]),
        ("cluster", [0.5, 1, 2]),
    ],
)
def test_numbers_that_are_numbers(name, values):
    assert not cg.lm(f"y ~ {name}", {name: values * 2, "y": [1, 5, 2, 4, 3, 3]}).checks


def test_suspect_labels(mixed):
    found("'A ' and 'a'", cg.lm, "y ~ g", mixed.assign(g=mixed["g"].mask(mixed.index < 9, "A ")))
    text = mixed["x"].round(1).astype(str)
    found("as text", cg.lm, "z ~ t", mixed.assign(t=text))
    few = mixed["x"].round().astype(str)
    found(
        "'n/a' .first in row 8", cg.lm, "z ~ t", mixed.assign(t=few.mask(mixed.index == 7, "n/a"))
    )
    assert not cg.lm("y ~ C(t)", mixed.assign(t=mixed["w"].astype(str))).checks


def test_values_outside_a_functions_range(mixed):
    assert found("undefined", cg.lm, "y ~ log(x)", mixed)[1] == ["dropped_rows"]


@pytest.mark.parametrize(
    "right, lost", [("half + g", "g[T.d]"), ("g + half", "half[T.True]"), ("0 + size + g", "g[d]")]
)
def test_the_later_column_is_aliased(mixed, right, lost):
    data = mixed.assign(half=mixed["g"] > "b", size=mixed["g"].map(ord) + 1e6)
    fit, _ = found("apart from earlier columns", cg.lm, f"y ~ {right}", data)
    assert list(fit.coef.index[fit.coef.isna()]) == [lost]
    assert list(fit.predict(data)) == approx(list(data.groupby("g")["y"].transform("mean")))


def test_an_empty_cell_is_not_predicted_or_averaged(mixed):
    fit, _ = found("aliased|apart", cg.lm, "y ~ g * h", mixed.query("g != 'a' or h != 'u'"))
    with pytest.warns(cg.ClusterGLMWarning, match="NaN"):
        assert list(fit.predict({"g": ["a", "a"], "h": ["u", "v"]}).isna()) == [True, False]
    table = contrasts.means(fit, "g")
    assert list(table.to_frame()["estimate"].isna()) == [True, False, False, False]
    assert "not estimable" in " ".join(table.notes)


def test_spread(mixed):
    rng = np.random.default_rng(0)
    wide = mixed.assign(y=rng.normal(size=240) * np.where(mixed["g"] == "c", 4, 1))
    assert found("'c'.*HC3", cg.lm, "y ~ g + x", wide)[1] == ["unequal_variance"]
    assert not cg.lm("y ~ g + x", wide, vcov="HC3").checks
    found(
        "quasipoisson",
        cg.glm,
        "y ~ g",
        mixed.assign(y=rng.negative_binomial(1, 0.2, 240)),
        "poisson",
    )
    events = mixed.assign(y=rng.binomial(20, rng.beta(2, 2, 240)))
    found("quasibinomial", cg.glm, "cbind(y, 20 - y) ~ g", events, "binomial")
    found("only 4 clusters", cg.lm, "y ~ x", mixed, vcov={"CR1": "g"})
    found("whole", cg.glm, "z ~ g", mixed, "poisson")


def test_frequency_weights_are_not_overdispersion(mixed):
    assert not cg.glm("event ~ g", mixed, "binomial", weights=mixed["w"] * 9).checks
    assert not cg.glm(
        "count ~ g + h + x + offset(log(z))", mixed, "poisson", weights=mixed["w"] * 9
    ).checks


def test_no_residual_degrees_of_freedom(textbook):
    fit = cg.lm("y ~ 0 + g", textbook.drop_duplicates("g"))
    assert list(fit.coef) == [4, 10, 5] and fit.tidy()["p_value"].isna().all()
    assert "perfect_fit" in [finding.kind for finding in fit.checks]
    assert np.isnan(cg.lm("y ~ g", textbook.assign(y=3.3)).glance()["r_squared"])


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda d: cg.lm("y ~ x", d.assign(x=np.nan)), "x in 240"),
        (
            lambda d: cg.lm("y ~ x", d.assign(x=d["x"].mask(d.index == 5, np.inf))),
            "x is infinite.*index 5",
        ),
        (lambda d: cg.lm("y ~ x", d, weights=-d["w"]), "negative"),
        (lambda d: cg.lm("y ~ x", d, weights=0 * d["w"]), "positive weight"),
        (lambda d: cg.lm("y ~ x", d, weights=[1, 2]), "one value per row"),
        (lambda d: cg.lm("y ~ x", pd.concat([d, d["x"]], axis=1)), "2 columns are called 'x'"),
        (lambda d: cg.lm("y ~ t", d.assign(t=pd.Timestamp("2020"))), r"C\(t\)"),
        (lambda d: cg.lm("y ~ x", "data.csv"), "cg.read"),
        (lambda d: cg.lm(d, "y ~ x"), "formula comes first"),
        (lambda d: cg.lm("y ~ x", d, vcov="robust"), "HC0"),
        (lambda d: cg.lm("h ~ x", d), "binomial"),
        (lambda d: cg.glm("event ~ x", d), "family"),
        (lambda d: cg.glm("g ~ x", d, "binomial"), "needs two"),
        (lambda d: cg.glm("count ~ x", d, "binomial"), "cbind"),
        (lambda d: cg.glm("h ~ x", d, "binomial", event="w"), "not a value of h"),
        (lambda d: cg.glm("y ~ x", d, "poisson"), "zero or more"),
        (lambda d: cg.glm("count ~ x", d, "gamma"), "above zero"),
        (lambda d: cg.glm("I(count * (g > 'a')) ~ g", d, "poisson", link="identity"), "edge"),
        (lambda d: cg.lm("y ~ g", d).predict({"g": [1]}), "not among its levels"),
        (lambda d: cg.lm("y ~ x", d).predict({"x": ["1"]}), "must be numeric"),
        (lambda d: cg.lm("y ~ x", d).tidy(level=95), "0.95"),
        (lambda d: contrasts.means(cg.lm("y ~ g + h", d)), "Say which"),
        (lambda d: contrasts.means(cg.lm("y ~ g + w", d), "w"), r"C\(w\)"),
        (lambda d: contrasts.means(cg.lm("y ~ g", d), at={"x": 1}), "not in the model"),
        (lambda d: contrasts.rates(cg.lm("y ~ g", d)), "no rates"),
        (lambda d: contrasts.mean_differences(cg.lm("y ~ g", d), pairs=("a", "b")), "list of two"),
        (lambda d: contrasts.odds_ratios({"a": 50, "b": 25}), "from 0 to 1"),
    ],
)
def test_refusals(mixed, call, words):
    with pytest.raises(cg.ClusterGLMError, match=words):
        call(mixed)


def test_a_rounded_copy_takes_no_other_column_with_it(mixed):
    noise = np.random.default_rng(0).normal(size=240)
    data = mixed.assign(copy=mixed["z"] * (1 + 2e-8 * noise), near=mixed["x"] + 1e-3 * noise)
    fit, _ = found("'copy'", cg.lm, "y ~ x + z + copy + near + g", data)
    assert fit.coef.dropna().to_dict() == approx(cg.lm("y ~ x + z + near + g", data).coef.to_dict())
