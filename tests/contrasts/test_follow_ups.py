"""Factorials, slopes, nesting and margins, where they meet the other features."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")

CALLS = [
    lambda fit: contrasts.means(fit, ["g", "h"], average="proportional"),
    lambda fit: contrasts.mean_differences(fit, ["g", "h"], reference=("a", "u")),
    lambda fit: contrasts.interactions(fit, ["g", "h"]),
    lambda fit: contrasts.slopes(fit, "x", "g"),
    lambda fit: contrasts.slopes(fit, "x", "h", average="observed"),
    lambda fit: contrasts.joint_tests(fit, by="h"),
    lambda fit: fit.anova(2),
]


@pytest.mark.parametrize(
    "options",
    [
        {"family": "negative_binomial", "offset": "log(z)"},
        {"family": "gaussian", "vcov": "welch", "weights": "w"},
        {"family": "gaussian", "vcov": {"CR2": "site"}, "weights": "w"},
    ],
    ids=str,
)
def test_dask_and_shuffled_rows_give_the_same(mixed, options):
    rows = mixed.assign(site=np.arange(240) % 30, count=mixed["count"] * mixed["w"])
    parts = pytest.importorskip("dask.dataframe").from_pandas(
        rows.sample(frac=1, random_state=0), 2
    )
    fits = [cg.glm("count ~ g * h + g * x", data, **options) for data in (rows, parts)]
    for call in CALLS[2:]:
        pd.testing.assert_frame_equal(*(call(fit).to_frame() for fit in fits), rtol=1e-5)


@pytest.mark.parametrize("family", ["binomial", "negative_binomial"])
def test_frequencies_equal_their_rows(mixed, family):
    rows = mixed.assign(y=mixed["event"] if family == "binomial" else mixed["count"] ** 2)
    people = rows.loc[rows.index.repeat(rows["w"])]
    formula = "y ~ g * h + g * x"
    fits = cg.glm(formula, rows, family, weights="w"), cg.glm(formula, people, family)
    for call in CALLS:
        pd.testing.assert_frame_equal(*(call(fit).to_frame() for fit in fits), rtol=1e-5)


def test_an_interaction_with_a_separated_cell(mixed):
    mixed.loc[(mixed["g"] == "a") & (mixed["h"] == "u"), "event"] = 0
    table = contrasts.interactions(cg.glm("event ~ g * h", mixed, "binomial")).to_frame()
    assert table["estimate"][:3].tolist() == [0, 0, 0] and (table["p_value"][:3] < 0.2).all()
    assert table["std_error"][3:].notna().all()


@pytest.mark.parametrize("formula", ["event ~ h", "event ~ h + x"])
@pytest.mark.parametrize("function", [contrasts.probability_differences, contrasts.odds_ratios])
def test_a_limit_at_the_margin_has_the_level_as_its_p_value(mixed, formula, function):
    fit = cg.glm(formula, mixed, "binomial")
    limit = function(fit, alternative="less").to_frame()["conf_high"][0]
    assert limit == approx(function(fit, level=0.9).to_frame()["conf_high"][0])
    assert function(fit, margin=limit).to_frame()["p_value"][0] == approx(0.05)


def test_a_chosen_exposure_for_a_group_without_claims():
    data = {"g": list("aabb"), "claims": [0, 0, 7, 9], "years": [10, 30, 20, 20]}
    fit = cg.glm("claims ~ g", data, "poisson", offset="log(years)")
    unit, ten = (contrasts.rates(fit, at=at).to_frame() for at in (None, {"years": 10}))
    assert ten[["estimate", "conf_high"]].values == approx(
        10 * unit[["estimate", "conf_high"]].values
    )
    assert fit.predict({"g": ["b"], "years": [10]})[0] == approx(4)


def test_nested_cells_that_cannot_exist_are_not_listed(mixed):
    rows = mixed.assign(school=mixed["g"] + mixed["w"].astype(str))
    fit = cg.lm("y ~ g / school", rows)
    assert [finding.kind for finding in fit.checks] == ["nested"]
    own = rows.groupby(["g", "school"])["y"].mean()
    assert contrasts.means(fit, ["school", "g"]).to_frame()["estimate"].tolist() == approx(
        list(own)
    )
    for average, means in (
        ("grid", own.groupby("g").mean()),
        ("proportional", rows.groupby("g")["y"].mean()),
    ):
        assert contrasts.means(fit, "g", average=average).to_frame()["estimate"].tolist() == approx(
            list(means)
        )
    letters = contrasts.mean_differences(fit, "school", by="g").letters().to_frame()
    assert len(letters) == 12
    with pytest.raises(cg.ClusterGLMError, match="nested"):
        contrasts.interactions(fit)


def test_counts_without_overdispersion_give_the_poisson_limit(mixed):
    rows = mixed.assign(count=mixed["count"].clip(1, 3))
    fit, poisson = (
        cg.glm("count ~ g + x", rows, name) for name in ("negative_binomial", "poisson")
    )
    for each in (fit, cg.Fit.from_dict(fit.to_dict())):
        assert each.glance()["theta"] == np.inf and each.checks[0].kind == "poisson_limit"
        assert each.glance()["aic"] == approx(poisson.glance()["aic"] + 2)
    pd.testing.assert_frame_equal(fit.tidy(), poisson.tidy())


def test_theta_beside_a_group_of_zeros(mixed):
    rows = mixed.assign(count=mixed["count"] * mixed["w"] * (mixed["g"] != "a"))
    rest = sm.formula.negativebinomial("count ~ g + x", rows.query("g != 'a'"))
    alpha = rest.fit(method="newton", disp=0).params["alpha"]
    assert cg.glm("count ~ g + x", rows, "negative_binomial").glance()["theta"] == approx(1 / alpha)


def test_goodness_of_fit_is_the_same_for_a_table_and_its_people(dataset):
    table = dataset("admissions")
    counts = table.melt(["Gender", "Dept"]).assign(y=lambda d: d["variable"] == "admitted")
    oracle = sm.formula.glm(
        "admitted + rejected ~ Gender + Dept", table, family=sm.families.Binomial()
    ).fit()
    line = f"on 5 degrees of freedom: deviance {oracle.deviance:.1f}"
    for fit in (
        cg.glm("cbind(admitted, rejected) ~ Gender + Dept", table, "binomial"),
        cg.glm("y ~ Gender + Dept", counts, "binomial", weights="value"),
        cg.glm("y ~ Gender + Dept", counts.loc[counts.index.repeat(counts["value"])], "binomial"),
    ):
        assert [f.kind for f in fit.checks] == ["poor_fit"] and "Add Gender:Dept" in fit.checks[
            0
        ].message
        assert line in str(cg.Fit.from_dict(fit.to_dict()).summary())


def test_small_counts_get_no_test_of_fit(mixed):
    assert "Goodness" not in str(cg.glm("count ~ g + x", mixed, "poisson").summary())


def test_welch_with_a_cell_of_one_row(textbook):
    table = contrasts.means(cg.lm("y ~ g", textbook[2:], vcov="welch")).to_frame()
    groups = textbook[2:].groupby("g")["y"]
    assert table["std_error"].tolist() == approx(groups.sem().tolist(), nan_ok=True)
    assert table["df"].tolist() == approx([np.nan, 2, 3], nan_ok=True)


def test_hotellings_test_is_exact_for_cluster_means():
    """With one mean for each time and complete clusters, the approximation is Hotelling's T²."""
    y = np.random.default_rng(0).normal(size=(9, 4))
    rows = {"y": y.ravel(), "time": np.tile(list("abcd"), 9), "person": np.repeat(range(9), 4)}
    row = cg.lm("y ~ time", rows, vcov={"CR2": "person"}).anova().to_frame().iloc[0]
    oracle = sm.stats.test_mvmean(np.diff(y, axis=1))
    assert [row["statistic"], row["df_denominator"]] == approx([oracle.statistic, 6])


def test_plots_name_their_lines_and_their_extremes(mixed):
    ax = contrasts.means(cg.lm("y ~ g * h", mixed), ["g", "h"]).plot()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["u", "v"]
    assert ax.lines[1].get_ydata() == approx(
        mixed.query("h == 'v'").groupby("g")["y"].mean().values
    )
    many = pd.DataFrame({"g": np.arange(400) // 2, "y": np.arange(400.0)})
    texts = [text.get_text() for text in contrasts.means(cg.lm("y ~ C(g)", many)).plot().texts]
    assert "199: " in texts[0] and "\n0: " in texts[1]
    plt.close("all")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: contrasts.mean_ratios(cg.lm("z ~ g", d)), "log response"),
        (lambda d: contrasts.means(cg.lm("abs(y) ~ g", d), back_transform=True), "cannot be back"),
        (lambda d: contrasts.means(cg.lm("y ~ g + x", d), "x"), "at="),
        (lambda d: contrasts.slopes(cg.lm("y ~ g + x", d), "g"), "covariate"),
        (lambda d: contrasts.slope_differences(cg.lm("y ~ g + x", d), "x"), "same slope"),
        (lambda d: contrasts.interactions(cg.lm("y ~ g + h", d)), r"g \* h"),
        (lambda d: contrasts.mean_differences(cg.lm("y ~ g", d), margin=-1), "above zero"),
        (lambda d: contrasts.custom(cg.lm("y ~ g", d), "polly"), "'poly'"),
        (lambda d: cg.glm("count ~ g", d, "poisson", vcov="welch"), "linear models"),
        (lambda d: cg.glm("count ~ g", d, "tweedie"), "power=1.5"),
        (lambda d: cg.glm("count ~ g", d, "poisson", offset=d["z"]), "as text"),
    ],
)
def test_refusals(mixed, call, words):
    with pytest.raises(cg.ClusterGLMError, match=words):
        call(mixed)


@pytest.mark.parametrize(
    "formula", ["y ~ kind / school + x", "y ~ (kind / school) * h", "y ~ kind / school / x"]
)
def test_a_large_nest_equals_its_inner_factor(formula):
    rng, school = np.random.default_rng(0), np.arange(2_400) % 120
    rows = pd.DataFrame({"school": school.astype(str), "kind": (school % 20).astype(str)})
    rows["h"], rows["x"] = np.repeat(["u", "v"], 1_200), rng.normal(50, size=2_400)
    rows["y"] = rng.normal(size=2_400)
    fit, plain = cg.lm(formula, rows), cg.lm(formula.replace("kind / ", ""), rows)
    assert len(fit.coef) < 300 and fit.predict().values == approx(plain.predict().values)
    schools = contrasts.means(plain, "school").to_frame()
    expected = schools.groupby((schools["group"].astype(int) % 20).astype(str))["estimate"].mean()
    for each in (fit, cg.Fit.from_dict(fit.to_dict())):
        assert contrasts.means(each, "kind").to_frame()["estimate"].tolist() == approx(
            list(expected)
        )
        assert np.isnan(each.predict(rows[1:2].assign(kind="7"))).all()
    oracle = sm.formula.ols("y ~ kind", rows).fit()
    assert fit.anova().to_frame()["sum_sq"][0] == approx(oracle.ess)


def test_footnotes_name_only_what_was_averaged_and_the_scale():
    rows = {"kind": list("aaaabbbb"), "school": list("ppqqrrss"), "y": [1, 2, 4, 6, 3, 5, 8, 9]}
    fit = cg.lm("log(y) ~ kind + school", rows)
    assert "averaged" not in " ".join(contrasts.means(fit, "school").notes)
    assert "equal weights over school" in " ".join(contrasts.means(fit, "kind").notes)
    assert "scale of log(y)" in contrasts.custom(fit, "effect", "kind").notes[0]
    observed = contrasts.means(fit, "kind", average="observed", back_transform=True)
    assert "rows on the scale of log(y)" in observed.notes[-1]


def test_groups_pooled_completely_say_why_they_are_not_tested():
    fit = cg.lm("y ~ (1 | g)", {"g": list("aabbcc"), "y": [1, 5, 2, 4.2, 0, 6.1]})
    table = contrasts.mean_differences(fit, "g")
    assert table.to_frame()["p_value"].isna().all()
    assert "variance is estimated as zero" in table.notes[-1]


def test_mean_ratios_under_a_log_link_take_any_computed_response():
    fit = cg.glm("pmin(y, 8) ~ g", {"g": list("aabb"), "y": [4, 20, 1, 3]}, "gamma", link="log")
    assert contrasts.mean_ratios(fit).to_frame()["estimate"].item() == approx(6 / 2)


@pytest.mark.parametrize(("terms", "depends"), [("a * b + a * c", False), ("a * b * c", True)])
def test_an_interaction_depends_only_on_terms_that_hold_all_of_it(terms, depends):
    rows = dict(zip("abc", np.indices((2, 2, 2, 2)).reshape(4, -1)[:3] == 1, strict=True))
    fit = cg.lm(f"y ~ {terms}", rows | {"y": np.sin(np.arange(16))})
    assert ("depends on c" in " ".join(contrasts.interactions(fit, ["a", "b"]).notes)) == depends
    assert "cells differ depends on c" in " ".join(contrasts.means(fit, ["a", "b"]).notes)
