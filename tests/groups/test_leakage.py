"""Groups that a formula names, and that saw the response of the model's own rows."""

import itertools
import pickle
import runpy
import warnings
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import clusterglm as cg
from clusterglm import contrasts
from clusterglm.groups import leakage
from clusterglm.groups.overlap_tests import are_too_similar, compute_subset_p_value
from clusterglm.models import response_leakage

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.errors.ClusterGLMWarning")
INFERENCE_COLUMNS = {"std_error", "statistic", "p_value", "conf_low", "conf_high"}
REASON = "learned from the response"


def draw_noise(seed, row_count=1_500):
    rng = np.random.default_rng(seed)
    territory = [f"T{code}" for code in rng.integers(0, 60, row_count)]
    return pd.DataFrame({"territory": territory, "y": rng.poisson(0.4, row_count)})


def shuffle_rows(frame):
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def grow_tree(frame, **options):
    return cg.tree("y ~ territory", frame, cp=0.002, **options)


def reload_groups(groups):
    return cg.Groups.from_dict(groups.to_dict())


def has_leakage(zone, frame, response="y", **options):
    fit = cg.lm(f"{response} ~ zone", frame, **options)
    is_flagged = "leakage" in [finding.kind for finding in fit.checks]
    assert np.isnan(fit.glance()["p_value"]) == is_flagged
    return is_flagged


def assert_no_inference(table):
    frame = table if isinstance(table, pd.DataFrame) else table.to_frame()
    columns = list(INFERENCE_COLUMNS & set(frame))
    assert columns and frame[columns].isna().all(axis=None)
    assert frame is table or REASON in " ".join(str(table).split())


DATA, FRESH = draw_noise(0), draw_noise(1)
HALF_SHARED = pd.concat([DATA[:750], FRESH[750:]])


@pytest.fixture(scope="module")
def zone():
    return grow_tree(DATA)


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ zone", {"family": "poisson"}),
        ("y ~ zone + x", {"family": "gaussian", "vcov": "HC3"}),
        ("y ~ zone + x", {"family": "quasipoisson"}),
        ("I(y > 2) ~ zone", {"family": "binomial"}),  # with separation
        ("I(y > 2) ~ zone + x", {"family": "binomial"}),
        ("y ~ zone + (1 | site)", {"family": "gaussian"}),
        ("y ~ zone + (1 | site)", {"family": "poisson"}),
    ],
)
def test_every_table_has_estimates_and_no_tests(zone, formula, options, tmp_path):
    data = DATA.assign(x=np.sin(DATA.index), site=DATA.index % 20)
    with pytest.warns(cg.ClusterGLMWarning, match="Leakage: zone"):
        fit = cg.glm(formula, data, **options)
    by_column = cg.glm(formula, data.assign(zone=zone.labels), **options)
    assert fit.coef.tolist() == approx(by_column.coef.tolist(), nan_ok=True)
    fit.save(tmp_path / "fit.json")
    for each in (fit, cg.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        comparisons = contrasts.mean_differences(each, "zone")
        tables = [comparisons, contrasts.means(each, "zone"), contrasts.joint_tests(each)]
        for table in [*tables, each.tidy(), each.tidy(interval="profile"), each.table()]:
            assert_no_inference(table)
        assert_no_inference(each.augment(data[:3]))
        assert each.cov.isna().all(axis=None) and np.isnan(each.glance()["aic"])
        for report in (each.summary(), each.explain(), *(table.explain() for table in tables)):
            text = " ".join(str(report).split())
            assert REASON in text and "honest" not in text and "p-value:" not in text
    smaller = cg.glm(formula.replace("zone", "1"), data, **options)
    for table in (fit.anova(type=1), fit.anova(type=2), fit.drop1(), cg.anova(smaller, fit)):
        assert_no_inference(table)
        assert REASON in " ".join(str(table.explain()).split())


def test_selection_crude_estimates_and_export(zone):
    fit = cg.glm("y ~ zone + x", DATA.assign(x=np.sin(DATA.index)), "poisson")
    assert cg.step(fit).formula == "y ~ zone"
    assert_no_inference(cg.step(fit).tidy())
    crude = fit.table(crude=True).to_frame().groupby("variable")["crude_p_value"].count()
    assert (crude["zone"], crude["x"]) == (0, 1)  # The model of x alone has no leakage.
    assert "*" not in str(cg.model_table([fit])).partition("Standard errors")[0]
    with pytest.raises(cg.ClusterGLMError, match=REASON):
        fit.to_statsmodels()


def test_random_effects_have_no_errors(zone):
    data = DATA.assign(site=DATA.index % 20)
    fit = cg.lm("y ~ zone + (1 | site)", data)
    assert_no_inference(cg.anova(cg.lm("y ~ zone", data), fit))
    assert_no_inference(fit.random_effects())
    assert fit.augment()["leverage"].notna().all()
    assert_no_inference(fit.variance_components(interval="profile"))
    assert_no_inference(contrasts.means(fit, "site"))


@pytest.mark.parametrize(
    "frame, response",
    [
        (shuffle_rows(DATA), "y"),
        (pl.from_pandas(shuffle_rows(DATA)), "log(y + 1)"),
        (HALF_SHARED, "y"),
        (pd.concat([DATA[:150], FRESH[150:]]), "y"),
        (shuffle_rows(DATA[:1_000]), "y"),
        (DATA.assign(y=np.sqrt(DATA.y)), "y"),
        (DATA.assign(y=DATA.y.mask(DATA.index < 9, 7)), "y"),
        (DATA.rename(columns={"y": "claims"}), "claims"),
        (shuffle_rows(DATA.assign(cost=DATA.y * (2 + np.sin(DATA.index)))), "cost"),
    ],
)
def test_shared_rows_are_detected(zone, frame, response):
    assert has_leakage(zone.rename({1: "lowest"}), frame, response)


def test_an_identifier_reveals_a_small_overlap_without_an_index():
    first = DATA.assign(policy=DATA.index)
    second = pd.concat([first[:150], FRESH.assign(policy=-1 - FRESH.index)])
    assert has_leakage(grow_tree(first), shuffle_rows(second))


def test_large_tables_are_matched_on_a_sample_of_their_inputs(zone, monkeypatch):
    monkeypatch.setattr(leakage, "MAX_MATCHED_ROWS", 400)
    assert has_leakage(zone, pd.concat([DATA[:300], FRESH[300:]]))
    assert has_leakage(zone, DATA.rename(columns={"y": "claims"}), "claims")
    assert not has_leakage(zone, FRESH)


def test_a_tree_saved_in_format_2_recognizes_its_rows():
    """The file has a sketch made by the released hash functions."""
    directory = Path(__file__).parents[1] / "fixtures" / "format_2"
    simulate_rows = runpy.run_path(str(directory / "record.py"))["simulate_rows"]
    zone = cg.load(directory / "models" / "groups_tree_of_rates.json")
    assert has_leakage(zone, simulate_rows(520, 0), "count")
    assert not has_leakage(zone, simulate_rows(520, 5), "count")


def test_other_rows_keep_their_tests(zone):
    assert (
        cg.lm("y ~ zone", FRESH)
        .tidy()
        .equals(cg.lm("y ~ zone", FRESH.assign(zone=zone.assign(FRESH))).tidy())
    )
    assert "honest" not in str(cg.lm("y ~ zone", FRESH).summary())
    assert not has_leakage(zone, DATA.assign(y=FRESH.y))  # the same units, with a new response
    assert not has_leakage(zone, DATA.assign(other=FRESH.y), "other")
    both = pd.concat([DATA.assign(w=0), FRESH.assign(w=1)])
    assert not has_leakage(zone, both, weights="w")
    first, second = (x.sort_values(["territory", "y"], ignore_index=True) for x in (DATA, FRESH))
    assert not has_leakage(grow_tree(first), second)


def test_tables_of_counts():
    first, second = (x.value_counts(sort=False).sort_index().reset_index() for x in (DATA, FRESH))
    for option in ("row_weights", "weights"):
        zone = grow_tree(first, min_leaf=5, **{option: "count"})
        assert len(zone.levels) > 1
        for frame, expected in [(shuffle_rows(first), True), (second, False)]:
            fit = cg.glm("y ~ zone", frame, "poisson", weights="count")
            assert fit.tidy()["p_value"].isna().all() == expected
    assert has_leakage(grow_tree(first, row_weights="count"), DATA)
    zone = grow_tree(DATA)
    assert_no_inference(cg.glm("y ~ zone", first, "poisson", weights="count").tidy())


def test_yearly_totals_of_the_same_territories_keep_their_tests():
    rng = np.random.default_rng(0)
    exposure = rng.lognormal(5, 1.5, 200)
    first, second = (pd.DataFrame({"size": exposure, "y": rng.poisson(exposure)}) for _ in range(2))
    zone = cg.tree("y ~ size", first)
    for groups in (zone, reload_groups(zone)):
        assert has_leakage(groups, first) and not has_leakage(groups, second)


@pytest.mark.parametrize("route", ["loaded", "dask", "large dask"])
@pytest.mark.parametrize(
    "frame, expected",
    [
        (shuffle_rows(DATA), True),
        (HALF_SHARED, True),
        (FRESH, False),
        (DATA.assign(y=FRESH.y), False),
    ],
)
def test_saved_trees_and_dask(zone, monkeypatch, tmp_path, route, frame, expected):
    if route == "loaded":
        zone.save(tmp_path / "tree.json")
        zone = cg.load(tmp_path / "tree.json")
    else:
        frame = dd.from_pandas(frame, npartitions=2)
    if route == "large dask":
        monkeypatch.setattr(response_leakage, "MAX_GATHERED_ROWS", 10)
    assert has_leakage(zone, frame) == expected


def test_other_supervised_groups():
    rng = np.random.default_rng(0)
    data, fresh = (pd.DataFrame(rng.normal(size=(300, 3)), columns=list("aby")) for _ in range(2))
    data = data.assign(high=data.y > 0, segment=data.y + data.a + rng.normal(size=300) > 0)
    tree = cg.tree("y ~ a + b", data)
    of_term = cg.lm("y ~ tree(a, b)", data).groups
    by_response = [cg.knn(f"{label} ~ a + b", data) for label in ("I(y > 0)", "high")]
    for groups in (*by_response, reload_groups(by_response[0]), tree.typing_tool(2), of_term):
        assert has_leakage(groups, data) and not has_leakage(groups, fresh)
    assert not has_leakage(of_term, data[of_term.labels.isna()])
    assert not has_leakage(cg.knn("segment ~ a + b", data), data)
    with pytest.raises(cg.ClusterGLMError, match="also in the response"):
        has_leakage(cg.kmeans("~ a + y", data, 3), data)
    zone = of_term  # noqa: F841
    with pytest.raises(cg.ClusterGLMError, match="how to learn it again"):
        cg.cross_validate("y ~ zone", data)


def test_similarity_test_has_the_moments_of_the_hypergeometric_distribution():
    """Every stratum is at its expected count, so the z-score follows from SciPy's kurtosis."""
    variance = stats.hypergeom(40, 10, 20).stats("k") + 2
    limit = int(3.3**2 * variance)
    for stratum_count, expected in [(limit, False), (limit + 1, True)]:
        strata, values = np.divmod(np.arange(2 * stratum_count, dtype=np.uint64), 2)
        counts = np.where(values, 5.0, 15.0)
        assert are_too_similar(strata, values, counts, counts) == expected


@pytest.mark.parametrize("load", [lambda groups: groups, reload_groups])
def test_cross_validation_grows_the_tree_in_each_fold(load):
    data = DATA.assign(fold=DATA.index % 3, years=1.5 + np.sin(DATA.index))
    formula, options = "y ~ territory + offset(log(years))", {"cp": 0.002, "max_depth": 2}
    zone = load(cg.tree(formula, data, **options))  # noqa: F841
    table = cg.cross_validate("y ~ zone", data, "poisson", folds="fold")
    expected = []
    for fold, test in data.groupby("fold"):
        train = data[data.fold != fold]
        tree = cg.tree(formula, train, **options)
        means = train.y.groupby(tree.labels).mean()
        expected.append(np.mean((test.y - means[tree.assign(test)].to_numpy()) ** 2))
    assert table.folds.to_frame()["mse"].tolist() == approx(expected)
    assert "Learned again in each fold" in str(table)


def test_cross_validation_keeps_a_tree_of_other_rows(zone):
    data = FRESH.assign(fold=FRESH.index % 3)
    named = cg.cross_validate("y ~ zone", data, folds="fold")
    fixed = cg.cross_validate("y ~ zone", data.assign(zone=zone.assign(data)), folds="fold")
    assert named.to_frame()["mse"][0] == approx(fixed.to_frame()["mse"][0])


def test_cross_validation_of_counts_hides_held_out_people_from_the_tree():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": [f"G{i}" for i in range(80)], "yes": rng.binomial(20, 0.4, 80)})
    table = table.assign(no=20 - table.yes)
    zone = cg.tree("I(yes / (yes + no)) ~ g", table, min_leaf=5)  # noqa: F841
    formulas = {"none": "cbind(yes, no) ~ 1", "zone": "cbind(yes, no) ~ zone"}
    assert cg.cross_validate(formulas, table, "binomial").to_frame()["difference"][1] > 0


def test_lassos_warn_and_are_validated_without_leakage(zone):
    data = DATA.assign(x=np.sin(DATA.index), z=np.cos(DATA.index))
    with pytest.warns(cg.ClusterGLMWarning, match="cross-validated figures are NaN"):
        plain = cg.lasso("y ~ zone + x", data, folds=3)
    with pytest.warns(cg.ClusterGLMWarning, match="cross-validated figures are NaN"):
        pretrained = cg.pretrained_lasso("y ~ x + z", data, zone, alphas=[0.5], folds=3)
    models = {"none": "y ~ 1", "plain": plain, "pretrained": pretrained}
    with warnings.catch_warnings(record=True, action="always") as caught:
        table = cg.cross_validate(models, data, folds=3).to_frame()
    assert (table["difference"][1:] > 0).all()
    assert not [each for each in caught if "Leakage" in str(each.message)]


def test_lassos_report_no_cross_validated_figures(zone, tmp_path):
    data = DATA.assign(x=np.sin(DATA.index), z=np.cos(DATA.index))
    plain = cg.lasso("y ~ zone + x", data, folds=3)
    pretrained = cg.pretrained_lasso("y ~ x + z", data, zone, alphas=[0, 0.5], folds=3)
    for fit, column in [(plain, "estimate"), (pretrained, "all_groups")]:
        fit.save(tmp_path / "fit.json")
        for each in (fit, cg.load(tmp_path / "fit.json")):
            assert each.cv.to_frame()[column].isna().all()
            assert np.isfinite(each.predict(data)).all()
            for report in (each.cv, each.summary()):
                text = " ".join(str(report).split())
                assert text.count(REASON) == 1 and "for lack of" not in text
            with pytest.raises(cg.ClusterGLMError, match=REASON):
                each.plot()
    assert cg.lasso("y ~ zone", FRESH, folds=3).cv.to_frame()["estimate"].notna().all()


def test_a_split_keeps_its_tests_if_another_column_determines_the_response():
    rng = np.random.default_rng(0)
    data = draw_noise(2, 4_000).assign(age=rng.integers(18, 80, 4_000))
    data["claimed"] = (data.y > 0).astype(int)
    zone = cg.tree("claimed ~ territory", data[:2_000], cp=0.002)
    assert not has_leakage(zone, data[2_000:], "claimed")
    assert has_leakage(zone, shuffle_rows(data), "claimed")


def test_a_split_keeps_its_tests_if_the_inputs_determine_the_response():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 40, (1_600, 2)), columns=["a", "b"])
    data["y"] = (7 * data.a + data.b**2) % 5 + data.a
    assert not has_leakage(cg.tree("y ~ a + b", data[:800]), data[800:])


def test_cross_validation_names_the_column_that_the_tree_needs(zone):
    with pytest.raises(cg.ClusterGLMError, match="learn it again, and that needs 'y'"):
        cg.cross_validate("claims ~ zone", DATA.rename(columns={"y": "claims"}))


def test_one_equal_row_of_a_small_table_is_chance():
    data = pd.read_csv(Path(__file__).parents[1] / "datasets" / "warpbreaks.csv")
    is_training = np.random.default_rng(10).random(len(data)) < 0.5
    train, test = (data[mask].reset_index(drop=True) for mask in (is_training, ~is_training))
    assert len(train.reset_index().merge(test.reset_index())) == 1
    zone = cg.tree("breaks ~ wool + tension", train, min_leaf=5)
    assert len(zone.levels) > 1 and not has_leakage(zone, test, "breaks")


@pytest.mark.parametrize("seed", range(4))
def test_a_subset_of_discrete_rows_is_detected_without_an_index(seed):
    data = pd.read_csv(Path(__file__).parents[1] / "datasets" / "insectsprays.csv")
    half = data.sample(frac=0.5, random_state=seed)
    zone = cg.tree("count ~ spray", half.reset_index(drop=True), min_leaf=5)
    assert has_leakage(zone, data, "count")
    assert not has_leakage(zone, shuffle_rows(data.drop(half.index)), "count")


def test_subset_p_value_bounds_the_permutation_probability():
    values = np.array([0, 0, 0, 1, 1, 2, 2, 2, 2, 3, 4], np.uint64)
    p_values = []
    for indices in itertools.combinations(range(len(values)), 4):
        is_first = np.isin(np.arange(len(values)), indices)
        p_values.append(compute_subset_p_value(0 * values, values, 1.0 * is_first, 1.0 * ~is_first))
    of_subsets = [p_value for p_value in p_values if p_value is not None]
    expected = np.prod([stats.hypergeom(11, size, 4).cdf(size // 2) for size in (3, 2, 4, 1, 1)])
    assert of_subsets == approx([expected] * len(of_subsets))
    assert 0 < len(of_subsets) / len(p_values) <= expected


def test_named_groups_in_a_random_term(zone, tmp_path):
    fit = cg.lm("y ~ (1 | zone)", FRESH)
    labelled = FRESH.assign(zone=zone.assign(FRESH))
    by_column = cg.lm("y ~ (1 | zone)", labelled)
    fit.save(tmp_path / "fit.json")
    expected = by_column.predict(labelled).tolist()
    assert cg.load(tmp_path / "fit.json").predict(FRESH).tolist() == approx(expected)
    assert str(fit.random_effects("zone")) == str(by_column.random_effects("zone"))
    assert str(fit.variance_components()) == str(by_column.variance_components())
    assert_no_inference(cg.lm("y ~ (1 | zone)", DATA).tidy())
    formulas = {"none": "y ~ 1", "zone": "y ~ (1 | zone)"}
    assert cg.cross_validate(formulas, DATA, folds=3).to_frame()["difference"][1] > 0


@pytest.mark.parametrize("term", ["I(zone == 1)", "(1 | zone:territory)"])
def test_named_groups_in_an_expression_are_refused(zone, term):
    with pytest.raises(cg.ClusterGLMError, match=r"add zone.assign\(data\) as a column"):
        cg.lm(f"y ~ {term}", FRESH)
