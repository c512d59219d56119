from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import clusterglm as cg

BIRTHS = pd.read_csv(Path(__file__).parents[1] / "datasets/birthwt.csv")
FORMULAS = {"small": "low ~ smoke", "large": "low ~ lwt + smoke"}
FITS = {name: cg.glm(text, BIRTHS, "binomial") for name, text in FORMULAS.items()}


def test_odds_ratios_and_measures_match_statsmodels():
    table = cg.model_table(FITS, exponentiate=True, intervals=True, level=0.9)
    numbers = table.to_frame().set_index(["term", "statistic"])
    for name, formula in FORMULAS.items():
        peer = smf.logit(formula, BIRTHS).fit(disp=0)
        ratio, (low, high) = np.exp(peer.params["smoke"]), np.exp(peer.conf_int(0.1).loc["smoke"])
        expected = [ratio, ratio * peer.bse["smoke"], peer.pvalues["smoke"], low, high]
        assert list(numbers[name]["smoke"]) == approx(expected, rel=1e-6)
        assert numbers[name]["(model)", "aic"] == approx(peer.aic)
        assert f"{ratio:.2f}*" in str(table) and f"({low:.2f}–{high:.2f})" in str(table)
    assert numbers["small"]["lwt"].isna().all()
    assert "odds ratio" in str(table) and "90%" in str(table)


def test_loaded_fits_give_the_same_table(tmp_path):
    rows = {"g": list("aaabbb"), "y": [0, 0, 0, 1, 0, 1]}
    with pytest.warns(cg.ClusterGLMWarning, match="Separation"):
        separated = cg.glm("y ~ 0 + g", rows, "binomial")
    for fit in (FITS["large"], separated):
        fit.save(tmp_path / "fit.json")
        loaded = cg.load(tmp_path / "fit.json")
        assert str(cg.model_table([loaded], intervals=True)) == str(
            cg.model_table([fit], intervals=True)
        )
    assert "-inf" in str(cg.model_table([separated])) and "separation" in str(
        cg.model_table([separated])
    )


def test_models_of_other_rows_are_flagged():
    fewer = cg.glm("low ~ smoke", BIRTHS[20:], "binomial")
    assert "differ in rows" in str(cg.model_table([FITS["small"], fewer]))
    assert "differ in rows" not in str(cg.model_table(FITS))


def test_names_stay_text():
    table = cg.model_table({"<b>": FITS["small"], "=term": FITS["large"]})
    assert "<b>" not in table.to_html() and "'=term" in table.to_csv()


@pytest.mark.parametrize(("fits", "words"), [([], "at least one"), (["y ~ x"], "needs a fit")])
def test_refusals(fits, words):
    with pytest.raises(cg.ClusterGLMError, match=words):
        cg.model_table(fits)


def test_a_linear_model_has_no_ratios():
    with pytest.raises(cg.ClusterGLMError, match=r"Model \(2\)"):
        cg.model_table([FITS["small"], cg.lm("bwt ~ smoke", BIRTHS)], exponentiate=True)


def test_rows_are_named_for_a_reader_and_numbers_for_a_program():
    fits = [cg.lm(f"bwt ~ {right}", BIRTHS) for right in ("C(race)", "C(race, Treatment(2))")]
    table = cg.model_table(fits, labels={"race": "Race"})
    assert all(f"Race: {pair}" in str(table) for pair in ("3 vs 1", "3 vs 2", "1 vs 2"))
    assert "C(race)[T.3]" in set(table.to_frame()["term"])
