"""A saved model discloses no row of a small level, and a loaded one gives no wrong number."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg
from clusterglm import contrasts
from clusterglm.solver.sparse_storage import sparse_from_dict
from clusterglm.storage import read_model

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
SMALL_SIZES = [1, 1, 2, 1, 2, 1]


def make_visits(sizes=(9, 8, 12, 7, 10, 9, 8, 11, *SMALL_SIZES)):
    rng = np.random.default_rng(5)
    codes = np.repeat(np.arange(len(sizes)), sizes)
    row_count, effects = len(codes), rng.normal(0, 0.6, len(sizes))[codes]
    data = pd.DataFrame({"patient": [f"P{code:03}" for code in codes]})
    data["clinic"] = np.array(list("ABCD"))[codes % 4]
    data["arm"] = rng.choice(["drug", "placebo"], row_count)
    data["age"], data["years"] = rng.uniform(20, 90, row_count), rng.uniform(1, 3, row_count)
    data["score"] = 50 + 9 * effects + data["age"] / 9 + rng.normal(0, 3, row_count)
    data["cost"] = rng.poisson(data["years"] * np.exp(7 + effects + data["age"] / 100))
    data["event"] = (rng.random(row_count) < 0.5).astype(int)
    return data


def save_and_load(model, tmp_path):
    model.save(tmp_path / "model.json")
    return cg.load(tmp_path / "model.json")


def collect_numbers(content):
    if isinstance(content, dict):
        content = list(content.values())
    if isinstance(content, list | tuple):
        return np.concatenate([np.zeros(0), *map(collect_numbers, content)])
    is_numeric = np.asarray(content).dtype.kind in "if"
    return np.ravel(content).astype(float) if is_numeric else np.zeros(0)


def assert_equal_or_nan(loaded, live):
    """Return the number of NaN that loading added."""
    loaded, live = (x if isinstance(x, pd.DataFrame) else x.to_frame() for x in (loaded, live))
    actual, expected = (
        x[live.select_dtypes("number").columns].to_numpy(float) for x in (loaded, live)
    )
    is_known = ~np.isnan(actual)
    assert actual[is_known] == approx(expected[is_known], rel=1e-6, abs=1e-9)
    return np.sum(~is_known & ~np.isnan(expected))


POISSON = {"family": "poisson", "offset": "log(years)"}
FIXED_MODELS = [
    ("score ~ patient + age", {}),
    ("score ~ 0 + patient + arm + age", {"weights": "years"}),
    ("score ~ relevel(patient, 'P008') + arm + age", {}),
    ("score ~ C(patient, Sum) + arm + I(age + 1e6)", {}),
    ("score ~ patient * arm + age", {}),
    ("score ~ arm + patient * age", {}),
    ("score ~ clinic + patient + arm + age", {}),
    ("score ~ patient + arm + age", {"vcov": "HC1"}),
    ("score ~ patient + age", {"vcov": "welch"}),
    ("score ~ patient", {"vcov": "welch"}),
    ("score ~ arm + I(age + 1e6)", {"vcov": {"CR2": "patient"}}),
    ("score ~ arm + age", {"vcov": {"CR1": "patient"}}),
    ("cost ~ patient + arm + age", POISSON),
    ("event ~ patient + arm + age", {"family": "binomial"}),
]
MIXED_MODELS = [
    ("score ~ 1 + (1 | patient)", {}),
    ("score ~ arm + age + (1 | patient)", {"weights": "years"}),
    ("score ~ arm + age + (age | patient)", {}),
    ("score ~ arm + age + (1 | clinic) + (1 | patient)", {}),
    ("score ~ patient + age + (1 | arm)", {}),
    ("cost ~ arm + age + (1 | patient)", POISSON),
    ("event ~ arm + age + (1 | patient)", {"family": "binomial"}),
    ("event ~ age + (1 | patient)", {"family": "binomial", "asymptotic": True}),
]


def fit_model(formula, options, data):
    return (cg.glm if "family" in options else cg.lm)(formula, data, **options)


@pytest.mark.parametrize("formula, options", FIXED_MODELS + MIXED_MODELS)
def test_loaded_fit_is_right_or_nan(formula, options, tmp_path):
    data = make_visits()
    fit = fit_model(formula, options, data)
    loaded = save_and_load(fit, tmp_path)
    assert assert_equal_or_nan(loaded.predict(data), fit.predict(data)) == 0
    assert_equal_or_nan(loaded.tidy(), fit.tidy())
    assert_equal_or_nan(loaded.cov, fit.cov)
    live_table, loaded_table = (x.table().to_frame() for x in (fit, loaded))
    labels = live_table[["variable", "level"]]  # a loaded fit lists empty cells too
    assert_equal_or_nan(labels.merge(loaded_table, how="left"), live_table)
    assert_equal_or_nan(loaded.augment(data), fit.augment(data))
    assert str(loaded.summary()) and str(loaded.explain())
    for factor in (name for name in ("patient", "arm") if name in formula):
        for function in (contrasts.means, contrasts.mean_differences):
            try:
                table = function(loaded, factor)
            except cg.ClusterGLMError as error:
                assert "does not hold the combinations" in str(error) and "clinic" in formula
                continue
            if assert_equal_or_nan(table, function(fit, factor)):
                assert "saved fit" in " ".join(table.notes)
    resaved = save_and_load(loaded, tmp_path)
    pd.testing.assert_frame_equal(resaved.augment(data), loaded.augment(data))


@pytest.mark.parametrize("formula, options", FIXED_MODELS + MIXED_MODELS)
def test_file_has_no_value_of_small_level(formula, options, tmp_path):
    data = make_visits()
    data.loc[len(data)] = data.iloc[0].to_dict() | {"patient": "DROPPED", "score": np.nan}
    data.loc[len(data) - 1, ["cost", "event"]] = np.nan
    data["patient"] = pd.Categorical(data["patient"], [*data["patient"].unique(), "UNSEEN"])
    fit_model(formula, options, data).save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert "DROPPED" not in text and "UNSEEN" not in text
    content = read_model(tmp_path / "model.json")[1]
    del content["coefficients"]["null_space"]  # prediction needs it
    numbers = np.abs(collect_numbers(content))
    totals = data[data["patient"].isin([f"P{x:03}" for x in range(8, 14)])].groupby("patient")
    secrets = totals[["age", "years", "score", "cost"]].sum().to_numpy().ravel()
    assert not np.isclose(numbers[:, None], secrets, rtol=1e-9, atol=0).any()


def recover_ages(covariance, names):
    """In y ~ 0 + patient + age, cov(patient, age) / var(age) is minus the patient's mean age."""
    root, index = covariance["dense_root"], names.index("age")
    core = np.eye(root.shape[1]) if covariance["core"] is None else covariance["core"]
    products = root @ core @ root[index]
    return -np.delete(products, index) / products[index]


@pytest.mark.parametrize("vcov", [None, "HC1"])
def test_covariance_gives_mean_ages_of_large_levels_only(vcov):
    data = make_visits()
    fit = cg.lm("score ~ 0 + patient + age", data, vcov=vcov)
    covariance = fit.to_dict()["coefficients"]["covariance"]
    ages = recover_ages(covariance["usual"] or covariance, list(fit.coef.index))
    assert ages[:8] == approx(data.groupby("patient")["age"].mean()[:8].to_numpy())
    assert not ages[8:].any()


@pytest.mark.parametrize("formula", ["score ~ patient + arm + age", "score ~ patient + arm * age"])
def test_file_does_not_depend_on_covariates_of_single_rows(formula):
    """Two patients swap their rows. Only their own coefficients may show it."""
    data = make_visits()
    swapped = data.replace({"patient": {"P008": "P009", "P009": "P008"}})
    first, second = (cg.lm(formula, rows).to_dict() for rows in (data, swapped))
    for content in (first, second):
        del content["coefficients"]["values"]
    numbers = [np.abs(collect_numbers(content)) for content in (first, second)]
    assert numbers[0] == approx(numbers[1], rel=1e-7, abs=1e-9, nan_ok=True)


def test_large_levels_keep_their_errors(tmp_path):
    fit = cg.lm("score ~ patient + arm + age", make_visits())
    loaded = save_and_load(fit, tmp_path)
    missing = loaded.tidy().set_index("term")["std_error"].isna()
    assert list(missing.index[missing]) == [f"patient[T.P{x:03}]" for x in range(8, 14)]
    assert loaded.checks[-1].kind == "withheld"
    assert assert_equal_or_nan(*(contrasts.mean_differences(x, "arm") for x in (loaded, fit))) == 0


def test_cr2_coefficients_keep_their_tests(tmp_path):
    fit = cg.lm("score ~ arm * I(age + 1e6)", make_visits(), vcov={"CR2": "patient"})
    assert assert_equal_or_nan(save_and_load(fit, tmp_path).tidy(), fit.tidy()) == 0


def test_clusters_of_one_row_leave_no_residuals():
    data = make_visits()
    data = pd.concat([data] * 40).assign(row=lambda x: np.arange(len(x)))
    data["site"] = (data["row"] % 60).astype(str)
    content = cg.lm("score ~ site", data, vcov={"CR1": "row"}).to_dict()
    assert len(collect_numbers(content["coefficients"]["covariance"]["sparse_root"])) < len(data)


def test_crossed_factors_leave_no_pairs(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"worker": rng.integers(1_500, size=5_000), "firm": rng.integers(700, size=5_000)}
    )
    data["x"] = rng.normal(size=5_000)
    data["y"] = data["x"] + rng.normal(size=5_000)
    fit = cg.lm("y ~ C(worker) + C(firm) + x", data)
    assert fit.basis.estimator.covariance.shared
    loaded = save_and_load(fit, tmp_path)
    assert "incidence" not in (tmp_path / "model.json").read_text()
    assert assert_equal_or_nan(loaded.tidy(terms="x"), fit.tidy(terms="x")) == 0


def test_rare_indicator_is_small_level(tmp_path):
    data = make_visits().assign(is_famous=lambda x: (x.index == 5).astype(int))
    loaded = save_and_load(cg.glm("cost ~ is_famous + age", data, "poisson"), tmp_path)
    assert loaded.tidy()["std_error"].isna().tolist() == [False, True, False]
    assert data["cost"][5] not in collect_numbers(read_model(tmp_path / "model.json")[1])


def test_model_of_groups_alone_keeps_everything(tmp_path):
    table = {"area": list("abc"), "claims": [0, 14, 31], "years": [10.0, 52.5, 70.25]}
    fit = cg.glm("claims ~ area", table, **POISSON)
    loaded = save_and_load(fit, tmp_path)
    assert assert_equal_or_nan(contrasts.rate_ratios(loaded), contrasts.rate_ratios(fit)) == 0


def test_proportional_average_without_exposures_is_refused(tmp_path):
    loaded = save_and_load(cg.glm("cost ~ patient + arm", make_visits(), **POISSON), tmp_path)
    with pytest.raises(cg.ClusterGLMError, match="under 3 rows"):
        contrasts.rates(loaded, "arm", average="proportional")


def test_lassos_keep_no_unfitted_label(tmp_path):
    data = make_visits()
    data.loc[0, ["patient", "score"]] = "DROPPED", np.nan
    for model in (
        cg.lasso("score ~ patient + age", data, folds=3),
        cg.pretrained_lasso("score ~ patient + age", data, "arm", folds=3),
    ):
        model.save(tmp_path / "model.json")
        assert "DROPPED" not in (tmp_path / "model.json").read_text()


def test_small_groups_are_not_described(tmp_path):
    data = make_visits()
    data.loc[:1, ["age", "score"]] = [[300.25, 900.0], [310.5, 950.0]]
    clusters = save_and_load(cg.kmeans("~ age + years", data, 3, standardize=False), tmp_path)
    profile = clusters.profile().to_frame()
    assert clusters.sizes.min() == 2 and "under 3 rows" in str(clusters)
    assert "under 3 rows" in clusters.profile().notes[-1]
    assert "under 3 rows" in clusters.importance().notes[-1]
    with pytest.warns(cg.ClusterGLMWarning, match="no colours"):
        clusters.plot("profile")
    assert np.std([300.25, 310.5], ddof=1) not in collect_numbers(profile.to_dict("list"))
    tree = cg.tree("score ~ age + years", data, min_leaf=1, max_depth=1)
    loaded = save_and_load(tree, tmp_path)
    assert loaded.assign(data).equals(tree.assign(data)) and str(loaded.profile())
    numbers = collect_numbers(read_model(tmp_path / "model.json")[1])
    assert not np.isclose(numbers, data["years"][:2].mean(), rtol=1e-12).any()


@pytest.mark.parametrize("formula, options", [x for x in MIXED_MODELS if "| patient" in x[0]])
def test_mixed_model_loses_only_errors_of_small_levels(formula, options, tmp_path):
    data = make_visits()
    fit = fit_model(formula, options, data)
    loaded = save_and_load(fit, tmp_path)
    assert str(loaded.summary()) == str(fit.summary())
    effects = loaded.random_effects("patient")
    assert assert_equal_or_nan(effects, fit.random_effects("patient")) > 0
    assert "saved fit" in " ".join(effects.notes)
    rows = pd.concat([data[data["patient"] < "P008"], data[:1].assign(patient="new")])
    assert assert_equal_or_nan(loaded.augment(rows), fit.augment(rows)) == 0


@pytest.mark.parametrize("formula", ["score ~ age + (1 | patient)", "cost ~ age + (1 | patient)"])
def test_mixed_model_of_single_rows_holds_no_covariate(formula, tmp_path):
    data = make_visits([1] * 60 + [2] * 10)
    fit = fit_model(formula, {"family": "poisson"} if "cost" in formula else {}, data)
    loaded = save_and_load(fit, tmp_path)
    assert assert_equal_or_nan(loaded.tidy(), fit.tidy()) == 0
    assert assert_equal_or_nan(loaded.predict(data), fit.predict(data)) == 0
    content = read_model(tmp_path / "model.json")[1]
    # Of all the numbers, only the effects and each level's count vary by level.
    del content["random"]["coefficients"]
    assert len(np.unique(collect_numbers(content).round(9))) < 60


def test_small_level_of_second_random_factor(tmp_path):
    data = make_visits([9] * 12)
    data["rater"] = np.where(data.index == 4, "R9", "R" + (data.index % 5).astype(str))
    data["score"] += 3 * (data.index % 5)
    fit = cg.lm("score ~ age + (1 | patient) + (1 | rater)", data)
    loaded = save_and_load(fit, tmp_path)
    assert assert_equal_or_nan(loaded.tidy(), fit.tidy()) == 0
    assert loaded.random_effects("rater").to_frame()["std_error"].isna().all()
    new_row = data[:1].assign(patient="new", rater="new")
    assert assert_equal_or_nan(loaded.augment(new_row), fit.augment(new_row)) == 0
    local, cross, *_ = read_model(tmp_path / "model.json")[1]["random"]["factor"]
    assert not local.any() and sparse_from_dict(cross).nnz == 0


def test_nest_of_small_levels_is_not_saved(tmp_path):
    data = make_visits()
    fit = cg.lm("score ~ age + (1 | clinic / patient)", data)
    loaded = save_and_load(fit, tmp_path)
    assert assert_equal_or_nan(*(contrasts.means(x, "clinic") for x in (loaded, fit))) == 0
    fit = cg.lm("score ~ clinic + age + (1 | patient)", data)
    assert fit.to_dict()["facts"]["combinations"] == []  # each patient's clinic


@pytest.mark.parametrize(
    "learn",
    [
        lambda data: cg.kmeans("~ clinic + age", data, 3),
        lambda data: cg.hclust("~ clinic + age", data, 3),
        lambda data: cg.mixture("~ clinic + age", data, 2),
        lambda data: cg.knn("arm ~ clinic + age", data),
        lambda data: cg.tree("score ~ clinic + years", data, min_leaf=5),
    ],
)
def test_groups_keep_no_unused_label(learn, tmp_path):
    data = make_visits()
    data.loc[0, ["clinic", "age", "score"]] = "DROPPED", np.nan, np.nan
    data["clinic"] = pd.Categorical(data["clinic"], ["UNSEEN", *data["clinic"].unique()])
    groups = learn(data)
    loaded = save_and_load(groups, tmp_path)
    text = (tmp_path / "model.json").read_text()
    assert "DROPPED" not in text and "UNSEEN" not in text
    new_rows = pd.concat([data, data.assign(clinic="DROPPED"), data.assign(clinic="UNSEEN")])
    with pytest.warns(cg.ClusterGLMWarning, match="not learned from"):
        assert loaded.assign(new_rows).equals(groups.assign(new_rows))


def test_confounded_variances_stay_confounded(tmp_path):
    data = make_visits()
    data["bed"] = data["patient"].str.lower()
    fit = cg.lm("score ~ age + (1 | patient) + (1 | bed)", data)
    loaded = save_and_load(fit, tmp_path)
    assert fit.variance_components().to_frame().isna().any(axis=None)
    assert str(loaded.summary()) == str(fit.summary())
    assert assert_equal_or_nan(loaded.predict(data), fit.predict(data)) == 0
    assert_equal_or_nan(loaded.random_effects("bed"), fit.random_effects("bed"))


def make_rating_table():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"area": np.repeat(list("ABCDEF"), 2), "is_male": [0, 1] * 6})
    table["years"] = rng.uniform(2_000, 9_000, 12)
    table["claims"] = rng.poisson(table["years"] * np.repeat(rng.uniform(0.05, 0.2, 6), 2))
    return table.assign(severity=rng.gamma(50, 40, 12), rate=table["claims"] / table["years"])


@pytest.mark.parametrize(
    "formula, options",
    [
        ("claims ~ area + is_male", POISSON),
        ("claims ~ area + C(is_male)", {"family": "poisson"}),
        ("rate ~ area + is_male", {"family": "quasipoisson", "weights": "years"}),
        ("severity ~ area + is_male", {"family": "gamma", "weights": "claims", "vcov": "HC1"}),
        ("claims ~ is_male + (1 | area)", POISSON),
    ],
)
def test_rating_table_keeps_everything(formula, options, tmp_path):
    table = make_rating_table()
    fit = fit_model(formula, options, table)
    loaded = save_and_load(fit, tmp_path)
    assert assert_equal_or_nan(loaded.augment(table), fit.augment(table)) == 0
    assert assert_equal_or_nan(*(contrasts.means(x, "area") for x in (loaded, fit))) == 0


@pytest.mark.parametrize(
    "formula, change",
    [
        ("claims ~ area + is_male + severity", lambda x: x),
        ("claims ~ area + is_male", lambda x: x.assign(claims=x["claims"] % 5 + 1)),
        ("claims ~ area + is_male", lambda x: pd.concat([x, x[:1]])),
        ("claims ~ area + is_male", lambda x: x.assign(area=list("AABBCDEFGHIJ"))),
    ],
    ids=["covariate", "small counts", "repeated cell", "mostly single rows"],
)
def test_rows_that_may_be_individuals_are_withheld(formula, change, tmp_path):
    loaded = save_and_load(cg.glm(formula, change(make_rating_table()), **POISSON), tmp_path)
    with pytest.warns(cg.ClusterGLMWarning, match="keep_small_levels"):
        assert loaded.tidy()["std_error"].hasnans


@pytest.mark.parametrize("formula, options", [FIXED_MODELS[10], FIXED_MODELS[12], MIXED_MODELS[3]])
def test_keep_small_levels_loses_only_unfitted_labels(formula, options, tmp_path):
    data = make_visits()
    fit = fit_model(formula, options, pd.concat([data, pd.DataFrame({"patient": ["DROPPED"]})]))
    fit.save(path := tmp_path / "model.json", keep_small_levels=True)
    assert assert_equal_or_nan(cg.load(path).augment(data), fit.augment(data)) == 0
    assert "DROPPED" not in path.read_text()


@pytest.mark.parametrize("adjust", ["holm", "fdr", "dunnett", "sidak", "bonferroni", "scheffe"])
@pytest.mark.parametrize("vcov", [None, {"CR2": "patient"}])
def test_adjusted_comparisons_are_right_or_nan(adjust, vcov, tmp_path):
    """Without `vcov` some members lose their errors, and with it their degrees of freedom."""
    factor, reference = ("clinic", "B") if vcov else ("patient", "P001")
    fit = cg.lm(f"score ~ {factor} + age", make_visits(), vcov=vcov)
    loaded, live = (
        contrasts.mean_differences(x, factor, reference=reference, adjust=adjust)
        for x in (save_and_load(fit, tmp_path), fit)
    )
    assert assert_equal_or_nan(loaded, live) > 0
    has_no_tests = loaded.to_frame()["p_value"].isna().all()
    assert has_no_tests == (adjust in ("holm", "fdr") or (adjust == "dunnett" and not vcov))
    assert has_no_tests == ("needs every comparison" in " ".join(loaded.notes))


@pytest.mark.parametrize("formula", ["score ~ patient + age", "score ~ patient + age + (1 | arm)"])
def test_joint_tests_and_model_table_explain_withheld_errors(formula, tmp_path):
    fit = cg.lm(formula, make_visits())
    loaded = save_and_load(fit, tmp_path)
    tests = contrasts.joint_tests(loaded)
    assert assert_equal_or_nan(tests, contrasts.joint_tests(fit)) > 0
    for table in (tests, cg.model_table([loaded])):
        assert "saved fit withholds" in " ".join(table.notes)
