"""Every printed equation holds, and the numbers it ends in are those of the fit and its tables."""

import functools
import itertools
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")

LONGEST = 150  # lines


@functools.cache
def rows(n=240):
    rng = np.random.default_rng(1)
    g, x = rng.integers(3, size=n), rng.normal(size=n)
    data = pd.DataFrame({"g": np.array(list("ABC"))[g], "x": x, "cluster": g + 1})
    data["h"] = rng.choice(["u", "v"], n)
    data["w"], data["years"] = rng.integers(1, 4, n), rng.uniform(0.5, 2, n)
    data["site"], data["far"] = rng.integers(20, size=n).astype(str), 1e6 + x
    data["y"] = 5 + g % 2 + x + rng.normal(size=n)
    data["cost"] = rng.gamma(5, np.exp(0.2 * g + 0.1 * x))
    data["claims"] = rng.poisson(data["years"] * np.exp(0.3 * g + 0.2 * x))
    data["event"] = (rng.uniform(size=n) < 0.25 + 0.1 * g + 0.1 * (x > 0)).astype(int)
    data["hits"], data["misses"] = rng.poisson(2 + g), rng.poisson(3, n) + 1
    data["no_b"], data["no_a"] = data["event"] * (g != 1), data["event"] * (g != 0)
    data["all_c"], data["sign"] = data["event"] | (g == 2), (x > 0).astype(int)
    data["no_v"] = data["event"] * (data["h"] == "u")
    data["spare"] = pd.Categorical(data["g"], list("ZABC"))
    data["gappy"] = data["h"].where((g != 1) | (data["h"] == "u"))
    data["burst"] = rng.poisson(data["cost"] * data["years"])
    data["school"] = data["g"] + rng.integers(2 + g).astype(str)
    data["k"] = rng.choice(["p", "q"], n)
    return data


MODELS = [
    *[
        (f"y ~ {terms}", None, {})
        for terms in (
            "g", "0 + g", "C(g, Sum)", "0 + C(g, Sum)", "C(g, Treatment('B'))", "g + x", "g * h",
            "0 + g + far", "g * x", "g + poly(x, 2)", "spare", "g * gappy", "g + x + I(2 * x)",
            "g + offset(x)", "g + h + site + x", "1", "x", "0 + x", "far", "cluster", "cluster + x",
            "C(cluster)", "cluster * h", "0 + kmeans(x, years, k=3)", "tree(x) + h", "I(x > 0)",
            "0", "g:h", "0 + g:x", "cluster + offset(x)",
        )
    ],
    ("y ~ g", None, {"weights": "w"}),
    ("y ~ x", None, {"weights": "years"}),
    ("y ~ g + x", None, {"weights": "w"}),
    ("y ~ g", None, {"vcov": "HC3"}),
    ("y ~ cluster + h", None, {"vcov": {"CR1": "site"}}),
    ("log(cost) ~ g", None, {}),
    ("y ~ g", None, {"vcov": "welch"}),
    ("y ~ 0 + g", None, {"vcov": "welch", "weights": "w"}),
    ("y ~ g + x", None, {"vcov": "welch"}),
    ("y ~ g + x", None, {"vcov": {"CR2": "site"}}),
    ("burst ~ g", "negative_binomial", {}),
    ("event ~ g", "negative_binomial", {}),
    ("burst ~ g + offset(log(years))", "negative_binomial", {}),
    *[
        (f"{response} ~ {terms}", "binomial", {})
        for response in ("event", "no_b", "no_a", "all_c", "cbind(hits, misses)")
        for terms in ("g", "0 + g", "g + h + x")
    ],
    *[
        (f"event ~ {terms}", "binomial", {"link": link})
        for link in ("probit", "cloglog", "cauchit", "log", "identity")
        for terms in ("g", "g + h")
    ],
    ("no_b ~ g", "binomial", {"link": "probit"}),
    ("no_v ~ g + h", "binomial", {}),
    ("sign ~ x", "binomial", {}),
    ("event ~ 1", "binomial", {}),
    ("event ~ cluster", "binomial", {}),
    ("event ~ g + offset(x)", "binomial", {}),
    ("event ~ g", "binomial", {"weights": "w"}),
    ("no_b ~ g", "binomial", {"method": "firth", "weights": "w"}),
    ("no_b ~ g", "binomial", {"method": "firth", "link": "probit"}),
    ("no_b ~ g + x", "binomial", {"method": "firth"}),
    ("cbind(hits, misses) ~ g", "quasibinomial", {}),
    ("claims ~ g", "poisson", {}),
    ("claims ~ g", "poisson", {"link": "sqrt"}),
    ("no_b ~ g + offset(log(years))", "poisson", {}),
    ("no_b ~ g + offset(log(years))", "poisson", {"method": "firth"}),
    ("claims ~ g + offset(log(years))", "quasipoisson", {"weights": "w"}),
    ("claims ~ g + x + offset(log(years))", "poisson", {}),
    ("cost ~ g", "gamma", {}),
    ("cost ~ g", "gamma", {"link": "log"}),
    ("cost ~ g + offset(log(years))", "gamma", {"link": "log"}),
    ("cost ~ g + x", "inverse_gaussian", {}),
    ("cost ~ g", "gaussian", {"link": "log"}),
]  # fmt: skip
every_model = pytest.mark.parametrize("case", MODELS, ids=lambda c: " ".join(map(str, c)))


def fitted(case, data=None):
    formula, family, options = case
    data = rows() if data is None else data
    return cg.glm(formula, data, family, **options) if family else cg.lm(formula, data, **options)


def shown(value):
    return approx(value, rel=6e-4, abs=1e-7, nan_ok=True)


def assert_tells_the_fit(read, fit):
    worked = fit.explain()
    results, tidy = read(worked), fit.tidy().set_index("term")
    text = " ".join(worked.to_text().split())
    assert len(worked.to_text().splitlines()) <= LONGEST
    taken = [term for term in tidy.index if f"Take {term}. " in text]
    assert len(taken) == ("Lower limit" in results)
    for term, row in tidy.iterrows():
        if term in taken:
            assert results["Standard error"] == shown([row["std_error"]])
            assert results["Lower limit"] + results["Upper limit"] == shown(list(row[-2:]))
            if not fit.basis.estimator.has_one_df:
                assert results["Its degrees of freedom"] == shown([row["df"]])
        for level in "ABC":
            if term.endswith(f"[T.{level}]") and f"Coefficient of {level}" in results:
                assert results[f"Coefficient of {level}"] == shown([row["estimate"]])
    for label, values in results.items():
        if label.startswith("Fitted value"):
            used = fit.basis.sample.training.used
            assert values == shown([fit.predict().iloc[0 if used is None else used.argmax()]])
        if label.startswith("Residuals of"):
            assert values == [0]
    assert results.get("Positive over negative", [1]) == [1]
    for label, name in {"R-squared": "r_squared", "Dispersion": "dispersion"}.items():
        if label in results:
            assert results[label] == shown([fit.glance()[name]])
    if "Slope" in results:
        assert results["Intercept"] + results["Slope"] == shown(list(fit.coef))
    return results


def called(row):
    """A table's row as the solution names it, without the titles that bare numbers get."""
    labels = {k: f"{v:g}" if isinstance(v, float) else str(v) for k, v in row.items()}
    labels = dict(itertools.takewhile(lambda x: x[0] not in ("n", "estimate"), labels.items()))
    own = [labels.pop(key) for key in ("group", "versus", "contrast") if key in labels]
    where = "" if not (own and labels) else f" ({', '.join(map(' '.join, labels.items()))})"
    if not own and any(" " in label for label in labels.values()):
        return " by ".join(f"({label})" for label in labels.values())
    return (" vs ".join(own) or ":".join(labels.values()) or "the whole sample") + where


def plain(text):
    return re.sub(" (over|minus) ", " vs ", text).replace("x = ", "")


def assert_tells_the_table(read, table, result):
    """`result` is what one row of the table is called."""
    worked, frame = table.explain(), table.to_frame()
    results, text = read(worked), plain(" ".join(worked.to_text().split()))
    assert len(worked.to_text().splitlines()) <= LONGEST
    results = {plain(re.split(r" \(last |, the ", k)[0]): values for k, values in results.items()}
    worked_out = taken = 0
    for row in frame.to_dict("records"):
        name = called(row)
        if found := results.get(f"{result} of {name}", results.get(f"{result}, {name}")):
            worked_out += 1
            assert found == shown([row["estimate"]] * len(found)), name
        if f"Take {name}. " in text or f"Take {name}, on " in text:
            taken += 1
            assert_tells_the_interval(results, row)
        if f"For {name}, separation" in text and "Score statistic" in results:
            assert results["Score statistic"][-1] == shown(row["statistic"])
    assert worked_out == min(frame["estimate"].notna().sum(), 4)
    errors = frame.get("std_error", pd.Series())
    if len(errors) and (errors > 0).all():
        assert taken == 1
    assert taken == any(label[:11] in ("Lower limit", "Upper limit") for label in results)
    return results


def assert_tells_the_interval(results, row):
    limits = {
        k[:5]: v for k, (v, *_) in results.items() if k[:11] in ("Lower limit", "Upper limit")
    }
    open_end = 0 if "Log of the ratio" in results or row["conf_low"] == 0 else -np.inf
    assert limits.get("Lower", open_end) == shown(row["conf_low"])
    assert limits.get("Upper", np.inf) == shown(row["conf_high"])
    if "Standard error of the log" in results:
        assert results["Standard error of the log"] == shown([row["std_error"] / row["estimate"]])
    elif error := results.get("Table's standard error", results.get("Standard error")):
        assert error == shown([row["std_error"]])
    for label, column in {
        "Statistic z": "statistic",
        "Statistic t": "statistic",
        "Its degrees of freedom": "df",
    }.items():
        if label in results:
            assert results[label] == shown([row[column]])
    if "Statistic there" in results:
        if "Score statistic" in results:
            assert results["Score statistic"][0] == shown(row["statistic"])
        there = np.abs(results["Statistic there"])
        assert there == shown([results.get("Critical value", there)[0]] * len(there))


def tables(fit, factor, plan=None, **options):
    plan = plan or {"plan": {"A": 1, "B": -0.5, "C": -0.5}}
    yield contrasts.custom(fit, plan, factor, **options), "Contrast"
    functions = {contrasts.means: "Mean", contrasts.mean_differences: "Mean difference"}
    if fit.family in ("binomial", "quasibinomial"):
        functions = {
            contrasts.probabilities: "Probability",
            contrasts.log_odds: "Log odds",
            contrasts.probability_differences: "Probability difference",
            contrasts.odds_ratios: "Odds ratio",
            contrasts.risk_ratios: "Risk ratio",
        }
    elif fit.family != "gaussian":
        functions |= {contrasts.rates: "Rate", contrasts.rate_ratios: "Rate ratio"}
    for function, result in functions.items():
        yield function(fit, factor, **options), result


@every_model
def test_fits(read, case):
    fit = fitted(case)
    assert_tells_the_fit(read, fit)
    read(cg.Fit.from_dict(fit.to_dict()).explain())


@pytest.mark.parametrize("average", ["grid", "observed"])
@pytest.mark.parametrize(
    "case",
    [c for c in MODELS if {"g", "C(g,", "spare"} & set(c[0].split())],
    ids=lambda c: " ".join(map(str, c)),
)
def test_contrasts(read, case, average):
    factor = "spare" if "spare" in case[0] else "g"
    for table, result in tables(fitted(case), factor, average=average):
        assert_tells_the_table(read, table, result)


@pytest.mark.parametrize(
    "options",
    [
        {"by": "h"},
        {"by": "h", "average": "observed"},
        {"at": {"x": 2.5, "h": "v"}, "level": 0.8},
        {"at": {"x": -1}, "average": "observed"},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "case", [("y ~ g * h + x", None, {}), ("no_b ~ g + h + x", "binomial", {})]
)
def test_by_and_at(read, case, options):
    for table, result in tables(fitted(case), "g", **options):
        assert_tells_the_table(read, table, result)


@pytest.mark.parametrize("formula", ["event ~ g", "no_b ~ g", "no_b ~ g + x"])
def test_contrasts_of_a_loaded_fit(read, formula):
    loaded = cg.Fit.from_dict(cg.glm(formula, rows(), "binomial").to_dict())
    for table, result in tables(loaded, "g"):
        assert_tells_the_table(read, table, result)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)).filter(any), min_size=3, max_size=3)
)
def test_any_table_of_counts(read, counts):
    data = pd.DataFrame(counts, columns=["hits", "misses"]).assign(g=list("ABC"))
    fit = cg.glm("cbind(hits, misses) ~ g", data, "binomial")
    assert_tells_the_fit(read, fit)
    for table, result in tables(fit, "g"):
        assert_tells_the_table(read, table, result)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-30, 30), min_size=7, max_size=7),
    st.sampled_from([1, 0.1, 1 / 3, 1e-6, 1e9]),
    st.sampled_from(["y ~ g", "y ~ cluster", "y ~ g + w"]),
)
def test_any_small_sample(read, values, unit, formula):
    data = {"g": list("AAABBBC"), "cluster": [1, 1, 1, 2, 2, 2, 3], "w": [1, 2, 3, 1, 2, 4, 1]}
    fit = cg.lm(formula, data | {"y": np.multiply(values, unit)})
    results = read(fit.explain())
    if "Mean of A" in results:
        assert results["Mean of A"] == approx([np.mean(values[:3]) * unit], 6e-4, 1e-9 * unit)
    if "g" in formula:
        read(contrasts.mean_differences(fit).explain())


@pytest.mark.parametrize(
    "pair", [(0.6, 0.2), (0.5, 0.5), (0, 0.3), (0.3, 0), (1, 0.5), (0, 0), (1, 1)]
)
def test_plain_probabilities(read, pair):
    given = dict(zip("AB", pair, strict=True))
    assert_tells_the_table(read, contrasts.odds_ratios(given), "Odds ratio")
    assert_tells_the_table(read, contrasts.risk_ratios(given), "Risk ratio")
    assert_tells_the_table(read, contrasts.probability_differences(given), "Probability difference")


def test_an_adjusted_mean_is_not_derived_from_the_groups_own_rows(read):
    worked = contrasts.means(cg.lm("y ~ g + x", rows().head(12))).explain()
    assert not any(label.startswith("Total") for label in read(worked))
    assert "the rows alone give" in " ".join(str(worked).split())


@pytest.mark.parametrize("formula", ["y ~ cluster", "y ~ 0 + C(cluster)"])
def test_ids_are_fitted_both_ways(formula):
    data = {"cluster": [1, 1, 2, 2, 3, 3], "y": [8, 12, 18, 22, 8, 12]}
    table = cg.lm(formula, data).explain().steps[-1].parts[-1]
    assert table.to_frame()["as a number"].tolist() == approx([40 / 3] * 3)
    assert table.to_frame()["as a factor"].tolist() == approx([10, 20, 10])
    assert "157.3 as a number, 24 as a factor" in table.notes[0]


def test_ids_beside_a_covariate_are_refitted_with_it():
    fits = [cg.glm(f"event ~ {ids} + x", rows(), "binomial") for ids in ("cluster", "C(cluster)")]
    frame = fits[0].explain().steps[-1].parts[-1].to_frame()
    for fit, column in zip(fits, ["as a number", "as a factor"], strict=True):
        assert frame[column].tolist() == approx(list(fit.predict().groupby(rows()["g"]).mean()))


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ g + x"])
def test_many_rows_and_levels_stay_short(read, formula):
    rng = np.random.default_rng(2)
    g, x = rng.integers(2_000, size=100_000), rng.normal(size=100_000)
    data = {"g": pd.Categorical.from_codes(g, [f"L{i}" for i in range(2_000)]), "x": x}
    fit = cg.lm(formula, data | {"y": g % 5 + x + rng.normal(size=len(g))})
    assert_tells_the_fit(read, fit)
    assert_tells_the_table(read, contrasts.means(fit), "Mean")
    against_first = contrasts.mean_differences(fit, reference="L0", adjust="holm")
    assert_tells_the_table(read, against_first, "Mean difference")
    plan = {"plan": {f"L{i}": 1 - 2 * (i % 2) for i in range(2_000)}}
    assert_tells_the_table(read, contrasts.custom(fit, plan), "Contrast")


@pytest.mark.parametrize(
    "case", [("y ~ g", None, {}), ("y ~ cluster", None, {}), ("event ~ g + x", "binomial", {})]
)
def test_dask_rows_give_the_same_page(read, case):
    frame = pytest.importorskip("dask.dataframe").from_pandas(rows(), npartitions=3)
    fits = fitted(case, frame), fitted(case)
    assert read(fits[0].explain()) == read(fits[1].explain())
    if "g" in case[0]:
        pages = [read(contrasts.means(fit, average="observed").explain()) for fit in fits]
        assert pages[0] == pages[1]


def test_labels_stay_text_and_the_solution_pickles():
    data = {"g": ["<b>$x$</b>", "50% & up_"] * 3, "y": [1, 4, 2, 6, 3, 9]}
    worked = contrasts.mean_differences(cg.lm("y ~ g", data)).explain()
    assert "<b>" not in worked.to_markdown() and "$x$" not in worked.to_markdown()
    assert "50% " not in worked.to_latex() and r"50\% \& up\_" in worked.to_latex()
    assert pickle.loads(pickle.dumps(worked)).to_text() == worked.to_text()


def each(*cases):
    cases = [(*case, {})[:3] for case in cases]
    return pytest.mark.parametrize("case", cases, ids=lambda case: " ".join(map(str, case)))


def text_of(table):
    return " ".join(str(table.explain()).split())


@pytest.mark.parametrize("average", ["grid", "observed"])
@each(
    ("y ~ g * h", None),
    ("y ~ g * h", None, {"vcov": "welch"}),
    ("y ~ g * h + x", None),
    ("event ~ g * h", "binomial"),
    ("no_b ~ g * h", "binomial"),
    ("event ~ g * h + k", "binomial"),
    ("event ~ g * h", "binomial", {"link": "probit"}),
    ("claims ~ g * h + offset(log(years))", "poisson"),
)
def test_cells_and_interactions(read, case, average):
    fit = fitted(case)
    each_group = "Probability" if case[1] == "binomial" else "Mean"
    assert_tells_the_table(read, contrasts.means(fit, ["g", "h"], average=average), each_group)
    assert_tells_the_table(
        read, contrasts.mean_differences(fit, ["g", "h"], average=average), "Mean difference"
    )
    assert_tells_the_table(
        read, contrasts.interactions(fit, ["g", "h"], average=average), "Contrast"
    )
    plan = {"plan": {("A", "u"): 1, ("C", "v"): -1}}
    assert_tells_the_table(
        read, contrasts.custom(fit, plan, ["g", "h"], average=average), "Contrast"
    )


@each(("y ~ g * h * k", None), ("event ~ g * h * k", "binomial"))
def test_three_factors_interact(read, case):
    assert_tells_the_table(read, contrasts.interactions(fitted(case), ["g", "h", "k"]), "Contrast")


def test_an_interaction_is_worked_from_the_cells(read):
    cells = {"a": list("xxxxyyyy"), "b": list("uuvvuuvv"), "y": [1, 3, 2, 4, 1, 3, 7, 9]}
    results = read(contrasts.interactions(cg.lm("y ~ a * b", cells)).explain())
    assert results["Mean of y:v"] == [8] and results["Difference, x:v minus y:v"] == [-5]


@pytest.mark.parametrize("average", ["grid", "observed"])
@each(
    ("y ~ g * x", None),
    ("y ~ g * poly(x, 2) + h", None),
    ("y ~ g * x", None, {"vcov": {"CR2": "site"}}),
    ("event ~ g * x", "binomial"),
    ("no_b ~ g * x", "binomial"),
    ("claims ~ g * ns(x, 3) + offset(log(years))", "poisson"),
)
def test_slopes(read, case, average):
    fit = fitted(case)
    assert_tells_the_table(read, contrasts.slopes(fit, "x", "g", average=average), "Slope")
    assert_tells_the_table(read, contrasts.slopes(fit, "x", average=average, at={"x": 1}), "Slope")
    differences = contrasts.slope_differences(fit, "x", "g", average=average)
    assert_tells_the_table(read, differences, "Slope difference")


@pytest.mark.parametrize("average", ["grid", "observed"])
@each(("y ~ x", None), ("event ~ g + x", "binomial"), ("claims ~ poly(x, 2)", "poisson"))
def test_a_covariate_in_the_factors_place(read, case, average):
    for table, result in tables(fitted(case), "x", "poly", at={"x": [1, 0.5, -1]}, average=average):
        assert_tells_the_table(read, table, result)


@pytest.mark.parametrize("terms", ["g", "g + x"])
@pytest.mark.parametrize("average", ["grid", "observed"])
@pytest.mark.parametrize(
    ("response", "mean"),
    [
        ("log(cost)", "Geometric mean"),
        ("log10(cost)", "Geometric mean"),
        ("log2(cost)", "Geometric mean"),
        ("I(1 / cost)", "Harmonic mean"),
        ("sqrt(cost)", "Back-transformed mean"),
        ("log1p(cost)", "Back-transformed mean"),
        ("100 * log(cost, 3)", "Geometric mean"),
        ("I(-1000 / cost)", "Harmonic mean"),
        ("I(2 - (cost + 1)^-0.5)", "Back-transformed mean"),
    ],
)
def test_a_transformed_response(read, response, mean, average, terms):
    fit, options = cg.lm(f"{response} ~ {terms}", rows()), {"average": average}
    assert_tells_the_table(read, contrasts.means(fit, back_transform=True, **options), mean)
    differences = contrasts.mean_differences(fit, back_transform=True, **options)
    assert_tells_the_table(read, differences, "Mean difference")
    if mean == "Geometric mean":
        assert_tells_the_table(read, contrasts.mean_ratios(fit, **options), "Mean ratio")
        assert_tells_the_table(
            read, contrasts.custom(fit, "poly", exponentiate=True, **options), "Contrast"
        )


@pytest.mark.parametrize("name", ["poly", "consecutive", "effect"])
@each(
    ("event ~ g", "binomial"),
    ("no_b ~ g", "binomial"),
    ("event ~ g + x", "binomial"),
    ("claims ~ school", "poisson"),
)
def test_named_sets(read, case, name):
    for exponentiate in (False, True):
        table = contrasts.custom(fitted(case), name, exponentiate=exponentiate)
        assert_tells_the_table(read, table, "Contrast")


@pytest.mark.parametrize("average", ["grid", "proportional", "observed"])
@each(("y ~ g / school", None), ("event ~ g / school + x", "binomial"), ("y ~ g * h", None))
def test_nests_and_proportions(read, case, average):
    for table, result in tables(fitted(case), "g", average=average):
        assert_tells_the_table(read, table, result)
        assert ("weighted equally" in text_of(table)) == (average == "grid")


@pytest.mark.parametrize("average", ["grid", "observed"])
@each(
    ("claims ~ g + offset(log(years))", "poisson"),
    ("no_b ~ g + offset(log(years))", "poisson"),
    ("claims ~ g + offset(log(years))", "quasipoisson"),
    ("claims ~ g + x + offset(log(years))", "poisson"),
    ("y ~ g + offset(years)", None),
    ("event ~ g + offset(log(years))", "binomial", {"link": "cloglog"}),
)
def test_a_chosen_exposure(read, case, average):
    for table, result in tables(fitted(case), "g", at={"years": 10}, average=average):
        assert_tells_the_table(read, table, "Mean" if result == "Rate" else result)


@pytest.mark.parametrize(
    "options",
    [
        {"alternative": "less"},
        {"alternative": "greater", "reference": "A"},
        {"margin": 1.5},
        {"margin": 1.25, "alternative": "greater", "adjust": "none"},
        {"adjust": "scheffe"},
        {"adjust": "fdr"},
        {"method": "wald", "margin": 1.1},
    ],
    ids=str,
)
@each(
    ("y ~ g", None, {"vcov": "welch"}),
    ("event ~ g", "binomial"),
    ("no_b ~ g", "binomial"),
    ("event ~ g + x", "binomial"),
    ("claims ~ g", "poisson"),
)
def test_hypotheses(read, case, options):
    fit, small = fitted(case), {"margin": options["margin"] - 1} if "margin" in options else {}
    assert_tells_the_table(
        read, contrasts.mean_differences(fit, **options | small), "Mean difference"
    )
    if case[1] == "binomial":
        assert_tells_the_table(read, contrasts.odds_ratios(fit, **options), "Odds ratio")
        assert_tells_the_table(read, contrasts.risk_ratios(fit, **options), "Risk ratio")


def test_critical_values_are_those_of_the_named_distributions(read):
    fit = cg.lm("y ~ g * h", rows())
    df = len(rows()) - 6
    pairs = contrasts.mean_differences(fit, "g", by="h")
    assert f"studentized range of 3 groups on {df} degrees of freedom, q = 3.336" in text_of(pairs)
    assert stats.studentized_range.ppf(0.95, 3, df) == shown(3.336)
    pooled = contrasts.mean_differences(fit, "g", by="h", pool=True)
    results = assert_tells_the_table(read, pooled, "Mean difference")
    assert results["Error rate for each"] == shown([1 - 0.95 ** (1 / 6)])
    scheffe = contrasts.mean_differences(fit, "g", by="h", pool=True, adjust="scheffe")
    assert f"F on 4 and {df}" in text_of(scheffe)
    assert read(scheffe.explain())["Critical value"] == shown(
        [np.sqrt(4 * stats.f.ppf(0.95, 4, df))]
    )


@pytest.mark.parametrize(("margin", "verdict"), [(5, "shows"), (0.1, "does not show")])
def test_equivalence_gets_its_verdict(margin, verdict):
    text = text_of(contrasts.mean_differences(cg.lm("y ~ h", rows()), margin=margin))
    assert f"{verdict} that the mean difference is between -{margin} and {margin}" in text
    assert "(90% interval" in text


def assert_tells_the_tests(read, table, names=None):
    worked, frame = table.explain(), table.to_frame()
    results = {label.split(" (last ")[0]: values for label, values in read(worked).items()}
    assert len(worked.to_text().splitlines()) <= LONGEST
    tested = frame[frame["statistic"].notna()][:4]
    for name, (_, row) in zip(names or tested["term"], tested.iterrows(), strict=True):
        labels = (f"{kind} {name}" for kind in ("F for", "Statistic for", "Deviance of"))
        assert next(results[x] for x in labels if x in results) == shown([row["statistic"]])
        for label in (f"Sum of squares of {name}", "Sum of squares between groups"):
            if label in results:
                assert results[label] == shown([row["sum_sq"]])
    if "Between plus residual" in results:
        assert results["Between plus residual"] == shown(results["Total sum of squares"])
    if "Fall in deviance" in results:
        assert results["Fall in deviance"] == shown([frame["deviance"].dropna().iloc[0]])


@every_model
def test_tests_of_terms(read, case):
    fit = fitted(case)
    for table in (fit.anova(), fit.anova(2), fit.drop1()):
        assert_tells_the_tests(read, table)


@each(
    ("y ~ g * h", None), ("event ~ g * h", "binomial"), ("burst ~ g * h", "negative_binomial"),
    ("burst ~ g * h", "quasipoisson"), ("y ~ g * h", None, {"vcov": {"CR2": "site"}}),
)  # fmt: skip
def test_nested_models_and_joint_tests(read, case):
    response, fit = case[0].split()[0], fitted(case)
    null, one = (fitted((f"{response} ~ {terms}", *case[1:])) for terms in "1g")
    assert_tells_the_tests(read, cg.anova(null, one), ["g"])
    assert_tells_the_tests(read, cg.anova(fit, null, one), ["g", "h + g:h"])
    assert_tells_the_tests(read, fit.anova(3))
    assert_tells_the_tests(read, contrasts.joint_tests(fit))
    assert_tells_the_tests(read, contrasts.joint_tests(fit, by="h"), ["g (h u)", "g (h v)"])


@pytest.mark.parametrize("kind", [1, 2])
def test_the_two_fits_of_a_term_are_the_ones_that_it_names(kind):
    without, with_it = {1: ("1", "g"), 2: ("h", "g + h")}[kind]
    sums = [smf.ols(f"y ~ {terms}", rows()).fit().ssr for terms in (without, with_it)]
    line = re.search(
        r"squares of g: (\S+) - (\S+)", text_of(cg.lm("y ~ g * h", rows()).anova(kind))
    )
    assert [float(line[1]), float(line[2])] == shown(sums)


def test_the_deviance_of_grouped_counts_is_tested(read):
    cells = rows().groupby(["g", "h"], as_index=False)[["claims", "years"]].sum()
    formula, family = "claims ~ g + h", sm.families.Poisson()
    oracle = smf.glm(formula, cells, family=family, exposure=cells["years"]).fit()
    results = read(cg.glm(f"{formula} + offset(log(years))", cells, "poisson").explain())
    assert results["Deviance per degree of freedom"] == shown([oracle.deviance / 2])
