from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from scipy import stats

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
DATASETS = Path(__file__).parents[1] / "datasets"
BIRTHS = (
    pd.read_csv(DATASETS / "birthwt.csv")
    .replace({"race": {1: "white", 2: "black", 3: "other"}, "smoke": {0: "no", 1: "yes"}})
    .astype({"race": str, "smoke": str})
)
SHIPS = pd.read_csv(DATASETS / "ships.csv").query("service > 0")
LIMITS = ["estimate", "conf_low", "conf_high"]


def rows_of(fit, **options):
    return fit.table(**options).to_frame().set_index(["variable", "level"])


def with_limits(peer, name):
    return np.array([peer.params[name], *peer.conf_int().loc[name]])


def logit(formula, data=BIRTHS):
    return smf.logit(formula, data).fit(disp=0)


def test_crude_and_adjusted_odds_ratios_match_statsmodels():
    data = BIRTHS.assign(lwt=BIRTHS.lwt.mask(BIRTHS.index < 9))
    fit, kept = cg.glm("low ~ race + smoke + lwt", data, "binomial"), data.dropna()
    rows = rows_of(fit, crude=True, labels={"race": "Race"})
    full, alone = logit("low ~ race + smoke + lwt", kept), logit("low ~ race", kept)
    white, first = rows.loc["Race", "white"], rows.loc["Race", "black"]
    assert white[LIMITS].tolist() == approx(np.exp(with_limits(full, "race[T.white]")))
    crude = white[["crude", "crude_low", "crude_high"]].tolist()
    assert crude == approx(np.exp(with_limits(alone, "race[T.white]")))
    assert (
        white[["n", "events"]].tolist()
        == kept.low[kept.race == "white"].agg(["size", "sum"]).tolist()
    )
    assert first["estimate"] == first["crude"] == 1 and np.isnan(first["conf_low"])
    fall = 2 * (full.llf - logit("low ~ smoke + lwt", kept).llf)
    assert [first["p_value"], first["crude_p_value"]] == approx(
        [stats.chi2.sf(fall, 2), alone.llr_pvalue]
    )
    assert rows.loc[("lwt", "per unit"), "p_value"] == approx(full.pvalues["lwt"])
    assert "{:.2f} ({:.2f}–{:.2f})".format(*white[LIMITS]) in str(fit.table())


@pytest.mark.parametrize(
    "right", ["0 + race * smoke", "C(race, Sum) * C(smoke, Helmert)", "ordered(race) * smoke"]
)
def test_the_coding_does_not_matter(right):
    rows, peer = (
        rows_of(cg.lm(f"bwt ~ {right}", BIRTHS)),
        smf.ols("bwt ~ race * smoke", BIRTHS).fit(),
    )
    for row, name in {
        ("race", "other"): "race[T.other]",
        ("smoke", "yes"): "smoke[T.yes]",
        ("race × smoke", "white × yes"): "race[T.white]:smoke[T.yes]",
    }.items():
        assert rows.loc[row, LIMITS].tolist() == approx(with_limits(peer, name))
    tests = sm.stats.anova_lm(peer, typ=3)["PR(>F)"].dropna()[1:]  # at the reference levels
    assert rows["p_value"].dropna().tolist() == approx(tests.tolist())


def test_a_chosen_reference_is_kept():
    rows = rows_of(cg.lm("bwt ~ C(race, Treatment('white'))", BIRTHS))["estimate"]["race"]
    means = BIRTHS.groupby("race").bwt.mean()
    assert rows.to_dict() == approx((means - means["white"]).to_dict())


def test_a_factor_that_interacts_with_a_covariate_is_compared_at_its_mean():
    fit, centred = (
        cg.lm("bwt ~ smoke * age", BIRTHS),
        BIRTHS.assign(age=BIRTHS.age - BIRTHS.age.mean()),
    )
    peer = smf.ols("bwt ~ smoke * age", centred).fit()
    expected = [0, *peer.params[["smoke[T.yes]", "age", "smoke[T.yes]:age"]]]
    assert rows_of(fit)["estimate"].tolist() == approx(expected)
    assert "at age = 23.24 (its mean)" in str(fit.table())
    slopes = rows_of(cg.lm("bwt ~ smoke / age", BIRTHS))["estimate"]["smoke × age"]
    assert slopes.tolist() == approx(np.cumsum(expected[2:]))


def test_a_spline_is_read_at_some_values():
    rows = rows_of(cg.lm("bwt ~ bs(lwt, df=4) + smoke", BIRTHS))["estimate"]["lwt"]
    values = [BIRTHS.lwt.mean() if "mean" in level else float(level) for level in rows.index]
    peer = smf.ols("bwt ~ bs(lwt, df=4) + smoke", BIRTHS).fit()
    predicted = peer.predict(pd.DataFrame({"lwt": values, "smoke": "no"}))
    assert len(rows) == 5 and rows.tolist() == approx(list(predicted - predicted[2]), abs=1e-6)


def test_nested_levels_are_compared_within_their_nest():
    data = {"kind": list("aaaabbbb"), "school": list("ppqqrrss"), "y": [1, 3, 4, 6, 9, 11, 2, 4]}
    assert rows_of(cg.lm("y ~ kind / school", data))["estimate"].tolist() == approx(
        [0, 8, 0, 3, 0, -7]
    )


def test_a_rating_table_multiplies_out_to_the_predictions():
    fit = cg.glm("incidents ~ type + C(period) + offset(log(service))", SHIPS, "poisson")
    rows = rows_of(fit)
    product = rows["estimate"]["Base rate", ""] * rows["estimate"]["type", "C"]
    peer = smf.poisson("incidents ~ type + C(period)", SHIPS, exposure=SHIPS.service).fit(disp=0)
    assert product == approx(np.exp(peer.params[["Intercept", "type[T.C]"]].sum()))
    totals = SHIPS.groupby("type")[["incidents", "service"]].sum().to_numpy()
    assert rows.loc["type", ["events", "exposure"]].to_numpy() == approx(totals)
    assert rows["exposure"]["Base rate", ""] == approx(SHIPS.service.sum())


def test_separation_has_the_limits_of_the_coefficients():
    data = {"g": list("a" * 8 + "b" * 8), "y": [1, 1, 1, 0, 1, 0, 1, 0] + [0] * 8}
    fit = cg.glm("y ~ g", data, "binomial")
    table, tidy = rows_of(fit), fit.tidy(exponentiate=True).iloc[1]
    assert table.loc[("g", "b"), LIMITS].tolist() == approx(tidy[LIMITS].tolist(), rel=1e-5)
    # The score test of two groups is Pearson's.
    assert table["p_value"].iloc[0] == approx(stats.chi2_contingency([[5, 3], [0, 8]], False)[1])
    assert "separated" in str(fit.table())


def test_people_dask_and_a_loaded_fit_give_one_table(tmp_path):
    cells = BIRTHS.groupby(["race", "smoke", "ftv"]).low.agg(yes="sum", n="size").reset_index()
    fit = cg.glm("low ~ race + smoke + ftv", BIRTHS, "binomial")
    expected = fit.table(crude=True).to_frame()
    for other in (
        cg.glm("cbind(yes, n - yes) ~ race + smoke + ftv", cells, "binomial"),
        cg.glm("low ~ race + smoke + ftv", dd.from_pandas(BIRTHS, 2), "binomial"),
    ):
        pd.testing.assert_frame_equal(other.table(crude=True).to_frame(), expected, rtol=1e-6)
    fit.save(tmp_path / "fit.json")
    loaded = cg.load(tmp_path / "fit.json")
    shared = ["variable", "level", "n", "events", *LIMITS]
    pd.testing.assert_frame_equal(loaded.table().to_frame()[shared], expected[shared])
    assert "a saved fit lacks" in loaded.table().notes[0]
    with pytest.raises(cg.ClusterGLMError, match="crude=True needs the training rows"):
        loaded.table(crude=True)


def test_labels():
    fit = cg.lm("bwt ~ log(lwt) + I(age > 30) + cut(ftv, c(-1, 0, 9))", BIRTHS)
    table = fit.table(labels={"lwt": "Weight", "bwt": "Birth weight", "ftv": "Visits"})
    assert table.to_frame()["variable"].unique().tolist() == ["log(Weight)", "age > 30", "Visits"]
    assert table.title == "Differences for Birth weight"
    with pytest.raises(cg.ClusterGLMError, match="Did you mean 'lwt'"):
        fit.table(labels={"lwtt": "Weight"})


def test_a_curve_in_an_interaction_has_only_its_test():
    formula = "bwt ~ bs(lwt, df=4):age"
    (p_value,) = rows_of(cg.lm(formula, BIRTHS))["p_value"]
    assert p_value == approx(smf.ols(formula, BIRTHS).fit().f_pvalue)


def test_a_mixed_model_of_balanced_pairs_gives_the_paired_t_test():
    before, after = np.array([[10, 14, 9, 20, 16, 12], [12, 15, 13, 21, 20, 13]])
    data = {"y": [*before, *after], "time": ["0"] * 6 + ["1"] * 6, "who": list("abcdef") * 2}
    table, paired = (
        cg.lm("y ~ C(time) + (1 | who)", data).table(True),
        stats.ttest_rel(after, before),
    )
    rows = table.to_frame()
    assert rows.loc[1, ["conf_low", "conf_high"]].tolist() == approx(
        paired.confidence_interval(), 1e-4
    )
    assert rows.loc[0, ["p_value", "crude_p_value"]].tolist() == approx([paired.pvalue] * 2, 1e-4)
    between, within = np.cov(before, after)[0, 1] ** 0.5, np.std(after - before, ddof=1) / 2**0.5
    assert f"who (6 levels): Intercept {between:.3g}; residual {within:.3g}." in table.notes[-1]


def test_welch_gives_each_row_its_own_degrees_of_freedom():
    rows, weights = rows_of(cg.lm("bwt ~ race", BIRTHS, vcov="welch")), BIRTHS.groupby("race").bwt
    for race in ("other", "white"):
        peer = stats.ttest_ind(weights.get_group(race), weights.get_group("black"), equal_var=False)
        assert rows.loc[("race", race), LIMITS[1:]].tolist() == approx(peer.confidence_interval())


def test_the_footnote_says_how_the_model_was_fitted():
    fit = cg.glm("low ~ smoke", BIRTHS, "binomial", weights="age", method="firth")
    assert "Firth's bias reduction, weighted by age" in fit.table().notes[-1]


@pytest.mark.parametrize(
    "formula", ["low ~ smoke + age", "low ~ race * smoke", "low ~ smoke * ui", "low ~ smoke * age"]
)
def test_a_column_of_zeros_and_ones_reads_as_a_factor(formula, tmp_path):
    data = pd.read_csv(DATASETS / "birthwt.csv").astype({"race": str})
    fit = cg.glm(formula, data, "binomial")
    rows = rows_of(fit, crude=True)
    want = rows_of(cg.glm(formula, data.astype({"smoke": str, "ui": str}), "binomial"), crude=True)
    pd.testing.assert_frame_equal(rows.drop(columns=["n", "events"]), want.iloc[:, 2:], rtol=1e-6)
    counts = data.groupby("smoke").low.agg(["size", "sum"]).to_numpy().tolist()
    assert rows.loc["smoke", ["n", "events"]].to_numpy().tolist() == counts
    fit.save(tmp_path / "fit.json")
    for other in (
        cg.load(tmp_path / "fit.json"),
        cg.glm(formula, dd.from_pandas(data, 3), "binomial"),
    ):
        shared = ["n", "events", *LIMITS]
        pd.testing.assert_frame_equal(rows_of(other)[shared], rows[shared])


def test_a_condition_as_the_response_is_not_said_to_be_true():
    table = cg.glm("I(bwt < 2500) ~ age", BIRTHS, "binomial").table()
    assert str(table).splitlines()[0] == "Odds ratios for bwt < 2500"


def test_a_term_inside_an_interaction_is_tested_where_its_estimates_are():
    data = BIRTHS.assign(age=BIRTHS.age - BIRTHS.age.mean(), race=BIRTHS.race.astype(str))
    table, peer = cg.lm("bwt ~ race * age", data).table(), smf.ols("bwt ~ race * age", data).fit()
    tests = table.to_frame().dropna(subset="p_value").set_index("variable")["p_value"]
    assert tests["age"] == approx(peer.pvalues["age"])
    assert tests["race"] == approx(peer.f_test(np.eye(6)[1:3]).pvalue)
    assert "The estimates and p for age are at race = " in " ".join(table.notes)
