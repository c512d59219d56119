"""Closed forms, kinds of input, invariances and numerical accuracy."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("error")
seeded = settings(
    max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
MODELS = st.sampled_from(
    [("y", "gaussian"), ("event", "binomial"), ("count", "quasipoisson"), ("z", "gamma")]
)


def same(left, right, rtol=1e-8):
    frames = (x.to_frame() if isinstance(x, cg.Table) else x for x in (left, right))
    left, right = (pd.DataFrame(frame).select_dtypes("number") for frame in frames)
    np.testing.assert_allclose(left, right, rtol=rtol, atol=1e-11)


def test_textbook_means(textbook):
    fit = cg.lm("y ~ 0 + C(g)", textbook)
    assert fit.coef.to_dict() == approx({"C(g)[A]": 6, "C(g)[B]": 12, "C(g)[C]": 8})
    np.testing.assert_allclose(fit.cov, np.diag([1 / 3, 1 / 3, 1 / 4]) * 36 / 7)
    same(fit.glance(), cg.lm("y ~ g", textbook).glance())
    same(fit.anova(), cg.lm("y ~ g", textbook).anova())
    assert "R-squared: 0.6104" in str(fit.summary()) and not fit.checks


@pytest.mark.parametrize(
    "labels, event",
    [
        ((0, 1), None),
        ((False, True), None),
        (("no", "Yes"), None),
        (("YES", "unknown"), "unknown"),
        (("unsure", "yes"), None),
        (("alive", "dead"), None),
        ((2, 1), 1),
        ((True, False), False),
    ],
)
def test_textbook_odds_for_any_spelling_of_the_event(trials, labels, event):
    data = trials(A=18, B=12, C=6)
    fit = cg.glm(
        "y ~ 0 + g", data.assign(y=[labels[i] for i in data["y"]]), "binomial", event=event
    )
    assert list(fit.coef) == approx(np.log([1.5, 2 / 3, 0.25]))
    assert contrasts.odds_ratios(fit).to_frame()["estimate"][1] == approx(6)
    assert contrasts.probability_differences(fit).to_frame()["estimate"][1] == approx(0.4)


def test_yes_is_the_event_whatever_the_order_or_case(trials):
    data = trials(A=18, B=6)
    words = np.where(data["y"], "Yes", "No").astype(object)
    reversed_order = pd.Categorical(words, ["Yes", "No"])
    words[:5] = " YES"
    for y in (reversed_order, words):
        assert list(cg.glm("y ~ 0 + g", data.assign(y=y), "binomial").coef) == approx(
            np.log([1.5, 0.25])
        )


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(object),
        lambda d: d.astype({"g": "category", "event": "boolean"}),
        lambda d: d.astype({"event": "float32"}).set_axis([0] * len(d)),
        lambda d: d.to_dict("list"),
        pa.Table.from_pandas,
        lambda d: pl.from_arrow(pa.Table.from_pandas(d)).with_columns(
            pl.col("g").cast(pl.Categorical)
        ),
    ],
)
def test_any_table_with_holes_gives_the_same_fit(mixed, convert):
    holed = mixed.mask(np.random.default_rng(0).random(mixed.shape) < 0.03)
    complete = holed.dropna(subset=["event", "g", "x", "w"])
    fit = cg.glm("event ~ g + x", convert(holed), "binomial", weights="w")
    same(fit.tidy(), cg.glm("event ~ g + x", complete, "binomial", weights="w").tidy())
    assert list(fit.predict().notna()) == list(holed.index.isin(complete.index))
    assert list(fit.predict(convert(holed)).isna()) == list(holed[["g", "x"]].isna().any(axis=1))


def test_the_data_and_the_fit_leave_each_other_alone(mixed):
    before, columns = mixed.copy(), {name: mixed[name].to_numpy().copy() for name in "ygx"}
    fits = [cg.lm("y ~ g + x", data, weights=np.ones(240)) for data in (mixed, columns)]
    fits[0].augment()
    pd.testing.assert_frame_equal(mixed, before)
    mixed.loc[:100, "x"] = columns["x"][:100] = 0
    for fit in fits:
        same(fit.drop1(), cg.lm("y ~ g + x", before).drop1())


def test_arrays_given_as_options_are_not_columns(mixed):
    data = mixed[["y", "x"]]
    fit = cg.lm("y ~ .", data, weights=mixed["w"], vcov={"CR1": np.arange(240) // 2})
    assert list(fit.coef.index) == ["Intercept", "x"]
    assert list(fit.augment().columns[:3]) == ["y", "x", "fitted"]


def test_weights_in_a_series_follow_the_index(mixed):
    same(
        cg.lm("y ~ x", mixed, weights=mixed["w"][::-1]).tidy(),
        cg.lm("y ~ x", mixed, weights="w").tidy(),
    )


def test_rows_of_weight_zero_are_predicted_but_not_counted(mixed):
    fit, without = (
        cg.lm("y ~ g + x", mixed, weights=mixed["w"] // 2),
        cg.lm("y ~ g + x", mixed[mixed["w"] > 1]),
    )
    same(fit.glance(), without.glance())
    same(fit.predict(), without.predict(mixed))


@seeded
@given(
    MODELS,
    st.integers(0, 1000),
    st.sampled_from(["g", "0 + g", "C(g, Sum)", "C(g, Helmert)", "relevel(g, ref='c')"]),
)
def test_order_labels_and_coding_change_nothing(mixed, model, seed, coding):
    response, family = model
    usual = cg.glm(f"{response} ~ g + h + x", mixed, family)
    other = mixed.sample(frac=1, random_state=seed).replace({"h": {"u": "zz"}})
    fit = cg.glm(f"{response} ~ {coding} + h + x", other, family)
    same(fit.predict().sort_index(), usual.predict())
    same(fit.glance(), usual.glance())
    same(fit.anova(type=2), usual.anova(type=2), rtol=1e-6)
    pairs = [("a", "b"), ("d", "c")]
    same(*(contrasts.mean_differences(f, "g", pairs=pairs) for f in (fit, usual)), rtol=1e-6)


@pytest.mark.parametrize("right", ["g", "g * h", "g + h + w"])
def test_counts_equal_the_rows_they_stand_for(mixed, right):
    cells = mixed.groupby(["g", "h", "w"])["event"].agg(["sum", "size"]).reset_index()
    rows = cg.glm(f"event ~ {right}", mixed, "binomial")
    for fit in (
        cg.glm(f"cbind(sum, size - sum) ~ {right}", cells, "binomial"),
        cg.glm(f"sum / size ~ {right}", cells, "binomial", weights="size"),
    ):
        same(fit.tidy(), rows.tidy())
        same(fit.anova(), rows.anova())
        at = {"w": 2} if "w" in right else None
        same(*(contrasts.probabilities(f, "g", at=at) for f in (fit, rows)))


def test_longley_to_nine_digits():
    """Against the normal equations solved in exact fractions."""
    data = sm.datasets.longley.load_pandas().data
    rows = [[Fraction(1), *map(Fraction, row[1:]), Fraction(row[0])] for row in data.to_numpy()]
    swept = np.array(rows).T @ np.array(rows)
    for k in range(7):
        pivot, column = swept[k, k], swept[:, k].copy()
        swept -= np.outer(column, column) / pivot
        swept[k] = swept[:, k] = column / pivot
        swept[k, k] = -1 / pivot
    table = cg.lm("TOTEMP ~ .", data).tidy()
    assert list(table["estimate"]) == approx(swept[:7, 7].astype(float), rel=1e-9, abs=0)
    variances = (-swept.diagonal()[:7] * swept[7, 7] / 9).astype(float)
    assert list(table["std_error"]) == approx(np.sqrt(variances), rel=1e-9, abs=0)


@pytest.mark.parametrize("right", ["t", "0 + g + t", "g * t", "g / t", "0 + g + h * t", "t * z"])
@pytest.mark.parametrize("response, family", [("y", "gaussian"), ("event", "binomial")])
def test_a_covariate_far_from_zero(mixed, right, response, family):
    far = mixed.assign(t=mixed["x"] + 1.7e9)
    fits = [
        cg.glm(f"{response} ~ {right}", d, family) for d in (far, far.assign(t=far["t"] - 1.7e9))
    ]
    same(*(fit.tidy().query("term.str.contains(r'\\bt\\b')") for fit in fits))
    same(*(fit.predict() for fit in fits))


def test_a_response_far_from_zero(mixed):
    far = mixed.assign(y=mixed["y"] + 1e9)
    same(
        *(cg.lm("y ~ g + x", d).tidy()[1:] for d in (far, far.assign(y=far["y"] - 1e9))), rtol=1e-5
    )


@pytest.mark.parametrize("vcov", [None, "HC3", {"CR1": "firm"}])
def test_many_levels_with_their_own_slopes_over_many_blocks(vcov):
    """Large enough for threads and for the block-diagonal elimination."""
    rng, n = np.random.default_rng(0), 34_000
    data = pd.DataFrame(
        {"g": rng.integers(0, 110, n), "x": rng.normal(size=n), "z": rng.normal(size=n)}
    )
    data = data.assign(y=data["x"] + rng.normal(size=n), firm=rng.integers(0, 900, n))
    fit = cg.lm("y ~ C(g) * x + z", data, vcov=vcov)
    theirs = fit.to_statsmodels()
    same(fit.coef, theirs.params)
    same(fit.cov, theirs.cov_params(), rtol=1e-6)


@pytest.mark.parametrize(
    "family, scale",
    [
        (sm.families.Tweedie(var_power=1.4), "X2"),
        (sm.families.NegativeBinomial(alpha=0.3), 1.0),
        (sm.families.NegativeBinomial(alpha=2.5), 1.0),
        ("quasipoisson", "X2"),
    ],
)
def test_statsmodels_families_and_the_bridge(mixed, family, scale):
    fit = cg.glm("count ~ g + x + offset(log(z))", mixed, family, weights="w")
    theirs = sm.GLM.from_formula(
        "count ~ g + x",
        mixed,
        family=sm.families.Poisson() if family == "quasipoisson" else family,
        offset=np.log(mixed["z"]),
        var_weights=mixed["w"],
    ).fit(tol=1e-13, scale=scale)
    bridged = fit.to_statsmodels()
    for coefficients, errors, deviance in [
        (fit.coef, fit.tidy()["std_error"], fit.glance()["deviance"]),
        (bridged.params, bridged.bse, bridged.deviance),
    ]:
        same(coefficients, theirs.params, rtol=1e-6)
        same(errors, theirs.bse, rtol=1e-6)
        assert deviance == approx(theirs.deviance)


@pytest.mark.parametrize("alpha", [0.3, 2.5])
def test_the_negative_binomial_likelihood(mixed, alpha):
    """Its variance is μ + αμ², so SciPy's n is 1/α."""
    fit = cg.glm("count ~ g + x", mixed, sm.families.NegativeBinomial(alpha=alpha))
    counts = stats.nbinom(1 / alpha, 1 / (1 + alpha * fit.predict()))
    assert fit.glance()["log_likelihood"] == approx(counts.logpmf(mixed["count"]).sum())


def test_fits_pickle_and_threads_can_share_one(mixed):
    fit = pickle.loads(pickle.dumps(cg.glm("event ~ g + bs(x, df=4)", mixed, "binomial")))
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(
                lambda _: (
                    str(fit.summary()),
                    str(contrasts.odds_ratios(fit)),
                    list(fit.predict(mixed)),
                ),
                range(8),
            )
        )
    assert all(result == results[0] for result in results)


def test_augment_keeps_a_column_with_one_of_its_names(mixed):
    rows = cg.lm("y ~ leverage", mixed.rename(columns={"x": "leverage"})).augment()
    assert rows["leverage_data"].equals(mixed["x"]) and rows["leverage"].sum() == approx(2)


def test_fits_that_are_not_nested_are_refused(mixed):
    line = cg.lm("y ~ w", mixed)
    assert cg.anova(cg.lm("y ~ C(w)", mixed), line).to_frame()["df"][1] == 1
    for other, words in [("y ~ g + x", "special case"), ("z ~ w + x", "response")]:
        with pytest.raises(cg.ClusterGLMError, match=words):
            cg.anova(line, cg.lm(other, mixed))


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_wald_tests_of_terms(mixed, kind):
    fit = cg.lm("y ~ 0 + g + x + h", mixed, vcov="HC3")
    theirs = cg.lm("y ~ g + x + h", mixed, vcov="HC3").to_statsmodels()
    last = theirs.f_test("h[T.v] = 0")
    table = fit.anova(type=kind).to_frame()
    assert list(table["df"]) == [3, 1, 1] and table["p_value"][2] == approx(last.pvalue)
    assert fit.glance()["statistic"] == approx(theirs.fvalue)
    if kind > 1:
        assert table["statistic"][0] == approx(theirs.f_test(np.eye(6)[1:4]).fvalue)


@pytest.mark.parametrize("right", ["0 + C(g, Sum) + x", "0 + x + g", "0 + g + I(x + 1e4)"])
def test_the_robust_f_test_does_not_depend_on_the_coding(mixed, right):
    same(*(cg.lm(f"y ~ {terms}", mixed, vcov="HC1").glance() for terms in (right, "g + x")))


def test_wald_tests_have_the_degrees_of_freedom_of_the_others_under_aliasing(mixed):
    data = mixed.assign(cell=mixed["g"] + mixed["h"])
    for vcov in (None, "HC0"):
        with pytest.warns(cg.ClusterGLMWarning, match="collinear"):
            fit = cg.lm("y ~ g + cell", data, vcov=vcov)
        assert list(fit.drop1().to_frame()["df"]) == [0, 4]
    with pytest.raises(cg.ClusterGLMError, match="special case"):
        cg.anova(*(cg.lm(f, data, vcov="HC3") for f in ("y ~ x + offset(z)", "y ~ x + w")))


def test_step_keeps_the_call_that_learned_the_groups(mixed):
    assert cg.step(cg.lm("y ~ kmeans(x, k=3) + z", mixed), "bic").formula == "y ~ kmeans(x, k=3)"


def test_step_says_that_it_selected(mixed):
    fit = cg.step(cg.lm("y ~ 0 + C(w) + x + z", mixed), "bic")
    assert fit.formula == "y ~ x" and "ignore that selection" in " ".join(
        str(fit.summary()).split()
    )


@pytest.mark.parametrize("kind", [object, "string", "Int64"])
def test_a_long_column_of_labels_is_coded_in_pieces(kind):
    rng, n = np.random.default_rng(0), 270_000
    labels = (
        pd.Series(np.sort(rng.integers(100, 400, n))[::-1]).astype(kind).mask(rng.random(n) < 0.01)
    )
    data = pd.DataFrame({"g": labels, "y": rng.normal(size=n)})
    same(cg.lm("y ~ 0 + C(g)", data).coef, data.groupby("g")["y"].mean())


def test_negative_binomial_fits_are_assessed_alike():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=400)})
    data["n"] = rng.poisson(np.exp(1 + data["x"]) * rng.gamma(5, 0.2, 400))
    for formula in ("n ~ 1", "n ~ x"):
        fit = cg.glm(formula, data[:200], "negative_binomial")
        y, mu = data["n"][200:], np.asarray(fit.predict(data[200:]))
        each = sm.families.NegativeBinomial(alpha=1).deviance(y, mu) / 200
        assert fit.assess(data[200:])["deviance"] == approx(each)


def test_near_misses_get_the_remedy_that_fits(mixed):
    with pytest.raises(cg.ClusterGLMError, match="Did you mean 'negative_binomial'"):
        cg.glm("w ~ x", mixed, "nbinom2")
    with pytest.raises(cg.ClusterGLMError, match=r"is a fit\. Give its \.formula"):
        cg.cross_validate({"line": cg.lm("y ~ x", mixed)}, mixed)
    groups = cg.kmeans("~ x", mixed, 2)
    assert str(cg.describe(mixed, by=groups)) == str(cg.describe(mixed, by=groups.labels))


def test_a_missing_interaction_is_named_as_it_must_be_written():
    cells = {
        "a": list("ppqq"),
        "year": [1, 2, 1, 2],
        "yes": [90, 10, 10, 90],
        "no": [10, 90, 90, 10],
    }
    with pytest.warns(cg.ClusterGLMWarning, match=r"a:C\(year\)"):
        cg.glm("cbind(yes, no) ~ a + C(year)", cells, "binomial")
