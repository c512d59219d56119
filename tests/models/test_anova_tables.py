"""The printed tables of tests. tests/models/test_against_r.py has their statistics."""

from pathlib import Path

import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
BREAKS = pd.read_csv(Path(__file__).parents[1] / "datasets/warpbreaks.csv")
TEXTBOOK = {"g": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}


def printed(table):
    """The cells of each row, by heading."""
    lines = [line for line in table.to_markdown().splitlines() if line.startswith("|")]
    heading, _, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return {row[0]: dict(zip(heading[1:], row[1:], strict=True)) for row in rows}


def test_the_textbook_analysis_of_variance():
    table = cg.lm("y ~ g", TEXTBOOK).anova()
    assert {term: list(row.values()) for term, row in printed(table).items()} == {
        "g": ["2", "56.4", "28.20", "5.483", "0.0369"],
        "Residuals": ["7", "36.0", "5.14", "", ""],
        "Total": ["9", "92.4", "", "", ""],
    }
    assert list(printed(table)["g"]) == ["df", "sum_sq", "mean_sq", "F", "p_value"]
    frame = table.to_frame()
    assert frame["term"].tolist() == ["g", "Residuals"] and frame["df"].dtype.kind == "i"
    assert frame["mean_sq"].tolist() == approx([28.2, 36 / 7])


def test_the_analysis_of_deviance_starts_from_the_null_model():
    table = cg.glm("breaks ~ wool + tension", BREAKS, "poisson").anova()
    rows = printed(table)
    for term, right in {"Null": "1", "wool": "wool", "tension": "wool + tension"}.items():
        peer = smf.glm(f"breaks ~ {right}", BREAKS, family=sm.families.Poisson()).fit()
        assert float(rows[term]["residual_deviance"]) == approx(peer.deviance, abs=0.05)
        assert int(rows[term]["df_residual"]) == peer.df_resid
    assert rows["Null"]["χ²"] == "" and table.to_frame()["term"].tolist() == ["wool", "tension"]


@pytest.mark.parametrize("family", ["quasipoisson", "gamma", "gaussian"])
def test_f_can_be_worked_out_from_its_own_table(family):
    fit = cg.glm("breaks ~ wool + tension", BREAKS, family)
    for table in (fit.anova(), fit.anova(type=2), fit.anova(type=3), fit.drop1()):
        rows, mean = printed(table), "mean_sq" if family == "gaussian" else "mean_deviance"
        divisor = float((rows.get("Residuals") or rows["Pearson χ²"])[mean])
        assert float(rows["wool"][mean]) / divisor == approx(float(rows["wool"]["F"]), rel=5e-3)
        assert "NaN" not in str(table)
    nested = cg.anova(cg.glm("breaks ~ tension", BREAKS, family), fit)
    *_, df, fall, f, _ = list(printed(nested).values())[1].values()
    dispersion = float(nested.notes[-1].rpartition(" ")[2].rstrip("."))
    assert float(fall) / int(df) / dispersion == approx(float(f), rel=2e-3)
    assert "NaN" not in str(nested)


def test_a_term_that_adds_nothing_has_empty_cells():
    data = pd.DataFrame(TEXTBOOK).assign(h=lambda d: d.g)
    assert list(printed(cg.lm("y ~ g + h", data).anova())["h"].values()) == ["0", "0.0", "", "", ""]
