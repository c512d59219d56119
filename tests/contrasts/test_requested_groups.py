"""The cost and the limits of a contrast follow the groups that it names."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")

LEVEL_COUNT = 10_000


@pytest.fixture(scope="module")
def many_levels():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.tile(np.arange(LEVEL_COUNT), 3)})
    data["y"] = rng.normal(size=len(data))
    return data, cg.lm("y ~ C(g)", data)


@pytest.mark.parametrize("average", ["grid", "proportional", "observed"])
def test_one_pair_of_many_levels_matches_closed_form(many_levels, average):
    data, fit = many_levels
    groups = data.groupby("g")["y"]
    expected = [groups.mean()[9_999] - groups.mean()[7], np.sqrt(groups.var().mean() * 2 / 3)]
    for table in (
        contrasts.mean_differences(fit, pairs=iter([(9_999, "7")]), average=average),
        contrasts.custom(fit, {"difference": {9_999: 1, 7: -1}}, average=average),
        contrasts.mean_differences(fit, at={"g": [9_999, 7]}, average=average),
    ):
        assert table.to_frame().loc[0, ["estimate", "std_error"]].tolist() == approx(expected)


def test_reference_past_dunnett_limit_uses_sidak(many_levels):
    _, fit = many_levels
    table = contrasts.mean_differences(fit, reference=0)
    row = table.to_frame().iloc[0]
    critical = stats.t.isf((1 - 0.95 ** (1 / (LEVEL_COUNT - 1))) / 2, 2 * LEVEL_COUNT)
    assert row["conf_high"] == approx(row["estimate"] + critical * row["std_error"])
    assert "Šidák" in table.notes[0]
    with pytest.raises(cg.ClusterGLMError, match="at most 3,000"):
        contrasts.mean_differences(fit, reference=0, adjust="dunnett")


def test_consecutive_contrasts_of_many_levels_use_sidak(many_levels):
    _, fit = many_levels
    assert "Šidák" in contrasts.custom(fit, "consecutive", at={"g": range(301)}).notes[0]


def test_named_cells_of_two_large_factors_need_no_full_grid():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.permutation(np.arange(40_000) % 5_000) for name in "gh"})
    fit = cg.lm("y ~ C(g) + C(h)", data.assign(y=rng.normal(size=len(data))))
    expected = fit.coef["C(g)[T.4]"] + fit.coef["C(h)[T.9]"]
    table = contrasts.mean_differences(fit, ["g", "h"], pairs=[("4:9", (0, 0))])
    assert table.to_frame()["estimate"].tolist() == approx([expected])


@pytest.mark.parametrize("average", ["grid", "proportional", "observed"])
@pytest.mark.parametrize(
    ("formula", "factor", "by", "pair"),
    [
        ("event ~ g * h + x", "g", "h", ("d", "b")),
        ("event ~ g * h + x", ["g", "h"], None, ("c:v", "b:u")),
        ("event ~ h / site + x", "site", None, ("b:v", "c:u")),
        ("event ~ h / site + x", ["site", "h"], None, ("b:v:v", "c:u:u")),
        ("event ~ h / site + x", "site", "h", ("d:u", "b:u")),
    ],
)
def test_named_pair_equals_its_row_among_all_pairs(mixed, formula, factor, by, pair, average):
    fit = cg.glm(formula, mixed.assign(site=mixed["g"] + ":" + mixed["h"]), "binomial")
    options = {"by": by, "average": average, "adjust": "none"}
    every = contrasts.odds_ratios(fit, factor, **options).to_frame()
    expected = every[every["group"].isin(pair) & every["versus"].isin(pair)]
    pairs = [tuple(expected.iloc[0][["group", "versus"]])]
    actual = contrasts.odds_ratios(fit, factor, pairs=pairs, **options).to_frame()
    pd.testing.assert_frame_equal(actual, expected.reset_index(drop=True), check_dtype=False)


def test_pair_with_level_without_rows_is_nan(textbook):
    data = textbook.assign(g=pd.Categorical(textbook["g"], ["A", "unused", "B", "C"]))
    table = contrasts.mean_differences(cg.lm("y ~ g", data), pairs=[("C", "unused"), ("C", "B")])
    assert table.to_frame()["estimate"].tolist() == approx([np.nan, -4], nan_ok=True)
    assert "no rows for 'unused'" in " ".join(table.notes)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("A", "A")], "with itself"),
        ([("A", "c")], "no level 'c'.*C"),
        ([("A", ["B"])], "no level"),
        (("A", "B"), "two levels at a time"),
        (3, "two levels at a time"),
    ],
)
def test_invalid_pairs_are_refused(textbook, pairs, message):
    with pytest.raises(cg.ClusterGLMError, match=message):
        contrasts.mean_differences(cg.lm("y ~ g", textbook), pairs=pairs)
