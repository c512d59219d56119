"""A level is found by one rule, wherever it is named."""

import datetime as dt

import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")

DAYS = [dt.date(2020, 1, 1), dt.date(2020, 1, 31)]
SPELLINGS = [
    ([1, 3], "3"),
    ([1, 3], "3.0"),
    ([1.0, 3.0], "3"),
    ([1.5, 3.0], "3"),
    (["1", "3"], 3),
    (["1", "3"], 3.0),
    ([0.1, 0.1 + 0.2], "0.3"),
    ([2**60, 2**60 + 1], str(2**60 + 1)),
    ([False, True], "TRUE"),
    ([False, True], "True"),
    (DAYS, "2020-01-31"),
    (pd.to_datetime(DAYS), "2020-01-31"),
]


@pytest.mark.parametrize("values, typed", SPELLINGS)
def test_one_spelling_works_everywhere(values, typed):
    low, high = values
    data = {"g": [low, low, high, high, high, None], "y": [1, 3, 5, 6, 7, 0], "h": list("uvuvuv")}
    first = repr(str(low))
    for term in (
        f"relevel(factor(g), ref={typed!r})",
        f"C(g, Treatment({typed!r}))",
        f"factor(g, levels=c({typed!r}, {first}))",
        f"I(factor(g) != {typed!r})",
        f"ifelse(is.na(g), NA, !g %in% c({typed!r}))",
    ):
        assert list(cg.lm(f"y ~ {term}", data).coef) == approx([6, -4]), term
    assert cg.glm("g ~ 1", data, "binomial", event=typed).predict().iloc[0] == approx(0.6)
    fit = cg.lm("y ~ C(g)", data)
    assert fit.predict({"g": [typed]}).iloc[0] == approx(6)
    for table, expected in [
        (contrasts.mean_differences(fit, reference=typed), -4),
        (contrasts.mean_differences(fit, pairs=[(typed, low)]), 4),
        (contrasts.means(fit, at={"g": typed}), 6),
        (contrasts.custom(fit, {"one": {typed: 1, low: -1}}), 4),
    ]:
        assert table.to_frame()["estimate"].tolist() == approx([expected])


def test_codes_that_read_alike_stay_apart():
    data = {"g": ["007", "007", "7", "7", "8"], "y": [1, 3, 5, 7, 9]}
    fit = cg.lm("y ~ 0 + g", data)
    assert list(fit.predict({"g": [7, "007"]})) == approx([6, 2])
    assert list(cg.lm("y ~ I(g == 7)", data).coef) == approx([13 / 3, 5 / 3])
    with pytest.raises(cg.ClusterGLMError, match="'07'"):
        fit.predict({"g": ["07"]})


def test_a_test_for_a_level_that_new_rows_lack():
    fit = cg.lm("y ~ I(k == '3')", {"k": [1, 1, 3], "y": [1, 3, 9]})
    assert list(fit.predict({"k": [1]})) == approx([2])


def test_a_single_precision_level_is_the_decimal_that_was_typed():
    data = {"y": [1.0, 2, 3, 4], "dose": pd.array([0.7, 0.7, 1234.5625, 0.1], "float32")}
    names = cg.lm("y ~ 0 + C(dose)", data).coef.index
    assert list(names) == ["C(dose)[0.1]", "C(dose)[0.7]", "C(dose)[1234.5625]"]
